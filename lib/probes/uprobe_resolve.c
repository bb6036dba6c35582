// SPDX-License-Identifier: GPL-2.0
/*
 * A function of the user's may throw, or switch stacks, and either kills a thread whose return
 * address the kernel has swapped. So its return instructions are probed instead wherever they can
 * all be found, and the kernel's return probe is the last resort.
 */
#include "uprobe_resolve.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "code/entry_patch.h"
#include "code/probe_points.h"
#include "proc/maps_file.h"
#include "uprobe_define.h"
#include "util/base.h"
#include "util/str.h"

#define ALL_ARGUMENTS ((1U << ARCH_ARGUMENTS) - 1)
#define MAX_FETCH 160
#define MAX_SAME_NAME 16
/* A patch lies this close to the entry. */
#define PATCH_REACH 20

struct probe_build {
	const struct event_spec *spec;
	const struct uprobe_scope *scope;
	struct dynevents *dynevents;
	struct error *error;

	char path[PATH_MAX];
	pid_t pid; /* whose mappings are being searched */
	int fd;
	struct elf_file file;
	struct code_function functions[MAX_SAME_NAME];
	size_t count;
	struct str_guess guess;
	char best_guess[128];
};

static bool is_named(const char *mapped, const char *name)
{
	size_t length = strlen(name);

	return !strncmp(mapped, name, length) &&
	       (!mapped[length] || !strcmp(mapped + length, " (deleted)"));
}

static int open_if_named(void *context, const struct mapping *mapping, const char *access)
{
	struct probe_build *probe = context;

	if (!strchr(access, 'x') ||
	    !(is_named(mapping->path, probe->path) || is_named(mapping->path, probe->spec->file) ||
	      is_named(basename(mapping->path), probe->spec->file)))
		return 0;
	probe->fd =
		elf_file_open(AT_FDCWD, "/proc/%d/map_files/%llx-%llx", probe->pid,
			      (unsigned long long)mapping->start, (unsigned long long)mapping->end);
	if (probe->fd < 0)
		probe->fd = elf_file_open(AT_FDCWD, "/proc/%d/root/%s", probe->pid, mapping->path);
	return probe->fd >= 0;
}

/* What a process has mapped comes first: the file of that name may have been replaced since. */
static int open_file(struct probe_build *probe)
{
	const struct target *target = probe->scope->target;
	const char *name = probe->spec->file;

	if (!realpath(name, probe->path))
		snprintf(probe->path, sizeof(probe->path), "%s", name);
	for (size_t i = 0; target && i < target->pids.count && probe->fd < 0; i++) {
		probe->pid = target->pids.ids[i];
		maps_file_visit(probe->pid, open_if_named, probe);
	}
	if (probe->fd < 0)
		probe->fd = elf_file_open(AT_FDCWD, "%s", name);
	if (probe->fd < 0)
		return error_usage(probe->error,
				   "cannot open %s: %s (in %s)\n  name a program or a library",
				   name, strerror(-probe->fd), probe->spec->text);
	if (elf_file_init(&probe->file, probe->fd, arch_native()))
		return error_usage(probe->error,
				   "%s is no 64-bit program or library for this processor (in %s)",
				   name, probe->spec->text);
	if (elf_file_is_go(&probe->file))
		return error_usage(
			probe->error,
			"cannot make %s: Go moves its stacks, and has its own calling convention\n"
			"  Go's own profiler, runtime/pprof, sees its heap",
			probe->spec->text);
	return 0;
}

static int consider(void *context, const char *name, const struct code_function *function)
{
	struct probe_build *probe = context;

	if (strcmp(name, probe->spec->name) != 0) {
		str_guess_offer(&probe->guess, name);
		if (probe->guess.best == name) {
			snprintf(probe->best_guess, sizeof(probe->best_guess), "%s", name);
			probe->guess.best = probe->best_guess;
		}
		return 0;
	}
	for (size_t i = 0; i < probe->count; i++) {
		if (probe->functions[i].address == function->address)
			return 0;
	}
	if (function->indirect || probe->count == MAX_SAME_NAME)
		return error_usage(probe->error,
				   "cannot make %s: that name stands for several functions\n"
				   "  probe one that calls them, or one of them by its own name",
				   probe->spec->text);
	probe->functions[probe->count++] = *function;
	return 0;
}

