/* The files that a command reads and writes, so that no output takes the place of another file. */
#pragma once

#include <stddef.h>

#include "error.h"

enum claim_kind {
	CLAIM_READ,
	CLAIM_WRITE,
};

/* Zeroed, it is empty. */
struct claims {
	struct claim *items;
	size_t count, capacity;
};

/* Refuses a path that clashes with an earlier one, however each is spelt. It is borrowed. */
int claims_add(struct claims *claims, const char *path, enum claim_kind kind, struct error *error);
void claims_release(struct claims *claims);
