/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Loads the embedded BPF programs, and attaches them. Nothing is pinned, so all that they have in
 * the kernel goes with our descriptors.
 */
#pragma once

#include "kernel_hooks.h"

struct bpf_programs;

/* The loader decides how many entries these maps have. */
enum sampler_map {
	MAP_LIVE,
	MAP_TASKS,
	MAP_SIZES,
	MAP_ALLOCATIONS,
	MAP_FREES,
	MAP_LOSSES,
	SAMPLER_MAPS
};

struct bpf_programs_options {
	const struct kernel_hooks *hooks; /* must outlive the programs */
	struct kernel_sampler_settings settings;
	uint32_t entries[SAMPLER_MAPS]; /* 0 for a map that needs only one */
};

/* The messages give only the cause, and the way out. */
int bpf_programs_load(struct bpf_programs **result, const struct bpf_programs_options *options,
		      struct error *error);
int bpf_programs_attach(struct bpf_programs *programs, struct error *error);
/*
 * Attaches the twins that have turned out to be needed. Returns how many frees were skipped before
 * they came, if that could show in an estimate; otherwise 0. Call it at each drain.
 */
uint64_t bpf_programs_check_skips(struct bpf_programs *programs);
/* This takes NULL too. */
void bpf_programs_close(struct bpf_programs *programs);

/* Returns the descriptor of a map. */
int bpf_programs_map(const struct bpf_programs *programs, enum sampler_map map);
