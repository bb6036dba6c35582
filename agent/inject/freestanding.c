// SPDX-License-Identifier: GPL-2.0
/* The little of libc that the recorder and the compiler call, and what the tracer looks up. */
#include <string.h>
#include <unistd.h>

#include "agent/raw_syscall.h"
#include "agent/real_functions.h"
#include "injected.h"

struct inject_shared inject_shared __attribute__((section(".bss.inject_shared_memory")));

/* The tracer has a thread make system calls from here. */
static const uint8_t stub_room[INJECT_STUB_ROOM] = { 0 };

struct inject_agent inject_agent = {
	.hooks = {
		[HOOK_MALLOC] = (uintptr_t)hook_malloc,
		[HOOK_FREE] = (uintptr_t)hook_free,
		[HOOK_ANY] = (uintptr_t)hook_any,
		[HOOK_SAVING] = (uintptr_t)hook_saving,
		[HOOK_SAVING_ALL] = (uintptr_t)hook_saving_all,
	},
	.shared = (uintptr_t)&inject_shared,
	.module_tables = (uintptr_t)module_tables,
	.thread_slots = (uintptr_t)thread_slots,
	.stub_room = (uintptr_t)stub_room,
	.thread_slot_size = sizeof(*thread_slots),
};

uintptr_t main_stack_top(void)
{
	return inject_agent.main_stack_top;
}

/* The vdso reads the cycle counter. */
static int read_clock(clockid_t clock, struct timespec *time)
{
	__typeof__(&read_clock) in_vdso = (__typeof__(&read_clock))inject_agent.clock_gettime;

	if (in_vdso && !inject_agent.cycles_forbidden)
		return in_vdso(clock, time);
	return (int)raw_syscall(SYS_clock_gettime, clock, time);
}

struct real_functions real = { .clock_gettime = read_clock };

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

int getpagesize(void)
{
	return INJECT_PAGE;
}

/* Most copies are of a few bytes, for which "rep movsb" is slow to start. */
void *memcpy(void *to, const void *from, size_t size)
{
	for (size_t i = 0; i < size; i++)
		((volatile char *)to)[i] = ((const char *)from)[i];
	return to;
}

void *memset(void *start, int byte, size_t size)
{
	void *at = start;

	__asm__ volatile("rep stosb" : "+D"(at), "+c"(size) : "a"(byte) : "memory");
	return start;
}

size_t strlen(const char *text)
{
	size_t length = 0;

	while (((const volatile char *)text)[length])
		length++;
	return length;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
