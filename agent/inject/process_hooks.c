// SPDX-License-Identifier: GPL-2.0
/*
 * The hooks on what changes a process: the loader, fork, exec, exit, seccomp and mlockall. They may
 * run before there is a thread pointer, or in a child of vfork(), so none uses the thread's slot.
 */
#include <fcntl.h>
#include <linux/seccomp.h>

#include "agent/connection.h"
#include "agent/traced_calls.h"
#include "injected.h"

static uintptr_t call_patched(const struct saved_registers *saved)
{
	const uintptr_t *given = saved->arguments;

	return ((any_fn *)(uintptr_t)saved->thunk->trampoline)(given[0], given[1], given[2],
							       given[3], given[4], given[5]);
}

/* The child asks at once, so that the tracer knows of it even if it outlives the run in silence. */
static const void *hook_fork(struct saved_registers *saved)
{
	atomic_fetch_add(&inject_shared.control.forks, 1);
	saved->result = call_patched(saved);
	if (!(int)saved->result)
		connection_area();
	if ((int)saved->result <= 0)
		atomic_fetch_sub(&inject_shared.control.forks, 1);
	return hook_return;
}

static const void *hook_exec(struct saved_registers *saved, uintptr_t folder, uintptr_t path)
{
	uint32_t state = 0;
	struct inject_request *request = request_exec((int)folder, path, &state);

	saved->result = call_patched(saved);
	if (request)
		request_withdraw(request, state);
	return hook_return;
}

/* libseccomp learns what the kernel offers by passing it bad filters. */
static bool is_valid(const struct sock_fprog *filter)
{
	if (!is_mapped((uintptr_t)filter) || !is_mapped((uintptr_t)&filter->filter) ||
	    !filter->len || filter->len > BPF_MAXINSNS)
		return false;
	for (size_t i = 0; i < filter->len; i += INJECT_PAGE / sizeof(*filter->filter)) {
		if (!is_mapped((uintptr_t)&filter->filter[i]))
			return false;
	}
	return is_mapped((uintptr_t)&filter->filter[filter->len - 1]);
}

/* Call this before the program confines itself, while we may still make system calls. */
static void heed_seccomp(bool is_strict, const struct sock_fprog *filter)
{
	if (!is_strict && !is_valid(filter))
		return;
	atomic_fetch_add(&inject_agent.filters_seen, 1);
	forgo_forbidden_calls(is_strict ? NULL : filter);
	if (is_strict || inject_forbidden_call(filter, control->flags)) {
		record_blind_spot(ABI_SANDBOXED);
		agent_disarm();
	}
}

static void heed_prctl(const uintptr_t *given)
{
	if ((int)given[0] == PR_SET_SECCOMP)
		heed_seccomp(given[1] == SECCOMP_MODE_STRICT, (const void *)given[2]);
	if ((int)given[0] == PR_SET_TSC && given[1] == PR_TSC_SIGSEGV) {
		inject_agent.cycles_forbidden = true;
		cycles_forbidden = true;
	}
}

/* Serves a system call, whether syscall() makes it or the function of its name. */
static const void *hook_syscall(struct saved_registers *saved, uintptr_t number,
				const uintptr_t *given)
{
	switch (number) {
	case SYS_execve:
		return hook_exec(saved, (uintptr_t)AT_FDCWD, given[0]);
	case SYS_execveat:
		return hook_exec(saved, given[0], given[1]);
	case SYS_exit_group:
		scrub_stack();
		wait_at_exit(ABI_EXIT_ENDS);
		break;
	case SYS_mlockall:
		/* Our memory would take the process over its limit, or else become resident. */
		if (given[0] & MCL_CURRENT)
			request_detach();
		break;
	case SYS_prctl:
		heed_prctl(given);
		break;
	case SYS_seccomp:
		if ((int)given[0] == SECCOMP_SET_MODE_FILTER)
			heed_seccomp(false, (const void *)given[2]);
		else if ((int)given[0] == SECCOMP_SET_MODE_STRICT && !(int)given[1])
			heed_seccomp(true, NULL);
		break;
	default:
		break;
	}
	return saved->thunk->trampoline;
}

const void *hook_process(struct saved_registers *saved)
{
	static const uint16_t system_calls[] = {
		[PATCHED_EXECVE] = SYS_execve,	 [PATCHED_EXECVEAT] = SYS_execveat,
		[PATCHED_EXIT] = SYS_exit_group, [PATCHED_MLOCKALL] = SYS_mlockall,
		[PATCHED_PRCTL] = SYS_prctl,
	};
	const uintptr_t *given = saved->arguments;

	switch (saved->thunk->role) {
	case PATCHED_FORK:
		return hook_fork(saved);
	case PATCHED_FEXECVE:
		return hook_exec(saved, given[0], 0);
	case PATCHED_SYSCALL:
		return hook_syscall(saved, given[0], given + 1);
	case PATCHED_LOADER:
		modules_follow_loader();
		break;
	case PATCHED_EXIT_HANDLERS:
		wait_at_exit(ABI_EXIT_BEGINS);
		break;
	default:
		return hook_syscall(saved, system_calls[saved->thunk->role], given);
	}
	return saved->thunk->trampoline;
}
