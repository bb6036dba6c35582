// SPDX-License-Identifier: GPL-2.0
/*
 * The thread runs a stub, which we stop at the end of each system call. Past that point the stub
 * cleans up and returns to the program, with no stack, and no change to flags or vector registers.
 * So every step is one ptrace request, and leaves the thread in a state that it can go on from.
 */
#include "inject_call.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "continuation.h"
#include "proc/proc.h"
#include "remote_state.h"
#include "thread_regs.h"
#include "util/base.h"
#include "util/clock.h"

int remote_read(int memory, uint64_t address, void *bytes, size_t size)
{
	return pread(memory, bytes, size, (off_t)address) == (ssize_t)size ? 0 : -EFAULT;
}

int remote_write(int memory, uint64_t address, const void *bytes, size_t size)
{
	return pwrite(memory, bytes, size, (off_t)address) == (ssize_t)size ? 0 : -EFAULT;
}

#ifdef __x86_64__

#define STEP_TIMEOUT (10 * SECOND)
#define SYSCALL_STOP (SIGTRAP | 0x80)
#define SCRATCH_SIZE 4096
#define GET_RSEQ_CONFIGURATION 0x420f

/* These are the kernel's own results for a call that is to be restarted. */
#define ERESTARTSYS 512
#define ERESTART_RESTARTBLOCK 516

_Static_assert(offsetof(struct remote_page, passed) == 16 && REMOTE_FDS == 3, "as in the stub");

/* The code is followed by movabs instructions, the jump home, and then the signal mask. */
__asm__(".pushsection .rodata\n"
	"stub_first:	syscall\n" /* the mmap() of the page */
	"		mov %rax, %rbx\n"
	"		jmp 2f\n"
	"stub_call:	syscall\n"
	"		mov $5, %r12d\n"
	"1:		mov 12(%rbx, %r12, 4), %edi\n"
	"		mov $3, %eax\n" /* close */
	"		syscall\n"
	"		lea -1(%r12), %r12\n"
	"		mov %r12, %rcx\n"
	"		jrcxz 2f\n"
	"		jmp 1b\n"
	"2:		mov %rbx, %rdi\n"
	"		mov $4096, %esi\n"
	"		mov $11, %eax\n" /* munmap */
	"		syscall\n"
	"		mov $2, %edi\n" /* SIG_SETMASK */
	"		lea stub_first + 216(%rip), %rsi\n"
	"		mov $0, %edx\n"
	"		mov $8, %r10d\n"
	"		mov $14, %eax\n" /* rt_sigprocmask */
	"		syscall\n"
	"stub_end:\n"
	".org stub_first + 216 - 11 * 10 - 14\n" /* fails if the rest would not fit */
	".popsection");

extern const uint8_t stub_first[] __attribute__((visibility("hidden")));
extern const uint8_t stub_call[] __attribute__((visibility("hidden")));
extern const uint8_t stub_end[] __attribute__((visibility("hidden")));

static int request(const struct remote *remote, long what, size_t address, const void *data)
{
	return (int)thread_request(what, remote->place.tid, address, (uintptr_t)data);
}

static int resume_with(const struct remote *remote, long how, long data)
{
	return (int)thread_request(how, remote->place.tid, 0, (uintptr_t)data);
}

/*
 * Returns the status of the next stop, and only peeks, as the freezer does. It cannot block in
 * waitid(), which hides the death of a first thread until we have reaped the others.
 */
static int await_stop(const struct remote *remote)
{
	const struct timespec tick = clock_timespec(MILLISECOND);
	uint64_t deadline = clock_now() + STEP_TIMEOUT;
	sigset_t child;

	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	for (;;) {
		siginfo_t info = { 0 };

		if (waitid(P_PID, (id_t)remote->place.tid, &info,
			   WSTOPPED | WEXITED | __WALL | WNOHANG | WNOWAIT))
			return -ESRCH;
		if (info.si_pid)
			return info.si_code == CLD_TRAPPED ? info.si_status : -ESRCH;
		if (sigtimedwait(&child, NULL, &tick) < 0 && thread_is_ending(remote->place.tid))
			return -ESRCH;
		if (clock_now() > deadline)
			return -ETIMEDOUT;
	}
}

static int run_to_stop(const struct remote *remote, long how, int signal)
{
	int err = resume_with(remote, how, signal);

	return err ? err : await_stop(remote);
}

