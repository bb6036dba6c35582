// SPDX-License-Identifier: GPL-2.0
/*
 * Finds and walks the radix tree of extents. Its root is an array in the globals, and its shape
 * follows from the width of an address on the machine that jemalloc was built on.
 */
#include <inttypes.h>

#include "extent_record.h"
#include "word_search.h"

/* With so few bits, the tree has two levels, and an entry has room for its flags in one word. */
#define NARROW_ADDRESS_BITS 48
#define WIDE_ADDRESS_BITS 57
/* In 5.3 the second word of a wide entry has this many flags below the size class. */
#define WIDE_CLASS_SHIFT 5
/* A pointer is given up as a part of the root once this many entries below it have not fitted. */
#define MAX_PROBES 8

static struct extent_tree tree_shape(const struct jemalloc *jemalloc, unsigned int address_bits)
{
	bool is_narrow = address_bits == NARROW_ADDRESS_BITS;
	struct extent_tree tree = { .height = is_narrow ? 2 : 3 };
	unsigned int page_bits = (unsigned int)__builtin_ctzll(jemalloc->page_size);
	unsigned int shift = address_bits;

	/* The levels share the bits evenly, and the lower ones take what is left over. */
	for (unsigned int i = 0; i < tree.height; i++) {
		tree.levels[i].bits = (shift - page_bits) / (tree.height - i);
		shift -= tree.levels[i].bits;
		tree.levels[i].shift = shift;
		tree.levels[i].entry_size = is_narrow || i + 1 < tree.height ? WORD : 2 * WORD;
	}
	return tree;
}

struct radix_walk {
	struct jemalloc *jemalloc;
	tree_visitor *visit;
	void *context;
	/* The walk only tries a guess, so it ends at a bad node, and has no doubts. */
	bool is_probe;
};

static int visit_entry(const struct radix_walk *walk, uint64_t page, const struct word_search *at)
{
	const struct jemalloc *jemalloc = walk->jemalloc;
	struct tree_entry entry = { page, at->value & -CACHE_LINE };
	uint64_t second = at->next < at->count ? at->copy[at->next] : 0;

	if (jemalloc->tree.levels[jemalloc->tree.height - 1].entry_size == WORD) {
		entry.record &= (UINT64_C(1) << NARROW_ADDRESS_BITS) - 1;
		entry.size_class = at->value >> NARROW_ADDRESS_BITS;
		entry.is_slab = at->value & 1;
	} else if (jemalloc->series == JEMALLOC_5_2) {
		entry.size_class = (uint32_t)second;
		entry.is_slab = second >> 32 & 1;
	} else {
		entry.size_class = (uint32_t)second >> WIDE_CLASS_SHIFT;
		entry.is_slab = second & 1;
	}
	/* An entry that has been cleared still has a class. */
	return entry.record ? walk->visit(walk->context, &entry) : 0;
}

/* `first` is the lowest address that the node covers. */
/* NOLINTNEXTLINE(misc-no-recursion): the tree has three levels at most. */
static int walk_node(const struct radix_walk *walk, unsigned int level, uint64_t node,
		     uint64_t first)
{
	struct jemalloc *jemalloc = walk->jemalloc;
	const struct extent_tree *tree = &jemalloc->tree;
	uint64_t entry_size = tree->levels[level].entry_size;
	uint64_t end = node + (entry_size << tree->levels[level].bits);
	const struct address_range *base = range_list_find(&jemalloc->bases, node);
	struct word_search search;
	int result = 0;

	if (level && (!base || end > base->end || node % CACHE_LINE)) {
		if (walk->is_probe)
			return -1;
		heap_map_doubt(jemalloc->map,
			       "jemalloc's tree of extents is damaged for the memory at %#" PRIx64,
			       first);
		return 0;
	}
	word_search_start(&search, jemalloc, node, end);
	while (!result && word_search_next(&search)) {
		uint64_t offset = search.address - node;
		uint64_t index = entry_size == WORD ? offset / WORD : offset / (2 * WORD);
		uint64_t address = first + (index << tree->levels[level].shift);

		if (level + 1 < tree->height)
			result = walk_node(walk, level + 1, search.value, address);
		else if (index * entry_size == offset)
			result = visit_entry(walk, address, &search);
	}
	return result;
}

int jemalloc_walk_tree(struct jemalloc *jemalloc, tree_visitor *visit, void *context)
{
	struct radix_walk walk = { jemalloc, visit, context };

	return walk_node(&walk, 0, jemalloc->tree.root, 0);
}

struct root_probe {
	struct jemalloc *jemalloc;
	/* This global may be an entry of the root. */
	uint64_t slot;
	unsigned int misses;
};

/* If the record is of the page that its place tells, its address also tells the slot's index. */
static int probe_entry(void *context, const struct tree_entry *entry)
{
	struct root_probe *probe = context;
	struct jemalloc *jemalloc = probe->jemalloc;
	struct extent_tree *tree = &jemalloc->tree;
	unsigned int shift = tree->levels[0].shift;
	struct jemalloc_extent record;

	if (range_list_find(&jemalloc->bases, entry->record) &&
	    memory_image_read(jemalloc->image, entry->record, &record, sizeof(record))) {
		struct address_range pages = extent_pages(jemalloc, &record);

		tree->root = probe->slot - (pages.start >> shift) * WORD;
		if (pages.start % (UINT64_C(1) << shift) == entry->page &&
		    pages.start < pages.end && (record.bits & ARENA_MASK) != ARENA_MASK &&
		    memory_image_region(jemalloc->image, pages.start) &&
		    range_holds(jemalloc->globals, tree->root) &&
		    tree->root + (WORD << tree->levels[0].bits) <= jemalloc->globals.end)
			return 1;
	}
	return ++probe->misses < MAX_PROBES ? 0 : -1;
}

bool jemalloc_find_tree(struct jemalloc *jemalloc)
{
	static const unsigned int widths[] = { NARROW_ADDRESS_BITS, WIDE_ADDRESS_BITS };

	for (size_t i = 0; i < ARRAY_SIZE(widths); i++) {
		jemalloc->tree = tree_shape(jemalloc, widths[i]);
		for (size_t j = 0; j < jemalloc->pointer_count; j++) {
			struct root_probe probe = { jemalloc, jemalloc->pointers[j].address };
			struct radix_walk walk = { jemalloc, probe_entry, &probe, true };

			if (walk_node(&walk, 1, jemalloc->pointers[j].value, 0) > 0)
				return true;
		}
	}
	return false;
}
