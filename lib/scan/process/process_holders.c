/*
 * Roots are tried in the order in which they tell the most: the user's globals, then the threads,
 * then the globals of the runtime and the allocator, and last all else that marking took as a root.
 *
 * Memory that was not traced has no known objects. It is cut wherever a root word points into it,
 * and the search takes each piece for an object.
 */
#include "process_holders.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "scan/address_filter.h"
#include "symbols/demangle.h"
#include "util/base.h"
#include "util/str.h"

#define WORD sizeof(uint64_t)
#define MAX_ROOT_TEXT 512
/* No less than glibc's struct pthread, which has the values of pthread_setspecific(). */
#define DESCRIPTOR_SIZE 2432

enum {
	UNCLAIMED, /* root words that no piece or named root has yet */
	CUTS, /* words that a root word points to */
	POINTERS, /* root words that may point to something */
	HOLDER_WORD_SETS
};

struct holder_search {
	struct process_holders *result;
	struct process_heap *heap;
	struct memory memory;
	struct holders *holders;
	struct word_set words[HOLDER_WORD_SETS];
	const struct page_run *run; /* of the latest look-up; or NULL */
	const char *untraced;
	uint64_t tls_size;
	bool out_of_memory;
};

static bool is_same_text(const void *item, const void *key)
{
	return !strcmp(item, key);
}

/* Equal texts get equal addresses. */
__attribute__((format(printf, 2, 3))) static const char *intern_text(struct holder_search *search,
								     const char *format, ...)
{
	char text[MAX_ROOT_TEXT], *copy;
	va_list arguments;
	uint64_t hash;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	hash = hash_bytes(text, strlen(text), 0);
	copy = hashmap_find(&search->result->texts, hash, is_same_text, text);
	if (copy)
		return copy;
	copy = strdup(text);
	if (copy && !hashmap_add(&search->result->texts, hash, copy))
		return copy;
	free(copy);
	search->out_of_memory = true;
	return "";
}

static const char *name_symbol(struct holder_search *search, const struct process_file *in,
			       const struct data_symbol *symbol, const char *members)
{
	char *readable = demangle(symbol->name);
	const char *name = readable ?: symbol->name, *text;
	/* Compilers add suffixes, as in "cache.0" and "names[abi:cxx11]". */
	size_t length = readable ? strlen(name) : strcspn(name, ".");
	const char *tag = strrchr(name, '[');

	if (str_starts_with(tag, "[abi:") && strchr(tag, ']') == name + length - 1)
		length = (size_t)(tag - name);
	text = intern_text(search, "%.*s%s (%s)", (int)MIN(length, MAX_ROOT_TEXT / 2), name,
			   members, basename(in->file->module->path));
	free(readable);
	return text;
}

static const char *name_global(void *context, uint64_t address, uint64_t *end)
{
	struct holder_search *search = context;
	const struct process_file *in = process_files_at(&search->heap->image.files, address);
	const struct data_symbols *symbols = in ? loaded_file_symbols(in->file) : NULL;
	const struct data_symbol *symbol;

	if (!symbols)
		return NULL;
	symbol = data_symbols_at(symbols, address - in->bias, end);
	*end = MIN(*end, in->file->data.end) + in->bias;
	return symbol ? name_symbol(search, in, symbol, "") :
			intern_text(search, "unnamed globals (%s)",
				    basename(in->file->module->path));
}

static const char *name_member(void *context, uint64_t address)
{
	struct holder_search *search = context;
	const struct process_file *in = process_files_at(&search->heap->image.files, address);
	struct data_symbols *symbols = in ? loaded_file_symbols(in->file) : NULL;
	const struct data_symbol *symbol;
	char members[MAX_ROOT_TEXT / 4];
	uint64_t end;

	if (!symbols)
		return NULL;
	symbol = data_symbols_at(symbols, address - in->bias, &end);
	if (!symbol)
		return intern_text(search, "the global at 0x%" PRIx64 " (%s)", address - in->bias,
				   basename(in->file->module->path));
	if (in->file->role != FILE_OF_USER)
		return NULL;
	data_symbols_members(symbols, symbol, address - in->bias, members, sizeof(members));
	return name_symbol(search, in, symbol, members);
}

/* Returns the run that has the word at an address, and sets that word's number; or NULL. */
static inline const struct page_run *find_word(struct holder_search *search, uint64_t address,
					       size_t *word)
{
	const struct page_run *run = search->run;

	if (!run || address - run->start >= run->end - run->start) {
		run = memory_image_run(&search->heap->image, address);
		if (!run)
			return NULL;
		search->run = run;
	}
	*word = (run->offset + (address - run->start)) / WORD;
	return run;
}

