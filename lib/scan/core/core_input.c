// SPDX-License-Identifier: GPL-2.0
/*
 * A core is read at random, and may be far larger than RAM. So one that is packed, or comes through
 * a pipe, is first copied to a temporary file, which is sparse, private and has no name.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "codec/decompress.h"
#include "core_dump.h"
#include "util/base.h"
#include "util/clock.h"

#define COPY_SIZE (256 * KIB)

/* /tmp is often a small tmpfs. */
static const char *temporary_folder(void)
{
	const char *chosen = getenv("TMPDIR");

	if (chosen && *chosen)
		return chosen;
	return access("/var/tmp", W_OK | X_OK) ? "/tmp" : "/var/tmp";
}

static int open_temporary(const char *folder)
{
	char path[PATH_MAX];
	int fd = open(folder, O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, 0600);

	if (fd >= 0)
		return fd;
	/* Not every file system has O_TMPFILE. */
	snprintf(path, sizeof(path), "%s/perf-prof-XXXXXX", folder);
	fd = mkostemp(path, O_CLOEXEC);
	if (fd < 0)
		return error_from_errno();
	unlink(path);
	return fd;
}

static int write_all(int fd, uint64_t offset, const char *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t length = pwrite(fd, bytes + done, size - done, (off_t)(offset + done));

		if (length <= 0)
			return error_from_errno();
		done += (size_t)length;
	}
	return 0;
}

static int write_sparsely(int fd, uint64_t offset, const char *bytes, size_t size)
{
	size_t from = 0;
	int err = 0;

	for (size_t at = 0; !err && at + MIN_CORE_PAGE <= size; at += MIN_CORE_PAGE) {
		if (!core_is_zero(bytes + at, MIN_CORE_PAGE))
			continue;
		err = write_all(fd, offset + from, bytes + from, at - from);
		from = at + MIN_CORE_PAGE;
	}
	return err ?: write_all(fd, offset + from, bytes + from, size - from);
}

static int fill_copy(struct core_dump *core, FILE *stream)
{
	char *bytes = malloc(COPY_SIZE);
	int err = bytes ? 0 : -ENOMEM;

	for (size_t size = COPY_SIZE; !err && size == COPY_SIZE; core->size += size) {
		size = fread(bytes, 1, COPY_SIZE, stream);
		err = write_sparsely(core->fd, core->size, bytes, size);
	}
	free(bytes);
	if (!err && ftruncate(core->fd, (off_t)core->size))
		err = error_from_errno();
	return err;
}

static int make_copy(struct core_dump *core, struct input *input, struct error *error)
{
	const char *folder = temporary_folder();
	int err;

	core->fd = open_temporary(folder);
	err = core->fd < 0 ? core->fd : fill_copy(core, input_stream(input));
	if (err == -ENOSPC || err == -EDQUOT || err == -EFBIG)
		return error_set(error, err,
				 "there is no room in %s to unpack %s: %s after %s\n"
				 "  set TMPDIR to a folder with more room",
				 folder, core->name, strerror(-err),
				 units_size((int64_t)core->size).text);
	if (err && err != -ENOMEM)
		return error_set(error, err,
				 "cannot unpack %s into %s: %s\n"
				 "  set TMPDIR to a folder that you can write to",
				 core->name, folder, strerror(-err));
	return err;
}

/* Packed data that is damaged further on is as good as a truncated core. */
static int unpack(struct core_dump *core, FILE *file, struct error *error)
{
	const char *head, *cause;
	struct input *input;
	size_t size;
	int err = input_open_core(&input, file, core->name, error), failure;

	if (err)
		return err;
	head = input_head(input, &size);
	err = core_headers_check(core->name, head, size, error);
	if (!err)
		err = make_copy(core, input, error);
	failure = input_failure(input, &cause);
	if (failure == -INPUT_DAMAGED && size >= sizeof(Elf64_Ehdr))
		snprintf(core->damage, sizeof(core->damage), "%s", cause);
	else if (failure)
		err = error_set(error, failure, "cannot read %s: %s", core->name, cause);
	input_close(input);
	return err;
}

int core_input_open(struct core_dump *core, const char *path, struct error *error)
{
	bool is_stdin = !strcmp(path, "-");
	int fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) :
			    open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	struct stat status = { 0 };
	Elf64_Ehdr head;
	FILE *file;
	int err;

	core->name = is_stdin ? "stdin" : path;
	if (fd < 0)
		return error_system(error, "cannot open %s: %m", core->name);
	if (!fstat(fd, &status) && S_ISREG(status.st_mode) && status.st_mtim.tv_sec > 0)
		core->facts->time =
			(uint64_t)status.st_mtim.tv_sec * SECOND + (uint64_t)status.st_mtim.tv_nsec;
	if (S_ISREG(status.st_mode) && !core_read(fd, 0, &head, sizeof(head)) &&
	    !memcmp(head.e_ident, ELFMAG, SELFMAG)) {
		core->fd = fd;
		core->size = (uint64_t)status.st_size;
		return core_headers_check(core->name, &head, sizeof(head), error);
	}
	file = fdopen(fd, "r");
	if (!file) {
		close(fd);
		return -ENOMEM;
	}
	err = unpack(core, file, error);
	fclose(file);
	return err;
}
