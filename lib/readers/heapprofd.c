// SPDX-License-Identifier: GPL-2.0
/*
 * Reads the heap dumps in a Perfetto trace.
 *
 * A dump may span packets, and its samples come before their stacks, so it takes effect only at
 * its last packet: one that is cut off changes nothing. Counters are cumulative, and each dump
 * replaces those that it mentions. Names that are appended to a trace are applied at the end.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "heapprofd_stacks.h"
#include "perfetto.h"
#include "profile_builder.h"
#include "readers.h"
#include "util/array.h"
#include "util/base.h"

#define MAIN_HEAP "libc.malloc"
#define FLAG_STATE_CLEARED 1
#define FLAG_NEEDS_STATE 2

/* Field numbers, each named after its message. */
enum {
	PACKET_PROCESS_TREE = 2,
	PACKET_SEQUENCE = 10,
	PACKET_INTERNED_DATA = 12,
	PACKET_FLAGS = 13,
	PACKET_PROFILE = 37,
	PACKET_STATE_CLEARED = 41,
	PACKET_PREVIOUS_DROPPED = 42,
	PACKET_MODULE_SYMBOLS = 61,
	PROFILE_PROCESSES = 5,
	PROFILE_CONTINUED,
	PROFILE_INDEX,
	HEAP_PID = 1,
	HEAP_SAMPLES = 2,
	HEAP_NAME = 11,
	HEAP_INTERVAL = 12,
	HEAP_FIRST_INTERVAL = 13,
	SAMPLE_CALLSTACK = 1,
	SAMPLE_ALLOCATED = 2,
	SAMPLE_FREED = 3,
	SAMPLE_ALLOCATIONS = 5,
	SAMPLE_FREES = 6,
	SAMPLE_MAX = 8,
	SAMPLE_MAX_COUNT = 9,
	TREE_PROCESSES = 1,
	PROCESS_PID = 1,
	PROCESS_COMMAND = 3
};

/* The flags by which heapprofd says that it stopped watching a process. */
static const struct stop_reason {
	uint64_t field;
	const char *text;
	bool harmless;
} stop_reasons[] = {
	{ 4, "another session was profiling it\n  end that one, and record again" },
	{ 6, "the process disconnected, as it does when it exits", true },
	{ 7, "its buffer overran\n  record with a larger --shmem-size or --interval" },
	{ 8, "its buffer was corrupted" },
	{ 10, "heapprofd went over its own limit of memory or CPU" },
	{ 14, "the profiler inside the process failed" },
};

struct heap_counter {
	struct counter_key {
		uint64_t sequence, pid, callstack;
		const char *heap; /* interned */
	} key;
	const struct stack *stack; /* NULL if the trace does not define it */
	struct tally live, allocated;
};

struct sequence {
	uint64_t id;
	struct dictionary dictionary;
	bool lost_state;
	bool in_dump, has_index;
	uint64_t index; /* of its last ProfilePacket */
	struct heap_counter *samples; /* of the dump so far */
	size_t sample_count, sample_capacity;
};

struct trace {
	struct reading *reading;
	struct stack_builder builder;
	struct hashmap sequences, counters, symbols;
	struct hashmap commands; /* by pid */
	uint64_t interval;
	const char *first_heap;
	bool has_dump, several_heaps, has_peak_dump, lacks_counts, lost_packets;
	bool logged[ARRAY_SIZE(stop_reasons)];
};

static const char *intern_text(struct trace *trace, struct pb bytes, const char *otherwise)
{
	if (!pb_size(bytes))
		return stack_table_string(trace->builder.stacks, otherwise, SIZE_MAX);
	return stack_table_string(trace->builder.stacks, (const char *)bytes.at, pb_size(bytes));
}

static int64_t read_amount(struct pb sample, uint64_t number)
{
	uint64_t amount = pb_value(sample, number);

	if (amount <= READER_MAX_SIZE)
		return (int64_t)amount;
	*sample.malformed = true;
	return 0;
}

static void read_sample(struct trace *trace, struct pb sample, bool has_max_count,
			struct heap_counter *counter)
{
	struct tally *allocated = &counter->allocated;

