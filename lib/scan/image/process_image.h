/*
 * Makes an image of a live process. These functions take a thread that is alive, since a leader
 * that has ended shows nothing in /proc.
 */
#pragma once

#include "memory_image.h"

int process_image_read_regions(struct memory_image *image, pid_t tid);
/*
 * Copies the regions of a stopped process, and its epoll and timer data. Fails with -ENOBUFS if
 * the buffer is too small, and with -E2BIG if the regions are too large to search.
 */
int process_image_take(struct memory_image *image, pid_t tid);
