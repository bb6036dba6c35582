// SPDX-License-Identifier: GPL-2.0
/*
 * Finds the thread pointers of a process. The image lists the threads that are alive, if they were
 * stopped. But a forked child also has the storage of its parent's other threads, and their
 * tcaches.
 */
#include "arch/arch.h"
#include "glibc_malloc.h"

/* In a `struct pthread`, the first block of thread-specific data is followed by a pointer to it. */
#define SPECIFIC_BLOCK_SIZE 512
/* The thread pointer is no further than this from there, on either side. */
#define MAX_DESCRIPTOR_SIZE (2 * KIB)
#define CONTROL_BLOCK_ALIGNMENT 16
/* A descriptor is at the top of a stack, and the written pages of a stack are seldom more. */
#define MAX_STACK_DEPTH (8 * MIB)

struct thread_search {
	struct glibc_malloc *glibc;
	thread_pointer_visitor *visit;
	void *context;
};

/* A control block points to the thread's vector, whose first entry points back beside the block. */
static bool is_thread_pointer(const struct glibc_malloc *glibc, uint64_t address)
{
	bool is_x86 = arch_native() == &arch_x86_64;
	uint64_t vector, storage;

	if (is_x86 && glibc_word(glibc, address) != address)
		return false;
	vector = glibc_word(glibc, is_x86 ? address + WORD : address);
	storage = vector ? glibc_word(glibc, vector + 2 * WORD) : 0;
	return storage &&
	       range_holds(process_files_thread_locals(&glibc->image->files, address), storage);
}

static void visit_descriptor(const struct thread_search *search, uint64_t field)
{
	uint64_t address = (field - MAX_DESCRIPTOR_SIZE) & -(uint64_t)CONTROL_BLOCK_ALIGNMENT;

	/* The block starts with a counter. A pool of objects of its size has another link there. */
	if (glibc_word(search->glibc, field - SPECIFIC_BLOCK_SIZE) > UINT16_MAX)
		return;
	for (; address < field + MAX_DESCRIPTOR_SIZE && glibc_take_step(search->glibc);
	     address += CONTROL_BLOCK_ALIGNMENT) {
		if (is_thread_pointer(search->glibc, address))
			search->visit(search->context, address, false);
	}
}

/* Returns the first word from `start` on that points to the block before it; or 0. */
static uint64_t find_descriptor(const struct glibc_malloc *glibc, uint64_t start, uint64_t end)
{
	struct extent extent;

	while (memory_next(&glibc->memory, &start, end, &extent)) {
		for (uint64_t at = extent.start; at < extent.end; at += WORD) {
			uint64_t word;

			memcpy(&word, extent.bytes + (at - extent.start), WORD);
			if (word == at - SPECIFIC_BLOCK_SIZE)
				return at;
		}
	}
	return 0;
}

static void search_range(const struct thread_search *search, uint64_t start, uint64_t end)
{
	for (start &= -WORD; (start = find_descriptor(search->glibc, start, end)); start += WORD)
		visit_descriptor(search, start);
}

void glibc_visit_thread_pointers(struct glibc_malloc *glibc, thread_pointer_visitor *visit,
				 void *context)
{
	struct thread_search search = { glibc, visit, context };
	const struct memory_image *image = glibc->image;
	size_t next = 0;

	for (size_t i = 0; i < image->thread_count; i++)
		visit(context, image->threads[i].regs.thread_pointer, true);
	for (size_t i = 0; i < image->run_count; i++) {
		uint64_t start = image->runs[i].start;
		uint64_t end = MIN(image->runs[i].end, start + MAX_STACK_DEPTH);

		for (; next < glibc->heap_count && glibc->heaps[next].start < end; next++) {
			const struct heap *heap = &glibc->heaps[next];

			search_range(&search, start, heap->start);
			start = MAX(start, heap->kept_end);
			if (start >= end)
				break;
		}
		search_range(&search, start, end);
	}
}
