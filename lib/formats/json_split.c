// SPDX-License-Identifier: GPL-2.0
/*
 * This only finds where values end, by their brackets and quotes: jansson checks all of the syntax.
 *
 * A list is a series of chunks: the size of a zstd frame, and that frame. Within a chunk, each item
 * is the number of its first line less that of the item before, its size, and its text.
 */
#include "json_split.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

#include "util/base.h"

#define CHUNK_SIZE (256 * KIB)
/* Past this size, text that packs so well is one item over and over. */
#define MAX_REPEATED (128 * MIB)
#define REPEATED_RATIO 1000

struct json_scanner {
	struct json_split *split;
	FILE *in;
	uint64_t line, size;
	/* The value of `size` at the list's start, and when it was last packed. */
	uint64_t list_start, packed_at;
	struct buffer rest, item;
};

/* How far the scan of one value has come. */
struct json_nesting {
	size_t depth;
	bool in_string, escaped;
};

static int next_byte(struct json_scanner *scanner)
{
	int byte = getc_unlocked(scanner->in);

	scanner->line += byte == '\n';
	scanner->size++;
	return byte;
}

static bool is_blank(int byte)
{
	return byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r';
}

static void follow(struct json_nesting *nesting, int byte)
{
	if (nesting->escaped)
		nesting->escaped = false;
	else if (byte == '"')
		nesting->in_string = !nesting->in_string;
	else if (nesting->in_string)
		nesting->escaped = byte == '\\';
	else if (byte == '{' || byte == '[')
		nesting->depth++;
	else if ((byte == '}' || byte == ']') && nesting->depth)
		nesting->depth--;
}

static int refuse_size(const struct json_scanner *scanner, const char *what, uint64_t limit,
		       bool follows_cap)
{
	return error_set(scanner->split->error, -EFBIG,
			 "%s: by line %" PRIu64 ", %s beyond the limit of %s\n  %s",
			 scanner->split->name, scanner->line, what, units_size((int64_t)limit).text,
			 follows_cap ?
				 "if it is a whole snapshot with no padding, raise --max-memory" :
				 "is it really a snapshot?");
}

static int keep_byte(struct json_scanner *scanner, struct buffer *text, int byte)
{
	if (text->size >= scanner->split->max_text)
		return refuse_size(scanner, "one part of it is", scanner->split->max_text, true);
	if (text->size == text->capacity && !buffer_reserve(text, 1))
		return -ENOMEM;
	text->bytes[text->size++] = (uint8_t)byte;
	return 0;
}

static int skip_blanks(struct json_scanner *scanner, int *byte)
{
	for (size_t count = 0; is_blank(*byte = next_byte(scanner)); count++) {
		if (count == scanner->split->max_text)
			return refuse_size(scanner, "its white space is", count, true);
	}
	return 0;
}

static int pack_pending(struct json_scanner *scanner, struct json_list *list)
{
	size_t room = ZSTD_compressBound(list->pending.size), size;
	uint8_t *chunk;

	if (!list->pending.size)
		return 0;
	if (list->pending.failed || !buffer_reserve(&list->packed, sizeof(size) + room))
		return -ENOMEM;
	chunk = list->packed.bytes + list->packed.size;
	size = ZSTD_compress(chunk + sizeof(size), room, list->pending.bytes, list->pending.size,
			     1);
	if (ZSTD_isError(size))
		return -ENOMEM;
	memcpy(chunk, &size, sizeof(size));
	list->packed.size += sizeof(size) + size;
	list->pending.size = list->item_line = 0;
	scanner->packed_at = scanner->size;
	if (list->packed.size > scanner->split->max_packed)
		return refuse_size(scanner, "even its packed text is", scanner->split->max_packed,
				   true);
	if (scanner->size - scanner->list_start >
	    MAX(MAX_REPEATED, REPEATED_RATIO * list->packed.size))
		return refuse_size(scanner, "it repeats itself", MAX_REPEATED, false);
	if (scanner->size > JSON_SPLIT_MAX_SIZE || list->count > JSON_SPLIT_MAX_ITEMS)
		return refuse_size(scanner, "it has over 10 million items, or is",
				   JSON_SPLIT_MAX_SIZE, false);
	return 0;
}

