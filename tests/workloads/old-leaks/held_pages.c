// SPDX-License-Identifier: GPL-2.0
/* Holds pages as old_pages does, and loses none. So any page that is accused is a mistake. */
#define LOSES_NOTHING
#include "old_pages.c"
