// SPDX-License-Identifier: GPL-2.0
/* An untraced object gets a stack of one frame, which names its cache or its sort of pages. */
#include "untraced_objects.h"

#include <stdio.h>
#include <stdlib.h>

#include "util/array.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/slurp.h"
#include "util/units.h"

#define TOUCHED_BITS (UINT64_C(1) << 24)
/* The untraced objects may take half of what is left, at about this much for each. */
#define BYTES_PER_CANDIDATE 150
#define PAGE_BYTES (4 * KIB)

struct inventory_job {
	struct untraced_objects *untraced;
	uint64_t budget;
};

static int take_inventory(void *data)
{
	const struct inventory_job *job = data;

	return ram_inventory_take(&job->untraced->inventory, job->untraced->layout, job->budget);
}

void untraced_objects_start(struct untraced_objects *untraced, uint64_t budget)
{
	struct inspector *inspector = untraced->inspector;
	struct inventory_job job = { untraced, budget };
	uint64_t began = clock_now();

	untraced->inventory_failure = pump_run_job(inspector->pump, take_inventory, &job);
	if (untraced->inventory_failure)
		ram_inventory_release(&untraced->inventory);
	else if (inspector->verbose)
		log_printf(inspector->notes, "took an inventory of %zu slabs in %s",
			   untraced->inventory.slab_count, units_time(clock_now() - began).text);
}

void untraced_objects_release(struct untraced_objects *untraced)
{
	untraced_objects_end_scan(untraced);
	ram_inventory_release(&untraced->inventory);
}

static int list_newcomers(void *data)
{
	const struct inventory_job *job = data;
	struct untraced_objects *untraced = job->untraced;

	return ram_inventory_compare(&untraced->inventory, untraced->layout, job->budget,
				     &untraced->newcomers);
}

void untraced_objects_list(struct untraced_objects *untraced, uint64_t budget)
{
	struct inspector *inspector = untraced->inspector;
	struct inventory_job job = { untraced, budget };

	untraced->failure = untraced->inventory_failure;
	if (!untraced->failure)
		untraced->failure = pump_drain(inspector->pump, DRAIN_ALL);
	if (untraced->failure)
		return;
	untraced->listing_began = clock_now();
	untraced->touched = calloc(TOUCHED_BITS / 64, sizeof(*untraced->touched));
	untraced->failure =
		untraced->touched ? pump_run_job(inspector->pump, list_newcomers, &job) : -ENOMEM;
	untraced->listing_ended = clock_now();
	if (untraced->failure)
		newcomer_list_release(&untraced->newcomers);
	else if (inspector->verbose)
		log_printf(inspector->notes, "found %zu new or changed objects in %s",
			   untraced->newcomers.count,
			   units_time(untraced->listing_ended - untraced->listing_began).text);
}

/* A physical address is never that of a slab object, so one set of bits serves both. */
static uint64_t bit_of(uint64_t address)
{
	return hash_number(address) % TOUCHED_BITS;
}

void untraced_objects_take(struct untraced_objects *untraced, const struct event *event)
{
	enum space_kind space = space_kind_of(event->space);

	if (!untraced->touched || (event->kind != EVENT_ALLOC && event->kind != EVENT_FREE) ||
	    (space != SPACE_SLAB && space != SPACE_PAGES))
		return;
	for (uint64_t at = 0; at < (space == SPACE_PAGES ? event->size : 1); at += PAGE_BYTES) {
		uint64_t bit = bit_of(event->address + at);

		untraced->touched[bit / 64] |= UINT64_C(1) << bit % 64;
	}
}

static bool was_touched(const struct untraced_objects *untraced, uint64_t address)
{
	uint64_t bit = bit_of(address);

	return untraced->touched[bit / 64] >> bit % 64 & 1;
}

static bool is_traced(const struct kernel_search *search, const struct newcomer *newcomer,
		      bool is_of_pages)
{
	if (is_of_pages)
		return page_blocks_overlap(search, newcomer->address, newcomer->size);
	return candidate_at(&search->spaces[IN_SLAB], newcomer->address) != NULL;
}

static void drop_traced(struct untraced_objects *untraced, const struct kernel_search *search)
{
	struct newcomer_list *list = &untraced->newcomers;
	size_t kept = 0;

	for (const struct newcomer *at = list->items; at < list->items + list->count; at++) {
		if (!is_traced(search, at, list->kinds[at->kind].is_of_pages) &&
		    !was_touched(untraced, at->address))
			list->items[kept++] = *at;
	}
	list->count = kept;
}

