// SPDX-License-Identifier: GPL-2.0
/* Looks after one traced process: its shared memory, its requests and its end. */
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "proc/proc.h"
#include "ring_hooks.h"
#include "ring_reader.h"
#include "symbols/file_release.h"
#include "util/base.h"
#include "util/clock.h"

static const struct {
	const char *text;
	bool hides_frees;
} blind_spots[ABI_BLIND_SPOTS] = {
	[ABI_OWN_FREE] = { "has a free() or a realloc() of its own", true },
	[ABI_HEAP_DESTROYED] = { "has destroyed a whole heap in one call", true },
	[ABI_NOT_REBOUND] = { "has a library whose calls go straight to the allocator", true },
	[ABI_NAMESPACE_LOADED] = { "has used dlmopen(), whose libraries call a libc of their own" },
	[ABI_SANDBOXED] = { "has forbidden, with seccomp, the system calls that tracing needs",
			    true },
};

int client_report(struct ring_reader *reader, struct client *client, const struct sink *sink)
{
	uint32_t fresh = atomic_load(&client->area->blind_spots) & ~client->blind_spots;
	struct event start = { .time = reader->drained,
			       .kind = EVENT_PROCESS,
			       .process.arguments = client->arguments };
	int err = 0;

	if (client->arguments)
		err = heap_deliver(&reader->heap, &client->traced, start, sink);
	free(client->arguments);
	client->arguments = NULL;
	client->blind_spots |= fresh;
	for (unsigned int i = 0; i < ABI_BLIND_SPOTS && !err; i++) {
		if (!(fresh & 1U << i))
			continue;
		if (!blind_spots[i].hides_frees) {
			heap_warn_about(&reader->heap, blame_on(&client->traced), MISSING_ALLOCATOR,
					"%s %s\n  we cannot see all of its allocations",
					client->traced.program, blind_spots[i].text);
			continue;
		}
		heap_warn_about(
			&reader->heap, blame_on(&client->traced), MISSING_FREES,
			"%s %s\n  we cannot see all of its frees, so its objects are uncertain",
			client->traced.program, blind_spots[i].text);
		err = heap_mark_uncertain(&reader->heap, &client->traced, UNCERTAINTY_BYPASSED,
					  reader->drained, sink);
	}
	return err;
}

void client_renew_stacks(struct client *client)
{
	client->stack_epoch += UINT64_C(1) << 16;
	atomic_store(&client->area->stack_epoch, client->stack_epoch);
}

bool client_has_exited(const struct client *client)
{
	struct pollfd end = { client->pidfd, POLLIN };

	return client->pidfd >= 0 ? poll(&end, 1, 0) > 0 :
				    kill(client->traced.pid, 0) && errno == ESRCH;
}

static int64_t clock_offset_of(pid_t pid)
{
	int64_t seconds = 0, nanoseconds = 0;

	process_scanf(pid, "timens_offsets", "", "%*s %" SCNd64 " %" SCNd64, &seconds,
		      &nanoseconds);
	return seconds * (int64_t)SECOND + nanoseconds;
}

/* We copy memory ourselves, so a process that has inherited our seccomp filters may do so too. */
static bool has_our_filters(pid_t pid)
{
	uint64_t count;

	if (!thread_status(pid, "\nSeccomp:", 10))
		return true;
	count = thread_status(pid, "\nSeccomp_filters:", 10);
	return count && count == thread_status(getpid(), "\nSeccomp_filters:", 10);
}

void client_free(struct ring_reader *reader, struct client *client)
{
	int fds[] = { client->pidfd, client->connection, client->area_fd };

	if (client->area) {
		/* A process that runs on without us keeps the mapping, but not the pages. */
		madvise(client->area->data, sizeof(client->area->data), MADV_REMOVE);
		munmap(client->area, sizeof(*client->area));
	}
	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		close_if_open(fds[i]);
	for (size_t i = 0; i < ABI_RINGS; i++)
		free(client->stack_slots[i]);
	mappings_free(client->mappings);
	free(client->arguments);
	heap_remove_process(&reader->heap, &client->traced);
}

/* A forked child that is closed to us runs its parent's program. */
static int admit(struct ring_reader *reader, struct client *client, const struct client *parent)
{
	char path[PATH_MAX];
	bool is_known = process_program(client->traced.pid, path, sizeof(path));

	return heap_admit(&reader->heap, &client->traced,
			  is_known || !parent ? path : parent->traced.program,
			  parent ? &parent->traced : NULL);
}

int client_add(struct ring_reader *reader, size_t size, pid_t pid, const struct client *parent,
	       struct client **result)
{
	struct client *client = heap_add_process(&reader->heap, size, pid, ++reader->serials);
	void *area = NULL;

