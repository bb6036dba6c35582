// SPDX-License-Identifier: GPL-2.0
/*
 * The presets, written in the same event syntax as a user's command line. We choose among their
 * events by trying them on the running kernel, and never by its version.
 */
#include "presets.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "blind_sites.h"
#include "util/arena.h"
#include "util/base.h"
#include "util/slurp.h"
#include "util/str.h"

#define SKB_CACHE "skbuff_head_cache"

struct preset_event {
	const char *text;
	enum rule_role role;
	bool optional;
};

struct preset {
	enum space_kind space;
	bool can_be_sampled;
	/* The first variant whose events all exist is used. An event with no text ends each. */
	const struct preset_event *variants[2];
	const char *const *allocators;
};

static const struct preset_event slab_events[] = {
	{ "kmem:kmalloc", ROLE_ALLOC },
	{ "kmem:kmem_cache_alloc", ROLE_ALLOC },
	{ "kmem:kmalloc_node", ROLE_ALLOC, true },
	{ "kmem:kmem_cache_alloc_node", ROLE_ALLOC, true },
	{ "kmem:kfree", ROLE_FREE },
	{ "kmem:kmem_cache_free", ROLE_FREE },
	{ 0 },
};

/* Before 6.3 the second argument is the offset of the rcu_head; since then, the pointer. */
#define RCU_POINTER "//ptr=arg1 && arg2 < PAGE_SIZE ? arg1 - arg2 : arg2/"

/* These free slab objects with no tracepoint. Before 5.9, the first has another name. */
static const struct preset_event slab_probes[] = {
	{ "kprobe:kvfree_call_rcu" RCU_POINTER, ROLE_FREE },
	{ "kprobe:kfree_call_rcu_nolock//ptr=arg2/", ROLE_FREE, true },
	{ "kprobe:kmem_cache_free_bulk", ROLE_BULK_FREE },
	{ 0 },
};

static const struct preset_event old_slab_probes[] = {
	{ "kprobe:kfree_call_rcu" RCU_POINTER, ROLE_FREE },
	{ "kprobe:kmem_cache_free_bulk", ROLE_BULK_FREE },
	{ 0 },
};

/* Only type 0 is unmovable. The others are the page cache, user memory and reclaimable slabs. */
static const struct preset_event page_events[] = {
	{ "kmem:mm_page_alloc/migratetype==0"
	  "/ptr=pfn == -1 ? 0 : pfn * PAGE_SIZE/size=PAGE_SIZE << order/",
	  ROLE_ALLOC },
	{ "kmem:mm_page_free//ptr=pfn * PAGE_SIZE/size=PAGE_SIZE << order/", ROLE_FREE },
	{ 0 },
};

static const struct preset_event percpu_events[] = {
	{ "percpu:percpu_alloc_percpu//size=bytes_alloc/", ROLE_ALLOC },
	{ "percpu:percpu_free_percpu", ROLE_FREE },
	{ 0 },
};

/* Here the size is that for one CPU. */
static const struct preset_event old_percpu_events[] = {
	{ "percpu:percpu_alloc_percpu//size=size * NR_CPUS/", ROLE_ALLOC },
	{ "percpu:percpu_free_percpu", ROLE_FREE },
	{ 0 },
};

/* An area ends with a guard page, which is no memory. */
static const struct preset_event vmalloc_events[] = {
	{ "vmalloc:alloc_vmap_area//ptr=failed ? 0 : addr"
	  "/size=size > PAGE_SIZE ? size - PAGE_SIZE : size/",
	  ROLE_ALLOC },
	{ "vmalloc:free_vmap_area_noflush//ptr=va_start/", ROLE_FREE },
	{ 0 },
};

static const struct preset_event vmalloc_probes[] = {
	{ "kretprobe:__vmalloc_node_range//ptr=retval"
	  "/size=(arg1 + PAGE_SIZE - 1) & -PAGE_SIZE/",
	  ROLE_ALLOC },
	{ "kprobe:vfree//ptr=arg1/", ROLE_FREE },
	{ "kprobe:vfree_atomic//ptr=arg1/", ROLE_FREE, true },
	{ 0 },
};

/* The tracing subsystem allocates too, so not every name that starts with "trace_" is one. */
#define TRACING_FRAMES "perf_trace_*", "__traceiter_*"

static const char *const slab_allocators[] = {
	TRACING_FRAMES, "*kmalloc*", "*kvmalloc*", "*kmem_cache_alloc*", "*krealloc*", NULL,
};

