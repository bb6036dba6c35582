// SPDX-License-Identifier: GPL-2.0
/*
 * The watchdog is a POSIX timer. The kernel sends its signal, and does so even while we are
 * stopped.
 */
#include "watchdog.h"

#include <signal.h>

#include "error.h"
#include "util/clock.h"

static void set_period(struct watchdog *watchdog, uint64_t period)
{
	struct itimerspec times = { clock_timespec(period), clock_timespec(period) };

	timer_settime(watchdog->timer, 0, &times, NULL);
	watchdog->is_armed = period != 0;
}

int watchdog_arm(struct watchdog *watchdog, uint64_t period)
{
	struct sigevent resume = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT };

	if (!watchdog->has_timer && timer_create(CLOCK_MONOTONIC, &resume, &watchdog->timer))
		return error_from_errno();
	watchdog->has_timer = true;
	set_period(watchdog, period);
	return 0;
}

void watchdog_disarm(struct watchdog *watchdog)
{
	if (watchdog->is_armed)
		set_period(watchdog, 0);
}

void watchdog_release(struct watchdog *watchdog)
{
	if (watchdog->has_timer)
		timer_delete(watchdog->timer);
	*watchdog = (struct watchdog){ 0 };
}
