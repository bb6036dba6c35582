// SPDX-License-Identifier: GPL-2.0
/*
 * Decides which processes are left out: the system's tools, and what --skip names. We still follow
 * such a process to its children, but deliver none of its events and none of its warnings.
 *
 * The tools do count if the command runs nothing else, skipped or not. So the source is provisional
 * at first: it traces them, and holds their warnings back. When another program starts, all that
 * has been delivered is of tools, and one EVENT_RESTART takes it back.
 */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "abi/known_files.h"
#include "heap_source.h"
#include "proc/maps_file.h"
#include "system_tools.h"
#include "util/array.h"
#include "util/base.h"
#include "util/slurp.h"
#include "util/str.h"
#include "util/wildcard.h"

/* The kernel cuts the name of a process to this length. */
#define COMM_LENGTH 15
/* A script's path follows its interpreter, and at most one argument of that. */
#define SCRIPT_ARGUMENTS 3
/* The kernel puts this after the path of a program that an upgrade has replaced. */
#define DELETED_MARK " (deleted)"

/* What becomes of one program. The name is that of its script, if --skip has matched that. */
struct standing {
	enum left_out_reason reason;
	char name[PATH_MAX];
};

/* Tries the patterns of --skip on the file's name, and those that have a slash on its path. */
static bool is_skipped_as(struct heap_source *heap, const char *path)
{
	const struct option_list *skip = heap->options.skip;
	bool found = false;

	for (size_t i = 0; i < skip->count; i++) {
		const char *pattern = skip->items[i];

		if (!wildcard_matches(pattern, strchr(pattern, '/') ? path : basename(path)))
			continue;
		found = true;
		heap->left_out.has_matched[i] = true;
	}
	return found;
}

/* The kernel names a process after the file that was executed, which may be a link or a script. */
static bool is_skipped_by_call(struct heap_source *heap, pid_t pid, struct standing *standing)
{
	size_t size = 0;
	char *arguments = slurp(AT_FDCWD, &size, "/proc/%d/cmdline", pid);
	char *comm = process_name(pid);
	bool found = false;

	for (size_t i = 0, at = 0; comm && !found && i < SCRIPT_ARGUMENTS && at < size; i++) {
		const char *word = arguments + at;

		found = !strncmp(basename(word), comm, COMM_LENGTH) && is_skipped_as(heap, word);
		if (found && i)
			snprintf(standing->name, sizeof(standing->name), "%s", word);
		at += strlen(word) + 1;
	}
	free(arguments);
	free(comm);
	return found;
}

static bool is_selected(const struct option_list *only, const char *path)
{
	for (size_t i = 0; i < only->count; i++) {
		if (wildcard_matches(only->items[i], path))
			return true;
	}
	return false;
}

static int find_selected_code(void *only, const struct mapping *mapping, const char *access)
{
	return strchr(access, 'x') && *mapping->path == '/' &&
	       file_role_of(mapping->path) == FILE_OF_USER && is_selected(only, mapping->path);
}

/* The user has asked for a process by -p, or by an --only that names its program or a library. */
static bool is_asked_for(const struct heap_source *heap, pid_t pid, const char *path)
{
	const struct option_list *only = heap->options.only;

	if (is_selected(only, path))
		return true;
	if (!pid)
		return false;
	return id_list_has(&heap->left_out.named, pid) ||
	       (only->count && maps_file_visit(pid, find_selected_code, (void *)only) > 0);
}

/* `pid` is 0 if no process that we could look at runs the program. */
static void judge(struct heap_source *heap, pid_t pid, const char *program,
		  struct standing *standing)
{
	const char *path = standing->name, *mark = strstr(program, DELETED_MARK);

	snprintf(standing->name, sizeof(standing->name), "%.*s",
		 mark ? (int)(mark - program) : PATH_MAX - 1, program);
	standing->reason = LEFT_OUT_NONE;
	if (is_skipped_as(heap, path) ||
	    (pid && heap->options.skip->count && is_skipped_by_call(heap, pid, standing)))
		standing->reason = LEFT_OUT_SKIPPED;
	else if (system_tool_kind(path) && !is_asked_for(heap, pid, path))
		standing->reason = LEFT_OUT_TOOL;
}

/* Puts a program on the list, or notes that one which counts has run. */
static int note(struct heap_source *heap, const struct standing *standing)
{
	struct left_out_state *state = &heap->left_out;
	struct left_out_program program = { .reason = standing->reason };

	state->has_counted |= !standing->reason;
	state->has_other |= !standing->reason || !system_tool_kind(standing->name);
	if (!standing->reason)
		return 0;
	program.path = stack_table_string(heap->options.stacks, standing->name, MAX_EVENT_TEXT);
	if (!program.path)
		return -ENOMEM;
	if (hashmap_get(&state->listed, (uintptr_t)program.path))
		return 0;
	if (ARRAY_PUSH(state->waiting, state->waiting_count, state->waiting_capacity, program))
		return -ENOMEM;
	return hashmap_put(&state->listed, (uintptr_t)program.path, state);
}

