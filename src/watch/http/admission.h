/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Keeps slow, idle or busy clients from shutting the others out. The library's own timeout does not
 * do that, since one byte every few seconds renews it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

#define MAX_CONNECTIONS 64
#define RATE_BUCKETS 1024

struct admitted {
	int fd;
	uint64_t since; /* This is 0 if the slot is free. */
	bool has_asked, is_cut;
};

/* A zeroed struct is ready. */
struct admission {
	/* A connection that we have cut keeps its slot until the library has noticed. */
	struct admitted slots[4 * MAX_CONNECTIONS];
	uint64_t paid_until[RATE_BUCKETS];
};

/* Makes room for a new connection if need be. Returns NULL if it had to cut the new one. */
struct admitted *admission_enter(struct admission *admission, int fd, uint64_t now);
void admission_leave(struct admitted *connection);
/* Cuts the connections that have run out of time. Returns the next deadline, or UINT64_MAX. */
uint64_t admission_expire(struct admission *admission, uint64_t now);

/* Tells whether the client may have this path now. Each path has a budget of its own. */
bool admission_allows(struct admission *admission, const struct sockaddr *client, size_t path,
		      uint64_t now);