/* Only SIGSTOP can arrive. It takes effect as usual, and this thread joins in when we detach. */
static int run_to_syscall_stop(const struct remote *remote)
{
	for (int signal = 0;;) {
		int status = run_to_stop(remote, PTRACE_SYSCALL, signal);

		if (status < 0 || status == SYSCALL_STOP)
			return MIN(status, 0);
		signal = status >> 8 ? 0 : status;
	}
}

static int64_t finish_call(struct remote *remote)
{
	struct user_regs_struct now = { 0 };

	for (int stops = 0; stops < 2 && !remote->failure; stops++)
		remote->failure = run_to_syscall_stop(remote);
	if (!remote->failure)
		remote->failure = request(remote, PTRACE_GETREGS, 0, &now);
	remote->last_call = (long)now.orig_rax;
	return remote->failure ?: (int64_t)now.rax;
}

static int aim(struct remote *remote, const uint8_t *label, long number, const uint64_t *arguments)
{
	struct user_regs_struct registers = remote->saved;

	registers.rip = remote->place.stub + (uint64_t)(label - stub_first);
	registers.orig_rax = UINT64_MAX;
	registers.rax = (uint64_t)number;
	registers.rbx = remote->page;
	call_load_arguments(&registers, arguments);
	return request(remote, PTRACE_SETREGS, 0, &registers);
}

int64_t remote_call(struct remote *remote, long number, const uint64_t arguments[6])
{
	int err = remote->failure ? remote->failure : aim(remote, stub_call, number, arguments);

	return err ? err : finish_call(remote);
}

/* The kernel would abort a restartable sequence at this stop, but will find the stub instead. */
static void abort_sequence(struct remote *remote)
{
	struct {
		uint64_t area;
		uint32_t size, signature, flags, padding;
	} rseq = { 0 };
	struct {
		uint64_t version, start, length, abort;
	} section;
	uint64_t current;

	if (!request(remote, GET_RSEQ_CONFIGURATION, sizeof(rseq), &rseq) && rseq.area &&
	    !remote_read(remote->place.memory, rseq.area + 8, &current, sizeof(current)) &&
	    !remote_read(remote->place.memory, current, &section, sizeof(section)) &&
	    remote->saved.rip - section.start < section.length)
		remote->saved.rip = section.abort;
}

/* Returns the registers with which the thread would go back to the program, if no handler ran. */
static struct user_regs_struct on_return(struct user_regs_struct registers)
{
	int64_t code = -(int64_t)registers.rax;

	if ((int64_t)registers.orig_rax < 0 ||
	    ((code < ERESTARTSYS || code > ERESTARTNOHAND) && code != ERESTART_RESTARTBLOCK))
		return registers;
	registers.rax = code == ERESTART_RESTARTBLOCK ? SYS_restart_syscall : registers.orig_rax;
	registers.rip -= SYSCALL_LENGTH;
	return registers;
}

static int write_stub(struct remote *remote)
{
	static const uint8_t jump[] = { 0xff, 0x25, 0, 0, 0, 0 }; /* jmp *0(%rip) */
	const struct user_regs_struct home = on_return(remote->saved);
	const struct {
		uint8_t number;
		uint64_t value;
	} restored[] = {
		{ 0, home.rax },  { 1, home.rcx },  { 2, home.rdx },  { 3, home.rbx },
		{ 6, home.rsi },  { 7, home.rdi },  { 8, home.r8 },   { 9, home.r9 },
		{ 10, home.r10 }, { 11, home.r11 }, { 12, home.r12 },
	};
	uint8_t stub[REMOTE_STUB_SIZE] = { 0 };
	uint8_t *at = mempcpy(stub, stub_first, (size_t)(stub_end - stub_first));

	for (size_t i = 0; i < ARRAY_SIZE(restored); i++) {
		*at++ = 0x48 + restored[i].number / 8;
		*at++ = 0xb8 + restored[i].number % 8;
		at = mempcpy(at, &restored[i].value, sizeof(uint64_t));
	}
	memcpy(mempcpy(at, jump, sizeof(jump)), &home.rip, sizeof(home.rip));
	memcpy(stub + sizeof(stub) - sizeof(remote->mask), &remote->mask, sizeof(remote->mask));
	remote->stub_written = true;
	return remote_write(remote->place.memory, remote->place.stub, stub, sizeof(stub));
}

