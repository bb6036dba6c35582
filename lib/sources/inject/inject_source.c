/* The inject engine as a source. lib/abi/inject_abi.h says how the two sides talk. */
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "inject_internal.h"
#include "probes/uprobe_define.h"
#include "ptrace/thread_regs.h"
#include "util/base.h"
#include "util/clock.h"

/* How long a process waits for a tracer that does nothing. It then counts its events as lost. */
#define SERVER_PATIENCE (250 * MILLISECOND)
#define COMMAND_PATIENCE (2 * SECOND)
#define CHECK_PERIOD (50 * MILLISECOND)
#define TREE_CHECK_PERIOD SECOND
#define LAST_FORKS_TIME SECOND

static struct inject *inject_of(struct source *source)
{
	return container_of(source, struct inject, reader.source);
}

static int refuse(pid_t pid, int err, const struct error *why, struct error *error)
{
	return error_set(error, err, "cannot trace process %d: %s%s", pid, why->text,
			 strchr(why->text, '\n') ? "" : "\n" INJECT_ADVICE);
}

static int attach_all(struct inject *inject, struct error *error)
{
	struct error why;

	for (size_t i = 0; i < inject->target.pids.count; i++) {
		pid_t pid = inject->target.pids.ids[i];
		int err = injection_attach(inject, pid, false, &why);

		if (err)
			return refuse(pid, err, &why, error);
	}
	return children_attach(inject);
}

static int start(struct source *source, pid_t child, const struct live_view *live,
		 struct error *error)
{
	struct inject *inject = inject_of(source);
	struct error why;
	int err;

	ring_reader_start(&inject->reader, live);
	inject->tree_checked = clock_now();
	inject->freezer = freezer_new(child);
	if (!inject->freezer || (child && id_list_add(&inject->target.pids, child)))
		return -ENOMEM;
	/* The guardian inherits the priority, and the wakeup thread the policy too. */
	uprobe_raise_priority();
	err = guardian_start(inject, error);
	if (err)
		return err;
	set_holding(inject, false);
	err = control_page_start(inject->control_page, error);
	if (!err && !child)
		err = attach_all(inject, error);
	inject->is_starting = false;
	if (err || !child)
		return err;
	err = freezer_follow_exec(inject->freezer, child, child);
	return err ? refuse(child, thread_explain_refusal(child, err, &why), &why, error) : 0;
}

static int launched(struct source *source, struct error *error UNUSED)
{
	struct inject *inject = inject_of(source);

	return exec_follow(inject, inject->target.pids.ids[0], NULL);
}

/* Nothing tells the agent of a filter that the program sets by an instruction of its own. */
static void check_filters(struct inject *inject, struct injected_process *process)
{
	const uint8_t no = false;

	if (unseen_filters(inject, process->client->pid, process->memory, process->agent) <=
	    process->unseen_filters)
		return;
	remote_write(process->memory, AGENT_FIELD(inject, process->agent, armed), &no, 1);
	process->hides_frees = true;
	ring_reader_warn(
		&inject->reader, MISSING_DETACHED,
		"%s is no longer traced: it has set a seccomp filter without libc, which may forbid our calls\n"
		"  attach again, so that the filter is checked",
		process->client->name);
}

static void check_probes(struct inject *inject, struct injected_process *process)
{
	const char *probed = patches_find_passed(process);

	if (!probed)
		return;
	process->hides_frees = true;
	ring_reader_warn(&inject->reader, MISSING_FREES,
			 "another tool has put a probe on %s in %s, whose calls now pass us by\n"
			 "  end that tool, and attach again",
			 probed, process->client->name);
}

/* An exec that libc has not made comes to light here, and so does an agent that has given up. */
static int check_agent(struct inject *inject, struct injected_process *process)
{
	struct client *client = process->client;
	const struct allocator_file *program = &process->program->found;
	uint8_t armed = true;
	struct error why;

	if (remote_read(process->memory, AGENT_FIELD(inject, process->agent, armed), &armed, 1)) {
		if (thread_is_ending(process_live_thread(client->pid)) ||
		    is_held_by_scan(client->pid))
			return 0;
		client->exited = client->replaced = true;
		ring_reader_warn(
			&inject->reader, MISSING_PROCESS,
			"%s has started another program, whose first allocations we missed",
			client->name);
		return warn_untraced(inject, client->pid,
				     injection_attach(inject, client->pid, false, &why), &why);
	}
	if (program->dormant_until && client->area->largest_mapping >= program->dormant_until)
		ring_reader_warn(&inject->reader, MISSING_ALLOCATOR,
				 "some allocations are not traced: %s %s\n%s", client->name,
				 HIDDEN_ALLOCATOR, SYMBOLS_ADVICE);
	if (armed) {
		check_filters(inject, process);
		check_probes(inject, process);
	} else if (!process->hides_frees && !(client->area->blind_spots & 1U << ABI_SANDBOXED)) {
		ring_reader_warn(&inject->reader, MISSING_DETACHED, "%s has stopped recording",
				 client->name);
		process->hides_frees = true;
	}
	return 0;
}

