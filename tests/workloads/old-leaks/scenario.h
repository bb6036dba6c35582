/* SPDX-License-Identifier: GPL-2.0 */
/* A scenario plants memory whose fate is its name. They take turns, so that their memory mixes. */
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#define TURNS 20

/* Later kernels give the flags of a shmem file a type of their own. */
#ifdef EMPTY_VMA_FLAGS
#define NO_FLAGS EMPTY_VMA_FLAGS
#else
#define NO_FLAGS 0
#endif

#ifdef LOSES_NOTHING
#define LOST(count) 0
#else
#define LOST(count) (count)
#endif

/* The statements run `count` times in all, and `n` counts those times. */
#define SCENARIO(name, count, ...)                                                            \
	static noinline void name(unsigned int turn)                                          \
	{                                                                                     \
		for (unsigned int n = (count)*turn / TURNS; n < (count) * (turn + 1) / TURNS; \
		     n++) {                                                                   \
			__VA_ARGS__;                                                          \
		}                                                                             \
	}

typedef void scenario_fn(unsigned int turn);

static inline void take_turns(scenario_fn *const *scenarios, size_t count)
{
	for (unsigned int turn = 0; turn < TURNS; turn++) {
		for (size_t i = 0; i < count; i++)
			scenarios[i](turn);
	}
}

/* The compiler must not drop an allocation whose result is lost. */
static inline void *planted(void *address)
{
	BUG_ON(IS_ERR_OR_NULL(address));
	barrier_data(address);
	return address;
}
