// SPDX-License-Identifier: GPL-2.0
/* Only watching and confirming run for every event. The rest runs once for each new stack. */
#include "cache_names.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "symbols/kernel/kallsyms.h"
#include "util/array.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/str.h"

#define SMALLEST_PAGE_SHIFT 12
#define MAX_CANDIDATES_NAMED 4
#define ALLOCATOR_FRAMES 4 /* a callchain has its context, then the allocator, then its caller */

struct cache_guess {
	char name[MAX_CANDIDATES_NAMED * (MAX_CACHE_NAME + 4) + 8];
	bool reclaimable, confirmed;
	/* The cache may be one of those that the user has chosen. */
	bool is_chosen;
	uint32_t size;
	const struct stack *stack; /* a stack that has this guess */
};

/* With CONFIG_SLAB_BUCKETS, these functions have size classes of their own. */
static const struct {
	const char *function, *family;
} buckets[] = {
	{ "load_msg*", "msg_msg" },
	{ "alloc_msg*", "msg_msg" },
	{ "memdup_user*", "memdup_user" },
	{ "vmemdup_user*", "memdup_user" },
};

struct cache_names *cache_names_new(const struct rule_set *rules, const struct kallsyms *kallsyms)
{
	struct cache_names *names = calloc(1, sizeof(*names));

	if (!names)
		return NULL;
	names->kallsyms = kallsyms;
	names->choice = rules->caches;
	names->largest_slab = 2 * (uint64_t)getpagesize();
	for (const struct rule *rule = rules->first; rule; rule = rule->next) {
		if (rule->slab.event != SLAB_KMALLOC)
			continue;
		names->gfp_dma = rule_flag_value(rule, "GFP_DMA");
		names->gfp_reclaimable = rule_flag_value(rule, "__GFP_RECLAIMABLE");
		names->gfp_account = rule_flag_value(rule, "__GFP_ACCOUNT");
	}
	return names;
}

void cache_names_free(struct cache_names *names)
{
	if (!names)
		return;
	slabinfo_release(&names->slabinfo);
	hashmap_clear(&names->guesses, free);
	free(names);
}

static int use_cache(struct cache_names *names, struct slab_cache *cache, struct cache_name *result)
{
	if (!cache || slabinfo_examine(&names->slabinfo, cache))
		return -ENOMEM;
	cache->is_used = true;
	*result = (struct cache_name){ cache->name, cache->reclaimable };
	return 0;
}

static void name_size_class(char name[MAX_CACHE_NAME], const char *family, uint64_t size)
{
	snprintf(name, MAX_CACHE_NAME, "%s-%" PRIu64 "%s", family, size % 1024 ? size : size / 1024,
		 size % 1024 ? "" : "k");
}

static const char *bucket_at(const struct cache_names *names, uint64_t address, uint64_t time)
{
	struct kernel_symbol symbol;

	if (!kallsyms_find(names->kallsyms, address - 1, time, &symbol))
		return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(buckets); i++) {
		if (!fnmatch(buckets[i].function, symbol.name, 0))
			return buckets[i].family;
	}
	return NULL;
}

/* memdup_user() gives its own caller as the call site, so only a stack shows it. */
static const char *find_bucket(const struct cache_names *names, const struct rule *rule,
			       const struct sample *sample)
{
	const char *family =
		bucket_at(names, field_number(&rule->call_site, sample->raw), sample->time);

	for (uint64_t i = 0; !family && i < MIN(sample->depth, ALLOCATOR_FRAMES); i++)
		family = bucket_at(names, sample->callchain[i], sample->time);
	return family;
}

static const char *family_of(const struct cache_names *names, uint64_t gfp)
{
	if (gfp & names->gfp_dma)
		return "dma-kmalloc";
	if (gfp & names->gfp_reclaimable)
		return "kmalloc-rcl";
	return gfp & names->gfp_account ? "kmalloc-cg" : "kmalloc";
}

static int find_size_class(struct cache_names *names, const struct rule *rule,
			   const struct sample *sample, struct cache_name *result)
{
	uint64_t size = field_number(&rule->slab.bytes_alloc, sample->raw);
	const char *family = family_of(names, field_number(&rule->slab.gfp_flags, sample->raw));
	/* A kernel that lacks one of these families uses the next. */
	const char *families[] = { find_bucket(names, rule, sample), family, "kmalloc" };
	struct slab_cache *cache = NULL;
	char name[MAX_CACHE_NAME];

	if (size > names->largest_slab) {
		*result = (struct cache_name){ LARGE_KMALLOC };
		return 0;
	}
	for (size_t i = !families[0]; !cache && i < ARRAY_SIZE(families); i++) {
		name_size_class(name, families[i], size);
		cache = slabinfo_find(&names->slabinfo, name);
	}
	return use_cache(names, cache ?: slabinfo_get(&names->slabinfo, name), result);
}

