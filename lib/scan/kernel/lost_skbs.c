/* Groups the lost sk_buffs by their owner, device and protocol, and tells the largest groups. */
#include "lost_skbs.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/owner.h"
#include "util/base.h"

#define MAX_GROUPS 64
#define MAX_GROUPS_TOLD 4
#define NETREG_REGISTERED 1

struct skb_group {
	const char *owner;
	char device[IFNAMSIZ + 1]; /* This is empty if the sk_buff has none, or if it is gone. */
	uint16_t protocol;
	size_t count;
};

struct skb_groups {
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
	struct call owner;

	stack_name(skb->stack);
	owner = stack_owner(skb->stack, NULL);
	key.owner = owner.line && owner.line->function ? owner.line->function : "[unknown]";
	key.protocol = ntohs((uint16_t)KERNEL_MEMBER(kernel, skb->address, skb.protocol));
	read_device(kernel, skb->address, key.device);
	while (group < groups->items + groups->count &&
	       (strcmp(group->owner, key.owner) != 0 || strcmp(group->device, key.device) != 0 ||
		group->protocol != key.protocol))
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

void lost_skbs_tell(struct kernel_search *search, const struct log *log)
{
	struct kernel_memory *kernel = &search->kernel;
	struct page_window window = { 0 };
	struct skb_groups groups = { 0 };

	if (!layout_has(kernel->layout, PART_SKBS))
		return;
	SUSPECT_FOREACH(suspect, &search->spaces[IN_SLAB]) {
		if (is_skb(kernel, &window, suspect->address))
			count_skb(&groups, kernel, suspect);
	}
	qsort(groups.items, groups.count, sizeof(*groups.items), by_count);
	for (size_t i = 0; i < MIN(groups.count, MAX_GROUPS_TOLD); i++) {
		const struct skb_group *group = &groups.items[i];

		if (*group->device || group->protocol)
			log_printf(log, "%zu lost sk_buff%s from %s: %s%s, protocol 0x%04x",
				   group->count, group->count == 1 ? "" : "s", group->owner,
				   *group->device ? "device " : "no device", group->device,
				   group->protocol);
	}
}
