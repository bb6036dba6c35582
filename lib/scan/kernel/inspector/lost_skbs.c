// SPDX-License-Identifier: GPL-2.0
/* Counts the lost sk_buffs of each stack by their device and protocol. */
#include "lost_skbs.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>

#include "util/base.h"
#include "util/clock.h"

#define MAX_GROUPS 16
#define MAX_GROUPS_TOLD 3
#define NETREG_REGISTERED 1

struct skb_group {
	char device[IFNAMSIZ + 1]; /* This is empty if the sk_buff has none, or if it is gone. */
	uint16_t protocol;
	size_t count;
};

/* These are the sk_buffs of one stack. */
struct skb_groups {
	const struct stack *stack;
	struct skb_group items[MAX_GROUPS];
	size_t count;
};

/* The trace may only have guessed at the cache, so this asks the slab. */
static bool is_skb(struct kernel_memory *kernel, struct page_window *window, uint64_t address)
{
	static const char *const caches[] = { "skbuff_head_cache", "skbuff_fclone_cache" };
	char name[sizeof("skbuff_fclone_cache") + 1] = "";
	uint64_t descriptor, cache;
	size_t index;

	if ((address < window->start || address >= window->end) &&
	    !page_window_read(window, kernel, address))
		return false;
	index = (address - window->start) >> kernel->kcore.page_shift;
	page_window_compound(window, &index);
	if (window->uses[index] != PAGE_SLAB)
		return false;
	descriptor = kernel_descriptor(kernel, window->start + index * kernel->kcore.page_size);
	cache = KERNEL_MEMBER(kernel, descriptor, slab.cache);
	kcore_read(&kernel->kcore, KERNEL_MEMBER(kernel, cache, cache.name), name,
		   sizeof(name) - 1);
	return !strcmp(name, caches[0]) || !strcmp(name, caches[1]);
}

/* The member may be in other use, or point to a device that has been freed. */
static void read_device(struct kernel_memory *kernel, uint64_t skb, char name[IFNAMSIZ + 1])
{
	uint64_t device = KERNEL_MEMBER(kernel, skb, skb.device);
	bool is_valid = KERNEL_MEMBER(kernel, device, skb.device_state) == NETREG_REGISTERED &&
			kcore_read(&kernel->kcore, device + kernel->layout->skb.device_name.offset,
				   name, IFNAMSIZ);

	for (const char *at = name; is_valid && *at; at++)
		is_valid = isgraph((unsigned char)*at);
	if (!is_valid)
		*name = '\0';
}

static void count_skb(struct skb_groups *groups, struct kernel_memory *kernel,
		      const struct candidate *skb)
{
	struct skb_group key = { 0 }, *group = groups->items;

	groups->stack = skb->stack;
	key.protocol = ntohs((uint16_t)KERNEL_MEMBER(kernel, skb->address, skb.protocol));
	read_device(kernel, skb->address, key.device);
	while (group < groups->items + groups->count &&
	       (strcmp(group->device, key.device) != 0 || group->protocol != key.protocol))
		group++;
	if (group == groups->items + MAX_GROUPS)
		return;
	if (group == groups->items + groups->count)
		groups->items[groups->count++] = key;
	group->count++;
}

static int by_count(const void *left, const void *right)
{
	const struct skb_group *a = left, *b = right;

	return COMPARE(b->count, a->count);
}

static void describe(struct skb_groups *groups, struct error *text)
{
	qsort(groups->items, groups->count, sizeof(*groups->items), by_count);
	for (size_t i = 0; i < MIN(groups->count, MAX_GROUPS_TOLD); i++) {
		const struct skb_group *group = &groups->items[i];

		error_append(text, "%s%s%s, protocol 0x%04x", i ? "; " : "",
			     *group->device ? "device " : "no device", group->device,
			     group->protocol);
		if (groups->count > 1)
			error_append(text, " (%zu)", group->count);
	}
	if (groups->count > MAX_GROUPS_TOLD)
		error_append(text, "; ...");
}

static void deliver_groups(struct skb_groups *groups, struct pump *pump)
{
	struct event event = { .time = clock_now(), .kind = EVENT_CONTENTS };
	struct error text = { 0 };

	if (groups->count == 1 && !*groups->items->device && !groups->items->protocol)
		return;
	describe(groups, &text);
	event.space = space_id(SPACE_SLAB, 0);
	event.contents.stack = groups->stack;
	event.contents.text = text.text;
	pump_deliver(pump, &event);
}

int lost_skbs_deliver(struct kernel_search *search, struct pump *pump)
{
	struct kernel_memory *kernel = &search->kernel;
	struct page_window window = { 0 };
	struct hashmap by_stack = { 0 };
	struct skb_groups *groups;
	int err = 0;

	if (!layout_has(kernel->layout, PART_SKBS))
		return 0;
	SUSPECT_FOREACH(suspect, &search->spaces[IN_SLAB]) {
		if (err || !is_skb(kernel, &window, suspect->address))
			continue;
		groups = hashmap_obtain(&by_stack, suspect->stack->id, sizeof(*groups));
		if (groups)
			count_skb(groups, kernel, suspect);
		else
			err = -ENOMEM;
	}
	HASHMAP_FOREACH(groups, &by_stack)
		deliver_groups(groups, pump);
	hashmap_clear(&by_stack, free);
	return err;
}
