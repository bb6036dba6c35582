// SPDX-License-Identifier: GPL-2.0
/* The inject engine as a source. lib/abi/inject_abi.h says how the two sides talk. */
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "inject_internal.h"
#include "proc/proc.h"
#include "ptrace/thread_regs.h"
#include "util/base.h"
#include "util/clock.h"

/* A process waits this long for a tracer that does nothing. It then counts its events as lost. */
#define SERVER_PATIENCE (250 * MILLISECOND)
#define COMMAND_PATIENCE (2 * SECOND)
#define CHECK_PERIOD (50 * MILLISECOND)
#define TREE_CHECK_PERIOD SECOND
#define AWAKE_PERIOD (50 * MILLISECOND)
/* A doze lasts for this part of the run so far, and for MAX_DOZE at most. */
#define DOZE_PARTS 8
#define MAX_DOZE (5 * SECOND)
/* A new process may be about to set a seccomp filter, which we must notice at once. */
#define STARTUP_TIME (5 * SECOND)

static int refuse(pid_t pid, int err, const struct error *why, struct error *error)
{
	return error_set(error, err, "cannot trace %s: %s%s", process_label(pid, NULL).text,
			 why->text, strchr(why->text, '\n') ? "" : "\n" INJECT_ADVICE);
}

/* If no process can be traced, this fails as the first has. Otherwise a failure is a warning. */
static int attach_any(struct inject *inject, struct error *error)
{
	const struct id_list *pids = &inject->reader.heap.target.pids;
	struct error *whys = calloc(pids->count, sizeof(*whys));
	int *failures = calloc(pids->count, sizeof(*failures));
	int err = whys && failures ? 0 : -ENOMEM;
	size_t attached = 0;

	for (size_t i = 0; !err && i < pids->count; i++) {
		failures[i] = injection_attach(inject, pids->ids[i], false, &whys[i]);
		attached += !failures[i];
	}
	if (!err && !attached)
		err = refuse(pids->ids[0], failures[0], &whys[0], error);
	for (size_t i = 0; !err && i < pids->count; i++)
		err = warn_untraced(inject, pids->ids[i], failures[i], &whys[i]);
	free(whys);
	free(failures);
	return err;
}

static int attach_all(struct inject *inject, struct error *error)
{
	struct error why;

	for (size_t i = 0; i < inject->reader.heap.target.pids.count; i++) {
		pid_t pid = inject->reader.heap.target.pids.ids[i];
		int err = injection_attach(inject, pid, false, &why);

		if (err)
			return refuse(pid, err, &why, error);
	}
	return 0;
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
	if (!inject->freezer || (child && id_list_add(&inject->reader.heap.target.pids, child)))
		return -ENOMEM;
	/* The guardian inherits the priority, and the wakeup thread the policy too. */
	tracer_raise_priority();
	err = guardian_start(inject, error);
	if (err)
		return err;
	set_holding(inject, false);
	err = control_page_start(&inject->reader.control_page, error);
	if (!err && !child)
		err = inject->reader.heap.options.takes_any ? attach_any(inject, error) :
							      attach_all(inject, error);
	if (!err && !child)
		err = children_attach(inject);
	inject->is_starting = false;
	if (err || !child)
		return err;
	err = freezer_follow_exec(inject->freezer, child, child);
	return err ? refuse(child, thread_explain_refusal(child, err, &why), &why, error) : 0;
}

static int launched(struct source *source, struct error *error UNUSED)
{
	struct inject *inject = inject_of(source);

	return exec_follow(inject, inject->reader.heap.target.pids.ids[0], NULL);
}

