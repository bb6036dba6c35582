/* SPDX-License-Identifier: GPL-2.0 */
/* Parses and formats numbers, sizes and times, as people type and read them. */
#pragma once

#include <stdint.h>

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)

/* Each takes the whole of `text`, and fails with -EINVAL or -ERANGE. */
int units_parse_number(const char *text, uint64_t *number);
/* Takes "512", "1.5M" or "4KiB". The units are powers of 1024. */
int units_parse_size(const char *text, uint64_t *bytes);
/* Takes "10s", "1.5h" or "200ms". A bare number is in units of `bare` nanoseconds. */
int units_parse_time(const char *text, uint64_t bare, uint64_t *time);

/* This is returned by value, so that units_size(n).text can be an argument of printf(). */
struct units_text {
	char text[40];
};

/* Gives "512 B", "126.9 KB" or "-12.4 MB". */
struct units_text units_size(int64_t bytes);
/* Gives "850 ns", "3.2 ms", "12.0 s", "4.5 min" or "2.0 h". */
struct units_text units_time(uint64_t time);
/* Gives "2026-12-25 03:50:38.500310" in local time, from nanoseconds since 1970. */
struct units_text units_date(uint64_t wall_time);
/* Gives "2026-12-25T03:50:38.500310Z". */
struct units_text units_utc(uint64_t wall_time);
