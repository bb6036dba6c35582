/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The bytes of a capture, with compression, UTF-16 and a byte order mark taken off. All are told
 * from the content, and nothing seeks, so a pipe is as good as a file.
 */
#pragma once

#include <stdio.h>

#include "error.h"
#include "util/units.h"

#define INPUT_HEAD_SIZE MIB
/* Past this size, data may unpack to only so many times its own. */
#define INPUT_FREE_UNPACKED GIB
#define INPUT_MAX_RATIO 2000
#define INPUT_MAX_PADDING (64 * MIB)

/* What errno is when the stream fails because packed data is corrupt or cut short. */
#define INPUT_DAMAGED EBADMSG

struct input;

/* The file stays the caller's, and must outlive the input. Bare zlib has no magic to tell it. */
int input_open(struct input **result, FILE *file, bool is_zlib, const char *name,
	       struct error *error);
/* The same for a core file, which may unpack to far more. */
int input_open_core(struct input **result, FILE *file, const char *name, struct error *error);
void input_close(struct input *input);

/* Returns up to INPUT_HEAD_SIZE bytes from the start, which are valid until the stream is read. */
const char *input_head(const struct input *input, size_t *size);
/* Returns every byte that could be had, and only then fails. */
FILE *input_stream(const struct input *input);

/*
 * Returns 0, or why the bytes ended early: a negative errno, and in `cause` a clause for a message.
 */
int input_failure(const struct input *input, const char **cause);
