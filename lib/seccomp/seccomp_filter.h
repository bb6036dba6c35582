/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Tells whether a seccomp filter lets a system call through, without making the call. It is linked
 * into the agents too, so it allocates nothing.
 */
#pragma once

#include <linux/filter.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* This stands for an argument that may have any value. */
#define ANY_ARGUMENT UINT64_C(0xa5a5a5a5a5a5a5a5)

struct filtered_call {
	const char *name;
	long number;
	uint64_t arguments[6];
	uint32_t only_for; /* the call is made only under all of these flags */
};

/*
 * Returns true only if every path that the call can take ends in SECCOMP_RET_ALLOW or
 * SECCOMP_RET_LOG.
 */
bool seccomp_filter_allows(const struct sock_fprog *filter, const struct filtered_call *call);
/* Returns the first of the calls that is made under `flags` and is not allowed; or NULL. */
const struct filtered_call *seccomp_filter_find_forbidden(const struct sock_fprog *filter,
							  const struct filtered_call *calls,
							  size_t count, uint32_t flags);