/*
 * Allocators put objects of one word only beside others of that size. So where no such neighbour
 * shows, a pointer to the word after an object's start is to a member.
 */
static bool is_second_member(const struct word_set *cuts, size_t word, size_t end)
{
	return word % 2 && word > 1 && word + 1 < end && word_set_has(cuts, word - 1) &&
	       !word_set_has(cuts, word - 2) && !word_set_has(cuts, word + 1);
}

static bool claim(void *context, uint64_t address, struct untraced_piece *piece)
{
	struct holder_search *search = context;
	size_t first, from, end;
	const struct page_run *run = find_word(search, address, &first);
	struct extent extent = { address & -WORD };

	if (!run || !word_set_has(&search->words[UNCLAIMED], first))
		return false;
	extent.bytes = search->heap->image.buffer + first * WORD;
	end = first + (run->end - extent.start) / WORD;
	from = first + 1;
	if (is_second_member(&search->words[CUTS], from, end) &&
	    word_set_has(&search->words[UNCLAIMED], from))
		from++;
	/* In steps, or the search for either end might run far past the other. */
	for (; from < end; from += 64) {
		size_t limit = MIN(from + 64, end);
		size_t stop = word_set_next(&search->words[UNCLAIMED], from,
					    word_set_next(&search->words[CUTS], from, limit, true),
					    false);

		if (stop < limit)
			end = stop;
	}
	extent.end = extent.start + (end - first) * WORD;
	word_set_change(&search->words[UNCLAIMED], &extent, false);
	from = word_set_next(&search->words[POINTERS], first, end, true);
	if (from == end)
		return false;
	end = word_set_end(&search->words[POINTERS], end);
	*piece = (struct untraced_piece){ extent.start + (from - first) * WORD,
					  extent.start + (end - first) * WORD, search->untraced };
	return true;
}

static void prefetch_claim(void *context, uint64_t address)
{
	struct holder_search *search = context;
	size_t word;

	if (find_word(search, address, &word)) {
		prefetch_line(word_set_group(&search->words[UNCLAIMED], word));
		prefetch_line(word_set_group(&search->words[POINTERS], word));
	}
}

/* Visits each stretch of unclaimed words. */
static void visit_unclaimed(struct holder_search *search,
			    void (*visit)(struct holder_search *search,
					  const struct extent *extent))
{
	const struct memory_image *image = &search->heap->image;

	for (const struct page_run *run = image->runs; run < image->runs + image->run_count;
	     run++) {
		size_t end = (run->offset + run->end - run->start) / WORD,
		       last = run->offset / WORD;

		for (size_t first;
		     (first = word_set_next(&search->words[UNCLAIMED], last, end, true)) < end;) {
			uint64_t start = run->start + first * WORD - run->offset;

			last = word_set_next(&search->words[UNCLAIMED], first, end, false);
			visit(search, &(struct extent){ start, start + (last - first) * WORD,
							image->buffer + first * WORD });
		}
	}
}

static void find_pointers(struct holder_search *search, const struct extent *from)
{
	const struct address_filter *filter = holders_filter(search->holders);
	uint16_t offsets[FILTER_BATCH / WORD];
	size_t size = from->end - from->start, word;

	for (size_t at = 0; at < size; at += FILTER_BATCH) {
		const unsigned char *bytes = from->bytes + at;
		size_t count = address_filter_locate(filter, bytes, MIN(size - at, FILTER_BATCH),
						     WORD, offsets);

		for (size_t i = 0; i < count; i++) {
			word_set_add(&search->words[POINTERS],
				     word_set_number(&search->words[POINTERS], bytes + offsets[i]));
			if (find_word(search, address_filter_load(filter, bytes + offsets[i]),
				      &word))
				word_set_add(&search->words[CUTS], word);
		}
	}
}

static void add_untraced_root(struct holder_search *search, const struct extent *extent)
{
	holders_add_root(search->holders, extent->start, extent->end, search->untraced);
}

/* Keeps a root with a name of its own from being taken for a piece. */
static void reserve(struct holder_search *search, struct address_range range)
{
	struct extent extent;

	while (memory_next(&search->memory, &range.start, range.end, &extent))
		word_set_change(&search->words[UNCLAIMED], &extent, false);
}

/* The storage lies on one side of the thread pointer, and the descriptor on the other. */
static struct address_range storage_of(const struct holder_search *search,
				       const struct thread_regs *thread)
{
	uint64_t pointer = thread->thread_pointer;
	const struct region *region = memory_image_region(&search->heap->image, pointer);
	bool is_below = arch_native() == &arch_x86_64;

	if (!region)
		return (struct address_range){ 0 };
	return (struct address_range){
		pointer -
			MIN(is_below ? search->tls_size : DESCRIPTOR_SIZE, pointer - region->start),
		pointer + MIN(is_below ? DESCRIPTOR_SIZE : search->tls_size, region->end - pointer),
	};
}

