/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A process that waits for us would wait for good if we got a SIGSTOP. While a watchdog is armed,
 * the kernel sends us a SIGCONT once in each period.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

/* A zeroed one is disarmed. */
struct watchdog {
	timer_t timer;
	bool has_timer, is_armed;
};

/* Starts a new period, even if it is armed already. */
int watchdog_arm(struct watchdog *watchdog, uint64_t period);
void watchdog_disarm(struct watchdog *watchdog);
void watchdog_release(struct watchdog *watchdog);
