/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Narrows the slab rules to some caches. The kernel filters by a cache's name where an event has
 * it, and otherwise by the object's size. What still gets through is dropped by cache_names.c.
 */
#pragma once

#include "option.h"
#include "rules.h"

struct cache_choice {
	/* The names are those of /proc/slabinfo. */
	struct chosen_cache {
		const char *name;
		/* These are the other names of a merged cache, joined by spaces. */
		const char *aliases;
		uint32_t size, object_size;
		bool serves_kmalloc, serves_cache_alloc;
	} * caches;
	size_t count;
};

/* Call this once all rules are there. The choice lives as long as they do. */
int cache_choice_apply(struct rule_set *rules, const struct option_list *names,
		       const struct log *notes, struct error *error);

/* Takes any name of a cache. If `choice` is NULL, every cache is chosen. */
bool cache_choice_has(const struct cache_choice *choice, const char *name);
