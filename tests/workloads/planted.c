/* SPDX-License-Identifier: GPL-2.0
 * A heap whose fate is known, for checking what a leak tracer makes of it.
 *
 *   planted [ROUNDS [PAUSE_MS]]        (defaults: 100 rounds, no pause)
 *
 * After N rounds:
 *   fill_cache    4,096,000 bytes in 1,000 objects, made once and still referenced   retained
 *   grow_list     N objects of 200 bytes, all referenced                             growing
 *   lose_block    N objects of 48 bytes, referenced by nothing                       unreachable
 *   churn         64 objects of 1,024 bytes, replaced 1,000 times a round            retained
 *   spike         8,388,608 bytes, live only during the middle round                 the peak
 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SITE __attribute__((noipa))

struct node {
	struct node *next;
	char payload[192];
};

void *cache[1000], *recent[64];
struct node *list;

static SITE void *touch(void *block, size_t size)
{
	if (!block)
		abort();
	return memset(block, 0, size);
}

static SITE void fill_cache(void)
{
	for (int i = 0; i < 1000; i++)
		cache[i] = touch(malloc(4096), 4096);
}

static SITE void grow_list(void)
{
	struct node *node = touch(malloc(sizeof(*node)), sizeof(*node));

	node->next = list;
	list = node;
}

static SITE void lose_block(void)
{
	touch(malloc(48), 48);
}

static SITE void churn(void)
{
	for (int i = 0; i < 1000; i++) {
		free(recent[i % 64]);
		recent[i % 64] = touch(malloc(1024), 1024);
	}
}

static SITE void spike(void)
{
	free(touch(malloc(8 << 20), 8 << 20));
}

int main(int argc, char **argv)
{
	long rounds = argc > 1 ? atol(argv[1]) : 100, pause_ms = argc > 2 ? atol(argv[2]) : 0;

	fill_cache();
	for (long round = 0; round < rounds; round++) {
		grow_list();
		lose_block();
		churn();
		if (round == rounds / 2)
			spike();
		usleep(pause_ms * 1000);
	}
	return 0;
}
