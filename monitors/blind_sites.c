// SPDX-License-Identifier: GPL-2.0
/*
 * kfree_rcu() may hold a whole burst of objects until the run is over, and then no reused address
 * reveals their call site. So the sites are listed: most by a search of the kernel's source.
 */
#include "blind_sites.h"

#include <fnmatch.h>
#include <stdio.h>

#include "symbols/kernel/kallsyms.h"
#include "util/base.h"
#include "util/str.h"

static const struct {
	const char *event;
	const char *functions; /* one that allocates, then each that it may be inlined into */
} rcu_sites[] = {
#include "rcu_sites.inc"
};

/* What that search cannot find: bulk frees, and objects that pass through an untyped pointer. */
static const char *const other_sites[] = {
	"mas_alloc_nodes",	    "mt_alloc_*",  "__inet_hash_connect",
	"inet_bind*_bucket_create", "alloc_super", "sget_fc",
};

/* Where the kernel names them, these cover every site that a compiler has inlined them into. */
static const char *const caches[] = {
	"maple_node",
	"eventpoll_epi",
	"posix_timers_cache",
	"tcp_bind_bucket",
};

/* Gives the name as the source has it: with no ".isra.0", and a system call as its body. */
static void name_in_source(const char *symbol, char *name, size_t size)
{
	const char *call = str_starts_with(symbol, "__") ? strstr(symbol, "_sys_") : NULL;
	bool is_wrapper =
		call && call > symbol + 2 && !memchr(symbol + 2, '_', (size_t)(call - symbol) - 2);

	snprintf(name, size, "%s%s", is_wrapper ? "__do" : "", is_wrapper ? call : symbol);
	name[strcspn(name, ".")] = '\0';
}

/*
 * Tells whether it is the first of the functions, or the first that the compiler has not inlined.
 */
static bool allocates_for(const char *function, const char *functions,
			  const struct kallsyms *kallsyms)
{
	size_t length = strlen(function);
	const char *at = functions;

	while (*at && (strcspn(at, " ") != length || strncmp(at, function, length) != 0)) {
		at += strcspn(at, " ");
		at += *at == ' ';
	}
	for (; *at && functions < at; functions += strcspn(functions, " ") + 1) {
		if (kallsyms_has_function(kallsyms, functions, strcspn(functions, " ")))
			return false;
	}
	return *at != '\0';
}

bool blind_sites_include(const struct rule *rule, const char *symbol, const char *cache,
			 const struct kallsyms *kallsyms)
{
	const char *event = rule->slab.event == SLAB_KMALLOC ? "kmalloc" : "kmem_cache_alloc";
	char function[128];

	for (size_t i = 0; i < ARRAY_SIZE(caches); i++) {
		if (str_equal(cache, caches[i]))
			return true;
	}
	if (!symbol)
		return false;
	name_in_source(symbol, function, sizeof(function));
	for (size_t i = 0; i < ARRAY_SIZE(other_sites); i++) {
		if (!fnmatch(other_sites[i], function, 0))
			return true;
	}
	for (size_t i = 0; i < ARRAY_SIZE(rcu_sites); i++) {
		if (!strcmp(rcu_sites[i].event, event) &&
		    allocates_for(function, rcu_sites[i].functions, kallsyms))
			return true;
	}
	return false;
}
