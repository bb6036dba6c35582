// SPDX-License-Identifier: GPL-2.0
/*
 * A pattern matches any part of a name, so "leak:tr", which was meant for a program, also hides all
 * that comes from strdup(). Such a line gives itself away by matching in several files of code.
 */
#include "loose_patterns.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "analysis/stack_pattern.h"
#include "error.h"
#include "model/calls.h"
#include "util/arena.h"
#include "util/id_map.h"
#include "util/str.h"
#include "util/wildcard.h"

#define MAX_NAMED_PLACES 3

/* One file of code in which a pattern matches. */
struct match_place {
	const char *path;
	const struct line *line; /* the first call that matches by its function; or NULL */
};

struct pattern_places {
	struct match_place items[MAX_NAMED_PLACES];
	size_t count;
	bool has_more;
};

static bool is_whole_name(const char *pattern)
{
	return *pattern == '^' && pattern[strlen(pattern) - 1] == '$';
}

/* One function that is linked into many programs is one place, if the pattern spells it out. */
static bool is_same_place(const char *pattern, struct match_place a, struct match_place b)
{
	if (str_equal(a.path, b.path))
		return true;
	return is_whole_name(pattern) && a.line && b.line && a.line->file &&
	       str_equal(a.line->function, b.line->function) &&
	       str_equal(a.line->file, b.line->file);
}

static void add_place(struct pattern_places *places, const char *pattern, struct match_place place)
{
	for (size_t i = 0; i < places->count; i++) {
		if (is_same_place(pattern, places->items[i], place))
			return;
	}
	if (places->count < MAX_NAMED_PLACES)
		places->items[places->count++] = place;
	else
		places->has_more = true;
}

static struct match_place place_of(const struct frame *frame, const char *pattern)
{
	struct match_place place = { frame->module->path };

	for (uint32_t i = 0; !place.line && i < frame->line_count; i++) {
		if (wildcard_matches(pattern, frame->lines[i].function))
			place.line = &frame->lines[i];
	}
	return place;
}

static struct pattern_places find_places(const struct profile *profile, const struct id_map *frames,
					 const char *pattern)
{
	struct pattern_places places = { 0 };

	for (size_t i = 0; !places.has_more && i < frames->count; i++) {
		if (frame_matches(frames->items[i], pattern))
			add_place(&places, pattern, place_of(frames->items[i], pattern));
	}
	/* A line that hides nothing does no harm, however many of these it matches. */
	for (size_t i = 0; places.count && i < profile->left_out_count; i++) {
		if (wildcard_matches(pattern, profile->left_out[i].path))
			add_place(&places, pattern,
				  (struct match_place){ profile->left_out[i].path });
	}
	return places;
}

static int warn(struct profile *profile, const char *pattern, const struct pattern_places *places)
{
	struct error warning;
	const char *text;

	error_write(&warning, false,
		    "leak:%.200s matches in more than one program or library:", pattern);
	for (size_t i = 0; i < places->count; i++) {
		const struct match_place *place = &places->items[i];

		error_append(&warning, "%s %.200s", i ? "," : "", path_base(place->path));
		if (place->line)
			error_append(&warning, " (%.100s)", place->line->function);
	}
	error_append(&warning, "%s\n  it may hide a leak that you did not mean; %s",
		     places->has_more ? " and others" : "",
		     is_whole_name(pattern) ?
			     "end it with \"" PATTERN_SCOPE "^FILE$\" to keep it to one of them" :
			     "anchor it with ^ and $, or use --write-suppressions");
	text = arena_string(profile->arena, warning.text);
	if (!text)
		return -ENOMEM;
	profile->loose_patterns[profile->loose_pattern_count++] = text;
	return 0;
}

static int list_frames(const struct profile *profile, struct id_map *frames)
{
	int err = 0;

	for (size_t i = 0; !err && i < profile->row_count; i++) {
		const struct stack *stack = profile->rows[i].stack;

		if (tally_empty(profile->rows[i].live))
			continue;
		for (uint32_t j = 0; !err && j < stack->depth; j++)
			err = stack->frames[j]->module ? id_map_add(frames, stack->frames[j]) : 0;
	}
	return err;
}

int profile_find_loose_patterns(struct profile *profile, const char *const *patterns, size_t count)
{
	struct id_map frames = { 0 };
	int err;

	if (!count)
		return 0;
	profile->loose_pattern_count = 0;
	profile->loose_patterns =
		arena_alloc(profile->arena, count, sizeof(*profile->loose_patterns));
	err = profile->loose_patterns ? list_frames(profile, &frames) : -ENOMEM;
	for (size_t i = 0; !err && i < count; i++) {
		struct pattern_places places = find_places(profile, &frames, patterns[i]);

		if (places.count > 1)
			err = warn(profile, patterns[i], &places);
	}
	id_map_release(&frames);
	return err;
}
