/* Attaches to a process, catches up with it, and detaches. Each decides first, and then writes. */
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "inject_internal.h"
#include "ptrace/thread_regs.h"
#include "util/base.h"
#include "util/clock.h"

#define WATCHDOG_PERIOD (200 * MILLISECOND)
#define MAX_TRIES 40
#define RETRY_PAUSE (3 * MILLISECOND)

/*
 * A busy process wakes us thousands of times a second. As a batch task we then wait for a CPU, and
 * do not take it from that process or from its clients. A real-time or idle policy stays.
 */
static void set_preempting(bool preempts)
{
	int policy = sched_getscheduler(0);

	if (policy == SCHED_OTHER || policy == SCHED_BATCH)
		sched_setscheduler(0, preempts ? SCHED_OTHER : SCHED_BATCH,
				   &(struct sched_param){ 0 });
}

/* A SIGSTOP to us would hold the process for good. The watchdog ends any such stop. */
void set_holding(const struct inject *inject, bool is_holding)
{
	struct timespec period = clock_timespec(is_holding ? WATCHDOG_PERIOD : 0);

	syscall(SYS_timer_settime, inject->watchdog, 0, &(struct itimerspec){ period, period },
		NULL);
	/* Without a control page we only remove leftovers, for an engine that must be prompt. */
	if (inject->control)
		set_preempting(is_holding);
}

bool is_held_by_scan(pid_t pid)
{
	return thread_status(pid, "\nTracerPid:", 10) == (uint64_t)gettid();
}

static int freeze(struct injection *injection)
{
	int err;

	set_holding(injection->inject, true);
	err = freezer_freeze(injection->inject->freezer, injection->pid);
	return !err || err == -ESRCH || err == -ENOMEM ?
		       err :
		       thread_explain_refusal(injection->pid, err, &injection->why);
}

static void thaw(const struct injection *injection)
{
	freezer_thaw(injection->inject->freezer, injection->pid);
	set_holding(injection->inject, false);
	note_progress(injection->inject);
}

/* Both anew each time: the process may have changed, or called exec, while it was not frozen. */
static int look(struct injection *injection, struct mappings *mappings)
{
	char path[32];
	int err;

	layout_release(&injection->layout);
	if (injection->memory >= 0)
		close(injection->memory);
	injection->memory = -1;
	err = layout_read(injection->inject, injection->pid, mappings, &injection->layout);
	snprintf(path, sizeof(path), "/proc/%d/mem", injection->layout.tid);
	if (!err && (injection->memory = open(path, O_RDWR | O_CLOEXEC)) < 0)
		err = errno == ENOENT ? -ESRCH : error_from_errno();
	return err == -EACCES || err == -EPERM ?
		       thread_explain_refusal(injection->pid, err, &injection->why) :
		       err;
}

static int finish(struct injection *injection, int err, struct error *why)
{
	if (err && !injection->why.text[0])
		error_write(&injection->why, false, "%s",
			    err == -EFAULT ? "its memory cannot be read, or its code written" :
			    err == -ESRCH  ? "it has ended" :
					     strerror(-err));
	if (err)
		*why = injection->why;
	layout_release(&injection->layout);
	if (injection->memory >= 0)
		close(injection->memory);
	free(injection->points.items);
	free(injection->patches);
	return err;
}

static int add_points(void *context, pid_t tid)
{
	struct injection *injection = context;

	return resume_points_add(&injection->points, tid, injection->memory, layout_mapping_end,
				 &injection->layout);
}

static int patch(struct injection *injection, int area_fd)
{
	int err;

	injection->points.count = 0;
	err = freezer_visit_threads(injection->inject->freezer, injection->pid, add_points,
				    injection);
	return err ?: agent_map(injection, area_fd) ?: patches_apply(injection);
}

static bool is_set(const struct injection *injection, uint64_t address)
{
	uint8_t byte = 0;

	return !remote_read(injection->memory, address, &byte, 1) && byte;
}

static bool has_rings(const struct injection *injection)
{
	const struct process_layout *layout = &injection->layout;

	return layout->agent &&
	       is_set(injection, SHARED_FIELD(injection->inject, layout->agent, process.has_rings));
}

static int check_other_tracer(struct injection *injection)
{
	const struct process_layout *layout = &injection->layout;
	uint32_t owner = 0;

	if (layout->agent && !layout->is_ours)
		remote_read(injection->memory,
			    SHARED_FIELD(injection->inject, layout->agent, control.common.tracer),
			    &owner, sizeof(owner));
	return owner && !(owner & FUTEX_OWNER_DIED) ?
		       error_set(&injection->why, -EBUSY,
				 "another perf-prof is tracing it\n  end that one first") :
		       0;
}

