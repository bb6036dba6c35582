/* SPDX-License-Identifier: GPL-2.0 */
/*
 * This is one search of the kernel for pointers to the objects that have come during a run, which
 * are the candidates.
 *
 * Every candidate starts as a suspect. A pass asks the allocators which suspects they hold free,
 * and reads all other kernel memory as roots, but for what it knows to be dead. A suspect that any
 * pass reaches, or whose contents change, is cleared for good, and is a root from then on. So a
 * pointer that one pass misses does no harm, and a range that is wrongly taken for live can only
 * hide a leak.
 *
 * It is used by one thread at a time, and touches nothing else of the program.
 */
#pragma once

#include "page_window.h"
#include "scan/mark.h"
#include "slabs.h"
#include "stack.h"
#include "util/range.h"

enum candidate_space {
	IN_SLAB,
	IN_VMALLOC,
	IN_PERCPU,
	IN_PAGES, /* Here an address is a physical one. */
	CANDIDATE_SPACES
};

enum candidate_state {
	CANDIDATE_SUSPECT,
	CANDIDATE_REACHED, /* It was reached, or is of a kind that gets no verdict. */
	CANDIDATE_CHANGED,
	CANDIDATE_SUPPRESSED, /* not reached, but a root at the user's word */
	CANDIDATE_FREED, /* A page is also freed if another allocator has handed it on. */
};

struct candidate {
	uint64_t address, time;
	uint64_t size; /* once sighted: without padding, and on one CPU */
	const struct stack *stack;
	uint64_t traced_size;
	uint64_t checksum; /* 0 before the first */
	uint8_t state;
	uint8_t sightings; /* how many passes have found it allocated */
	bool sighted; /* The present pass has found it allocated. */
	bool indirect;
	bool has_area; /* it is a vm_struct, and stands for an area that was not traced */
	bool of_module; /* that area is a module's */
	bool live, uncertain; /* as far as the events tell */
	bool is_untraced; /* No event has told of it. */
	/* These three describe an untraced block of pages, as in ram_inventory.h. */
	bool is_ownerless, may_continue;
	uint16_t old_reach;
};

/* The candidates are in order of address. */
struct candidate_list {
	struct candidate *items;
	size_t count, capacity;
};

struct kernel_search {
	struct kernel_memory kernel;
	struct candidate_list spaces[CANDIDATE_SPACES];
	uint64_t budget; /* the bytes that it may still allocate */
	bool untraced_areas; /* vmalloc is not traced */
	uint64_t stack_area_size; /* of a thread's stack; 0 if it is unknown, or no vmalloc area */

	/* These belong to the present pass. */
	struct slub_caches caches;
	struct range_list dead; /* No pointer that lies here counts. */
	struct range_list suspected; /* A pointer here counts once its suspect is reached. */
	uint64_t *queued; /* sorted addresses within objects that are free, but on no freelist */
	size_t queued_count, queued_capacity;
	struct block *blocks; /* A block's group is the number of its candidate. */
	size_t block_count, block_capacity;
	struct marker *marker;

	/* These are room for one window of pages, and for their descriptors. */
	unsigned char *buffer, *descriptors;
	/* This caches pages of candidates, by their own addresses. */
	struct {
		unsigned char *bytes;
		uint64_t *addresses;
		size_t slots;
	} cached;
	/* These are the pages of roots that differ from what the previous pass read. */
	struct {
		uint32_t *checksums;
		size_t slots;
		uint64_t *pages;
		size_t count, limit;
	} changed;

	unsigned int passes;
	/* So many passes have begun since a suspect was last reached or changed. */
	unsigned int quiet_passes;
};

#define SUSPECT_FOREACH(suspect, list)                                                \
	for (struct candidate * (suspect) = (list)->items;                            \
	     (list)->count && (suspect) < (list)->items + (list)->count; (suspect)++) \
		if ((suspect)->state == CANDIDATE_SUSPECT)

#define SUSPECT_FOREACH_IN_SEARCH(suspect, search)                   \
	for (size_t space_ = 0; space_ < CANDIDATE_SPACES; space_++) \
		SUSPECT_FOREACH(suspect, &(search)->spaces[space_])

/*
 * These are in kernel_search.c. A function that allocates fails with -ENOSPC when the budget is
 * spent.
 */

/* The caller has set the budget and the candidates. Close it even on failure. */
int kernel_search_open(struct kernel_search *search, const struct kernel_layout *layout,
		       struct error *error);
void kernel_search_close(struct kernel_search *search);
size_t kernel_search_suspects(const struct kernel_search *search);

int search_spend(struct kernel_search *search, uint64_t bytes);
int search_grow(struct kernel_search *search, void *pointer_to_items, size_t *capacity,
		size_t wanted, size_t item_size);
#define SEARCH_RESERVE(search, items, capacity, wanted) \
	search_grow(search, &(items), &(capacity), wanted, sizeof(*(items)))

/* Returns the first candidate at or after an address, or the end of the list. */
struct candidate *candidate_from(const struct candidate_list *list, uint64_t address);
/* Returns the candidate that starts at an address, or NULL. */
struct candidate *candidate_at(const struct candidate_list *list, uint64_t address);
/* Gives a suspect a state in which it is a root. It leaves any other candidate as it is. */
void search_clear(struct kernel_search *search, struct candidate *suspect,
		  enum candidate_state state);
