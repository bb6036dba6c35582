// SPDX-License-Identifier: GPL-2.0
/*
 * Searches from the runtime's globals, through blocks that the runtime's code has allocated. What
 * it has handed to its caller, as strdup() and getaddrinfo() do, it no longer points to. Streams
 * are the exception: libc lists them all, but closing them is up to the program.
 *
 * A cache may hang from a block that we do not know: one that was not sampled, that is older than
 * the trace, or that a parent allocated. The search goes through such a block if it is glibc's.
 *
 * Rust's standard library is linked into the program, so its globals are known by their symbols. So
 * are std::cout and its like, which the linker moves from their library into the program.
 */
#include "runtime_scan.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/suppressions/suppress_builtin.h"
#include "glibc_arena.h"
#include "proc/maps_file.h"
#include "proc/proc.h"
#include "scan/process/glibc_threads.h"
#include "symbols/demangle.h"
#include "util/array.h"
#include "util/base.h"
#include "util/str.h"
#include "util/units.h"

#define WORD sizeof(uint64_t)
#define READ_SIZE 4096
/* These keep the search short, whatever the process holds. */
#define MAX_VISITS 16384
#define MAX_READ_PER_BLOCK (16 * KIB)
#define MAX_UNTRACED_VISITS 4096
#define MAX_READ_PER_UNTRACED (4 * KIB)
/* The flags at the start of a FILE have this in their upper half. Its buffer pointers follow. */
#define STREAM_MAGIC 0xfbad
#define STREAM_BUFFER_WORDS 11
/* The size of a chunk of glibc's is in the word before its block, with flags in the low bits. */
#define CHUNK_ALIGNMENT (2 * WORD)
#define CHUNK_PREVIOUS_IN_USE 1
#define CHUNK_MAPPED 2
/* A thread's table of thread-local blocks has the program's at this offset. */
#define DTV_PROGRAM_ENTRY (2 * WORD)

struct stack_holding {
	bool by_runtime, by_program; /* whose code has called the allocator */
	struct tally held; /* of its blocks; an estimate if they are samples */
};

struct held_block {
	struct address_range range;
	const struct stack_holding *holding;
};

struct runtime_search {
	const struct process_files *files;
	const struct process_file *rust; /* the program, while its Rust globals are searched */
	pid_t tid;
	const struct live_view *live;
	uint32_t space;
	struct memory memory;
	uint64_t sample_interval;
	bool has_read_libc;
	uint64_t page_address;
	unsigned char page[READ_SIZE];

	struct range_list queue;
	size_t done; /* of the queue */
	struct hashmap seen; /* addresses of blocks */
	struct range_list arenas, heaps; /* of glibc's allocator; none if it is not in use */
	struct hashmap untraced; /* addresses of the other blocks that have been visited */
	struct hashmap stacks; /* of struct stack_holding */
	struct held_block *blocks;
	size_t block_count, block_capacity;
	int err;
};

/* Ends a range at its first page that cannot be read. */
static bool read_page(void *context, uint64_t address, struct extent *extent)
{
	struct runtime_search *search = context;
	uint64_t start = address - address % READ_SIZE;

	if (start != search->page_address)
		search->page_address =
			process_read(search->tid, start, search->page, READ_SIZE) ? start : 0;
	*extent = (struct extent){ start, start + READ_SIZE, search->page };
	return search->page_address != 0;
}

static bool read_word(struct runtime_search *search, uint64_t address, uint64_t *word)
{
	return address % WORD == 0 && memory_word(&search->memory, address, word);
}

static bool is_stream(uint64_t first_word)
{
	return (uint16_t)(first_word >> 16) == STREAM_MAGIC && !(first_word >> 47);
}

static void enqueue(struct runtime_search *search, uint64_t start, uint64_t end)
{
	search->err = search->err ?: range_list_add(&search->queue, start, end);
}

static bool is_new(struct runtime_search *search, uint64_t address)
{
	if (search->seen.count >= MAX_VISITS || hashmap_get(&search->seen, address))
		return false;
	search->err = search->err ?: hashmap_put(&search->seen, address, search);
	return !search->err;
}

