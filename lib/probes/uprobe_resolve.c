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
#include <unistd.h>

#include "code/probe_points.h"
#include "symbols/maps_file.h"
#include "uprobe_define.h"
#include "util/base.h"
#include "util/str.h"

#define ALL_ARGUMENTS ((1U << ARCH_ARGUMENTS) - 1)
#define MAX_FETCH 160
#define MAX_NAMESAKES 16

struct maker {
	const struct event_spec *spec;
	const struct uprobe_scope *scope;
	struct dynevents *dynevents;
	struct error *error;

	char path[PATH_MAX];
	pid_t pid; /* whose mappings are being searched */
	int fd;
	struct code_file file;
	struct code_function functions[MAX_NAMESAKES];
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
	struct maker *maker = context;

	if (!strchr(access, 'x') ||
	    !(is_named(mapping->path, maker->path) || is_named(mapping->path, maker->spec->file) ||
	      is_named(basename(mapping->path), maker->spec->file)))
		return 0;
	maker->fd =
		elf_file_open(AT_FDCWD, "/proc/%d/map_files/%llx-%llx", maker->pid,
			      (unsigned long long)mapping->start, (unsigned long long)mapping->end);
	if (maker->fd < 0)
		maker->fd = elf_file_open(AT_FDCWD, "/proc/%d/root/%s", maker->pid, mapping->path);
	return maker->fd >= 0;
}

/* What a process has mapped comes first: the file of that name may have been replaced since. */
static int open_file(struct maker *maker)
{
	const struct target *target = maker->scope->target;
	const char *name = maker->spec->file;

	if (!realpath(name, maker->path))
		snprintf(maker->path, sizeof(maker->path), "%s", name);
	for (size_t i = 0; target && i < target->pids.count && maker->fd < 0; i++) {
		maker->pid = target->pids.ids[i];
		maps_file_visit(maker->pid, open_if_named, maker);
	}
	if (maker->fd < 0)
		maker->fd = elf_file_open(AT_FDCWD, "%s", name);
	if (maker->fd < 0)
		return error_usage(maker->error,
				   "cannot open %s: %s (in %s)\n  name a program or a library",
				   name, strerror(-maker->fd), maker->spec->text);
	if (code_file_open(&maker->file, maker->fd, arch_native()))
		return error_usage(maker->error,
				   "%s is no 64-bit program or library for this processor (in %s)",
				   name, maker->spec->text);
	if (code_file_is_go(&maker->file))
		return error_usage(
			maker->error,
			"cannot make %s: Go moves its stacks, and has its own calling convention\n"
			"  Go's own profiler, runtime/pprof, sees its heap",
			maker->spec->text);
	return 0;
}

static int consider(void *context, const char *name, const struct code_function *function)
{
	struct maker *maker = context;

	if (strcmp(name, maker->spec->name) != 0) {
		str_guess_offer(&maker->guess, name);
		if (maker->guess.best == name) {
			snprintf(maker->best_guess, sizeof(maker->best_guess), "%s", name);
			maker->guess.best = maker->best_guess;
		}
		return 0;
	}
	for (size_t i = 0; i < maker->count; i++) {
		if (maker->functions[i].address == function->address)
			return 0;
	}
	if (function->indirect || maker->count == MAX_NAMESAKES)
		return error_usage(maker->error,
				   "cannot make %s: that name stands for several functions\n"
				   "  probe one that calls them, or one of them by its own name",
				   maker->spec->text);
	maker->functions[maker->count++] = *function;
	return 0;
}

static int find_functions(struct maker *maker)
{
	const struct option_list *dirs = maker->scope->debug_dirs;
	struct debug_places places = { dirs ? dirs->items : NULL, dirs ? dirs->count : 0 };
	int err = code_file_visit(&maker->file, &places, maker->path, -1, consider, maker);

	if (err || maker->count)
		return err;
	err = error_usage(maker->error, "%s has no function %s", maker->spec->file,
			  maker->spec->name);
	if (maker->guess.best)
		error_append(maker->error, "\n  did you mean %s?", maker->guess.best);
	else
		error_append(maker->error,
			     "\n  it may be inlined or stripped; \"nm\" lists the names, "
			     "and those of C++ are given mangled");
	return err;
}

