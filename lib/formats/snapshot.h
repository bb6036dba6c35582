/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Snapshots: a profile as JSON, with its names resolved. This is also the --json report.
 * Documentation/snapshot-format.md is the contract, and every later release must keep it.
 */
#pragma once

#include <stdio.h>

#include "profile.h"
#include "reader.h"

/*
 * Writes all of a finished profile but its list of objects. It fails only with -ENOMEM, before
 * the first byte: a failure to write stays in the stream, for whoever closes it.
 */
int snapshot_write(const struct profile *profile, FILE *out);

extern const struct reader snapshot_reader;
