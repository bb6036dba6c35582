// SPDX-License-Identifier: GPL-2.0
/* A connection serves one request, so its deadlines count from when it was accepted. */
#include "admission.h"

#include <netinet/in.h>
#include <poll.h>

#include "util/base.h"
#include "util/clock.h"
#include "util/hash.h"

#define TIME_TO_ASK (5 * SECOND)
#define TIME_TO_READ (60 * SECOND)
#define REQUESTS_A_SECOND 50
/* A scraper may ask for the profiles of all targets at once. */
#define BURST 500

static void cut(struct admitted *connection)
{
	shutdown(connection->fd, SHUT_RDWR);
	connection->is_cut = true;
}

/* A request that waits to be read has only come in with a crowd. */
static bool is_silent(const struct admitted *connection)
{
	return !connection->has_asked &&
	       poll(&(struct pollfd){ connection->fd, POLLIN }, 1, 0) <= 0;
}

/* The oldest connection that has not asked goes first, and then the oldest of all. */
static void make_room(struct admission *admission)
{
	struct admitted *oldest = NULL, *oldest_silent = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(admission->slots); i++) {
		struct admitted *slot = &admission->slots[i];

		if (!slot->since || slot->is_cut)
			continue;
		if (!oldest || slot->since < oldest->since)
			oldest = slot;
		if ((!oldest_silent || slot->since < oldest_silent->since) && is_silent(slot))
			oldest_silent = slot;
	}
	if (oldest)
		cut(oldest_silent ? oldest_silent : oldest);
}

struct admitted *admission_enter(struct admission *admission, int fd, uint64_t now)
{
	struct admitted *vacant = NULL;
	size_t open = 0;

	for (size_t i = 0; i < ARRAY_SIZE(admission->slots); i++) {
		struct admitted *slot = &admission->slots[i];

		if (!slot->since)
			vacant = slot;
		open += slot->since && !slot->is_cut;
	}
	if (!vacant) {
		shutdown(fd, SHUT_RDWR);
		return NULL;
	}
	if (open >= MAX_CONNECTIONS)
		make_room(admission);
	*vacant = (struct admitted){ fd, now };
	return vacant;
}

void admission_leave(struct admitted *connection)
{
	if (connection)
		connection->since = 0;
}

uint64_t admission_expire(struct admission *admission, uint64_t now)
{
	uint64_t next = UINT64_MAX;

	for (size_t i = 0; i < ARRAY_SIZE(admission->slots); i++) {
		struct admitted *slot = &admission->slots[i];
		uint64_t deadline = slot->since + (slot->has_asked ? TIME_TO_READ : TIME_TO_ASK);

		if (!slot->since || slot->is_cut)
			continue;
		if (now >= deadline)
			cut(slot);
		else
			next = MIN(next, deadline);
	}
	return next;
}

static uint64_t hash_client(const struct sockaddr *client)
{
	const struct sockaddr_in6 *six = (const void *)client;
	const struct sockaddr_in *four = (const void *)client;

	if (client->sa_family == AF_INET6)
		return hash_bytes(&six->sin6_addr, sizeof(six->sin6_addr), 0);
	return hash_bytes(&four->sin_addr, sizeof(four->sin_addr), 0);
}

bool admission_allows(struct admission *admission, const struct sockaddr *client, size_t path,
		      uint64_t now)
{
	const uint64_t price = SECOND / REQUESTS_A_SECOND;
	uint64_t *paid_until = &admission->paid_until[(hash_client(client) + path) % RATE_BUCKETS];

	if (*paid_until >= now + BURST * price)
		return false;
	*paid_until = MAX(*paid_until, now) + price;
	return true;
}
