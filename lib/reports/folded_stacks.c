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

static int fill_path(struct paths *paths, struct path *path)
{
	const struct row *row = path->row;
	uint32_t *names, calls = 0;
	struct label room;

	for (struct call call = { row->stack }; call_next(&call);)
		calls++;
	path->length = (paths->totals.count > 1) + (row->doubt != DOUBT_NONE) + MAX(calls, 1);
	names = arena_alloc(paths->arena, path->length, sizeof(*names));
	if (!names)
		return -ENOMEM;
	path->names = names;
	if (paths->totals.count > 1) {
		snprintf(room.text, sizeof(room.text), "[%s]",
			 space_traits[row->stack->space].name);
		names[path->roots++] = roster_text(&paths->names, room.text);
	}
	if (row->doubt)
		names[path->roots++] = roster_text(&paths->names, FOLDED_UNCERTAIN_ROOT);
	if (!calls)
		names[path->roots] = roster_text(&paths->names, "[unknown]");
	for (struct call call = { row->stack }; call_next(&call);)
		names[path->roots + --calls] = roster_text(&paths->names, call_name(&call, &room));
	return paths->names.failed ? -ENOMEM : 0;
}

uint32_t paths_common(const struct path *a, const struct path *b)
{
	uint32_t common = 0;

	while (common < a->length && common < b->length && a->names[common] == b->names[common])
		common++;
	return common;
}

static int compare_paths(const void *left, const void *right, void *paths)
{
	const struct path *a = left, *b = right;
	int order = COMPARE(a->row->stack->space, b->row->stack->space);
	uint32_t common;

	if (!order)
		order = COMPARE(a->roots, b->roots);
	if (order)
		return order;
	common = paths_common(a, b);
	if (common < a->length && common < b->length)
		return strcmp(paths_name(paths, a->names[common]),
			      paths_name(paths, b->names[common]));
	return a->length != b->length ? COMPARE(a->length, b->length) : COMPARE(a->row, b->row);
}

int paths_make(struct paths *paths, const struct profile *profile)
{
	*paths = (struct paths){ .totals = profile_totals(profile), .arena = arena_new() };
	if (paths->arena)
		paths->items = arena_alloc(paths->arena, profile->row_count, sizeof(*paths->items));
	if (!paths->items)
		return -ENOMEM;
	for (size_t i = 0; i < profile->row_count; i++) {
		struct path path = { .row = &profile->rows[i] };
		struct tally after = path.row->before;

		tally_add(&after, path.row->live);
		path.before = MAX(0, profile_weight(profile, path.row->before));
		path.after = MAX(0, profile_weight(profile, after));
		if (!path.before && !path.after)
			continue;
		if (fill_path(paths, &path))
			return -ENOMEM;
		paths->items[paths->count++] = path;
	}
	qsort_r(paths->items, paths->count, sizeof(*paths->items), compare_paths, paths);
	return 0;
}

void paths_release(struct paths *paths)
{
	roster_release(&paths->names);
	arena_free(paths->arena);
	*paths = (struct paths){ 0 };
}

static bool same_path(const struct path *a, const struct path *b)
{
	return a->length == b->length && paths_common(a, b) == a->length;
}

int report_folded(const struct profile *profile, const struct view *view UNUSED, FILE *out)
{
	struct paths paths;
	int err = paths_make(&paths, profile);

	for (size_t i = 0; !err && i < paths.count;) {
		const struct path *path = &paths.items[i];
		uint64_t before = 0, after = 0;

		for (; i < paths.count && same_path(path, &paths.items[i]); i++) {
			before += (uint64_t)paths.items[i].before;
			after += (uint64_t)paths.items[i].after;
		}
		for (uint32_t j = 0; j < path->length; j++) {
			escape_print(out, SYNTAX_FOLDED, paths_name(&paths, path->names[j]));
			fputc(j + 1 < path->length ? ';' : ' ', out);
		}
		if (profile->difference)
			fprintf(out, "%" PRIu64 " ", before);
		fprintf(out, "%" PRIu64 "\n", after);
	}
	paths_release(&paths);
	return err;
}
