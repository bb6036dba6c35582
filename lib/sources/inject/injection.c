// SPDX-License-Identifier: GPL-2.0
/* Attaches to a process, and catches up with it. Both steps decide first, and then write. */
#include <stdlib.h>
#include <unistd.h>

#include "inject_internal.h"
#include "util/base.h"
#include "util/clock.h"

#define MAX_TRIES 40
#define RETRY_PAUSE (3 * MILLISECOND)

static bool has_rings(const struct injection *injection)
{
	const struct process_layout *layout = &injection->layout;

	return layout->agent && layout->has_tables &&
	       visit_reads_true(injection,
				SHARED_FIELD(injection->inject, layout->agent, process.has_rings));
}

static void tell_of_files(const struct injection *injection, const struct client *client)
{
	const struct process_layout *layout = &injection->layout;
	struct heap_source *heap = &injection->inject->reader.heap;

	for (size_t i = 0; i < layout->file_count; i++) {
		struct file_plan *file = &layout->files[i].plan->file;
		const char *flaw = file->found.flaw;

		heap_log_plan(heap, file,
			      injection->inject->is_starting ? heap->options.notes : NULL);
		if (allocator_may_be_awake(&file->found, layout->tid))
			flaw = HIDDEN_ALLOCATOR;
		if (flaw)
			heap_warn_of_flaw(heap, blame_on(&client->traced), file->path, flaw,
					  SYMBOLS_ADVICE);
	}
	if (layout->unreadable)
		heap_warn_of_unreadable(heap, blame_on(&client->traced), layout->unreadable);
}

/* Where there is a loader, the allocator may be yet to come. */
static int check_program(struct injection *injection)
{
	const struct process_layout *layout = &injection->layout;
	const struct patch_plan *program = layout->program;
	bool allocates = false, has_libc = false;

	for (size_t i = 0; i < layout->file_count; i++) {
		const struct allocator_file *found = &layout->files[i].plan->file.found;

		allocates |= found->allocator || found->is_loader;
		has_libc |= found->has_libc || found->is_loader;
	}
	if (!program)
		return error_set(&injection->why, -ENOEXEC, "it has no program that we can read");
	if (!allocates)
		return error_set(&injection->why, -ENOEXEC, "it %s\n%s",
				 allocator_program_flaw(&program->file.found) ?: "has no allocator",
				 allocator_advice(&program->file.found));
	/* The hooks read the thread pointer, which it is libc's job to set. */
	return has_libc ? 0 : error_set(&injection->why, -ENOTSUP, "it has no libc that we know");
}

static int give_thread_pointer(void *context, pid_t tid)
{
	return remote_default_thread_pointer(tid, *(const uint64_t *)context);
}

/* The hooks read the thread pointer, and a static glibc may call mmap() before it has set one. */
static int give_thread_pointers(const struct injection *injection)
{
	uint64_t pointer = AGENT_FIELD(injection->inject, injection->layout.agent, early_thread);

	if (AGENT_SET(injection, early_thread, pointer))
		return -EFAULT;
	return freezer_visit_threads(injection->inject->freezer, injection->pid,
				     give_thread_pointer, &pointer);
}

static int arm(struct injection *injection, struct injected_process *process)
{
	const struct process_layout *layout = &injection->layout;
	const struct inject *inject = injection->inject;
	uint64_t base = layout->agent, clock = 0;
	const uint8_t yes = true;
	bool sees_loader = false;
	int memory = injection->memory, err;

	for (size_t i = 0; i < layout->file_count; i++) {
		if (layout->files[i].plan->clock_gettime)
			clock = layout->files[i].bias + layout->files[i].plan->clock_gettime;
	}
	for (size_t i = 0; i < injection->patch_count; i++)
		sees_loader |= injection->patches[i].site->role == PATCHED_LOADER;
	process->agent = base;
	process->unseen_filters = unseen_filters(inject, injection->pid, memory, base);
	process->child_faults = thread_stat(layout->tid, STAT_CHILD_FAULTS);
	if (AGENT_SET(injection, clock_gettime, clock) ||
	    AGENT_SET(injection, main_stack_top, thread_stat(layout->tid, STAT_STACK_START)) ||
	    AGENT_SET(injection, sees_loader, sees_loader) ||
	    remote_write(memory, SHARED_FIELD(inject, base, process.has_rings), &yes, 1))
		return -EFAULT;
	process->memory = memory;
	err = layout_publish(inject, layout, process);
	if (!err)
		err = AGENT_SET(injection, armed, true);
	/* The descriptor is the process's from now on. */
	injection->memory = -1;
	return err;
}

static int decide(struct injection *injection, struct mappings *mappings)
{
	int err = visit_look(injection, mappings);

	if (err)
		return err;
	if (injection->layout.is_ours && has_rings(injection))
		return -EALREADY;
	err = check_program(injection);
	if (!err)
		err = visit_check_other_tracer(injection);
	if (!err)
		err = hazards_check_limits(injection);
	return err ?: patches_prepare(injection);
}

static int patch(struct injection *injection, int area_fd)
{
	int err = agent_map(injection, area_fd);

	return err ? err : patches_apply(injection);
}

/*
 * A thread that is in a hook of an earlier run would finish its record in our rings. If it stays
 * there, we lose count of it when the agent is reset.
 */
static int heed_earlier_hooks(struct injection *injection, bool may_wait)
{
	if (injection->layout.is_ours || !agent_is_in_use(injection))
		return 0;
	return may_wait ? -EAGAIN : AGENT_SET(injection, is_pinned, true);
}

