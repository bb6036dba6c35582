/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The control page has a thread. That thread turns the targets' wakeup futex into a descriptor that
 * can be polled, and owns the robust futex that tells them when the tracer has gone.
 */
#pragma once

#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>

#include "abi/preload_abi.h"
#include "error.h"

struct control_page {
	struct abi_control *control;
	int control_fd;
	int event_fd; /* readable when a target has asked for a drain */
	pthread_t thread;
	sem_t started;
	bool running;
	_Atomic bool stopping;
	struct robust_list_head robust_head;
	struct robust_list robust_entry;
};

int control_page_open(struct control_page *page, uint32_t flags, uint64_t sample_interval,
		      struct error *error);
int control_page_start(struct control_page *page, struct error *error);
/* Wakes the thread if a target has asked for a drain, and was stopped before it could do that. */
void control_page_rouse(const struct control_page *page);
/* From now on the targets run untraced. This and the next accept a page that is still zeroed. */
void control_page_stop(struct control_page *page);
void control_page_close(struct control_page *page);

/*
 * Returns a new descriptor for a target, or -1. It holds a lock, which lasts for as long as any
 * process maps it, so that a forked child is known to exist before it has connected.
 */
int control_page_lend(const struct control_page *page);
bool control_page_is_mapped(const struct control_page *page);

/* Makes shared memory whose size no target can change. Returns its descriptor, or -errno. */
int shared_memory_new(size_t size, void **start);
void futex_wake_all(_Atomic uint32_t *futex);