	counter->key.callstack = pb_value(sample, SAMPLE_CALLSTACK);
	if (pb_find(sample, SAMPLE_MAX).number) {
		allocated->bytes = read_amount(sample, SAMPLE_MAX);
		allocated->objects = read_amount(sample, SAMPLE_MAX_COUNT);
		counter->live = *allocated;
		trace->lacks_counts |= !has_max_count;
		trace->has_peak_dump = true;
		return;
	}
	allocated->bytes = read_amount(sample, SAMPLE_ALLOCATED);
	allocated->objects = read_amount(sample, SAMPLE_ALLOCATIONS);
	counter->live.bytes = MAX(allocated->bytes - read_amount(sample, SAMPLE_FREED), 0);
	counter->live.objects = MAX(allocated->objects - read_amount(sample, SAMPLE_FREES), 0);
}

static void log_stop_reasons(struct trace *trace, struct pb heap)
{
	for (size_t i = 0; i < ARRAY_SIZE(stop_reasons); i++) {
		if (trace->logged[i] || !pb_value(heap, stop_reasons[i].field))
			continue;
		trace->logged[i] = true;
		if (!stop_reasons[i].harmless)
			trace->reading->missing |= missing_bit(MISSING_CAPTURE);
		log_printf(trace->reading->notes,
			   "%s: the profile of pid %" PRIu64 " ended early: %s",
			   trace->reading->name, pb_value(heap, HEAP_PID), stop_reasons[i].text);
	}
}

static int take_heap(struct trace *trace, struct sequence *sequence, struct pb heap)
{
	bool has_max_count = pb_value(heap, HEAP_FIRST_INTERVAL) > 0;
	uint64_t interval = pb_value(heap, HEAP_INTERVAL);
	struct counter_key key = {
		.sequence = sequence->id,
		.pid = pb_value(heap, HEAP_PID),
		.heap = intern_text(trace, pb_bytes(heap, HEAP_NAME), MAIN_HEAP),
	};
	struct pb sample;

	if (!key.heap)
		return -ENOMEM;
	log_stop_reasons(trace, heap);
	trace->interval = MAX(trace->interval, MIN(interval, READER_MAX_SIZE));
	while (pb_next_bytes(&heap, HEAP_SAMPLES, &sample)) {
		struct heap_counter *counter = ARRAY_APPEND(
			sequence->samples, sequence->sample_count, sequence->sample_capacity);

		if (!counter)
			return -ENOMEM;
		*counter = (struct heap_counter){ key };
		read_sample(trace, sample, has_max_count, counter);
	}
	return 0;
}

static bool same_key(const void *item, const void *key)
{
	const struct counter_key *a = item, *b = key;

	return a->sequence == b->sequence && a->pid == b->pid && a->callstack == b->callstack &&
	       a->heap == b->heap;
}

static int store_counter(struct trace *trace, const struct heap_counter *sample)
{
	const struct counter_key *key = &sample->key;
	uint64_t hash = hash_mix(hash_mix(key->sequence, key->pid),
				 hash_mix(key->callstack, (uintptr_t)key->heap));
	struct heap_counter *counter = hashmap_find(&trace->counters, hash, same_key, key);

	if (!counter)
		counter = hashmap_add_new(&trace->counters, hash, sizeof(*counter));
	if (!counter)
		return -ENOMEM;
	*counter = *sample;
	if (!trace->first_heap)
		trace->first_heap = key->heap;
	trace->several_heaps |= key->heap != trace->first_heap;
	return 0;
}

static int end_dump(struct trace *trace, struct sequence *sequence)
{
	int err = 0;

	for (size_t i = 0; !err && i < sequence->sample_count; i++) {
		struct heap_counter *sample = &sequence->samples[i];

		err = dictionary_stack(&sequence->dictionary, &trace->builder,
				       sample->key.callstack, &sample->stack);
		if (!err)
			err = store_counter(trace, sample);
	}
	dictionary_clear(&sequence->dictionary, &sequence->dictionary.of_dump);
	sequence->sample_count = 0;
	sequence->in_dump = false;
	trace->has_dump = true;
	return err;
}

