// SPDX-License-Identifier: GPL-2.0
/*
 * Replays a recording. It stops at the first block that is cut or damaged, even if whole ones
 * follow: without the frees and the names in that block, they would tell of leaks that never were.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "recording.h"
#include "recording_blocks.h"
#include "recording_fields.h"
#include "size_class.h"
#include "util/array.h"
#include "util/base.h"
#include "util/hashmap.h"
#include "util/str.h"
#include "util/units.h"

#define ANY UINT64_MAX
#define MAX_LINES 4096

static const uint8_t kinds_by_version[RECORDING_VERSION + 1] = {
	[1] = EVENT_UNCERTAIN,
	[2] = EVENT_IGNORED,
	[3] = EVENT_KINDS,
};

/* The frames, stacks or thread names of a recording, by their numbers, which start at 1. */
struct defined {
	const void **items;
	size_t count, capacity;
};

/* A holder whose steps are still being read. They may go on in the next block. */
struct open_holder {
	struct event event; /* has no stack while no holder is open */
	struct holder holder;
	struct holder_step steps[MAX_HOLDER_STEPS];
};

struct recording_replay {
	struct reading *reading;
	struct error *error;
	struct blocks blocks;
	struct sink sink;
	uint32_t version;
	bool begun, ended;
	bool refused; /* a failure is the caller's own, and no fault of the file */
	uint64_t started, latest;
	struct frame_text *modules; /* with only the module's parts filled in */
	size_t module_count, module_capacity;
	struct hashmap module_copies; /* how many modules have had each path and build id */
	struct defined frames, stacks, comms;
	struct buffer texts;
	struct line *lines;
	size_t line_capacity;
	struct open_holder open;
};

/* Takes what the stack table has returned, where NULL means that memory ran out. */
static int define(struct defined *defined, const void *item)
{
	return item ? ARRAY_PUSH(defined->items, defined->count, defined->capacity, item) : -ENOMEM;
}

static void *take_optional(struct intake *from, const struct defined *defined)
{
	uint64_t number = intake_number(from, defined->count);

	return number ? (void *)defined->items[number - 1] : NULL;
}

static void *take_defined(struct intake *from, const struct defined *defined)
{
	void *item = take_optional(from, defined);

	from->failed |= !item;
	return item;
}

/* Makes a copy that outlives the block. NULL stays NULL. */
static int keep_string(struct recording_replay *replay, const char *text, const char **string)
{
	*string = text ? stack_table_string(replay->reading->stacks, text, SIZE_MAX) : NULL;
	return text && !*string ? -ENOMEM : 0;
}

static int take_string(struct recording_replay *replay, struct intake *from, const char **string)
{
	return keep_string(replay, intake_text(from), string);
}

/* In a replay a payload is its text, with the NUL. */
static void print_text(void *context UNUSED, const void *payload, size_t size UNUSED, FILE *out)
{
	str_print(out, payload);
}

static int read_origin(struct recording_replay *replay, struct intake *from)
{
	struct origin origin = { 0 };
	int err;

	if (take_string(replay, from, &origin.tool) || take_string(replay, from, &origin.host) ||
	    take_string(replay, from, &origin.target))
		return -ENOMEM;
	origin.traits = origin_traits_from_file((uint32_t)intake_number(from, UINT32_MAX));
	origin.spaces = (uint32_t)intake_number(from, (1U << SPACE_KINDS) - 1);
	origin.sample_interval = intake_number(from, INT64_MAX);
	origin.started = replay->started = intake_number(from, INT64_MAX);
	origin.wall_offset = (int64_t)unzigzag(intake_number(from, ANY));
	origin.print_payload = intake_number(from, 1) ? print_text : NULL;
	if (from->failed || !origin.tool)
		return -EBADMSG;
	replay->begun = true;
	err = replay->reading->begin(replay->reading, &origin, &replay->sink, replay->error);
	replay->refused = err != 0;
	return err;
}