static const char *const page_allocators[] = {
	TRACING_FRAMES,		"trace_mm_page_alloc*", "__alloc_pages*",	 "alloc_pages*",
	"*alloc_frozen_pages*", "*get_free_pages*",	"get_zeroed_page*",	 "__folio_alloc*",
	"folio_alloc*",		"vma_alloc_folio*",	"alloc_page_interleave", NULL,
};

static const char *const percpu_allocators[] = {
	TRACING_FRAMES, "trace_percpu_alloc*", "pcpu_alloc*", "__alloc_percpu*", NULL,
};

static const char *const vmalloc_allocators[] = {
	TRACING_FRAMES, "*alloc_vmap_area*", "*get_vm_area*", "__vmalloc*", "vmalloc*",
	"vzalloc*",	"*vcalloc*",	     "*kvmalloc*",    NULL,
};

static const struct preset presets[] = {
	{ SPACE_SLAB, true, { slab_events }, slab_allocators },
	{ SPACE_PAGES, true, { page_events }, page_allocators },
	{ SPACE_PERCPU, false, { percpu_events, old_percpu_events }, percpu_allocators },
	{ SPACE_VMALLOC, false, { vmalloc_events, vmalloc_probes }, vmalloc_allocators },
};

static int add_event(struct rule_set *rules, const struct preset *preset,
		     const struct preset_event *event, bool kprobes, struct error *error)
{
	struct rule_meaning meaning = { event->role, preset->space, true, preset->allocators };
	struct event_specs specs = { 0 };
	int err = event_specs_parse(&specs, event->text, rules->arena, error);

	if (!err && specs.items[0].source == SOURCE_KPROBE && !kprobes)
		err = error_set(error, -ENOENT, "%s is ruled out by --no-kprobes",
				specs.items[0].text);
	if (!err)
		err = rule_set_add(rules, &specs.items[0], &meaning, error);
	free(specs.items);
	return err;
}

/* Adds all of a variant, or none of it. */
static int add_variant(struct rule_set *rules, const struct preset *preset,
		       const struct preset_event *events, bool kprobes, struct error *error)
{
	struct rule **mark = rules->last;

	for (const struct preset_event *event = events; event->text; event++) {
		int err;

		*error = (struct error){ 0 };
		err = add_event(rules, preset, event, kprobes, error);
		if (err && !(err == -ENOENT && event->optional)) {
			rule_set_rewind(rules, mark);
			return err;
		}
	}
	*error = (struct error){ 0 };
	return 0;
}

static int watch_slab_blind_spots(struct rule_set *rules, const struct preset_options *options)
{
	struct error why;
	int err = add_variant(rules, &presets[0], slab_probes, options->kprobes, &why);

	if (err == -ENOENT)
		err = add_variant(rules, &presets[0], old_slab_probes, options->kprobes, &why);
	rules->is_blind_site = err ? blind_sites_include : NULL;
	return err == -ENOMEM ? err : 0;
}

/*
 * NAPI takes sk_buffs from a cache of its own, which it fills in bulk and with those that it has
 * consumed. Only a scan can tell the ones that wait there from lost ones.
 */
static int watch_napi_cache(struct rule_set *rules)
{
	/* The first of these that the compiler has not inlined is probed. */
	static const char *const functions[] = { "napi_skb_cache_get", "__napi_build_skb" };
	int64_t size = slurp_number("/sys/kernel/slab/" SKB_CACHE "/slab_size", 0);
	struct rule **added = rules->last;
	int err = -ENOENT;

	for (size_t i = 0; size > 0 && i < ARRAY_SIZE(functions) && err == -ENOENT; i++) {
		struct preset_event events[] = { { .role = ROLE_ALLOC }, { 0 } };
		struct error why;
		char text[128];

		snprintf(text, sizeof(text), "kretprobe:%s//ptr=retval/size=%" PRId64 "/",
			 functions[i], size);
		events[0].text = arena_string(rules->arena, text);
		if (!events[0].text)
			return -ENOMEM;
		err = add_variant(rules, &presets[0], events, true, &why);
	}
	if (!err)
		(*added)->meaning.recycled_cache = SKB_CACHE;
	return err == -ENOMEM ? err : 0;
}