static int map_page(struct remote *remote)
{
	const uint64_t all_signals = UINT64_MAX;
	const uint64_t arguments[6] = { 0, SCRATCH_SIZE, PROT_READ | PROT_WRITE,
					MAP_PRIVATE | MAP_ANONYMOUS, UINT64_MAX };
	int64_t page = aim(remote, stub_first, SYS_mmap, arguments);
	struct remote_page closed;

	remote->diverted = !page;
	if (!page)
		page = request(remote, PTRACE_SETSIGMASK, sizeof(all_signals), &all_signals);
	if (!page)
		page = finish_call(remote);
	if (page < 0)
		return (int)page;
	remote->page = (uint64_t)page;
	memset(&closed, 0xff, sizeof(closed));
	return remote_write(remote->place.memory, remote->page, &closed, sizeof(closed));
}

int remote_begin(struct remote **result, const struct remote_place *place)
{
	struct remote *remote = *result = calloc(1, sizeof(*remote));
	int err;

	if (!remote)
		return -ENOMEM;
	remote->place = *place;
	/* Without this option, a thread that we leave at a system call's stop gets a SIGTRAP. */
	err = resume_with(remote, PTRACE_SETOPTIONS, PTRACE_O_TRACESYSGOOD);
	if (!err)
		err = request(remote, PTRACE_GETREGS, 0, &remote->saved);
	if (!err)
		err = request(remote, PTRACE_GETSIGMASK, sizeof(remote->mask), &remote->mask);
	if (err)
		return err;
	abort_sequence(remote);
	err = write_stub(remote);
	return err ? err : map_page(remote);
}

/* Goes back to a stop in signal delivery, the only place where the kernel restarts a call. */
static int stop_as_before(struct remote *remote)
{
	int status = 0, err;
	siginfo_t info;

	do {
		err = resume_with(remote, PTRACE_INTERRUPT, 0);
		status = err ? err : run_to_stop(remote, PTRACE_CONT, status);
	} while (status > 0 && status >> 8 != PTRACE_EVENT_STOP);
	if (status < 0)
		return status;
	waitid(P_PID, (id_t)remote->place.tid, &info, WSTOPPED | __WALL | WNOHANG);
	err = request(remote, PTRACE_SETSIGMASK, sizeof(remote->mask), &remote->mask);
	return err ? err : request(remote, PTRACE_SETREGS, 0, &remote->saved);
}

int remote_end(struct remote *remote)
{
	int err = 0;

	if (!remote)
		return 0;
	if (remote->diverted) {
		do
			finish_call(remote);
		while (!remote->failure && remote->last_call != SYS_munmap);
		err = remote->failure ?: stop_as_before(remote);
	}
	/* After a failure the thread may still need the stub. */
	if (!err && remote->stub_written)
		err = remote_write(remote->place.memory, remote->place.stub, remote->place.original,
				   REMOTE_STUB_SIZE);
	/* await_stop() may have taken a SIGCHLD that was meant for the run loop. */
	raise(SIGCHLD);
	free(remote);
	return err;
}

uint64_t remote_scratch(const struct remote *remote)
{
	return remote->page + offsetof(struct remote_page, word);
}

bool remote_stub_is_at(int memory, uint64_t address)
{
	size_t size = (size_t)(stub_end - stub_first);
	uint8_t present[REMOTE_STUB_SIZE];

	return !remote_read(memory, address, present, size) && !memcmp(present, stub_first, size);
}

int remote_default_thread_pointer(pid_t tid, uint64_t pointer)
{
	const size_t place = offsetof(struct user, regs.fs_base);
	uint64_t present = 0;
	long err = thread_request(PTRACE_PEEKUSER, tid, place, (uintptr_t)&present);

	if (!err && !present)
		err = thread_request(PTRACE_POKEUSER, tid, place, pointer);
	return (int)err;
}

#else

int remote_default_thread_pointer(pid_t tid UNUSED, uint64_t pointer UNUSED)
{
	return -ENOTSUP;
}

int remote_begin(struct remote **result, const struct remote_place *place UNUSED)
{
	*result = NULL;
	return -ENOTSUP;
}

int remote_end(struct remote *remote UNUSED)
{
	return 0;
}

int64_t remote_call(struct remote *remote UNUSED, long number UNUSED,
		    const uint64_t arguments[6] UNUSED)
{
	return -ENOTSUP;
}

uint64_t remote_scratch(const struct remote *remote UNUSED)
{
	return 0;
}

bool remote_stub_is_at(int memory UNUSED, uint64_t address UNUSED)
{
	return false;
}

#endif
