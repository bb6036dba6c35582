// SPDX-License-Identifier: GPL-2.0
/* Lays out a flame graph in one pass over the sorted paths, and colours it. */
#include "flame.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "reports/wording.h"
#include "util/array.h"
#include "util/base.h"

/* The boxes that the latest path runs through, by depth. */
struct flame_layout {
	size_t *open;
	size_t capacity;
	double position;
};

static int open_box(struct flame *flame, struct flame_layout *layout, struct box box)
{
	if (ARRAY_RESERVE(layout->open, layout->capacity, box.depth + 1) ||
	    ARRAY_RESERVE(flame->boxes, flame->capacity, flame->count + 1))
		return -ENOMEM;
	box.start = layout->position;
	layout->open[box.depth] = flame->count;
	flame->boxes[flame->count++] = box;
	return 0;
}

static enum tone first_tone(const struct flame *flame, const struct folded_stack *path,
			    uint32_t index)
{
	if (path->row->uncertainty && index + 1 >= path->roots)
		return TONE_UNCERTAIN;
	if (index < path->roots)
		return TONE_ROOT;
	return flame->profile->difference ? TONE_CHANGE : TONE_PLAIN;
}

static int add_path(struct flame *flame, struct flame_layout *layout,
		    const struct folded_stack *path)
{
	uint32_t common = path == flame->paths.items ? 0 : folded_stacks_common(path - 1, path);
	bool suspect = row_has_verdict(flame->profile, path->row) &&
		       row_verdict(path->row) != VERDICT_RETAINED;
	double width = (double)MAX(path->before, path->after);

	for (uint32_t i = common; i < path->length; i++) {
		struct box box = { path->names[i], i + 1, first_tone(flame, path, i) };

		if (open_box(flame, layout, box))
			return -ENOMEM;
	}
	for (uint32_t depth = 0; depth <= path->length; depth++) {
		struct box *box = &flame->boxes[layout->open[depth]];

		box->width += width;
		/* The figures of a root leave out the uncertain objects beneath it. */
		if (path->row->uncertainty && box->tone != TONE_UNCERTAIN)
			continue;
		box->before += (double)path->before;
		box->after += (double)path->after;
		box->suspect += suspect ? width : 0;
	}
	flame->leaves[path->row - flame->profile->rows] = layout->open[path->length];
	layout->position += width;
	return 0;
}

int flame_make(struct flame *flame, const struct profile *profile)
{
	struct folded_stacks *paths = &flame->paths;
	struct flame_layout layout = { 0 };
	struct box root = { .tone = TONE_ROOT };
	int err;

	*flame = (struct flame){ .profile = profile };
	flame->leaves = calloc(profile->row_count + 1, sizeof(*flame->leaves));
	err = flame->leaves ? folded_stacks_make(paths, profile, true) : -ENOMEM;
	if (err || !paths->count)
		return err;
	root.name = string_table_text(&paths->names, "all");
	err = paths->names.failed ? -ENOMEM : open_box(flame, &layout, root);
	for (size_t i = 0; !err && i < paths->count; i++)
		err = add_path(flame, &layout, &paths->items[i]);
	for (size_t i = 0; i < flame->count; i++) {
		struct box *box = &flame->boxes[i];

		if (box->tone == TONE_PLAIN && box->suspect * 2 >= box->width)
			box->tone = TONE_SUSPECT;
	}
	free(layout.open);
	return err;
}

void flame_release(struct flame *flame)
{
	folded_stacks_release(&flame->paths);
	free(flame->boxes);
	free(flame->leaves);
	*flame = (struct flame){ 0 };
}

static uint32_t blend(uint32_t from, uint32_t to, double part)
{
	uint32_t colour = 0;

	for (int shift = 0; shift < 24; shift += 8) {
		double a = from >> shift & 0xff, b = to >> shift & 0xff;

		colour |= (uint32_t)lround(a + (b - a) * part) << shift;
	}
	return colour;
}

uint32_t flame_colour(const struct flame *flame, const struct box *box)
{
	static const uint32_t ranges[][2] = {
		[TONE_ROOT] = { 0xe3e1dc, 0xe3e1dc },
		[TONE_UNCERTAIN] = { 0xd3d8df, 0xb4bcc8 },
		[TONE_PLAIN] = { 0xfbdf8e, 0xf5b05a },
		[TONE_SUSPECT] = { 0xf7907c, 0xee6a5c },
	};
	static const uint32_t unchanged = 0xefeeec, grown = 0xf0604f, shrunk = 0x5b9bee;
	const char *name = folded_stacks_name(&flame->paths, box->name);
	double change = (box->after - box->before) / box->width;

	/* The square root makes a small change visible. */
	if (box->tone == TONE_CHANGE)
		return blend(unchanged, change > 0 ? grown : shrunk, sqrt(fabs(change)));
	return blend(ranges[box->tone][0], ranges[box->tone][1],
		     (double)(hash_bytes(name, strlen(name), 0) % 256) / 255);
}

const char *flame_legend(const struct profile *profile)
{
	if (profile->origin.traits & ORIGIN_EVENTS)
		return "A frame is as wide as the number of its events.";
	if (profile_is_census(profile) && profile->difference)
		return "Each box holds those below it. Red grew, and blue shrank. "
		       "A path is as wide as its larger side.";
	if (profile_is_census(profile))
		return "Each box holds those below it. Red is unreachable.";
	if (profile->measure && profile->difference)
		return "Red rose, and blue fell. A stack is as wide as its larger side.";
	if (profile->measure == MEASURE_TEMPORARY)
		return "An allocation is temporary if it is freed before its thread's next one.";
	if (profile->measure)
		return "Every allocation counts, whether it was freed or not.";
	if (profile->difference)
		return "Red grew, blue shrank, slate may have been freed. "
		       "A stack is as wide as its larger side.";
	if (profile_has_verdicts(profile))
		return "Red is growing or unreachable, amber is retained, slate may have been freed.";
	return "Amber is live, slate may have been freed.";
}
