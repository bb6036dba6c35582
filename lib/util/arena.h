/* SPDX-License-Identifier: GPL-2.0 */
/*
 * An arena is memory that never moves, and is freed all at once. Every function returns NULL on
 * failure.
 */
#pragma once

#include <stddef.h>

struct arena;

struct arena *arena_new(void);
void arena_free(struct arena *arena);
size_t arena_memory(const struct arena *arena);

/* The memory is zeroed, and aligned to 8 bytes. */
void *arena_alloc(struct arena *arena, size_t count, size_t size);
/* The copy is followed by a NUL. */
void *arena_copy(struct arena *arena, const void *bytes, size_t size);
char *arena_string(struct arena *arena, const char *text);