/* A file that was replaced by a copy of itself was two modules in the run, and must stay two. */
static int read_module(struct recording_replay *replay, struct intake *from)
{
	struct frame_text *text =
		ARRAY_APPEND(replay->modules, replay->module_count, replay->module_capacity);
	uintptr_t count;
	uint64_t key;

	if (!text || take_string(replay, from, &text->module) ||
	    take_string(replay, from, &text->build_id))
		return -ENOMEM;
	if (!text->module)
		return -EBADMSG;
	key = hash_mix((uintptr_t)text->module, (uintptr_t)text->build_id);
	count = (uintptr_t)hashmap_get(&replay->module_copies, key);
	text->instance = (uint32_t)count;
	return hashmap_put(&replay->module_copies, key, (void *)(count + 1));
}

static int read_module_aliases(struct recording_replay *replay, struct intake *from)
{
	struct frame_text *text;

	if (!replay->module_count)
		return -EBADMSG;
	text = &replay->modules[replay->module_count - 1];
	if (take_string(replay, from, &text->soname) || take_string(replay, from, &text->loaded_as))
		return -ENOMEM;
	return from->failed ? -EBADMSG : 0;
}

/* Completes the frame with its displacement and its lines, and interns it. */
static int take_lines(struct recording_replay *replay, struct intake *from, struct frame_text text,
		      struct frame **frame)
{
	struct stack_table *stacks = replay->reading->stacks;

	text.displacement = intake_number(from, ANY);
	text.line_count = (uint32_t)intake_number(from, MAX_LINES);
	if (ARRAY_RESERVE(replay->lines, replay->line_capacity, text.line_count))
		return -ENOMEM;
	text.lines = replay->lines;
	for (uint32_t i = 0; i < text.line_count; i++) {
		replay->lines[i].function = intake_text(from);
		replay->lines[i].file = intake_text(from);
		replay->lines[i].number = (uint32_t)intake_number(from, UINT32_MAX);
		replay->lines[i].wrapper = replay->version > 1 && intake_number(from, 1);
	}
	if (from->failed)
		return -EBADMSG;
	/* Its stacks will be new, and so will not fit either. */
	*frame = stack_table_memory(stacks) < stack_table_limit(stacks) ?
			 stack_table_import(stacks, &text) :
			 stack_table_overflow_frame(stacks);
	return *frame ? 0 : -ENOMEM;
}

static int read_frame(struct recording_replay *replay, struct intake *from)
{
	uint64_t module = intake_number(from, replay->module_count);
	struct frame_text text = module ? replay->modules[module - 1] : (struct frame_text){ 0 };
	struct frame *frame;
	int err;

	text.offset = intake_number(from, ANY);
	text.address = intake_number(from, ANY);
	err = take_lines(replay, from, text, &frame);
	return err ? err : define(&replay->frames, frame);
}

/* Stacks hold the frame already, so it is changed in place. */
static int read_late_lines(struct recording_replay *replay, struct intake *from)
{
	struct frame *frame = take_defined(from, &replay->frames), *named;
	int err = take_lines(replay, from, (struct frame_text){ 0 }, &named);

	if (err || frame->line_count ||
	    named == stack_table_overflow_frame(replay->reading->stacks))
		return err;
	frame->lines = named->lines;
	frame->line_count = named->line_count;
	frame->displacement = named->displacement;
	return 0;
}

/* These names are no part of a frame's identity, so the interned frame can take them. */
static int read_line_aliases(struct recording_replay *replay, struct intake *from)
{
	struct stack_table *stacks = replay->reading->stacks;
	uint64_t index = intake_number(from, MAX_LINES);
	const struct frame *frame;
	struct line *line;

	if (!replay->frames.count)
		return -EBADMSG;
	frame = replay->frames.items[replay->frames.count - 1];
	if (!frame->module || stack_table_memory(stacks) >= stack_table_limit(stacks)) {
		intake_text(from);
		intake_text(from);
		return from->failed ? -EBADMSG : 0;
	}
	if (index >= frame->line_count)
		return -EBADMSG;
	line = (struct line *)&frame->lines[index];
	if (take_string(replay, from, &line->symbol) || take_string(replay, from, &line->aliases))
		return -ENOMEM;
	return from->failed ? -EBADMSG : 0;
}

