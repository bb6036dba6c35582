/* SPDX-License-Identifier: GPL-2.0 */
/* Suppressions: stacks that the user, or a language's runtime, keeps on purpose. */
#pragma once

#include "error.h"
#include "profile.h"

struct valgrind_entry;

/* A zeroed list is empty. */
struct suppressions {
	char **patterns; /* of LeakSanitizer's lines */
	size_t count, capacity;
	struct valgrind_entry *entries;
	size_t entry_count, entry_capacity;
};

/* Adds a file in LeakSanitizer's form or in valgrind's. `name` is for messages. */
int suppressions_read(struct suppressions *list, FILE *in, const char *name, struct error *error);
void suppressions_release(struct suppressions *list);

/* Names the stack, and tells whether one of the patterns matches it. */
bool suppressions_match(const struct suppressions *list, const struct stack *stack);
/* Names the stack, and tells whether a valgrind entry hides its definitely lost blocks. */
bool suppressions_hide_definite(const struct suppressions *list, const struct stack *stack);

/*
 * Moves the rows and objects that match out of a finished profile, and counts them under the first
 * pattern that matches, or else the first entry. A process's runtime blocks go too. The order of
 * the rest stays.
 */
int profile_suppress(struct profile *profile, const struct suppressions *list);