/* The brace has been read. An item that the end of the file cuts off is dropped. */
static int take_item(struct json_scanner *scanner, struct json_list *list)
{
	struct json_nesting nesting = { 0 };
	uint64_t line = scanner->line;

	scanner->item.size = 0;
	for (int byte = '{';; byte = next_byte(scanner)) {
		int err;

		if (byte == EOF)
			return 0;
		err = keep_byte(scanner, &scanner->item, byte);
		if (err)
			return err;
		follow(&nesting, byte);
		if (!nesting.depth)
			break;
	}
	buffer_put_varint(&list->pending, line - list->item_line);
	list->item_line = line;
	buffer_put_varint(&list->pending, scanner->item.size);
	buffer_put(&list->pending, scanner->item.bytes, scanner->item.size);
	list->count++;
	/* Blanks between items fill no chunk, and must meet the limits too. */
	if (list->pending.size < CHUNK_SIZE && scanner->size - scanner->packed_at < MAX_REPEATED)
		return list->pending.failed ? -ENOMEM : 0;
	return pack_pending(scanner, list);
}

/*
 * Takes the objects at the start of an array, and leaves in `byte` what follows them. If that is
 * not the end of the array, a null stands in for them, so that jansson sees the same syntax.
 */
static int take_list(struct json_scanner *scanner, struct json_list *list, int *byte)
{
	uint64_t first_line = scanner->line;
	const char *stand_in = "";
	int err = skip_blanks(scanner, byte);

	scanner->list_start = scanner->size;
	while (!err && *byte == '{') {
		err = take_item(scanner, list);
		if (!err)
			err = skip_blanks(scanner, byte);
		stand_in = *byte == ']' ? "" : "null ";
		if (err || *byte != ',')
			break;
		err = skip_blanks(scanner, byte);
		stand_in = "null,";
	}
	buffer_put(&scanner->rest, stand_in, strlen(stand_in));
	list->root_line = first_line;
	list->lines = scanner->line - first_line;
	if (!err && scanner->rest.failed)
		return -ENOMEM;
	return err ? err : pack_pending(scanner, list);
}

/* Returns the list whose name is the string from `start` to `end` of the rest, or NULL. */
static struct json_list *find_list(const struct json_scanner *scanner, size_t start, size_t end)
{
	for (size_t i = 0; i < JSON_SPLIT_LISTS; i++) {
		struct json_list *list = &scanner->split->lists[i];

		if (!list->root_line && end == start + strlen(list->name) &&
		    !memcmp(scanner->rest.bytes + start, list->name, end - start))
			return list;
	}
	return NULL;
}

/* Stops at the first byte after the object that is no blank, which jansson will refuse. */
static int scan(struct json_scanner *scanner)
{
	struct json_nesting nesting = { 0 };
	size_t name_start = 0, name_end = 0;
	int byte = next_byte(scanner);
	bool begun = false;

	while (byte != EOF) {
		bool outside = !nesting.depth && !is_blank(byte), was_string = nesting.in_string;
		int err = keep_byte(scanner, &scanner->rest, byte);
		struct json_list *list;

		if (err || (outside && begun))
			return err;
		begun |= outside;
		follow(&nesting, byte);
		if (nesting.in_string != was_string)
			*(was_string ? &name_end : &name_start) = scanner->rest.size - was_string;
		list = byte == '[' && !nesting.in_string && nesting.depth == 2 ?
			       find_list(scanner, name_start, name_end) :
			       NULL;
		if (list)
			err = take_list(scanner, list, &byte);
		else
			byte = next_byte(scanner);
		if (err)
			return err;
	}
	return 0;
}

