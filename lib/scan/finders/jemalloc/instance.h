/* SPDX-License-Identifier: GPL-2.0 */
/*
 * One copy of jemalloc in an image, and the steps that read it.
 *
 * Each step needs those that are declared before it. A step that meets something wrong gives the
 * map a doubt and goes on with what is left, so it fails only if memory runs out.
 */
#pragma once

#include "scan/image/heap_map.h"
#include "util/base.h"
#include "util/units.h"

#define WORD sizeof(uint64_t)
#define CACHE_LINE 64
/* jemalloc may have been built for larger pages than the kernel's. */
#define MIN_JEMALLOC_PAGE (4 * KIB)
#define MAX_JEMALLOC_PAGE (64 * KIB)
#define MAX_SMALL_CLASSES 64
#define MAX_SLAB_REGIONS (MAX_JEMALLOC_PAGE / WORD)
/* The low bits of an extent's record name its arena. */
#define ARENA_MASK 0xfff

/* The releases differ in the bits of an extent's record, in their arenas and in their caches. */
enum jemalloc_series {
	JEMALLOC_5_2,
	JEMALLOC_5_3,
};

/* A slab of this class is cut into regions of one size. */
struct small_class {
	uint64_t region_size, slab_size;
	uint32_t region_count;
	/* Each arena has this many bins for the class. */
	uint32_t shard_count;
};

/* This global variable of jemalloc's file points into its metadata. */
struct metadata_pointer {
	uint64_t address, value;
};

#define MAX_TREE_HEIGHT 3

/* The radix tree leads from the address of a page to the record of its extent. */
struct extent_tree {
	uint64_t root;
	unsigned int height;
	/* Each level takes this many bits of an address, and leaves `shift` bits below them. */
	struct {
		unsigned int bits, shift, entry_size;
	} levels[MAX_TREE_HEIGHT];
};

struct jemalloc_arena {
	unsigned int index;
	/* The arena has these two addresses: its start, and its pointer to its base. */
	uint64_t start, base_field;
	/* The walk over the extents counts these. */
	uint64_t active_pages, regions[MAX_SMALL_CLASSES];
};

/* A claim with this class is a byte of a block that jemalloc has allocated for itself. */
#define INTERNAL_BLOCK UINT32_MAX

/* An extent's record calls this block allocated, but a cache has it, and the program has not. */
struct cache_claim {
	uint64_t address;
	uint32_t size_class;
};

struct jemalloc {
	struct memory_image *image;
	struct heap_map *map;
	/* These are the globals of the file that has jemalloc's code. */
	struct address_range globals;
	/* This many more bytes may be searched. Damaged records cannot make the work endless. */
	uint64_t budget;

	struct small_class classes[MAX_SMALL_CLASSES];
	unsigned int class_count;
	uint64_t page_size;

	enum jemalloc_series series;
	/* An extent has this class while it is neither a slab nor a block. */
	unsigned int no_class;
	/* All metadata is cut from these blocks. They are in order, and are not merged. */
	struct range_list bases;
	struct metadata_pointer *pointers;
	size_t pointer_count, pointer_capacity;

	struct extent_tree tree;
	/* The extent of a large block is this much larger than the block. */
	uint64_t large_padding;

	/* The arenas are in order of address. */
	struct jemalloc_arena *arenas;
	size_t arena_count, arena_capacity;
	/* Arenas have names from 5.3.1 on. */
	bool has_named_arenas;

	/* The claims are in order of address. */
	struct cache_claim *claims;
	size_t claim_count, claim_capacity;

	/* The program has allocated something, now or earlier. */
	bool has_been_used;
};

/* Returns false if the globals have no table of size classes that we know. */
bool jemalloc_find_classes(struct jemalloc *jemalloc);
uint64_t jemalloc_class_size(const struct jemalloc *jemalloc, unsigned int size_class);

/* Finds the base blocks, the series and the pointers. There may be none. */
int jemalloc_find_bases(struct jemalloc *jemalloc);

/* Also adds the base blocks to the map's records. */
int jemalloc_find_arenas(struct jemalloc *jemalloc);
bool jemalloc_is_arena(const struct jemalloc *jemalloc, uint64_t address);

/* Returns false if no pointer leads to a tree of a shape that we know. */
bool jemalloc_find_tree(struct jemalloc *jemalloc);

/* An entry of a leaf. Every extent has one for its first and last page, and a slab for each. */
struct tree_entry {
	uint64_t page, record;
	/* While the extent is in use, these two repeat what its record says. */
	unsigned int size_class;
	bool is_slab;
};

/* A result other than 0 ends the walk, and is its result. */
typedef int tree_visitor(void *context, const struct tree_entry *entry);
/* Visits the entries in order of address. */
int jemalloc_walk_tree(struct jemalloc *jemalloc, tree_visitor *visit, void *context);

/* Sets `large_padding`. */
void jemalloc_find_padding(struct jemalloc *jemalloc);

/* Lists the claims of every cache, and adds what the threads keep to the map's records. */
int jemalloc_find_caches(struct jemalloc *jemalloc);

/* Adds the blocks and the heaps to the map, and counts for each arena. */
int jemalloc_read_extents(struct jemalloc *jemalloc);

/* Compares what has been counted with the totals that each arena keeps. */
void jemalloc_check_arenas(struct jemalloc *jemalloc);

/* Returns 0 for a word that is not mapped. */
static inline uint64_t jemalloc_word(const struct jemalloc *jemalloc, uint64_t address)
{
	uint64_t word;

	return memory_image_read(jemalloc->image, address, &word, WORD) ? word : 0;
}
