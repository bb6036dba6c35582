// SPDX-License-Identifier: GPL-2.0
/* Opens, starts, drains and stops the event source. */
#include <event-parse.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "event_source_internal.h"
#include "probes/uprobe_define.h"
#include "proc/proc.h"
#include "util/base.h"
#include "util/clock.h"

#define DRAIN_PERIOD (100 * MILLISECOND)
#define SLABINFO_PERIOD (200 * MILLISECOND) /* the shortest time between two reads */

static struct event_source *event_source_of(struct source *source)
{
	return container_of(source, struct event_source, source);
}

static bool has_tasks(const struct event_source *src)
{
	return src->options.launches || target_has_tasks(&src->target);
}

static bool follows_user_stacks(const struct event_source *src)
{
	const struct rule *rule = src->rules->first;

	while (rule && !rule->meaning.stack)
		rule = rule->next;
	return rule && has_tasks(src);
}

static int subscribe(struct event_source *src, struct rule *rule, struct error *error)
{
	struct evlist_event_options options = {
		.name = rule->name,
		.tracepoint = (uint64_t)rule->format->id,
		.filter = rule->kernel_filter,
		.cpus = &rule->cpus,
		.cookie = rule,
		.everywhere = rule->frees,
		.priority = rule->frees ? PRIORITY_HIGH : PRIORITY_NORMAL,
		.loss_class = rule->frees ? LOSS_MAJOR : LOSS_MINOR,
		.thread = rule_takes_stack(rule->meaning.role) ||
			  rule_needs(rule) & EXPR_NEEDS_PID || rule->meaning.stack ||
			  src->options.free_payloads || src->watches_foreign_puts,
		.kernel_stack = rule->meaning.stack,
		.user_stack = rule->meaning.stack && !rule->frees && has_tasks(src) &&
			      !(rule->spec.source == SOURCE_KPROBE && src->faults_count_as_missed),
		.max_stack = rule->meaning.stack ? rule->spec.max_stack : 0,
	};

	if (rule->is_unused)
		return 0;
	if (src->rules->has_uprobes)
		event_source_user_adapt(rule, &options);
	if (src->adaptive && rule->meaning.stack && !rule->frees && rule->call_site.size)
		return adaptive_subscribe(src->adaptive, &options, error);
	return evlist_subscribe(src->evlist, &options, NULL, error);
}

static bool kernel_has(const struct event_source *src, const char *function)
{
	return kallsyms_has_function(src->callchains.kallsyms, function, strlen(function));
}

/*
 * Before Linux 5.16, a stack that is taken in a kretprobe ends at the trampoline. Before 5.14, a
 * fault in a kprobe, as at the end of a user stack, counts as a missed call. Each change removed a
 * function's name.
 */
static int adapt_to_old_kprobes(struct event_source *src, struct error *error)
{
	const struct rule *rule = src->rules->first;

	while (rule && !(rule->spec.source == SOURCE_KPROBE && rule->meaning.stack))
		rule = rule->next;
	if (!rule || !kernel_has(src, "kretprobe_trampoline"))
		return 0;
	src->faults_count_as_missed = kernel_has(src, "aggr_fault_handler");
	return rule_set_move_stacks_to_entries(src->rules, error);
}

static size_t ring_bytes_wanted(const struct event_source *src)
{
	if (src->options.feed)
		return src->options.feed->ring_bytes;
	return src->rules->has_uprobes ? USER_RING_BYTES : 0;
}

static int start_feed(struct event_source *src, struct error *error)
{
	struct sample_feed_start start = { src->evlist, &src->target, src->options.launches,
					   src->callchains.kallsyms };

	return src->options.feed->ops->start(src->options.feed, &start, error);
}

static int open_evlist(struct event_source *src, struct error *error)
{
	struct evlist_options options = {
		.target = &src->target,
		.ring_pages = src->options.ring_pages,
		.ring_bytes_wanted = ring_bytes_wanted(src),
		.watermark = src->options.watermark,
		.tasks = true,
		.mappings = follows_user_stacks(src),
		.uprobes = src->rules->has_uprobes,
		.notes = src->options.warnings,
	};
	int err = evlist_open(&src->evlist, &options, error);

	if (!err && src->options.feed)
		return start_feed(src, error);
	if (!err && src->options.adaptive &&
	    !(src->adaptive = adaptive_new(src->evlist, has_tasks(src))))
		err = -ENOMEM;
	for (struct rule *rule = src->rules->first; rule && !err; rule = rule->next)
		err = subscribe(src, rule, error);
	return err;
}

