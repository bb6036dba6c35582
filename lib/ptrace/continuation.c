/*
 * The thread is sent to a system call instruction of ours, with a frame below its red zone. The
 * code behind that instruction adds up the result, takes the registers from the frame, and jumps
 * home. A signal handler ends the call there with what has been done, as it would have ended the
 * first.
 */
#include "continuation.h"

#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <unistd.h>

#include "inject_call.h"
#include "util/base.h"
#include "util/proc.h"

#define ROOM_SIZE 32
#define RED_ZONE 128
#define STACK_ALIGNMENT 16
#define SYSCALL_LENGTH 2

uint64_t continuation_place(uint64_t stack_pointer, size_t data_size)
{
	return (stack_pointer - RED_ZONE - data_size) & -(uint64_t)STACK_ALIGNMENT;
}

bool continuation_holds(uint64_t room, uint64_t pc)
{
	return room && pc - room < ROOM_SIZE;
}

#ifdef __x86_64__

struct continuation_frame {
	uint64_t done, rdi, rsi, rdx, r10, r8, flags, pc, sp;
};

_Static_assert(sizeof(struct continuation_frame) == CONTINUATION_FRAME_SIZE, "as the header says");

/* Every build writes these same bytes, since a thread may be in those of another. */
static const uint8_t code[ROOM_SIZE] = {
	0x0f, 0x05, /* syscall */
	0x59, /* pop %rcx */
	0xe3, 0x0a, /* jrcxz 2f */
	0x48, 0x85, 0xc0, /* test %rax, %rax */
	0x79, 0x02, /* jns 1f */
	0x31, 0xc0, /* xor %eax, %eax */
	0x48, 0x01, 0xc8, /* 1: add %rcx, %rax */
	0x5f, 0x5e, 0x5a, /* 2: pop %rdi; pop %rsi; pop %rdx */
	0x41, 0x5a, 0x41, 0x58, /* pop %r10; pop %r8 */
	0x9d, 0x59, 0x5c, /* popf; pop %rcx; pop %rsp */
	0xff, 0xe1, /* jmp *%rcx */
};

/* The section headers are the last part of the vdso's file. */
uint64_t continuation_find_room(pid_t tid, uint64_t vdso_start, uint64_t vdso_end)
{
	uint64_t room = vdso_end - ROOM_SIZE;
	Elf64_Ehdr header;

	if (!vdso_start || !process_read(tid, vdso_start, &header, sizeof(header)) ||
	    header.e_ident[EI_CLASS] != ELFCLASS64)
		return 0;
	return vdso_start + header.e_shoff + (uint64_t)header.e_shnum * header.e_shentsize <= room ?
		       room :
		       0;
}

static bool write_code(pid_t tid, uint64_t room)
{
	uint8_t present[ROOM_SIZE];
	char path[32];
	int memory, err;

	if (process_read(tid, room, present, sizeof(present)) && !memcmp(present, code, ROOM_SIZE))
		return true;
	snprintf(path, sizeof(path), "/proc/%d/mem", tid);
	memory = open(path, O_WRONLY | O_CLOEXEC);
	if (memory < 0)
		return false;
	err = remote_write(memory, room, code, sizeof(code));
	close(memory);
	return !err;
}

bool continuation_start(pid_t tid, uint64_t room, const struct continuation *continuation)
{
	const uint64_t *arguments = continuation->call.arguments;
	struct continuation_frame frame;
	struct user_regs_struct now;
	uint64_t data;

	if (!room || syscall(SYS_ptrace, (long)PTRACE_GETREGS, (long)tid, 0L, &now))
		return false;
	frame = (struct continuation_frame){
		continuation->done, now.rdi, now.rsi, now.rdx, now.r10, now.r8,
		now.eflags,	    now.rip, now.rsp
	};
	data = continuation_place(now.rsp, continuation->data_size);
	now.rsp = data - sizeof(frame);
	/* Unlike /proc/PID/mem, these writes stop at the guard page of a stack. */
	if (!process_write(tid, data, continuation->data, continuation->data_size) ||
	    !process_write(tid, now.rsp, &frame, sizeof(frame)) || !write_code(tid, room))
		return false;
	now.rip = room + SYSCALL_LENGTH;
	now.rax = (uint64_t)-ERESTARTNOHAND;
	now.rdi = arguments[0];
	now.rsi = arguments[1];
	now.rdx = arguments[2];
	now.r10 = arguments[3];
	now.r8 = arguments[4];
	return !syscall(SYS_ptrace, (long)PTRACE_SETREGS, (long)tid, 0L, &now);
}

#else

uint64_t continuation_find_room(pid_t tid UNUSED, uint64_t vdso_start UNUSED,
				uint64_t vdso_end UNUSED)
{
	return 0;
}

bool continuation_start(pid_t tid UNUSED, uint64_t room UNUSED,
			const struct continuation *continuation UNUSED)
{
	return false;
}

#endif