static struct stack_holding *holding_of(struct runtime_search *search, const struct stack *stack)
{
	struct stack_holding *holding = hashmap_get(&search->stacks, (uintptr_t)stack);
	const struct module *caller = NULL;

	if (holding)
		return holding;
	holding = hashmap_obtain(&search->stacks, (uintptr_t)stack, sizeof(*holding));
	if (!holding) {
		search->err = -ENOMEM;
		return NULL;
	}
	/* The first frame may be only the label of the function that was called. */
	for (uint32_t i = 0; !caller && i < MIN(stack->depth, 2); i++)
		caller = stack->frames[i]->module;
	holding->by_runtime = caller && file_role_is_runtime(file_role_of(caller->path));
	for (size_t i = 0; caller && i < search->files->count; i++) {
		const struct process_file *in = &search->files->files[i];

		holding->by_program |=
			in->is_program && !strcmp(in->file->module->path, caller->path);
	}
	return holding;
}

static int note_heaps(void *context, const struct mapping *mapping, const char *access)
{
	struct runtime_search *search = context;
	uint64_t start = mapping->start, end;

	if (!strcmp(mapping->path, "[heap]"))
		return range_list_add(&search->heaps, start, mapping->end);
	if (mapping->inode || access[1] != 'w')
		return 0;
	/* A full heap shares its mapping with the next one. */
	for (start = roundup(start, GLIBC_HEAP_ALIGNMENT); start < mapping->end;
	     start += GLIBC_HEAP_ALIGNMENT) {
		end = glibc_find_heap(&search->memory, &search->arenas, start);
		if (!end)
			break;
		if (range_list_add(&search->heaps, start, end))
			return -ENOMEM;
	}
	return 0;
}

static int find_heaps(struct runtime_search *search)
{
	int err = glibc_find_arenas(&search->memory, search->files, &search->arenas);

	if (!err && search->arenas.count)
		err = maps_file_visit(search->tid, note_heaps, search);
	return err == -ENOMEM ? err : 0;
}

/*
 * Returns the size of the chunk of a block, if its header is sound and it ends within the heap, or
 * 0.
 */
static uint64_t chunk_size(struct runtime_search *search, struct address_range heap, uint64_t block,
			   uint64_t *header)
{
	uint64_t size;

	if (!read_word(search, block - WORD, header) || *header & (CHUNK_MAPPED | WORD))
		return 0;
	size = *header & -CHUNK_ALIGNMENT;
	return size <= heap.end - (block - CHUNK_ALIGNMENT) ? size : 0;
}

/*
 * Returns the size of the block that starts there, if the next chunk says that it is in use, or 0.
 */
static uint64_t untraced_size(struct runtime_search *search, uint64_t block)
{
	for (size_t i = 0; block % CHUNK_ALIGNMENT == 0 && i < search->heaps.count; i++) {
		struct address_range heap = search->heaps.ranges[i];
		uint64_t header, size;

		if (!range_holds(heap, block - CHUNK_ALIGNMENT))
			continue;
		size = chunk_size(search, heap, block, &header);
		if (size > CHUNK_ALIGNMENT && block + size <= heap.end &&
		    chunk_size(search, heap, block + size, &header) &&
		    header & CHUNK_PREVIOUS_IN_USE)
			return size - WORD;
	}
	return 0;
}

static void follow_untraced(struct runtime_search *search, uint64_t pointer)
{
	uint64_t size, first;

	if (search->untraced.count >= MAX_UNTRACED_VISITS ||
	    hashmap_get(&search->untraced, pointer))
		return;
	size = untraced_size(search, pointer);
	if (!size || (read_word(search, pointer, &first) && is_stream(first)))
		return;
	if (hashmap_put(&search->untraced, pointer, search))
		search->err = -ENOMEM;
	enqueue(search, pointer, pointer + MIN(size, MAX_READ_PER_UNTRACED));
}

/* Estimates how many bytes and blocks a sampled block stands for. */
static struct tally estimate(uint64_t size, uint64_t sample_interval)
{
	return (struct tally){ (int64_t)MAX(size, sample_interval),
			       (int64_t)MAX(sample_interval / MAX(size, 1), 1) };
}

