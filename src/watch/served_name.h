/* SPDX-License-Identifier: GPL-2.0 */
/* A target's name comes from outside. These make it safe for a label, a folder and a URL. */
#pragma once

#include "target_status.h"

/*
 * Replaces what cannot be shown, and cuts what is too long. Different names stay different, and
 * none becomes the kernel's.
 */
void served_name_make(char name[SERVED_NAME_SIZE], const char *given);

struct encoded_name {
	char text[3 * SERVED_NAME_SIZE];
};

/* Percent-encodes a name. The result is one visible component of a path, or a value in a query. */
struct encoded_name served_name_encode(const char *name);
