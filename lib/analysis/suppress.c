// SPDX-License-Identifier: GPL-2.0
/* Reads suppression files, and applies them to whole stacks. */
#include "suppress.h"

#include <stdlib.h>
#include <string.h>

#include "stack_pattern.h"
#include "suppressions/suppress_builtin.h"
#include "suppressions/valgrind_kinds.h"
#include "util/arena.h"
#include "util/array.h"
#include "util/base.h"
#include "util/hashmap.h"
#include "util/str.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define LEAK_TYPE "leak:"

static int add_valgrind_line(struct suppressions *list, struct valgrind_reader *reader, char *line,
			     size_t number, struct error *error)
{
	int result;

	if (ARRAY_RESERVE(list->entries, list->entry_capacity, list->entry_count + 1))
		return -ENOMEM;
	result = valgrind_read_line(reader, line, number, &list->entries[list->entry_count], error);
	list->entry_count += result > 0;
	return MIN(result, 0);
}

static int add_line(struct suppressions *list, struct valgrind_reader *reader, char *line,
		    size_t number, struct error *error)
{
	const char *name = reader->file;
	char *pattern;

	if (str_starts_with(line, BYTE_ORDER_MARK))
		line += strlen(BYTE_ORDER_MARK);
	line = str_trim(line);
	if (!*line || *line == '#')
		return 0;
	if (valgrind_wants_line(reader, line))
		return add_valgrind_line(list, reader, line, number, error);
	if (!str_starts_with(line, LEAK_TYPE))
		return error_usage(
			error,
			"%s:%zu: \"%.200s\" is no suppression\n"
			"  write leak:PATTERN, open an entry for valgrind with {, or start a comment with #",
			name, number, line);
	pattern = str_trim(line + strlen(LEAK_TYPE));
	if (!*pattern)
		return error_usage(error,
				   "%s:%zu: the pattern is empty\n"
				   "  name a function, a source file or a library after leak:",
				   name, number);
	if (ARRAY_RESERVE(list->patterns, list->capacity, list->count + 1))
		return -ENOMEM;
	list->patterns[list->count] = strdup(pattern);
	if (!list->patterns[list->count])
		return -ENOMEM;
	list->count++;
	return 0;
}

int suppressions_read(struct suppressions *list, FILE *in, const char *name, struct error *error)
{
	struct valgrind_reader reader = { name };
	size_t capacity = 0, number = 0;
	char *line = NULL;
	ssize_t length;
	int err = 0;

	while (!err && (length = getline(&line, &capacity, in)) >= 0) {
		if (memchr(line, '\0', (size_t)length))
			err = error_usage(error, "%s is not plain text\n  save it as UTF-8", name);
		/* A lone carriage return ends a line too. */
		for (char *rest = line; !err && rest;) {
			err = add_line(list, &reader, strsep(&rest, "\r"), ++number, error);
			if (rest && !rest[strspn(rest, "\r\n")])
				break;
		}
	}
	if (!err && !feof(in))
		err = error_system(error, "cannot read %s: %m", name);
	free(line);
	return valgrind_read_end(&reader, err, error);
}

void suppressions_release(struct suppressions *list)
{
	for (size_t i = 0; i < list->count; i++)
		free(list->patterns[i]);
	free(list->patterns);
	for (size_t i = 0; i < list->entry_count; i++)
		valgrind_entry_release(&list->entries[i]);
	free(list->entries);
	*list = (struct suppressions){ 0 };
}

bool suppressions_match(const struct suppressions *list, const struct stack *stack)
{
	if (list->count)
		stack_name(stack);
	for (size_t i = 0; i < list->count; i++) {
		for (uint32_t j = 0; j < stack->depth; j++) {
			if (frame_matches(stack->frames[j], list->patterns[i]))
				return true;
		}
		if (stack->site && frame_matches(stack->site, list->patterns[i]))
			return true;
	}
	return false;
}

