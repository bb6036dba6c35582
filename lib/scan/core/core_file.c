// SPDX-License-Identifier: GPL-2.0
/* Takes a core through the steps that make it an image, and then reads its memory for that image.
 */
#include <stdlib.h>
#include <unistd.h>

#include "core_dump.h"
#include "util/arena.h"
#include "util/base.h"

#define WORD sizeof(uint64_t)
/* The kernel puts the break at random, but no further than this above a program. */
#define MAX_BREAK_GAP (GIB + 32 * MIB)

static int read_memory(void *core, uint64_t address, void *bytes, size_t size)
{
	return core_read_memory(core, address, bytes, size);
}

static void close_core(void *context)
{
	struct core_dump *core = context;

	if (core->fd >= 0)
		close(core->fd);
	range_list_release(&core->notes);
	free(core->segments);
	free(core->file_note);
	arena_free(core->paths);
	free(core->binaries);
	free(core);
}

/*
 * A new stack has argc, the pointers of argv and of the environment, the auxiliary vector, and then
 * the random bytes. So argc is the first small number below that vector. Returns 0 if it is lost.
 */
static uint64_t find_stack_end(struct core_dump *core)
{
	const struct core_segment *stack = core_segment_at(core, core->auxv.random);
	uint64_t at = core->auxv.random & -WORD, vector = 0, words[2];

	for (; stack && at >= stack->start && memory_image_run(core->image, at); at -= WORD) {
		if (!memory_image_read(core->image, at, words, sizeof(words)))
			continue;
		if (!vector && !memcmp(words, &core->auxv.first, sizeof(words)))
			vector = at;
		else if (vector && words[0] && words[0] < (vector - at) / WORD)
			return at;
	}
	return 0;
}

/* glibc knows the break. Without it, the heap is the first thing after a program's globals. */
static const struct core_segment *find_break(struct core_dump *core)
{
	uint64_t variable = process_files_libc_global(&core->image->files, "__curbrk"), end;

	if (variable && memory_image_read(core->image, variable, &end, sizeof(end)))
		return core_segment_at(core, end - 1);
	for (size_t i = 0; i < core->binary_count; i++) {
		const struct core_binary *binary = &core->binaries[i];
		const struct core_segment *next;

		end = binary->writable.end;
		next = core_segment_at(core, end - 1);
		/* A static PIE lies among the other mappings, and its break does not. */
		if (!binary->loaded.is_program || !next ||
		    (binary->loaded.bias && !binary->loaded.file->code->interpreted))
			continue;
		next += next->end == end;
		if (next < core->segments + core->segment_count &&
		    next->start < end + MAX_BREAK_GAP)
			return next;
	}
	return NULL;
}

static void find_landmarks(struct core_dump *core)
{
	const struct core_segment *heap = find_break(core);

	if (heap && !heap->path && heap->flags & PF_W)
		core->image->regions[heap - core->segments].traits |= REGION_BREAK;
	core->image->main_stack_end = find_stack_end(core);
}

static int read_core(struct core_dump *core, const char *path, struct file_cache *files,
		     const struct log *notes, struct error *error)
{
	int err = core_input_open(core, path, error);

	if (!err)
		err = core_headers_read(core, error);
	if (!err)
		err = core_notes_read(core, error);
	if (!err)
		err = core_headers_arrange(core, error);
	if (!err && !core->file_note)
		err = core_link_map_read(core);
	if (!err)
		err = core_binaries_load(core, files, notes);
	if (!err)
		err = core_pages_find(core);
	if (err && !error->text[0])
		error_write(error, false, "cannot read %s: %s%s", core->name, strerror(-err),
			    err == -EMFILE ? "\n  raise the limit with ulimit -n" : "");
	return err;
}

int core_file_open(const char *path, struct file_cache *files, const struct log *notes,
		   struct memory_image *image, struct core_facts *facts, struct error *error)
{
	struct core_dump *core = malloc(sizeof(*core));
	int err;

	if (!core)
		return -ENOMEM;
	*core = (struct core_dump){
		.fd = -1, .page = MIN_CORE_PAGE, .image = image, .facts = facts
	};
	*facts = (struct core_facts){ 0 };
	error->text[0] = '\0';
	err = read_core(core, path, files, notes, error);
	if (err)
		close_core(core);
	else
		err = memory_image_stream(image,
					  &(struct image_reader){ read_memory, close_core, core });
	if (err) {
		memory_image_release(image);
		return err;
	}
	find_landmarks(core);
	return core_omissions_find(core);
}
