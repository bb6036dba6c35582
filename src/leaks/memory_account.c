// SPDX-License-Identifier: GPL-2.0
/*
 * The account is the latest measurement of all running targets, less the first measurement of
 * those that are older than the run. When none runs any more, the last account stands.
 */
#include "memory_account.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proc/proc.h"
#include "resident.h"
#include "util/array.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/hash.h"

/* The period is the time so far divided by this, so that a short run shows a trend too. */
#define PERIOD_PARTS 24
#define MIN_PERIOD (50 * MILLISECOND)
#define MAX_PERIOD SECOND
/* In a long run, the period is the time so far divided by this, up to LONG_PERIOD. */
#define LONG_PERIOD_PARTS 120
#define LONG_PERIOD (10 * SECOND)
/* Processes whose resident size stays the same are measured only this often. */
#define UNCHANGED_PERIOD (5 * MINUTE)
/* Reading smaps walks the target's page tables, so it takes at most this part of the time. */
#define REST_FACTOR 50
#define MAX_NEW_PROCESSES 4096

struct measured_process {
	pid_t pid;
	uint64_t started; /* in ticks since boot; 0 until it has been measured */
};

/* A measurement belongs to the worker while it is `busy`. */
struct measurement {
	struct measured_process *processes;
	size_t count, capacity;
	uint64_t own_start;
	int64_t first[MEMORY_PARTS], latest[MEMORY_PARTS];
	int64_t first_reserved, latest_reserved;
	uint64_t block;
	bool allocator_reserves, uses_break; /* as far as any measurement has shown */
	bool has_first;
	uint64_t cost;
	atomic_bool busy;
};

struct memory_account {
	struct run *run;
	pid_t added[MAX_NEW_PROCESSES]; /* since the last measurement; the latest, if more came */
	size_t added_count;
	struct measurement measurement;
	int64_t traced; /* the traced bytes at the time when the measurement was asked for */
	int64_t told[MEMORY_PARTS];
	uint64_t next;
	uint64_t measured; /* when the last measurement was asked for */
	uint64_t sizes; /* a hash of the resident sizes and the traced bytes at that time */
	bool pending;
	bool is_stale; /* the measurement is of processes that a restart has taken back */
};

struct memory_account *memory_account_new(struct run *run)
{
	struct memory_account *account = calloc(1, sizeof(*account));

	if (!account)
		return NULL;
	account->run = run;
	account->measurement.own_start = thread_stat(getpid(), STAT_START_TIME);
	return account;
}

void memory_account_free(struct memory_account *account)
{
	if (account)
		free(account->measurement.processes);
	free(account);
}

void memory_account_add_process(struct memory_account *account, pid_t pid)
{
	account->added[account->added_count++ % MAX_NEW_PROCESSES] = pid;
}

void memory_account_restart(struct memory_account *account)
{
	account->added_count = 0;
	account->pending = false;
	account->is_stale = true;
	memset(account->told, 0, sizeof(account->told));
}

static void forget_measurement(struct memory_account *account)
{
	struct measurement *measurement = &account->measurement;

	*measurement = (struct measurement){ .processes = measurement->processes,
					     .capacity = measurement->capacity,
					     .own_start = measurement->own_start };
	account->is_stale = false;
}

/* Returns false if the process is gone, even if another has its pid. */
static bool measure_process(struct measurement *measurement, struct measured_process *process,
			    bool launched)
{
	uint64_t started = thread_stat(process->pid, STAT_START_TIME);
	bool is_older = !launched && started <= measurement->own_start;
	struct resident_size size;

	if ((process->started && process->started != started) ||
	    !resident_read(process->pid, measurement->count > 1, measurement->block, &size))
		return false;
	for (enum memory_part part = 0; part < MEMORY_PARTS; part++) {
		/* The code that a new program loads as it starts is no growth. */
		bool old = is_older || (part == MEMORY_FILES && !measurement->has_first);

		measurement->latest[part] += size.parts[part];
		measurement->first[part] += !process->started && old ? size.parts[part] : 0;
	}
	measurement->latest_reserved += size.reserved;
	measurement->first_reserved += !process->started && is_older ? size.reserved : 0;
	measurement->allocator_reserves |= size.reserved_has_block;
	measurement->uses_break |= size.uses_break;
	process->started = started;
	return true;
}

static int measure(void *data, struct error *error UNUSED)
{
	struct memory_account *account = data;
	struct measurement *measurement = &account->measurement;
	uint64_t began = clock_read(CLOCK_THREAD_CPUTIME_ID);
	size_t kept = 0;

	memset(measurement->latest, 0, sizeof(measurement->latest));
	measurement->latest_reserved = 0;
	for (size_t i = 0; i < measurement->count; i++) {
		if (measure_process(measurement, &measurement->processes[i],
				    account->run->command != NULL))
			measurement->processes[kept++] = measurement->processes[i];
	}
	measurement->count = kept;
	measurement->has_first |= kept > 0;
	measurement->cost = clock_read(CLOCK_THREAD_CPUTIME_ID) - began;
	/* Pairs with the load in memory_account_update(). */
	atomic_store(&measurement->busy, false);
	return 0;
}