static bool is_muted(const struct heap_source *heap, enum left_out_reason reason)
{
	return reason == LEFT_OUT_SKIPPED ||
	       (reason == LEFT_OUT_TOOL && !heap->source.is_provisional);
}

const struct log *heap_warnings_of(const struct heap_source *heap, enum left_out_reason reason)
{
	if (is_muted(heap, reason))
		return NULL;
	return reason ? &heap->left_out.held.log : heap->options.warnings;
}

int heap_admit(struct heap_source *heap, struct traced_process *process, const char *path,
	       const struct traced_process *parent)
{
	struct standing standing;
	bool inherits = parent && parent->left_out;

	process->program = stack_table_string(heap->options.stacks, path, MAX_EVENT_TEXT);
	if (!process->program)
		return -ENOMEM;
	if (!inherits)
		judge(heap, process->pid, path, &standing);
	process->left_out = inherits ? parent->left_out : standing.reason;
	process->is_muted = is_muted(heap, process->left_out);
	return inherits ? 0 : note(heap, &standing);
}

enum left_out_reason heap_note_untraced(struct heap_source *heap, pid_t pid, const char *path)
{
	struct standing standing;

	judge(heap, pid, path, &standing);
	if (standing.reason == LEFT_OUT_TOOL && system_tool_kind(standing.name) == TOOL_LAUNCHER)
		standing.reason = LEFT_OUT_NONE;
	/* A program that cannot be listed is warned of instead. */
	return note(heap, &standing) ? LEFT_OUT_NONE : standing.reason;
}

bool heap_minds_survivor(const struct traced_process *process)
{
	return !process->is_muted || (process->left_out == LEFT_OUT_TOOL &&
				      system_tool_kind(process->program) == TOOL_LAUNCHER);
}

bool heap_leaves_out(void *heap, pid_t pid)
{
	struct standing standing;
	char path[PATH_MAX];

	if (!process_program(pid, path, sizeof(path)))
		return false;
	judge(heap, pid, path, &standing);
	return standing.reason && !note(heap, &standing);
}

static int restart(struct heap_source *heap, uint64_t time, const struct sink *sink)
{
	bool has_traced_tools = false;

	heap->source.is_provisional = false;
	held_log_discard(&heap->left_out.held);
	PROCESS_FOREACH(struct traced_process, process, heap)
		process->is_muted = is_muted(heap, process->left_out);
	for (size_t i = 0; i < heap->left_out.waiting_count; i++)
		has_traced_tools |= heap->left_out.waiting[i].reason == LEFT_OUT_TOOL;
	if (!has_traced_tools)
		return 0;
	return sink_take(sink, &(struct event){ .time = time, .kind = EVENT_RESTART });
}

int heap_report_left_out(struct heap_source *heap, uint64_t time, const struct sink *sink)
{
	struct left_out_state *state = &heap->left_out;
	int err = heap->source.is_provisional && state->has_other ? restart(heap, time, sink) : 0;
	size_t kept = 0;

	for (size_t i = 0; i < state->waiting_count; i++) {
		struct event event = { .time = time,
				       .kind = EVENT_LEFT_OUT,
				       .left_out = state->waiting[i] };

		if (err || !is_muted(heap, event.left_out.reason))
			state->waiting[kept++] = event.left_out;
		else
			err = sink_take(sink, &event);
	}
	state->waiting_count = kept;
	return err;
}

static void explain_what_counts(const struct heap_source *heap)
{
	const struct left_out_state *state = &heap->left_out;

	if (heap->source.is_provisional && state->waiting_count)
		log_printf(heap->options.notes,
			   "the system's tools count, since the command ran no other program");
	else if (heap->options.command && state->has_other && !state->has_counted)
		log_printf(
			heap->options.warnings,
			"there is nothing to judge: --skip has left out every program but the system's tools\n"
			"  narrow its pattern, or name a tool with --only");
}

int heap_conclude_left_out(struct heap_source *heap, uint64_t time, const struct sink *sink)
{
	const struct option_list *skip = heap->options.skip;
	int err = heap_report_left_out(heap, time, sink);

	held_log_pass_on(&heap->left_out.held);
	explain_what_counts(heap);
	for (size_t i = 0; i < skip->count; i++) {
		if (!heap->left_out.has_matched[i])
			log_printf(
				heap->options.notes,
				"no program matched --skip %s\n"
				"  a pattern is tried on the file's name, or on its path if it has a slash",
				skip->items[i]);
	}
	return err;
}

int left_out_open(struct heap_source *heap)
{
	struct left_out_state *state = &heap->left_out;
	int err = 0;

	heap->source.is_provisional = heap->options.command != NULL;
	held_log_init(&state->held, heap->options.warnings);
	for (size_t i = 0; !err && i < heap->target.pids.count; i++)
		err = id_list_add(&state->named, heap->target.pids.ids[i]);
	state->has_matched = calloc(heap->options.skip->count + 1, sizeof(*state->has_matched));
	return state->has_matched ? err : -ENOMEM;
}

void left_out_release(struct left_out_state *state)
{
	held_log_discard(&state->held);
	id_list_release(&state->named);
	hashmap_clear(&state->listed, NULL);
	free(state->waiting);
	free(state->has_matched);
}
