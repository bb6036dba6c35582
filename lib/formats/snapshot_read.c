// SPDX-License-Identifier: GPL-2.0
/*
 * Reads a snapshot. Members and flags that this release does not know are passed over, since a
 * later one may add them to the same version. Anything else that is amiss is an error which
 * names its place: a guess could hide a leak.
 *
 * Memory follows the stack table's limit. Rows come most important first, and frames in the order
 * of their first use, so the first of both are kept, and later rows are added up as overflow.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "model/totals.h"
#include "snapshot.h"
#include "snapshot_values.h"
#include "util/arena.h"
#include "util/array.h"
#include "util/base.h"

#define MIN_TEXT_LIMIT MIB
#define MAX_TEXT_LIMIT (64 * MIB)
#define MIN_PACKED_LIMIT (8 * MIB)
#define NO_MORE_ROOM 1

enum {
	LIST_FRAMES,
	LIST_ROWS
};

static int get_index(struct snapshot_parser *parser, const json_t *value, const char *name,
		     size_t count, size_t *index)
{
	uint64_t number;

	if (!snapshot_number(value, false, &number) || number >= count)
		return snapshot_reject(parser, name,
				       "refers to something that the file does not list");
	*index = (size_t)number;
	return 0;
}

static int get_frame(void *context, const json_t *item)
{
	struct snapshot_parser *parser = context;
	const json_t *module = snapshot_member(item, "module");
	struct frame_text text = { 0 };
	struct frame frame = { 0 };
	size_t line_count, index = 0;
	void *lines;
	int err = snapshot_get_objects(parser, item, "lines", line_fields, parser->scratch,
				       sizeof(struct line), &lines, &line_count);

	if (!err)
		err = snapshot_get_fields(parser, item, frame_fields, &frame);
	if (!err && module)
		err = get_index(parser, module, "module", parser->module_count, &index);
	if (err)
		return err;
	if (module) {
		text.module = parser->modules[index].path;
		text.build_id = parser->modules[index].build_id;
		text.soname = parser->modules[index].soname;
		text.loaded_as = parser->modules[index].loaded_as;
	}
	text.offset = frame.offset;
	text.address = frame.address;
	text.displacement = frame.displacement;
	text.lines = lines;
	text.line_count = (uint32_t)line_count;
	if (ARRAY_RESERVE(parser->frames, parser->frame_capacity, parser->frame_count + 1))
		return -ENOMEM;
	parser->frames[parser->frame_count] = stack_table_import(parser->reading->stacks, &text);
	if (!parser->frames[parser->frame_count++])
		return -ENOMEM;
	parser->index++;
	return stack_table_memory(parser->reading->stacks) + arena_memory(parser->scratch) <
			       parser->frames_end ?
		       0 :
		       NO_MORE_ROOM;
}

/* Sets `left_out` for a frame that there was no room for. */
static int get_reference(struct snapshot_parser *parser, const json_t *value, const char *name,
			 struct frame **frame, bool *left_out)
{
	size_t index = 0;
	int err = get_index(parser, value, name, parser->split.lists[LIST_FRAMES].count, &index);

	*left_out |= index >= parser->frame_count;
	if (!err && !*left_out)
		*frame = parser->frames[index];
	return err;
}

static int get_stack(struct snapshot_parser *parser, const json_t *item, bool left_out,
		     const struct stack **stack)
{
	const json_t *indexes = snapshot_member(item, "stack"),
		     *site = snapshot_member(item, "site");
	struct frame *frames[STACK_MAX_DEPTH];
	struct stack model = { .frames = frames };
	int err = snapshot_get_fields(parser, item, stack_fields, &model);

	if (!err && !json_is_array(indexes))
		err = snapshot_reject(parser, "stack", indexes ? "is not an array" : "is missing");
	if (!err && json_array_size(indexes) > STACK_MAX_DEPTH)
		err = snapshot_reject(parser, "stack", "is deeper than a stack can be");
	for (; !err && model.depth < json_array_size(indexes); model.depth++)
		err = get_reference(parser, json_array_get(indexes, model.depth), "stack",
				    &frames[model.depth], &left_out);
	if (!err && site)
		err = get_reference(parser, site, "site", &model.site, &left_out);
	if (err)
		return err;
	*stack = left_out ? stack_table_overflow(parser->reading->stacks, model.space) :
			    stack_table_intern(parser->reading->stacks, &model);
	return *stack ? 0 : -ENOMEM;
}