static int add_preset(struct rule_set *rules, const struct preset *preset,
		      const struct preset_options *options, struct error *error)
{
	struct error why = { 0 };
	int err = -ENOENT;

	for (size_t i = 0;
	     i < ARRAY_SIZE(preset->variants) && preset->variants[i] && err && err != -ENOMEM; i++)
		err = add_variant(rules, preset, preset->variants[i], options->kprobes, &why);
	if (err)
		return error_set(error, err, "the %s preset cannot be traced here: %s",
				 space_traits[preset->space].name,
				 *why.text ? why.text : strerror(-err));
	if (preset->space != SPACE_SLAB || options->sampled)
		return 0;
	err = watch_slab_blind_spots(rules, options);
	if (!err && options->scan && options->kprobes)
		err = watch_napi_cache(rules);
	return err;
}

static int choose_presets(const char *names, unsigned int *chosen, struct error *error)
{
	do {
		size_t length = strcspn(names, ","), i = 0;

		while (i < ARRAY_SIZE(presets) &&
		       (strncmp(names, space_traits[presets[i].space].name, length) != 0 ||
			space_traits[presets[i].space].name[length]))
			i++;
		if (i == ARRAY_SIZE(presets)) {
			error_write(error, true,
				    "there is no preset \"%.*s\"\n  the presets:", (int)length,
				    names);
			for (i = 0; i < ARRAY_SIZE(presets); i++)
				error_append(error, " %s", space_traits[presets[i].space].name);
			return -EINVAL;
		}
		*chosen |= 1U << i;
		names += length;
	} while (*names++);
	return 0;
}

static int choose_from_lists(const struct option_list *lists, unsigned int *chosen,
			     struct error *error)
{
	int err = lists->count ? 0 : choose_presets("slab", chosen, error);

	for (size_t i = 0; i < lists->count && !err; i++)
		err = choose_presets(lists->items[i], chosen, error);
	return err;
}

int presets_check_sampled(const struct option_list *lists, struct error *error)
{
	unsigned int chosen = 0;
	int err = choose_from_lists(lists, &chosen, error);

	for (size_t i = 0; i < ARRAY_SIZE(presets) && !err; i++) {
		if (chosen & 1U << i && !presets[i].can_be_sampled)
			err = error_usage(
				error,
				"--sample serves the slab and pages presets, and not %s\n"
				"  trace that in a run of its own: its events are rare, and cost little",
				space_traits[presets[i].space].name);
	}
	return err;
}

static int add_preset_if_possible(struct rule_set *rules, const struct preset *preset,
				  const struct preset_options *options)
{
	struct error why = { 0 };
	int err = add_preset(rules, preset, options, &why);

	if (err && err != -ENOMEM)
		log_printf(
			options->notes, "blind spot: %s%s", why.text,
			preset->space == SPACE_VMALLOC ?
				"\n  a lost area shows as its vm_struct in the slab, without its size" :
				"");
	return err == -ENOMEM ? err : 0;
}

int presets_add(struct rule_set *rules, const struct option_list *lists,
		const struct preset_options *options, struct error *error)
{
	unsigned int chosen = 0;
	int err = choose_from_lists(lists, &chosen, error);

	for (size_t i = 0; i < ARRAY_SIZE(presets) && !err; i++) {
		if (chosen & 1U << i)
			err = add_preset(rules, &presets[i], options, error);
		else if (options->scan && !lists->count)
			err = add_preset_if_possible(rules, &presets[i], options);
	}
	return err;
}

static const struct preset_event *find_slab_event(const char *glob)
{
	const struct preset_event *event = slab_events;

	while (event->text && fnmatch(glob, event->text, 0))
		event++;
	return event->text ? event : NULL;
}

bool preset_is_slab_event(const struct event_spec *spec)
{
	return find_slab_event(spec->text) && (!spec->pointer || !strcmp(spec->pointer, "ptr"));
}

bool preset_knows_event(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(presets); i++) {
		for (const struct preset_event *event = presets[i].variants[0]; event->text;
		     event++) {
			if (str_starts_with(event->text, name) &&
			    strcspn(event->text, "/") == strlen(name))
				return true;
		}
	}
	return false;
}

bool preset_is_retired_event(const struct event_spec *spec)
{
	const struct preset_event *event = find_slab_event(spec->text);

	return event && event->optional;
}

int preset_complete_slab(struct rule_set *rules, const struct preset_options *options)
{
	for (const struct preset_event *event = slab_events; event->text; event++) {
		const struct rule *rule = rules->first;

		while (rule && strcmp(rule->event, event->text) != 0)
			rule = rule->next;
		if (!rule && event->role == ROLE_FREE)
			log_printf(
				options->notes,
				"blind spot: %s can free these objects too, and is not in --free",
				event->text);
	}
	return watch_slab_blind_spots(rules, options);
}
