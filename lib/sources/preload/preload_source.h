/* SPDX-License-Identifier: GPL-2.0 */
/* The preload engine: a launched command and its descendants report their own allocations. */
#pragma once

#include "sources/heap/engine_options.h"

/* Refuses a command that is known not to load the library. */
int preload_open(struct source **source, const struct engine_options *options, struct error *error);