/* Nothing tells the agent of a filter that the program sets by an instruction of its own. */
static void check_filters(struct inject *inject, struct injected_process *process)
{
	const uint8_t no = false;

	if (unseen_filters(inject, process->client.traced.pid, process->memory, process->agent) <=
	    process->unseen_filters)
		return;
	remote_write(process->memory, AGENT_FIELD(inject, process->agent, armed), &no, 1);
	process->hides_frees = true;
	heap_warn_about(
		&inject->reader.heap, blame_on(&process->client.traced), MISSING_DETACHED,
		"%s is no longer traced: it has set a seccomp filter without libc, which may forbid our calls\n"
		"  attach again, so that the filter is checked",
		process->client.traced.program);
}

static void check_probes(struct inject *inject, struct injected_process *process)
{
	const char *probed = patches_find_passed(process);

	if (!probed)
		return;
	process->hides_frees = true;
	heap_warn_about(&inject->reader.heap, blame_on(&process->client.traced), MISSING_FREES,
			"another tool has put a probe on %s in %s, whose calls now pass us by\n"
			"  end that tool, and attach again",
			probed, process->client.traced.program);
}

/* An exec that libc has not made comes to light here, and so does an agent that has given up. */
static int check_agent(struct inject *inject, struct injected_process *process)
{
	struct client *client = &process->client;
	const struct allocator_file *program = &process->program->file.found;
	uint8_t armed = true;
	struct error why;

	if (remote_read(process->memory, AGENT_FIELD(inject, process->agent, armed), &armed, 1)) {
		if (thread_is_ending(process_live_thread(client->traced.pid)) ||
		    is_held_by_scan(client->traced.pid))
			return 0;
		client->exited = client->replaced = true;
		if (!heap_leaves_out(&inject->reader.heap, client->traced.pid))
			heap_warn_about(
				&inject->reader.heap,
				(struct blame){ LEFT_OUT_NONE, client->traced.pid },
				MISSING_PROCESS,
				"%s has started another program, whose first allocations we missed",
				client->traced.program);
		return warn_untraced(inject, client->traced.pid,
				     injection_attach(inject, client->traced.pid, false, &why),
				     &why);
	}
	if (program->dormant_until && client->area->largest_mapping >= program->dormant_until)
		heap_warn_of_flaw(&inject->reader.heap, blame_on(&client->traced),
				  client->traced.program, HIDDEN_ALLOCATOR, SYMBOLS_ADVICE);
	process->is_disarmed = !armed;
	if (armed) {
		check_filters(inject, process);
		check_probes(inject, process);
	} else if (!process->hides_frees && !(client->area->blind_spots & 1U << ABI_SANDBOXED)) {
		heap_warn_about(&inject->reader.heap, blame_on(&client->traced), MISSING_DETACHED,
				"%s has stopped recording", client->traced.program);
		process->hides_frees = true;
	}
	return 0;
}

/* Returns whether any process is waiting for us, or -errno. */
static int gather(struct inject *inject, bool checks)
{
	int result;

	eventfd_read(inject->reader.control_page.event_fd, &(eventfd_t){ 0 });
	CLIENT_FOREACH(client, &inject->reader)
		client->exited |= client_has_exited(client);
	result = freezer_serve(inject->freezer);
	if (!result)
		result = requests_serve(inject);
	INJECTED_FOREACH(process, inject) {
		int err = MIN(result, 0);

		if (!err && checks && !process->client.exited)
			err = check_agent(inject, process);
		if (err)
			return err;
		result |= client_is_waiting(&process->client) || process->client.exited;
	}
	return result;
}

static int review(struct inject *inject, struct injected_process *process)
{
	struct client *client = &process->client;
	struct error why;
	int err = injection_review(inject, process, &why);

	note_progress(inject);
	if (err == -EINPROGRESS)
		return 0;
	/*
	 * A process that denies us access, as after it has changed user, is traced on with the
	 * libraries that we know already.
	 */
	if (err && err != -ESRCH && err != -EACCES && !process_has_ended(client->traced.pid)) {
		process->hides_frees = true;
		err = warn_untraced(inject, client->traced.pid, err, &why);
	}
	return err == -ENOMEM ? err : client_serve(client);
}