static int join_descriptors(struct event_source *src, struct error *error)
{
	int fds[] = { evlist_fd(src->evlist), kernel_modules_fd(src->callchains.modules) };
	struct epoll_event readable = { .events = EPOLLIN };

	src->source.fd = epoll_create1(EPOLL_CLOEXEC);
	for (size_t i = 0; i < ARRAY_SIZE(fds); i++) {
		if (src->source.fd < 0 ||
		    (fds[i] >= 0 && epoll_ctl(src->source.fd, EPOLL_CTL_ADD, fds[i], &readable)))
			return error_system(error,
					    "cannot wait on the rings: %m\n  raise \"ulimit -n\"");
	}
	return 0;
}

static int event_source_start(struct source *source, pid_t child, const struct live_view *live,
			      struct error *error)
{
	struct event_source *src = event_source_of(source);
	struct callchains *callchains = &src->callchains;
	int err = src->options.launches ? id_list_add(&src->target.pids, child) : 0;

	src->live = live;
	src->watches_foreign_puts =
		src->options.traits & ORIGIN_REFS && !src->rules->has_uprobes &&
		(has_tasks(src) || src->target.cpus.count || src->target.cgroup_fds.count);
	if (!err)
		err = kernel_modules_open(&callchains->modules, &src->rules->tracefs,
					  src->rules->parser, callchains->kallsyms, error);
	if (!err)
		err = adapt_to_old_kprobes(src, error);
	if (!err)
		err = open_evlist(src, error);
	if (!err)
		err = join_descriptors(src, error);
	if (!err && src->rules->has_uprobes)
		tracer_raise_priority();
	if (!err)
		err = evlist_start(src->evlist, src->options.launches, error);
	if (!err && !src->options.launches)
		err = tasks_load(src->tasks, &src->target);
	if (!err && callchains->cache_names)
		err = slabinfo_read(&callchains->cache_names->slabinfo);
	return err;
}

static int deliver_losses_of_feed(struct sample_feed *feed, const struct evlist_handler *handler)
{
	struct evlist_loss loss;
	int err = feed->ops->count_losses(feed, &loss);

	if (err || (!loss.counts[LOSS_MINOR] && !loss.counts[LOSS_MAJOR]))
		return err;
	return handler->lost(handler->context, &loss);
}

int event_source_read(struct event_source *src, bool flush, const struct sink *sink)
{
	struct evlist_handler handler = translate_handler(src);
	int err = kernel_modules_update(src->callchains.modules);

	src->sink = sink;
	kernel_modules_unpin(src->callchains.modules);
	if (src->callchains.cache_names)
		sysfs_folders_unpin(&src->callchains.cache_names->slabinfo.folders);
	if (!err && src->options.feed)
		err = deliver_losses_of_feed(src->options.feed, &handler);
	return err ? err : evlist_drain(src->evlist, flush, &handler);
}

static int report_rss(const struct event_source *src, const struct sink *sink)
{
	struct event gauge = { .kind = EVENT_RSS, .time = clock_now() };

	for (size_t i = 0; i < src->target.pids.count; i++)
		gauge.rss.bytes += process_resident_bytes(src->target.pids.ids[i]);
	return sink_take(sink, &gauge);
}

static int report_caches(const struct event_source *src, const struct sink *sink, uint64_t max_age)
{
	struct cache_names *names = src->callchains.cache_names;

	if (!names || clock_now() - names->delivered_at < max_age)
		return 0;
	return cache_names_deliver(names, sink);
}

/* Getting ready for several modules would cost more than sampling does, so that waits for one. */
static bool expects_more_modules(const struct event_source *src)
{
	const struct kernel_modules *modules = src->callchains.modules;

	return src->options.feed ? kernel_modules_any_loaded(modules) : modules != NULL;
}

static int event_source_drain(struct source *source, enum drain how, const struct sink *sink,
			      struct error *error)
{
	struct event_source *src = event_source_of(source);
	int err = event_source_read(src, how != DRAIN_READY, sink);

