/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Turns a tracer's profiles into snapshots on disk and bulletins for the supervisor. It names
 * frames, so only one thread at a time may use it.
 */
#pragma once

#include "reports/view.h"
#include "watch/state_dir.h"
#include "watch/target_status.h"
#include "watch/watch_options.h"

struct publisher {
	struct target_folder folder;
	const char *state_path;
	uint64_t snapshot_time, snapshot_failures;
	int snapshot_error; /* The last snapshot has failed in this way, and we have said so. */
	bool has_published;
};

struct publisher publisher_make(const char *name, const struct watch_options *options);

/* Writes a prepared profile to disk. A failure is counted, and told once. */
void publisher_save(struct publisher *publisher, const struct profile *profile,
		    enum snapshot_occasion occasion);
/*
 * Completes the bulletin, and sends it with the profile's documents. Afterwards the profile can
 * only be freed.
 */
int publisher_send(struct publisher *publisher, struct profile *profile, const struct view *view,
		   struct bulletin *bulletin);
void publisher_tell_failure(int failure, const char *reason);
