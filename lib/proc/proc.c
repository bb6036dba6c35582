// SPDX-License-Identifier: GPL-2.0
/* Parses the small files of /proc/PID. */
#include "proc.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "error.h"
#include "util/base.h"
#include "util/hashmap.h"
#include "util/slurp.h"

#define MAX_LISTINGS 32
#define STAT_STATE 3
#define FIRST_PID_NAMESPACE 0xeffffffc /* the kernel's PROC_PID_INIT_INO */
#define PF_EXITING 4

int process_open(pid_t pid, const char *name, int flags)
{
	char path[64];
	int fd;

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	fd = open(path, flags | O_CLOEXEC);
	return fd < 0 ? error_from_errno() : fd;
}

int process_scanf(pid_t pid, const char *name, const char *label, const char *format, ...)
{
	char *text = slurp(AT_FDCWD, NULL, "/proc/%d/%s", pid, name);
	const char *found = text ? strstr(text, label) : NULL;
	va_list arguments;
	int count;

	va_start(arguments, format);
	count = found ? vsscanf(found + strlen(label), format, arguments) : 0;
	va_end(arguments);
	free(text);
	return count;
}

/* Reads the thread's own file. That of a process adds up all of its threads, which is slow. */
static char *read_stat(pid_t tid)
{
	return slurp(AT_FDCWD, NULL, "/proc/%d/task/%d/stat", tid, tid);
}

/*
 * Returns "" if there is no such field. It counts from the end of the name, which may have spaces.
 */
static const char *find_field(const char *stat, int number)
{
	const char *before = stat ? strrchr(stat, ')') : NULL;

	for (int field = STAT_STATE; before && field <= number; field++)
		before = strchr(before + 1, ' ');
	return before ? before + 1 : "";
}

uint64_t thread_stat(pid_t tid, enum stat_field field)
{
	char *stat = read_stat(tid);
	uint64_t value = strtoull(find_field(stat, (int)field), NULL, 10);

	free(stat);
	return value;
}

char thread_state(pid_t tid)
{
	char *stat = read_stat(tid), state = *find_field(stat, STAT_STATE);

	free(stat);
	return state;
}

uint64_t thread_status(pid_t tid, const char *name, int base)
{
	uint64_t value = 0;

	process_scanf(tid, "status", name, base == 16 ? "%" SCNx64 : "%" SCNu64, &value);
	return value;
}

pid_t thread_process(pid_t tid)
{
	return (pid_t)thread_status(tid, "\nTgid:", 10) ?: -1;
}

bool thread_is_ending(pid_t tid)
{
	char *stat = read_stat(tid);
	bool ending = !stat || strtoul(find_field(stat, STAT_FLAGS), NULL, 10) & PF_EXITING;

	free(stat);
	return ending;
}

/*
 * Reads the file only once, since in an exec another thread takes the place of a first one that has
 * ended.
 */
static bool has_ended(pid_t tid, long max_threads)
{
	char *stat = read_stat(tid), state = *find_field(stat, STAT_STATE);
	bool ended = !stat && (errno == ENOENT || errno == ESRCH);

	if (state == 'Z' || state == 'X')
		ended = strtol(find_field(stat, STAT_THREADS), NULL, 10) <= max_threads;
	free(stat);
	return ended;
}

bool thread_has_ended(pid_t tid)
{
	return has_ended(tid, LONG_MAX);
}

bool thread_ignores(pid_t tid, int signal)
{
	uint64_t bit = UINT64_C(1) << (signal - 1);

	if (signal == SIGCHLD || signal == SIGWINCH || signal == SIGURG)
		return !(thread_status(tid, "\nSigCgt:", 16) & bit);
	return thread_status(tid, "\nSigIgn:", 16) & bit;
}

long thread_system_call(pid_t tid)
{
	long number = -1;

	process_scanf(tid, "syscall", "", "%ld", &number);
	return number;
}

pid_t thread_own_id(pid_t tid)
{
	char ids[512] = "";

	process_scanf(tid, "status", "\nNSpid:", "%511[^\n]", ids);
	return (pid_t)strtol(strrchr(ids, '\t') ?: "", NULL, 10);
}

struct task_listing {
	pid_t pid;
	int (*visit)(void *context, pid_t tid);
	void *context;
	struct hashmap visited; /* by tid */
	uint64_t listing; /* a hash of the latest one */
	bool complete;
};

/* The kernel skips live threads if one exits just as it is being listed. */
static int visit_new_threads(struct task_listing *walk, DIR *folder)
{
	uint64_t listing = 0, count = 0;
	const struct dirent *entry;

	rewinddir(folder);
	while ((entry = readdir(folder))) {
		uint64_t tid = strtoull(entry->d_name, NULL, 10);
		int result;

		if (!tid)
			continue;
		listing = hash_mix(listing, tid);
		count++;
		if (hashmap_get(&walk->visited, tid))
			continue;
		if (hashmap_put(&walk->visited, tid, walk))
			return -ENOMEM;
		result = walk->visit(walk->context, (pid_t)tid);
		if (result)
			return result;
	}
	walk->complete = listing == walk->listing && count >= thread_stat(walk->pid, STAT_THREADS);
	walk->listing = listing;
	return 0;
}

