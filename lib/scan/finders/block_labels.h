/* SPDX-License-Identifier: GPL-2.0 */
/* Says what a block is that no trace has seen: its type if that shows, or else its size. */
#pragma once

#include "scan/image/heap_map.h"
#include "scan/text_set.h"

/*
 * Puts each block of a map into the group of its label. A label is made of sizes and of names from
 * the loaded files, and never holds a byte of the process's own data.
 */
int block_labels_assign(struct heap_map *map, struct memory_image *image, struct text_set *texts);

/* Copies the text that a block starts with, as far as it is printable ASCII. */
void block_labels_read_text(struct memory_image *image, const struct block *block, char *text,
			    size_t size);
