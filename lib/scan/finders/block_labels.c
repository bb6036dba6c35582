// SPDX-License-Identifier: GPL-2.0
/*
 * The first words of a block tell the most. A C++ object starts with the address of its virtual
 * table, which leads to the name of its type even in a stripped file. An object of C often points
 * to a global that describes its kind, as Python's do. All else is told apart by size.
 */
#include "block_labels.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "scan/text_end.h"
#include "symbols/demangle.h"
#include "util/base.h"
#include "util/str.h"
#include "util/units.h"

#define WORD sizeof(uint64_t)
#define LABEL_WORDS 4
#define BLOCK_LOOKAHEAD 16
#define MAX_MANGLED_NAME 2048
/* Up to this size a label has the exact size, and up to the next a range of sizes. */
#define MAX_EXACT_SIZE (8 * KIB)
/* A container's table would otherwise change its label, and its blocks' paths, as it grows. */
#define MAX_RANGED_SIZE (64 * KIB)
#define SIZE_RANGES 4
#define SIZE_KEYS (MAX_EXACT_SIZE / WORD + 1 + SIZE_RANGES)
/* No more addresses than this are looked up, since damaged memory may hold any number. */
#define MAX_KNOWN_WORDS (1 << 18)
#define NO_GROUP UINT32_MAX

enum content {
	CONTENT_ANY,
	CONTENT_TEXT,
	/* The block is a guess, and so is its size. */
	CONTENT_PIECE,
	CONTENTS
};

struct labeller {
	struct heap_map *map;
	struct memory_image *image;
	struct memory memory;
	struct text_set *texts;
	struct range_list files;
	/* The last word that was in no file lay in this gap between them. */
	struct address_range gap;
	/* This maps an address in a file to two more than its group, or to 1 if it names none. */
	struct hashmap known_words;
	uint32_t size_groups[CONTENTS][SIZE_KEYS];
	int failure;
};

static uint32_t add_group(struct labeller *labeller, const char *label, const char *file)
{
	struct block_group group = { .label = label, .type_file = file };
	uint32_t number = 0;

	if (block_groups_number(&labeller->map->groups, group, &number))
		labeller->failure = -ENOMEM;
	return number;
}

/* Only a file's constants are read, so a name cannot be data of the process. */
static bool read_constant_text(const struct process_files *files, uint64_t address, char *text,
			       size_t size)
{
	const struct process_file *in = process_files_at(files, address);
	const struct elf_segment *segment =
		in ? elf_file_segment_at(in->file->code, address - in->bias) : NULL;

	if (!segment)
		return false;
	size = MIN(size, segment->address + segment->file_size - (address - in->bias));
	return elf_file_read(in->file->code, address - in->bias, text, size) &&
	       memchr(text, '\0', size);
}

/* Returns what follows "typeinfo name for " or "vtable for ", for the caller to free; or NULL. */
static char *demangle_type(const char *symbol)
{
	char *readable = demangle(symbol), *type = readable ? strstr(readable, " for ") : NULL;

	type = type ? strdup(type + strlen(" for ")) : NULL;
	free(readable);
	return type;
}

/* Before a virtual table lie the object's offset, which is 0 here, and the address of its RTTI. */
static char *name_by_rtti(struct labeller *labeller, uint64_t table)
{
	const struct process_files *files = &labeller->image->files;
	char symbol[MAX_MANGLED_NAME] = "_ZTS", *name = symbol + strlen(symbol);
	uint64_t prefix[2], type_info[2];

	if (!memory_image_read(labeller->image, table - sizeof(prefix), prefix, sizeof(prefix)) ||
	    prefix[0] || !process_files_at(files, prefix[1]) ||
	    !memory_image_read(labeller->image, prefix[1], type_info, sizeof(type_info)) ||
	    !process_files_at(files, type_info[0]) ||
	    !read_constant_text(files, type_info[1], name, sizeof(symbol) - strlen(symbol)))
		return NULL;
	/* gcc marks the name of a type that is local to its file. */
	if (*name == '*')
		memmove(name, name + 1, strlen(name));
	return demangle_type(symbol);
}

/* make_shared() puts an object and its counts into one block, which is best named by the object. */
static const char *unwrap_shared(char *type)
{
	static const char *const wrappers[] = { "std::_Sp_counted_ptr_inplace<",
						"std::__1::__shared_ptr_emplace<" };

	for (size_t i = 0; i < ARRAY_SIZE(wrappers); i++) {
		char *inner = type + strlen(wrappers[i]), *end = inner;

		if (!str_starts_with(type, wrappers[i]))
			continue;
		for (int depth = 0; *end && (depth || *end != ','); end++)
			depth += (*end == '<' || *end == '(') - (*end == '>' || *end == ')');
		*end = '\0';
		return inner;
	}
	return type;
}

static const struct data_symbol *symbol_at(const struct process_file *in, uint64_t address)
{
	const struct data_symbols *symbols = loaded_file_symbols(in->file);
	uint64_t end;

	return symbols ? data_symbols_at(symbols, address - in->bias, &end) : NULL;
}

/* Returns the label of the blocks that hold this address of a file; or NULL if it tells nothing. */
static const char *name_word(struct labeller *labeller, const struct process_file *in,
			     uint64_t word)
{
	const struct data_symbol *symbol = symbol_at(in, word);
	char *name = word % WORD ? NULL : name_by_rtti(labeller, word);
	const char *label = NULL;

	if (!name && symbol && str_starts_with(symbol->name, "_ZTV"))
		name = demangle_type(symbol->name);
	if (name) {
		label = text_set_printf(labeller->texts, "%s", unwrap_shared(name));
	} else if (symbol && symbol->start == word - in->bias && in->file->role == FILE_OF_USER) {
		name = demangle(symbol->name);
		label = text_set_printf(labeller->texts, "blocks with &%s",
					name ? name : symbol->name);
	}
	free(name);
	return label;
}

