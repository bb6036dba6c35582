// SPDX-License-Identifier: GPL-2.0
/* Matches piece by piece. The leftmost place for a piece leaves most room, so none is retried. */
#include "wildcard.h"

#include <string.h>

bool wildcard_matches(const char *pattern, const char *text)
{
	bool anchored = *pattern == '^';
	const char *end;

	if (!text || !*text)
		return false;
	end = text + strlen(text);
	for (pattern += anchored;; anchored = false) {
		size_t length = strcspn(pattern, "*"), room = (size_t)(end - text);
		const char *found;

		if (!pattern[length] && length && pattern[length - 1] == '$') {
			length--;
			return (anchored ? length == room : length <= room) &&
			       !memcmp(end - length, pattern, length);
		}
		found = memmem(text, anchored && length < room ? length : room, pattern, length);
		if (!found)
			return false;
		if (!pattern[length])
			return true;
		text = found + length;
		pattern += length + 1;
	}
}
