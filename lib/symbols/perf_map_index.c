// SPDX-License-Identifier: GPL-2.0
/* Parses perf maps. A line is read again when its name is wanted, and must still say the same. */
#include "perf_map_index.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "error.h"
#include "util/array.h"
#include "util/base.h"
#include "util/hash.h"
#include "util/search.h"
#include "util/str.h"

#define CHUNK_SIZE (64 * KIB)
#define TAIL_SIZE 256
#define MAX_CODE_SIZE (64 * MIB)
#define MAX_UNSORTED 1024
/* This bounds the cost of a look-up where ranges overlap without end. */
#define MAX_CANDIDATES 65536

struct perf_map_entry {
	uint64_t start;
	uint64_t reach; /* the highest end of the sorted entries up to this one */
	uint32_t size, position;
};

static char *parse_hex(char *text, uint64_t *number)
{
	char *end;

	if (!isxdigit((unsigned char)*text))
		return NULL;
	errno = 0;
	*number = strtoull(text, &end, 16);
	return !errno && isblank((unsigned char)*end) ? end + strspn(end, " \t") : NULL;
}

/* Returns the name, or NULL if the line is no entry. */
static char *parse_line(char *line, struct perf_map_entry *entry)
{
	char *rest = parse_hex(line, &entry->start);
	uint64_t size;

	rest = rest ? parse_hex(rest, &size) : NULL;
	if (!rest || !*rest || *rest == '\r' || !size || size > MAX_CODE_SIZE ||
	    entry->start > UINT64_MAX - size)
		return NULL;
	entry->size = (uint32_t)size;
	return rest;
}

static uint64_t hash_tail(int fd, uint64_t end)
{
	size_t size = MIN(end, TAIL_SIZE);
	char tail[TAIL_SIZE];

	if (pread(fd, tail, size, (off_t)(end - size)) != (ssize_t)size)
		return 0;
	return hash_bytes(tail, size, 0);
}

static int add_line(struct perf_map_index *index, char *line, size_t max_entries)
{
	struct perf_map_entry entry = { .position = (uint32_t)index->indexed };

	if (!parse_line(line, &entry))
		return 0;
	if (index->count >= max_entries)
		return -EFBIG;
	return ARRAY_PUSH(index->entries, index->count, index->capacity, entry);
}

/* A last line with no newline may be half written, and waits for the next call. */
static int read_lines(struct perf_map_index *index, int fd, uint64_t size, size_t max_entries)
{
	char chunk[CHUNK_SIZE], line[PERF_MAP_MAX_LINE];
	uint64_t position = index->indexed;
	size_t length = 0;

	while (position < size) {
		ssize_t got =
			pread(fd, chunk, MIN(sizeof(chunk), size - position), (off_t)position);

		if (got <= 0)
			return got ? error_from_errno() : 0;
		/* A hole costs its writer nothing, and would cost us its size at each look. */
		if (memchr(chunk, '\0', (size_t)got) && !memchr(chunk, '\n', (size_t)got))
			return -EILSEQ;
		for (const char *at = chunk, *end = chunk + got; at < end;) {
			const char *newline = memchr(at, '\n', (size_t)(end - at));
			size_t part =
				MIN((size_t)((newline ?: end) - at), sizeof(line) - 1 - length);
			int err;

			memcpy(line + length, at, part);
			length += part;
			if (!newline)
				break;
			line[length] = '\0';
			err = add_line(index, line, max_entries);
			if (err)
				return err;
			at = newline + 1;
			index->indexed = position + (uint64_t)(at - chunk);
			length = 0;
		}
		position += (uint64_t)got;
	}
	return 0;
}

static int compare_entries(const void *left, const void *right)
{
	const struct perf_map_entry *a = left, *b = right;

	return COMPARE(a->start, b->start) ?: COMPARE(a->position, b->position);
}

static void sort_entries(struct perf_map_index *index)
{
	uint64_t reach = 0;

	qsort(index->entries, index->count, sizeof(*index->entries), compare_entries);
	for (size_t i = 0; i < index->count; i++) {
		struct perf_map_entry *entry = &index->entries[i];

		entry->reach = reach = MAX(reach, entry->start + entry->size);
	}
	index->sorted = index->count;
}

void perf_map_index_clear(struct perf_map_index *index)
{
	free(index->entries);
	*index = (struct perf_map_index){ 0 };
}

