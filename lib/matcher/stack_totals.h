/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Running totals for each stack and each call site, and what they were at one chosen moment.
 * Private to the matcher.
 *
 * Remembering a moment is O(1): it only counts an epoch up. A stack whose epoch is stale has not
 * changed since, so it saves its totals just before it next does.
 */
#pragma once

#include "churn.h"
#include "profile.h"
#include "util/hashmap.h"

enum object_state {
	OBJECT_LIVE,
	OBJECT_LOSSY, /* live while frees were lost */
	OBJECT_EVICTED, /* live when it was folded into its stack's totals */
	OBJECT_LEFT, /* live when its process ended */
	OBJECT_LEFT_LOSSY,
	OBJECT_LEFT_FOLDED,
	OBJECT_STATES
};

struct site {
	const struct frame *frame; /* NULL where a stack stands in for its unknown site */
	uint64_t allocations;
	uint64_t live;
	uint64_t newcomers; /* the live ones that were born since the sites were last visited */
	uint64_t unseen; /* objects whose address came back with no free and no gap */
	bool truncated; /* some of its objects were freed in a batch too long to show */
};

/* A slab cache that holds one kind of object, so that all its call sites are freed alike. */
struct own_cache {
	bool has_unseen_frees;
};

struct state_totals {
	struct tally parts[OBJECT_STATES];
	struct tally allocated, temporary;
};

struct stack_entry {
	struct site *site; /* NULL until the stack's first object */
	struct own_cache *cache; /* or NULL */
	struct lifetimes *lifetimes; /* NULL unless churn is counted */
	uint64_t last_death;
	enum space_kind space;
	bool blind; /* its frees are known to have no event */
	uint32_t ended_processes; /* how many ended processes have left objects */
	uint32_t last_ended; /* the space of the latest of those */
	struct state_totals now;
};

struct saved_stack_entry {
	uint64_t epoch;
	struct state_totals then;
};

struct stack_totals {
	struct stack_entry *entries; /* by stack id */
	size_t capacity;
	struct hashmap sites;
	struct hashmap caches; /* by the hash of the name */
	struct tally running[SPACE_KINDS]; /* all but what ended processes left */
	struct tally left[SPACE_KINDS];

	bool counts_churn;
	size_t lifetimes_memory;

	bool remembers;
	struct saved_stack_entry *saved; /* by stack id, if it remembers */
	size_t saved_capacity;
	uint64_t epochs[SPACE_KINDS];
};

void stack_totals_release(struct stack_totals *totals);
size_t stack_totals_memory(const struct stack_totals *totals);

int stack_totals_add_entry(struct stack_totals *totals, const struct stack *stack);
/* Takes a stack that holds nothing and has no site. Churn must not be counted. */
void stack_totals_remove_entry(struct stack_totals *totals, const struct stack *stack);
/* Takes a stack that has an entry, and whose allocation had EVENT_OWN_CACHE. */
int stack_totals_join_cache(struct stack_totals *totals, const struct stack *stack);

static inline bool stack_totals_has_entry(const struct stack_totals *totals, uint32_t stack)
{
	return stack < totals->capacity && totals->entries[stack].site;
}

/* Returns an entry that is about to change, and first saves its totals if they are remembered. */
static inline struct stack_entry *stack_totals_edit(struct stack_totals *totals, uint32_t stack)
{
	struct stack_entry *entry = &totals->entries[stack];

	if (totals->remembers && totals->saved[stack].epoch != totals->epochs[entry->space])
		totals->saved[stack] =
			(struct saved_stack_entry){ totals->epochs[entry->space], entry->now };
	return entry;
}

static inline struct tally *stack_totals_sum(struct stack_totals *totals,
					     const struct stack_entry *entry,
					     enum object_state state)
{
	return &(state >= OBJECT_LEFT ? totals->left : totals->running)[entry->space];
}

/* Returns what ended processes have left at a stack. */
static inline struct tally stack_entry_left(const struct stack_entry *entry)
{
	struct tally left = { 0 };

	for (enum object_state state = OBJECT_LEFT; state < OBJECT_STATES; state++)
		tally_add(&left, entry->now.parts[state]);
	return left;
}

static inline void stack_totals_add(struct stack_totals *totals, struct stack_entry *entry,
				    enum object_state state, struct tally tally)
{
	tally_add(&entry->now.parts[state], tally);
	tally_add(stack_totals_sum(totals, entry, state), tally);
}

static inline void stack_totals_subtract(struct stack_totals *totals, struct stack_entry *entry,
					 enum object_state state, struct tally tally)
{
	tally_subtract(&entry->now.parts[state], tally);
	tally_subtract(stack_totals_sum(totals, entry, state), tally);
}

/* Makes all live objects lossy, because frees were lost. */
void stack_totals_mark_lossy(struct stack_totals *totals);
/* Drops the evicted objects from the totals. */
void stack_totals_forget_folded(struct stack_totals *totals);

/* Makes the present the remembered moment of one kind of space. */
static inline void stack_totals_remember(struct stack_totals *totals, enum space_kind space)
{
	totals->epochs[space]++;
}

/* Returns what a stack held at the remembered moment, or what it holds now if there was none. */
const struct state_totals *stack_totals_recall(const struct stack_totals *totals, uint32_t stack);
