/* SPDX-License-Identifier: GPL-2.0 */
/* Call graphs in the format that a file's name asks for: DOT, or a picture that Graphviz draws. */
#pragma once

#include "error.h"
#include "reports/view.h"

/* Fails now if the name has no known extension, or if Graphviz is needed and does not work. */
int graphviz_check(const char *path, struct error *error);

/* `out` is the open file of that name, with nothing written yet. */
int graphviz_write(const char *path, const struct profile *profile, const struct view *view,
		   FILE *out, struct error *error);