/* A buffer holds data, and whatever was in its memory before: nothing of the runtime's. */
static void follow(struct runtime_search *search, uint64_t pointer, bool is_buffer)
{
	struct stack_holding *holding;
	struct object object;
	uint64_t first;

	if (!search->live->find(search->live, search->space, pointer, &object)) {
		if (!is_buffer)
			follow_untraced(search, pointer);
		return;
	}
	holding = holding_of(search, object.stack);
	if (!holding || object.uncertainty ||
	    glibc_is_next_chunk(object.address, object.size, pointer))
		return;
	if (!(search->rust ? holding->by_program : holding->by_runtime))
		return;
	if ((object.size >= sizeof(FILE) && read_word(search, object.address, &first) &&
	     is_stream(first)) ||
	    !is_new(search, object.address))
		return;
	search->err = ARRAY_PUSH(
		search->blocks, search->block_count, search->block_capacity,
		(struct held_block){ { object.address, object.address + object.size }, holding });
	tally_add(&holding->held, estimate(object.size, search->sample_interval));
	if (!is_buffer)
		enqueue(search, object.address,
			object.address + MIN(object.size, MAX_READ_PER_BLOCK));
}

static void search_queue(struct runtime_search *search)
{
	for (; !search->err && search->done < search->queue.count; search->done++) {
		struct address_range range = search->queue.ranges[search->done];
		uint64_t buffers_end = 0, word;

		for (uint64_t at = roundup(range.start, WORD);
		     at + WORD <= range.end && read_word(search, at, &word); at += WORD) {
			if (is_stream(word) && !(word >> 32))
				buffers_end = at + STREAM_BUFFER_WORDS * WORD;
			else if (word >= READ_SIZE && word % WORD == 0)
				follow(search, word, at <= buffers_end);
		}
	}
}

static bool is_of_rust_library(const char *mangled)
{
	char *name = str_starts_with(mangled, "_R") || str_starts_with(mangled, "_ZN3std") ?
			     demangle(mangled) :
			     NULL;
	/* A method of a trait may be the user's, even if its type is not. */
	bool result =
		name && str_starts_with(name + (*name == '<'), "std::") && !strstr(name, " as ");

	free(name);
	return result;
}

/* Loading the symbols of a large program is slow, so this first looks for a sign of Rust. */
static int find_rust_globals(struct loaded_file *file)
{
	const struct data_symbols *symbols;
	const struct data_symbol *list;
	size_t count;
	int err = 0;

	file->rust_is_known = true;
	if (!elf_file_mentions(file->code, "RUST_BACKTRACE"))
		return 0;
	symbols = loaded_file_symbols(file);
	if (!symbols)
		return -ENOMEM;
	list = data_symbols_list(symbols, &count);
	for (const struct data_symbol *symbol = list; !err && symbol < list + count; symbol++) {
		if ((symbol->is_thread_local || range_holds(file->data, symbol->start)) &&
		    is_of_rust_library(symbol->name))
			err = range_list_add(symbol->is_thread_local ? &file->rust_thread_locals :
								       &file->rust_globals,
					     symbol->start, symbol->end);
	}
	file->is_stripped_rust = !file->rust_globals.count &&
				 !elf_file_has_section(file->code, ".symtab") &&
				 elf_file_mentions(file->code, "library/std/src/");
	return err;
}

int runtime_scan_prepare(const struct process_files *files)
{
	for (const struct process_file *in = files->files; in < files->files + files->count; in++) {
		if (in->is_program && !in->file->rust_is_known)
			return find_rust_globals(in->file);
	}
	return 0;
}

static void enqueue_all(struct runtime_search *search, const struct range_list *list, uint64_t base)
{
	for (size_t i = 0; i < list->count; i++)
		enqueue(search, base + list->ranges[i].start, base + list->ranges[i].end);
}

static void add_rust_thread(void *context, const struct glibc_thread *thread)
{
	struct runtime_search *search = context;
	uint64_t dtv, block;

	if (thread->state == GLIBC_THREAD_RUNNING && read_word(search, thread->dtv_field, &dtv) &&
	    read_word(search, dtv + DTV_PROGRAM_ENTRY, &block))
		enqueue_all(search, &search->rust->file->rust_thread_locals, block);
}

