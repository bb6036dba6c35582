/* SPDX-License-Identifier: GPL-2.0 */
/* Tells the user's Java, JavaScript and Python from the runtime that runs it. */
#pragma once

#include "model/calls.h"

/* Tells whether the call lies in the runtime's own file, or in any code that it has compiled. */
bool call_is_in_runtime(const struct call *call);
/* Tells whether it lies in a function that a perf map names, and that is not the runtime's. */
bool call_is_in_users_script(const struct call *call);
