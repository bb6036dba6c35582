// SPDX-License-Identifier: GPL-2.0
/*
 * Hooks that leave no frame behind, so that an exception can pass, and that change no register. A
 * compiler that has seen a small function may rely on the registers that it leaves alone.
 */
#include "injected.h"

/* The thunk has pushed its own address. This lays out a struct saved_registers. */
__asm__(".macro saving_hook name, vectors\n"
	"	.globl \\name\n"
	"	.hidden \\name\n"
	"\\name:	.cfi_startproc\n"
	"	.cfi_def_cfa_offset 16\n"
	"	push %rbp\n"
	"	.cfi_def_cfa_offset 24\n"
	"	.cfi_offset %rbp, -24\n"
	"	mov %rsp, %rbp\n"
	"	.cfi_def_cfa_register %rbp\n"
	"	.irp r, r11, r10, rax, r9, r8, rcx, rdx, rsi, rdi\n"
	"	push %\\r\n"
	"	.endr\n"
	"	mov %rsp, %rdi\n"
	"	and $-16, %rsp\n"
	"	.if \\vectors\n"
	"	sub $256, %rsp\n"
	"	.irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n"
	"	movaps %xmm\\n, 16 * \\n(%rsp)\n"
	"	.endr\n"
	"	.endif\n"
	"	call hook_saved\n"
	"	.if \\vectors\n"
	"	.irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n"
	"	movaps 16 * \\n(%rsp), %xmm\\n\n"
	"	movq $0, 16 * \\n(%rsp)\n" /* a scan would find what they held */
	"	movq $0, 16 * \\n + 8(%rsp)\n"
	"	.endr\n"
	"	.endif\n"
	"	mov %rax, 8(%rbp)\n"
	"	lea -72(%rbp), %rsp\n"
	"	.irp r, rdi, rsi, rdx, rcx, r8, r9, rax, r10, r11\n"
	"	pop %\\r\n"
	"	movq $0, -8(%rsp)\n"
	"	.endr\n"
	"	pop %rbp\n"
	"	.cfi_def_cfa %rsp, 16\n"
	"	.cfi_same_value %rbp\n"
	"	lea 8(%rsp), %rsp\n"
	"	.cfi_def_cfa_offset 8\n"
	"	jmp *-8(%rsp)\n" /* no signal frame overwrites the red zone */
	"	.cfi_endproc\n"
	".endm\n"

	".pushsection .text\n"
	"	saving_hook hook_saving, 0\n"
	"	saving_hook hook_saving_all, 1\n"
	"	.cfi_startproc\n"
	"	nop\n" /* the unwinder looks up the byte before a return address */
	"	.globl hook_return\n"
	"	.hidden hook_return\n"
	"hook_return: ret\n"
	"	.cfi_endproc\n"
	".popsection");

const void *hook_saved(struct saved_registers *saved)
{
	if (!is_armed())
		return saved->thunk->trampoline;
	if (saved->thunk->role == PATCHED_NEW_HANDLER)
		return hook_new_handler(saved);
	if (saved->thunk->role == PATCHED_SIGALTSTACK)
		return hook_signal_stack(saved);
	return saved->thunk->role <= PATCHED_OWN_NEW ? hook_allocator(saved) : hook_process(saved);
}
