// SPDX-License-Identifier: GPL-2.0
/* A recording gives back its events, and of a damaged one exactly those of its whole blocks. */
#include "formats/recording.h"

#include <stdlib.h>
#include <string.h>

#include "size_class.h"
#include "support/unit.h"

#define EVENTS 240
#define EVENTS_IN_BATCH 40
#define BATCHES (EVENTS / EVENTS_IN_BATCH)
#define END_TIME 777

/* Events and their replay are in one stack table, where equal stacks are equal pointers. */
struct tape {
	uint64_t seed;
	struct stack_table *stacks;
	struct event events[EVENTS];
	struct holder holder;
	struct holder_step steps[2];
	char *bytes;
	size_t size;
	size_t origin_end, batch_ends[BATCHES];

	struct reading reading;
	struct error error;
	struct origin origin;
	size_t replayed, notes;
};

static const char *const payloads[] = { "odd", "eight by", "" };

static void print_payload(void *context UNUSED, const void *payload, size_t size, FILE *out)
{
	fprintf(out, "<%.*s>", (int)size, (const char *)payload);
}

static const struct origin origin = {
	"tool", NULL, "a target",    ORIGIN_SIZES | ORIGIN_TIMES, 1 << SPACE_HEAP, 4096,
	5,	-6,   print_payload,
};

static uint64_t any_number(struct tape *tape)
{
	return random_next(&tape->seed) >> random_below(&tape->seed, 64);
}

static const struct stack *any_stack(struct tape *tape, enum space_kind space)
{
	uint32_t kind = (uint32_t)random_below(&tape->seed, 12);
	struct line lines[] = { { "inner\xff", "a.c", kind, kind > 5 }, { "outer", NULL, 0 } };
	struct frame_text text = {
		"/lib/x.so", kind & 1 ? "abcd" : NULL, kind, ~0ULL - kind, 7, lines, kind % 3
	};
	struct frame *frames[] = { stack_table_import(tape->stacks, &text),
				   stack_table_label(tape->stacks, "main") };
	struct stack model = { frames,
			       kind & 2 ? frames[1] : NULL,
			       kind % 3,
			       0,
			       space,
			       (enum stack_detail)(kind % 4),
			       kind > 3 ? "filp" : NULL,
			       kind > 7 };

	return stack_table_intern(tape->stacks, &model);
}

static const struct holder *any_holder(struct tape *tape, const struct stack *stack)
{
	if (!tape->holder.root) {
		tape->steps[0] = (struct holder_step){ NULL, any_number(tape), "older" };
		tape->steps[1] = (struct holder_step){ stack, any_number(tape) };
		tape->holder = (struct holder){ "root", { 640, 10 }, tape->steps, 2 };
	}
	return &tape->holder;
}

/* Fills in the members that the event's kind has. */
static void fill_event(struct tape *tape, struct event *event, const char *text)
{
	const struct stack *stack = any_stack(tape, space_kind_of(event->space));
	uint64_t a = any_number(tape), b = any_number(tape);

	switch (event->kind) {
	case EVENT_EXEC:
	case EVENT_EXIT:
	case EVENT_SCAN:
	case EVENT_ALLOCATIONS_END:
	case EVENT_EXITING:
	case EVENT_UNSAMPLED:
	case EVENT_RESTART:
		break;
	case EVENT_GAP:
		event->gap = (typeof(event->gap)){ a, b, any_number(tape) };
		break;
	case EVENT_RSS:
		event->rss.bytes = a;
		break;
	case EVENT_UNCERTAIN:
		event->uncertain.reason = a % UNCERTAINTIES;
		event->uncertain.since = b;
		break;
	case EVENT_HOLDER:
		event->held = (typeof(event->held)){ stack, any_holder(tape, stack) };
		break;
	case EVENT_CACHE:
		event->cache = (typeof(event->cache)){ text, (int64_t)a, (int64_t)b };
		break;
	case EVENT_CACHE_FOUND:
		event->cache_found = (typeof(event->cache_found)){ stack, text };
		break;
	case EVENT_CONTENTS:
		event->contents = (typeof(event->contents)){ stack, text };
		break;
	case EVENT_PROCESS:
		event->process.arguments = text;
		break;
	case EVENT_MEMORY:
		event->memory.part = a % MEMORY_PARTS;
		event->memory.value = (int64_t)b;
		break;
	case EVENT_WARNING:
		event->warning.text = text;
		break;
	case EVENT_BLOCK_COUNT:
		event->block_count = (typeof(event->block_count)){ (int64_t)a, b };
		break;
	case EVENT_MISSING:
		event->missing.reason = a % MISSING_REASONS;
		event->missing.withdrawn = b & 1;
		event->missing.text = text;
		break;
	case EVENT_LEFT_OUT:
		event->left_out.path = text;
		event->left_out.reason = a % LEFT_OUT_REASONS;
		break;
	case EVENT_RUNTIME_STATE:
		event->runtime.state = a % RUNTIME_STATES;
		break;
	case EVENT_ENDING:
		event->ending = (typeof(event->ending)){ a % ENDING_KINDS, (uint32_t)b, text };
		break;
	default:
		event->address = a;
		event->size = b;
	}
}