static int attach_frozen(struct injection *injection, struct injected_process *process,
			 bool may_wait)
{
	struct client *client = &process->client;
	int err = decide(injection, client->mappings);

	if (!err)
		err = visit_find_points(injection);
	if (!err)
		err = heed_earlier_hooks(injection, may_wait);
	if (err)
		return err;
	err = patch(injection, client->area_fd);
	if (err == -EFAULT)
		patches_remove(injection);
	client->area->may_copy = injection->allowed.copy;
	client->area->may_ask_for_pages = injection->allowed.page_query;
	if (!err)
		err = give_thread_pointers(injection);
	return err ? err : arm(injection, process);
}

/* The patches of a run that was killed may be those of another build, which we cannot reuse. */
static int remove_leftovers(struct injection *injection)
{
	struct inject *inject = injection->inject;

	if (layout_is_ours(inject, injection->pid))
		return 0;
	return injection_detach(inject, injection->pid,
				&(struct detachment){ ATTACH_PATIENCE, .keeps_tables = true },
				&injection->why);
}

/* The files are read before the pause. A refusal then costs the process no pause at all. */
static int attach_running(struct injection *injection, struct injected_process *process)
{
	struct inject *inject = injection->inject;
	uint64_t patience = inject->is_starting ? ATTACH_PATIENCE : RUNNING_PATIENCE;
	int err = remove_leftovers(injection);

	if (!err)
		err = decide(injection, process->client.mappings);
	if (err && err != -EFAULT)
		return err;
	if (process->client.is_charged_to_us)
		image_touch_zeros(&inject->image);
	for (int tries = 1;; tries++) {
		err = visit_freeze(injection, patience);
		if (!err)
			err = attach_frozen(injection, process, tries < MAX_TRIES / 2);
		visit_thaw(injection);
		if (err != -EAGAIN || tries == MAX_TRIES)
			return err;
		clock_sleep(RETRY_PAUSE);
	}
}

/* A forked child has its parent's files, which it may not be able to open again. */
static const struct client *find_parent(struct inject *inject, pid_t pid)
{
	const struct client *parent = heap_find_process(&inject->reader.heap, process_parent(pid));

	return parent && layout_is_ours(inject, pid) ? parent : NULL;
}

void injection_forget(struct injected_process *process)
{
	close_if_open(process->memory);
	free(process->modules);
	free(process->passable);
}

int injection_attach(struct inject *inject, pid_t pid, bool is_frozen, struct error *why)
{
	const struct client *parent = is_frozen ? NULL : find_parent(inject, pid);
	struct injection injection = { inject, pid, -1 };
	struct injected_process *process;
	struct client *client;
	int err = client_add(&inject->reader, sizeof(*process), pid, parent, &client);

	if (err)
		return visit_finish(&injection, err, why);
	process = container_of(client, struct injected_process, client);
	process->memory = -1;
	err = id_list_include(&inject->unreaped, pid);
	/* The reaping of a child that is older than the attach is no sign of an untraced program.
	 */
	if (!err && !parent && !is_frozen)
		err = process_tree_children(pid, &inject->unreaped);
	if (!err && id_list_has(&inject->reader.heap.target.pids, pid))
		err = id_map_add(&inject->target_programs, client->traced.program);
	if (!err)
		err = is_frozen ? attach_frozen(&injection, process, false) :
				  attach_running(&injection, process);
	if (err) {
		injection_forget(process);
		client_free(&inject->reader, client);
		return visit_finish(&injection, err == -EALREADY ? 0 : err, why);
	}
	close(client->area_fd);
	client->area_fd = -1;
	ring_reader_watch(&inject->reader, client->pidfd);
	inject->attached = clock_now();
	inject->reader.heap.source.blind_since = 0;
	blind_spot_end(&inject->reader.heap, MISSING_PROCESS, pid);
	process->program = injection.layout.program;
	for (size_t i = 0; i < injection.layout.file_count; i++)
		process->hides_frees |= injection.layout.files[i].plan->file.found.hides_frees;
	tell_of_files(&injection, client);
	return visit_finish(&injection, patches_list_passable(&injection, process), why);
}

static int patch_new_files(struct injection *injection, struct injected_process *process)
{
	int err = visit_look(injection, process->client.mappings);

	if (err || !injection->layout.is_ours)
		return err;
	err = patches_prepare(injection);
	if (!err)
		err = visit_find_points(injection);
	return err ? err : patch(injection, -1);
}

int injection_review(struct inject *inject, struct injected_process *process, struct error *why)
{
	struct client *client = &process->client;
	struct injection injection = { inject, client->traced.pid, -1 };
	int err = visit_look(&injection, client->mappings);

	if (err || !injection.layout.is_ours)
		return visit_finish(&injection, err, why);
	err = layout_publish(inject, &injection.layout, process);
	if (!err)
		err = patches_prepare(&injection);
	if (!err && !patches_are_complete(&injection)) {
		if (is_followed_by_scan(client->traced.pid))
			return visit_finish(&injection,
					    error_set(&injection.why, -EBUSY,
						      "it has loaded an allocator while it exits"),
					    why);
		if (is_held_by_scan(client->traced.pid))
			return visit_finish(&injection, -EINPROGRESS, why);
		err = visit_freeze(&injection, RUNNING_PATIENCE);
		if (!err)
			err = patch_new_files(&injection, process);
		visit_thaw(&injection);
		if (!err && client->asked == client->served)
			heap_warn_about(
				&inject->reader.heap, blame_on(&client->traced), MISSING_ALLOCATOR,
				"%s has loaded an allocator that we found only after it began",
				client->traced.program);
	}
	tell_of_files(&injection, client);
	if (!err)
		err = patches_list_passable(&injection, process);
	return visit_finish(&injection, err, why);
}