static int get_series(struct snapshot_parser *parser, const json_t *array, struct row *row)
{
	size_t length = parser->profile->series_length;
	uint64_t *points;

	if (!length || json_array_size(array) != length)
		return snapshot_reject(parser, "series", "does not have \"series_length\" points");
	points = arena_alloc(parser->profile->arena, length, sizeof(*points));
	if (!points)
		return -ENOMEM;
	for (size_t i = 0; i < length; i++) {
		if (!snapshot_number(json_array_get(array, i), true, &points[i]))
			return snapshot_reject(parser, "series",
					       "holds something that is not a whole number");
	}
	row->series = (const int64_t *)points;
	return 0;
}

static int get_path(struct snapshot_parser *parser, const json_t *item, struct holder *holder)
{
	struct holder_step *steps;
	void *items;
	int err = snapshot_get_objects(parser, item, "path", step_fields, parser->profile->arena,
				       sizeof(*steps), &items, &holder->step_count);

	holder->steps = steps = items;
	for (size_t i = 0; !err && i < holder->step_count; i++) {
		const json_t *step = json_array_get(snapshot_member(item, "path"), i);

		if (snapshot_member(step, "stack"))
			err = get_stack(parser, step, false, &steps[i].stack);
	}
	return err;
}

static int get_details(struct snapshot_parser *parser, const json_t *item, struct row *row)
{
	const json_t *series = snapshot_member(item, "series");
	int err = snapshot_get_fields(parser, item, row_lists, row);

	if (!err)
		err = get_path(parser, item, &row->holder);
	return !err && series ? get_series(parser, series, row) : err;
}

static int add_to_overflow(struct snapshot_parser *parser, const struct row *part)
{
	uint64_t key = hash_mix(hash_mix(part->stack->space, part->uncertainty), part->verdicts);
	uintptr_t number = (uintptr_t)hashmap_get(&parser->overflow_rows, key);
	struct profile *profile = parser->profile;
	struct row *row;

	if (!number) {
		number = profile->row_count + 1;
		/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
		if (!profile_add_row(profile, part->stack) ||
		    hashmap_put(&parser->overflow_rows, key, (void *)number))
			return -ENOMEM;
	}
	row = &profile->rows[number - 1];
	row->uncertainty = part->uncertainty;
	row->verdicts = part->verdicts;
	row->evidence.too_short |= part->evidence.too_short;
	row->evidence.open = MAX(row->evidence.open, part->evidence.open);
	tally_add(&row->evidence.per_hour, part->evidence.per_hour);
	tally_add(&row->live, part->live);
	tally_add(&row->before, part->before);
	churn_add(&row->churn, &part->churn);
	churn_add(&row->churn_before, &part->churn_before);
	tally_add(&row->ended, part->ended);
	parser->folded_rows++;
	return 0;
}

static int get_row(void *context, const json_t *item)
{
	struct snapshot_parser *parser = context;
	struct profile *profile = parser->profile;
	bool full = profile->row_count * sizeof(struct row) + arena_memory(profile->arena) >
		    stack_table_limit(parser->reading->stacks);
	struct row model = { 0 }, *row;
	struct stack written = { 0 };
	int err = get_stack(parser, item, full, &model.stack);

	if (!err)
		err = snapshot_get_fields(parser, item, row_fields, &model);
	if (!err && !profile->difference && (model.live.bytes < 0 || model.live.objects < 0))
		err = snapshot_reject(parser, model.live.bytes < 0 ? "bytes" : "objects",
				      "is negative, which only a difference allows");
	if (!err && model.stack->detail == STACK_OVERFLOW)
		err = snapshot_get_fields(parser, item, stack_fields, &written);
	if (err)
		return err;
	if (model.stack->detail == STACK_OVERFLOW && (full || written.detail != STACK_OVERFLOW)) {
		err = add_to_overflow(parser, &model);
	} else {
		row = profile_add_row(profile, model.stack);
		if (!row)
			return -ENOMEM;
		*row = model;
		err = get_details(parser, item, row);
	}
	parser->index++;
	return err;
}

