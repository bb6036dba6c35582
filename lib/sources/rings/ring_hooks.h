/* SPDX-License-Identifier: GPL-2.0 */
/* What the engines that have an agent tell the scan of a process. */
#pragma once

#include "engine.h"

/* These serve any source that is a struct ring_reader. */
extern const struct engine_hooks ring_hooks;