static struct slab_cache *named_cache(struct cache_names *names, const struct slab_fields *fields,
				      struct raw_record raw)
{
	struct raw_record field = field_array(&fields->name, raw);
	char name[MAX_CACHE_NAME];

	snprintf(name, sizeof(name), "%.*s", (int)field.size, field.bytes);
	return slabinfo_get(&names->slabinfo, name);
}

static bool fits(const struct cache_names *names, const struct slab_cache *cache,
		 const struct slab_fields *fields, struct raw_record raw)
{
	bool accounted = field_number(&fields->accounted, raw);
	bool asked = field_number(&fields->gfp_flags, raw) & names->gfp_account;

	if (cache->object_size && cache->object_size != field_number(&fields->bytes_req, raw))
		return false;
	if (!fields->accounted.size || !names->gfp_account || !cache->accounting)
		return true;
	return asked || accounted == (cache->accounting == ACCOUNTING_ON);
}

/* Names the caches that the allocation may be from, as in "cred or filp". */
static int list_candidates(struct cache_names *names, const struct slab_fields *fields,
			   struct raw_record raw, struct cache_guess *guess)
{
	size_t count = 0, length = 0;

	guess->reclaimable = true;
	for (struct slab_cache *cache = names->slabinfo.caches; cache; cache = cache->next) {
		if (cache->size != guess->size)
			continue;
		if (slabinfo_examine(&names->slabinfo, cache))
			return -ENOMEM;
		/* kmem_cache_alloc() uses a size class only for a cache that is merged into it. */
		if (!fits(names, cache, fields, raw) ||
		    (!cache->merged && slabinfo_is_size_class(&names->slabinfo, cache)))
			continue;
		guess->is_chosen |= cache_choice_has(names->choice, cache->name);
		cache->is_used = true;
		guess->reclaimable &= cache->reclaimable;
		if (count++ < MAX_CANDIDATES_NAMED)
			length +=
				(size_t)snprintf(guess->name + length, sizeof(guess->name) - length,
						 "%s%s", length ? " or " : "", cache->name);
	}
	guess->reclaimable &= count > 0;
	guess->is_chosen |= !count;
	if (!count || count > MAX_CANDIDATES_NAMED)
		snprintf(guess->name, sizeof(guess->name), "a cache of %" PRIu32 "-byte objects",
			 guess->size);
	return 0;
}

static uint64_t guess_key(const struct cache_names *names, const struct rule *rule,
			  struct raw_record raw)
{
	return hash_mix(field_number(&rule->call_site, raw),
			cache_names_key(names, &rule->slab, raw));
}

/* A module may have made a cache since the last read, or have been merged into one. */
static int catch_up_with_module(struct cache_names *names, const struct rule *rule,
				const struct sample *sample, uint32_t size)
{
	if (kallsyms_is_core(names->kallsyms, field_number(&rule->call_site, sample->raw)) ||
	    sample->time < names->slabinfo.read_at)
		return 0;
	for (struct slab_cache *cache = names->slabinfo.caches; cache; cache = cache->next)
		cache->examined &= cache->size != size;
	return slabinfo_read(&names->slabinfo);
}

static int guess_cache(struct cache_names *names, const struct rule *rule,
		       const struct sample *sample, struct cache_name *result)
{
	uint64_t key = guess_key(names, rule, sample->raw);
	struct cache_guess *guess = hashmap_get(&names->guesses, key);
	int err = 0;

	if (!guess) {
		guess = hashmap_obtain(&names->guesses, key, sizeof(*guess));
		if (!guess)
			return -ENOMEM;
		guess->size = (uint32_t)field_number(&rule->slab.bytes_alloc, sample->raw);
		err = catch_up_with_module(names, rule, sample, guess->size);
		if (!err)
			err = list_candidates(names, &rule->slab, sample->raw, guess);
	}
	*result = (struct cache_name){ guess->name, guess->reclaimable };
	return err;
}

int cache_names_find(struct cache_names *names, const struct rule *rule,
		     const struct sample *sample, struct cache_name *result)
{
	struct slab_cache *cache;
	int err;

	if (rule->slab.event == SLAB_KMALLOC)
		return find_size_class(names, rule, sample, result);
	if (!rule->slab.name.size)
		return guess_cache(names, rule, sample, result);
	cache = named_cache(names, &rule->slab, sample->raw);
	err = use_cache(names, cache, result);
	result->own = !err && !cache->merged;
	return err;
}