static void search_rust(struct runtime_search *search, const struct process_file *program)
{
	const struct loaded_file *file = program->file;

	search->rust = program;
	enqueue_all(search, &file->rust_globals, program->bias);
	if (file->rust_thread_locals.count)
		glibc_threads_visit(search->files, &search->memory, add_rust_thread, search);
	search_queue(search);
}

static void enqueue_globals(struct runtime_search *search, const struct process_file *in)
{
	struct address_range globals = process_file_globals(in), bins = { 0 };
	uint64_t word;

	if (in->file->role == FILE_LIBC) {
		bins = glibc_find_bins(&search->memory, globals);
		search->has_read_libc |= read_word(search, roundup(globals.start, WORD), &word);
	}
	if (bins.end)
		enqueue(search, globals.start, bins.start);
	enqueue(search, MAX(globals.start, bins.end), globals.end);
}

static bool is_standard_stream(const char *mangled)
{
	static const char *const streams[] = { "3cin",	"4cout",  "4cerr",  "4clog",
					       "4wcin", "5wcout", "5wcerr", "5wclog" };
	/* These are the namespaces of libstdc++ and of libc++. */
	static const char *const namespaces[] = { "_ZSt", "_ZNSt3__1" };

	for (size_t i = 0; i < ARRAY_SIZE(namespaces); i++) {
		for (size_t j = 0;
		     str_starts_with(mangled, namespaces[i]) && j < ARRAY_SIZE(streams); j++) {
			if (str_starts_with(mangled + strlen(namespaces[i]), streams[j]))
				return true;
		}
	}
	return false;
}

static void enqueue_moved_globals(struct runtime_search *search, const struct process_file *program)
{
	ELF_FOREACH_SYMBOL(symbol, program->file->code, SHT_DYNSYM) {
		uint64_t start = program->bias + symbol.entry.st_value;

		if (symbol.type == STT_OBJECT &&
		    range_holds(program->file->data, symbol.entry.st_value) &&
		    is_standard_stream(symbol.name))
			enqueue(search, start, start + symbol.entry.st_size);
	}
}

/*
 * A static program has no file of libc, and only glibc's heaps tell where an untraced block ends.
 */
static bool has_seen_all(const struct runtime_search *search, const struct runtime_query *query)
{
	if (search->err || !search->has_read_libc || search->seen.count >= MAX_VISITS ||
	    search->untraced.count >= MAX_UNTRACED_VISITS)
		return false;
	return search->heaps.count || !(query->sample_interval || query->has_older_blocks);
}

int runtime_scan(const struct runtime_query *query, struct range_list *found,
		 enum runtime_state *state)
{
	const struct process_files *files = query->files;
	struct runtime_search search = {
		.files = files,
		.tid = query->tid,
		.live = query->live,
		.space = query->space,
		.memory = { read_page, &search },
		.sample_interval = query->sample_interval,
	};

	search.err = find_heaps(&search);
	for (const struct process_file *in = files->files; in < files->files + files->count; in++) {
		if (file_role_is_runtime(in->file->role))
			enqueue_globals(&search, in);
		else if (in->is_program)
			enqueue_moved_globals(&search, in);
	}
	search_queue(&search);
	for (size_t i = 0; i < files->count; i++) {
		if (files->files[i].is_program)
			search_rust(&search, &files->files[i]);
	}
	for (size_t i = 0; !search.err && i < search.block_count; i++) {
		const struct held_block *block = &search.blocks[i];

		if (runtime_cache_fits(block->holding->held, 1, query->sample_interval))
			search.err = range_list_add(found, block->range.start, block->range.end);
	}
	*state = has_seen_all(&search, query) ? RUNTIME_READ : RUNTIME_UNREAD;
	if (search.rust && search.rust->file->is_stripped_rust)
		*state = RUNTIME_STRIPPED;
	hashmap_clear(&search.stacks, free);
	hashmap_clear(&search.seen, NULL);
	hashmap_clear(&search.untraced, NULL);
	free(search.arenas.ranges);
	free(search.heaps.ranges);
	free(search.queue.ranges);
	free(search.blocks);
	return search.err;
}