/* Empty if the thread runs on a stack of the program's own making. */
static struct address_range stack_of(const struct holder_search *search,
				     const struct thread_regs *thread)
{
	const struct region *region =
		memory_image_region(&search->heap->image, thread->stack_pointer);
	uint64_t start = thread->stack_pointer - RED_ZONE;

	if (region && region->traits & REGION_STACK)
		return (struct address_range){ start, region->end };
	if (region && region_holds(region, thread->thread_pointer) &&
	    !(region->traits & (REGION_BREAK | REGION_UNRESERVED)))
		return (struct address_range){ start, storage_of(search, thread).start };
	return (struct address_range){ 0 };
}

static void prepare_pieces(struct holder_search *search)
{
	const struct memory_image *image = &search->heap->image;
	const struct process_files *files = &search->heap->image.files;

	for (const struct page_run *run = image->runs; run < image->runs + image->run_count; run++)
		holders_add_untraced(search->holders, run->start, run->end);
	visit_unclaimed(search, find_pointers);
	for (size_t i = 0; i < files->count; i++) {
		const struct process_file *in = &files->files[i];

		reserve(search, (struct address_range){ in->bias + in->file->image.start,
							in->bias + in->file->image.end });
		search->tls_size += in->file->tls_size;
	}
	for (size_t i = 0; i < image->thread_count; i++) {
		reserve(search, stack_of(search, &image->threads[i].regs));
		reserve(search, storage_of(search, &image->threads[i].regs));
	}
}

static void add_root(struct holder_search *search, struct address_range range, const char *name)
{
	holders_add_root(search->holders, range.start, range.end, name);
}

static void add_globals(struct holder_search *search, bool of_user)
{
	const struct process_files *files = &search->heap->image.files;

	for (size_t i = 0; i < files->count; i++) {
		if ((files->files[i].file->role == FILE_OF_USER) == of_user)
			add_root(search, process_file_globals(&files->files[i]), NULL);
	}
}

static void add_threads(struct holder_search *search)
{
	const struct memory_image *image = &search->heap->image;

	for (size_t i = 0; i < image->thread_count; i++) {
		const struct thread_regs *thread = &image->threads[i].regs;
		const char *name =
			intern_text(search, "the stack of thread %d", image->threads[i].tid);

		add_root(search, storage_of(search, thread), "thread-local storage");
		add_root(search, stack_of(search, thread), name);
		holders_add_bytes(search->holders, thread->bytes, thread->general_size, name);
	}
}

static void add_other_holders(struct holder_search *search)
{
	const struct process_heap *heap = search->heap;

	add_globals(search, false);
	holders_add_bytes(search->holders, heap->image.words, heap->image.word_count * WORD,
			  "an epoll set or a timer");
	for (const struct block *block = heap->map.blocks;
	     block < heap->map.blocks + heap->map.block_count; block++) {
		if (block->suppressed && block->reachability != REACHABLE)
			holders_add_root(search->holders, block->address,
					 block->address + block->size, SUPPRESSED_HOLDER);
	}
}

int process_holders_find(struct process_holders *result, struct process_heap *heap,
			 const char *untraced)
{
	struct holder_search search = {
		result,
		heap,
		memory_image_memory(&heap->image),
		.untraced = untraced,
	};
	struct holder_target target = { search.memory, &heap->map.groups, claim,
					name_global,   name_member,	  &search,
					&heap->graph,  prefetch_claim };
	int err = word_set_interleave(search.words, HOLDER_WORD_SETS, &heap->root_words);

	search.holders = holders_new(heap->map.blocks, heap->map.block_count, &target);
	if (!err && search.holders) {
		prepare_pieces(&search);
		add_globals(&search, true);
		if (holders_search(search.holders))
			add_threads(&search);
		if (holders_search(search.holders))
			add_other_holders(&search);
		if (holders_search(search.holders))
			visit_unclaimed(&search, add_untraced_root);
		err = holders_finish(search.holders, &result->paths, &result->count);
	}
	holders_free(search.holders);
	word_set_release(search.words);
	return search.holders && !search.out_of_memory ? err : -ENOMEM;
}

uint64_t process_holders_memory(const struct process_heap *heap)
{
	return heap->map.block_count * HOLDERS_BYTES_PER_BLOCK +
	       HOLDER_WORD_SETS * heap->image.written / WORD_SET_SHARE;
}

void process_holders_release(struct process_holders *result)
{
	free(result->paths);
	hashmap_clear(&result->texts, free);
	*result = (struct process_holders){ 0 };
}
