/* Calls that are under way: what an entry probe saw, kept for the probe on the return. */
#pragma once

#include "spec/expr.h"
#include "util/hashmap.h"

struct entry {
	const void *probe; /* tells the functions apart */
	uint64_t time;
	uint64_t frame; /* in user space, tells the calls apart; or 0 */
	uint64_t arguments[EXPR_ARGUMENTS];
};

/* Zeroed, it is empty. */
struct entries {
	struct table threads;
	struct entry_stack *spare;
};

int entries_push(struct entries *entries, uint64_t thread, const struct entry *entry);
/* Takes the thread's latest entry to that probe, and drops later ones, which never returned. */
bool entries_pop(struct entries *entries, uint64_t thread, const void *probe, uint64_t frame,
		 struct entry *entry);
/* After a gap, no entry is known to belong to the next return. */
void entries_clear(struct entries *entries);