static int take_profile(struct trace *trace, struct sequence *sequence, struct pb profile)
{
	struct pb_field index = pb_find(profile, PROFILE_INDEX);
	struct pb heaps = profile, heap;
	int err = dictionary_add_dump(&sequence->dictionary, profile);

	if (index.number) {
		trace->lost_packets |=
			index.value > (sequence->has_index ? sequence->index + 1 : 0);
		sequence->has_index = true;
		sequence->index = index.value;
	}
	sequence->in_dump = true;
	while (!err && pb_next_bytes(&heaps, PROFILE_PROCESSES, &heap))
		err = take_heap(trace, sequence, heap);
	if (err || pb_value(profile, PROFILE_CONTINUED) || *profile.malformed)
		return err;
	return end_dump(trace, sequence);
}

static int take_process_tree(struct trace *trace, struct pb tree)
{
	struct pb process, word;

	while (pb_next_bytes(&tree, TREE_PROCESSES, &process)) {
		uint64_t pid = pb_value(process, PROCESS_PID);
		const char *command;

		if (!pb_next_bytes(&process, PROCESS_COMMAND, &word) || !pb_size(word))
			continue;
		command = intern_text(trace, word, "");
		if (!command || hashmap_put(&trace->commands, pid, (void *)command))
			return -ENOMEM;
	}
	return 0;
}

static void sequence_free(void *item)
{
	struct sequence *sequence = item;

	dictionary_clear(&sequence->dictionary, &sequence->dictionary.interned);
	dictionary_clear(&sequence->dictionary, &sequence->dictionary.of_dump);
	free(sequence->samples);
	free(sequence);
}

static int take_packet(void *context, struct pb packet)
{
	struct trace *trace = context;
	uint64_t id = pb_value(packet, PACKET_SEQUENCE);
	struct sequence *sequence = hashmap_obtain(&trace->sequences, id, sizeof(*sequence));
	struct pb profile = pb_bytes(packet, PACKET_PROFILE);
	uint64_t flags = pb_value(packet, PACKET_FLAGS);
	int err;

	if (!sequence)
		return -ENOMEM;
	sequence->id = id;
	if (flags & FLAG_STATE_CLEARED || pb_value(packet, PACKET_STATE_CLEARED)) {
		dictionary_clear(&sequence->dictionary, &sequence->dictionary.interned);
		sequence->lost_state = false;
	} else if (pb_value(packet, PACKET_PREVIOUS_DROPPED)) {
		sequence->lost_state = true;
	}
	if (sequence->lost_state && flags & FLAG_NEEDS_STATE) {
		trace->lost_packets |= profile.at != NULL;
		return 0;
	}
	err = dictionary_add_interned(&sequence->dictionary,
				      pb_bytes(packet, PACKET_INTERNED_DATA));
	if (!err && profile.at)
		err = take_profile(trace, sequence, profile);
	if (!err)
		err = take_process_tree(trace, pb_bytes(packet, PACKET_PROCESS_TREE));
	if (!err)
		err = module_symbols_add(&trace->symbols, &trace->builder,
					 pb_bytes(packet, PACKET_MODULE_SYMBOLS));
	return err;
}

static int push_label(struct stack_builder *builder, const char *kind, const char *name)
{
	char label[128];

	snprintf(label, sizeof(label), "[%s %.100s]", kind, name);
	return stack_builder_push(builder, stack_table_label(builder->stacks, label));
}

static int add_counter(struct trace *trace, struct profile_builder *totals,
		       struct heap_counter counter)
{
	struct stack_builder *builder = &trace->builder;
	const char *command = hashmap_get(&trace->commands, counter.key.pid);
	char pid[32];
	int err;

