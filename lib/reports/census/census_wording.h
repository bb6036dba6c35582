/* SPDX-License-Identifier: GPL-2.0 */
/* The words of a census that its screen and its page share. Labels and roots are from outside. */
#pragma once

#include "analysis/census/holdings.h"
#include "reports/wording.h"

struct split_line {
	enum census_part part;
	int64_t bytes;
	struct wording text;
};

/* This is the account of a process in words, without its tiny parts. */
struct memory_split {
	int64_t total;
	/* This says what the total is, as in "resident". */
	const char *measure;
	struct split_line lines[CENSUS_PARTS];
	size_t count;
};

struct memory_split memory_split_make(const struct profile *profile);

/* Gives "1.2 MB", or in a difference "+1.2 MB". */
struct wording wording_bytes(const struct profile *profile, int64_t bytes);
/* Gives "1,200 Session" or "1 block of 32 B". In a difference the number has its sign. */
struct wording wording_blocks(const struct profile *profile, int64_t count, const char *label);
/* Cuts a long name of a type or a root down to what a person reads. */
struct wording wording_label(const char *label);
/* Gives "199,880 Session, which hold 59.5 MB in blocks of 312 B". */
struct wording wording_part(const struct profile *profile, const struct holding_part *part);

const char *census_allocator_name(const struct census_account *account);
/* Tells whether the allocator's records have told its blocks from its free memory. */
bool census_knows_allocator(const struct census_account *account);
/* Tells whether the rows know no holders, so that only their types and sizes can be shown. */
bool census_lacks_holders(const struct profile *profile);
/* Tells whether every block was judged, so that no lost row means that none is lost. */
bool census_is_conclusive(const struct profile *profile);
