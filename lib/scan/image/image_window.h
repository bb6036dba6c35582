/* SPDX-License-Identifier: GPL-2.0 */
/* Reads the pages of an image as they are needed, for memory that is too large to copy. */
#pragma once

#include "memory_image.h"
#include "util/units.h"

/* A window takes no more memory than this. */
#define IMAGE_WINDOW_MEMORY (20 * MIB)

/* The window takes the reader over, and closes it even on failure. Returns NULL then. */
struct image_window *image_window_new(const struct image_reader *reader);
void image_window_free(struct image_window *window);

/* Gives an extent that has an address, which lies in the run. It is valid until the next call. */
void image_window_find(struct memory_image *image, const struct page_run *run, uint64_t address,
		       struct extent *extent);
void image_window_blank(struct memory_image *image, uint64_t start, uint64_t end);
void image_window_forget_blanks(struct image_window *window);