static int add_probe(const struct maker *maker, struct probe_name *event, bool on_return,
		     uint64_t address, const char *fetch)
{
	uint64_t offset;
	int err = code_file_offset(&maker->file, address, &offset) ?
			  uprobe_define(maker->dynevents, event, on_return, maker->fd, offset,
					fetch) :
			  -EFAULT;

	/* Two functions may share a return instruction. */
	if (!err || err == -EEXIST)
		return 0;
	return error_set(maker->error, err,
			 "cannot make %s: %s\n  error_log in tracefs may say more",
			 maker->spec->text, strerror(-err));
}

/* As in "it ..."; or NULL. */
static const char *return_probe_hazard(const struct maker *maker)
{
	const struct target *target = maker->scope->target;
	const char *hazard = maker->scope->launches ? uprobe_return_hazard(getpid()) : NULL;

	if (str_starts_with(maker->spec->name, "_Z") ||
	    code_file_has_section(&maker->file, ".gcc_except_table"))
		return "may throw, which a return probe turns into terminate()";
	for (size_t i = 0; target && i < target->pids.count && !hazard; i++)
		hazard = uprobe_return_hazard(target->pids.ids[i]);
	return hazard;
}

static int add_exit_probes(struct maker *maker, struct resolved_uprobe *event)
{
	const struct arch *arch = maker->file.arch;
	struct probe_points exits[MAX_NAMESAKES];
	char fetch[MAX_FETCH];
	const char *hazard;
	int err = 0;

	snprintf(fetch, sizeof(fetch), "retval=%s sp=%s", arch->result, arch->stack_pointer);
	for (size_t i = 0; i < maker->count; i++)
		event->has_returned |=
			!probe_points_find_exits(&maker->file, &maker->functions[i], &exits[i]);
	if (event->has_returned && (hazard = return_probe_hazard(maker)))
		return error_usage(
			maker->error,
			"cannot make %s safely: not all of its returns can be found, and it %s\n"
			"  probe the function that it ends by calling, or its caller",
			maker->spec->text, hazard);
	for (size_t i = 0; i < maker->count && !err; i++) {
		if (event->has_returned)
			exits[i] = (struct probe_points){
				{ probe_points_find_entry(&maker->file, &maker->functions[i],
							  ALL_ARGUMENTS)
					  .address },
				1
			};
		for (size_t j = 0; j < exits[i].count && !err; j++)
			err = add_probe(maker, &event->exit, event->has_returned,
					exits[i].addresses[j], fetch);
	}
	return err;
}

static int add_entry_probe(struct maker *maker, const struct code_function *function,
			   struct probe_name *event)
{
	struct probe_point entry = probe_points_find_entry(&maker->file, function, ALL_ARGUMENTS);
	const struct arch *arch = maker->file.arch;
	char fetch[MAX_FETCH];
	size_t length = 0;

	for (int i = 0; i < ARCH_ARGUMENTS; i++)
		length += (size_t)snprintf(fetch + length, sizeof(fetch) - length, "arg%d=%s ",
					   i + 1, arch->register_names[entry.arguments[i]]);
	snprintf(fetch + length, sizeof(fetch) - length, "sp=%s", arch->stack_pointer);
	return add_probe(maker, event, false, entry.address, fetch);
}

/* Frees must be seen in every thread, and no bystander may be slowed by a breakpoint. */
static int check_target(const struct maker *maker)
{
	const struct target *target = maker->scope->target;

	if (target && (target->cpus.count || target->tids.count ||
		       !(target->pids.count || maker->scope->launches)))
		return error_usage(
			maker->error,
			"%s is traced in whole processes, and only in those that you name\n"
			"  give -p PID or a command, and none of -t, -C and --cgroups",
			maker->spec->text);
	return uprobe_check_support(maker->dynevents->tracefs, maker->error);
}

int uprobe_resolve(struct resolved_uprobe *event, struct dynevents *dynevents,
		   const struct event_spec *spec, const struct uprobe_scope *scope,
		   struct error *error)
{
	struct maker maker = { spec, scope, dynevents, error, .fd = -1, .guess.word = spec->name };
	int err = check_target(&maker);

	*event = (struct resolved_uprobe){ 0 };
	if (!err)
		err = open_file(&maker);
	if (!err)
		err = find_functions(&maker);
	if (!err && spec->on_return)
		err = add_exit_probes(&maker, event);
	for (size_t i = 0; i < maker.count && !err; i++)
		err = add_entry_probe(&maker, &maker.functions[i], &event->entry);
	code_file_close(&maker.file);
	if (maker.fd >= 0)
		close(maker.fd);
	return err;
}
