/* Turns the kernel's callchains into interned stacks. One that has been seen costs one hash. */
#pragma once

#include "kernel_modules.h"
#include "perf/perf_record.h"
#include "rules.h"
#include "util/hash.h"

struct callchains {
	struct stack_table *stacks;
	struct kallsyms *kallsyms;
	struct kernel_modules *modules;
	const char *const *blind_sites; /* the rule set's */
	bool adaptive;
};

/*
 * `mappings` is NULL where stacks end with the kernel. A stack that is new and has a blind call
 * site adds EVENT_BLIND_SITE to the flags. NULL if memory runs out.
 */
const struct stack *callchains_intern(struct callchains *callchains, const struct rule *rule,
				      const struct sample *sample, struct mappings *mappings,
				      uint8_t *flags);
