/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The history of each stack, in bounded memory, and the verdict that it supports.
 * The matcher tells it of every birth and death, so both must be cheap.
 */
#pragma once

#include "profile.h"

struct growth;

/* `started` is the event time at which watching began. */
struct growth *growth_new(uint64_t started);
void growth_free(struct growth *growth);
size_t growth_memory(const struct growth *growth);

/* `stack` is a stack's id. */
int growth_born(struct growth *growth, uint32_t stack, uint64_t time, struct tally tally);
/* When a range is cut, bytes die and the count of objects may even rise. */
void growth_died(struct growth *growth, uint32_t stack, uint64_t born, uint64_t time,
		 struct tally tally);

/*
 * This follows the growth_died() of an object that went with its address space. That was no free,
 * so it says nothing of how long the stack's objects live.
 */
void growth_vanished(struct growth *growth, uint32_t stack, uint64_t born, uint64_t time,
		     struct tally tally);

/*
 * The object stays in the report, although its process has exited at `time`. `left` is all that
 * ended processes have left at the stack, this included.
 */
void growth_left(struct growth *growth, uint32_t stack, uint64_t born, uint64_t time,
		 struct tally tally, struct tally left);

/*
 * Forgets a stack that holds nothing, so that another can have its id. Returns false, and does not,
 * if it has held objects for long enough to have a history.
 */
bool growth_forget(struct growth *growth, uint32_t stack);

/* From this time on only frees are watched, so the silence that follows is no evidence. */
void growth_stop(struct growth *growth, uint64_t time);

/*
 * When a stack was active. The times count from the start of the watch. All members are 0 for a
 * stack that has never held objects for long.
 */
struct stack_life {
	uint64_t from, until; /* when it allocated */
	double late_deaths; /* objects that were freed after a good part of that time */
};

struct stack_life growth_life(const struct growth *growth, uint32_t stack);

/* Gives every row its verdict as of the profile's time, with the evidence and the series. */
int growth_judge(const struct growth *growth, struct profile *profile);