/* Acts on what gather() has found out about a process, now that its rings have been read. */
static int follow_up(struct inject *inject, struct injected_process *process,
		     const struct sink *sink)
{
	struct client *client = &process->client;
	int err = !client->exited && client->asked != client->served ? review(inject, process) : 0;

	if (!err && process->hides_frees && !process->is_uncertain) {
		process->is_uncertain = true;
		err = heap_mark_uncertain(&inject->reader.heap, &client->traced,
					  UNCERTAINTY_BYPASSED, inject->reader.drained, sink);
	}
	if (err || !client->exited)
		return err;
	injection_forget(process);
	return client_end(&inject->reader, client, client->replaced, sink);
}

static bool has_exited_client(const struct inject *inject)
{
	CLIENT_FOREACH(client, &inject->reader) {
		if (client->exited)
			return true;
	}
	return false;
}

/*
 * While nothing is sampled, we doze, and the next record wakes us. The agents are told one drain
 * ahead, so that none has written a record unnoticed.
 */
static void set_period(struct inject *inject, bool is_urgent)
{
	struct ring_reader *reader = &inject->reader;
	const struct engine_options *options = &reader->heap.options;
	struct source *source = &reader->heap.source;
	uint64_t now = clock_now();
	bool was_told = inject->is_dozing;

	if (!options->sample_interval || options->command || options->wants_rss)
		return;
	inject->is_dozing = !is_urgent && now > reader->last_record + AWAKE_PERIOD &&
			    now > inject->attached + STARTUP_TIME;
	atomic_store(&inject->control->common.is_dozing, inject->is_dozing);
	source->period = was_told && inject->is_dozing ?
				 MIN((now - source->origin.started) / DOZE_PARTS, MAX_DOZE) :
				 AWAKE_PERIOD;
}

static int drain(struct source *source, enum drain how, const struct sink *sink,
		 struct error *error UNUSED)
{
	struct inject *inject = inject_of(source);
	bool checks = how != DRAIN_READY || clock_now() - inject->checked >= CHECK_PERIOD;
	struct injected_process *process, *next;
	int urgent, err;

	note_progress(inject);
	urgent = gather(inject, checks);
	if (checks || has_exited_client(inject))
		children_check_reaped(inject);
	if (checks)
		inject->checked = clock_now();
	if (urgent < 0)
		return urgent;
	err = ring_reader_drain(&inject->reader, how == DRAIN_READY && !urgent, sink);
	for (process = heap_first_process(&inject->reader.heap); process && !err; process = next) {
		next = heap_next_process(process);
		err = follow_up(inject, process, sink);
	}
	if (!err &&
	    (how != DRAIN_READY || clock_now() - inject->tree_checked >= TREE_CHECK_PERIOD)) {
		err = children_check(inject);
		inject->tree_checked = clock_now();
	}
	if (!err && !inject->reader.heap.options.command && (checks || urgent))
		err = targets_check(inject);
	set_period(inject, urgent || inject->targets_ended);
	note_progress(inject);
	return err;
}

static void detach_all(struct inject *inject)
{
	const struct log *console = inject->reader.heap.options.console;
	struct injected_process *process;

	control_page_stop(&inject->reader.control_page);
	if (injection_detach_all(inject, &inject->entered, &(struct detachment){ DETACH_PATIENCE },
				 console)) {
		inject->reader.heap.source.leaves_patches = true;
		log_printf(console, "process %d stays behind, and removes them as soon as it can",
			   inject->guardian.pid);
	}
	inject->entered.count = 0;
	while ((process = heap_first_process(&inject->reader.heap))) {
		injection_forget(process);
		client_free(&inject->reader, &process->client);
	}
}