static int read_stack(struct recording_replay *replay, struct intake *from)
{
	struct frame *frames[STACK_MAX_DEPTH];
	struct stack model = { .frames = frames };

	model.space = (enum space_kind)intake_number(from, SPACE_KINDS - 1);
	model.detail = (enum stack_detail)intake_number(from, STACK_DETAILS - 1);
	if (replay->version > 1) {
		model.cache = intake_text(from);
		model.reclaimable = intake_number(from, 1);
	}
	model.site = take_optional(from, &replay->frames);
	model.depth = (uint32_t)intake_number(from, STACK_MAX_DEPTH);
	for (uint32_t i = 0; i < model.depth; i++)
		frames[i] = take_defined(from, &replay->frames);
	if (from->failed)
		return -EBADMSG;
	return define(&replay->stacks, stack_table_intern(replay->reading->stacks, &model));
}

static int read_comm(struct recording_replay *replay, struct intake *from)
{
	const char *name = intake_text(from);

	if (!name)
		return -EBADMSG;
	return define(&replay->comms, stack_table_comm(replay->reading->stacks, name));
}

static int read_names(struct recording_replay *replay, struct intake *from)
{
	static int (*const readers[])(struct recording_replay *, struct intake *) = {
		[NAME_MODULE] = read_module,
		[NAME_FRAME] = read_frame,
		[NAME_STACK] = read_stack,
		[NAME_COMM] = read_comm,
		[NAME_LATE_LINES] = read_late_lines,
		[NAME_MODULE_ALIASES] = read_module_aliases,
		[NAME_LINE_ALIASES] = read_line_aliases,
	};
	int err = 0;

	while (!err && intake_more(from)) {
		uint64_t kind = intake_number(from, ARRAY_SIZE(readers) - 1);

		err = kind ? readers[kind](replay, from) : -EBADMSG;
	}
	return err;
}

static void take_place(struct intake *from, struct event *event)
{
	event->cpu = (uint16_t)intake_number(from, UINT16_MAX);
	event->space = (uint32_t)intake_number(from, space_id(SPACE_KINDS, 0) - 1);
	event->pid = (uint32_t)intake_number(from, UINT32_MAX);
	event->tid = (uint32_t)intake_number(from, UINT32_MAX);
}

/* `last` holds the time, place and address that the next event is encoded against. */
static void take_event(struct recording_replay *replay, struct intake *from, struct intake *texts,
		       struct event *last, struct event *event)
{
	uint64_t head = intake_byte(from), flags, size_class;
	uint64_t kind =
		(head & HEAD_KIND) == HEAD_KIND ? intake_number(from, UINT8_MAX) : head & HEAD_KIND;

	last->time += unzigzag(intake_number(from, ANY));
	flags = head & HEAD_FLAGS ? intake_number(from, UINT8_MAX) : 0;
	size_class = head & HEAD_SIZE_CLASS ? intake_number(from, SIZE_CLASSES - 1) : 0;
	if (head & HEAD_PLACE)
		take_place(from, last);
	*event = *last;
	event->kind = (uint8_t)kind;
	event->flags = (uint8_t)flags;
	event->size_class = (uint8_t)size_class;
	from->failed |= kind >= kinds_by_version[replay->version] ||
			(head & HEAD_SIZE_CLASS && replay->version < 3);
	if (event->kind == EVENT_GAP) {
		event->gap.until = event->time + unzigzag(intake_number(from, ANY));
		event->gap.allocations = intake_number(from, ANY);
		event->gap.frees = intake_number(from, ANY);
		return;
	}
	event->address = last->address += unzigzag(intake_number(from, ANY));
	event->size = intake_number(from, ANY);
	if (event->kind != EVENT_ALLOC)
		return;
	event->stack = take_defined(from, &replay->stacks);
	event->comm = take_optional(from, &replay->comms);
	from->failed |= event->stack && event->stack->space != space_kind_of(event->space);
	if (head & HEAD_TEXT) {
		event->payload = intake_text(texts);
		event->payload_size = event->payload ? (uint32_t)strlen(event->payload) + 1 : 0;
		from->failed |= !event->payload;
	}
}

