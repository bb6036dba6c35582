// SPDX-License-Identifier: GPL-2.0
/*
 * Removes stale pointers that would hide leaks from a scan: those that our own frames leave on the
 * stack, and those that a new block has from the last use of its memory.
 *
 * Only a page that holds something is written to, so no untouched page becomes resident.
 */
#include <string.h>
#include <unistd.h>

#include "agent.h"
#include "raw_syscall.h"
#include "timestamp.h"
#include "util/base.h"

/* This is more than the frames of an allocator and of the ring writer take up. */
#define SCRUBBED_BYTES 1024

/* No processor has smaller pages. */
#define PIECE 4096
/* To read an untouched page costs a fault, so of a larger block we ask which pages are there. */
#define LARGE_BLOCK (8 * PIECE)
#define PAGES_AT_ONCE 256
/* Where we may not ask, a block is taken for untouched from this many empty pieces on. */
#define MAX_EMPTY_PIECES 32
/*
 * A program may take a large buffer again and again, and use only its start. Looking through the
 * rest may take about a tenth of its time: each page counts as ten times what it takes, and up to
 * a second's worth can be spent at once. Beyond that, the rest is taken to be as we left it.
 */
#define EMPTY_PAGE_COST 1500
#define ABSENT_PAGE_COST 50
#define MAX_ADVANCE SECOND
#define MAX_EMPTY_PIECES_IN_A_HURRY 2

/* The time that was spent on empty pages will have been earned back at this moment. */
static _Atomic uint64_t earned_at;

typedef uint64_t word_pair __attribute__((vector_size(16)));

#if __has_attribute(zero_call_used_regs)
__attribute__((zero_call_used_regs("all")))
#endif
__attribute__((noinline)) void
scrub_stack(void)
{
	volatile word_pair words[SCRUBBED_BYTES / sizeof(word_pair)];

	/*
	 * The saved frame pointer fills the word that the array's alignment would leave as it is.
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

/* Clears a range that lies within one piece. Returns whether there was anything to clear. */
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

/* Stops after this many empty pieces in a row. Returns whether there was anything to clear. */
static bool clear_pieces(uintptr_t at, uintptr_t end, size_t max_empty)
{
	bool has_cleared = false;

	for (size_t empty = 0; at < end && empty < max_empty;) {
		uintptr_t next = MIN((at | (PIECE - 1)) + 1, end);

		empty = clear_piece(at, next) ? 0 : empty + 1;
		has_cleared |= !empty;
		at = next;
	}
	return has_cleared;
}

/* Returns the cost of the pages that had nothing to clear. */
static uint64_t clear_resident_pages(uintptr_t start, uintptr_t end)
{
	uintptr_t page = (uintptr_t)getpagesize();
	unsigned char resident[PAGES_AT_ONCE];
	uint64_t cost = 0;

	for (uintptr_t at = start & -page; at < end;) {
		size_t count = MIN((end - at + page - 1) / page, PAGES_AT_ONCE);

		if (raw_syscall(SYS_mincore, at, count * page, resident)) {
			clear_pieces(MAX(at, start), end, MAX_EMPTY_PIECES);
			break;
		}
		for (size_t i = 0; i < count; i++, at += page) {
			/* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult) */
			if (!(resident[i] & 1))
				cost += ABSENT_PAGE_COST;
			else if (!clear_pieces(MAX(at, start), MIN(at + page, end),
					       MAX_EMPTY_PIECES))
				cost += EMPTY_PAGE_COST * (page / PIECE);
		}
	}
	return cost;
}

static __attribute__((noinline)) void clear_large_block(uintptr_t start, uintptr_t end)
{
	uint64_t now = timestamp_now(), earned = atomic_load(&earned_at);

	if (earned > now + MAX_ADVANCE)
		clear_pieces(start, end, MAX_EMPTY_PIECES_IN_A_HURRY);
	else
		atomic_store(&earned_at, MAX(earned, now) + clear_resident_pages(start, end));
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
		clear_large_block(start, end);
	else
		clear_pieces(start, end, MAX_EMPTY_PIECES);
}
