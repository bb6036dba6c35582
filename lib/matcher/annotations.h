/* SPDX-License-Identifier: GPL-2.0 */
/* What events tell besides objects: caches, holders, processes, the memory account, warnings. */
#pragma once

#include "event.h"
#include "profile.h"
#include "util/id_map.h"

/* Start with { stacks }, which keeps the texts. */
struct annotations {
	struct stack_table *stacks;
	struct hashmap holders; /* the first struct kept_holder, by holder_key() */
	struct hashmap roots; /* struct kept_holder, by that key and root */
	struct hashmap holder_parts; /* struct holder_part, by that key and space */
	struct hashmap contents; /* texts, by holder_key() */
	struct hashmap arguments; /* by process_key() */
	struct id_map programs; /* the texts of `arguments`, each once */
	struct cache_change *caches;
	size_t cache_count, cache_capacity;
	struct ending *endings;
	size_t ending_count, ending_capacity;
	struct left_out_program *left_out;
	size_t left_out_count, left_out_capacity;
	struct id_map warnings; /* their texts, each once */
	int64_t memory[MEMORY_PARTS];
	const char *program; /* as in a profile */
	uint32_t missing, missing_over; /* as in a profile */
};

/* A process has a space of its own, unless the objects are the kernel's. */
static inline uint64_t process_key(uint32_t space, uint32_t pid)
{
	uint64_t serial = space & ((1U << SPACE_SERIAL_BITS) - 1);

	return serial ? serial << 32 : pid;
}

/* Passes over the kinds of event that are not its own. */
int annotations_take(struct annotations *annotations, const struct event *event);
/* Fills in the profile, and the holders and the contents of its rows. */
int annotations_apply(const struct annotations *annotations, const struct profile_request *request,
		      struct profile *profile);
/* Forgets what was told of processes and their objects, and keeps what concerns the run. */
void annotations_restart(struct annotations *annotations);
void annotations_release(struct annotations *annotations);