/* A thread that is writing a record for an earlier run would finish it in our rings. */
static bool is_recording(const struct injection *injection)
{
	struct abi_ring rings[ABI_RINGS];
	bool is_busy = false;

	if (!has_rings(injection) ||
	    remote_read(injection->memory,
			SHARED_FIELD(injection->inject, injection->layout.agent, area.rings), rings,
			sizeof(rings)))
		return false;
	for (size_t i = 0; i < ABI_RINGS; i++)
		is_busy |= rings[i].taken || rings[i].in_flight;
	return is_busy;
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
			ring_reader_warn(&inject->reader,
					 "some allocations are not traced: %s %s\n%s", plan->path,
					 flaw, SYMBOLS_ADVICE);
	}
	if (layout->unreadable)
		ring_reader_warn(&inject->reader,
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
	int err = look(injection, mappings);

	if (err)
		return err;
	if (injection->layout.is_ours && has_rings(injection))
		return -EALREADY;
	err = check_program(injection) ?: check_other_tracer(injection);
	if (!err)
		err = hazards_check_limits(injection);
	return err ?: patches_prepare(injection);
}

static int attach_frozen(struct injection *injection, struct injected_process *process,
			 bool may_wait)
{
	int err = decide(injection, process->client->mappings);

	if (!err && may_wait && is_recording(injection))
		return -EAGAIN;
	if (err)
		return err;
	err = patch(injection, process->client->area_fd);
	if (err == -EFAULT)
		patches_remove(injection);
	return err ?: give_thread_pointers(injection) ?: arm(injection, process);
}

/* The files are read before the pause. A refusal then costs the process no pause at all. */
static int attach_running(struct injection *injection, struct injected_process *process)
{
	int err = decide(injection, process->client->mappings);

	if (err && err != -EFAULT)
		return err;
	for (int tries = 1;; tries++) {
		injection->why.text[0] = '\0';
		err = freeze(injection) ?: attach_frozen(injection, process, tries < MAX_TRIES / 2);
		thaw(injection);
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
	if (process->memory >= 0)
		close(process->memory);
	free(process->modules);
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
		return finish(&injection, err, why);
	}
	*process = (struct injected_process){ client, -1 };
	err = hashmap_put(&inject->processes, client->serial, process);
	if (!err)
		err = is_frozen ? attach_frozen(&injection, process, false) :
				  attach_running(&injection, process);
	if (err) {
		injection_forget(inject, process);
		client_free(&inject->reader, client);
		return finish(&injection, err == -EALREADY ? 0 : err, why);
	}
	close(client->area_fd);
	client->area_fd = -1;
	epoll_ctl(inject->reader.source.fd, EPOLL_CTL_ADD, client->pidfd,
		  &(struct epoll_event){ .events = EPOLLIN });
	process->program = injection.layout.program;
	for (size_t i = 0; i < injection.layout.file_count; i++)
		process->hides_frees |= injection.layout.files[i].plan->found.hides_frees;
	tell_of_files(&injection);
	return finish(&injection, 0, why);
}

int injection_review(struct inject *inject, struct injected_process *process, struct error *why)
{
	struct client *client = process->client;
	struct injection injection = { inject, client->pid, -1 };
	int err = look(&injection, client->mappings);

	if (err || !injection.layout.is_ours)
		return finish(&injection, err, why);
	err = layout_publish(inject, &injection.layout, process) ?: patches_prepare(&injection);
	if (!err && !patches_are_complete(&injection)) {
		if (is_held_by_scan(client->pid))
			return finish(&injection, -EINPROGRESS, why);
		err = freeze(&injection) ?: look(&injection, client->mappings);
		if (!err && injection.layout.is_ours)
			err = patches_prepare(&injection) ?: patch(&injection, -1);
		thaw(&injection);
		if (!err && client->asked == client->served)
			ring_reader_warn(
				&inject->reader,
				"%s has loaded an allocator that we found only after it began",
				client->name);
	}
	tell_of_files(&injection);
	return finish(&injection, err, why);
}

int injection_detach(struct inject *inject, pid_t pid, struct error *why)
{
	struct injection injection = { inject, pid, -1 };
	const uint8_t no = false;
	int err;

	if (!layout_is_ours(inject, pid))
		return 0;
	err = freeze(&injection) ?: look(&injection, NULL);
	/* Another run may have taken over since we let go of the control page. */
	if (!err && injection.layout.is_ours)
		err = remote_write(injection.memory, AGENT_FIELD(inject, injection.layout.agent, armed), &no, 1) ?:
			      patches_remove(&injection);
	thaw(&injection);
	return finish(&injection, MIN(err, 0), why);
}

int injection_remove_leftovers(struct inject *inject, pid_t pid, struct error *why)
{
	struct injection injection = { inject, pid, -1 };
	int err;

	if (look(&injection, NULL) || patches_count(&injection) <= 0)
		return finish(&injection, 0, why);
	err = check_other_tracer(&injection);
	if (err)
		return finish(&injection, err, why);
	err = freeze(&injection) ?: look(&injection, NULL);
	if (!err)
		err = check_other_tracer(&injection) ?: patches_remove(&injection);
	thaw(&injection);
	return finish(&injection, err == -ESRCH ? 0 : MIN(err, 0), why);
}
