// SPDX-License-Identifier: GPL-2.0
/* What ptrace tells of a single thread. All that depends on the processor is here. */
#include "thread_regs.h"

#include <elf.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <ucontext.h>
#include <unistd.h>

#include "proc/proc.h"
#include "util/base.h"
#include "util/slurp.h"

#define PREFETCH_BYTES 4096

#define YAMA "/proc/sys/kernel/yama/ptrace_scope"

long thread_request(long request, pid_t tid, uintptr_t address, uintptr_t data)
{
	long result = syscall(SYS_ptrace, request, (long)tid, address, data);

	return result < 0 ? error_from_errno() : result;
}

pid_t thread_tracer(pid_t tid)
{
	return (pid_t)thread_status(tid, "\nTracerPid:", 10);
}

static int is_another_alive(void *context, pid_t tid)
{
	return tid != *(pid_t *)context && !thread_is_ending(tid);
}

bool thread_exits_alone(pid_t pid, pid_t tid)
{
	return thread_system_call(tid) == SYS_exit &&
	       threads_visit(pid, is_another_alive, &tid) > 0;
}

int thread_explain_refusal(pid_t pid, int code, struct error *error)
{
	pid_t tracer = thread_tracer(pid);
	int64_t scope = slurp_number(YAMA, 0);

	if (code == -ETIMEDOUT)
		return error_set(error, code,
				 "one of its threads would not stop\n"
				 "  it is frozen by its cgroup, or waits for a device");
	if (code != -EPERM && code != -EACCES && code != -ENOSYS)
		return error_set(error, code, "it could not be stopped: %s", strerror(-code));
	if (tracer && tracer != getpid())
		return error_set(error, code,
				 "%s is tracing it already\n"
				 "  detach that debugger or tracer first",
				 process_label(tracer, NULL).text);
	if (scope > 2 || (scope == 2 && geteuid()))
		return error_set(
			error, code, "ptrace is denied, since kernel.yama.ptrace_scope is %d\n  %s",
			(int)scope,
			scope == 2 ? "run as root, or set it to 1" : "only a reboot can lower it");
	return error_set(
		error, code,
		"ptrace is denied: it has changed user or is not dumpable, or a sandbox forbids it\n"
		"  run as root; a container needs CAP_SYS_PTRACE");
}

int thread_visit_filters(pid_t tid, filter_visitor *visit, void *context)
{
	struct sock_filter code[BPF_MAXINSNS];
	int result = 0;

	for (size_t i = 0; !result; i++) {
		long length = thread_request(PTRACE_SECCOMP_GET_FILTER, tid, i, (uintptr_t)code);

		if (length < 0)
			return length == -ENOENT ? 0 : (int)length;
		result = visit(context, i, &(struct sock_fprog){ (unsigned short)length, code });
	}
	return result;
}

static int forbids(void *call, size_t index UNUSED, const struct sock_fprog *filter)
{
	return !seccomp_filter_allows(filter, call);
}

bool thread_may_call(pid_t tid, const struct filtered_call *call)
{
	return !thread_status(tid, "\nSeccomp:", 10) ||
	       !thread_visit_filters(tid, forbids, (void *)call);
}

static size_t request_set(void *context, uint32_t set, void *bytes, size_t size)
{
	struct iovec room = { bytes, size };
	pid_t tid = *(pid_t *)context;

	return thread_request(PTRACE_GETREGSET, tid, set, (uintptr_t)&room) ? 0 : room.iov_len;
}

static uint64_t word_at(const unsigned char *bytes, size_t offset)
{
	uint64_t word;

	memcpy(&word, bytes + offset, sizeof(word));
	return word;
}

#if defined(__x86_64__)

static void read_rest(register_set_reader *read_set, void *context,
		      const struct user_regs_struct *general, struct thread_regs *registers)
{
	unsigned char *rest = registers->bytes + registers->general_size;
	size_t room = sizeof(registers->bytes) - registers->general_size;
	size_t size = read_set(context, NT_X86_XSTATE, rest, room);

	if (!size)
		size = read_set(context, NT_PRFPREG, rest, room);
	registers->stack_pointer = general->rsp;
	registers->thread_pointer = general->fs_base;
	registers->size = registers->general_size + size;
}

/* A saved context points to its own room for the floating-point state. */
static uint64_t context_stack_pointer(const unsigned char *bytes, uint64_t address)
{
	if (word_at(bytes, offsetof(ucontext_t, uc_mcontext.fpregs)) !=
	    address + offsetof(ucontext_t, __fpregs_mem))
		return 0;
	return word_at(bytes, offsetof(ucontext_t, uc_mcontext.gregs[REG_RSP]));
}

#elif defined(__aarch64__)

/* The floating-point state of a saved context opens with a magic number and a size. */
static uint64_t context_stack_pointer(const unsigned char *bytes, uint64_t address)
{
	(void)address;
	if (word_at(bytes, offsetof(ucontext_t, uc_mcontext.__reserved)) !=
	    (sizeof(struct fpsimd_context) << 32 | FPSIMD_MAGIC))
		return 0;
	return word_at(bytes, offsetof(ucontext_t, uc_mcontext.sp));
}

/* Some vectors are saved across calls here, so all count as general. */
static void read_rest(register_set_reader *read_set, void *context,
		      const struct user_regs_struct *general, struct thread_regs *registers)
{
	unsigned char *bytes = registers->bytes;
	size_t size = registers->general_size;

	registers->stack_pointer = general->sp;
	size += read_set(context, NT_ARM_TLS, bytes + size, sizeof(uint64_t));
	memcpy(&registers->thread_pointer, bytes + registers->general_size, sizeof(uint64_t));
	size += read_set(context, NT_PRFPREG, bytes + size, sizeof(struct user_fpsimd_struct));
	registers->general_size = registers->size = size;
}

#else
#error "the scan does not know this processor's registers"
#endif

int thread_gather_registers(register_set_reader *read_set, void *context,
			    struct thread_regs *registers)
{
	struct user_regs_struct general;
	size_t size = read_set(context, NT_PRSTATUS, &general, sizeof(general));

	if (size != sizeof(general))
		return size ? -ENOEXEC : -ESRCH;
	*registers = (struct thread_regs){ .general_size = size };
	memcpy(registers->bytes, &general, size);
	read_rest(read_set, context, &general, registers);
	return 0;
}

int thread_read_registers(pid_t tid, struct thread_regs *registers)
{
	return thread_gather_registers(request_set, &tid, registers);
}

size_t context_find(const unsigned char *bytes, size_t size, uint64_t address,
		    uint64_t *stack_pointer)
{
	for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
		uint64_t saved = context_stack_pointer(bytes + at, address + at);

		__builtin_prefetch(bytes + at + PREFETCH_BYTES);
		if (saved) {
			*stack_pointer = saved;
			return at;
		}
	}
	return size;
}
