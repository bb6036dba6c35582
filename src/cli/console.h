/* SPDX-License-Identifier: GPL-2.0 */
/* All that goes to stderr: messages, and the status line beneath them. Any thread may speak. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "error.h"

/* Prints "perf-prof: TEXT", with control characters escaped. */
extern const struct log console_log;

/* Prints the line that scripts for the original perf-prof look for. It never waits. */
void console_loss(const char *monitor, uint64_t events, unsigned int cpu);

/* Returns false while a write to stderr would wait. */
bool console_is_writable(void);

/* Replaces the status line if stderr is a terminal. An empty text removes it. */
void console_status(const char *text);

/* Tells whether the stream is a terminal, and NO_COLOR allows colour. */
bool console_has_colour(FILE *stream);
