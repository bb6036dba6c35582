/*
 * Removes stale pointers that would hide leaks from a scan: those that our own frames leave on the
 * stack, and those that a new block has from the last use of its memory.
 *
 * Only a page that holds something is written to, so no untouched page becomes resident.
 */
#include <string.h>
#include <unistd.h>

#include "agent.h"
#include "connection.h"
#include "raw_syscall.h"
#include "util/base.h"

/* More than the frames of an allocator and of the ring writer take up. */
#define SCRUBBED_BYTES 1024

/* No processor has smaller pages. */
#define PIECE 4096
/* To read an untouched page costs a fault, so of a larger block we ask which pages are there. */
#define LARGE_BLOCK (8 * PIECE)
#define PAGES_AT_ONCE 256
/* Where we may not ask, a block is taken for untouched from this many empty pieces on. */
#define MAX_EMPTY_PIECES 32

typedef uint64_t word_pair __attribute__((vector_size(16)));

#if __has_attribute(zero_call_used_regs)
__attribute__((zero_call_used_regs("all")))
#endif
__attribute__((noinline)) void
scrub_stack(void)
{
	volatile word_pair words[SCRUBBED_BYTES / sizeof(word_pair)];

	/* The saved frame pointer fills the word that the array's alignment would leave as it is.
	 */
	__asm__ volatile("" : : "r"(__builtin_frame_address(0)));
#pragma GCC unroll 64
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		words[i] = (word_pair){ 0 };
}

INLINE uint64_t word_at(uintptr_t address)
{
	uint64_t word;

	__builtin_memcpy(&word, (const void *)address, sizeof(word));
	return word;
}

/* For a range within one piece. Returns whether there was anything to clear. */
INLINE bool clear_piece(uintptr_t at, uintptr_t end)
{
	while (end - at >= 32 &&
	       !(word_at(at) | word_at(at + 8) | word_at(at + 16) | word_at(at + 24)))
		at += 32;
	while (end - at >= 8 && !word_at(at))
		at += 8;
	while (end - at < 8 && at < end && !*(const char *)at)
		at++;
	if (at == end)
		return false;
	memset((void *)at, 0, end - at);
	return true;
}

static void clear_pieces(uintptr_t at, uintptr_t end)
{
	for (size_t empty = 0; at < end && empty < MAX_EMPTY_PIECES;) {
		uintptr_t next = MIN((at | (PIECE - 1)) + 1, end);

		empty = clear_piece(at, next) ? 0 : empty + 1;
		at = next;
	}
}

static __attribute__((noinline)) void clear_resident_pages(uintptr_t start, uintptr_t end)
{
	uintptr_t page = (uintptr_t)getpagesize();
	unsigned char resident[PAGES_AT_ONCE];

	for (uintptr_t at = start & -page; at < end;) {
		size_t count = MIN((end - at + page - 1) / page, PAGES_AT_ONCE);

		if (raw_syscall(SYS_mincore, at, count * page, resident)) {
			clear_pieces(MAX(at, start), end);
			return;
		}
		for (size_t i = 0; i < count; i++, at += page) {
			/* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult) */
			if (resident[i] & 1)
				clear_pieces(MAX(at, start), MIN(at + page, end));
		}
	}
}

void scrub_block(const struct hook_call *call, const void *block, size_t size, size_t usable)
{
	uintptr_t start = (uintptr_t)block + MIN(call->kept, size);
	uintptr_t end = (uintptr_t)block + usable;

	/* A large block may be resized a million times within its slack. */
	if (call->kept >= size)
		end = MIN(end, start + PIECE);
	if (start >= end)
		return;
	if ((start ^ (end - 1)) < PIECE)
		clear_piece(start, end);
	else if (end - start > LARGE_BLOCK && may_ask_for_pages())
		clear_resident_pages(start, end);
	else
		clear_pieces(start, end);
}
