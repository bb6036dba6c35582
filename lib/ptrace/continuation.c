// SPDX-License-Identifier: GPL-2.0
/*
 * The thread is sent to a system call instruction of ours, with a frame below its red zone. The
 * code behind that instruction adds up the result, takes the registers from the frame, and jumps
 * home. A signal handler ends the call there with what has been done, as it would have ended the
 * original call.
 */
#include "continuation.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <unistd.h>

#include "inject_call.h"
#include "proc/proc.h"
#include "thread_regs.h"
#include "util/base.h"

#define ROOM_SIZE 64
#define RED_ZONE 128
#define STACK_ALIGNMENT 16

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
	uint64_t done, rdi, rsi, rdx, r10, r8, r9, flags, pc, sp;
	uint64_t expired, number; /* these belong to the first call */
};

_Static_assert(sizeof(struct continuation_frame) == CONTINUATION_FRAME_SIZE, "as the header says");

/*
 * Every build writes these same bytes, since a thread may be in those of another. An error of the
 * network is reported only once, so it is returned in place of the sum. Such errors start at
 * ENETDOWN.
 */
__asm__(".pushsection .rodata\n"
	"continued_call:	syscall\n"
	"1:		pop %rcx\n"
	"		jrcxz 3f\n"
	"		cmp $-100, %eax\n"
	"		jle 3f\n"
	"		test %eax, %eax\n"
	"		jns 2f\n"
	"		xor %eax, %eax\n"
	"2:		add %rcx, %rax\n"
	"3:		.irp r, rdi, rsi, rdx, r10, r8, r9\n pop %\\r\n .endr\n"
	"		popf\n"
	"		pop %rcx\n"
	"		pop %rsp\n"
	"		jmp *%rcx\n"
	"continued_wait:	syscall\n"
	"		test %eax, %eax\n"
	"		js 1b\n"
	"		mov 80(%rsp), %rax\n" /* expired */
	"		jz 1b\n"
	"		mov 88(%rsp), %eax\n" /* number */
	"		subq $2, 64(%rsp)\n" /* pc */
	"		jmp 1b\n"
	".org continued_call + 64\n"
	".popsection");

extern const uint8_t continued_call[] __attribute__((visibility("hidden")));
extern const uint8_t continued_wait[] __attribute__((visibility("hidden")));

/* The section headers are the last part of the vdso's file. */
uint64_t continuation_find_room(pid_t tid, uint64_t vdso_start, uint64_t vdso_end)
{
	uint64_t room = vdso_end - ROOM_SIZE;
	Elf64_Ehdr header;

	if (!vdso_start || !process_read(tid, vdso_start, &header, sizeof(header)) ||
	    header.e_ident[EI_CLASS] != ELFCLASS64)
		return 0;
	if (vdso_start + header.e_shoff + (uint64_t)header.e_shnum * header.e_shentsize > room)
		return 0;
	return room;
}

static bool write_code(pid_t tid, uint64_t room)
{
	uint8_t present[ROOM_SIZE];
	int memory, err;

	if (process_read(tid, room, present, sizeof(present)) &&
	    !memcmp(present, continued_call, ROOM_SIZE))
		return true;
	memory = process_open(tid, "mem", O_WRONLY);
	if (memory < 0)
		return false;
	err = remote_write(memory, room, continued_call, ROOM_SIZE);
	close(memory);
	return !err;
}

bool continuation_start(pid_t tid, uint64_t room, const struct continuation *continuation)
{
	struct continuation_frame frame;
	struct user_regs_struct now;
	uint64_t data;

	if (!room || thread_request(PTRACE_GETREGS, tid, 0, (uintptr_t)&now))
		return false;
	frame = (struct continuation_frame){
		.done = continuation->done,
		.rdi = now.rdi,
		.rsi = now.rsi,
		.rdx = now.rdx,
		.r10 = now.r10,
		.r8 = now.r8,
		.r9 = now.r9,
		.flags = now.eflags,
		.pc = now.rip,
		.sp = now.rsp,
		.expired = (uint64_t)continuation->expired,
		.number = now.orig_rax,
	};
	data = continuation_place(now.rsp, continuation->data_size);
	now.rsp = data - sizeof(frame);
	/* Unlike /proc/PID/mem, these writes stop at the guard page of a stack. */
	if (!process_write(tid, data, continuation->data, continuation->data_size) ||
	    !process_write(tid, now.rsp, &frame, sizeof(frame)) || !write_code(tid, room))
		return false;
	now.rip = room + SYSCALL_LENGTH;
	if (continuation->expired)
		now.rip += (uint64_t)(continued_wait - continued_call);
	now.orig_rax = (uint64_t)continuation->call.number;
	now.rax = (uint64_t)-ERESTARTNOHAND;
	call_load_arguments(&now, continuation->call.arguments);
	return !thread_request(PTRACE_SETREGS, tid, 0, (uintptr_t)&now);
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
