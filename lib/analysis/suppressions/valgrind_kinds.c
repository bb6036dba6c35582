// SPDX-License-Identifier: GPL-2.0
/*
 * Decides which of valgrind's kinds of leak a row is, and so which entry hides it.
 *
 * valgrind calls one block of a lost cycle definite, where a scan calls them all indirect. It does
 * not count an indirect leak as an error. A scan takes a pointer into a block for a pointer to it,
 * so what valgrind calls possible is reachable here.
 */
#include "valgrind_kinds.h"

#include "util/str.h"

/* Without a scan's verdict, the entries must allow for both. */
#define LOST_OR_NOT (LEAK_DEFINITE | LEAK_REACHABLE)

bool row_is_directly_lost(const struct row *row)
{
	return row->verdicts & VERDICT_UNREACHABLE &&
	       (row->live.objects > row->evidence.indirect.objects ||
		row->live.bytes > row->evidence.indirect.bytes);
}

/* Returns the kinds of leak whose entries hide the row, or 0 if no scan has judged it. */
static uint32_t kinds_of(const struct valgrind_view *view, const struct row *row)
{
	if (row_is_directly_lost(row))
		return LEAK_DEFINITE;
	if (row->verdicts & VERDICT_UNREACHABLE)
		return (view->has_direct_leak ? LEAK_INDIRECT : 0) |
		       (view->shows_direct_leak ? 0 : LEAK_DEFINITE);
	if (str_equal(row->holder.root, SUPPRESSED_HOLDER))
		return LEAK_DEFINITE | LEAK_INDIRECT;
	return row->holder.root || (view->is_scanned && !row->uncertainty) ? LEAK_REACHABLE : 0;
}

struct valgrind_outcome valgrind_judge(const struct valgrind_view *view, const struct row *row)
{
	uint32_t hiding = kinds_of(view, row), relevant = hiding ? hiding : LOST_OR_NOT,
		 covered = 0;
	struct valgrind_outcome outcome = { 0 };

	if (relevant & LEAK_REACHABLE)
		relevant |= LEAK_POSSIBLE;
	for (size_t i = 0; i < view->count; i++) {
		const struct valgrind_entry *entry = &view->entries[i];
		enum valgrind_match match = VALGRIND_NO_MATCH;

		if (entry->kinds & relevant)
			match = valgrind_entry_match(entry, row->stack);
		if (match == VALGRIND_MATCH_IF_NEW)
			outcome.excuse = EXCUSE_REALLOC;
		if (match != VALGRIND_MATCH)
			continue;
		covered |= entry->kinds;
		if (covered & hiding || (!hiding && (covered & LOST_OR_NOT) == LOST_OR_NOT))
			return (struct valgrind_outcome){ entry };
	}
	if (covered)
		outcome.excuse = hiding ? EXCUSE_POSSIBLE : EXCUSE_LEAK_KIND;
	return outcome;
}