static int get_list(struct snapshot_parser *parser, const struct json_list *list,
		    int (*get_item)(void *context, const json_t *item))
{
	const json_t *left = snapshot_member(parser->split.root, list->name);
	int err;

	if (!json_is_array(left))
		return snapshot_reject(parser, list->name, left ? "is not an array" : "is missing");
	if (json_array_size(left))
		return snapshot_reject(parser, list->name, "holds something that is not an object");
	parser->list = list->name;
	parser->index = 0;
	err = json_split_visit(&parser->split, list, get_item, parser);
	parser->list = NULL;
	return err == NO_MORE_ROOM ? 0 : err;
}

static int check_version(struct snapshot_parser *parser, const json_t *root)
{
	const char *format = json_string_value(snapshot_member(root, "format"));
	const char *writer = json_string_value(snapshot_member(root, "writer"));
	uint64_t version;

	if (!format || strcmp(format, SNAPSHOT_FORMAT) != 0)
		return error_set(parser->error, -EINVAL,
				 "%s is JSON, but not a snapshot: its \"format\" is not \"%s\"\n"
				 "  snapshots come from --json and --snapshot-dir",
				 parser->reading->name, SNAPSHOT_FORMAT);
	if (!snapshot_number(snapshot_member(root, "version"), false, &version) || !version)
		return snapshot_reject(parser, "version",
				       "is missing, or is not a number from 1 up");
	if (version > SNAPSHOT_VERSION)
		return error_set(parser->error, -ENOTSUP,
				 "%s is a snapshot of version %" PRIu64
				 ", and this release reads up to version %d\n"
				 "  open it with the release that wrote it (%.40s), or a later one",
				 parser->reading->name, version, SNAPSHOT_VERSION,
				 writer ? writer : "unknown");
	return 0;
}

static int get_warnings(struct snapshot_parser *parser, const json_t *root)
{
	struct profile *profile = parser->profile;
	void *warnings;
	size_t count;
	int err = snapshot_get_objects(parser, root, "warnings", text_fields, parser->scratch,
				       sizeof(*profile->warnings), &warnings, &count);

	profile->warning_count = MIN(count, MAX_WARNINGS_KEPT);
	if (warnings)
		memcpy(profile->warnings, warnings,
		       profile->warning_count * sizeof(*profile->warnings));
	return err;
}

static int get_missing(struct snapshot_parser *parser, const json_t *root)
{
	struct snapshot_missing missing = { 0 };
	struct profile *profile = parser->profile;
	int err = snapshot_get_fields(parser, root, missing_fields, &missing);

	profile->missing = missing.reasons;
	if (missing.unscanned)
		profile_add_missing(profile, MISSING_DEFAULT_SCAN, NULL);
	if (missing.incomplete && !profile_is_incomplete(profile))
		profile_add_missing(profile, MISSING_UNKNOWN, NULL);
	return err;
}

static int get_head(struct snapshot_parser *parser, const json_t *root)
{
	const json_t *length = snapshot_member(root, "series_length");
	struct profile *profile = parser->profile;
	uint64_t points = 0;
	int err = snapshot_get_fields(parser, root, profile_lists, profile);

	if (err)
		return err;
	if (length && (!snapshot_number(length, false, &points) || points > SNAPSHOT_MAX_SERIES))
		return snapshot_reject(parser, "series_length",
				       "is not a whole number in its range");
	profile->series_length = (size_t)points;
	err = get_warnings(parser, root);
	if (!err)
		err = snapshot_get_fields(parser, root, profile_fields, profile);
	if (!err)
		err = snapshot_get_fields(parser, root, profile_details, profile);
	profile->origin.traits = origin_traits_from_file(profile->origin.traits);
	return err ? err : get_missing(parser, root);
}