/* jansson may report a failure of malloc() as one of syntax. */
static json_t *parse(const void *text, size_t size, json_error_t *syntax, bool *out_of_memory)
{
	json_t *value;

	errno = 0;
	value = json_loadb(text ?: "", size, JSON_REJECT_DUPLICATES, syntax);
	*out_of_memory =
		!value && (errno == ENOMEM || json_error_code(syntax) == json_error_out_of_memory);
	return value;
}

static int refuse_syntax(const struct json_split *split, const json_error_t *syntax, uint64_t line)
{
	if (json_error_code(syntax) == json_error_premature_end_of_input)
		return error_set(split->error, -EINVAL,
				 "%s ends at line %" PRIu64 ", before the snapshot does\n"
				 "  snapshots are written whole, so copy it again",
				 split->name, line);
	return error_set(split->error, -EINVAL,
			 "%s is not valid JSON: line %" PRIu64 ": %s\n"
			 "  it was edited or damaged: take another copy",
			 split->name, line, syntax->text);
}

/* Turns a line number of the rest into that of the file. */
static uint64_t line_in_file(const struct json_split *split, uint64_t line)
{
	size_t first = split->lists[1].root_line < split->lists[0].root_line;

	for (size_t i = 0; i < JSON_SPLIT_LISTS; i++) {
		const struct json_list *list = &split->lists[i ^ first];

		line += line >= list->root_line ? list->lines : 0;
	}
	return line;
}

int json_split_read(struct json_split *split, FILE *in)
{
	struct json_scanner scanner = { split, in, .line = 1 };
	bool out_of_memory = false;
	json_error_t syntax;
	int err = scan(&scanner);

	if (!err && ferror(in))
		err = error_system(split->error, "cannot read %s: %m", split->name);
	if (!err)
		split->root = parse(scanner.rest.bytes, scanner.rest.size, &syntax, &out_of_memory);
	free(scanner.rest.bytes);
	free(scanner.item.bytes);
	if (err || split->root)
		return err;
	return out_of_memory ? -ENOMEM :
			       refuse_syntax(split, &syntax,
					     line_in_file(split, (uint64_t)MAX(syntax.line, 1)));
}

void json_split_release(struct json_split *split)
{
	json_decref(split->root);
	for (size_t i = 0; i < JSON_SPLIT_LISTS; i++) {
		free(split->lists[i].packed.bytes);
		free(split->lists[i].pending.bytes);
	}
}

static int visit_chunk(struct json_split *split, const uint8_t *at, const uint8_t *end,
		       int (*visit)(void *context, const json_t *item), void *context)
{
	uint64_t line = 0, step, size;
	int result = 0;

	for (; !result && varint_load(&at, end, &step) && varint_load(&at, end, &size);
	     at += size) {
		json_error_t syntax;
		bool out_of_memory;
		json_t *item = parse(at, size, &syntax, &out_of_memory);

		line += step;
		if (!item)
			return out_of_memory ?
				       -ENOMEM :
				       refuse_syntax(split, &syntax,
						     line + (uint64_t)MAX(syntax.line, 1) - 1);
		result = visit(context, item);
		json_decref(item);
	}
	return result;
}

int json_split_visit(struct json_split *split, const struct json_list *list,
		     int (*visit)(void *context, const json_t *item), void *context)
{
	struct buffer text = { 0 };
	int result = 0;

	for (size_t at = 0, size; !result && at < list->packed.size; at += sizeof(size) + size) {
		const uint8_t *frame = list->packed.bytes + at + sizeof(size);
		size_t text_size;

		memcpy(&size, frame - sizeof(size), sizeof(size));
		text_size = ZSTD_getFrameContentSize(frame, size);
		if (!buffer_reserve(&text, text_size) ||
		    ZSTD_decompress(text.bytes, text_size, frame, size) != text_size)
			result = -ENOMEM;
		else
			result = visit_chunk(split, text.bytes, text.bytes + text_size, visit,
					     context);
	}
	free(text.bytes);
	return result;
}
