// SPDX-License-Identifier: GPL-2.0
/* Turns rows into paths, and writes those as folded text. */
#include "folded_stacks.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "escape.h"
#include "formats/folded.h"
#include "model/calls.h"
#include "util/arena.h"
#include "util/base.h"
#include "view.h"

static int fill_path(struct folded_stacks *paths, struct folded_stack *path, bool caches)
{
	const struct row *row = path->row;
	bool has_cache = caches && row->stack->cache;
	uint32_t *names, calls = 0;
	struct label buffer;

	for (struct call call = { row->stack }; call_next(&call);)
		calls++;
	path->length = (paths->totals.count > 1) + (row->uncertainty != UNCERTAINTY_NONE) +
		       MAX(calls, 1) + has_cache;
	names = arena_alloc(paths->arena, path->length, sizeof(*names));
	if (!names)
		return -ENOMEM;
	path->names = names;
	if (paths->totals.count > 1) {
		snprintf(buffer.text, sizeof(buffer.text), "[%s]",
			 space_traits[row->stack->space].name);
		names[path->roots++] = string_table_text(&paths->names, buffer.text);
	}
	if (row->uncertainty)
		names[path->roots++] = string_table_text(&paths->names, FOLDED_UNCERTAIN_ROOT);
	if (has_cache) {
		snprintf(buffer.text, sizeof(buffer.text), "[cache %s]", row->stack->cache);
		names[path->length - 1] = string_table_text(&paths->names, buffer.text);
	}
	if (!calls)
		names[path->roots] = string_table_text(&paths->names, "[unknown]");
	for (struct call call = { row->stack }; call_next(&call);)
		names[path->roots + --calls] =
			string_table_text(&paths->names, call_name(&call, &buffer));
	return paths->names.failed ? -ENOMEM : 0;
}

uint32_t folded_stacks_common(const struct folded_stack *a, const struct folded_stack *b)
{
	uint32_t common = 0;

	while (common < a->length && common < b->length && a->names[common] == b->names[common])
		common++;
	return common;
}

static int compare_paths(const void *left, const void *right, void *paths)
{
	const struct folded_stack *a = left, *b = right;
	int order =
		COMPARE(a->row->stack->space, b->row->stack->space) ?: COMPARE(a->roots, b->roots);
	uint32_t common = folded_stacks_common(a, b);

	if (order)
		return order;
	if (common < a->length && common < b->length)
		return strcmp(folded_stacks_name(paths, a->names[common]),
			      folded_stacks_name(paths, b->names[common]));
	return a->length != b->length ? COMPARE(a->length, b->length) : COMPARE(a->row, b->row);
}

struct folded_stack folded_stack_weigh(const struct profile *profile, const struct row *row)
{
	struct tally after = row->before;

	tally_add(&after, row->live);
	return (struct folded_stack){ row, .before = MAX(0, profile_weight(profile, row->before)),
				      .after = MAX(0, profile_weight(profile, after)) };
}

int folded_stacks_make(struct folded_stacks *paths, const struct profile *profile, bool caches)
{
	*paths = (struct folded_stacks){ .totals = profile_totals(profile), .arena = arena_new() };
	if (paths->arena)
		paths->items = arena_alloc(paths->arena, profile->row_count, sizeof(*paths->items));
	if (!paths->items)
		return -ENOMEM;
	for (size_t i = 0; i < profile->row_count; i++) {
		struct folded_stack path = folded_stack_weigh(profile, &profile->rows[i]);

		if (!path.before && !path.after)
			continue;
		if (fill_path(paths, &path, caches))
			return -ENOMEM;
		paths->items[paths->count++] = path;
	}
	qsort_r(paths->items, paths->count, sizeof(*paths->items), compare_paths, paths);
	return 0;
}

void folded_stacks_release(struct folded_stacks *paths)
{
	string_table_release(&paths->names);
	arena_free(paths->arena);
	*paths = (struct folded_stacks){ 0 };
}

static bool same_path(const struct folded_stack *a, const struct folded_stack *b)
{
	return a->length == b->length && folded_stacks_common(a, b) == a->length;
}

int report_folded(const struct profile *profile, const struct view *view UNUSED, FILE *out)
{
	struct folded_stacks paths;
	int err = folded_stacks_make(&paths, profile, false);

	for (size_t i = 0; !err && i < paths.count;) {
		const struct folded_stack *path = &paths.items[i];
		uint64_t before = 0, after = 0;

		for (; i < paths.count && same_path(path, &paths.items[i]); i++) {
			before += (uint64_t)paths.items[i].before;
			after += (uint64_t)paths.items[i].after;
		}
		for (uint32_t j = 0; j < path->length; j++) {
			escape_print(out, SYNTAX_FOLDED,
				     folded_stacks_name(&paths, path->names[j]));
			fputc(j + 1 < path->length ? ';' : ' ', out);
		}
		if (profile->difference)
			fprintf(out, "%" PRIu64 " ", before);
		fprintf(out, "%" PRIu64 "\n", after);
	}
	folded_stacks_release(&paths);
	return err;
}
