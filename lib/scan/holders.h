/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Names what holds each group of blocks: a root, and the shortest path from it.
 *
 * The search calls nothing lost. So it may guess where the memory that was not traced divides into
 * objects, and it follows aligned pointers only. A word in which a text ends is followed only
 * when the roots so far lead nowhere else.
 */
#pragma once

#include "event.h"
#include "mark.h"
#include "profile.h"

/* The search takes no more memory than this for each block. */
#define HOLDERS_BYTES_PER_BLOCK 32

/* A piece is an object that was not traced, or just the part of it that has its pointers. */
struct untraced_piece {
	uint64_t start, end;
	const char *label; /* This is "older memory", or the name of a cache. */
};

/* Texts are compared by their addresses, and must live as long as the search. */
struct holder_target {
	struct memory memory;
	const struct block_groups *groups;
	/* Optional. Finds the piece at an address in no block. Returns false if it is spent. */
	bool (*claim)(void *context, uint64_t address, struct untraced_piece *piece);
	/* Names the global at an address, and says where it ends. Gives NULL without memory. */
	const char *(*name_global)(void *context, uint64_t address, uint64_t *end);
	/* Optional. Gives a more exact name for the address, such as "server.db", or NULL. */
	const char *(*name_member)(void *context, uint64_t address);
	void *context;
	/* Optional. This is the graph that marking has built. */
	const struct block_graph *graph;
	/* Optional. Hints that claim() is about to be called. */
	void (*prefetch_claim)(void *context, uint64_t address);
	/* Optional. Gives the bytes that a block of a page or more counts with. */
	uint64_t (*weigh)(void *context, const struct block *block);
	/* The search is for the blocks that are not marked as reachable, and not for those that
	 * are. */
	bool wants_lost_blocks;
	/* A path that comes to a group for a second time goes back to its first step in that group.
	 */
	bool folds_cycles;
};

/* This is the root that holds the most of a stack's blocks, and the commonest path from there. */
struct holder_path {
	const struct stack *stack;
	const char *root;
	struct tally held; /* That root holds this much, on any path. */
	struct holder_step steps[MAX_HOLDER_STEPS]; /* The last is the stack's own. */
	size_t step_count;
	/* The path is that of its lost blocks, and has only the head of their structure. */
	bool is_of_lost_blocks;
};

#define NO_HOLDER_NODE UINT32_MAX

/* The blocks of one group that have one path. A root is a node with no parent and no blocks. */
struct holder_node {
	struct block_group group;
	uint32_t parent;
	/* This is the index of one of its blocks. */
	uint32_t example;
	struct tally own;
	/* These are its own bytes, and those of all nodes below it. */
	int64_t all_bytes;
};

struct address_filter;
struct holders;
struct pump;

/*
 * If the target has memory, the blocks are in order of address, and do not overlap. Returns NULL if
 * memory runs out.
 */
struct holders *holders_new(struct block *blocks, size_t count, const struct holder_target *target);
void holders_free(struct holders *holders);

/* Fills in a zeroed graph, for a target that has none, and follows pointers by it. */
void holders_build_graph(struct holders *holders, struct block_graph *graph,
			 const struct graph_options *options);

/* Says where claim() may succeed. This comes before any root. */
void holders_add_untraced(struct holders *holders, uint64_t start, uint64_t end);
/* Passes every word that the search may follow. */
const struct address_filter *holders_filter(const struct holders *holders);

/* Adds memory as a root. The name is NULL if the memory holds globals, which name themselves. */
void holders_add_root(struct holders *holders, uint64_t start, uint64_t end, const char *name);
/*
 * Adds the words of globals that holders_add_root() leaves out. Each is more likely a size or a
 * limit than a pointer, though it leads into a block: a program that is no PIE has a low heap.
 */
void holders_add_round_numbers(struct holders *holders, uint64_t start, uint64_t end);
/* Adds a root that points to one block. */
void holders_add_block(struct holders *holders, const struct block *block, const char *name);
/* Adds bytes from elsewhere, such as registers. */
void holders_add_bytes(struct holders *holders, const void *bytes, size_t size, const char *name);

/*
 * This may come before a search. It gives each root the whole of a list of one stack's blocks that
 * the root points to. Otherwise a stale pointer into a long list makes the shortest path to most of
 * it.
 */
void holders_follow_lists(struct holders *holders);
/*
 * Follows the roots that have been added so far, which thus take precedence over later ones.
 * Returns true if there are blocks left to find.
 */
bool holders_search(struct holders *holders);

/* Each of these two ends the search, and gives an array that the caller frees. */

/* Gives the whole tree of paths, with each parent before its children. */
int holders_list_nodes(struct holders *holders, struct holder_node **nodes, size_t *count);
/* Gives a path for each stack of which a block was found. */
int holders_finish(struct holders *holders, struct holder_path **paths, size_t *count);

/* Delivers paths as events, with the time, the space and the pid of `scan`. */
int holders_deliver(struct pump *pump, const struct event *scan, const struct holder_path *paths,
		    size_t count);
