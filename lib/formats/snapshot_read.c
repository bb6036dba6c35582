/*
 * Reads a snapshot. Members and flags that this release does not know are passed over, since a
 * later one may add them to the same version. Anything else that is amiss is an error which
 * names its place: a guess could hide a leak.
 */
#include <ctype.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "snapshot.h"
#include "snapshot_fields.h"
#include "util/arena.h"
#include "util/base.h"
#include "util/str.h"

#define ESCAPE_LENGTH 3 /* of a character that stands for a byte, in UTF-8 */

struct snapshot_parser {
	struct reading *reading;
	struct profile *profile;
	struct error *error;
	struct arena *scratch;
	struct module *modules;
	struct frame **frames;
	size_t module_count, frame_count;
	const char *list; /* the top-level array being read, for messages; or NULL */
	size_t index;
};

typedef int item_fn(struct snapshot_parser *parser, const json_t *item);

static int reject(struct snapshot_parser *parser, const char *name, const char *fault)
{
	error_write(parser->error, false, "%s is not a valid snapshot: ", parser->reading->name);
	if (parser->list)
		error_append(parser->error, "in %s[%zu], ", parser->list, parser->index);
	error_append(parser->error, "\"%s\" %s\n  it was edited or damaged: take another copy",
		     name, fault);
	return -EINVAL;
}

/* Null counts as absent, which is what jq and others make of a missing member. */
static const json_t *member(const json_t *object, const char *name)
{
	const json_t *value = json_object_get(object, name);

	return json_is_null(value) ? NULL : value;
}

static bool parse_digits(const char *text, bool is_signed, uint64_t *number)
{
	char *end;

	if (!isdigit((unsigned char)text[is_signed && *text == '-']))
		return false;
	errno = 0;
	*number = is_signed ? (uint64_t)strtoll(text, &end, 10) : strtoull(text, &end, 10);
	return !errno && !*end;
}

static bool parse_number(const json_t *value, bool is_signed, uint64_t *number)
{
	int64_t whole = json_integer_value(value);

	if (json_is_string(value))
		return parse_digits(json_string_value(value), is_signed, number);
	if (json_is_real(value)) {
		double real = json_real_value(value);

		if (real < (double)-SNAPSHOT_MAX_EXACT || real > (double)SNAPSHOT_MAX_EXACT)
			return false;
		whole = (int64_t)real;
		if ((double)whole != real)
			return false;
	}
	*number = (uint64_t)whole;
	return json_is_number(value) && (is_signed || whole >= 0);
}

static bool parse_address(const json_t *value, uint64_t *address)
{
	const char *text = json_string_value(value);
	size_t digits;

	if (!str_starts_with(text, "0x"))
		return false;
	digits = strspn(text + 2, "0123456789abcdefABCDEF");
	*address = strtoull(text, NULL, 16);
	return digits && digits <= 2 * sizeof(*address) && !text[2 + digits];
}

static int find_name(const char *const *names, const json_t *value)
{
	for (int i = 0; json_is_string(value) && names[i]; i++) {
		if (!strcmp(names[i], json_string_value(value)))
			return i;
	}
	return -1;
}

static bool parse_flags(const json_t *array, const char *const *names, uint32_t *flags)
{
	for (size_t i = 0; i < json_array_size(array); i++) {
		int bit = find_name(names, json_array_get(array, i));

		if (!json_is_string(json_array_get(array, i)))
			return false;
		if (bit >= 0)
			*flags |= 1U << bit;
	}
	return json_is_array(array);
}

static int get_text(struct snapshot_parser *parser, const char *from, const char **text)
{
	char *bytes = malloc(strlen(from) + 1);
	size_t length = 0;

	if (!bytes)
		return -ENOMEM;
	while (*from) {
		char escaped = (char)snapshot_escaped_byte(from);

		bytes[length++] = escaped ? escaped : *from;
		from += escaped ? ESCAPE_LENGTH : 1;
	}
	bytes[length] = '\0';
	*text = stack_table_string(parser->reading->stacks, bytes, length);
	free(bytes);
	return *text ? 0 : -ENOMEM;
}

