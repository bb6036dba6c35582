// SPDX-License-Identifier: GPL-2.0
/*
 * Built together with the preloaded library's unwinder. Wanders through frames of many shapes, and
 * prints how many stacks came out as libgcc's unwinder has them; any other ends the program.
 */
#include <dlfcn.h>
#include <execinfo.h>
#include <pthread.h>
#include <string.h>
#include <sys/auxv.h>

#include "../support/random.h"
#include "abi/preload_abi.h"
#include "agent/loaded_objects.h"
#include "agent/self_unwind.h"
#include "site.h"

struct loaded own_module;

static __thread struct own_stack own;
static uint64_t seed;
static long agreed, repeated;
/* As the tracer keeps them. */
static struct {
	uint64_t addresses[ABI_MAX_DEPTH], context;
	size_t depth;
} slots[ABI_STACK_SLOTS];

bool module_find(uintptr_t address, struct loaded *module)
{
	struct dl_find_object found;

	if (_dl_find_object((void *)address, &found))
		return false;
	*module = (struct loaded){ .unwind_index = found.dlfo_eh_frame };
	return true;
}

void module_announce(struct loaded *module, uintptr_t address)
{
	(void)module;
	(void)address;
}

bool memory_may_be_copied(void)
{
	return false;
}

uintptr_t main_stack_top(void)
{
	return getauxval(AT_RANDOM);
}

static SITE void compare(void)
{
	struct frame_registers here = registers_here();
	uint64_t ours[ABI_MAX_DEPTH];
	void *theirs[ABI_MAX_DEPTH];
	uint64_t context = random_below(&seed, 2);
	struct walked_stack stack;

	/* As in the library, the first frame is left out. */
	own_module = (struct loaded){ here.pc, 1 };
	stack = unwind(&here, 0, context, &own, ours);
	/* As if a signal handler had jumped out before the record was published. */
	if (!random_below(&seed, 20))
		stack = unwind(&here, 0, context, &own, ours);
	if (!stack.repeats) {
		memcpy(slots[stack.slot].addresses, ours, stack.depth * sizeof(*ours));
		slots[stack.slot].context = context;
		slots[stack.slot].depth = stack.depth;
		unwind_keep(0, stack);
	}
	check(slots[stack.slot].context == context);
	check((size_t)backtrace(theirs, ABI_MAX_DEPTH) == slots[stack.slot].depth + 1);
	check(!memcmp(slots[stack.slot].addresses, theirs + 1,
		      slots[stack.slot].depth * sizeof(*ours)));
	repeated += stack.repeats;
	agreed++;
}

static void wander(int steps);

static SITE void plain(int steps)
{
	wander(steps);
	keep(NULL);
}

static SITE void twin(int steps)
{
	wander(steps);
	keep(&seed);
}

static SITE void large(int steps)
{
	char buffer[20000];

	keep(buffer);
	wander(steps);
	keep(buffer);
}

static SITE void variable(int steps)
{
	void *buffer = keep(__builtin_alloca(16 * (1 + random_below(&seed, 3))));

	wander(steps);
	keep(buffer);
}

static SITE void realigned(int steps)
{
	char __attribute__((aligned(256))) buffer[8];

	keep(__builtin_alloca((size_t)steps + 1));
	wander(steps);
	keep(buffer);
}

static int order(const void *a, const void *b)
{
	wander(*(const int *)a);
	return a < b;
}

static SITE void through_libc(int steps)
{
	int both[] = { steps, steps };

	qsort(both, 2, sizeof(*both), order);
}

static void wander(int steps)
{
	static void (*const shapes[])(
		int) = { plain, twin, large, variable, realigned, through_libc };

	if (steps)
		shapes[random_below(&seed, sizeof(shapes) / sizeof(*shapes))](steps - 1);
	else
		compare();
}

static void *wander_often(void *unused)
{
	for (int i = 0; i < 10000; i++)
		wander((int)random_below(&seed, i % 50 ? 5 : 40));
	return unused;
}

int main(void)
{
	pthread_t thread;

	wander_often(NULL);
	check(!pthread_create(&thread, NULL, wander_often, NULL) && !pthread_join(thread, NULL));
	check(repeated > agreed / 10);
	printf("%ld\n", agreed);
	return 0;
}