	if (!err && how != DRAIN_READY)
		err = report_caches(src, sink, SLABINFO_PERIOD);
	if (err || clock_now() < src->next_check)
		return err;
	src->next_check = clock_now() + DRAIN_PERIOD / 2;
	source->finished = !src->options.launches && target_is_gone(&src->target);
	if (expects_more_modules(src))
		kallsyms_expect_modules(src->callchains.kallsyms, false);
	if (source->origin.traits & ORIGIN_RSS)
		err = report_rss(src, sink);
	if (!err && src->adaptive)
		err = adaptive_update(src->adaptive, src->live, error);
	return err;
}

/* A process defers no frees. */
static int event_source_stop_allocations(struct source *source, const struct sink *sink)
{
	struct event_source *src = event_source_of(source);

	if (src->rules->has_uprobes || !src->live)
		return 0;
	evlist_stop(src->evlist, PRIORITY_NORMAL);
	return deferred_frees_await(src, sink);
}

/* A kprobe does not fire inside another, nor a return probe with too many calls under way. */
static void tell_of_missed_probes(struct event_source *src)
{
	for (const struct rule *rule = src->rules->first; rule; rule = rule->next) {
		uint64_t missed = 0;

		if (*rule->probe.text)
			missed = dynevent_missed(&src->rules->dynevents, &rule->probe);
		/* A scan asks the allocator about every object, and so finds the freed ones. */
		if (!missed ||
		    (rule->frees && src->options.scans && rule->meaning.space != SPACE_PAGES))
			continue;
		log_missing(src->options.warnings, MISSING_PROBE_HITS,
			    "%s missed %" PRIu64 " calls, so a few objects may be %s", rule->name,
			    missed, rule->frees ? "reported although they were freed" : "left out");
	}
}

/* The matcher counts these as missing evidence. */
static void tell_of_repeats(const struct event_source *src)
{
	struct counts counts;

	if (!(src->source.origin.traits & ORIGIN_OWN_EVENTS))
		return;
	counts = src->live->stats(src->live).counts;
	if (counts.replaced && !counts.lost_frees)
		log_printf(
			src->options.warnings,
			"%" PRIu64
			" allocations were at an address that was still live, and took its place\n"
			"  if they take references, use --refs; if not, an event is missing from --free",
			counts.replaced);
}

static int has_unseen_frees(void *context UNUSED, const struct object *object)
{
	return object->uncertainty == UNCERTAINTY_UNSEEN;
}

static void tell_of_unseen_frees(const struct event_source *src)
{
	if (src->rules->is_blind_site && !src->options.scans && src->live &&
	    src->live->visit_space(src->live, space_id(SPACE_SLAB, 0), has_unseen_frees, NULL) > 0)
		log_printf(src->options.notes,
			   "blind spot: without kprobes, kfree_rcu() and bulk frees are not seen\n"
			   "  objects that may have been freed that way are reported as uncertain");
}

static void tell_of_foreign_puts(const struct event_source *src)
{
	if (src->foreign_puts)
		log_missing(
			src->options.warnings, MISSING_GETS,
			"%" PRIu64 " references were dropped by tasks whose gets were not traced\n"
			"  those may have been their own, and hide a leak; trace them all with -a",
			src->foreign_puts);
}

static void close_events(struct event_source *src)
{
	adaptive_free(src->adaptive);
	evlist_close(src->evlist);
	src->adaptive = NULL;
	src->evlist = NULL;
}

static int event_source_stop(struct source *source, const struct sink *sink,
			     struct error *error UNUSED)
{
	struct event_source *src = event_source_of(source);
	int err;

	/* A uprobe traps for as long as its event is open. */
	if (src->rules->has_uprobes) {
		err = event_source_read(src, true, sink);
		tell_of_repeats(src);
		close_events(src);
		return err;
	}
	if (src->options.feed)
		src->options.feed->ops->stop(src->options.feed);
	evlist_stop(src->evlist, PRIORITY_TASKS);
	tell_of_missed_probes(src);
	err = event_source_read(src, true, sink);
	if (!err)
		err = report_caches(src, sink, 0);
	tell_of_repeats(src);
	tell_of_unseen_frees(src);
	tell_of_foreign_puts(src);
	return err;
}

static void close_feed(struct sample_feed *feed)
{
	if (feed)
		feed->ops->close(feed);
}

