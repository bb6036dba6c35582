/* SPDX-License-Identifier: GPL-2.0 */
/* Tells the files of leak tools that we do not read, so that the user learns what to do with one.
 */
#pragma once

#include <stddef.h>

#include "error.h"

/* Returns 0 if the file that begins with these bytes is none of them. Otherwise it explains. */
int foreign_refuse(const char *head, size_t size, const char *name, struct error *error);
