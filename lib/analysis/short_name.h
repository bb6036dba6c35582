/* SPDX-License-Identifier: GPL-2.0 */
/* The names of C++ and Rust functions, cut down to what a person reads. */
#pragma once

#include "model/calls.h"

/*
 * Drops the return type and the qualifiers, and empties the template arguments:
 * "void std::vector<int>::resize<long>(long) const" becomes "std::vector<>::resize<>". With
 * `parameters`, a short list of them is kept. A clone's suffix is dropped, and otherwise other
 * languages' names pass unchanged. The buffer must not hold `name`.
 */
const char *short_name(const char *name, bool parameters, struct label *buffer);

/* Tells whether a compiler added the rest of a name, as ".isra.0". Go and Java have dots too. */
bool is_clone_suffix(const char *rest);
