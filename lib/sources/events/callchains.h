/* SPDX-License-Identifier: GPL-2.0 */
/* Turns the kernel's callchains into interned stacks. One that has been seen costs one hash. */
#pragma once

#include "cache_names.h"
#include "frame_pointers.h"
#include "kernel_modules.h"
#include "perf/perf_record.h"
#include "rules.h"
#include "util/hash.h"

struct callchains {
	struct stack_table *stacks;
	struct kallsyms *kallsyms;
	struct kernel_modules *modules;
	blind_site_test *is_blind_site; /* taken from the rule set */
	struct cache_names *cache_names; /* NULL where stacks get no caches */
	bool adaptive;
	bool have_only_callers; /* even the first frame of each callchain is a return address */
};

void callchains_release(struct callchains *callchains);

/* Tells whether the frames beneath this function are those of the code that it has interrupted. */
bool callchains_is_interrupt_entry(const char *function);

/*
 * `mappings` is NULL where stacks end with the kernel. A stack that is new may add EVENT_BLIND_SITE
 * and EVENT_OWN_CACHE to the flags. Returns NULL if memory runs out.
 */
const struct stack *callchains_intern(struct callchains *callchains, const struct rule *rule,
				      const struct sample *sample, struct mappings *mappings,
				      uint8_t *flags);
