// SPDX-License-Identifier: GPL-2.0
/* Parses and formats numbers, sizes and times. */
#include "units.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base.h"
#include "clock.h"

struct unit {
	const char *name;
	uint64_t scale;
};

/* The first ones of each table are also those that are printed, in rising order. */
#define PRINTED_SIZES 5
static const struct unit sizes[] = {
	{ "B", 1 },	      { "KB", KIB },  { "MB", MIB },  { "GB", GIB },
	{ "TB", GIB << 10 },  { "K", KIB },   { "M", MIB },   { "G", GIB },
	{ "T", GIB << 10 },   { "KiB", KIB }, { "MiB", MIB }, { "GiB", GIB },
	{ "TiB", GIB << 10 },
};

#define PRINTED_TIMES 6
static const struct unit times[] = {
	{ "ns", 1 },	   { "us", MICROSECOND }, { "ms", MILLISECOND }, { "s", SECOND },
	{ "min", MINUTE }, { "h", HOUR },	  { "m", MINUTE },	 { "d", 24 * HOUR },
};

static int parse_scaled(const char *text, const struct unit *units, size_t count, uint64_t scale,
			uint64_t *result)
{
	double fraction = 0, place = 1;
	uint64_t whole;
	char *rest;

	if (!isdigit((unsigned char)*text))
		return -EINVAL;
	errno = 0;
	whole = strtoull(text, &rest, 10);
	if (errno)
		return -ERANGE;
	if (count && *rest == '.') {
		while (isdigit((unsigned char)*++rest)) {
			place /= 10;
			fraction += (*rest - '0') * place;
		}
	}
	if (*rest) {
		size_t i = 0;

		rest += strspn(rest, " ");
		while (i < count && strcasecmp(rest, units[i].name) != 0)
			i++;
		if (i == count)
			return -EINVAL;
		scale = units[i].scale;
	}
	if (__builtin_mul_overflow(whole, scale, result) || *result > INT64_MAX)
		return -ERANGE;
	fraction = fraction * (double)scale + 0.5;
	*result += (uint64_t)fraction;
	return *result > INT64_MAX ? -ERANGE : 0;
}

int units_parse_number(const char *text, uint64_t *number)
{
	return parse_scaled(text, NULL, 0, 1, number);
}

int units_parse_size(const char *text, uint64_t *bytes)
{
	return parse_scaled(text, sizes, ARRAY_SIZE(sizes), 1, bytes);
}

int units_parse_time(const char *text, uint64_t bare, uint64_t *time)
{
	return parse_scaled(text, times, ARRAY_SIZE(times), bare, time);
}

static struct units_text format_scaled(const char *sign, uint64_t value, const struct unit *units,
				       size_t count)
{
	struct units_text result;
	size_t i = 0;

	while (i + 1 < count && value >= units[i + 1].scale)
		i++;
	snprintf(result.text, sizeof(result.text), "%s%.*f %s", sign, i ? 1 : 0,
		 (double)value / (double)units[i].scale, units[i].name);
	return result;
}

struct units_text units_size(int64_t bytes)
{
	return format_scaled(bytes < 0 ? "-" : "", bytes < 0 ? -(uint64_t)bytes : (uint64_t)bytes,
			     sizes, PRINTED_SIZES);
}

struct units_text units_time(uint64_t time)
{
	return format_scaled("", time, times, PRINTED_TIMES);
}

static struct units_text format_date(uint64_t wall_time, bool utc)
{
	time_t seconds = (time_t)(wall_time / SECOND);
	struct units_text result;
	struct tm parts;
	size_t length;

	(utc ? gmtime_r : localtime_r)(&seconds, &parts);
	length = strftime(result.text, sizeof(result.text), utc ? "%FT%T" : "%F %T", &parts);
	snprintf(result.text + length, sizeof(result.text) - length, ".%06" PRIu64 "%s",
		 wall_time % SECOND / MICROSECOND, utc ? "Z" : "");
	return result;
}

struct units_text units_date(uint64_t wall_time)
{
	return format_date(wall_time, false);
}

struct units_text units_utc(uint64_t wall_time)
{
	return format_date(wall_time, true);
}