	if (!command) {
		snprintf(pid, sizeof(pid), "pid:%" PRIu64, counter.key.pid);
		command = stack_table_string(builder->stacks, pid, SIZE_MAX);
	}
	if (!command)
		return -ENOMEM;
	if (trace->lacks_counts)
		counter.live.objects = counter.allocated.objects = 0;
	builder->depth = 0;
	err = counter.stack ? module_symbols_push(&trace->symbols, builder, counter.stack) :
			      push_label(builder, "stack", "missing from the trace");
	/* One heap may lie inside another, so their stacks are kept apart. */
	if (!err && trace->several_heaps)
		err = push_label(builder, "heap", counter.key.heap);
	if (err)
		return err;
	return profile_builder_add(totals, stack_builder_stack(builder), command, counter.live,
				   counter.allocated);
}

static void log_gaps(struct trace *trace)
{
	struct reading *reading = trace->reading;
	const struct sequence *sequence;
	const struct heap_counter *counter;
	bool unfinished = false, undefined = false;

	HASHMAP_FOREACH(sequence, &trace->sequences)
		unfinished |= sequence->in_dump;
	HASHMAP_FOREACH(counter, &trace->counters)
		undefined |= !counter->stack;
	if (unfinished)
		reading_lacks(reading, MISSING_DAMAGED,
			      "%s ends in the middle of a dump, which is left out", reading->name);
	if (trace->lost_packets || undefined)
		reading_lacks(reading, MISSING_CAPTURE,
			      "%s has lost packets, so stacks are missing or out of date\n"
			      "  record with a larger trace buffer",
			      reading->name);
}

/* A dump at the peak has only what was live then. Under sampling, objects count only samples. */
static uint32_t measures_of(const struct trace *trace)
{
	if (trace->has_peak_dump)
		return 0;
	return measure_bit(MEASURE_ALLOCATED) |
	       (trace->interval == 1 ? measure_bit(MEASURE_ALLOCATIONS) : 0);
}

static int make_profile(struct trace *trace)
{
	const struct origin origin = {
		.tool = "heapprofd",
		.traits = ORIGIN_SIZES | ORIGIN_COMMS | (trace->lacks_counts ? 0 : ORIGIN_COUNTS),
		.spaces = 1 << SPACE_HEAP,
		.sample_interval = trace->interval > 1 ? trace->interval : 0,
		.measures = measures_of(trace),
	};
	const struct heap_counter *counter;
	struct profile_builder totals = { 0 };
	int err = 0;

	HASHMAP_FOREACH(counter, &trace->counters) {
		if (!err)
			err = add_counter(trace, &totals, *counter);
	}
	if (!err)
		trace->reading->profile = profile_builder_profile(&totals, &origin);
	if (totals.sum.objects && trace->interval != 1)
		log_printf(
			trace->reading->notes,
			"%s: heapprofd samples, so bytes are estimates and objects count only samples",
			trace->reading->name);
	profile_builder_clear(&totals);
	return !err && !trace->reading->profile ? -ENOMEM : err;
}

static int explain(int err, const char *name, struct error *error)
{
	if (err == -E2BIG)
		return error_set(error, err, "%s has a stack deeper than the limit of %d frames",
				 name, STACK_MAX_DEPTH);
	if (err == -EOVERFLOW)
		return error_set(error, err, "%s has a total beyond the limit of 2^63", name);
	if (err == -ENODATA)
		return error_set(
			error, err,
			"%s has no whole heap dump\n"
			"  record with the data source android.heapprofd, and let it finish",
			name);
	return err;
}

static int read_trace(FILE *in, struct reading *reading, struct error *error)
{
	struct trace trace = { reading, { reading->stacks, SPACE_HEAP } };
	int err = perfetto_visit(in, reading, take_packet, &trace);

	if (!err && !trace.has_dump)
		err = -ENODATA;
	if (!err) {
		log_gaps(&trace);
		err = make_profile(&trace);
	}
	stack_builder_release(&trace.builder);
	hashmap_clear(&trace.sequences, sequence_free);
	hashmap_clear(&trace.counters, free);
	hashmap_clear(&trace.symbols, NULL);
	hashmap_clear(&trace.commands, NULL);
	return explain(err, reading->name, error);
}

const struct reader heapprofd_reader = {
	.name = "heapprofd",
	.summary = "a Perfetto trace with heap dumps",
	.recognise = perfetto_recognise,
	.read = read_trace,
};
