/* SPDX-License-Identifier: GPL-2.0 */
/* What the writer and the reader of our folded stacks agree on. */
#pragma once

/* The root frame of uncertain objects. That of a space, "[slab]", may stand before it. */
#define FOLDED_UNCERTAIN_ROOT "[possibly freed]"
