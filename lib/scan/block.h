/* SPDX-License-Identifier: GPL-2.0 */
/* The blocks that a scan judges, and the groups that they are counted in. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "util/hashmap.h"
#include "util/range.h"

#define MAX_BLOCK_SIZE ((UINT64_C(1) << 48) - 1)

enum reachability {
	DIRECTLY_LOST, /* Nothing points to the block. */
	INDIRECTLY_LOST, /* Only other lost blocks point to it. */
	REACHABLE,
};

/* Whether a pointer just past the end of a block keeps it alive too. */
enum end_rule {
	END_NEVER_COUNTS,
	END_COUNTS,
	/* The pointer counts unless it comes from a root that may be the allocator's. */
	END_COUNTS_IN_PROGRAM,
};

/* A heap can have a hundred million blocks, so this takes only three words. */
struct block {
	uint64_t address;
	uint64_t size : 48;
	/* The class of its usable size, as in size_class.h; or 0 if that is unknown. */
	uint64_t size_class : 8;
	/* A block that is reachable before marking is a root. */
	uint64_t reachability : 2;
	uint64_t end_rule : 2;
	/* The search for holders has yet to find this block. */
	uint64_t wants_holder : 1;
	/* The user has said that it is no leak, and nor is what it points to. */
	uint64_t suppressed : 1;
	/* An earlier pass has found this same block lost. */
	uint64_t was_lost : 1;
	/* No allocator has told of this block: its bounds are where pointers lead. */
	uint64_t is_guess : 1;
	/* Its index in a struct block_groups, or in another table of the caller's. */
	uint32_t group;
	/* The program may have used this many bytes past the block's end as well. */
	uint32_t slack;
};

static inline struct address_range block_range(const struct block *block)
{
	return (struct address_range){ block->address, block->address + block->size };
}

struct stack;

/* Traced blocks are grouped by the stack that allocated them, and others by a label. */
struct block_group {
	const struct stack *stack;
	const char *label;
	/* If the label is a type's name, this is the path of a file that defines it. */
	const char *type_file;
};

/* A zeroed table is empty. */
struct block_groups {
	struct block_group *groups;
	size_t count, capacity;
	struct hashmap numbers;
};

/* Finds or adds a group. Labels are borrowed, and are compared by their addresses. */
int block_groups_number(struct block_groups *table, struct block_group group, uint32_t *number);
void block_groups_release(struct block_groups *table);
