/* Opens, starts, drains and stops the tracer. */
#include <event-parse.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "event_source_internal.h"
#include "probes/uprobe_define.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/proc.h"

#define DRAIN_PERIOD (100 * MILLISECOND)
/* The kernel defers many frees to RCU and to workers. We wait until they stop coming. */
#define LINGER_STEP (25 * MILLISECOND)
#define LINGER_QUIET (250 * MILLISECOND)
#define LINGER_AT_MOST SECOND

static struct tracer *tracer_of(struct source *source)
{
	return container_of(source, struct tracer, source);
}

static bool has_tasks(const struct tracer *tracer)
{
	return tracer->options.launches || target_has_tasks(&tracer->target);
}

static bool follows_user_stacks(const struct tracer *tracer)
{
	const struct rule *rule = tracer->book->first;

	while (rule && !rule->meaning.stack)
		rule = rule->next;
	return rule && has_tasks(tracer);
}

static int subscribe(struct tracer *tracer, struct rule *rule, struct error *error)
{
	unsigned int needs =
		expr_needs(rule->filter) | expr_needs(rule->pointer) | expr_needs(rule->size);
	struct subscription_options options = {
		.name = rule->name,
		.tracepoint = (uint64_t)rule->format->id,
		.filter = rule->kernel_filter,
		.cpus = &rule->cpus,
		.tag = rule,
		.everywhere = rule->frees,
		.frees = rule->frees,
		.thread = rule->meaning.role == ROLE_ALLOC || needs & EXPR_NEEDS_PID ||
			  tracer->options.free_payloads,
		.kernel_stack = rule->meaning.stack,
		.user_stack = rule->meaning.stack && has_tasks(tracer),
		.max_stack = rule->meaning.stack ? rule->spec.max_stack : 0,
	};

	if (tracer->user && tracer_user_subscribe(tracer->user, rule, &options))
		return -ENOMEM;
	if (tracer->adaptive && rule->meaning.stack && rule->call_site.size)
		return adaptive_subscribe(tracer->adaptive, &options, error);
	return stream_subscribe(tracer->stream, &options, NULL, error);
}

static int open_stream(struct tracer *tracer, struct error *error)
{
	struct stream_options options = {
		.target = &tracer->target,
		.ring_pages = tracer->options.ring_pages,
		.ring_bytes_wanted = tracer->user ? USER_RING_BYTES : 0,
		.watermark = tracer->options.watermark,
		.tasks = true,
		.mappings = follows_user_stacks(tracer),
		.notes = tracer->options.warnings,
	};
	int err = stream_open(&tracer->stream, &options, error);

	if (!err && tracer->options.adaptive && !(tracer->adaptive = adaptive_new(tracer->stream)))
		err = -ENOMEM;
	for (struct rule *rule = tracer->book->first; rule && !err; rule = rule->next)
		err = subscribe(tracer, rule, error);
	return err;
}

static int join_descriptors(struct tracer *tracer, struct error *error)
{
	int fds[] = { stream_fd(tracer->stream), modules_fd(tracer->callchains.modules) };
	struct epoll_event readable = { .events = EPOLLIN };

	tracer->source.fd = epoll_create1(EPOLL_CLOEXEC);
	for (size_t i = 0; i < ARRAY_SIZE(fds); i++) {
		if (tracer->source.fd < 0 ||
		    (fds[i] >= 0 && epoll_ctl(tracer->source.fd, EPOLL_CTL_ADD, fds[i], &readable)))
			return error_system(error,
					    "cannot wait on the rings: %m\n  raise \"ulimit -n\"");
	}
	return 0;
}

