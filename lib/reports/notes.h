/* SPDX-License-Identifier: GPL-2.0 */
/* What is known of a row beyond its size and verdict. The texts are from outside, and unescaped. */
#pragma once

#include "view.h"
#include "wording.h"

struct note {
	const char *label; /* "held by", "cache", "ended", ... */
	struct wording text;
};

struct notes {
	struct note items[10];
	size_t count;
};

/* What the notes of all rows depend on. */
struct note_context {
	const struct profile *profile;
	const struct view *view;
	enum audience audience;
	bool shows_ended;
};

struct note_context note_context_make(const struct profile *profile, const struct view *view,
				      enum audience audience);

/* Scripts get the holder, the cache, and what ended processes left. People get some more notes. */
struct notes notes_of(const struct note_context *context, const struct row *row);