/* Returns whether any process is waiting for us, or -errno. */
static int gather(struct inject *inject, bool checks)
{
	struct client *client;
	int result;
	eventfd_t count;

	eventfd_read(inject->control_page->event_fd, &count);
	TAILQ_FOREACH(client, &inject->reader.clients, link)
		client->exited |= client_has_exited(client);
	result = freezer_serve(inject->freezer) ?: requests_serve(inject);
	TAILQ_FOREACH(client, &inject->reader.clients, link) {
		if (result >= 0 && checks && !client->exited)
			result =
				check_agent(inject, hashmap_get(&inject->processes, client->serial)) ?:
					result;
		if (result >= 0)
			result |= client_is_waiting(client) || client->exited;
	}
	return result;
}

static int review(struct inject *inject, struct injected_process *process)
{
	struct client *client = process->client;
	struct error why;
	int err = injection_review(inject, process, &why);

	note_progress(inject);
	if (err == -EINPROGRESS)
		return 0;
	/* One that has closed itself to us keeps the libraries that we know. */
	if (err && err != -ESRCH && err != -EACCES && !process_has_ended(client->pid)) {
		process->hides_frees = true;
		err = warn_untraced(inject, client->pid, err, &why);
	}
	return err == -ENOMEM ? err : client_serve(client);
}

static int settle(struct inject *inject, struct client *client, const struct sink *sink)
{
	struct injected_process *process = hashmap_get(&inject->processes, client->serial);
	int err = !client->exited && client->asked != client->served ? review(inject, process) : 0;

	if (!err && process->hides_frees && !process->is_uncertain) {
		process->is_uncertain = true;
		err = client_mark_uncertain(&inject->reader, client, UNCERTAINTY_BYPASSED, sink);
	}
	if (err || !client->exited)
		return err;
	injection_forget(inject, process);
	return client_end(&inject->reader, client, client->replaced, sink);
}

static bool has_exited_client(const struct inject *inject)
{
	const struct client *client;

	TAILQ_FOREACH(client, &inject->reader.clients, link) {
		if (client->exited)
			return true;
	}
	return false;
}

static int drain(struct source *source, enum drain how, const struct sink *sink,
		 struct error *error UNUSED)
{
	struct inject *inject = inject_of(source);
	bool checks = how != DRAIN_READY || clock_now() - inject->checked >= CHECK_PERIOD;
	struct client *client, *next;
	int urgent, err;

	note_progress(inject);
	urgent = gather(inject, checks);
	if (checks || has_exited_client(inject))
		children_check_reaped(inject);
	if (checks)
		inject->checked = clock_now();
	err = urgent < 0 ? urgent :
			   ring_reader_drain(&inject->reader, how == DRAIN_READY && !urgent, sink);
	TAILQ_FOREACH_SAFE(client, &inject->reader.clients, link, next)
		err = err ?: settle(inject, client, sink);
	if (!err &&
	    (how != DRAIN_READY || clock_now() - inject->tree_checked >= TREE_CHECK_PERIOD)) {
		err = children_check(inject);
		inject->tree_checked = clock_now();
	}
	if (!inject->reader.options.command && (checks || urgent))
		source->finished = target_is_gone(&inject->target);
	note_progress(inject);
	return err;
}

static void detach_all(struct inject *inject)
{
	const struct log *console = inject->options.console;
	struct client *client, *next;

	if (inject->control_page)
		control_page_stop(inject->control_page);
	if (injection_detach_all(inject, &inject->entered, &(struct detachment){ DETACH_PATIENCE },
				 console)) {
		inject->reader.source.leaves_patches = true;
		log_printf(console, "process %d stays behind, and removes them as soon as it can",
			   inject->guardian.pid);
	}
	inject->entered.count = 0;
	TAILQ_FOREACH_SAFE(client, &inject->reader.clients, link, next) {
		injection_forget(inject, hashmap_get(&inject->processes, client->serial));
		client_free(&inject->reader, client);
	}
}

static int account_for_survivors(struct inject *inject, const struct sink *sink)
{
	struct id_list survivors = { 0 };
	const struct client *client;
	int err = 0;

	TAILQ_FOREACH(client, &inject->reader.clients, link) {
		if (!err && !id_list_has(&inject->target.pids, client->pid))
			err = id_list_add(&survivors, client->pid) ?:
				      client_mark_uncertain(&inject->reader, client,
							    UNCERTAINTY_RUNNING, sink);
	}
	if (!err && survivors.count)
		process_tree_warn_of_survivors(inject->reader.options.warnings, &survivors);
	id_list_release(&survivors);
	return err;
}

