/* Reads suppression files, and applies them to whole stacks. */
#include "suppress.h"

#include <stdlib.h>
#include <string.h>

#include "stack_pattern.h"
#include "suppress_builtin.h"
#include "util/arena.h"
#include "util/array.h"
#include "util/hashmap.h"
#include "util/str.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define LEAK_TYPE "leak:"

static int add_line(struct suppressions *list, char *line, const char *name, size_t number,
		    struct error *error)
{
	char *pattern;

	if (str_starts_with(line, BYTE_ORDER_MARK))
		line += strlen(BYTE_ORDER_MARK);
	line = str_trim(line);
	if (!*line || *line == '#')
		return 0;
	if (!str_starts_with(line, LEAK_TYPE))
		return error_usage(error,
				   "%s:%zu: \"%.200s\" is no suppression\n"
				   "  write leak:PATTERN, or start a comment with #",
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
	size_t capacity = 0, number = 0;
	char *line = NULL;
	ssize_t length;
	int err = 0;

	while (!err && (length = getline(&line, &capacity, in)) >= 0) {
		number++;
		if (memchr(line, '\0', (size_t)length))
			err = error_usage(error, "%s is not plain text\n  save it as UTF-8", name);
		/* A lone carriage return ends a line too. */
		for (char *rest = line; !err && rest;)
			err = add_line(list, strsep(&rest, "\r"), name, number, error);
	}
	if (!err && !feof(in))
		err = error_system(error, "cannot read %s: %m", name);
	free(line);
	return err;
}

void suppressions_release(struct suppressions *list)
{
	for (size_t i = 0; i < list->count; i++)
		free(list->patterns[i]);
	free(list->patterns);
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

struct suppress_pass {
	struct profile *profile;
	struct stack_filter filter;
	struct hashmap dropped; /* the stacks whose rows have gone */
	struct suppressed *entries;
	size_t count, capacity;
};

/* Adds to the count of a pattern. A snapshot may come with counts of its own. */
static int count(struct suppress_pass *pass, const char *pattern, bool built_in, struct tally tally)
{
	struct suppressed *entry;

	for (size_t i = 0; i < pass->count; i++) {
		entry = &pass->entries[i];
		if (entry->built_in == built_in && !strcmp(entry->pattern, pattern)) {
			tally_add(&entry->matched, tally);
			return 0;
		}
	}
	pattern = arena_string(pass->profile->arena, pattern);
	entry = pattern ? ARRAY_APPEND(pass->entries, pass->count, pass->capacity) : NULL;
	if (!entry)
		return -ENOMEM;
	*entry = (struct suppressed){ pattern, built_in, tally };
	return 0;
}

/* 1 if the row is suppressed, 0 if it stays, or a negative errno. */
static int suppress_row(struct suppress_pass *pass, const struct row *row)
{
	const struct stack *stack = row->stack;
	const char *what;
	size_t first;
	int err = stack_filter_match(&pass->filter, stack, &first);

	if (err)
		return err;
	if (first < pass->filter.count)
		err = count(pass, pass->filter.patterns[first], false, row->live);
	else if (pass->profile->origin.traits & ORIGIN_RUNTIME_BLOCKS &&
		 runtime_block(stack, &what))
		err = count(pass, what, true, row->live);
	else if (row->runtime && runtime_may_keep(stack))
		return count(pass, "blocks that a runtime keeps for itself", true, row->live) ?: 1;
	else
		return 0;
	if (!err)
		err = hashmap_put(&pass->dropped, (uintptr_t)stack, pass);
	return err ? err : 1;
}

static int suppress_rows(struct suppress_pass *pass)
{
	struct profile *profile = pass->profile;
	size_t kept = 0;

	for (size_t i = 0; i < profile->row_count; i++) {
		const struct row *row = &profile->rows[i];
		/* A row with nothing live hides nothing, and shows that the stack was seen. */
		bool empty = tally_empty(row->live) && tally_empty(row->before);
		int result =
			empty || row->stack->detail == STACK_OVERFLOW ? 0 : suppress_row(pass, row);

		if (result < 0)
			return result;
		if (!result)
			profile->rows[kept++] = *row;
	}
	profile->row_count = kept;
	kept = 0;
	for (size_t i = 0; i < profile->object_count; i++) {
		if (!hashmap_get(&pass->dropped, (uintptr_t)profile->objects[i].stack))
			profile->objects[kept++] = profile->objects[i];
	}
	profile->object_count = kept;
	return 0;
}

int profile_suppress(struct profile *profile, const struct suppressions *list)
{
	struct suppress_pass pass = {
		.profile = profile, .filter = { (const char *const *)list->patterns, list->count }
	};
	int err = 0;

	for (size_t i = 0; !err && i < list->count; i++)
		err = count(&pass, list->patterns[i], false, (struct tally){ 0 });
	for (size_t i = 0; !err && i < profile->suppressed_count; i++) {
		const struct suppressed *old = &profile->suppressed[i];

		err = count(&pass, old->pattern, old->built_in, old->matched);
	}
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
	free(pass.entries);
	return err;
}
