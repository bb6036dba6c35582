// SPDX-License-Identifier: GPL-2.0
/*
 * Implements connection.h for the injected agent. Every wait ends if the tracer dies, or makes no
 * progress.
 */
#include <fcntl.h>

#include "agent/connection.h"
#include "agent/raw_syscall.h"
#include "injected.h"
#include "util/clock.h"

#define WAIT_STEP (20 * MILLISECOND)
#define NEXT_USE 0x100

_Static_assert(sizeof(struct attachment) <= sizeof(inject_shared.process.attachment), "it fits");

_Atomic bool tracing_over;
struct attachment *attachment = (struct attachment *)inject_shared.process.attachment;
struct abi_control *control = &inject_shared.control.common;

void agent_disarm(void)
{
	inject_agent.armed = false;
	tracing_over = true;
}

/* A tracer that was killed has not freed the pages of the rings. */
static bool tracer_gone(void)
{
	if (!(atomic_load(&control->tracer) & FUTEX_OWNER_DIED))
		return tracing_over;
	if (!tracing_over && inject_shared.process.has_rings)
		raw_syscall(SYS_madvise, inject_shared.area.data, sizeof(inject_shared.area.data),
			    MADV_REMOVE);
	agent_disarm();
	return true;
}

static bool tracer_stalled(void)
{
	static _Atomic uint64_t seen_at;
	static _Atomic uint32_t seen;
	uint32_t progress = atomic_load(&inject_shared.control.progress);
	struct timespec time = { 0 };
	uint64_t now;

	/* In the vdso, the tracer could not tell that this thread is about to use the rings. */
	raw_syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &time);
	now = (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
	if (seen == progress && seen_at)
		return now > seen_at + inject_shared.control.patience;
	seen_at = now;
	seen = progress;
	return false;
}

bool connection_await(_Atomic uint32_t *futex, uint32_t value)
{
	struct timespec step = clock_timespec(WAIT_STEP);

	if (tracer_gone() || tracer_stalled())
		return false;
	connection_wake();
	raw_syscall(SYS_futex, futex, FUTEX_WAIT, value, &step);
	return true;
}

static struct inject_request *claim(uint32_t *state)
{
	struct inject_request *requests = inject_shared.control.requests;

	do {
		for (struct inject_request *each = requests; each < requests + INJECT_REQUESTS;
		     each++) {
			uint32_t old = atomic_load(&each->state);

			*state = inject_at_step(old + NEXT_USE, STEP_CLAIMED);
			if (inject_step_of(old) == STEP_FREE &&
			    atomic_compare_exchange_strong(&each->state, &old, *state))
				return each;
		}
	} while (connection_await(&requests->state, atomic_load(&requests->state)));
	return NULL;
}

void request_withdraw(struct inject_request *request, uint32_t state)
{
	atomic_compare_exchange_strong(&request->state, &state, inject_at_step(state, STEP_FREE));
}

/* Returns the request if the tracer has left it at STEP_FOLLOWED. */
static struct inject_request *ask(enum inject_topic topic, int folder, uintptr_t path,
				  uint32_t *state)
{
	struct inject_request *request = tracer_gone() ? NULL : claim(state);
	volatile uint32_t posted = inject_at_step(*state, STEP_POSTED);
	uint32_t expected = posted;

	if (!request) {
		atomic_fetch_add(&control->strays, 1);
		return NULL;
	}
	request->topic = topic;
	request->pid = (int32_t)raw_syscall(SYS_getpid);
	request->tid = (int32_t)raw_syscall(SYS_gettid);
	request->proof = (uintptr_t)&posted;
	request->path = path;
	request->folder = folder;
	atomic_store(&request->state,
		     posted); /* pairs with the load in the tracer's requests_serve() */
	while (atomic_load(&request->state) == posted && connection_await(&request->state, posted))
		;
	if (atomic_compare_exchange_strong(&request->state, &expected,
					   inject_at_step(posted, STEP_FREE)))
		atomic_fetch_add(&control->strays, 1);
	*state = inject_at_step(posted, STEP_FOLLOWED);
	return expected == *state ? request : NULL;
}

struct inject_request *request_exec(int folder, uintptr_t path, uint32_t *state)
{
	return ask(REQUEST_EXEC, folder, path, state);
}

void request_detach(void)
{
	uint32_t state = 0;

	ask(REQUEST_DETACH, AT_FDCWD, 0, &state);
}

/* Several threads may be here at once, and all come to the same result. */
struct abi_area *connection_attach(void)
{
	const volatile uint64_t *has_rings = &inject_shared.process.has_rings;
	uint32_t state = 0;

	if (tracer_gone() || !is_armed())
		return NULL;
	if (!*has_rings)
		ask(REQUEST_RINGS, AT_FDCWD, 0, &state);
	if (!*has_rings) {
		agent_disarm();
		return NULL;
	}
	sampling = control->sample_interval != 0;
	cycles_forbidden = inject_agent.cycles_forbidden;
	attachment->pid = raw_syscall(SYS_getpid);
	atomic_store(&attachment->area, &inject_shared.area);
	return &inject_shared.area;
}
