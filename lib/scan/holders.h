/*
 * Names what holds the reachable blocks of each stack: a root, and the shortest path from it.
 *
 * This follows marking, and has no say in a verdict. So it may guess where the memory that was
 * not traced divides into objects. It follows aligned pointers only.
 */
#pragma once

#include "event.h"
#include "mark.h"
#include "profile.h"

/* A longer path has its middle left out. */
#define HOLDER_MAX_STEPS MAX_HOLDER_STEPS
/* What the search takes for each block at most. */
#define HOLDERS_BYTES_PER_BLOCK 48

/* An object that was not traced; or just the part of it that has its pointers. */
struct untraced_piece {
	uint64_t start, end;
	const char *label; /* "older memory", or the name of a cache */
};

/* Texts are compared by their addresses, and must live as long as the search. */
struct holder_target {
	struct memory memory;
	const struct block_groups *groups;
	/* Finds the piece at an address that is in no block. False if it is of no more use. */
	bool (*claim)(void *context, uint64_t address, struct untraced_piece *piece);
	/* Names the global at an address, and says where it ends. NULL if memory runs out. */
	const char *(*name_global)(void *context, uint64_t address, uint64_t *end);
	/* Optional: a more exact name for the same address, such as "server.db"; or NULL. */
	const char *(*name_member)(void *context, uint64_t address);
	void *context;
	/* Optional: the graph that marking has built. */
	const struct block_graph *graph;
	/* Optional: a hint that claim() is about to be called. */
	void (*prefetch_claim)(void *context, uint64_t address);
};

/* Up to `repeats` objects in a row: blocks of a stack, or else pieces with a label. */
struct path_step {
	const struct stack *stack;
	const char *label;
	uint32_t repeats;
};

/* The root that holds the most of a stack's blocks, and the commonest path from there. */
struct holder_path {
	const struct stack *stack;
	const char *root;
	struct tally held; /* by that root, on any path */
	struct path_step steps[HOLDER_MAX_STEPS]; /* the last is the stack's own */
	size_t step_count;
};

struct address_filter;
struct holders;
struct pump;

/* Takes blocks that have been marked. Returns NULL if memory runs out. */
struct holders *holders_new(struct block *blocks, size_t count, const struct holder_target *target);
void holders_free(struct holders *holders);

/* Says where claim() may succeed. This comes before any root. */
void holders_add_untraced(struct holders *holders, uint64_t start, uint64_t end);
/* Passes every word that the search may follow. */
const struct address_filter *holders_filter(const struct holders *holders);

/* Adds memory as a root with a name; or with none, if it holds globals. */
void holders_add_root(struct holders *holders, uint64_t start, uint64_t end, const char *name);
/* Adds bytes from elsewhere, such as registers. */
void holders_add_bytes(struct holders *holders, const void *bytes, size_t size, const char *name);

/*
 * Optional, before a search: gives each root the whole of a list of one stack's blocks that it
 * points to. Otherwise a stale pointer into a long list makes the shortest path to most of it.
 */
void holders_follow_lists(struct holders *holders);
/*
 * Follows the roots that have been added so far, which thus take precedence over later ones.
 * Returns true if there are blocks left to find.
 */
bool holders_search(struct holders *holders);

/* Gives a path for each stack of which a block was found. The caller frees the array. */
int holders_finish(struct holders *holders, struct holder_path **paths, size_t *count);

/* Delivers paths as events, with the time, the space and the pid of `scan`. */
int holders_deliver(struct pump *pump, const struct event *scan, const struct holder_path *paths,
		    size_t count);
