/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A channel joins the supervisor to one of its children. It carries messages of a fixed size, each
 * with up to two descriptors. Neither end ever waits.
 */
#pragma once

#include <stddef.h>

#define CHANNEL_FDS 2

/* Returns 0 or a negative errno. */
int channel_open(int ends[2]);

/* A descriptor may be -1. Fails with -EAGAIN while the other end has too much to read. */
int channel_send(int channel, const void *message, size_t size, const int fds[CHANNEL_FDS]);
/*
 * The caller closes the descriptors that are not -1. Fails with -EAGAIN if there is no message,
 * and with -EPIPE once the other end has gone.
 */
int channel_receive(int channel, void *message, size_t size, int fds[CHANNEL_FDS]);
