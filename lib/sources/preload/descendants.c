// SPDX-License-Identifier: GPL-2.0
/* Accounts for every descendant of the command: one that was not traced to its end is named. */
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "preflight.h"
#include "preload_internal.h"
#include "util/clock.h"

/* A program that has had this long to load the library is taken not to. */
#define LOADING_TIME (2 * SECOND)
/* Descendants have this long to end after the command. */
#define LINGER_TIME (500 * MILLISECOND)

void descendants_warn(struct preload *preload, const char *path, const char *why)
{
	struct heap_source *heap = &preload->reader.heap;

	heap_warn_about(heap, (struct blame){ heap_note_untraced(heap, 0, path), CAUSE_UNKNOWN },
			MISSING_PROCESS, "%s was not traced: %s\n" PRELOAD_WAY_OUT, path, why);
}

static struct awaited *find_awaited(struct preload *preload, pid_t pid)
{
	struct awaited *awaited;

	TAILQ_FOREACH(awaited, &preload->awaited, link) {
		if (awaited->pid == pid)
			break;
	}
	return awaited;
}

static void drop_awaited(struct preload *preload, struct awaited *awaited)
{
	if (!awaited)
		return;
	TAILQ_REMOVE(&preload->awaited, awaited, link);
	free(awaited);
}

static void report_untraced(struct preload *preload, struct awaited *awaited)
{
	const char *reason = awaited->reason ? awaited->reason : preflight_check(awaited->path);

	if (!reason)
		reason = "it did not load the library, or could not reach us\n"
			 "  it needs LD_PRELOAD and " ABI_VARIABLE
			 " in its environment, and our network namespace";
	descendants_warn(preload, awaited->path, reason);
	drop_awaited(preload, awaited);
}

int descendants_await(struct preload *preload, pid_t pid, const char *path, const char *reason)
{
	struct awaited *awaited = calloc(1, sizeof(*awaited) + strlen(path) + 1);

	if (!awaited)
		return -ENOMEM;
	awaited->pid = pid;
	awaited->reason = reason;
	awaited->since = clock_now();
	memcpy(awaited->path, path, strlen(path) + 1);
	TAILQ_INSERT_TAIL(&preload->awaited, awaited, link);
	return 0;
}

/* A child of posix_spawn() and its parent race to tell us of it. */
int descendants_note_hello(struct preload *preload, pid_t pid, const struct abi_message *hello)
{
	struct awaited *awaited = find_awaited(preload, pid);

	if (hello->other)
		return 0;
	drop_awaited(preload, awaited);
	return awaited ? 0 : hashmap_put(&preload->connected, (uint64_t)pid, preload);
}

int descendants_note_exec(struct preload *preload, pid_t pid, const struct abi_message *message)
{
	const char *reason = preflight_reason(message->obstacle);

	if (message->topic == ABI_SPAWNED) {
		if (reason)
			descendants_warn(preload, message->path, reason);
		/* In another namespace, the child's pid means nothing to us. */
		if (reason || !message->other || message->pid != pid ||
		    hashmap_take(&preload->connected, (uint64_t)message->other))
			return 0;
		return descendants_await(preload, message->other, message->path, NULL);
	}
	drop_awaited(preload, find_awaited(preload, pid));
	if (message->topic != ABI_EXEC)
		return 0;
	return descendants_await(preload, pid, message->path, reason);
}

int descendants_end_client(struct preload *preload, struct client *client, const struct sink *sink)
{
	struct awaited *successor =
		client->replaced ? NULL : find_awaited(preload, client->traced.pid);

	if (successor)
		report_untraced(preload, successor);
	return client_end(&preload->reader, client, client->replaced || successor, sink);
}

/* A program that is still running may simply not have got as far as the library. */
static bool is_overdue(const struct awaited *awaited, uint64_t time)
{
	return awaited->reason || time > awaited->since + LOADING_TIME ||
	       (kill(awaited->pid, 0) && errno == ESRCH) || preflight_check(awaited->path);
}

static bool is_any_loading(const struct preload *preload, uint64_t time)
{
	const struct awaited *awaited;

	TAILQ_FOREACH(awaited, &preload->awaited, link) {
		if (!is_overdue(awaited, time))
			return true;
	}
	return false;
}

bool descendants_linger(struct preload *preload)
{
	uint64_t now = clock_now();

	/*
	 * A process may have started since the last drain. If it was forked, it still maps the
	 * control page. If it has called exec, it has left us a message.
	 */
	preload->has_descendants =
		control_page_is_mapped(&preload->reader.control_page) || preload->pending_count ||
		poll(&(struct pollfd){ preload->listener, POLLIN }, 1, 0) > 0 ||
		heap_first_process(&preload->reader.heap) || is_any_loading(preload, now);
	if (!preload->command_ended)
		preload->command_ended = now;
	return preload->has_descendants && now - preload->command_ended < LINGER_TIME;
}

int descendants_conclude(struct preload *preload, const struct sink *sink)
{
	struct heap_source *heap = &preload->reader.heap;
	uint64_t time = preload->reader.drained;
	struct awaited *awaited, *later;
	bool knows_survivors = heap_first_process(heap) || !TAILQ_EMPTY(&preload->awaited);
	int err = 0;

	for (struct client *client = heap_first_process(heap), *next; client && !err;
	     client = next) {
		next = heap_next_process(client);
		awaited = find_awaited(preload, client->traced.pid);
		if (awaited && is_overdue(awaited, time))
			err = descendants_end_client(preload, client, sink);
	}
	if (!err && preload->command_ended)
		err = heap_account_for_survivors(heap, time, sink);
	TAILQ_FOREACH_SAFE(awaited, &preload->awaited, link, later) {
		if (is_overdue(awaited, time))
			report_untraced(preload, awaited);
		else if (preload->command_ended)
			heap_warn_of_survivors(heap, heap_note_untraced(heap, 0, awaited->path),
					       awaited->path, false);
	}
	/* The survivors that we know of, even those that are left out, account for that sign. */
	if (preload->has_descendants && !knows_survivors &&
	    !log_has_tracing_gaps(heap->options.warnings))
		heap_warn_of_survivors(heap, LEFT_OUT_NONE, "a forked process", false);
	if (atomic_load(&preload->reader.control_page.control->strays))
		descendants_warn(
			preload, "a child process",
			"it could not reach our socket\n  it may be in another network namespace, under seccomp, or out of descriptors");
	return err ? err : heap_conclude_left_out(heap, time, sink);
}