static int get_fields(struct snapshot_parser *parser, const json_t *object,
		      const struct snapshot_field *fields, void *holder);

static int get_field(struct snapshot_parser *parser, const json_t *value,
		     const struct snapshot_field *field, void *target)
{
	const char *fault = "is not a whole number in its range";
	uint64_t number = 0;
	bool good = false;
	int choice;

	switch (field->type) {
	case FIELD_BOOL:
		*(bool *)target = json_is_true(value);
		good = json_is_boolean(value);
		fault = "is neither true nor false";
		break;
	case FIELD_SMALL:
		good = parse_number(value, false, &number) && number <= UINT32_MAX;
		*(uint32_t *)target = (uint32_t)number;
		break;
	case FIELD_UNSIGNED:
	case FIELD_SIGNED:
	case FIELD_CLOCK:
		good = parse_number(value, field->type != FIELD_UNSIGNED, target);
		break;
	case FIELD_ADDRESS:
		good = parse_address(value, target);
		fault = "is not a string such as \"0x7f00\"";
		break;
	case FIELD_TEXT:
		if (json_is_string(value))
			return get_text(parser, json_string_value(value), target);
		fault = "is not a string";
		break;
	case FIELD_CHOICE:
		choice = find_name(field->names, value);
		*(uint32_t *)target = (uint32_t)MAX(choice, 0);
		good = choice >= 0;
		fault = "is none of the words that it may be";
		break;
	case FIELD_FLAGS:
		good = parse_flags(value, field->names, target);
		fault = "is not an array of words";
		break;
	case FIELD_OBJECT:
		if (json_is_object(value))
			return get_fields(parser, value, field->fields, target);
		fault = "is not an object";
		break;
	}
	return good ? 0 : reject(parser, field->name, fault);
}

static int get_fields(struct snapshot_parser *parser, const json_t *object,
		      const struct snapshot_field *fields, void *holder)
{
	int err = 0;

	for (const struct snapshot_field *field = fields; !err && field->name; field++) {
		const json_t *value = member(object, field->name);

		if (value)
			err = get_field(parser, value, field, (char *)holder + field->offset);
		else if (field->required)
			err = reject(parser, field->name, "is missing");
	}
	return err;
}

/* An optional array of structs, into `arena`. */
static int get_objects(struct snapshot_parser *parser, const json_t *object, const char *name,
		       const struct snapshot_field *fields, struct arena *arena, size_t size,
		       void **items, size_t *count)
{
	const json_t *array = member(object, name);
	int err = 0;

	*items = NULL;
	*count = 0;
	if (array && !json_is_array(array))
		return reject(parser, name, "is not an array");
	if (!json_array_size(array))
		return 0;
	*items = arena_alloc(arena, json_array_size(array), size);
	if (!*items)
		return -ENOMEM;
	for (size_t i = 0; !err && i < json_array_size(array); i++) {
		const json_t *item = json_array_get(array, i);

		err = json_is_object(item) ?
			      get_fields(parser, item, fields, (char *)*items + i * size) :
			      reject(parser, name, "holds something that is not an object");
	}
	*count = err ? 0 : json_array_size(array);
	return err;
}

static int get_index(struct snapshot_parser *parser, const json_t *value, const char *name,
		     size_t count, size_t *index)
{
	uint64_t number;

	if (!parse_number(value, false, &number) || number >= count)
		return reject(parser, name, "refers to something that the file does not list");
	*index = (size_t)number;
	return 0;
}