static void event_source_close(struct source *source)
{
	struct event_source *src = event_source_of(source);

	close_if_open(source->fd);
	close_feed(src->options.feed);
	close_events(src);
	kernel_modules_close(src->callchains.modules);
	rule_set_close(src->rules);
	free(src->rules);
	target_release(&src->target);
	event_printer_release(&src->printer);
	pending_calls_clear(&src->calls);
	hashmap_clear(&src->takers, NULL);
	callchains_release(&src->callchains);
	kallsyms_close(src->callchains.kallsyms);
	tasks_free(src->tasks);
	unwinder_free(src->unwinder);
	dsos_free(src->dsos);
	free(src);
}

static const struct source_ops event_source_ops = {
	.start = event_source_start,
	.drain = event_source_drain,
	.stop_allocations = event_source_stop_allocations,
	.stop = event_source_stop,
	.close = event_source_close,
};

static void describe(struct event_source *src)
{
	struct origin *origin = &src->source.origin;

	origin->traits = ORIGIN_SIZES | ORIGIN_COUNTS | ORIGIN_OBJECTS | ORIGIN_TIMES |
			 ORIGIN_COMMS | ORIGIN_PROCESSES | src->options.traits;
	if (src->options.rss && (src->options.launches || src->target.pids.count))
		origin->traits |= ORIGIN_RSS;
	for (const struct rule *rule = src->rules->first; rule; rule = rule->next)
		origin->spaces |= 1U << rule->meaning.space;
	if (!rule_set_has_sizes(src->rules))
		origin->traits &= ~(uint32_t)ORIGIN_SIZES;
	if (src->options.feed)
		origin->sample_interval = src->options.feed->interval;
	if (src->options.alloc_payloads) {
		origin->print_payload = event_printer_print;
		origin->context = &src->printer;
	}
}

static int open_symbols(struct event_source *src)
{
	const struct event_source_options *options = &src->options;
	int err;

	src->dsos =
		dsos_new(options->debug_dirs->items, options->debug_dirs->count, options->notes);
	if (!src->dsos)
		return -ENOMEM;
	src->tasks = tasks_new(options->stacks, follows_user_stacks(src) ? src->dsos : NULL);
	if (!src->tasks)
		return -ENOMEM;
	if (src->rules->has_uprobes) {
		src->source.period = USER_DRAIN_PERIOD;
		src->unwinder = unwinder_new(arch_native());
		if (!src->unwinder)
			return -ENOMEM;
	}
	err = kallsyms_open(&src->callchains.kallsyms, options->stacks, src->dsos,
			    options->warnings);
	if (!err && options->alloc_payloads)
		err = event_printer_init(&src->printer, src->rules, src->callchains.kallsyms);
	return err;
}

static int open_cache_names(struct event_source *src)
{
	if (!src->options.caches || !(src->source.origin.spaces & 1U << SPACE_SLAB))
		return 0;
	for (const struct rule *rule = src->rules->first; rule; rule = rule->next)
		src->guesses_caches |= rule->slab.event == SLAB_CACHE_ALLOC &&
				       !rule->slab.name.size && !rule->is_unused;
	src->callchains.cache_names = cache_names_new(src->rules, src->callchains.kallsyms);
	return src->callchains.cache_names ? 0 : -ENOMEM;
}

int event_source_open(struct source **result, struct rule_set *rules, struct target *target,
		      const struct event_source_options *options)
{
	struct event_source *src = malloc(sizeof(*src));
	int err;

	if (!src) {
		close_feed(options->feed);
		rule_set_close(rules);
		free(rules);
		target_release(target);
		return -ENOMEM;
	}
	*src = (struct event_source){
		.source = { .ops = &event_source_ops, .fd = -1, .period = DRAIN_PERIOD },
		.options = *options,
		.rules = rules,
		.target = *target,
		.callchains = { .stacks = options->stacks,
				.is_blind_site = rules->is_blind_site,
				.adaptive = options->adaptive,
				.have_only_callers = options->feed != NULL },
		.lookups = translate_lookups(src),
		.own_pid = (uint32_t)getpid(),
		.largest_slab = 2 * (uint64_t)getpagesize(),
	};
	describe(src);
	err = open_symbols(src);
	if (!err)
		err = open_cache_names(src);
	if (err)
		event_source_close(&src->source);
	else
		*result = &src->source;
	return err;
}
