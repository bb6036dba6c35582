/* The preload engine as a source. include/preload_abi.h describes the protocol. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "preflight.h"
#include "preload_internal.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/proc.h"

#define PERIOD (50 * MILLISECOND)
#define RSS_PERIOD (10 * MILLISECOND)

/* From the folder of our own program: in the build folder, and under an installed prefix. */
static const char *const library_folders[] = { "", "../lib/perf-prof/" };

static struct preload *preload_of(struct source *source)
{
	return container_of(source, struct preload, source);
}

static int find_library(char library[PATH_MAX], struct error *error)
{
	char program[PATH_MAX], *name;

	if (!realpath("/proc/self/exe", program))
		return error_system(error, "cannot find " ABI_LIBRARY " without /proc: %m\n"
					   "  mount -t proc proc /proc");
	name = strrchr(program, '/') + 1;
	*name = '\0';
	for (size_t i = 0; i < ARRAY_SIZE(library_folders); i++) {
		char path[2 * PATH_MAX];

		snprintf(path, sizeof(path), "%s%s" ABI_LIBRARY, program, library_folders[i]);
		if (!realpath(path, library))
			continue;
		if (!strpbrk(library, " :"))
			return 0;
		return error_set(error, -EINVAL,
				 "LD_PRELOAD cannot name %s, which has a space or a colon\n"
				 "  install perf-prof under another path",
				 library);
	}
	return error_set(error, -ENOENT,
			 "cannot find " ABI_LIBRARY " in %s or %s%s\n"
			 "  \"make install\" puts it in place",
			 program, program, library_folders[1]);
}

/* Ours comes first, so that an allocator that the user preloads is called by it. */
static int make_library_list(struct preload *preload, struct error *error)
{
	const char *others = getenv("LD_PRELOAD") ?: "";
	char library[PATH_MAX], *list;
	int err = find_library(library, error);

	if (err)
		return err;
	if (asprintf(&list, "%s%s%s", library, *others ? ":" : "", others) < 0)
		return -ENOMEM;
	preload->library_list = list;
	return 0;
}

static void prepare_child(struct source *source)
{
	struct preload *preload = preload_of(source);
	char setting[sizeof(preload->setting) + 1] = "";

	memcpy(setting, &preload->setting, sizeof(preload->setting));
	setenv("LD_PRELOAD", preload->library_list, true);
	setenv(ABI_VARIABLE, setting, true);
}

static int start(struct source *source, pid_t child, const struct live_view *live UNUSED,
		 struct error *error)
{
	struct preload *preload = preload_of(source);

	preload->drained = clock_now();
	return clients_await(preload, child, preload->options.command[0]) ?:
		       control_page_start(preload->control_page, error);
}

/*
 * A target reports only the rises of its peak, so the falls are polled for. The size is read before
 * the rings and delivered after them: a block is never missing from the peak that it made.
 */
static bool poll_rss(struct preload *preload)
{
	uint64_t now = clock_now();
	struct client *client;

	if (!preload->options.wants_rss || now - preload->rss_time < RSS_PERIOD / 2)
		return false;
	preload->rss_time = now;
	TAILQ_FOREACH(client, &preload->clients, link)
		client->polled_rss = process_resident_bytes(client->pid);
	return true;
}

static int report_polled_rss(struct preload *preload, const struct sink *sink)
{
	struct client *client;

	preload->rss = 0;
	TAILQ_FOREACH(client, &preload->clients, link) {
		client->rss = client->replaced ? 0 : client->polled_rss;
		preload->rss += client->rss;
	}
	return sink_take(sink,
			 &(struct event){ preload->drained, EVENT_RSS, .size = preload->rss });
}

static int drain(struct source *source, enum drain how, const struct sink *sink,
		 struct error *error)
{
	struct preload *preload = preload_of(source);
	int urgent = clients_gather(preload), err;
	bool polled;

	if (urgent == -EMFILE || urgent == -ENFILE)
		return error_set(error, urgent,
				 "too many open files to follow another process\n"
				 "  raise the limit with ulimit -n");
	if (urgent < 0)
		return urgent;
	polled = poll_rss(preload);
	err = rings_drain(preload, how == DRAIN_READY && !urgent && !polled, sink);
	if (!err && polled)
		err = report_polled_rss(preload, sink);
	return err ? err : clients_settle(preload, preload->drained, sink);
}

static int stop(struct source *source, const struct sink *sink, struct error *error)
{
	struct preload *preload = preload_of(source);
	/* The targets are released only afterwards, so that no free before the end goes unwritten.
	 */
	int err = drain(source, DRAIN_SETTLED, sink, error);

	control_page_stop(preload->control_page);
	if (!err)
		err = clients_conclude(preload, preload->drained, sink);
	clients_release(preload);
	return err;
}

