// SPDX-License-Identifier: GPL-2.0
/*
 * Looks for what would make it harmful to change a process. What we cannot prove safe counts as
 * harmful.
 */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "inject_internal.h"
#include "proc/memory_room.h"
#include "proc/proc.h"
#include "ptrace/thread_regs.h"
#include "util/base.h"
#include "util/slurp.h"
#include "util/units.h"

#define ANY ANY_ARGUMENT
#define RX (PROT_READ | PROT_EXEC)
#define RW (PROT_READ | PROT_WRITE)
#define SECCOMP_STRICT 1
#define GET_USER_DISPATCH 0x4211
/*
 * At most this much private memory is written to: the agent's cache of unwind rules, its variables
 * and our patches.
 */
#define AGENT_PRIVATE_SIZE (768 * KIB)
#define SAMPLER_PRIVATE_SIZE MIB

/* inject_call.c and agent_mapping.c have the process make these calls. */
static const struct filtered_call setup_calls[] = {
	{ "mmap", SYS_mmap, { 0, INJECT_PAGE, RW, MAP_PRIVATE | MAP_ANONYMOUS, UINT64_MAX } },
	{ "mmap",
	  SYS_mmap,
	  { ANY, ANY, RX, MAP_PRIVATE | MAP_NORESERVE | MAP_FIXED_NOREPLACE, ANY } },
	{ "mmap", SYS_mmap, { ANY, ANY, RX, MAP_PRIVATE | MAP_FIXED_NOREPLACE, ANY, ANY } },
	{ "mmap", SYS_mmap, { ANY, ANY, RW, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, ANY, ANY } },
	{ "mmap", SYS_mmap, { ANY, ANY, RW, MAP_PRIVATE | MAP_FIXED | MAP_ANONYMOUS, UINT64_MAX } },
	{ "mmap", SYS_mmap, { ANY, ANY, RW, MAP_SHARED | MAP_FIXED, ANY } },
	{ "munmap", SYS_munmap, { ANY, ANY, ANY, ANY, ANY, ANY } },
	{ "madvise", SYS_madvise, { ANY, ANY, MADV_WIPEONFORK } },
	{ "madvise", SYS_madvise, { ANY, ANY, MADV_DONTDUMP } },
	{ "socketpair", SYS_socketpair, { AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, ANY } },
	{ "recvmsg", SYS_recvmsg, { ANY, ANY, MSG_DONTWAIT | MSG_CMSG_CLOEXEC } },
	{ "close", SYS_close, { ANY, ANY, ANY, ANY, ANY, ANY } },
	{ "rt_sigprocmask", SYS_rt_sigprocmask, { SIG_SETMASK, ANY, 0, 8, ANY, ANY } },
};

static const struct filtered_call tsc_query = { "prctl", SYS_prctl, { PR_GET_TSC, ANY } };
static const struct filtered_call memory_copy = ABI_COPY_CALL;
static const struct filtered_call page_query = ABI_PAGES_CALL;
static const struct filtered_call socket_loan = { "sendmsg",
						  SYS_sendmsg,
						  { ANY, ANY, MSG_DONTWAIT } };

struct hazard_check {
	struct injection *injection;
	uint64_t passed[16]; /* hashes of filters, which threads nearly always share */
};

static long status_number(const char *status, const char *name)
{
	const char *line = strstr(status, name);

	return line ? strtol(line + strlen(name), NULL, 10) : 0;
}

static const struct filtered_call *forbidden_call(struct hazard_check *check,
						  const struct sock_fprog *filter)
{
	struct allowed_calls *allowed = &check->injection->allowed;
	const struct filtered_call *call =
		seccomp_filter_find_forbidden(filter, setup_calls, ARRAY_SIZE(setup_calls), 0);

	allowed->prctl &= seccomp_filter_allows(filter, &tsc_query);
	allowed->copy &= seccomp_filter_allows(filter, &memory_copy);
	allowed->page_query &= seccomp_filter_allows(filter, &page_query);
	allowed->sendmsg &= seccomp_filter_allows(filter, &socket_loan);
	if (call)
		return call;
	return inject_forbidden_call(filter, ring_reader_flags(&check->injection->inject->reader));
}

static uint64_t filter_count(pid_t pid)
{
	return thread_status(pid, "\nSeccomp_filters:", 10);
}

/* Filters are inherited, and never removed. Returns the oldest ancestor that has all `count`. */
static pid_t origin_of_filters(pid_t pid, uint64_t count)
{
	for (pid_t parent; (parent = process_parent(pid)) && filter_count(parent) == count;)
		pid = parent;
	return pid;
}

/*
 * We make the same calls ourselves, so our own filters allow them. A process has those if it has
 * inherited them from the same ancestor. A container's runtime also gives one profile to its first
 * process and to all that it starts there later, none of which has a parent in the container.
 */
static bool has_only_our_filters(const struct hazard_check *check, const char *status)
{
	uint64_t count = (uint64_t)status_number(status, "\nSeccomp_filters:");
	pid_t ours, theirs;

	if (!count || count != filter_count(getpid()))
		return false;
	if (check->injection->inject->reader.heap.options.command)
		return true;
	ours = origin_of_filters(getpid(), count);
	theirs = origin_of_filters(check->injection->pid, count);
	return ours == theirs || (!process_parent(ours) && !process_parent(theirs) &&
				  process_shares_namespace(theirs, "pid"));
}