static bool is_in_file(struct labeller *labeller, uint64_t word)
{
	const struct range_list *files = &labeller->files;
	size_t next;

	if (range_holds(labeller->gap, word) || word < files->ranges[0].start ||
	    word >= files->ranges[files->count - 1].end)
		return false;
	next = range_list_after(files, word);
	if (files->ranges[next].start <= word)
		return true;
	labeller->gap =
		(struct address_range){ files->ranges[next - 1].end, files->ranges[next].start };
	return false;
}

static uint32_t group_of_word(struct labeller *labeller, uint64_t word)
{
	uintptr_t known = (uintptr_t)hashmap_get(&labeller->known_words, word);
	const struct process_file *in;
	const char *label;

	if (known || labeller->known_words.count >= MAX_KNOWN_WORDS)
		return known > 1 ? (uint32_t)(known - 2) : NO_GROUP;
	in = process_files_at(&labeller->image->files, word);
	label = in ? name_word(labeller, in, word) : NULL;
	known = label ? (uintptr_t)add_group(labeller, label, in->file->module->path) + 2 : 1;
	if (hashmap_put(&labeller->known_words, word, (void *)known))
		labeller->failure = -ENOMEM;
	return label ? (uint32_t)(known - 2) : NO_GROUP;
}

static const char *name_size(struct text_set *texts, const char *kind, uint64_t size)
{
	if (size <= MAX_EXACT_SIZE)
		return text_set_printf(texts, "%s of %u B", kind, (unsigned int)size);
	if (size > MAX_RANGED_SIZE)
		return text_set_printf(texts, "large %s", kind);
	return text_set_printf(texts, "%s of %u to %u KB", kind, (unsigned int)(size / 2 / KIB),
			       (unsigned int)(size / KIB));
}

static uint32_t group_of_size(struct labeller *labeller, uint64_t size, enum content content)
{
	static const char *const kinds[CONTENTS] = { "blocks", "texts", "pieces" };
	uint64_t limit = roundup(MIN(size, MAX_EXACT_SIZE), WORD);
	size_t key = limit / WORD;
	uint32_t *group;

	for (; limit < size && limit <= MAX_RANGED_SIZE; limit *= 2)
		key++;
	group = &labeller->size_groups[content][key];
	if (*group == NO_GROUP)
		*group = add_group(labeller, name_size(labeller->texts, kinds[content], limit),
				   NULL);
	return *group;
}

static uint32_t group_of_block(struct labeller *labeller, const struct block *block,
			       const uint64_t words[LABEL_WORDS])
{
	size_t count = MIN(block->size / WORD, LABEL_WORDS);
	bool is_text =
		count && word_is_printable(words[0]) && (count == 1 || word_is_printable(words[1]));

	for (size_t i = 0; !is_text && labeller->files.count && i < count; i++) {
		uint32_t group = is_in_file(labeller, words[i]) ?
					 group_of_word(labeller, words[i]) :
					 NO_GROUP;

		if (group != NO_GROUP)
			return group;
	}
	if (block->is_guess)
		return group_of_size(labeller, block->size, CONTENT_PIECE);
	return group_of_size(labeller, block->size, is_text ? CONTENT_TEXT : CONTENT_ANY);
}

static void label_blocks(struct labeller *labeller)
{
	const struct heap_map *map = labeller->map;
	struct extent extent = { 0 };

	for (size_t i = 0; i < map->block_count && !labeller->failure; i++) {
		struct block *block = &map->blocks[i];
		uint64_t words[LABEL_WORDS] = { 0 }, ahead = block->address;
		size_t known = labeller->known_words.count;

		if (block->address >= extent.end &&
		    !labeller->memory.find(labeller->memory.context, block->address, &extent))
			extent = (struct extent){ UINT64_MAX, UINT64_MAX };
		if (i + BLOCK_LOOKAHEAD < map->block_count)
			ahead = block[BLOCK_LOOKAHEAD].address;
		if (extent.bytes && extent.start <= block->address) {
			__builtin_prefetch(extent.bytes + (MIN(ahead, extent.end) - extent.start));
			memcpy(words, extent.bytes + (block->address - extent.start),
			       sizeof(words));
		}
		block->group = group_of_block(labeller, block, words);
		/* A new word has been looked up in the image, which ends the life of an extent. */
		if (labeller->known_words.count != known)
			extent.end = 0;
	}
}

int block_labels_assign(struct heap_map *map, struct memory_image *image, struct text_set *texts)
{
	struct labeller labeller = { map, image, memory_image_memory(image), texts };

	memset(labeller.size_groups, 0xff, sizeof(labeller.size_groups));
	labeller.failure = process_files_ranges(&image->files, &labeller.files);
	range_list_merge(&labeller.files);
	label_blocks(&labeller);
	range_list_release(&labeller.files);
	hashmap_clear(&labeller.known_words, NULL);
	return texts->out_of_memory ? -ENOMEM : labeller.failure;
}

void block_labels_read_text(struct memory_image *image, const struct block *block, char *text,
			    size_t size)
{
	size_t length = 0;

	size = MIN(size - 1, block->size);
	if (memory_image_read(image, block->address, text, size)) {
		while (length < size && text[length] >= ' ' && text[length] <= '~')
			length++;
	}
	text[length] = '\0';
}
