/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Finds the slab cache of each allocation.
 *
 * The cache of a kmalloc follows from the size and the GFP flags. kmem_cache_alloc names its cache
 * on the newest kernels. On others it is a guess from the object's size, which may leave several
 * candidates. But kmem_cache_free has a name there too, and a page holds objects of one cache. So
 * the first free in a page that a call site has used corrects the guess, with an EVENT_CACHE_FOUND.
 */
#pragma once

#include "cache_choice.h"
#include "live_view.h"
#include "perf/perf_record.h"
#include "rules.h"
#include "slabinfo.h"
#include "util/hashmap.h"

#define WATCHED_PAGES 4096

struct cache_names {
	struct slabinfo slabinfo;
	uint64_t delivered_at; /* when the changes of slabinfo last became events */
	const struct kallsyms *kallsyms;
	const struct cache_choice *choice; /* or NULL */
	uint64_t gfp_dma, gfp_reclaimable, gfp_account; /* 0 where the kernel does not tell */
	uint64_t largest_slab; /* a larger kmalloc comes from the page allocator */
	struct hashmap guesses; /* by call site and cache_names_key() */
	struct watched_page {
		uint64_t page;
		struct cache_guess *guess; /* a guess that a free there would confirm; or NULL */
	} watched[WATCHED_PAGES];
};

/* What is known of an allocation's cache. The name lives as long as the cache_names. */
struct cache_name {
	const char *name;
	bool reclaimable;
	bool own; /* as for EVENT_OWN_CACHE */
};

/*
 * Returns NULL if memory runs out. Free the result with cache_names_free(), which takes NULL too.
 */
struct cache_names *cache_names_new(const struct rule_set *rules, const struct kallsyms *kallsyms);
void cache_names_free(struct cache_names *names);

/* At one call site, two allocations with equal keys are from one cache. */
static inline uint64_t cache_names_key(const struct cache_names *names,
				       const struct slab_fields *fields, struct raw_record raw)
{
	uint64_t size = field_number(&fields->bytes_alloc, raw);
	struct raw_record name;

	if (fields->event == SLAB_KMALLOC)
		return hash_mix(
			size > names->largest_slab ? 0 : size,
			field_number(&fields->gfp_flags, raw) &
				(names->gfp_dma | names->gfp_reclaimable | names->gfp_account));
	if (!fields->name.size)
		return hash_mix(size, field_number(&fields->bytes_req, raw) << 1 |
					      field_number(&fields->accounted, raw));
	name = field_array(&fields->name, raw);
	return hash_bytes(name.bytes, name.size, 0);
}

int cache_names_find(struct cache_names *names, const struct rule *rule,
		     const struct sample *sample, struct cache_name *result);

/* Tells whether an allocation, whose stack has been made, may be from a chosen cache. */
bool cache_names_is_chosen(const struct cache_names *names, const struct rule *rule,
			   const struct sample *sample, const struct stack *stack);
/* Reads slabinfo, and delivers the news of the chosen caches. */
int cache_names_deliver(struct cache_names *names, const struct sink *sink);

/*
 * Call the first for each allocation whose event names no cache, and the second for each free whose
 * event names one.
 */
void cache_names_watch(struct cache_names *names, const struct rule *rule,
		       const struct sample *sample, const struct event *allocation);
int cache_names_confirm(struct cache_names *names, const struct rule *rule,
			const struct sample *sample, uint64_t address, const struct live_view *live,
			const struct sink *sink);
