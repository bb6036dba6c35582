// SPDX-License-Identifier: GPL-2.0
/*
 * Keeps each thread's state in a hash table keyed by its thread pointer. Nothing tells us of a
 * thread's end, so a slot is kept for the next thread with that pointer: libc reuses them.
 */
#include "injected.h"

#include "agent/raw_syscall.h"
#include "util/base.h"

/* libc's record of a thread starts at its thread pointer, and has the id within this reach. */
#define TID_REACH 1024

struct thread_slot thread_slots[1 << INJECT_THREAD_BITS] AGENT_TABLE;

static inline struct thread_slot *find_or_add(void)
{
	uintptr_t key = thread_key();

	for (size_t i = 0; i < INJECT_THREAD_PROBES; i++) {
		struct thread_slot *slot = &thread_slots[inject_thread_index(key, i)];
		uintptr_t found = atomic_load_explicit(&slot->head.key, memory_order_relaxed);

		if (found == key ||
		    (!found && (atomic_compare_exchange_strong(&slot->head.key, &found, key) ||
				found == key)))
			return slot;
	}
	return NULL;
}

/* A hook gets here only with a slot, unless the table has been zeroed and filled since. */
struct agent_thread *agent_thread_self(void)
{
	return &(find_or_add() ?: thread_slots)->state;
}

/* The slot has passed to a new thread, or a forked one. The ring writer will ask for its id. */
static void forget_thread(struct thread_slot *slot)
{
	slot->state.serial = 0;
	slot->state.stack = (struct own_stack){ 0 };
	slot->signal_stack = NULL;
	slot->libc_tid = NULL;
	slot->tid_searched = false;
}

static void search_tid(struct thread_slot *slot)
{
	uintptr_t start = thread_pointer();
	uintptr_t end = MIN(start + TID_REACH, roundup(start + 1, INJECT_PAGE));

	slot->tid_searched = true;
	for (const uint32_t *word = (const uint32_t *)start; (uintptr_t)word < end; word++) {
		if (*word == slot->state.tid) {
			slot->libc_tid = word;
			return;
		}
	}
	if (slot->state.tid != raw_syscall(SYS_gettid))
		forget_thread(slot);
}

struct thread_slot *thread_slot_find(void)
{
	struct thread_slot *slot = find_or_add();
	const uint32_t *libc_tid;

	if (unlikely(!slot || !slot->state.serial))
		return slot;
	if (unlikely(!slot->tid_searched))
		search_tid(slot);
	libc_tid = slot->libc_tid;
	if (unlikely(libc_tid && *libc_tid != slot->state.tid))
		forget_thread(slot);
	return slot;
}