static void close_source(struct source *source)
{
	struct preload *preload = preload_of(source);

	control_page_close(preload->control_page);
	clients_release(preload);
	rings_close(preload);
	if (source->fd >= 0)
		close(source->fd);
	hashmap_clear(&preload->connected, NULL);
	hashmap_clear(&preload->inspected, NULL);
	hashmap_clear(&preload->warned, NULL);
	dsos_free(preload->dsos);
	free(preload->pending);
	free(preload->library_list);
	free(preload);
}

static struct abi_area *area_of(struct source *source, uint32_t space)
{
	struct client *client;

	TAILQ_FOREACH(client, &preload_of(source)->clients, link) {
		if (space_id(SPACE_HEAP, client->serial) == space)
			return client->area;
	}
	return NULL;
}

/* The library holds on to the old block until it has recorded its free. */
static bool is_resizing(struct source *source, uint32_t space, pid_t tid UNUSED, uint64_t *old)
{
	struct abi_area *area = area_of(source, space);

	*old = 0;
	return area && atomic_load(&area->resizing);
}

static bool find_exiting(struct source *source, uint32_t *space, pid_t *tid)
{
	struct client *client;

	TAILQ_FOREACH(client, &preload_of(source)->clients, link) {
		*space = space_id(SPACE_HEAP, client->serial);
		*tid = (pid_t)atomic_load(&client->area->exiting);
		if (*tid)
			return true;
	}
	return false;
}

static void resume_exit(struct source *source, uint32_t space)
{
	struct abi_area *area = area_of(source, space);

	if (!area)
		return;
	atomic_store(&area->exiting, 0);
	futex_wake_all(&area->exiting);
}

static const struct source_ops ops = {
	.prepare_child = prepare_child,
	.start = start,
	.drain = drain,
	.stop = stop,
	.close = close_source,
};

const struct engine_hooks preload_hooks = { is_resizing, find_exiting, resume_exit };

static struct origin origin_of(const struct preload_options *options)
{
	return (struct origin){
		.tool = "heap",
		.target = options->command[0],
		.traits = ORIGIN_SIZES | ORIGIN_COUNTS | ORIGIN_OBJECTS | ORIGIN_TIMES |
			  ORIGIN_VERDICTS | ORIGIN_RUNTIME_BLOCKS |
			  (options->wants_rss ? ORIGIN_RSS : 0) |
			  (options->wants_comms ? ORIGIN_COMMS : 0),
		.spaces = 1U << SPACE_HEAP | (options->wants_mmap ? 1U << SPACE_MMAP : 0),
		.sample_interval = options->sample_interval,
	};
}

static int prepare(struct preload *preload, struct error *error)
{
	const struct preload_options *options = &preload->options;
	uint32_t flags = (options->wants_mmap ? ABI_WANTS_MMAP : 0) |
			 (options->wants_rss ? ABI_WANTS_RSS : 0) |
			 (options->wants_comms ? ABI_WANTS_COMMS : 0) |
			 (options->wants_scan ? ABI_WANTS_SCAN : 0);

	preload->source.fd = epoll_create1(EPOLL_CLOEXEC);
	if (preload->source.fd < 0)
		return error_system(error, "cannot make an epoll set: %m");
	preload->dsos =
		dsos_new(options->debug_dirs->items, options->debug_dirs->count, options->warnings);
	if (!preload->dsos || rings_open(preload))
		return -ENOMEM;
	return make_library_list(preload, error) ?:
		       control_page_open(&preload->control_page, flags, options->sample_interval, error) ?:
		       clients_listen(preload, error);
}

int preload_open(struct source **source, const struct preload_options *options, struct error *error)
{
	const char *reason = preflight_check(options->command[0]);
	struct preload *preload;
	int err;

	if (reason)
		return error_set(error, -ENOEXEC, "cannot trace %s: %s\n" PRELOAD_WAY_OUT,
				 options->command[0], reason);
	preload = calloc(1, sizeof(*preload));
	if (!preload)
		return -ENOMEM;
	preload->source = (struct source){
		.ops = &ops,
		.origin = origin_of(options),
		.period = options->wants_rss ? RSS_PERIOD : PERIOD,
	};
	preload->options = *options;
	preload->listener = -1;
	TAILQ_INIT(&preload->clients);
	TAILQ_INIT(&preload->awaited);
	err = prepare(preload, error);
	if (err)
		close_source(&preload->source);
	else
		*source = &preload->source;
	return err;
}
