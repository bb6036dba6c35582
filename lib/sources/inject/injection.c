/* Attaches to a process, and catches up with it. Each decides first, and then writes. */
#include <stdlib.h>
#include <sys/epoll.h>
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

static void tell_of_files(const struct injection *injection)
{
	const struct process_layout *layout = &injection->layout;
	struct inject *inject = injection->inject;

	for (size_t i = 0; i < layout->file_count; i++) {
		struct patch_plan *plan = layout->files[i].plan;
		const char *flaw = plan->found.flaw;

		if (!plan->is_logged)
			allocator_log(&plan->found, plan->path,
				      inject->is_starting ? inject->options.notes : NULL,
				      inject->reader.options.warnings);
		plan->is_logged = true;
		if (allocator_may_be_awake(&plan->found, layout->tid))
			flaw = HIDDEN_ALLOCATOR;
		if (flaw)
			ring_reader_warn(&inject->reader, MISSING_ALLOCATOR,
					 "some allocations are not traced: %s %s\n%s", plan->path,
					 flaw, SYMBOLS_ADVICE);
	}
	if (layout->unreadable)
		ring_reader_warn(&inject->reader, MISSING_ALLOCATOR,
				 "cannot read %s, so an allocator in it would not be traced",
				 layout->unreadable);
}

/* Where there is a loader, the allocator may be yet to come. */
static int check_program(struct injection *injection)
{
	const struct process_layout *layout = &injection->layout;
	const struct patch_plan *program = layout->program;
	bool allocates = false, has_libc = false;

	for (size_t i = 0; i < layout->file_count; i++) {
		const struct allocator_file *found = &layout->files[i].plan->found;

		allocates |= found->allocator || found->is_loader;
		has_libc |= found->has_libc || found->is_loader;
	}
	if (!program)
		return error_set(&injection->why, -ENOEXEC, "it has no program that we can read");
	if (!allocates)
		return error_set(&injection->why, -ENOEXEC, "it %s\n%s",
				 allocator_program_flaw(&program->found) ?: "has no allocator",
				 allocator_advice(&program->found));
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

	return remote_write(injection->memory, pointer, &pointer, sizeof(pointer)) ?:
		       freezer_visit_threads(injection->inject->freezer, injection->pid,
					     give_thread_pointer, &pointer);
}

static int arm(struct injection *injection, struct injected_process *process)
{
	const struct process_layout *layout = &injection->layout;
	const struct inject *inject = injection->inject;
	uint64_t base = layout->agent, clock = 0,
		 stack = thread_stat(layout->tid, STAT_STACK_START);
	const uint8_t yes = true;
	uint8_t sees_loader = false;
	int memory = injection->memory;

	for (size_t i = 0; i < layout->file_count; i++) {
		if (layout->files[i].plan->clock_gettime)
			clock = layout->files[i].bias + layout->files[i].plan->clock_gettime;
	}
	for (size_t i = 0; i < injection->patch_count; i++)
		sees_loader |= injection->patches[i].site->role == PATCHED_LOADER;
	process->agent = base;
	process->unseen_filters = unseen_filters(inject, injection->pid, memory, base);
	process->child_faults = thread_stat(layout->tid, STAT_CHILD_FAULTS);
	process->memory = memory;
	injection->memory = -1;
	if (remote_write(memory, AGENT_FIELD(inject, base, clock_gettime), &clock, sizeof(clock)) ||
	    remote_write(memory, AGENT_FIELD(inject, base, main_stack_top), &stack,
			 sizeof(stack)) ||
	    remote_write(memory, AGENT_FIELD(inject, base, sees_loader), &sees_loader, 1) ||
	    remote_write(memory, SHARED_FIELD(inject, base, process.has_rings), &yes, 1))
		return -EFAULT;
	return layout_publish(inject, layout, process) ?:
		       remote_write(memory, AGENT_FIELD(inject, base, armed), &yes, 1);
}

static int decide(struct injection *injection, struct mappings *mappings)
{
	int err = visit_look(injection, mappings);

	if (err)
		return err;
	if (injection->layout.is_ours && has_rings(injection))
		return -EALREADY;
	err = check_program(injection) ?: visit_check_other_tracer(injection);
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
	const struct process_layout *layout = &injection->layout;
	const uint8_t yes = true;

	if (layout->is_ours || !agent_is_in_use(injection))
		return 0;
	if (may_wait)
		return -EAGAIN;
	return remote_write(injection->memory,
			    AGENT_FIELD(injection->inject, layout->agent, is_pinned), &yes, 1);
}

