/* SPDX-License-Identifier: GPL-2.0 */
/* The consumer of a tracer: that of the leaks, which also publishes what it knows as it goes. */
#pragma once

#include "publisher.h"
#include "run/run.h"
#include "tracer.h"

struct watch_monitor {
	struct monitor monitor;
	struct consumer consumer;
	const struct tracer_job *job;
	struct publisher *publisher;
};

/* Makes a monitor that traces what `plain` does. */
void watch_monitor_init(struct watch_monitor *monitor, const struct monitor *plain,
			const struct tracer_job *job, struct publisher *publisher);