/* The trace ends at one instant for every process: that of the last drain. */
static int stop(struct source *source, const struct sink *sink, struct error *error)
{
	struct inject *inject = inject_of(source);
	bool target_ended = target_is_gone(&inject->target);
	uint64_t deadline = clock_now() + LAST_FORKS_TIME;
	int err = 0;

	while (!err && target_ended && inject->control->forks && clock_now() < deadline) {
		err = drain(source, DRAIN_READY, sink, error);
		clock_sleep(MILLISECOND);
	}
	if (!err)
		err = drain(source, DRAIN_ALL, sink, error);
	if (inject->control->common.strays || (target_ended && inject->control->forks))
		ring_reader_warn(
			&inject->reader, MISSING_PROCESS,
			"a new process or program is not traced: it could not wait for us");
	if (!err && target_ended)
		err = account_for_survivors(inject, sink);
	detach_all(inject);
	return err;
}

static void close_source(struct source *source)
{
	struct inject *inject = inject_of(source);

	detach_all(inject);
	freezer_free(inject->freezer);
	guardian_end(&inject->guardian, source->leaves_patches);
	control_page_close(inject->control_page);
	ring_reader_close(&inject->reader);
	plans_release(inject);
	hashmap_clear(&inject->processes, NULL);
	dsos_free(inject->dsos);
	target_release(&inject->target);
	id_list_release(&inject->entered);
	id_list_release(&inject->unreaped);
	close_if_open(inject->image.fd);
	close_if_open(source->fd);
	free(inject);
}

static const struct source_ops ops = {
	.start = start,
	.launched = launched,
	.drain = drain,
	.stop = stop,
	.close = close_source,
};

static int open_control(struct inject *inject, struct error *error)
{
	const struct preload_options *options = &inject->reader.options;
	struct source *source = &inject->reader.source;
	struct stat file;
	int err = control_page_open(&inject->control_page, ring_reader_flags(&inject->reader),
				    options->sample_interval, error);

	if (err)
		return err;
	source->fd = epoll_create1(EPOLL_CLOEXEC);
	if (source->fd < 0 || fstat(inject->control_page->control_fd, &file) ||
	    epoll_ctl(source->fd, EPOLL_CTL_ADD, inject->control_page->event_fd,
		      &(struct epoll_event){ .events = EPOLLIN }))
		return error_system(error, "cannot make an epoll set: %m");
	inject->control_inode = file.st_ino;
	inject->control =
		container_of(inject->control_page->control, struct inject_control, common);
	inject->reader.progress = &inject->control->progress;
	inject->control->patience = options->command ? COMMAND_PATIENCE : SERVER_PATIENCE;
	return 0;
}

static int prepare(struct inject *inject, struct error *error)
{
	const struct preload_options *options = &inject->options.agent;
	char *const *command = options->command;
	const char *target;
	char text[64];
	int err = process_tree_parse(&inject->target, inject->options.pids, text, error);

	if (err)
		return err;
	target = command ? command[0] : stack_table_string(options->stacks, text, strlen(text));
	inject->dsos =
		dsos_new(options->debug_dirs->items, options->debug_dirs->count, options->warnings);
	if (!target || !inject->dsos || ring_reader_open(&inject->reader, options, target))
		return -ENOMEM;
	dsos_want_load_names(inject->dsos);
	err = image_open(&inject->image, error) ?: open_control(inject, error);
	return err || !command ? err : command_check(inject, command[0], error);
}

int inject_open(struct source **source, const struct inject_options *options, struct error *error)
{
	struct inject *inject = calloc(1, sizeof(*inject));
	int err;

	if (!inject)
		return -ENOMEM;
	inject->reader.source = (struct source){ .ops = &ops, .fd = -1 };
	inject->options = *options;
	inject->image.fd = -1;
	inject->is_starting = true;
	err = prepare(inject, error);
	if (err)
		close_source(&inject->reader.source);
	else
		*source = &inject->reader.source;
	return err;
}

int inject_remove_leftovers(const struct option_list *pids, bool children, struct error *error)
{
	struct inject inject = { .image.fd = -1, .freezer = freezer_new(0) };
	struct id_list *roots = &inject.target.pids, others = { 0 };
	struct error why;
	char text[64];
	int err = inject.freezer ? process_tree_parse(&inject.target, pids, text, error) : -ENOMEM;
	bool has_agent = !err && !image_open(&inject.image, &why);

	if (has_agent && children)
		err = process_tree_descendants(roots, &others);
	for (size_t i = 0; has_agent && !err && i < roots->count + others.count; i++) {
		pid_t pid = i < roots->count ? roots->ids[i] : others.ids[i - roots->count];

		err = injection_detach(&inject, pid, &(struct detachment){ ATTACH_PATIENCE }, &why);
		/* If we may not look at it, the engine will say so better. */
		if (err == -EACCES)
			err = 0;
		if (err)
			error_write(error, false, "cannot trace process %d: %s", pid, why.text);
	}
	close_if_open(inject.image.fd);
	freezer_free(inject.freezer);
	id_list_release(&others);
	target_release(&inject.target);
	return err;
}
