/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Decides which stacks of several profiles are the same, as finely as the evidence allows.
 *
 * Where one tool saw one build of a module, frames are compared by offset. Elsewhere they are
 * compared by function, which outlives a rebuild and is all that some files have. The choice is
 * made once for each module, never for a pair of stacks, so matching is transitive.
 */
#pragma once

#include "profile.h"

struct stack_match;

/*
 * Names the frames of the profiles, which must outlive the result. It is NULL if memory runs out.
 */
struct stack_match *stack_match_new(const struct profile *const *profiles, size_t count);
void stack_match_free(struct stack_match *match);

/* Returns one stack for all the stacks that match each other, or NULL if memory runs out. */
const struct stack *stack_match_key(struct stack_match *match, const struct stack *stack);

/* Returns the space that a kind is counted in. A file that names none takes that of the others. */
enum space_kind stack_match_space(const struct stack_match *match, enum space_kind kind);