bool cache_names_is_chosen(const struct cache_names *names, const struct rule *rule,
			   const struct sample *sample, const struct stack *stack)
{
	const struct cache_guess *guess = NULL;

	if (rule->slab.event == SLAB_CACHE_ALLOC && !rule->slab.name.size)
		guess = hashmap_get(&names->guesses, guess_key(names, rule, sample->raw));
	if (guess)
		return guess->is_chosen;
	return !stack->cache || cache_choice_has(names->choice, stack->cache);
}

struct chosen_sink {
	const struct cache_choice *choice;
	const struct sink *sink;
};

static int take_if_chosen(void *context, const struct event *event)
{
	const struct chosen_sink *chosen = context;

	return cache_choice_has(chosen->choice, event->cache.name) ?
		       sink_take(chosen->sink, event) :
		       0;
}

int cache_names_deliver(struct cache_names *names, const struct sink *sink)
{
	struct chosen_sink chosen = { names->choice, sink };

	names->delivered_at = clock_now();
	return slabinfo_deliver(&names->slabinfo, &(struct sink){ take_if_chosen, &chosen });
}

struct strays {
	const struct stack *stack;
	uint64_t *addresses;
	size_t count, capacity;
};

static int note_stray(void *context, const struct object *object)
{
	struct strays *strays = context;

	if (object->stack->site != strays->stack->site ||
	    !str_equal(object->stack->cache, strays->stack->cache))
		return 0;
	return ARRAY_PUSH(strays->addresses, strays->count, strays->capacity, object->address);
}

/* Ends the objects that were kept on a guess, and have turned out to be of no chosen cache. */
static int drop_strays(const struct cache_guess *guess, const struct sample *sample,
		       const struct live_view *live, const struct sink *sink)
{
	struct event end = { .time = sample->time,
			     .kind = EVENT_FREE,
			     .cpu = sample->cpu,
			     .space = space_id(SPACE_SLAB, 0) };
	struct strays strays = { guess->stack };
	int err = live ? live->visit_space(live, end.space, note_stray, &strays) : 0;

	for (size_t i = 0; !err && i < strays.count; i++) {
		end.address = strays.addresses[i];
		err = sink_take(sink, &end);
	}
	free(strays.addresses);
	return err;
}

static struct watched_page *slot_of(struct cache_names *names, uint64_t address)
{
	return &names->watched[(address >> SMALLEST_PAGE_SHIFT) % WATCHED_PAGES];
}

void cache_names_watch(struct cache_names *names, const struct rule *rule,
		       const struct sample *sample, const struct event *allocation)
{
	struct cache_guess *guess =
		hashmap_get(&names->guesses, guess_key(names, rule, sample->raw));
	struct watched_page *slot = slot_of(names, allocation->address);
	uint64_t page = allocation->address >> SMALLEST_PAGE_SHIFT;

	if (!guess || !allocation->stack->cache)
		return;
	if (!guess->confirmed) {
		guess->stack = allocation->stack;
		*slot = (struct watched_page){ page, guess };
	} else if (slot->guess && slot->page == page && slot->guess->size != guess->size) {
		slot->guess = NULL;
	}
}

int cache_names_confirm(struct cache_names *names, const struct rule *rule,
			const struct sample *sample, uint64_t address, const struct live_view *live,
			const struct sink *sink)
{
	struct watched_page *slot = slot_of(names, address);
	struct cache_guess *guess = slot->guess;
	struct slab_cache *cache;
	struct cache_name found;
	bool was_chosen;

	if (!guess || guess->confirmed || slot->page != address >> SMALLEST_PAGE_SHIFT)
		return 0;
	slot->guess = NULL;
	cache = named_cache(names, &rule->slab, sample->raw);
	/* The page has gone to another cache, after a free that we did not see. */
	if (cache && cache->size && cache->size != guess->size)
		return 0;
	if (use_cache(names, cache, &found))
		return -ENOMEM;
	guess->confirmed = true;
	was_chosen = guess->is_chosen;
	guess->is_chosen = cache_choice_has(names->choice, found.name);
	if (was_chosen && !guess->is_chosen && drop_strays(guess, sample, live, sink))
		return -ENOMEM;
	if (!strcmp(found.name, guess->name))
		return 0;
	return sink_take(sink, &(struct event){ .time = sample->time,
						.kind = EVENT_CACHE_FOUND,
						.flags = found.reclaimable ? EVENT_RECLAIMABLE : 0,
						.cpu = sample->cpu,
						.space = space_id(SPACE_SLAB, 0),
						.cache_found = { guess->stack, found.name } });
}
