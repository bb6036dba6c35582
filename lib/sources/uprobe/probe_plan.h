/* SPDX-License-Identifier: GPL-2.0 */
/* Plans the probes for the allocator in a file of code. Nothing is probed yet. */
#pragma once

#include "code/probe_points.h"
#include "sources/heap/file_plans.h"

/* The ways in which the result of a call can be seen. */
enum site_return {
	RETURN_UNSEEN,
	RETURN_PROBED, /* the kernel swaps the return address, which no exception can pass */
	RETURN_BY_EXITS, /* a breakpoint on each return instruction: slower, but swaps nothing */
};

/* A function that is to be probed. */
struct probe_site {
	const struct heap_function *function;
	struct code_function code;
	struct probe_point entry;
	enum site_return returns;
	uint64_t offset; /* where the entry is in the file */
	bool is_glibc; /* it is glibc's, so a block has its size in the word before it */
};

/* Tells whether its calls free blocks whose addresses no probe is given. */
static inline bool probe_site_hides_frees(const struct probe_site *site)
{
	return site->function->action == HEAP_DESTROYS ||
	       (site->function->action == HEAP_STORES && site->function->old);
}

struct probe_plan {
	struct file_plan file;
	int fd; /* the plan's own descriptor; -1 if there is nothing to probe */
	bool is_warned_of;
	char flaw_text[80];
	/* This is operator new, if that only calls malloc() and so needs no probe. */
	struct code_function plain_new;

	struct probe_site *sites;
	size_t site_count, site_capacity;
	uint64_t *exits; /* offsets in the file */
	size_t exit_count, exit_capacity;
};

struct probe_plan_options {
	struct debug_places places;
	bool wants_mmap;
	bool avoids_return_probes;
	bool has_begun; /* some probes are in place */
};

/* The context of its cache is a struct probe_plan_options. */
extern const struct plan_type probe_plan_type;