static int tracer_start(struct source *source, pid_t child, struct error *error)
{
	struct tracer *tracer = tracer_of(source);
	struct callchains *callchains = &tracer->callchains;
	int err = child ? id_list_add(&tracer->target.pids, child) : 0;

	if (!err)
		err = modules_open(&callchains->modules, &tracer->book->tracefs,
				   tracer->book->parser, callchains->kallsyms, error);
	if (!err)
		err = open_stream(tracer, error);
	if (!err)
		err = join_descriptors(tracer, error);
	if (!err && tracer->user)
		err = tracer_user_start(tracer->user, &tracer->target, error);
	if (!err)
		err = stream_start(tracer->stream, child != 0, error);
	if (!err && !child)
		err = tasks_load(tracer->tasks, &tracer->target);
	return err;
}

static int drain_stream(struct tracer *tracer, bool settle, const struct sink *sink)
{
	struct stream_handler handler = translate_handler(tracer);
	int err = modules_update(tracer->callchains.modules);

	tracer->sink = sink;
	return err ? err : stream_drain(tracer->stream, settle, &handler);
}

static int report_rss(const struct tracer *tracer, const struct sink *sink)
{
	struct event gauge = { .kind = EVENT_RSS, .time = clock_now() };

	for (size_t i = 0; i < tracer->target.pids.count; i++)
		gauge.size += process_resident_bytes(tracer->target.pids.ids[i]);
	return sink_take(sink, &gauge);
}

static int tracer_drain(struct source *source, enum drain how, const struct sink *sink,
			struct error *error)
{
	struct tracer *tracer = tracer_of(source);
	int err = drain_stream(tracer, how != DRAIN_READY, sink);

	if (err || clock_now() < tracer->next_look)
		return err;
	tracer->next_look = clock_now() + DRAIN_PERIOD / 2;
	source->finished = !tracer->options.launches && target_is_gone(&tracer->target);
	if (tracer->callchains.modules)
		kallsyms_expect_modules(tracer->callchains.kallsyms, false);
	if (source->origin.traits & ORIGIN_RSS)
		err = report_rss(tracer, sink);
	if (!err && tracer->adaptive)
		err = adaptive_update(tracer->adaptive, *tracer->options.matcher, error);
	return err;
}

static int linger(struct tracer *tracer, const struct sink *sink)
{
	uint64_t start = clock_now(), last_news = start, freed = 0;
	int err = drain_stream(tracer, true, sink);
	struct matcher_stats stats;

	for (uint64_t now = start; !err && now - start < LINGER_AT_MOST; now = clock_now()) {
		struct epoll_event ignored;

		matcher_stats(*tracer->options.matcher, &stats);
		last_news = stats.counts.freed != freed ? now : last_news;
		freed = stats.counts.freed;
		if (!stats.counts.live || now - last_news >= LINGER_QUIET)
			break;
		epoll_wait(tracer->source.fd, &ignored, 1, LINGER_STEP / MILLISECOND);
		err = drain_stream(tracer, false, sink);
	}
	return err;
}

/* A kprobe does not fire inside another, nor a return probe with too many calls under way. */
static void tell_of_missed_probes(struct tracer *tracer)
{
	for (const struct rule *rule = tracer->book->first; rule; rule = rule->next) {
		uint64_t missed =
			*rule->probe.text ? probes_missed(&tracer->book->probes, &rule->probe) : 0;

		if (!missed)
			continue;
		tracer->source.incomplete = true;
		notes_say(tracer->options.warnings,
			  "%s missed %" PRIu64 " calls, so a few objects may be %s", rule->name,
			  missed, rule->frees ? "reported although they were freed" : "left out");
	}
}

static void close_events(struct tracer *tracer)
{
	adaptive_free(tracer->adaptive);
	stream_close(tracer->stream);
	tracer_user_free(tracer->user);
	tracer->adaptive = NULL;
	tracer->stream = NULL;
	tracer->user = NULL;
}

