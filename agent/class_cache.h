/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Caches the size classes of the blocks that a ring has recorded lately, since asking the allocator
 * costs a tenth of a record. The tracer needs the class of a free only for a block that it has not
 * seen, and no such block lies where a recorded one did. So an entry that is out of date does no
 * harm.
 */
#pragma once

#include <stdatomic.h>

#include "agent.h"
#include "size_class.h"
#include "util/base.h"

#define CLASS_CACHE_ENTRIES 512
#define CACHED_SIZE_BITS 12
/* An entry has this for any size that does not fit. */
#define UNCACHED_SIZE ((UINT64_C(1) << CACHED_SIZE_BITS) - 1)

/* An entry has the address, then the size that was asked for, and the class in its lowest bits. */
struct class_cache {
	_Atomic uint64_t entries[CLASS_CACHE_ENTRIES];
};

INLINE _Atomic uint64_t *class_entry(struct class_cache *cache, const void *block)
{
	uintptr_t address = (uintptr_t)block;

	return &cache->entries[(address >> 3 ^ address >> 12) % CLASS_CACHE_ENTRIES];
}

/* The complement keeps a scan from taking an entry for a pointer. */
INLINE uint64_t class_key(const void *block, size_t size)
{
	return ((~(uintptr_t)block >> 3) << CACHED_SIZE_BITS | MIN(size, UNCACHED_SIZE))
	       << SIZE_CLASS_BITS;
}

INLINE uint8_t class_of_new_block(struct class_cache *cache, usable_size_fn *usable_size,
				  const void *block, size_t size)
{
	_Atomic uint64_t *entry = class_entry(cache, block);
	uint64_t key = class_key(block, size);
	uint64_t found = atomic_load_explicit(entry, memory_order_relaxed) ^ key;

	if (found >= SIZE_CLASSES || size >= UNCACHED_SIZE) {
		found = size_class_of(usable_size_of(usable_size, block));
		atomic_store_explicit(entry, key | found, memory_order_relaxed);
	}
	return (uint8_t)found;
}

INLINE uint8_t class_of_freed_block(struct class_cache *cache, usable_size_fn *usable_size,
				    const void *block)
{
	uint64_t found = atomic_load_explicit(class_entry(cache, block), memory_order_relaxed) ^
			 class_key(block, 0);

	if (found >> (CACHED_SIZE_BITS + SIZE_CLASS_BITS))
		return size_class_of(usable_size_of(usable_size, block));
	return (uint8_t)(found % SIZE_CLASSES);
}