static int get_frame(struct snapshot_parser *parser, const json_t *item)
{
	const json_t *module = member(item, "module");
	struct frame_text text = { 0 };
	struct frame frame = { 0 };
	size_t line_count, index = 0;
	void *lines;
	int err = get_objects(parser, item, "lines", line_fields, parser->scratch,
			      sizeof(struct line), &lines, &line_count);

	if (!err)
		err = get_fields(parser, item, frame_fields, &frame);
	if (!err && module)
		err = get_index(parser, module, "module", parser->module_count, &index);
	if (err)
		return err;
	if (module) {
		text.module = parser->modules[index].path;
		text.build_id = parser->modules[index].build_id;
	}
	text.offset = frame.offset;
	text.address = frame.address;
	text.displacement = frame.displacement;
	text.lines = lines;
	text.line_count = (uint32_t)line_count;
	parser->frames[parser->frame_count] = stack_table_import(parser->reading->stacks, &text);
	return parser->frames[parser->frame_count++] ? 0 : -ENOMEM;
}

static int get_reference(struct snapshot_parser *parser, const json_t *value, const char *name,
			 struct frame **frame)
{
	size_t index = 0;
	int err = get_index(parser, value, name, parser->frame_count, &index);

	if (!err)
		*frame = parser->frames[index];
	return err;
}

static int get_stack(struct snapshot_parser *parser, const json_t *item, const struct stack **stack)
{
	const json_t *indexes = member(item, "stack"), *site = member(item, "site");
	struct frame *frames[STACK_MAX_DEPTH];
	struct stack model = { .frames = frames };
	int err = get_fields(parser, item, stack_fields, &model);

	if (!err && !json_is_array(indexes))
		err = reject(parser, "stack", indexes ? "is not an array" : "is missing");
	if (!err && json_array_size(indexes) > STACK_MAX_DEPTH)
		err = reject(parser, "stack", "is deeper than a stack can be");
	for (; !err && model.depth < json_array_size(indexes); model.depth++)
		err = get_reference(parser, json_array_get(indexes, model.depth), "stack",
				    &frames[model.depth]);
	if (!err && site)
		err = get_reference(parser, site, "site", &model.site);
	if (err)
		return err;
	*stack = stack_table_intern(parser->reading->stacks, &model);
	return *stack ? 0 : -ENOMEM;
}

static int get_series(struct snapshot_parser *parser, const json_t *array, struct row *row)
{
	size_t length = parser->profile->series_length;
	uint64_t *points;

	if (!length || json_array_size(array) != length)
		return reject(parser, "series", "does not have \"series_length\" points");
	points = arena_alloc(parser->profile->arena, length, sizeof(*points));
	if (!points)
		return -ENOMEM;
	for (size_t i = 0; i < length; i++) {
		if (!parse_number(json_array_get(array, i), true, &points[i]))
			return reject(parser, "series",
				      "holds something that is not a whole number");
	}
	row->series = (const int64_t *)points;
	return 0;
}

static int get_path(struct snapshot_parser *parser, const json_t *item, struct holder *holder)
{
	struct holder_step *steps;
	void *items;
	int err = get_objects(parser, item, "path", step_fields, parser->profile->arena,
			      sizeof(*steps), &items, &holder->step_count);

	holder->steps = steps = items;
	for (size_t i = 0; !err && i < holder->step_count; i++) {
		const json_t *step = json_array_get(member(item, "path"), i);

		if (member(step, "stack"))
			err = get_stack(parser, step, &steps[i].stack);
	}
	return err;
}

static int get_row(struct snapshot_parser *parser, const json_t *item)
{
	const json_t *series = member(item, "series");
	const struct stack *stack;
	struct row *row;
	void *comm_totals, *processes = NULL;
	int err = get_stack(parser, item, &stack);

	if (err)
		return err;
	row = profile_add_row(parser->profile, stack);
	if (!row)
		return -ENOMEM;
	err = get_objects(parser, item, "comms", comm_total_fields, parser->profile->arena,
			  sizeof(struct comm_total), &comm_totals, &row->comm_total_count);
	row->comm_totals = comm_totals;
	err = err   ?:
		      get_objects(parser, item, "processes", process_fields, parser->profile->arena,
				  sizeof(*row->processes), &processes, &row->process_count);
	row->processes = processes;
	err = err ?: get_path(parser, item, &row->holder);
	if (!err)
		err = get_fields(parser, item, row_fields, row);
	if (!err && !parser->profile->difference && (row->live.bytes < 0 || row->live.objects < 0))
		err = reject(parser, row->live.bytes < 0 ? "bytes" : "objects",
			     "is negative, which only a difference allows");
	return !err && series ? get_series(parser, series, row) : err;
}

