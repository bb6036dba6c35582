/* SPDX-License-Identifier: GPL-2.0 */
/* A profile as a textfile for Prometheus. Documentation/reports.md lists the metrics. */
#pragma once

#include <stdio.h>

#include "profile.h"

/* Takes a finished profile. Returns 0 or -ENOMEM, and leaves write errors in the stream. */
int metrics_write(const struct profile *profile, FILE *out);