int threads_visit(pid_t pid, int (*visit)(void *context, pid_t tid), void *context)
{
	struct task_listing walk = { pid, visit, context };
	char path[32];
	int result = 0;
	DIR *folder;

	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	folder = opendir(path);
	if (!folder)
		return errno == ENOENT ? -ESRCH : error_from_errno();
	for (int i = 0; i < MAX_LISTINGS && !result && !walk.complete; i++)
		result = visit_new_threads(&walk, folder);
	hashmap_clear(&walk.visited, NULL);
	closedir(folder);
	return result;
}

ino_t process_namespace(pid_t pid, const char *kind)
{
	struct stat file;
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/ns/%s", pid, kind);
	return stat(path, &file) ? 0 : file.st_ino;
}

bool process_shares_namespace(pid_t pid, const char *kind)
{
	ino_t theirs = process_namespace(pid, kind);

	return theirs && theirs == process_namespace(getpid(), kind);
}

bool pids_are_the_kernels(void)
{
	return process_namespace(getpid(), "pid") == FIRST_PID_NAMESPACE;
}

bool process_is_killed(pid_t pid)
{
	return thread_status(pid, "\nShdPnd:", 16) & UINT64_C(1) << (SIGKILL - 1) ||
	       process_has_ended(pid);
}

bool process_has_ended(pid_t pid)
{
	return has_ended(pid, 1);
}

static int unless_ending(void *context UNUSED, pid_t tid)
{
	return thread_is_ending(tid) ? 0 : tid;
}

pid_t process_live_thread(pid_t pid)
{
	pid_t tid = thread_is_ending(pid) ? threads_visit(pid, unless_ending, NULL) : pid;

	return tid > 0 ? tid : pid;
}

static char *read_words(pid_t pid, const char *file)
{
	size_t size = 0;
	char *words = slurp(AT_FDCWD, &size, "/proc/%d/%s", pid, file);

	while (size && strchr("\n ", words[size - 1]))
		words[--size] = '\0';
	for (size_t i = 0; i < size; i++)
		words[i] = (char)(words[i] ?: ' ');
	if (size)
		return words;
	free(words);
	return NULL;
}

char *process_name(pid_t pid)
{
	return read_words(pid, "comm");
}

char *process_arguments(pid_t pid)
{
	return read_words(pid, "cmdline");
}

uint64_t process_resident_bytes(pid_t pid)
{
	uint64_t pages = 0;

	process_scanf(pid, "statm", "", "%*u %" SCNu64, &pages);
	if (!pages)
		process_scanf(process_live_thread(pid), "statm", "", "%*u %" SCNu64, &pages);
	return pages * (uint64_t)getpagesize();
}

bool process_read(pid_t pid, uint64_t address, void *bytes, size_t size)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	struct iovec ours = { bytes, size }, theirs = { (void *)(uintptr_t)address, size };

	return process_vm_readv(pid, &ours, 1, &theirs, 1, 0) == (ssize_t)size;
}

bool process_write(pid_t pid, uint64_t address, const void *bytes, size_t size)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	struct iovec ours = { (void *)bytes, size }, theirs = { (void *)(uintptr_t)address, size };

	return process_vm_writev(pid, &ours, 1, &theirs, 1, 0) == (ssize_t)size;
}

pid_t process_parent(pid_t pid)
{
	return (pid_t)thread_status(pid, "\nPPid:", 10);
}

static bool read_program(pid_t pid, char *text, size_t size)
{
	char link[32];

	snprintf(link, sizeof(link), "/proc/%d/exe", pid);
	memset(text, 0, size);
	return readlink(link, text, size - 1) > 0;
}

bool process_program(pid_t pid, char *text, size_t size)
{
	if (read_program(pid, text, size))
		return true;
	snprintf(text, size, "%s", process_label(pid, NULL).text);
	return false;
}

/* Anyone may read the name of a process whose program is closed to us, or that is a zombie. */
struct process_label process_label(pid_t pid, const char *program)
{
	int saved_errno = errno;
	struct process_label label;
	char path[PATH_MAX], *comm = NULL;
	const char *name;

	if (!program && read_program(pid, path, sizeof(path)))
		program = path;
	if (!program)
		comm = process_name(pid);
	name = program ? basename(program) : comm;
	if (!name)
		snprintf(label.text, sizeof(label.text), "process %d", pid);
	else if (!strncmp(name, "process ", strlen("process ")))
		snprintf(label.text, sizeof(label.text), "%.100s", name);
	else
		snprintf(label.text, sizeof(label.text), "process %d (%.100s)", pid, name);
	free(comm);
	errno = saved_errno;
	return label;
}
