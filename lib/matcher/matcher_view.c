// SPDX-License-Identifier: GPL-2.0
/* The live view: statistics, walks and searches that read the matcher's objects as they are now. */
#include "matcher_internal.h"

struct live_stats matcher_stats(struct matcher *matcher)
{
	struct live_stats stats;

	early_collect(&matcher->early, matcher->newest);
	stats = (struct live_stats){
		.counts = matcher->counts,
		.heap_gain = older_blocks_heap_gain(matcher),
		.object_memory = matcher->live.payloads ?
					 matcher->live.memory :
					 matcher_node_count(matcher) * matcher->live.node_size,
		.early_frees = matcher->early.count,
		.early_free_memory = matcher->early.count * sizeof(struct early_free),
	};
	for (enum space_kind space = 0; space < SPACE_KINDS; space++) {
		stats.live[space] = matcher->totals.running[space];
		stats.ended[space] = matcher->totals.left[space];
		tally_add(&stats.live[space], matcher->totals.left[space]);
	}
	return stats;
}

static struct live_stats view_stats(const struct live_view *view)
{
	return matcher_stats(view->objects);
}

static int visit_sites(const struct live_view *view, site_visitor *visit, void *context)
{
	struct matcher *matcher = view->objects;
	struct site *site;
	int result = 0;

	matcher->sites_visited = matcher->newest;
	HASHMAP_FOREACH(site, &matcher->totals.sites) {
		struct site_stats stats = { site->frame, site->allocations, site->live,
					    site->live - site->newcomers };

		site->newcomers = 0;
		if (site->frame && !result)
			result = visit(context, &stats);
	}
	return result;
}

enum uncertainty stack_uncertainty(const struct matcher *matcher, uint32_t stack,
				   enum object_state state)
{
	const struct stack_entry *entry = &matcher->totals.entries[stack];
	const struct site *site = entry->site;

	if (state == OBJECT_EVICTED)
		return UNCERTAINTY_EVICTED;
	if (state == OBJECT_LOSSY || state == OBJECT_LEFT_LOSSY)
		return UNCERTAINTY_LOSS;
	if (site->truncated)
		return UNCERTAINTY_UNTRACEABLE;
	/* A free that we saw proves nothing: many sites free at once on errors, and else by RCU. */
	if (site->unseen || entry->blind || (entry->cache && entry->cache->has_unseen_frees))
		return UNCERTAINTY_UNSEEN;
	return entry->last_death > matcher->deferred_since ? UNCERTAINTY_DEFERRED :
							     UNCERTAINTY_NONE;
}

static enum uncertainty node_uncertainty(const struct matcher *matcher, const struct node *node)
{
	uintptr_t of_space = (uintptr_t)hashmap_get(&matcher->uncertain_spaces, node->space);

	/* What nothing points to will not be freed, however long we watch. */
	if (of_space == UNCERTAINTY_BYPASSED ||
	    (of_space && !(node->marks & (NODE_UNREACHABLE | NODE_RUNTIME))))
		return (enum uncertainty)of_space;
	if (node->marks & NODE_CONFIRMED)
		return UNCERTAINTY_NONE;
	return stack_uncertainty(matcher, node->stack, node_state(matcher, node));
}

struct object node_object(const struct matcher *matcher, const struct node *node)
{
	const struct payload *payload = matcher->live.payloads ? node->payload[0] : NULL;

	return (struct object){
		.stack = stack_table_find(matcher->options.stacks, node->stack),
		.comm = stack_table_find_comm(matcher->options.stacks, node->comm),
		.time = node->time,
		.address = node->address,
		.size = node->size,
		.space = node->space,
		.pid = node->pid,
		.tid = node->tid,
		.uncertainty = node_uncertainty(matcher, node),
		.payload = payload ? payload->bytes : NULL,
		.payload_size = payload ? payload->size : 0,
		.size_class = node->size_class,
		.ignored = (node->marks & NODE_IGNORED) != 0,
	};
}

static int visit_space(const struct live_view *view, uint32_t space, object_visitor *visit,
		       void *context)
{
	struct matcher *matcher = view->objects;
	int result = 0;

	live_flush(&matcher->live);
	for (struct node *node = live_seek(&matcher->live, space, 0);
	     node && node->space == space && !result; node = live_next(node)) {
		struct object object = node_object(matcher, node);

		result = visit(context, &object);
	}
	return result;
}

static bool find_object(const struct live_view *view, uint32_t space, uint64_t address,
			struct object *object)
{
	struct matcher *matcher = view->objects;
	const struct node *node;

	if (!matcher->flushed)
		live_flush(&matcher->live);
	matcher->flushed = true;
	node = live_seek_range(&matcher->live, space, address);
	if (!node || node->space != space || node->address > address)
		return false;
	*object = node_object(matcher, node);
	return true;
}

static bool prefetch_object(const struct live_view *view, uint32_t space, uint64_t address)
{
	struct matcher *matcher = view->objects;

	return live_prefetch(&matcher->live, space, address);
}

static bool prepare_walk(const struct live_view *view, size_t *progress)
{
	struct matcher *matcher = view->objects;

	return live_flush_some(&matcher->live, progress);
}

struct live_view matcher_view(struct matcher *matcher)
{
	return (struct live_view){
		.stats = view_stats,
		.visit_sites = visit_sites,
		.visit_space = visit_space,
		.find = find_object,
		.prefetch = prefetch_object,
		.prepare_walk = prepare_walk,
		.objects = matcher,
	};
}
