/* SPDX-License-Identifier: GPL-2.0 */
/* Reads .eh_frame, and returns the rule that leads from an address to its caller. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "loaded_objects.h"
#include "safe_read.h"

#pragma GCC visibility push(hidden)

/* The CFA is the stack pointer of the caller. */
enum base {
	BASE_NONE,
	BASE_CFA,
	BASE_SP,
	BASE_FP,
};

/* A rule fits in one word, so that it can be cached without a lock. A rule of 0 ends the stack. */
union frame_rule {
	struct {
		int64_t cfa_offset : 28; /* in bytes; the other offsets are in words */
		uint64_t usual : 1; /* a plain frame, with registers saved below the CFA */
		uint64_t cfa_from_fp : 1;
		uint64_t cfa_indirect : 1; /* the CFA is stored at that place */
		uint64_t signal : 1; /* the caller was interrupted, and made no call */
		uint64_t pc_base : 2;
		uint64_t fp_base : 2; /* BASE_NONE if the frame pointer has not been touched */
		int64_t pc_offset : 14;
		int64_t fp_offset : 14;
	};
	uint64_t word;
};

/*
 * Returns false if the module's tables do not cover the address. With a window they are read
 * through it, and the module may be unloaded meanwhile.
 */
bool eh_frame_find(const struct loaded *module, uintptr_t address, struct memory_window *window,
		   union frame_rule *rule);

#pragma GCC visibility pop