static int attach_frozen(struct injection *injection, struct injected_process *process,
			 bool may_wait)
{
	struct client *client = process->client;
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
		err = decide(injection, process->client->mappings);
	if (err && err != -EFAULT)
		return err;
	if (process->client->is_charged_to_us)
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
static struct mappings *first_mappings(struct inject *inject, pid_t pid, bool is_new_program)
{
	pid_t parent = is_new_program ? 0 : (pid_t)thread_status(pid, "\nPPid:", 10);
	const struct client *client;

	TAILQ_FOREACH(client, &inject->reader.clients, link) {
		if (client->pid == parent && layout_is_ours(inject, pid))
			return mappings_fork(client->mappings, pid);
	}
	return mappings_new(inject->dsos, pid);
}

void injection_forget(struct inject *inject, struct injected_process *process)
{
	hashmap_take(&inject->processes, process->client->serial);
	close_if_open(process->memory);
	free(process->modules);
	free(process->passable);
	free(process);
}

int injection_attach(struct inject *inject, pid_t pid, bool is_frozen, struct error *why)
{
	struct injected_process *process = calloc(1, sizeof(*process));
	struct injection injection = { inject, pid, -1 };
	struct client *client = NULL;
	int err = -ENOMEM;

	if (process)
		err = client_add(&inject->reader, pid, first_mappings(inject, pid, is_frozen),
				 &client);
	if (err) {
		free(process);
		return visit_finish(&injection, err, why);
	}
	*process = (struct injected_process){ client, -1 };
	err = hashmap_put(&inject->processes, client->serial, process);
	if (!err)
		err = children_expect(inject, pid);
	if (!err)
		err = is_frozen ? attach_frozen(&injection, process, false) :
				  attach_running(&injection, process);
	if (err) {
		injection_forget(inject, process);
		client_free(&inject->reader, client);
		return visit_finish(&injection, err == -EALREADY ? 0 : err, why);
	}
	close(client->area_fd);
	client->area_fd = -1;
	epoll_ctl(inject->reader.source.fd, EPOLL_CTL_ADD, client->pidfd,
		  &(struct epoll_event){ .events = EPOLLIN });
	process->program = injection.layout.program;
	for (size_t i = 0; i < injection.layout.file_count; i++)
		process->hides_frees |= injection.layout.files[i].plan->found.hides_frees;
	tell_of_files(&injection);
	return visit_finish(&injection, patches_list_passable(&injection, process), why);
}

static int patch_new_files(struct injection *injection, struct injected_process *process)
{
	int err = visit_look(injection, process->client->mappings);

	if (err || !injection->layout.is_ours)
		return err;
	err = patches_prepare(injection);
	if (!err)
		err = visit_find_points(injection);
	return err ? err : patch(injection, -1);
}

int injection_review(struct inject *inject, struct injected_process *process, struct error *why)
{
	struct client *client = process->client;
	struct injection injection = { inject, client->pid, -1 };
	int err = visit_look(&injection, client->mappings);

	if (err || !injection.layout.is_ours)
		return visit_finish(&injection, err, why);
	err = layout_publish(inject, &injection.layout, process) ?: patches_prepare(&injection);
	if (!err && !patches_are_complete(&injection)) {
		if (is_followed_by_scan(client->pid))
			return visit_finish(&injection,
					    error_set(&injection.why, -EBUSY,
						      "it has loaded an allocator while it exits"),
					    why);
		if (is_held_by_scan(client->pid))
			return visit_finish(&injection, -EINPROGRESS, why);
		err = visit_freeze(&injection, RUNNING_PATIENCE);
		if (!err)
			err = patch_new_files(&injection, process);
		visit_thaw(&injection);
		if (!err && client->asked == client->served)
			ring_reader_warn(
				&inject->reader, MISSING_ALLOCATOR,
				"%s has loaded an allocator that we found only after it began",
				client->name);
	}
	tell_of_files(&injection);
	if (!err)
		err = patches_list_passable(&injection, process);
	return visit_finish(&injection, err, why);
}
