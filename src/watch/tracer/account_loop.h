/* SPDX-License-Identifier: GPL-2.0 */
/* Where the kernel cannot be sampled, its tracer publishes the account of RAM again and again. */
#pragma once

#include "publisher.h"

/* `error` comes with the reason why sampling has failed. Returns 0 once a signal has ended it. */
int account_loop_run(const struct watch_options *options, struct publisher *publisher,
		     struct error *error);
