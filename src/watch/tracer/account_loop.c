// SPDX-License-Identifier: GPL-2.0
/* The account comes from files in /proc. RAM is never read, since that takes seconds. */
#include "account_loop.h"

#include <poll.h>

#include "run/signals.h"
#include "scan/kernel/account/kernel_census.h"
#include "snapshot_pace.h"
#include "util/base.h"
#include "util/clock.h"

/* To list the slab caches and the vmalloc areas, the kernel holds locks that allocations need. */
#define ACCOUNT_PERIOD MINUTE

static const struct memory_room no_limit = { NO_MEMORY_LIMIT, NO_MEMORY_LIMIT };

static int publish_account(struct publisher *publisher, struct bulletin bulletin, bool is_saved,
			   struct error *error)
{
	struct stack_table *stacks = stack_table_new(0);
	struct profile *profile = NULL;
	int err = stacks ? account_of_kernel(stacks, &profile, error) : -ENOMEM;

	if (!err) {
		profile->origin.target = KERNEL_TARGET;
		profile_finish(profile);
		if (is_saved)
			publisher_save(publisher, profile, OCCASION_ROUTINE);
		err = publisher_send(publisher, profile, &(struct view){ 0 }, &bulletin);
	}
	profile_free(profile);
	stack_table_free(stacks);
	return err;
}

static unsigned int await_signal(const struct signals *signals, uint64_t deadline)
{
	uint64_t now = clock_now();
	struct timespec timeout = clock_timespec(deadline - MIN(deadline, now));

	ppoll(&(struct pollfd){ signals->fd, POLLIN }, 1, &timeout, NULL);
	return signals_read(signals);
}

int account_loop_run(const struct watch_options *options, struct publisher *publisher,
		     struct error *error)
{
	uint64_t period = options->interval ? options->interval : ACCOUNT_PERIOD, now = clock_now();
	struct snapshot_pace pace = { options->snapshot_every, now, now, NO_MEMORY_LIMIT };
	struct bulletin bulletin = { BULLETIN_ACCOUNT, .room = no_limit };
	unsigned int requests = 0;
	struct signals signals;
	int err;

	snprintf(bulletin.reason, sizeof(bulletin.reason), "%.*s", REASON_SIZE - 1, error->text);
	*error = (struct error){ 0 };
	err = signals_open(&signals, error);
	while (!err) {
		bool is_saved = requests & (SIGNAL_USR2 | SIGNAL_END) ||
				snapshot_pace_is_due(&pace, no_limit, now);

		if (is_saved)
			snapshot_pace_note(&pace, no_limit, now);
		err = publish_account(publisher, bulletin, is_saved, error);
		if (err || requests & SIGNAL_END)
			break;
		requests = await_signal(&signals,
					MIN(now + period, snapshot_pace_deadline(&pace, no_limit)));
		now = clock_now();
	}
	close_if_open(signals.fd);
	return err;
}