	if (!client)
		return -ENOMEM;
	client->mappings = parent ? mappings_fork(parent->mappings, pid) :
				    mappings_new(reader->heap.dsos, pid);
	client->connection = -1;
	client->pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
	client->area_fd = shared_memory_new(sizeof(*client->area), &area);
	client->area = area;
	if (!area || !client->mappings || mappings_load(client->mappings) == -ENOMEM ||
	    admit(reader, client, parent)) {
		int err = area ? -ENOMEM : client->area_fd;

		client_free(reader, client);
		return err;
	}
	client->area->serial = client->traced.serial;
	client_budget_rings(reader, client);
	client->area->may_copy = client->area->may_ask_for_pages = has_our_filters(pid);
	client->stack_epoch = (uint64_t)client->traced.serial << 40;
	client_renew_stacks(client);
	client->clock_offset = clock_offset_of(pid) - clock_offset_of(getpid());
	client->area->is_left_out = client->traced.is_muted;
	/* The process may be gone by the next drain. */
	client->arguments = process_arguments(pid);
	*result = client;
	return 0;
}

int client_end(struct ring_reader *reader, struct client *client, bool by_exec,
	       const struct sink *sink)
{
	struct event end = { .time = reader->drained, .kind = by_exec ? EVENT_EXEC : EVENT_EXIT };
	int err = heap_deliver(&reader->heap, &client->traced, end, sink);

	if (!err && client->rss)
		err = ring_reader_set_rss(reader, client, 0, reader->drained, sink);
	client_free(reader, client);
	return err;
}

bool client_is_waiting(struct client *client)
{
	client->asked = atomic_load(&client->area->asked);
	return client->asked != client->served;
}

/* Section headers are not mapped, so only the file says where a module's .eh_frame is. */
static void locate_eh_frame(const struct client *client, struct abi_unindexed *module)
{
	uint64_t address = atomic_load(&module->code), start = 0, size = 0;
	struct mapped_code code;

	if (!address || atomic_load(&module->eh_frame))
		return;
	if (mappings_code(client->mappings, address, &code))
		start = elf_file_section(code.file, ".eh_frame", &size);
	atomic_store(&module->eh_frame_size, size);
	atomic_store(&module->eh_frame, start ? code.bias + start : UINT64_MAX);
}

int client_serve(struct client *client)
{
	int err;

	if (client->asked == client->served)
		return 0;
	/* The process may be gone, or closed to us. Its new frames then have no names. */
	err = mappings_load(client->mappings);
	for (size_t i = 0; i < ABI_UNINDEXED; i++)
		locate_eh_frame(client, &client->area->unindexed[i]);
	client_renew_stacks(client);
	client->served = client->asked;
	atomic_store(&client->area->served, client->served);
	futex_wake_all(&client->area->served);
	return err == -ENOMEM ? err : 0;
}

static struct ring_reader *reader_of(struct source *source)
{
	return container_of(source, struct ring_reader, heap.source);
}

int clients_list_stacks(struct source *source, struct hashmap *in_use)
{
	CLIENT_FOREACH(client, reader_of(source)) {
		for (size_t ring = 0; ring < ABI_RINGS; ring++) {
			const struct stack **slots = client->stack_slots[ring];

			for (size_t i = 0; slots && i < ABI_STACK_SLOTS; i++) {
				if (slots[i] && hashmap_put(in_use, (uintptr_t)slots[i], client))
					return -ENOMEM;
			}
		}
	}
	return 0;
}

int clients_release_files(struct source *source, uint64_t now, struct file_chores **chores)
{
	struct ring_reader *reader = reader_of(source);

	CLIENT_FOREACH(client, reader)
		mappings_note_use(client->mappings, now);
	return dsos_plan_release(reader->heap.dsos, reader->heap.options.stacks, now, chores);
}

static struct abi_area *area_of(struct source *source, uint32_t space)
{
	CLIENT_FOREACH(client, reader_of(source)) {
		if (space_id(SPACE_HEAP, client->traced.serial) == space)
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

static void end_wait(struct abi_area *area)
{
	atomic_store(&area->exiting, 0);
	futex_wake_all(&area->exiting);
}

static bool find_exiting(struct source *source, struct exiting_process *exiting)
{
	CLIENT_FOREACH(client, reader_of(source)) {
		exiting->tid = (pid_t)atomic_load(&client->area->exiting);
		if (!exiting->tid)
			continue;
		exiting->space = space_id(SPACE_HEAP, client->traced.serial);
		if (!client->traced.is_muted &&
		    (atomic_load(&client->area->exit_stage) != ABI_EXIT_BEGINS ||
		     thread_stat(client->traced.pid, STAT_THREADS) > 1))
			return true;
		end_wait(client->area);
	}
	return false;
}

static void resume_exit(struct source *source, uint32_t space)
{
	struct abi_area *area = area_of(source, space);

	if (!area)
		return;
	atomic_store(&area->exit_is_followed, true);
	end_wait(area);
}

const struct engine_hooks ring_hooks = { is_resizing, heap_program_of, find_exiting, resume_exit };