static int deliver(struct recording_replay *replay, const struct event *event)
{
	int err = sink_take(&replay->sink, event);

	if (err)
		replay->refused = true;
	return err;
}

static int close_holder(struct recording_replay *replay)
{
	struct event *event = &replay->open.event;
	int err = event->held.stack ? deliver(replay, event) : 0;

	event->held.stack = NULL;
	return err;
}

/* Gathers a holder and its steps into one event, and passes the others on. */
static int pass_on(struct recording_replay *replay, const struct event *event,
		   const struct recorded_fields *fields)
{
	struct open_holder *open = &replay->open;
	int err;

	if (event->kind == EVENT_HOLDER_STEP) {
		struct holder_step *step;

		if (open->holder.step_count == MAX_HOLDER_STEPS)
			return 0;
		step = &open->steps[open->holder.step_count++];
		*step = (struct holder_step){ .stack = fields->stack, .blocks = fields->size };
		return keep_string(replay, fields->text, &step->label);
	}
	err = close_holder(replay);
	if (err)
		return err;
	if (event->kind != EVENT_HOLDER)
		return deliver(replay, event);
	open->event = *event;
	open->event.held.stack = fields->stack;
	open->event.held.by = &open->holder;
	open->holder = (struct holder){
		.held = { .bytes = (int64_t)fields->size, .objects = (int64_t)fields->address },
		.steps = open->steps,
	};
	return keep_string(replay, fields->text, &open->holder.root);
}

/* Reads the rest of an event that is no allocation, free or gap, and fills in its members. */
static int take_other(struct recording_replay *replay, struct intake *from, struct event *event)
{
	struct recorded_fields fields = { event->address, event->size };

	if (event->kind >= FIRST_KIND_WITH_TEXT) {
		fields.stack = take_optional(from, &replay->stacks);
		fields.text = intake_text(from);
	}
	event->address = event->size = 0;
	from->failed |= !recorded_fields_apply(&fields, event);
	return from->failed ? 0 : pass_on(replay, event, &fields);
}

static int read_events(struct recording_replay *replay, struct intake *from)
{
	struct intake texts = { 0 };
	struct event last = { 0 }, event;
	int err = 0;

	if (replay->texts.size)
		texts = (struct intake){ replay->texts.bytes,
					 replay->texts.bytes + replay->texts.size };
	replay->texts.size = 0;
	while (!err && intake_more(from)) {
		take_event(replay, from, &texts, &last, &event);
		if (from->failed)
			break;
		replay->latest = MAX(replay->latest, event.time);
		if (event.kind > EVENT_GAP)
			err = take_other(replay, from, &event);
		else if (replay->open.event.held.stack)
			err = pass_on(replay, &event, &(struct recorded_fields){ 0 });
		else
			err = deliver(replay, &event);
	}
	return err;
}

static int read_content(struct recording_replay *replay, uint32_t kind, struct intake *from)
{
	if (replay->begun == (kind == BLOCK_ORIGIN))
		return -EBADMSG;
	switch (kind) {
	case BLOCK_ORIGIN:
		return read_origin(replay, from);
	case BLOCK_NAMES:
		return read_names(replay, from);
	case BLOCK_TEXTS:
		replay->texts.size = 0;
		buffer_put(&replay->texts, from->at, (size_t)(from->end - from->at));
		return replay->texts.failed ? -ENOMEM : 0;
	case BLOCK_EVENTS:
		return read_events(replay, from);
	case BLOCK_END:
		replay->reading->end_time = intake_number(from, ANY);
		/* Before version 3, no event told of missing evidence. */
		if (intake_number(from, 1))
			replay->reading->missing |= missing_bit(MISSING_UNKNOWN);
		replay->ended = true;
		return 0;
	default: /* a later release may add kinds that an earlier one can do without */
		return 0;
	}
}

