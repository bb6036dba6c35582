// SPDX-License-Identifier: GPL-2.0
/* The layouts of perf records, from perf_event_open(2). All are made of 8-byte words. */
#include "perf_record.h"

#include <sys/sysmacros.h>

#include "util/base.h"

#define TRAILER_WORDS 2

struct words {
	const uint64_t *next;
	uint64_t left;
};

struct id_pair {
	uint32_t first, second;
};

static struct words words_of(const struct perf_event_header *record)
{
	return (struct words){ (const void *)(record + 1), record->size / 8 - 1 };
}

/* Consumes `count` words and returns the first; or returns NULL if fewer are left. */
static const uint64_t *take(struct words *words, uint64_t count)
{
	const uint64_t *taken = words->next;

	if (count > words->left)
		return NULL;
	words->next += count;
	words->left -= count;
	return taken;
}

static struct id_pair pair_of(const uint64_t *word)
{
	struct id_pair pair;

	memcpy(&pair, word, sizeof(pair));
	return pair;
}

static bool decode_user_state(struct words *words, const struct sample_layout *layout,
			      struct sample *sample)
{
	const uint64_t *word, *body;

	if (layout->type & PERF_SAMPLE_REGS_USER) {
		if (!(word = take(words, 1)) ||
		    !(body = take(words, *word ? layout->register_count : 0)))
			return false;
		sample->registers = *word == PERF_SAMPLE_REGS_ABI_64 ? body : NULL;
	}
	if (layout->type & PERF_SAMPLE_STACK_USER) {
		if (!(word = take(words, 1)) || !(body = take(words, *word ? *word / 8 + 1 : 0)))
			return false;
		/* After the copy comes the length of the part that could be read. */
		if (*word)
			sample->user_stack = (struct raw_record){
				(const char *)body, (uint32_t)MIN(body[*word / 8], *word / 8 * 8)
			};
	}
	return true;
}

bool sample_decode(const struct perf_event_header *record, const struct sample_layout *layout,
		   struct sample *sample)
{
	bool has_thread = layout->type & PERF_SAMPLE_TID;
	struct words words = words_of(record);
	const uint64_t *word = take(&words, 2 + has_thread);

	if (!word)
		return false;
	*sample = (struct sample){ .time = word[1 + has_thread] };
	if (has_thread) {
		sample->pid = pair_of(word + 1).first;
		sample->tid = pair_of(word + 1).second;
	}
	if (layout->type & PERF_SAMPLE_CALLCHAIN) {
		if (!(word = take(&words, 1)) || !(sample->callchain = take(&words, *word)))
			return false;
		sample->depth = *word;
	}
	if (layout->type & PERF_SAMPLE_RAW) {
		uint32_t size = words.left ? pair_of(words.next).first : 0;

		word = take(&words, ((uint64_t)size + sizeof(size) + 7) / 8);
		if (!word)
			return false;
		sample->raw = (struct raw_record){ (const char *)word + sizeof(size), size };
	}
	return decode_user_state(&words, layout, sample);
}

/* Returns the string that fills the rest of a record, or NULL if it has no end. */
static const char *take_string(const struct words *words)
{
	return memchr(words->next, '\0', words->left * 8) ? (const char *)words->next : NULL;
}

static bool decode_mapping(struct words *words, struct mapping *mapping)
{
	const uint64_t *word = take(words, 7);

	if (!word)
		return false;
	*mapping = (struct mapping){
		.start = word[0],
		.end = word[0] + word[1],
		.file_offset = word[2],
		.device = makedev(pair_of(word + 3).first, pair_of(word + 3).second),
		.inode = word[4],
		.path = take_string(words),
	};
	return mapping->path && mapping->start < mapping->end;
}

bool task_record_decode(const struct perf_event_header *record, struct task_record *task)
{
	struct words words = words_of(record);
	const uint64_t *word = take(&words, 1);

	if (!word || words.left < TRAILER_WORDS)
		return false;
	words.left -= TRAILER_WORDS;
	*task = (struct task_record){
		.time = record_time(record),
		.pid = pair_of(word).first,
		.tid = pair_of(word).second,
	};
	switch (record->type) {
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		task->change = record->type == PERF_RECORD_FORK ? TASK_FORK : TASK_EXIT;
		task->parent_pid = pair_of(word).second;
		word = take(&words, 1);
		if (!word)
			return false;
		task->tid = pair_of(word).first;
		task->parent_tid = pair_of(word).second;
		return true;
	case PERF_RECORD_COMM:
		task->change = record->misc & PERF_RECORD_MISC_COMM_EXEC ? TASK_EXEC : TASK_RENAME;
		task->comm = take_string(&words);
		return task->comm != NULL;
	case PERF_RECORD_MMAP2:
		task->change = TASK_MAP;
		return decode_mapping(&words, &task->mapping);
	default:
		return false;
	}
}

uint64_t record_lost_count(const struct perf_event_header *record)
{
	struct words words = words_of(record);
	const uint64_t *word = take(&words, 2);

	return word ? word[1] : 0;
}
