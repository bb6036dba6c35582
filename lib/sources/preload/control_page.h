/*
 * The control page, and the thread that stands behind it: it turns the targets' futex into a
 * descriptor that can be polled, and its end, by whatever cause, tells them that we have gone.
 */
#pragma once

#include <stddef.h>

#include "error.h"
#include "preload_abi.h"

struct bell;

int bell_open(struct bell **result, uint32_t wishes, uint64_t sample_interval, struct error *error);
int bell_start(struct bell *bell, struct error *error);
/* From now on the targets run untraced. */
void bell_stop(struct bell *bell);
void bell_close(struct bell *bell);

/* Readable when a target has rung, until bell_answer(). */
int bell_fd(const struct bell *bell);
void bell_answer(struct bell *bell);

int bell_control_fd(const struct bell *bell);
uint32_t bell_strays(const struct bell *bell);

/* Shared memory whose size no target can change. Yields its descriptor, or -errno. */
int shared_memory_new(size_t size, void **start);
void futex_wake_all(_Atomic uint32_t *futex);
