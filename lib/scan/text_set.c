// SPDX-License-Identifier: GPL-2.0
/* Interns texts. */
#include "text_set.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_same_text(const void *item, const void *key)
{
	return !strcmp(item, key);
}

const char *text_set_printf(struct text_set *set, const char *format, ...)
{
	char text[MAX_SET_TEXT], *copy;
	va_list arguments;
	uint64_t hash;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	hash = hash_bytes(text, strlen(text), 0);
	copy = hashmap_find(&set->texts, hash, is_same_text, text);
	if (copy)
		return copy;
	copy = strdup(text);
	if (copy && !hashmap_add(&set->texts, hash, copy))
		return copy;
	free(copy);
	set->out_of_memory = true;
	return "";
}

void text_set_release(struct text_set *set)
{
	hashmap_clear(&set->texts, free);
	set->out_of_memory = false;
}
