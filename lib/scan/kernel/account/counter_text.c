// SPDX-License-Identifier: GPL-2.0
/* A line may be indented, as in /proc/zoneinfo, where each name comes once for each zone or CPU. */
#include "counter_text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "util/base.h"

int64_t counter_parse(const char *text)
{
	int64_t number;

	text += strspn(text, " \t");
	number = isdigit((unsigned char)*text) ? strtoll(text, NULL, 10) : 0;
	return MIN(number, MAX_COUNTER);
}

int64_t counter_sum(const char *text, const char *name)
{
	size_t length = strlen(name);
	int64_t sum = 0;

	for (const char *line = text; line && *line; line = strchr(line, '\n')) {
		line += strspn(line, " \t\n");
		if (!strncmp(line, name, length) && (line[length] == ':' || line[length] == ' '))
			sum += counter_parse(line + length + 1);
		sum = MIN(sum, MAX_COUNTER);
	}
	return sum;
}
