/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Hooks that leave no frame: dlopen() and dlsym() search by their return address, and syscall() may
 * return on another stack. TRAMPOLINE(name, chooser) exports `name`. That calls `chooser` with its
 * first arguments, and then jumps to the function that this returns, with all of them restored.
 */
#pragma once

#include "agent/agent.h"

/* clang-format off */
#ifdef __x86_64__

#define PUSH(name) "push %" #name "; .cfi_adjust_cfa_offset 8\n"
#define POP(name) "pop %" #name "; .cfi_adjust_cfa_offset -8\n"
#define TRAMPOLINE_BODY(chooser)						\
	"endbr64\n"								\
	PUSH(rdi) PUSH(rsi) PUSH(rdx) PUSH(rcx) PUSH(r8) PUSH(r9) PUSH(rax)	\
	"call " #chooser "; mov %rax, %r11\n"					\
	POP(rax) POP(r9) POP(r8) POP(rcx) POP(rdx) POP(rsi) POP(rdi)		\
	"jmp *%r11\n"

#else

#define TRAMPOLINE_BODY(chooser)						\
	"hint 34\n" /* bti c */							\
	"stp x29, x30, [sp, -80]!\n"						\
	".cfi_def_cfa_offset 80; .cfi_offset 29, -80; .cfi_offset 30, -72\n"	\
	"stp x0, x1, [sp, 16]; stp x2, x3, [sp, 32]\n"				\
	"stp x4, x5, [sp, 48]; stp x6, x7, [sp, 64]\n"				\
	"bl " #chooser "; mov x16, x0\n"					\
	"ldp x0, x1, [sp, 16]; ldp x2, x3, [sp, 32]\n"				\
	"ldp x4, x5, [sp, 48]; ldp x6, x7, [sp, 64]\n"				\
	"ldp x29, x30, [sp], 80\n"						\
	".cfi_def_cfa_offset 0; .cfi_restore 29; .cfi_restore 30\n"		\
	"br x16\n"

#endif

#define TRAMPOLINE(name, chooser)						\
	__asm__(".pushsection .text; .p2align 4\n"				\
		".globl " #name "; .type " #name ", %function\n"		\
		#name ": .cfi_startproc\n"					\
		TRAMPOLINE_BODY(chooser)					\
		".cfi_endproc; .size " #name ", . - " #name "; .popsection")
/* clang-format on */

/* The compiler does not see the call in the trampoline. */
#define CHOOSER static __attribute__((used)) void *