static int get_list(struct snapshot_parser *parser, const json_t *root, const char *name,
		    item_fn *get_item)
{
	const json_t *array = member(root, name);
	int err = 0;

	if (!json_is_array(array))
		return reject(parser, name, array ? "is not an array" : "is missing");
	for (size_t i = 0; !err && i < json_array_size(array); i++) {
		const json_t *item = json_array_get(array, i);

		if (!json_is_object(item))
			return reject(parser, name, "holds something that is not an object");
		parser->list = name;
		parser->index = i;
		err = get_item(parser, item);
		parser->list = NULL;
	}
	return err;
}

static int check_version(struct snapshot_parser *parser, const json_t *root)
{
	const char *format = json_string_value(member(root, "format"));
	const char *writer = json_string_value(member(root, "writer"));
	uint64_t version;

	if (!format || strcmp(format, SNAPSHOT_FORMAT) != 0)
		return error_set(parser->error, -EINVAL,
				 "%s is JSON, but not a snapshot: its \"format\" is not \"%s\"\n"
				 "  snapshots come from --json and --snapshot-dir",
				 parser->reading->name, SNAPSHOT_FORMAT);
	if (!parse_number(member(root, "version"), false, &version) || !version)
		return reject(parser, "version", "is missing, or is not a number from 1 up");
	if (version > SNAPSHOT_VERSION)
		return error_set(parser->error, -ENOTSUP,
				 "%s is a snapshot of version %" PRIu64
				 ", and this release reads up to version %d\n"
				 "  open it with the release that wrote it (%.40s), or a later one",
				 parser->reading->name, version, SNAPSHOT_VERSION,
				 writer ? writer : "unknown");
	return 0;
}

static int get_annotations(struct snapshot_parser *parser, const json_t *root)
{
	struct profile *profile = parser->profile;
	void *only = NULL, *caches = NULL, *warnings = NULL, *programs = NULL;
	size_t count = 0;
	int err = get_objects(parser, root, "only", selection_fields, profile->arena,
			      sizeof(*profile->only), &only, &profile->only_count);

	err = err   ?:
		      get_objects(parser, root, "caches", cache_fields, profile->arena,
				  sizeof(*profile->caches), &caches, &profile->cache_count);
	err = err   ?:
		      get_objects(parser, root, "warnings", text_fields, parser->scratch,
				  sizeof(*profile->warnings), &warnings, &count);
	err = err   ?:
		      get_objects(parser, root, "programs", text_fields, profile->arena,
				  sizeof(*profile->programs), &programs, &profile->program_count);
	profile->programs = programs;
	profile->only = only;
	profile->caches = caches;
	profile->warning_count = MIN(count, MAX_WARNINGS_KEPT);
	if (warnings)
		memcpy(profile->warnings, warnings,
		       profile->warning_count * sizeof(*profile->warnings));
	return err;
}

static int get_head(struct snapshot_parser *parser, const json_t *root)
{
	const json_t *length = member(root, "series_length");
	struct profile *profile = parser->profile;
	void *suppressed;
	uint64_t points = 0;
	int err = get_objects(parser, root, "suppressed", suppressed_fields, profile->arena,
			      sizeof(struct suppressed), &suppressed, &profile->suppressed_count);

	profile->suppressed = suppressed;
	if (err)
		return err;
	if (length && (!parse_number(length, false, &points) || points > SNAPSHOT_MAX_SERIES))
		return reject(parser, "series_length", "is not a whole number in its range");
	profile->series_length = (size_t)points;
	return get_annotations(parser, root) ?: get_fields(parser, root, profile_fields, profile);
}