static int find_functions(struct probe_build *probe)
{
	const struct option_list *dirs = probe->scope->debug_dirs;
	struct debug_places places = { dirs ? dirs->items : NULL, dirs ? dirs->count : 0 };
	int err = elf_file_visit_functions(&probe->file, &places, probe->path, -1, consider, probe);

	if (err || probe->count)
		return err;
	err = error_usage(probe->error, "%s has no function %s", probe->spec->file,
			  probe->spec->name);
	if (probe->guess.best)
		error_append(probe->error, "\n  did you mean %s?", probe->guess.best);
	else
		error_append(probe->error,
			     "\n  it may be inlined or stripped; \"nm\" lists the names, "
			     "and those of C++ are given mangled");
	return err;
}

static int add_probe(const struct probe_build *probe, struct probe_name *event, bool on_return,
		     uint64_t address, const char *fetch)
{
	uint64_t offset;
	int err = -EFAULT;

	if (elf_file_offset(&probe->file, address, &offset))
		err = uprobe_define(probe->dynevents, event, on_return, probe->fd, offset, fetch);
	/* Two functions may share a return instruction. */
	if (!err || err == -EEXIST)
		return 0;
	return error_set(probe->error, err,
			 "cannot make %s: %s\n  error_log in tracefs may say more",
			 probe->spec->text, strerror(-err));
}

/* Says why a return probe could kill the target, as in "it ...", or returns NULL. */
static const char *return_probe_hazard(const struct probe_build *probe)
{
	const struct target *target = probe->scope->target;
	const char *hazard = probe->scope->launches ? uprobe_return_hazard(getpid()) : NULL;

	if (str_starts_with(probe->spec->name, "_Z") ||
	    elf_file_has_section(&probe->file, ".gcc_except_table"))
		return "may throw, which a return probe turns into terminate()";
	for (size_t i = 0; target && i < target->pids.count && !hazard; i++)
		hazard = uprobe_return_hazard(target->pids.ids[i]);
	return hazard;
}

static int add_exit_probes(struct probe_build *probe, struct resolved_uprobe *event)
{
	const struct arch *arch = probe->file.arch;
	struct probe_points exits[MAX_SAME_NAME];
	char fetch[MAX_FETCH];
	const char *hazard;
	int err = 0;

	snprintf(fetch, sizeof(fetch), "retval=%s sp=%s", arch->result, arch->stack_pointer);
	for (size_t i = 0; i < probe->count; i++)
		event->has_returned |=
			!probe_points_find_exits(&probe->file, &probe->functions[i], &exits[i]);
	if (event->has_returned && (hazard = return_probe_hazard(probe)))
		return error_usage(
			probe->error,
			"cannot make %s safely: not all of its returns can be found, and it %s\n"
			"  probe the function that it ends by calling, or its caller",
			probe->spec->text, hazard);
	for (size_t i = 0; i < probe->count && !err; i++) {
		if (event->has_returned) {
			exits[i].addresses[0] =
				probe_points_find_entry(&probe->file, &probe->functions[i],
							ALL_ARGUMENTS)
					.address;
			exits[i].count = 1;
		}
		for (size_t j = 0; j < exits[i].count && !err; j++)
			err = add_probe(probe, &event->exit, event->has_returned,
					exits[i].addresses[j], fetch);
	}
	return err;
}

static int add_entry_probe(struct probe_build *probe, const struct code_function *function,
			   struct probe_name *event)
{
	struct probe_point entry = probe_points_find_entry(&probe->file, function, ALL_ARGUMENTS);
	const struct arch *arch = probe->file.arch;
	char fetch[MAX_FETCH];
	size_t length = 0;

