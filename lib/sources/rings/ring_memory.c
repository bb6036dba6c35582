// SPDX-License-Identifier: GPL-2.0
/*
 * Decides how many rings a process may use, and who pays for them. A page of shared memory is
 * charged to the cgroup of whoever touches it first. So for a process with a limit of its own, we
 * touch each ring before it does.
 */
#include <unistd.h>

#include "proc/memory_room.h"
#include "ring_reader.h"
#include "util/base.h"

/* Rings may take this share of the memory that is left. */
#define RING_SHARE 8
/* One thread needs several rings if its signal handlers allocate, or jump out of the agent. */
#define FEWEST_RINGS 6

static uint32_t rings_that_fit(uint64_t left, uint64_t ring_cost)
{
	return (uint32_t)MAX(FEWEST_RINGS, MIN(ABI_RINGS, left / RING_SHARE / ring_cost));
}

static void touch(unsigned char *start, size_t size)
{
	for (size_t at = 0; at < size; at += (size_t)getpagesize())
		(void)((volatile unsigned char *)start)[at];
}

static void add_ready_ring(struct client *client)
{
	touch(client->area->data[client->rings_ready++], ABI_RING_SIZE);
	atomic_store(&client->area->rings_ready, client->rings_ready);
}

void client_budget_rings(struct ring_reader *reader, struct client *client)
{
	enum memory_neighbourhood where = memory_neighbourhood_of(client->traced.pid);
	uint64_t left =
		where == MEMORY_APART ? memory_room_of(client->traced.pid).left : NO_MEMORY_LIMIT;

	if (!reader->rings_beside_us)
		reader->rings_beside_us = rings_that_fit(memory_left_beside(getpid()),
							 ABI_RING_SIZE + RING_PRIVATE_SIZE);
	client->rings_allowed =
		MIN(reader->rings_beside_us, rings_that_fit(left, RING_PRIVATE_SIZE));
	client->is_charged_to_us = where == MEMORY_OUT_OF_SIGHT || left != NO_MEMORY_LIMIT;
	if (client->is_charged_to_us) {
		touch((unsigned char *)client->area, offsetof(struct abi_area, data));
		add_ready_ring(client);
	} else {
		client->rings_ready = client->rings_allowed;
	}
	client->area->rings_ready = client->rings_ready;
	client->area->rings_allowed = client->rings_allowed;
}

void client_add_wanted_ring(struct client *client)
{
	if (client->rings_ready < client->rings_allowed &&
	    client->rings_ready < atomic_load(&client->area->rings_wanted))
		add_ready_ring(client);
}
