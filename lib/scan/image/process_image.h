/* SPDX-License-Identifier: GPL-2.0 */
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
/* Does the same, but has the memory read through a window. The process need not be stopped. */
int process_image_stream(struct memory_image *image, pid_t tid);
/* Reads the regions of a running process, and tells how long all that a copy needs would take. */
int process_image_forecast(struct memory_image *image, pid_t tid, uint64_t *copy_time);
