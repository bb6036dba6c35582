// SPDX-License-Identifier: GPL-2.0
/*
 * Finds out whether a program that is about to run can take the library. The tracer cannot tell us:
 * it may have gone, and it may see other files under these names.
 *
 * A child of clone() may have a tiny stack, so the buffers are mapped.
 */
#include "exec_check.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "abi/known_files.h"
#include "agent/connection.h"
#include "agent/raw_syscall.h"
#include "elf/program_check.h"

#define PRELOAD_IS "LD_PRELOAD="
#define SEPARATORS ": "

struct check_buffers {
	struct program_reader reader;
	char path[PATH_MAX + sizeof("/proc/self/fd/2147483647/")];
};

static bool is_variable(const char *entry, const char *name_is)
{
	return !strncmp(entry, name_is, strlen(name_is));
}

/* Returns the value of the first variable with this name, or NULL. */
static const char *value_of(char *const *environment, const char *name_is)
{
	for (; environment && *environment; environment++) {
		if (is_variable(*environment, name_is))
			return *environment + strlen(name_is);
	}
	return NULL;
}

/* Returns our entry in a list of libraries, or NULL. */
static const char *find_ourselves(const char *list, size_t *length)
{
	const char *name = list ? strstr(list, ABI_LIBRARY) : NULL, *start = name;

	if (!name)
		return NULL;
	while (start > list && !strchr(SEPARATORS, start[-1]))
		start--;
	*length = (size_t)(name - start) + strlen(ABI_LIBRARY);
	return start;
}

size_t environment_size(char *const *environment)
{
	size_t size = sizeof(*environment);

	for (; environment && *environment; environment++)
		size += sizeof(*environment) +
			(is_variable(*environment, PRELOAD_IS) ? strlen(*environment) + 1 : 0);
	return size;
}

/*
 * Copies the LD_PRELOAD entry to *room without our library, and advances *room. Returns NULL if the
 * list has nothing else.
 */
static char *preload_without_us(char *entry, char **room)
{
	char *copy = *room;
	size_t length;
	const char *start = find_ourselves(entry + strlen(PRELOAD_IS), &length), *rest;

	if (!start)
		return entry;
	rest = start + length + strspn(start + length, SEPARATORS);
	if (!*rest && start == entry + strlen(PRELOAD_IS))
		return NULL;
	*room = stpcpy(mempcpy(copy, entry, (size_t)(start - entry) - !*rest), rest) + 1;
	return copy;
}

char *const *environment_without_us(char *const *environment, void *room)
{
	char **copy = room, **end = copy, *text;
	size_t count = 0;

	while (environment && environment[count])
		count++;
	text = (char *)(copy + count + 1);
	for (size_t i = 0; i < count; i++) {
		char *entry = environment[i];

		if (is_variable(entry, PRELOAD_IS))
			entry = preload_without_us(entry, &text);
		if (entry && !is_variable(entry, ABI_VARIABLE "="))
			*end++ = entry;
	}
	*end = NULL;
	return copy;
}

static bool is_regular(const char *path)
{
	struct stat file = { 0 };

	return !raw_syscall(SYS_newfstatat, AT_FDCWD, path, &file) && S_ISREG(file.st_mode);
}

static int open_file(const char *path)
{
	if (!is_regular(path))
		return -1;
	return (int)raw_syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
}

static long read_file(int fd, void *bytes, size_t size, uint64_t offset)
{
	return raw_syscall(SYS_pread64, fd, bytes, size, offset);
}

static int close_file(int fd)
{
	return (int)raw_syscall(SYS_close, fd);
}

static bool is_runnable(const char *path)
{
	return is_regular(path) && !raw_syscall(SYS_faccessat, AT_FDCWD, path, X_OK);
}

static const char *path_of(const struct launch *launch, char *path)
{
	char digits[sizeof("2147483647")] = "", *first = digits + sizeof(digits) - 1;
	int folder = launch->folder;

	if (launch->searches && !strchr(launch->path, '/')) {
		const char *folders = value_of(environ, "PATH=");

		return program_search(folders, launch->path, path, is_runnable) ? path : "";
	}
	if (folder < 0 || launch->path[0] == '/' || strlen(launch->path) >= PATH_MAX)
		return launch->path;
	do
		*--first = (char)('0' + folder % 10);
	while (folder /= 10);
	stpcpy(stpcpy(stpcpy(stpcpy(path, "/proc/self/fd/"), first), launch->path[0] ? "/" : ""),
	       launch->path);
	return path;
}

static enum abi_obstacle check_files(const struct launch *launch, const char *library,
				     size_t length, struct check_buffers *buffers)
{
	enum abi_obstacle obstacle = ABI_NO_OBSTACLE;

	buffers->reader.open = open_file;
	buffers->reader.read = read_file;
	buffers->reader.close = close_file;
	if (launch->path)
		obstacle = program_check(&buffers->reader, path_of(launch, buffers->path));
	if (obstacle_is_harmful(obstacle) || library[0] != '/' || length >= PATH_MAX)
		return obstacle;
	*(char *)mempcpy(buffers->path, library, length) = '\0';
	if (raw_syscall(SYS_faccessat, AT_FDCWD, buffers->path, R_OK))
		return ABI_LIBRARY_UNREADABLE;
	return obstacle;
}

enum abi_obstacle launch_check(const struct launch *launch)
{
	const char *list = value_of(launch->environment, PRELOAD_IS), *library;
	enum abi_obstacle obstacle = ABI_NO_OBSTACLE;
	size_t length;
	long buffers;

	library = find_ourselves(list, &length);
	if (!library)
		return ABI_ENVIRONMENT_CLEARED;
	if (connection_forbidden)
		return ABI_FILTERED;
	if (file_list_has_trait(list, FILE_IS_SANITIZER))
		return ABI_SANITIZER;
	buffers = raw_syscall(SYS_mmap, NULL, sizeof(struct check_buffers), PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS, -1);
	if (buffers > 0) {
		obstacle = check_files(launch, library, length, (void *)buffers);
		raw_syscall(SYS_munmap, buffers, sizeof(struct check_buffers));
	}
	if (!obstacle && !value_of(launch->environment, ABI_VARIABLE "="))
		return ABI_ENVIRONMENT_CLEARED;
	return obstacle;
}

bool launch_announce(const struct launch *launch, enum abi_topic topic, int other,
		     enum abi_obstacle obstacle, const char *name)
{
	const char *path = "";
	long buffers = 0;
	bool told;

	if (obstacle && launch->searches && !connection_forbidden)
		buffers = raw_syscall(SYS_mmap, NULL, sizeof(struct check_buffers),
				      PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	if (buffers > 0)
		path = path_of(launch, ((struct check_buffers *)buffers)->path);
	told = connection_notify(topic, other, obstacle, *path ? path : name);
	if (buffers > 0)
		raw_syscall(SYS_munmap, buffers, sizeof(struct check_buffers));
	return told;
}