/* Whatever its source knew, a snapshot has the names of threads only if they were asked for. */
static bool lacks_comms(const struct profile *profile)
{
	bool anything_live = false;

	for (size_t i = 0; i < profile->row_count; i++) {
		if (profile->rows[i].comm_total_count)
			return false;
		anything_live |= !tally_empty(profile->rows[i].live);
	}
	return anything_live && !profile->difference;
}

/* The same goes for processes. */
static bool lacks_processes(const struct profile *profile)
{
	bool anything_live = false;

	for (size_t i = 0; i < profile->row_count; i++) {
		if (profile->rows[i].process_count)
			return false;
		anything_live |= !tally_empty(profile->rows[i].live);
	}
	return anything_live;
}

static int get_profile(struct snapshot_parser *parser, const json_t *root)
{
	void *modules;
	int err = check_version(parser, root);

	if (!err)
		err = get_head(parser, root);
	if (!err)
		err = get_objects(parser, root, "modules", module_fields, parser->scratch,
				  sizeof(struct module), &modules, &parser->module_count);
	if (err)
		return err;
	parser->modules = modules;
	parser->frames = arena_alloc(parser->scratch, json_array_size(member(root, "frames")) + 1,
				     sizeof(*parser->frames));
	if (!parser->frames)
		return -ENOMEM;
	err = get_list(parser, root, "frames", get_frame);
	if (!err)
		err = get_list(parser, root, "rows", get_row);
	if (!err && lacks_comms(parser->profile))
		parser->profile->origin.traits &= ~(uint32_t)ORIGIN_COMMS;
	if (!err && lacks_processes(parser->profile))
		parser->profile->origin.traits &= ~(uint32_t)ORIGIN_PROCESSES;
	return err;
}

/* json_loadf() would fetch each byte by a call of its own. */
static size_t read_chunk(void *buffer, size_t size, void *in)
{
	return fread(buffer, 1, size, in);
}

static int reject_syntax(FILE *in, const char *name, const json_error_t *syntax,
			 struct error *error)
{
	if (ferror(in))
		return error_system(error, "cannot read %s: %m", name);
	if (json_error_code(syntax) == json_error_out_of_memory)
		return -ENOMEM;
	if (json_error_code(syntax) == json_error_premature_end_of_input)
		return error_set(error, -EINVAL,
				 "%s ends at line %d, before the snapshot does\n"
				 "  snapshots are written whole, so copy it again",
				 name, syntax->line);
	return error_set(error, -EINVAL,
			 "%s is not valid JSON: line %d, column %d: %s\n"
			 "  it was edited or damaged: take another copy",
			 name, syntax->line, syntax->column, syntax->text);
}

static int snapshot_read(FILE *in, struct reading *reading, struct error *error)
{
	struct snapshot_parser parser = { .reading = reading, .error = error };
	json_error_t syntax;
	json_t *root = json_load_callback(read_chunk, in, JSON_REJECT_DUPLICATES, &syntax);
	int err;

	if (!root)
		return reject_syntax(in, reading->name, &syntax, error);
	parser.profile = reading->profile = profile_new(&(struct origin){ .tool = "snapshot" });
	parser.scratch = arena_new();
	err = parser.profile && parser.scratch ? get_profile(&parser, root) : -ENOMEM;
	arena_free(parser.scratch);
	json_decref(root);
	return err;
}

/* The member need not come first, as it does not once a JSON tool has sorted the keys. */
static bool snapshot_recognise(const char *head, size_t size)
{
	static const char mark[] = "\"" SNAPSHOT_FORMAT "\"";
	size_t start = 0;

	while (start < size && isspace((unsigned char)head[start]))
		start++;
	return start < size && head[start] == '{' && memmem(head, size, mark, sizeof(mark) - 1);
}

const struct reader snapshot_reader = {
	.name = "snapshot",
	.summary = "a snapshot or a --json report of perf-prof",
	.recognise = snapshot_recognise,
	.read = snapshot_read,
};