/* The trace ends at one instant for every process: that of the last drain. */
static int stop(struct source *source, const struct sink *sink, struct error *error)
{
	struct inject *inject = inject_of(source);
	bool target_ended = target_is_gone(&inject->reader.heap.target);
	uint64_t deadline = clock_now() + LAST_FORKS_TIME;
	int err = 0;

	while (!err && target_ended && inject->control->forks && clock_now() < deadline) {
		err = drain(source, DRAIN_READY, sink, error);
		clock_sleep(MILLISECOND);
	}
	if (!err)
		err = drain(source, DRAIN_ALL, sink, error);
	if (inject->control->common.strays || (target_ended && inject->control->forks))
		heap_warn(&inject->reader.heap, MISSING_PROCESS, STRAY_WARNING);
	if (!err && target_ended)
		err = heap_account_for_survivors(&inject->reader.heap, inject->reader.drained,
						 sink);
	if (!err)
		err = heap_conclude_left_out(&inject->reader.heap, inject->reader.drained, sink);
	detach_all(inject);
	return err;
}

static void close_source(struct source *source)
{
	struct inject *inject = inject_of(source);

	detach_all(inject);
	freezer_free(inject->freezer);
	guardian_end(&inject->guardian, source->leaves_patches);
	id_list_release(&inject->entered);
	id_list_release(&inject->unreaped);
	id_map_release(&inject->target_programs);
	close_if_open(inject->image.fd);
	ring_reader_free(&inject->reader);
}

static int prepare(struct heap_source *heap, struct error *error)
{
	struct inject *inject = inject_of(&heap->source);
	char *const *command = heap->options.command;
	int err = ring_reader_init(&inject->reader);
	struct stat file;

	inject->image.fd = -1;
	inject->is_starting = true;
	heap->plans = (struct plan_cache){ &patch_plan_type, &heap->options };
	if (!err)
		err = image_open(&inject->image, error);
	if (!err)
		err = ring_reader_listen(&inject->reader, error);
	if (err)
		return err;
	if (fstat(inject->reader.control_page.control_fd, &file))
		return error_system(error, "cannot look at the control page: %m");
	inject->control_inode = file.st_ino;
	inject->control =
		container_of(inject->reader.control_page.control, struct inject_control, common);
	inject->reader.progress = &inject->control->progress;
	inject->control->patience = command ? COMMAND_PATIENCE : SERVER_PATIENCE;
	return command ? command_check(heap, command[0], error) : 0;
}

static const struct engine_type engine = {
	.size = sizeof(struct inject),
	.prepare = prepare,
	.ops.start = start,
	.ops.launched = launched,
	.ops.drain = drain,
	.ops.stop = stop,
	.ops.list_stacks = clients_list_stacks,
	.ops.release_files = clients_release_files,
	.ops.close = close_source,
};

int inject_open(struct source **source, const struct engine_options *options, struct error *error)
{
	return heap_source_open(source, &engine, options, error);
}

int inject_remove_leftovers(const struct id_list *roots, bool children, struct error *error)
{
	struct inject inject = { .image.fd = -1, .freezer = freezer_new(0) };
	struct id_list others = { 0 };
	struct error why;
	int err = inject.freezer ? 0 : -ENOMEM;
	bool has_agent = !err && !image_open(&inject.image, &why);

	if (has_agent && children)
		err = process_tree_descendants(roots, &others);
	for (size_t i = 0; has_agent && !err && i < roots->count + others.count; i++) {
		pid_t pid = i < roots->count ? roots->ids[i] : others.ids[i - roots->count];

		err = injection_detach(&inject, pid, &(struct detachment){ ATTACH_PATIENCE }, &why);
		/* If we may not look at the process, the engine will give a better message. */
		if (err == -EACCES)
			err = 0;
		if (err)
			error_write(error, false, "cannot trace %s: %s",
				    process_label(pid, NULL).text, why.text);
	}
	close_if_open(inject.image.fd);
	freezer_free(inject.freezer);
	id_list_release(&others);
	return err;
}
