/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Net growth of memory that is older than the run. A full cache allocates as much as it frees, but
 * its frees are of blocks that we never saw, so its stack alone seems to grow.
 *
 * Blocks are therefore also counted by size class, older ones included, and a stack is growing only
 * as far as its sizes gain. The matcher tells of every birth and death, so both must be cheap.
 */
#pragma once

#include "event.h"
#include "growth.h"

struct turnover;

struct turnover *turnover_new(const struct origin *origin);
void turnover_free(struct turnover *turnover);
size_t turnover_memory(const struct turnover *turnover);

/* A sampled block stands for several `blocks`. Class 0 is for those that the counts leave out. */
int turnover_born(struct turnover *turnover, const struct event *allocation, uint8_t size_class,
		  int64_t blocks);
void turnover_died(struct turnover *turnover, uint32_t stack, uint8_t size_class, uint64_t time,
		   int64_t blocks);
/* Forgets a stack that holds nothing, so that another can have its id. */
void turnover_forget(struct turnover *turnover, uint32_t stack);
/* Takes the free of an older block, or under sampling an EVENT_BLOCK_COUNT. */
int turnover_take_older(struct turnover *turnover, const struct event *event);

/* Takes an EVENT_EXEC or an EVENT_EXIT. */
void turnover_take_end(struct turnover *turnover, const struct event *end);

/* Estimates how much of the traced blocks only replaces older ones. */
struct tally turnover_replaced(const struct turnover *turnover);

/*
 * Corrects the verdicts and the rates of a profile that has its memory account. `turnover` is NULL
 * if no older block has been counted.
 */
int turnover_judge(const struct turnover *turnover, const struct growth *growth,
		   struct profile *profile);

/*
 * A cache may be filled by one traced stack, as from a file, and have its entries replaced by
 * another. The second then gains what the first loses. This corrects the heap's rows for that.
 */
int handover_judge(const struct growth *growth, struct profile *profile);

/* Returns the name of the cache that the objects of a stack are in, or NULL. */
typedef const char *cache_finder(const void *context, const struct stack *stack);

/*
 * In the kernel too, a slab cache that only turns over frees objects that we never saw. This
 * corrects the rows of a profile that has its caches, by what /proc/slabinfo says each has gained.
 */
int slab_turnover_judge(const struct growth *growth, struct profile *profile, cache_finder *find,
			const void *context);