int perf_map_index_update(struct perf_map_index *index, int fd, uint64_t size, size_t max_entries)
{
	int err;

	if (size <= index->indexed || hash_tail(fd, index->indexed) != index->tail_hash)
		perf_map_index_clear(index);
	err = size > PERF_MAP_MAX_SIZE ? -EFBIG : read_lines(index, fd, size, max_entries);
	if (err) {
		perf_map_index_clear(index);
		return err;
	}
	index->tail_hash = hash_tail(fd, index->indexed);
	if (index->count - index->sorted > MAX_UNSORTED)
		sort_entries(index);
	return 0;
}

static const struct perf_map_entry *better(const struct perf_map_entry *best,
					   const struct perf_map_entry *entry, uint64_t address,
					   uint64_t size_then)
{
	if (address < entry->start || address - entry->start >= entry->size)
		return best;
	if (!best)
		return entry;
	if (entry->position > best->position)
		return entry->position < size_then ? entry : best;
	return best->position < size_then ? best : entry;
}

static const struct perf_map_entry *find_entry(const struct perf_map_index *index, uint64_t address,
					       uint64_t size_then)
{
	const struct perf_map_entry *entries = index->entries, *best = NULL;
	size_t low = SEARCH_FIRST(i, index->sorted, entries[i].start > address);

	for (size_t i = low; i && entries[i - 1].reach > address; i--) {
		if (low - i == MAX_CANDIDATES)
			return NULL;
		best = better(best, &entries[i - 1], address, size_then);
	}
	for (size_t i = index->sorted; i < index->count; i++)
		best = better(best, &entries[i], address, size_then);
	return best;
}

static void drop_prefix(char *text, size_t length)
{
	memmove(text, text + length, strlen(text + length) + 1);
}

/* Takes a final ":NUMBER" off the text. */
static bool take_number(char *text, uint32_t *number)
{
	char *colon = strrchr(text, ':');

	if (!colon || !colon[1] || colon[1 + strspn(colon + 1, "0123456789")])
		return false;
	*number = (uint32_t)strtoul(colon + 1, NULL, 10);
	*colon = '\0';
	return true;
}

/*
 * Splits "JS:*NAME FILE:LINE:COLUMN". It drops the mark of the compiler, which would split a
 * function in three.
 */
static void split_v8_name(struct perf_map_symbol *symbol, char *name)
{
	char *blank;

	if (*name && strchr("~^+*", *name))
		drop_prefix(name, 1 + (name[1] == '\''));
	/* Both names and paths may have blanks. */
	blank = strstr(name, " /") ?: strstr(name, " file://");
	if (!blank)
		blank = strrchr(name, ' ');
	if (!blank || !take_number(blank, &symbol->line))
		return;
	take_number(blank, &symbol->line);
	*blank = '\0';
	symbol->file = blank[1] ? blank + 1 : NULL;
}

static void split_name(struct perf_map_symbol *symbol)
{
	static const char *const v8_kinds[] = { "JS:", "LazyCompile:", "Function:", "Script:",
						"Eval:" };
	char *text = symbol->function, *colon;

	for (size_t i = 0; i < ARRAY_SIZE(v8_kinds); i++) {
		if (str_starts_with(text, v8_kinds[i]))
			split_v8_name(symbol, text + strlen(v8_kinds[i]));
	}
	/* Python writes "py::NAME:FILE". */
	colon = str_starts_with(text, "py::") ? strchr(text + strlen("py::"), ':') : NULL;
	if (colon) {
		*colon = '\0';
		symbol->file = colon + 1;
	}
}

bool perf_map_index_find(const struct perf_map_index *index, int fd, uint64_t address,
			 uint64_t size_then, struct perf_map_symbol *symbol)
{
	const struct perf_map_entry *entry = find_entry(index, address, size_then);
	char *text = symbol->function, *name;
	struct perf_map_entry now;
	size_t length;

	if (!entry)
		return false;
	*symbol = (struct perf_map_symbol){ entry->start };
	if (pread(fd, text, sizeof(symbol->function) - 1, entry->position) <= 0)
		return false;
	length = strcspn(text, "\n");
	text[length - (length && text[length - 1] == '\r')] = '\0';
	name = parse_line(text, &now);
	if (!name || now.start != entry->start || now.size != entry->size)
		return false;
	drop_prefix(text, (size_t)(name - text));
	for (char *at = text; *at; at++) {
		if (str_is_control(at))
			*at = '?';
	}
	split_name(symbol);
	return true;
}