static int explain_failure(struct recording_replay *replay, int err, uint64_t offset)
{
	struct reading *reading = replay->reading;
	const char *fault = err == -ENODATA ? "cut short" : "damaged";

	if (replay->refused || err == -ENOMEM)
		return err;
	if (err != -ENODATA && err != -EBADMSG)
		return error_set(replay->error, err, "cannot read %s: %s", reading->name,
				 strerror(-err));
	if (!replay->begun)
		return error_set(replay->error, err,
				 "%s is %s, and holds no whole block of a recording\n"
				 "  copy it again, or record again where there is room",
				 reading->name, fault);
	reading_lacks(reading, MISSING_DAMAGED,
		      "%s is %s after %" PRIu64
		      " good bytes, so the report covers only the first %s of the run",
		      reading->name, fault, offset,
		      units_time(MAX(replay->latest, replay->started) - replay->started).text);
	return 0;
}

static int read_blocks(struct recording_replay *replay)
{
	while (!replay->ended) {
		uint64_t offset = replay->blocks.offset;
		struct intake content;
		uint32_t kind;
		int err = blocks_read(&replay->blocks, &kind, &content);

		if (!err)
			err = read_content(replay, kind, &content);
		if (err || content.failed)
			return explain_failure(replay, err ? err : -EBADMSG, offset);
	}
	if (fgetc(replay->blocks.file) != EOF)
		log_printf(replay->reading->notes,
			   "%s goes on after the end of its recording, and the rest is ignored\n"
			   "  to merge recordings, name each as a file of its own",
			   replay->reading->name);
	return 0;
}

static int read_head(struct recording_replay *replay)
{
	const char *name = replay->reading->name;
	uint32_t version = 0;
	int err = blocks_read_head(&replay->blocks, &version);

	if (err == -EBADMSG || (!err && !version))
		return error_set(
			replay->error, -EBADMSG,
			"%s does not begin as a recording does\n"
			"  recordings come from --record, and must be copied as binary files",
			name);
	if (err)
		return explain_failure(replay, err, 0);
	replay->version = version;
	if (version > RECORDING_VERSION)
		return error_set(replay->error, -ENOTSUP,
				 "%s is a recording of version %" PRIu32
				 ", and this release reads up to version %d\n"
				 "  open it with the release that wrote it, or a later one",
				 name, version, RECORDING_VERSION);
	return 0;
}

static int recording_read(FILE *in, struct reading *reading, struct error *error)
{
	struct recording_replay replay = { .reading = reading, .error = error, .blocks.file = in };
	int err = read_head(&replay);

	if (!err)
		err = read_blocks(&replay);
	if (!err)
		err = close_holder(&replay);
	blocks_release(&replay.blocks);
	free(replay.modules);
	hashmap_clear(&replay.module_copies, NULL);
	free(replay.frames.items);
	free(replay.stacks.items);
	free(replay.comms.items);
	free(replay.texts.bytes);
	free(replay.lines);
	return err;
}

/* A file that was cut or damaged within its magic is still claimed, so that we can explain that. */
static bool recording_recognise(const char *head, size_t size)
{
	return size && !memcmp(head, RECORDING_MAGIC, MIN(size, strcspn(RECORDING_MAGIC, "\r")));
}

const struct reader recording_reader = {
	.name = "recording",
	.summary = "what perf-prof wrote under --record",
	.recognise = recording_recognise,
	.read = recording_read,
};
