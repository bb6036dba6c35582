/* SPDX-License-Identifier: GPL-2.0 */
/* Takes from the HTTP process every right that it can do without. */
#pragma once

#include "error.h"

/* Afterwards the caller has no capability, cannot fork, and if it was root, sees no file. */
int privileges_give_up(struct error *error);