bool suppressions_hide_definite(const struct suppressions *list, const struct stack *stack)
{
	stack_name(stack);
	for (size_t i = 0; i < list->entry_count; i++) {
		if (list->entries[i].kinds & LEAK_DEFINITE &&
		    valgrind_entry_match(&list->entries[i], stack) == VALGRIND_MATCH)
			return true;
	}
	return false;
}

struct suppress_pass {
	struct profile *profile;
	struct stack_filter filter;
	struct valgrind_view valgrind;
	struct hashmap dropped, shown; /* the stacks of the rows that go, and of those that stay */
	struct suppressed *entries;
	size_t count, capacity;
};

/* Adds to the count of a pattern. A snapshot may come with counts of its own. */
static int count(struct suppress_pass *pass, struct suppressed part)
{
	for (size_t i = 0; i < pass->count; i++) {
		struct suppressed *entry = &pass->entries[i];

		if (entry->built_in == part.built_in && !strcmp(entry->pattern, part.pattern)) {
			tally_add(&entry->matched, part.matched);
			churn_add(&entry->churn, &part.churn);
			return 0;
		}
	}
	part.pattern = arena_string(pass->profile->arena, part.pattern);
	if (!part.pattern)
		return -ENOMEM;
	return ARRAY_PUSH(pass->entries, pass->count, pass->capacity, part);
}

/* Why a row is left out of the report. */
struct suppress_reason {
	const char *pattern; /* NULL if it stays */
	bool built_in;
	enum excuse excuse; /* for a row that stays */
};

/* A runtime's cache neither grows nor is lost, so a row that does either has no excuse. */
static enum excuse excuse_as_cache(const struct profile *profile, const struct row *row)
{
	if (row->runtime_state == RUNTIME_READ ||
	    row->verdicts & (VERDICT_GROWING | VERDICT_UNREACHABLE))
		return EXCUSE_NONE;
	if (row->runtime_state == RUNTIME_STRIPPED && runtime_may_hide_in(row->stack))
		return EXCUSE_STRIPPED;
	if (!runtime_cache_fits(row->live, row->ended_processes, profile->origin.sample_interval))
		return EXCUSE_NONE;
	return runtime_may_own(row->stack) ? EXCUSE_RUNTIME : EXCUSE_NONE;
}

static int find_reason(struct suppress_pass *pass, const struct row *row,
		       struct suppress_reason *reason)
{
	const struct stack *stack = row->stack;
	bool is_empty = tally_empty(row->live) && tally_empty(row->before);
	struct valgrind_outcome valgrind;
	const char *what;
	size_t first;
	int err;

	*reason = (struct suppress_reason){ 0 };
	/* Unless it has churn to hide, a row with nothing live stays to show that it was seen. */
	if ((is_empty && !pass->profile->origin.measures) || stack->detail == STACK_OVERFLOW)
		return 0;
	err = stack_filter_match(&pass->filter, stack, &first);
	if (err)
		return err;
	if (first < pass->filter.count) {
		reason->pattern = pass->filter.patterns[first];
		return 0;
	}
	/* The other rules are about blocks that are left. */
	if (is_empty)
		return 0;
	valgrind = valgrind_judge(&pass->valgrind, row);
	if (valgrind.hidden_by)
		reason->pattern = valgrind.hidden_by->label;
	else if (pass->profile->origin.traits & ORIGIN_RUNTIME_BLOCKS &&
		 runtime_block(stack, &what))
		*reason = (struct suppress_reason){ what, true };
	else if (row->runtime && runtime_may_keep(stack))
		*reason =
			(struct suppress_reason){ "blocks that a runtime keeps for itself", true };
	else if (valgrind.excuse)
		reason->excuse = valgrind.excuse;
	else
		reason->excuse = excuse_as_cache(pass->profile, row);
	return 0;
}

