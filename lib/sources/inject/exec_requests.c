// SPDX-License-Identifier: GPL-2.0
/*
 * Serves the requests in the control page: of a forked process for its rings, of a thread to be
 * followed through an exec, and of a process to be left alone. Any target can write there, so a
 * request proves nothing by itself.
 */
#include <dirent.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "inject_internal.h"
#include "proc/proc.h"
#include "ptrace/thread_regs.h"

static bool is_sender(struct inject *inject, const struct inject_request *request, pid_t pid)
{
	uint32_t proof = 0;

	return pid > 0 && thread_own_id(pid) == request->pid && layout_is_ours(inject, pid) &&
	       process_read(process_live_thread(pid), request->proof, &proof, sizeof(proof)) &&
	       proof == request->state;
}

/* A sender in another pid namespace has to be looked for, and is most likely among the newest. */
static pid_t find_sender(struct inject *inject, const struct inject_request *request)
{
	struct dirent **names;
	pid_t found = 0;

	if (is_sender(inject, request, request->pid))
		return request->pid;
	for (int count = scandir("/proc", &names, NULL, versionsort), i = count - 1; i >= 0; i--) {
		pid_t pid = atoi(names[i]->d_name);

		if (!found && is_sender(inject, request, pid))
			found = pid;
		free(names[i]);
		if (!i)
			free(names);
	}
	return found;
}

static int match_thread(void *context, pid_t tid)
{
	return thread_own_id(tid) == *(const pid_t *)context ? tid : 0;
}

int warn_untraced(struct inject *inject, pid_t pid, int failure, const struct error *why)
{
	struct heap_source *heap = &inject->reader.heap;
	char name[PATH_MAX];

	if (!failure || failure == -ENOMEM)
		return failure;
	if (failure == -ESRCH || process_has_ended(pid))
		return 0;
	process_program(pid, name, sizeof(name));
	heap_warn_about(heap, (struct blame){ heap_note_untraced(heap, pid, name), pid },
			MISSING_PROCESS, "%s is not traced in full: %s%s", name, why->text,
			strchr(why->text, '\n') ? "" : "\n" INJECT_ADVICE);
	return 0;
}

static bool is_withdrawn(const void *context)
{
	const _Atomic uint32_t *state = context;

	return state && inject_step_of(atomic_load(state)) != STEP_FOLLOWED;
}

int exec_follow(struct inject *inject, pid_t pid, const _Atomic uint32_t *state)
{
	struct error why = { .text = "its exec could not be followed" };
	int err;

	set_holding(inject, true);
	err = freezer_freeze_after_exec(inject->freezer, pid, is_withdrawn, (const void *)state);
	if (!err) {
		CLIENT_FOREACH(client, &inject->reader) {
			client->replaced |= client->traced.pid == pid && !client->exited;
			client->exited |= client->traced.pid == pid;
		}
		set_holding(inject, true);
		err = injection_attach(inject, pid, true, &why);
	}
	/* The program may be gone in a moment. */
	err = err == -ECANCELED ? 0 : warn_untraced(inject, pid, err, &why);
	freezer_thaw(inject->freezer, pid);
	set_holding(inject, false);
	return err;
}

static bool advance(struct inject_request *shared, uint32_t from, enum inject_step step)
{
	bool is_done =
		atomic_compare_exchange_strong(&shared->state, &from, inject_at_step(from, step));

	futex_wake_all(&shared->state);
	return is_done;
}

static pid_t thread_of(pid_t pid, const struct inject_request *request)
{
	pid_t wanted = request->tid;

	return wanted == request->pid ? pid : threads_visit(pid, match_thread, &wanted);
}

/* The process goes on to lock its memory whatever comes of this. */
static void serve_detach(struct inject *inject, pid_t pid, const struct inject_request *request)
{
	struct detachment how = { RUNNING_PATIENCE, .requester = thread_of(pid, request) };
	struct error why;

	note_progress(inject);
	if (injection_detach(inject, pid, &how, &why))
		return;
	INJECTED_FOREACH(process, inject) {
		if (process->client.traced.pid != pid)
			continue;
		process->hides_frees = true;
		heap_warn_about(
			&inject->reader.heap, blame_on(&process->client.traced), MISSING_DETACHED,
			"%s is no longer traced: it locks all of its memory, and would lock ours\n"
			"  attach once it has done so",
			process->client.traced.program);
	}
}

static int serve_exec(struct inject *inject, pid_t pid, struct inject_request *shared,
		      const struct inject_request *request)
{
	pid_t tid = thread_of(pid, request);
	char path[PATH_MAX] = "";
	const char *hazard;
	struct error why;
	int err;

	if (tid <= 0)
		return 0;
	if (id_list_include(&inject->unreaped, pid))
		return -ENOMEM;
	/* A read that meets an unmapped page still gives what comes before it. */
	process_read(tid, request->path, path, sizeof(path) - 1);
	hazard = hazard_of_exec(tid, request->folder, path);
	if (hazard) {
		heap_warn_about(
			&inject->reader.heap,
			(struct blame){ heap_note_untraced(&inject->reader.heap, 0, path), pid },
			MISSING_PROCESS, "%s is not traced: it %s\n  run perf-prof as root", path,
			hazard);
		return 0;
	}
	err = freezer_follow_exec(inject->freezer, pid, tid);
	if (err)
		return warn_untraced(inject, pid, thread_explain_refusal(tid, err, &why), &why);
	advance(shared, request->state, STEP_FOLLOWED);
	err = exec_follow(inject, pid, &shared->state);
	advance(shared, inject_at_step(request->state, STEP_FOLLOWED), STEP_FREE);
	return err;
}

static int serve(struct inject *inject, struct inject_request *shared, uint32_t state)
{
	struct inject_request request;
	struct error why;
	pid_t pid;
	int err = 0;

	memcpy(&request, shared, sizeof(request));
	request.state = state;
	pid = find_sender(inject, &request);
	if (pid && is_followed_by_scan(pid))
		heap_warn_about(&inject->reader.heap, (struct blame){ LEFT_OUT_NONE, pid },
				MISSING_PROCESS,
				"%s is not traced in full: it calls %s while it exits",
				process_label(pid, NULL).text,
				request.topic == REQUEST_EXEC ? "exec" : "mlockall()");
	else if (pid && is_held_by_scan(pid))
		return 0;
	else if (!pid && !process_has_ended(request.pid) && atomic_load(&shared->state) == state)
		heap_warn(&inject->reader.heap, MISSING_PROCESS,
			  "a new process is not traced: it has changed user or is not dumpable\n"
			  "  run perf-prof as root");
	else if (pid && request.topic == REQUEST_EXEC)
		err = serve_exec(inject, pid, shared, &request);
	else if (pid && request.topic == REQUEST_DETACH)
		serve_detach(inject, pid, &request);
	else if (pid)
		err = warn_untraced(inject, pid, injection_attach(inject, pid, false, &why), &why);
	advance(shared, state, STEP_FREE);
	note_progress(inject);
	return err;
}

int requests_serve(struct inject *inject)
{
	int result = 0, err;

	for (size_t i = 0; i < INJECT_REQUESTS && result >= 0; i++) {
		struct inject_request *shared = &inject->control->requests[i];
		uint32_t state = atomic_load(&shared->state); /* pairs with the store in ask() */

		if (inject_step_of(state) != STEP_POSTED)
			continue;
		err = serve(inject, shared, state);
		result = err ? err : 1;
	}
	return result;
}