/* These declare a range of any kernel addresses dead, and a member of the struct at one. */
int search_exclude(struct kernel_search *search, uint64_t address, uint64_t size);
int search_exclude_member(struct kernel_search *search, uint64_t address,
			  const struct layout_member *member);
/* Zeroes the ranges in a copy of RAM. */
void ranges_erase(const struct range_list *list, uint64_t linear, unsigned char *bytes,
		  size_t size);
/* Returns the index of the first queued address that is at least `address`. */
size_t search_queued_from(const struct kernel_search *search, uint64_t address);
/* Adds the queued objects of a decoded slab to its free ones. */
void search_free_queued(const struct kernel_search *search, struct slub_slab *slab);
/* Makes a range part of a suspect: a pointer to it reaches the suspect, and it holds no roots. */
int search_add_block(struct kernel_search *search, struct candidate *suspect, uint64_t address,
		     uint64_t size);
/* Does the same for a value that refers to the suspect, and is not the address of its contents. */
int search_add_handle(struct kernel_search *search, struct candidate *suspect, uint64_t address,
		      uint64_t size);

/* Returns the address at which a candidate's contents are read. */
static inline uint64_t candidate_start(const struct kernel_search *search,
				       const struct candidate *candidate)
{
	if (candidate->stack->space == SPACE_PAGES)
		return kcore_linear(&search->kernel.kcore, candidate->address);
	return candidate->address;
}

/* Returns the candidate that a block is part of. */
struct candidate *search_owner(const struct kernel_search *search, const struct block *block);

/*
 * Returns the memory that the marker and the checksums read. What is dead, or maps no RAM, reads as
 * zeros.
 */
struct memory search_memory(struct kernel_search *search);
/* Forgets the pages and the page tables that were read. */
void search_flush(struct kernel_search *search);

/* kernel_pass.c */
int kernel_search_pass(struct kernel_search *search);
/* Clears the suspects, of at most that size, whose contents have changed. */
void search_compare_checksums(struct kernel_search *search, uint64_t max_size);
/* Follows the marker's work list, and clears the suspects that it has reached. */
void search_clear_reached(struct kernel_search *search);
void search_sort_blocks(struct kernel_search *search);
/* Gives the blocks to a new marker. */
int search_start_marker(struct kernel_search *search);

/* page_watch.c: for a short while, looks for new pointers in the pages that keep changing. */
int kernel_search_watch(struct kernel_search *search);

/* free_pages.c: finds the free pages among the flagless ones, by the window's descriptors. */
void free_pages_drop(struct kernel_memory *kernel, struct page_window *window,
		     const unsigned char *descriptors);

/* removed_files.c: zeroes the stale words in the copy of a slab that was decoded. */
void removed_files_erase(const struct kernel_memory *kernel, struct slub_slab *slab);
/* Declares those of one of its objects dead. */
int removed_file_exclude(struct kernel_search *search, const struct slub_slab *slab,
			 uint64_t address);

/* vmalloc_areas.c: returns the size of the area that a vm_struct describes now, or 0. */
uint64_t vmalloc_area_of(struct kernel_search *search, const struct candidate *record,
			 uint64_t *start);
/* Tells whether a module has made an area. The size includes the guard page. */
bool vmalloc_area_is_of_module(const struct kernel_search *search, uint64_t caller, uint64_t size);

/* page_blocks.c: tells whether the page at a linear address is part of a suspected block. */
bool page_blocks_has_suspect(const struct kernel_search *search, uint64_t linear);
/* Tells whether any candidate has a page in a range of physical addresses. */
bool page_blocks_overlap(const struct kernel_search *search, uint64_t physical, uint64_t size);

/* This is a chunk of the percpu allocator. Its bitmaps are in the search's buffer. */
struct percpu_chunk {
	/* The base is the __percpu pointer to its first byte. */
	uint64_t address, base, size;
	const uint64_t *allocated, *bounds;
	/* It is the chunk of the kernel's own percpu variables, or that of the modules'. */
	bool has_variables;
};

typedef int percpu_chunk_visitor(void *context, const struct percpu_chunk *chunk);

/* These are in percpu_areas.c. */
int percpu_chunks_visit(struct kernel_search *search, percpu_chunk_visitor *visit, void *context);
/* Finds the first area at or after the end of `area`. Returns false if there is none. */
bool percpu_chunk_next_area(const struct percpu_chunk *chunk, struct address_range *area);

/* These are the steps of a pass, in order. Each is in the file of its subject. */
int kernel_stacks_exclude(struct kernel_search *search);
int dead_namespaces_exclude(struct kernel_search *search);
int slab_queues_read(struct kernel_search *search);
int vmalloc_areas_confirm(struct kernel_search *search);
int percpu_areas_confirm(struct kernel_search *search);
int slab_objects_confirm(struct kernel_search *search);
int page_blocks_confirm(struct kernel_search *search);
int ram_sweep(struct kernel_search *search);
