// SPDX-License-Identifier: GPL-2.0
/* Puts the account of a census, and the labels of its blocks, into words. */
#include "census_wording.h"

#include <stdlib.h>
#include <string.h>

#include "analysis/short_name.h"
#include "kernel_wording.h"
#include "util/base.h"
#include "util/str.h"
#include "util/units.h"

/* A part of the account that is less than this share of all parts is left out. */
#define TINY_SHARE 200
/* A label that is less than this share of what a type holds is not named. */
#define CONTENT_SHARE 10
#define MAX_LABEL 72

struct wording wording_bytes(const struct profile *profile, int64_t bytes)
{
	return wording_each(profile, (struct tally){ bytes }, 0);
}

struct wording wording_label(const char *label)
{
	struct label shortened;

	if (strlen(label) > MAX_LABEL && strchr(label, '<'))
		label = short_name(label, false, &shortened);
	return wording_make("%s", label);
}

/* Takes the plural's ending off a label that is no name of a type. */
static void make_singular(char *label)
{
	static const char *const nouns[] = { "blocks", "texts", "pieces", "objects", "pages" };
	char *noun = label + (str_starts_with(label, "large ") ? strlen("large ") : 0);

	for (size_t i = 0; i < ARRAY_SIZE(nouns); i++) {
		size_t length = strlen(nouns[i]);

		if (str_starts_with(noun, nouns[i]) && (!noun[length] || noun[length] == ' ')) {
			memmove(noun + length - 1, noun + length, strlen(noun + length) + 1);
			return;
		}
	}
}

struct wording wording_blocks(const struct profile *profile, int64_t count, const char *label)
{
	struct wording name = wording_label(label);

	if (origin_is_kernel_census(&profile->origin))
		name = wording_kernel_group(label, count == 1 || count == -1);
	else if (count == 1 || count == -1)
		make_singular(name.text);
	return wording_make("%s%s %s", profile->difference && count > 0 ? "+" : "",
			    wording_number(count).text, name.text);
}

struct wording wording_part(const struct profile *profile, const struct holding_part *part)
{
	struct wording wording = wording_blocks(profile, part->own.live.objects, part->own.label);
	struct tally held = part->all;
	size_t named = 0;

	tally_subtract(&held, part->own.live);
	if (!part->content_count || held.bytes <= part->all.bytes / CONTENT_SHARE)
		return wording;
	wording_add(&wording, ", which hold%s ", part->own.live.objects == 1 ? "s" : "");
	for (; named < MIN(part->content_count, CONTENTS_KEPT); named++) {
		const struct label_total *content = &part->contents[named];

		if (named && content->live.bytes < held.bytes / CONTENT_SHARE)
			break;
		wording_add(&wording, "%s%s in %s", named ? " and " : "",
			    units_size(content->live.bytes).text, content->label);
	}
	return wording;
}

const char *census_allocator_name(const struct census_account *account)
{
	return account->allocator ? account->allocator : "an unknown allocator";
}

bool census_knows_allocator(const struct census_account *account)
{
	return account->allocator && !account->has_other_allocator;
}

static struct wording describe_part(const struct profile *profile, enum census_part part)
{
	static const char *const texts[CENSUS_PARTS] = {
		[CENSUS_FREE] = "free, and kept by the allocator",
		[CENSUS_OVERHEAD] = "the allocator's overhead",
		[CENSUS_STACKS] = "the stacks of threads",
		[CENSUS_OTHER] = "globals and other mappings",
		[CENSUS_SHARED] = "shared memory",
		[CENSUS_FILES] = "code and mapped files",
	};
	const struct census_account *account = &profile->census;
	bool is_of_heap = part == CENSUS_IN_USE || part == CENSUS_FREE || part == CENSUS_OVERHEAD;
	struct wording text;

	if (part == CENSUS_IN_USE)
		text = wording_make("in use, in %s",
				    wording_blocks(profile, account->blocks, "blocks").text);
	else if (part == CENSUS_OTHER && !census_knows_allocator(account))
		text = wording_make("the rest of the heap, globals and other mappings");
	else
		text = wording_make("%s", texts[part]);
	if (is_of_heap && (account->is_estimate || !census_knows_allocator(account)))
		wording_add(&text, " (an estimate)");
	return text;
}

static double magnitude(int64_t bytes)
{
	return bytes < 0 ? -(double)bytes : (double)bytes;
}

struct memory_split memory_split_make(const struct profile *profile)
{
	const struct census_account *account = &profile->census;
	struct memory_split split = { .measure = account->is_of_core ? "written" : "resident" };
	uint64_t parts[CENSUS_PARTS] = { 0 }, total = 0;
	double all = 0;

	for (enum census_part part = 0; part < CENSUS_PARTS; part++) {
		/* Only an allocator that we know can tell which of its memory is free. */
		bool is_unknown = !census_knows_allocator(account) &&
				  (part == CENSUS_FREE || part == CENSUS_OVERHEAD);

		parts[is_unknown ? CENSUS_OTHER : part] += (uint64_t)account->parts[part];
		total += (uint64_t)account->parts[part];
		all += magnitude(account->parts[part]);
	}
	split.total = (int64_t)total;
	for (enum census_part part = 0; part < CENSUS_PARTS; part++) {
		int64_t bytes = (int64_t)parts[part];

		if (bytes && (part == CENSUS_IN_USE || magnitude(bytes) >= all / TINY_SHARE))
			split.lines[split.count++] =
				(struct split_line){ part, bytes, describe_part(profile, part) };
	}
	return split;
}

bool census_lacks_holders(const struct profile *profile)
{
	/* If one side knew no holders, all that the other side's roots hold would look new. */
	if (profile->difference &&
	    (profile_lacks(profile, MISSING_ROOM) || profile_lacks(profile, MISSING_RAM)))
		return true;
	for (size_t i = 0; i < profile->row_count; i++) {
		if (strcmp(holder_path_root(profile->rows[i].stack), UNKNOWN_HOLDER) != 0)
			return false;
	}
	return profile->row_count != 0;
}

bool census_is_conclusive(const struct profile *profile)
{
	for (size_t i = 0; i < profile->row_count; i++) {
		if (!profile->rows[i].verdicts && profile->rows[i].live.objects > 0)
			return false;
	}
	for (size_t i = 0; i < profile->only_count; i++) {
		if (!profile->only[i].matched)
			return false;
	}
	return !profile->missing && !profile->census.is_estimate;
}