static int tracer_stop(struct source *source, const struct sink *sink, struct error *error UNUSED)
{
	struct tracer *tracer = tracer_of(source);
	int err;

	/* A process defers no frees, and a uprobe traps for as long as its event is open. */
	if (tracer->user) {
		err = drain_stream(tracer, true, sink);
		close_events(tracer);
		return err;
	}
	stream_stop_allocations(tracer->stream);
	err = linger(tracer, sink);
	stream_stop(tracer->stream);
	tell_of_missed_probes(tracer);
	return err ? err : drain_stream(tracer, true, sink);
}

static void tracer_close(struct source *source)
{
	struct tracer *tracer = tracer_of(source);

	if (source->fd >= 0)
		close(source->fd);
	close_events(tracer);
	modules_close(tracer->callchains.modules);
	rulebook_close(tracer->book);
	free(tracer->book);
	target_release(&tracer->target);
	printer_release(&tracer->printer);
	entries_clear(&tracer->entries);
	callchains_release(&tracer->callchains);
	kallsyms_close(tracer->callchains.kallsyms);
	tasks_free(tracer->tasks);
	binaries_free(tracer->binaries);
	free(tracer);
}

static const struct source_ops tracer_ops = {
	.start = tracer_start,
	.drain = tracer_drain,
	.stop = tracer_stop,
	.close = tracer_close,
};

static void describe(struct tracer *tracer)
{
	struct origin *origin = &tracer->source.origin;

	origin->traits =
		ORIGIN_SIZES | ORIGIN_COUNTS | ORIGIN_OBJECTS | ORIGIN_TIMES | ORIGIN_COMMS;
	if (tracer->options.rss && (tracer->options.launches || tracer->target.pids.count))
		origin->traits |= ORIGIN_RSS;
	for (const struct rule *rule = tracer->book->first; rule; rule = rule->next)
		origin->spaces |= 1U << rule->meaning.space;
	if (!rulebook_has_sizes(tracer->book))
		origin->traits &= ~(uint32_t)ORIGIN_SIZES;
	if (tracer->options.alloc_payloads) {
		origin->print_payload = printer_print;
		origin->context = &tracer->printer;
	}
}

static int open_symbols(struct tracer *tracer)
{
	const struct tracer_options *options = &tracer->options;
	int err;

	tracer->binaries = binaries_new(options->debug_dirs->items, options->debug_dirs->count,
					options->notes);
	if (!tracer->binaries)
		return -ENOMEM;
	tracer->tasks =
		tasks_new(options->stacks, follows_user_stacks(tracer) ? tracer->binaries : NULL);
	if (!tracer->tasks)
		return -ENOMEM;
	if (tracer->book->has_uprobes) {
		tracer->source.period = USER_DRAIN_PERIOD;
		tracer->user = tracer_user_new(options->stacks, options->warnings);
		if (!tracer->user)
			return -ENOMEM;
	}
	err = kallsyms_open(&tracer->callchains.kallsyms, options->stacks, tracer->binaries,
			    options->warnings);
	if (!err && options->alloc_payloads)
		err = printer_init(&tracer->printer, tracer->book, tracer->callchains.kallsyms);
	return err;
}

int tracer_open(struct source **result, struct rulebook *book, struct target *target,
		const struct tracer_options *options)
{
	struct tracer *tracer = malloc(sizeof(*tracer));
	int err;

	if (!tracer) {
		rulebook_close(book);
		free(book);
		target_release(target);
		return -ENOMEM;
	}
	*tracer = (struct tracer){
		.source = { .ops = &tracer_ops, .fd = -1, .period = DRAIN_PERIOD },
		.options = *options,
		.book = book,
		.target = *target,
		.callchains = { .stacks = options->stacks,
				.blind_sites = book->blind_sites,
				.adaptive = options->adaptive },
		.lookups = translate_lookups(tracer),
		.own_pid = (uint32_t)getpid(),
		.largest_slab = 2 * (uint64_t)getpagesize(),
	};
	describe(tracer);
	err = open_symbols(tracer);
	if (err)
		tracer_close(&tracer->source);
	else
		*result = &tracer->source;
	return err;
}