static int survey_direct_leaks(struct suppress_pass *pass)
{
	const struct profile *profile = pass->profile;
	struct valgrind_view *view = &pass->valgrind;

	for (size_t i = 0; view->count && !view->shows_direct_leak && i < profile->row_count; i++) {
		struct suppress_reason reason;
		int err;

		if (!row_is_directly_lost(&profile->rows[i]))
			continue;
		err = find_reason(pass, &profile->rows[i], &reason);
		if (err)
			return err;
		view->has_direct_leak = true;
		view->shows_direct_leak = !reason.pattern;
	}
	return 0;
}

/*
 * An object does not tell which of its stack's rows it is in, so it stays while any of them does.
 */
static int drop_objects(struct suppress_pass *pass)
{
	struct profile *profile = pass->profile;
	size_t kept = 0;

	for (size_t i = 0; profile->object_count && i < profile->row_count; i++) {
		const struct row *row = &profile->rows[i];

		if (!tally_empty(row->live) &&
		    hashmap_put(&pass->shown, (uintptr_t)row->stack, pass))
			return -ENOMEM;
	}
	for (size_t i = 0; i < profile->object_count; i++) {
		uintptr_t stack = (uintptr_t)profile->objects[i].stack;

		if (!hashmap_get(&pass->dropped, stack) || hashmap_get(&pass->shown, stack))
			profile->objects[kept++] = profile->objects[i];
	}
	profile->object_count = kept;
	return 0;
}

static struct suppressed suppressed_of(const struct profile *profile, const struct row *row,
				       const struct suppress_reason *reason)
{
	struct suppressed entry = { reason->pattern, reason->built_in, row->live };

	if (profile->origin.measures)
		entry.churn = row->churn;
	return entry;
}

static int suppress_rows(struct suppress_pass *pass)
{
	struct profile *profile = pass->profile;
	size_t kept = 0;

	for (size_t i = 0; i < profile->row_count; i++) {
		struct row *row = &profile->rows[i];
		struct suppress_reason reason;
		int err = find_reason(pass, row, &reason);

		if (err)
			return err;
		if (reason.excuse)
			row->evidence.excuse = reason.excuse;
		if (!reason.pattern)
			profile->rows[kept++] = *row;
		else if (count(pass, suppressed_of(profile, row, &reason)) ||
			 hashmap_put(&pass->dropped, (uintptr_t)row->stack, pass))
			return -ENOMEM;
	}
	profile->row_count = kept;
	return drop_objects(pass);
}

static bool is_scanned(const struct profile *profile)
{
	return profile->origin.traits & ORIGIN_SCANS && profile->moment == MOMENT_END &&
	       !profile->missing;
}

int profile_suppress(struct profile *profile, const struct suppressions *list)
{
	struct suppress_pass pass = {
		.profile = profile,
		.filter = { (const char *const *)list->patterns, list->count },
		/* An entry for valgrind describes calls, and a census has none. */
		.valgrind = { list->entries, profile_is_census(profile) ? 0 : list->entry_count,
			      is_scanned(profile) },
	};
	int err = 0;

	for (size_t i = 0; !err && i < list->count; i++)
		err = count(&pass, (struct suppressed){ list->patterns[i] });
	for (size_t i = 0; !err && i < profile->suppressed_count; i++)
		err = count(&pass, profile->suppressed[i]);
	if (!err)
		err = survey_direct_leaks(&pass);
	if (!err)
		err = suppress_rows(&pass);
	if (!err && pass.count) {
		profile->suppressed = arena_copy(profile->arena, pass.entries,
						 pass.count * sizeof(*pass.entries));
		profile->suppressed_count = profile->suppressed ? pass.count : 0;
		err = profile->suppressed ? 0 : -ENOMEM;
	}
	stack_filter_release(&pass.filter);
	hashmap_clear(&pass.dropped, NULL);
	hashmap_clear(&pass.shown, NULL);
	free(pass.entries);
	return err;
}