static const struct stack *stack_of(struct stack_table *stacks, const struct newcomer_kind *kind)
{
	char text[sizeof("/sys/kernel/slab//reclaim_account") + MAX_KIND_NAME];
	struct frame *label;
	struct stack model = { &label, .depth = 1, .space = SPACE_PAGES, .detail = STACK_UNTRACED };

	snprintf(text, sizeof(text), "[untraced %s]", kind->name);
	label = stack_table_label(stacks, text);
	if (!kind->is_of_pages) {
		snprintf(text, sizeof(text), "/sys/kernel/slab/%s/reclaim_account", kind->name);
		model.space = SPACE_SLAB;
		model.cache = kind->name;
		model.reclaimable = slurp_number(text, 0) == 1;
	}
	return label ? stack_table_intern(stacks, &model) : NULL;
}

/* `stacks` has an entry for each kind, which is NULL until it is needed. */
static int add_candidate(const struct untraced_objects *untraced, struct kernel_search *search,
			 const struct newcomer *newcomer, const struct stack **stacks)
{
	const struct newcomer_kind *kind = &untraced->newcomers.kinds[newcomer->kind];
	struct candidate_list *list = &search->spaces[kind->is_of_pages ? IN_PAGES : IN_SLAB];
	int err = SEARCH_RESERVE(search, list->items, list->capacity, list->count + 1);

	if (!stacks[newcomer->kind])
		stacks[newcomer->kind] = stack_of(untraced->inspector->stacks, kind);
	if (err || !stacks[newcomer->kind])
		return err ? err : -ENOMEM;
	list->items[list->count++] = (struct candidate){
		.address = newcomer->address,
		.time = untraced->listing_began,
		.size = newcomer->size,
		.stack = stacks[newcomer->kind],
		.traced_size = newcomer->size,
		.is_untraced = true,
		.is_ownerless = kind->is_ownerless,
		.old_reach = newcomer->old_reach,
		.may_continue = newcomer->may_continue,
	};
	return 0;
}

int untraced_objects_add(struct untraced_objects *untraced, struct kernel_search *search)
{
	struct newcomer_list *list = &untraced->newcomers;
	const struct stack **stacks;
	int err;

	drop_traced(untraced, search);
	if (list->count > search->budget / 2 / BYTES_PER_CANDIDATE) {
		untraced->failure = -ENOSPC;
		list->count = 0;
	}
	stacks = calloc(list->kind_count + 1, sizeof(const struct stack *));
	err = stacks ? 0 : -ENOMEM;
	for (size_t i = 0; i < list->count && !err; i++)
		err = add_candidate(untraced, search, &list->items[i], stacks);
	for (size_t space = 0; space < CANDIDATE_SPACES; space++)
		ARRAY_SORT(search->spaces[space].items, search->spaces[space].count,
			   compare_addresses);
	free(stacks);
	newcomer_list_release(list);
	return err;
}

/*
 * A contiguous allocator hands out single pages with no event, and only the first is pointed to.
 * That one may have taken the place of an old page. A traced page is no part of such a block.
 */
static void excuse_split_blocks(struct kernel_search *search)
{
	const struct candidate_list *list = &search->spaces[IN_PAGES];
	struct split_block split = { 0 };

	for (struct candidate *page = list->items; page < list->items + list->count; page++) {
		bool is_suspect = page->state == CANDIDATE_SUSPECT;
		uint64_t pfn = page->address / PAGE_BYTES;

		if (page->old_reach)
			split = (struct split_block){ pfn, pfn + page->old_reach };
		if (page->is_untraced &&
		    split_block_holds(&split, pfn, page->may_continue, !is_suspect))
			search_clear(search, page, CANDIDATE_REACHED);
	}
}

void untraced_objects_excuse(const struct untraced_objects *untraced, struct kernel_search *search)
{
	SUSPECT_FOREACH_IN_SEARCH(suspect, search) {
		if (suspect->is_untraced && was_touched(untraced, suspect->address))
			suspect->state = CANDIDATE_FREED;
	}
	if (search->passes)
		excuse_split_blocks(search);
}

void untraced_objects_withdraw(struct kernel_search *search, uint32_t reported_spaces)
{
	for (size_t space = 0; space < CANDIDATE_SPACES; space++) {
		struct candidate_list *list = &search->spaces[space];
		size_t kept = 0;

		for (const struct candidate *at = list->items; at < list->items + list->count;
		     at++) {
			bool is_lost =
				at->state == CANDIDATE_SUSPECT || at->state == CANDIDATE_SUPPRESSED;

			if (!at->is_untraced ||
			    (is_lost && reported_spaces & 1U << at->stack->space))
				list->items[kept++] = *at;
		}
		list->count = kept;
	}
}

void untraced_objects_end_scan(struct untraced_objects *untraced)
{
	newcomer_list_release(&untraced->newcomers);
	free(untraced->touched);
	untraced->touched = NULL;
}
