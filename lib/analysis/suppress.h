/* Suppressions: stacks that the user, or a language's runtime, keeps on purpose. */
#pragma once

#include "error.h"
#include "profile.h"

/* A zeroed list is empty. */
struct suppressions {
	char **patterns;
	size_t count, capacity;
};

/* Adds the "leak:PATTERN" lines of a file. `name` is for messages. */
int suppressions_read(struct suppressions *list, FILE *in, const char *name, struct error *error);
void suppressions_release(struct suppressions *list);

/* Whether a line matches. It names the stack. */
bool suppressions_match(const struct suppressions *list, const struct stack *stack);

/*
 * Moves the rows and objects that match out of a finished profile, and counts them under the
 * first line that matches. A process's runtime blocks go too. The order of the rest stays.
 */
int profile_suppress(struct profile *profile, const struct suppressions *list);