static struct event any_event(struct tape *tape)
{
	enum space_kind space = (enum space_kind)random_below(&tape->seed, SPACE_KINDS);
	uint64_t kind = random_below(&tape->seed, 2 * EVENT_KINDS),
		 which = random_below(&tape->seed, 4);
	struct event event = { .time = any_number(tape),
			       .kind = kind < EVENT_KINDS && kind != EVENT_HOLDER_STEP ?
					       kind :
					       EVENT_ALLOC };

	event.flags = (uint8_t)(which & 1 ? 0 : random_next(&tape->seed));
	event.size_class = (uint8_t)(which & 2 ? 0 : random_below(&tape->seed, SIZE_CLASSES));
	event.cpu = (uint16_t)any_number(tape);
	event.space = space_id(space, (uint32_t)any_number(tape));
	event.pid = (uint32_t)any_number(tape);
	event.tid = (uint32_t)any_number(tape);
	fill_event(tape, &event, which < ARRAY_SIZE(payloads) ? payloads[which] : NULL);
	if (event.kind != EVENT_ALLOC)
		return event;
	event.stack = any_stack(tape, space);
	if (which < ARRAY_SIZE(payloads)) {
		event.comm = stack_table_comm(tape->stacks, payloads[which]);
		event.payload = payloads[which];
		event.payload_size = (uint32_t)strlen(payloads[which]);
	}
	return event;
}

static struct tape *record(uint64_t run)
{
	struct recording_encoder *encoder = recording_encoder_new(true);
	struct tape *tape = calloc(1, sizeof(*tape));
	struct recording_writer *writer;
	FILE *out;

	require(tape && encoder);
	tape->seed = random_seed(run);
	tape->stacks = stack_table_new(0);
	out = open_memstream(&tape->bytes, &tape->size);
	assert_int_equal(recording_begin(&writer, out, &origin, true), 0);
	tape->origin_end = tape->size;
	for (size_t i = 0; i < BATCHES; i++) {
		struct recording_batch *batch;

		for (size_t j = i * EVENTS_IN_BATCH; j < (i + 1) * EVENTS_IN_BATCH; j++) {
			tape->events[j] = j % 5 == 4 ? tape->events[j - 1] : any_event(tape);
			assert_int_equal(recording_encode(encoder, &tape->events[j]), 0);
		}
		batch = recording_take(encoder);
		assert_int_equal(recording_write(writer, batch), 0);
		recording_batch_free(batch);
		tape->batch_ends[i] = tape->size;
	}
	assert_int_equal(recording_end(writer, END_TIME), 0);
	fclose(out);
	recording_writer_free(writer);
	recording_encoder_free(encoder);
	return tape;
}

static void tape_free(struct tape *tape)
{
	stack_table_free(tape->stacks);
	free(tape->bytes);
	free(tape);
}

static const char **text_of(struct event *event)
{
	switch (event->kind) {
	case EVENT_CACHE:
		return &event->cache.name;
	case EVENT_CACHE_FOUND:
		return &event->cache_found.name;
	case EVENT_PROCESS:
		return &event->process.arguments;
	case EVENT_LEFT_OUT:
		return &event->left_out.path;
	case EVENT_WARNING:
		return &event->warning.text;
	case EVENT_CONTENTS:
		return &event->contents.text;
	case EVENT_ENDING:
		return &event->ending.name;
	default:
		return event->kind == EVENT_MISSING ? &event->missing.text : NULL;
	}
}

static void compare_holders(const struct holder *found, const struct holder *expected)
{
	assert_string_equal(found->root, expected->root);
	assert_memory_equal(&found->held, &expected->held, sizeof(found->held));
	assert_int_equal(found->step_count, expected->step_count);
	assert_string_equal(found->steps[0].label, expected->steps[0].label);
	assert_memory_equal(found->steps, expected->steps, offsetof(struct holder_step, label));
	assert_memory_equal(&found->steps[1], &expected->steps[1], sizeof(*found->steps));
}

