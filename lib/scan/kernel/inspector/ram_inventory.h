/* SPDX-License-Identifier: GPL-2.0 */
/*
 * An inventory of the slab objects and the drivers' pages that the kernel had when a run began. It
 * tells the later ones from those, whether or not they came with an event.
 *
 * A slot that has other contents now counts as new. Either it was given out again, or somebody
 * still had its object, so that is no loss from before the run. A page is new if no driver had it.
 *
 * The functions that read the kernel fail with -ENOSPC if they need more than `budget` bytes.
 */
#pragma once

#include "scan/kernel/kernel_layout.h"

#define MAX_KIND_NAME 63

struct ram_inventory {
	/* The slabs are in order of address. */
	struct listed_slab *slabs;
	size_t slab_count, slab_capacity;
	/* This has a checksum for each slot of those slabs, which is 0 if the slot was free. */
	uint16_t *slots;
	size_t slot_count, slot_capacity;
	/* This has a bit for each page of RAM. */
	uint64_t *pages;
	size_t page_words;
};

/* This is a slab cache, or a sort of pages. */
struct newcomer_kind {
	char name[MAX_KIND_NAME + 1];
	bool is_of_pages;
	/* These pages were a process's or a file's, and are still on an LRU list. */
	bool is_ownerless;
};

struct newcomer {
	/* A block of pages has its physical address here. */
	uint64_t address;
	uint32_t size;
	uint16_t kind;
	/* If the page before it looks old, that one's block could cover so many pages from here. */
	uint16_t old_reach;
	/* The page may be a later part of a block that was split. */
	bool may_continue;
};

/* Those of the slab are in order of address, and so are the pages. */
struct newcomer_list {
	struct newcomer *items;
	size_t count, capacity;
	struct newcomer_kind *kinds;
	size_t kind_count, kind_capacity;
};

/* Fills in a zeroed inventory. Release it even on failure. */
int ram_inventory_take(struct ram_inventory *inventory, const struct kernel_layout *layout,
		       uint64_t budget);
uint64_t ram_inventory_memory(const struct ram_inventory *inventory);
void ram_inventory_release(struct ram_inventory *inventory);

/* Fills in a zeroed list with what is new now. Release it even on failure. */
int ram_inventory_compare(const struct ram_inventory *inventory, const struct kernel_layout *layout,
			  uint64_t budget, struct newcomer_list *newcomers);
void newcomer_list_release(struct newcomer_list *newcomers);

/* This follows single pages in order of address, as far as a held one may be a block's start. */
struct split_block {
	uint64_t next, end;
};

/* Takes the next page, by its number. Returns whether an earlier page holds it. */
bool split_block_holds(struct split_block *block, uint64_t pfn, bool may_continue, bool is_held);