static int check_filter(void *context, size_t index, const struct sock_fprog *filter)
{
	struct hazard_check *check = context;
	uint64_t *passed = &check->passed[index % ARRAY_SIZE(check->passed)];
	uint64_t hash = hash_bytes(filter->filter, filter->len * sizeof(*filter->filter), 0);
	const struct filtered_call *forbidden =
		hash == *passed ? NULL : forbidden_call(check, filter);

	if (forbidden)
		return error_set(&check->injection->why, 1,
				 "its seccomp filter may forbid our %s()", forbidden->name);
	*passed = hash;
	return 0;
}

static int check_filters(struct hazard_check *check, pid_t tid)
{
	int result = thread_visit_filters(tid, check_filter, check);

	if (result >= 0)
		return result ? -EPERM : 0;
	return error_set(&check->injection->why, result,
			 "it has a seccomp filter, which we cannot read: %s\n"
			 "  that takes CAP_SYS_ADMIN, and no filter on perf-prof",
			 strerror(-result));
}

static bool has_shadow_stack(const char *status)
{
	const char *features = strstr(status, "\nx86_Thread_features:");

	return features &&
	       memmem(features, strcspn(features + 1, "\n") + 1, "shstk", strlen("shstk"));
}

static int check_thread(void *context, pid_t tid)
{
	struct hazard_check *check = context;
	struct error *why = &check->injection->why;
	char *status = slurp(AT_FDCWD, NULL, "/proc/%d/status", tid);
	long mode = status ? status_number(status, "\nSeccomp:") : 0;
	uint64_t dispatch[4] = { 0 };
	int err = status ? 0 : -ESRCH;

	thread_request(GET_USER_DISPATCH, tid, sizeof(dispatch), (uintptr_t)dispatch);
	if (status && has_shadow_stack(status))
		err = error_set(why, -ENOTSUP, "it has a shadow stack");
	else if (dispatch[0])
		err = error_set(why, -ENOTSUP, "it intercepts its own system calls");
	else if (mode == SECCOMP_STRICT)
		err = error_set(why, -EPERM, "it is in seccomp's strict mode");
	else if (mode && !has_only_our_filters(check, status))
		err = check_filters(check, tid);
	free(status);
	return err;
}

int hazards_check(struct injection *injection)
{
	struct hazard_check check = { injection };

	injection->allowed = (struct allowed_calls){ true, true, true, true };
	return freezer_visit_threads(injection->inject->freezer, injection->pid, check_thread,
				     &check);
}

int64_t unseen_filters(const struct inject *inject, pid_t pid, int memory, uint64_t agent)
{
	int64_t count = (int64_t)filter_count(pid);
	uint32_t seen = 0;

	/* A hook counts a filter before it is set, so this is read second. */
	remote_read(memory, AGENT_FIELD(inject, agent, filters_seen), &seen, sizeof(seen));
	return count - seen;
}

/* The agent's tables are the process's own pages, unlike the rings. */
static int check_cgroup(struct injection *injection)
{
	const struct engine_options *options = &injection->inject->reader.heap.options;
	pid_t tid = injection->layout.tid;
	uint64_t needed = AGENT_PRIVATE_SIZE + RING_PRIVATE_SIZE +
			  (options->sample_interval ? SAMPLER_PRIVATE_SIZE : 0) +
			  thread_stat(tid, STAT_THREADS) * INJECT_PAGE;
	uint64_t left;

	/* In our own cgroup, the run has made sure of far more. */
	if (memory_neighbourhood_of(injection->pid) != MEMORY_APART)
		return 0;
	left = memory_room_of(injection->pid).left;
	if (needed <= left - left / 4)
		return 0;
	return error_set(&injection->why, -ENOSPC,
			 "its cgroup has %s of memory left, and our code may take %s there",
			 units_size((int64_t)left).text, units_size((int64_t)needed).text);
}

/* A process that grows must not meet its limit much sooner for the agent. */
int hazards_check_limits(struct injection *injection)
{
	static const struct {
		const char *limit, *use, *name;
	} limits[] = {
		{ "\nMax address space", "\nVmSize:", "address space" },
		{ "\nMax data size", "\nVmData:", "data" },
	};
	uint64_t size = injection->inject->image.size;
	pid_t tid = injection->layout.tid;
	int err = 0;

	for (size_t i = 0; !injection->layout.has_tables && i < ARRAY_SIZE(limits) && !err; i++) {
		unsigned long limit = 0; /* It stays 0 if there is no limit. */

		process_scanf(tid, "limits", limits[i].limit, "%lu", &limit);
		if (limit && limit < thread_status(tid, limits[i].use, 10) * KIB + 2 * size)
			err = error_set(
				&injection->why, -ENOSPC,
				"we would take %d MB, over half of what its limit on %s leaves",
				(int)(size / MIB), limits[i].name);
	}
	return err ? err : check_cgroup(injection);
}

const char *hazard_of_exec(pid_t tid, int folder, const char *path)
{
	char full[PATH_MAX + 64];
	struct stat file;

	/* An exec keeps its privileges under a ptracer that has them all. */
	if (!geteuid() || thread_status(tid, "\nNoNewPrivs:", 10))
		return NULL;
	if (*path == '/')
		snprintf(full, sizeof(full), "/proc/%d/root%s", tid, path);
	else if (folder == AT_FDCWD)
		snprintf(full, sizeof(full), "/proc/%d/cwd/%s", tid, path);
	else
		snprintf(full, sizeof(full), "/proc/%d/fd/%d%s%s", tid, folder, *path ? "/" : "",
			 path);
	if (stat(full, &file))
		return NULL;
	if ((file.st_mode & S_ISUID && file.st_uid != geteuid()) ||
	    (file.st_mode & S_ISGID && file.st_gid != getegid()) ||
	    getxattr(full, "security.capability", NULL, 0) > 0)
		return "gains privileges as it starts, and would not under ptrace";
	return NULL;
}
