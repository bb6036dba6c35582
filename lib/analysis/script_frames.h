/* Tells the user's Java, JavaScript and Python from the runtime that runs it. */
#pragma once

#include "model/calls.h"

/* In the runtime's own file, or in any code that it has compiled. */
bool call_is_in_runtime(const struct call *call);
/* In a function that a perf map names, and that does not come with the runtime. */
bool call_is_in_users_script(const struct call *call);
