// SPDX-License-Identifier: GPL-2.0
/* A name that had to be changed ends with a hash of the name that was given. */
#include "served_name.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "util/base.h"
#include "util/hash.h"
#include "util/str.h"

#define HASH_SIZE sizeof("~12345678")
/* XML forbids two characters that start like this, so our pages would spell them out. */
#define NONCHARACTER "\xef\xbf"

/* Returns the length of the character at `text`, or 0 if it cannot be shown. */
static size_t shown_size(const char *text)
{
	if (str_is_control(text) || str_starts_with(text, NONCHARACTER))
		return 0;
	return str_utf8_length(text);
}

static bool can_stay(const char *given)
{
	const char *at = given;

	while (*at && shown_size(at))
		at += shown_size(at);
	return !*at && at > given && at - given < SERVED_NAME_SIZE &&
	       !str_equal(given, KERNEL_TARGET);
}

void served_name_make(char name[SERVED_NAME_SIZE], const char *given)
{
	size_t length = 0;

	if (can_stay(given)) {
		snprintf(name, SERVED_NAME_SIZE, "%s", given);
		return;
	}
	for (const char *at = given; *at;) {
		size_t size = MAX(shown_size(at), 1);

		if (length + size + HASH_SIZE > SERVED_NAME_SIZE)
			break;
		memcpy(name + length, shown_size(at) ? at : "?", size);
		length += size;
		at += size;
	}
	snprintf(name + length, HASH_SIZE, "~%08x", (uint32_t)hash_bytes(given, strlen(given), 0));
}

struct encoded_name served_name_encode(const char *name)
{
	struct encoded_name encoded = { "" };
	char *at = encoded.text;

	for (size_t i = 0; name[i] && i < SERVED_NAME_SIZE - 1; i++) {
		unsigned char byte = (unsigned char)name[i];

		if (isalnum(byte) || (i && strchr(".-_@:~", byte)))
			*at++ = (char)byte;
		else
			at += snprintf(at, sizeof("%00"), "%%%02X", byte);
	}
	return encoded;
}