/* Whatever its source knew, a snapshot has threads and processes only if they were asked for. */
static void drop_absent_traits(struct profile *profile)
{
	bool comms = profile->difference, processes = false;

	if (!rows_have_live(profile->rows, profile->row_count))
		return;
	for (size_t i = 0; i < profile->row_count; i++) {
		comms |= profile->rows[i].comm_total_count > 0;
		processes |= profile->rows[i].process_count > 0;
	}
	if (!comms)
		profile->origin.traits &= ~(uint32_t)ORIGIN_COMMS;
	if (!processes)
		profile->origin.traits &= ~(uint32_t)ORIGIN_PROCESSES;
}

static int get_profile(struct snapshot_parser *parser, const json_t *root)
{
	void *modules;
	int err = check_version(parser, root);

	if (!err)
		err = get_head(parser, root);
	if (!err)
		err = snapshot_get_objects(parser, root, "modules", module_fields, parser->scratch,
					   sizeof(struct module), &modules, &parser->module_count);
	if (err)
		return err;
	parser->modules = modules;
	err = get_list(parser, &parser->split.lists[LIST_FRAMES], get_frame);
	if (!err)
		err = get_list(parser, &parser->split.lists[LIST_ROWS], get_row);
	if (!err && parser->folded_rows)
		log_printf(parser->reading->notes,
			   "%s: %" PRIu64 " of its %zu stacks do not fit in --max-memory, and are"
			   " counted together\n  raise it to see them",
			   parser->reading->name, parser->folded_rows,
			   parser->split.lists[LIST_ROWS].count);
	if (!err)
		drop_absent_traits(parser->profile);
	return err;
}

static int snapshot_read(FILE *in, struct reading *reading, struct error *error)
{
	size_t limit = MIN(stack_table_limit(reading->stacks), SIZE_MAX / 4);
	struct snapshot_parser parser = {
		.reading = reading,
		.error = error,
		.split = { reading->name,
			   error,
			   MIN(MAX(limit / 4, MIN_TEXT_LIMIT), MAX_TEXT_LIMIT),
			   MAX(2 * limit, MIN_PACKED_LIMIT),
			   { { "frames" }, { "rows" } } },
		.scratch = arena_new(),
		/*
		 * Frames that an earlier file brought cost nothing, so each file has its own share.
		 */
		.frames_end = MIN(stack_table_memory(reading->stacks) + limit / 2, 2 * limit),
	};
	int err = -ENOMEM;

	parser.profile = reading->profile = profile_new(&(struct origin){ .tool = "snapshot" });
	if (parser.profile && parser.scratch)
		err = json_split_read(&parser.split, in);
	if (!err)
		err = get_profile(&parser, parser.split.root);
	json_split_release(&parser.split);
	hashmap_clear(&parser.overflow_rows, NULL);
	arena_free(parser.scratch);
	free(parser.frames);
	return err;
}

/*
 * The member need not come first, as it does not once a JSON tool has sorted the keys. A snapshot
 * behind other lines is claimed too, so that the user is told of those.
 */
static bool snapshot_recognise(const char *head, size_t size)
{
	static const char mark[] = "\"" SNAPSHOT_FORMAT "\"";
	const char *found = memmem(head, size, mark, sizeof(mark) - 1);

	return found && memchr(head, '{', (size_t)(found - head));
}

const struct reader snapshot_reader = {
	.name = "snapshot",
	.summary = "a snapshot or a --json report of perf-prof",
	.recognise = snapshot_recognise,
	.read = snapshot_read,
};
