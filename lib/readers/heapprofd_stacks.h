/* SPDX-License-Identifier: GPL-2.0 */
/* The strings, mappings, frames and call stacks that a heapprofd trace refers to by id. */
#pragma once

#include "codec/protobuf.h"
#include "stack_builder.h"

enum id_space {
	IDS_FUNCTIONS,
	IDS_BUILD_IDS,
	IDS_PATHS,
	IDS_SOURCES,
	IDS_MAPPINGS,
	IDS_FRAMES,
	IDS_CALLSTACKS,
	ID_SPACES
};

/* Definitions by id. A zeroed one is empty. */
struct id_tables {
	struct hashmap spaces[ID_SPACES];
};

/* What the ids of one sequence of packets mean. */
struct dictionary {
	struct id_tables interned;
	struct id_tables of_dump; /* the old layout: these come first, and end with their dump */
	uint64_t generation; /* counts its changes */
};

int dictionary_add_interned(struct dictionary *dictionary, struct pb interned_data);
int dictionary_add_dump(struct dictionary *dictionary, struct pb profile_packet);
/* Clears one of its two sets of tables. */
void dictionary_clear(struct dictionary *dictionary, struct id_tables *tables);

/* Sets *stack to NULL if the id, or that of one of its frames, was never defined. */
int dictionary_stack(struct dictionary *dictionary, struct stack_builder *builder, uint64_t id,
		     const struct stack **stack);

/* Names that a symboliser has appended to the trace, as a table of frames. */
int module_symbols_add(struct hashmap *symbols, struct stack_builder *builder,
		       struct pb module_symbols);
/* Pushes the frames of a stack, each under its appended name if it has one. */
int module_symbols_push(const struct hashmap *symbols, struct stack_builder *builder,
			const struct stack *stack);