static int compare_event(void *context, const struct event *event)
{
	struct tape *tape = context;
	struct event *expected = &tape->events[tape->replayed++];
	struct event copy = *event;
	char text[32];

	require(tape->replayed <= EVENTS);
	assert_int_equal(copy.kind, expected->kind);
	if (text_of(&copy) && *text_of(&copy)) {
		assert_string_equal(*text_of(&copy), *text_of(expected));
		*text_of(&copy) = *text_of(expected);
	}
	if (copy.kind == EVENT_HOLDER) {
		compare_holders(copy.held.by, expected->held.by);
		copy.held.by = expected->held.by;
	}
	assert_memory_equal(&copy, expected, offsetof(struct event, payload));
	assert_int_equal(event->size_class, expected->size_class);
	require(!event->payload == !expected->payload);
	if (event->payload) {
		snprintf(text, sizeof(text), "<%s>", (const char *)expected->payload);
		assert_string_equal(event->payload, text);
	}
	return 0;
}

static int begin(struct reading *reading, const struct origin *found, struct sink *sink,
		 struct error *error UNUSED)
{
	struct tape *tape = container_of(reading, struct tape, reading);

	tape->origin = *found;
	*sink = (struct sink){ compare_event, tape };
	return 0;
}

static void count_note(void *context, const char *text UNUSED)
{
	((struct tape *)context)->notes++;
}

static int replay(struct tape *tape, size_t size)
{
	struct log notes = { count_note, tape };
	FILE *in = size ? fmemopen(tape->bytes, size, "r") : fopen("/dev/null", "r");
	int err;

	require(in);
	tape->reading = (struct reading){ "tape", tape->stacks, &notes, .begin = begin };
	tape->replayed = tape->notes = 0;
	tape->error.text[0] = '\0';
	err = recording_reader.read(in, &tape->reading, &tape->error);
	tape->reading.notes = NULL;
	fclose(in);
	return err;
}

/* Checks the replay of a tape whose first `good` bytes are sound. */
static void assert_whole_blocks(struct tape *tape, size_t good, int err)
{
	size_t batches = 0;

	while (batches < BATCHES && tape->batch_ends[batches] <= good)
		batches++;
	assert_int_equal(tape->replayed, batches * EVENTS_IN_BATCH);
	if (good < tape->origin_end)
		assert_true(err < 0 && strstr(tape->error.text, "recording"));
	else
		assert_true(!err && tape->reading.missing && tape->notes == 1);
}

TEST(every_kind_of_event_comes_back_as_it_was)
{
	for (uint64_t run = 0; run < 100; run++) {
		struct tape *tape = record(run);

		assert_int_equal(replay(tape, tape->size), 0);
		assert_int_equal(tape->replayed, EVENTS);
		assert_true(!tape->reading.missing && !tape->notes);
		assert_int_equal(tape->reading.end_time, END_TIME);
		assert_string_equal(tape->origin.tool, origin.tool);
		assert_string_equal(tape->origin.target, origin.target);
		assert_null(tape->origin.host);
		assert_memory_equal(&tape->origin.traits, &origin.traits,
				    offsetof(struct origin, print_payload) -
					    offsetof(struct origin, traits));
		tape_free(tape);
	}
}

TEST(a_cut_at_any_byte_leaves_the_whole_blocks_and_a_warning_or_an_error)
{
	struct tape *tape = record(0);

	for (size_t size = 0; size < tape->size; size++) {
		assert_true(!size || recording_reader.recognise(tape->bytes, size));
		assert_whole_blocks(tape, size, replay(tape, size));
	}
	tape_free(tape);
}

TEST(a_flipped_bit_in_any_byte_is_noticed_before_its_block_is_used)
{
	struct tape *tape = record(1);

	for (size_t at = 0; at < tape->size; at++) {
		/* A high bit in a size would only make the reader set aside megabytes. */
		char bit = (char)(1 << at % 2);

		tape->bytes[at] ^= bit;
		assert_whole_blocks(tape, at, replay(tape, tape->size));
		tape->bytes[at] ^= bit;
	}
	tape_free(tape);
}

TEST(a_block_that_is_missing_from_the_middle_is_noticed)
{
	struct tape *tape = record(2);
	size_t from = tape->batch_ends[1], to = tape->batch_ends[2];

	memmove(tape->bytes + from, tape->bytes + to, tape->size - to);
	assert_whole_blocks(tape, from, replay(tape, tape->size - (to - from)));
	tape_free(tape);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_kind_of_event_comes_back_as_it_was),
		cmocka_unit_test(
			a_cut_at_any_byte_leaves_the_whole_blocks_and_a_warning_or_an_error),
		cmocka_unit_test(a_flipped_bit_in_any_byte_is_noticed_before_its_block_is_used),
		cmocka_unit_test(a_block_that_is_missing_from_the_middle_is_noticed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
