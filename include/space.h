/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Address spaces. An address names an object only within its space, and totals of different
 * kinds are never added: a slab object lies inside a page that may be counted too.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Recordings hold these numbers: add new kinds at the end. */
enum space_kind {
	SPACE_CUSTOM, /* whatever --alloc and --free pair */
	SPACE_SLAB,
	SPACE_PAGES,
	SPACE_PERCPU,
	SPACE_VMALLOC,
	SPACE_HEAP,
	SPACE_MMAP,
	SPACE_KINDS
};

struct space_traits {
	const char *name;
	bool ranges; /* a free names a range of bytes, and may cut objects */
	bool hidden_frees; /* reuse of a live address convicts its call site of unseen frees */
};

extern const struct space_traits space_traits[SPACE_KINDS];

#define SPACE_SERIAL_BITS 28

/* The serial is 0 in the kernel. A source gives each process a new one at fork and at exec. */
static inline uint32_t space_id(enum space_kind kind, uint32_t serial)
{
	return (uint32_t)kind << SPACE_SERIAL_BITS | (serial & ((1U << SPACE_SERIAL_BITS) - 1));
}

static inline enum space_kind space_kind_of(uint32_t space)
{
	return (enum space_kind)(space >> SPACE_SERIAL_BITS);
}