	for (int i = 0; i < ARCH_ARGUMENTS; i++)
		length += (size_t)snprintf(fetch + length, sizeof(fetch) - length, "arg%d=%s ",
					   i + 1, arch->register_names[entry.arguments[i]]);
	snprintf(fetch + length, sizeof(fetch) - length, "sp=%s", arch->stack_pointer);
	return add_probe(probe, event, false, entry.address, fetch);
}

/* Frees must be seen in every thread, and no other process may be slowed by a breakpoint. */
static int check_target(const struct probe_build *probe)
{
	const struct target *target = probe->scope->target;

	if (target && (target->cpus.count || target->tids.count ||
		       !(target->pids.count || probe->scope->launches)))
		return error_usage(
			probe->error,
			"%s is traced in whole processes, and only in those that you name\n"
			"  give -p PID or a command, and none of -t, -C and --cgroups",
			probe->spec->text);
	return uprobe_check_support(probe->dynevents->tracefs, probe->error);
}

static bool differs_beyond_breakpoints(const uint8_t *stored, const uint8_t *live, size_t size)
{
	for (size_t i = 0; i < size; i++) {
		if (live[i] != stored[i] && live[i] != OPCODE_BREAKPOINT)
			return true;
	}
	return false;
}

/* Compares the start of each function, in one mapping of its file, with the file. */
static int is_patched_in(void *context, const struct mapping *mapping, const char *access)
{
	const struct probe_build *probe = context;
	struct stat file;

	if (access[2] != 'x' || fstat(probe->fd, &file) || file.st_ino != mapping->inode)
		return 0;
	for (size_t i = 0; i < probe->count; i++) {
		uint8_t stored[PATCH_REACH] = { 0 }, live[PATCH_REACH];
		size_t size = MIN(sizeof(live), MAX(probe->functions[i].size, 1));
		uint64_t offset;

		if (!elf_file_offset(&probe->file, probe->functions[i].address, &offset) ||
		    offset - mapping->file_offset >= mapping->end - mapping->start ||
		    pread(probe->fd, stored, size, (off_t)offset) != (ssize_t)size ||
		    !process_read(probe->pid, mapping->start + offset - mapping->file_offset, live,
				  size))
			continue;
		if (differs_beyond_breakpoints(stored, live, size))
			return 1;
	}
	return 0;
}

/* The kernel would run an instruction of the file in the middle of another tool's jump. */
static int check_unpatched(struct probe_build *probe)
{
	const struct target *target = probe->scope->target;

	for (size_t i = 0; target && i < target->pids.count; i++) {
		probe->pid = target->pids.ids[i];
		if (maps_file_visit(probe->pid, is_patched_in, probe) > 0)
			return error_set(
				probe->error, -EBUSY,
				"cannot make %s: that function is patched in %s, and a probe could crash it\n"
				"  end the \"perf-prof heap\" or other tool that is attached; after a kill, \"perf-prof heap -p\" cleans up",
				probe->spec->text, process_label(probe->pid, NULL).text);
	}
	return 0;
}

int uprobe_resolve(struct resolved_uprobe *event, struct dynevents *dynevents,
		   const struct event_spec *spec, const struct uprobe_scope *scope,
		   struct error *error)
{
	struct probe_build probe = { spec,  scope,    dynevents,
				     error, .fd = -1, .guess.word = spec->name };
	int err = check_target(&probe);

	*event = (struct resolved_uprobe){ 0 };
	if (!err)
		err = open_file(&probe);
	if (!err)
		err = find_functions(&probe);
	if (!err && probe.file.arch == &arch_x86_64)
		err = check_unpatched(&probe);
	if (!err && spec->on_return)
		err = add_exit_probes(&probe, event);
	for (size_t i = 0; i < probe.count && !err; i++)
		err = add_entry_probe(&probe, &probe.functions[i], &event->entry);
	elf_file_release(&probe.file);
	close_if_open(probe.fd);
	return err;
}