static int64_t traced_bytes(const struct memory_account *account)
{
	struct live_stats stats = account->run->live->stats(account->run->live);

	return stats.heap_gain.bytes + stats.live[SPACE_MMAP].bytes - stats.ended[SPACE_MMAP].bytes;
}

/* The kernel keeps a count of the resident size, which costs far less to read than smaps. */
static bool has_changed(struct memory_account *account, uint64_t now)
{
	const struct measurement *measurement = &account->measurement;
	uint64_t before = account->sizes;

	account->sizes = (uint64_t)traced_bytes(account);
	for (size_t i = 0; i < measurement->count; i++)
		account->sizes = hash_mix(account->sizes,
					  process_resident_bytes(measurement->processes[i].pid));
	return account->sizes != before || account->added_count ||
	       now >= account->measured + UNCHANGED_PERIOD;
}

static uint64_t period_after(uint64_t elapsed)
{
	uint64_t usual = MIN(MAX(elapsed / PERIOD_PARTS, MIN_PERIOD), MAX_PERIOD);

	return MAX(usual, MIN(elapsed / LONG_PERIOD_PARTS, LONG_PERIOD));
}

static int prepare(struct memory_account *account, uint64_t block)
{
	struct measurement *measurement = &account->measurement;

	for (size_t i = 0; i < MIN(account->added_count, MAX_NEW_PROCESSES); i++) {
		size_t known = 0;

		while (known < measurement->count &&
		       measurement->processes[known].pid != account->added[i])
			known++;
		if (known < measurement->count)
			continue;
		if (ARRAY_RESERVE(measurement->processes, measurement->capacity, known + 1))
			return -ENOMEM;
		measurement->processes[measurement->count++] =
			(struct measured_process){ account->added[i] };
	}
	account->added_count = 0;
	account->traced = traced_bytes(account);
	measurement->block = block;
	account->pending = true;
	return 0;
}

/* A block may be untouched, or take memory that was free, so it explains no more than has grown. */
static void explain_by_traced(int64_t parts[MEMORY_PARTS], int64_t traced)
{
	for (enum memory_part part = MEMORY_ALLOCATOR; part <= MEMORY_ANONYMOUS; part++) {
		int64_t explained = MAX(0, MIN(parts[part], traced - parts[MEMORY_TRACED]));

		parts[part] -= explained;
		parts[MEMORY_TRACED] += explained;
	}
}

static int deliver(struct memory_account *account, uint64_t now)
{
	const struct measurement *measurement = &account->measurement;
	int64_t parts[MEMORY_PARTS] = { 0 };
	enum memory_part reserved_part =
		measurement->allocator_reserves || !measurement->uses_break ? MEMORY_ALLOCATOR :
									      MEMORY_ANONYMOUS;
	int err = 0;

	account->pending = false;
	if (!measurement->count)
		return 0;
	for (enum memory_part part = MEMORY_ALLOCATOR; part < MEMORY_PARTS; part++) {
		parts[part] = measurement->latest[part] - measurement->first[part];
		if (!account->run->command && part != MEMORY_STACK_MAPPINGS)
			parts[MEMORY_BEFORE] += measurement->first[part];
	}
	parts[reserved_part] += measurement->latest_reserved - measurement->first_reserved;
	parts[MEMORY_BEFORE] += measurement->first_reserved;
	explain_by_traced(parts, account->traced);
	for (enum memory_part part = 0; !err && part < MEMORY_PARTS; part++) {
		struct event event = { .time = now,
				       .kind = EVENT_MEMORY,
				       .memory = { part, parts[part] } };

		if (parts[part] != account->told[part])
			err = run_take(account->run, &event);
		account->told[part] = parts[part];
	}
	return err;
}

int memory_account_update(struct memory_account *account, uint64_t block, uint64_t now)
{
	struct measurement *measurement = &account->measurement;
	struct run *run = account->run;
	uint64_t period = period_after(now - run->source->origin.started);

	if (run->stopped)
		worker_wait(run->worker);
	/* The worker may be stuck on a pipe, and then the account goes without this update. */
	if (atomic_load(&measurement->busy))
		return 0;
	if (account->is_stale)
		forget_measurement(account);
	if (account->pending && deliver(account, now))
		return -ENOMEM;
	if (run->stopped) {
		if (prepare(account, block))
			return -ENOMEM;
		measure(account, NULL);
		return deliver(account, now);
	}
	if (now < account->next + REST_FACTOR * measurement->cost ||
	    !(account->added_count + measurement->count))
		return 0;
	account->next = now + period;
	if (!run->command && !has_changed(account, now))
		return 0;
	account->measured = now;
	/* The source may be dozing, although the memory grows in a way that it does not see. */
	run->next_tick = MIN(run->next_tick, account->next + REST_FACTOR * measurement->cost);
	atomic_store(&measurement->busy, true);
	return prepare(account, block) ? -ENOMEM : worker_submit(run->worker, measure, account);
}
