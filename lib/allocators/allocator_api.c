// SPDX-License-Identifier: GPL-2.0
/* Lists the allocators' functions, as data. */
#include "allocator_api.h"

#include <string.h>

#include "elf/elf_file.h"
#include "util/base.h"

#define NEW "operator new"
#define NEW_ARRAY "operator new[]"
/* This is the size of one of mimalloc's segments, in the release that has the smallest. */
#define MIMALLOC_SEGMENT (4 << 20)
#define MAX_SETTING 32

const struct heap_function heap_functions[] = {
	[HEAP_MALLOC] = { "malloc", HEAP_ALLOCATES, .size = 1 },
	[HEAP_CALLOC] = { "calloc", HEAP_ALLOCATES, .count = 1, .size = 2 },
	[HEAP_REALLOC] = { "realloc", HEAP_ALLOCATES, .old = 1, .size = 2 },
	[HEAP_REALLOCARRAY] = { "reallocarray", HEAP_ALLOCATES, .old = 1, .count = 2, .size = 3 },
	[HEAP_POSIX_MEMALIGN] = { "posix_memalign", HEAP_STORES, .alignment = 2, .size = 3 },
	[HEAP_ALIGNED_ALLOC] = { "aligned_alloc", HEAP_ALLOCATES, .size = 2 },
	[HEAP_MEMALIGN] = { "memalign", HEAP_ALLOCATES, .size = 2 },
	[HEAP_VALLOC] = { "valloc", HEAP_ALLOCATES, .size = 1 },
	[HEAP_PVALLOC] = { "pvalloc", HEAP_ALLOCATES, .size = 1 },
	[HEAP_NEW] = { "_Znwm", HEAP_NEWS, .size = 1, .label = NEW },
	[HEAP_NEW_ARRAY] = { "_Znam", HEAP_NEWS, .size = 1, .label = NEW_ARRAY },
	[HEAP_MMAP] = { "mmap", HEAP_MAPS, .size = 2 },
	[HEAP_MREMAP] = { "mremap", HEAP_REMAPS, .old = 1, .size = 3 },
	[HEAP_MUNMAP] = { "munmap", HEAP_UNMAPS, .old = 1, .size = 2 },

	{ "reallocf", HEAP_ALLOCATES, .old = 1, .size = 2, .always_frees = true },
	{ "reallocarr", HEAP_STORES, .old = 1, .count = 2, .size = 3 },
	{ "_aligned_malloc", HEAP_ALLOCATES, .size = 2 },
	{ "__posix_memalign", HEAP_STORES, .alignment = 2, .size = 3, .label = "posix_memalign" },
	{ "strdup", HEAP_COPIES, .character = 1 },
	{ "strndup", HEAP_COPIES, .character = 1 },
	{ "realpath", HEAP_COPIES, .character = 1, .buffer = 2 },
	{ "free", HEAP_FREES, .old = 1 },
	{ "cfree", HEAP_FREES, .old = 1 },
	{ "vfree", HEAP_FREES, .old = 1 },
	{ "free_sized", HEAP_FREES, .old = 1 },
	{ "free_aligned_sized", HEAP_FREES, .old = 1 },

	{ "_ZnwmRKSt9nothrow_t", HEAP_NEWS, .size = 1, .label = NEW },
	{ "_ZnwmSt11align_val_t", HEAP_NEWS, .size = 1, .alignment = 2, .label = NEW },
	{ "_ZnwmSt11align_val_tRKSt9nothrow_t", HEAP_NEWS, .size = 1, .alignment = 2,
	  .label = NEW },
	{ "_ZnamRKSt9nothrow_t", HEAP_NEWS, .size = 1, .label = NEW_ARRAY },
	{ "_ZnamSt11align_val_t", HEAP_NEWS, .size = 1, .alignment = 2, .label = NEW_ARRAY },
	{ "_ZnamSt11align_val_tRKSt9nothrow_t", HEAP_NEWS, .size = 1, .alignment = 2,
	  .label = NEW_ARRAY },
	{ "_ZdlPv", HEAP_DELETES, .old = 1 },
	{ "_ZdlPvm", HEAP_DELETES, .old = 1 },
	{ "_ZdlPvRKSt9nothrow_t", HEAP_DELETES, .old = 1 },
	{ "_ZdlPvSt11align_val_t", HEAP_DELETES, .old = 1 },
	{ "_ZdlPvmSt11align_val_t", HEAP_DELETES, .old = 1 },
	{ "_ZdlPvSt11align_val_tRKSt9nothrow_t", HEAP_DELETES, .old = 1 },
	{ "_ZdaPv", HEAP_DELETES, .old = 1 },
	{ "_ZdaPvm", HEAP_DELETES, .old = 1 },
	{ "_ZdaPvRKSt9nothrow_t", HEAP_DELETES, .old = 1 },
	{ "_ZdaPvSt11align_val_t", HEAP_DELETES, .old = 1 },
	{ "_ZdaPvmSt11align_val_t", HEAP_DELETES, .old = 1 },
	{ "_ZdaPvSt11align_val_tRKSt9nothrow_t", HEAP_DELETES, .old = 1 },

	/* jemalloc */
	{ "mallocx", HEAP_ALLOCATES, .size = 1 },
	{ "rallocx", HEAP_ALLOCATES, .old = 1, .size = 2 },
	{ "xallocx", HEAP_RESIZES, .old = 1, .size = 2 },
	{ "dallocx", HEAP_FREES, .old = 1 },
	{ "sdallocx", HEAP_FREES, .old = 1 },

	/* tcmalloc */
	{ "tc_malloc_skip_new_handler", HEAP_ALLOCATES, .size = 1, .label = "malloc" },
	{ "tc_new", HEAP_NEWS, .size = 1, .label = NEW },
	{ "tc_new_nothrow", HEAP_NEWS, .size = 1, .label = NEW },
	{ "tc_new_aligned", HEAP_NEWS, .size = 1, .alignment = 2, .label = NEW },
	{ "tc_new_aligned_nothrow", HEAP_NEWS, .size = 1, .alignment = 2, .label = NEW },
	{ "tc_newarray", HEAP_NEWS, .size = 1, .label = NEW_ARRAY },
	{ "tc_newarray_nothrow", HEAP_NEWS, .size = 1, .label = NEW_ARRAY },
	{ "tc_newarray_aligned", HEAP_NEWS, .size = 1, .alignment = 2, .label = NEW_ARRAY },
	{ "tc_newarray_aligned_nothrow", HEAP_NEWS, .size = 1, .alignment = 2, .label = NEW_ARRAY },
	{ "tc_delete", HEAP_DELETES, .old = 1 },
	{ "tc_delete_nothrow", HEAP_DELETES, .old = 1 },
	{ "tc_delete_sized", HEAP_DELETES, .old = 1 },
	{ "tc_delete_aligned", HEAP_DELETES, .old = 1 },
	{ "tc_delete_aligned_nothrow", HEAP_DELETES, .old = 1 },
	{ "tc_delete_sized_aligned", HEAP_DELETES, .old = 1 },
	{ "tc_deletearray", HEAP_DELETES, .old = 1 },
	{ "tc_deletearray_nothrow", HEAP_DELETES, .old = 1 },
	{ "tc_deletearray_sized", HEAP_DELETES, .old = 1 },
	{ "tc_deletearray_aligned", HEAP_DELETES, .old = 1 },
	{ "tc_deletearray_aligned_nothrow", HEAP_DELETES, .old = 1 },
	{ "tc_deletearray_sized_aligned", HEAP_DELETES, .old = 1 },

	/* mimalloc */
	{ "mi_malloc_small", HEAP_ALLOCATES, .size = 1 },
	{ "mi_zalloc", HEAP_ALLOCATES, .size = 1 },
	{ "mi_zalloc_small", HEAP_ALLOCATES, .size = 1 },
	{ "mi_malloc_aligned", HEAP_ALLOCATES, .size = 1 },
	{ "mi_malloc_aligned_at", HEAP_ALLOCATES, .size = 1 },
	{ "mi_zalloc_aligned", HEAP_ALLOCATES, .size = 1 },
	{ "mi_zalloc_aligned_at", HEAP_ALLOCATES, .size = 1 },
	{ "mi_mallocn", HEAP_ALLOCATES, .count = 1, .size = 2 },
	{ "mi_calloc_aligned", HEAP_ALLOCATES, .count = 1, .size = 2 },
	{ "mi_calloc_aligned_at", HEAP_ALLOCATES, .count = 1, .size = 2 },
	{ "mi_realloc_aligned", HEAP_ALLOCATES, .old = 1, .size = 2 },
	{ "mi_realloc_aligned_at", HEAP_ALLOCATES, .old = 1, .size = 2 },
	{ "mi_rezalloc", HEAP_ALLOCATES, .old = 1, .size = 2 },
	{ "mi_rezalloc_aligned", HEAP_ALLOCATES, .old = 1, .size = 2 },
	{ "mi_rezalloc_aligned_at", HEAP_ALLOCATES, .old = 1, .size = 2 },
	{ "mi_reallocn", HEAP_ALLOCATES, .old = 1, .count = 2, .size = 3 },
	{ "mi_recalloc", HEAP_ALLOCATES, .old = 1, .count = 2, .size = 3 },
	{ "mi_recalloc_aligned", HEAP_ALLOCATES, .old = 1, .count = 2, .size = 3 },
	{ "mi_recalloc_aligned_at", HEAP_ALLOCATES, .old = 1, .count = 2, .size = 3 },
	{ "mi_aligned_recalloc", HEAP_ALLOCATES, .old = 1, .count = 2, .size = 3 },
	{ "mi_aligned_offset_recalloc", HEAP_ALLOCATES, .old = 1, .count = 2, .size = 3 },
	{ "mi_new_reallocn", HEAP_ALLOCATES, .old = 1, .count = 2, .size = 3 },
	{ "mi_expand", HEAP_ALLOCATES, .old = 1, .size = 2 },
	{ "mi__expand", HEAP_ALLOCATES, .old = 1, .size = 2 },
	{ "mi_new_realloc", HEAP_ALLOCATES, .old = 1, .size = 2 },
	{ "mi_new", HEAP_NEWS, .size = 1 },
	{ "mi_new_nothrow", HEAP_NEWS, .size = 1 },
	{ "mi_new_aligned", HEAP_NEWS, .size = 1, .alignment = 2 },
	{ "mi_new_aligned_nothrow", HEAP_NEWS, .size = 1, .alignment = 2 },
	{ "mi_new_n", HEAP_NEWS, .count = 1, .size = 2 },
	{ "mi_mbsdup", HEAP_COPIES, .character = 1 },
	{ "mi_wcsdup", HEAP_COPIES, .character = 2 },
	{ "mi_dupenv_s", HEAP_STORES, .character = 1 },
	{ "mi_free_size", HEAP_FREES, .old = 1 },
	{ "mi_free_aligned", HEAP_FREES, .old = 1 },
	{ "mi_free_size_aligned", HEAP_FREES, .old = 1 },
	{ "mi_heap_malloc", HEAP_ALLOCATES, .size = 2 },
	{ "mi_heap_malloc_small", HEAP_ALLOCATES, .size = 2 },
	{ "mi_heap_zalloc", HEAP_ALLOCATES, .size = 2 },
	{ "mi_heap_zalloc_small", HEAP_ALLOCATES, .size = 2 },
	{ "mi_heap_malloc_aligned", HEAP_ALLOCATES, .size = 2 },
	{ "mi_heap_malloc_aligned_at", HEAP_ALLOCATES, .size = 2 },
	{ "mi_heap_zalloc_aligned", HEAP_ALLOCATES, .size = 2 },
	{ "mi_heap_zalloc_aligned_at", HEAP_ALLOCATES, .size = 2 },
	{ "mi_heap_calloc", HEAP_ALLOCATES, .count = 2, .size = 3 },
	{ "mi_heap_mallocn", HEAP_ALLOCATES, .count = 2, .size = 3 },
	{ "mi_heap_calloc_aligned", HEAP_ALLOCATES, .count = 2, .size = 3 },
	{ "mi_heap_calloc_aligned_at", HEAP_ALLOCATES, .count = 2, .size = 3 },
	{ "mi_heap_realloc", HEAP_ALLOCATES, .old = 2, .size = 3 },
	{ "mi_heap_realloc_aligned", HEAP_ALLOCATES, .old = 2, .size = 3 },
	{ "mi_heap_realloc_aligned_at", HEAP_ALLOCATES, .old = 2, .size = 3 },
	{ "mi_heap_rezalloc", HEAP_ALLOCATES, .old = 2, .size = 3 },
	{ "mi_heap_rezalloc_aligned", HEAP_ALLOCATES, .old = 2, .size = 3 },
	{ "mi_heap_rezalloc_aligned_at", HEAP_ALLOCATES, .old = 2, .size = 3 },
	{ "mi_heap_reallocn", HEAP_ALLOCATES, .old = 2, .count = 3, .size = 4 },
	{ "mi_heap_recalloc", HEAP_ALLOCATES, .old = 2, .count = 3, .size = 4 },
	{ "mi_heap_recalloc_aligned", HEAP_ALLOCATES, .old = 2, .count = 3, .size = 4 },
	{ "mi_heap_recalloc_aligned_at", HEAP_ALLOCATES, .old = 2, .count = 3, .size = 4 },
	{ "mi_heap_reallocf", HEAP_ALLOCATES, .old = 2, .size = 3, .always_frees = true },
	{ "mi_heap_alloc_new", HEAP_NEWS, .size = 2 },
	{ "mi_heap_alloc_new_n", HEAP_NEWS, .count = 2, .size = 3 },
	{ "mi_heap_strdup", HEAP_COPIES, .character = 1 },
	{ "mi_heap_strndup", HEAP_COPIES, .character = 1 },
	{ "mi_heap_realpath", HEAP_COPIES, .character = 1, .buffer = 3 },
	{ "mi_heap_destroy", HEAP_DESTROYS },
	{ 0 },
};

const unsigned int heap_function_count = ARRAY_SIZE(heap_functions) - 1;
_Static_assert(ARRAY_SIZE(heap_functions) <= UINT8_MAX, "a record holds a row's index in a byte");

/*
 * These names tell which allocator a file has. A row with a `malloc_name` is a prefix, which may
 * stand before any of the names above. The other rows are whole names.
 */
static const struct {
	const char *text, *allocator, *malloc_name;
} signs[] = {
	{ "je_", "jemalloc", "je_malloc" },  { "_rjem_", "jemalloc", "_rjem_malloc" },
	{ "tc_", "tcmalloc", "tc_malloc" },  { "mi_", "mimalloc", "mi_malloc" },
	{ "mallocx", "jemalloc" },	     { "mallctl", "jemalloc" },
	{ "gnu_get_libc_version", "glibc" }, { "_int_malloc", "glibc" },
	{ "__libc_malloc_impl", "musl" },    { "__dls2b", "musl" },
};

/* Every symbol of a large program passes through here, and most differ in the first letters. */
static bool may_match(const char *name, const char *text)
{
	return name[0] == text[0] && name[1] == text[1] && name[2] == text[2];
}

static const struct heap_function *function_named(const char *name)
{
	for (const struct heap_function *function = heap_functions; function->name; function++) {
		if (may_match(name, function->name) && !strcmp(name, function->name))
			return function;
	}
	return NULL;
}

struct heap_symbol heap_symbol_of(const char *name)
{
	struct heap_symbol symbol = { function_named(name), .malloc_name = "malloc" };

	for (size_t i = 0; i < ARRAY_SIZE(signs) && !symbol.allocator; i++) {
		const char *text = signs[i].text, *malloc_name = signs[i].malloc_name;

		if (!may_match(name, text) || strncmp(name, text, strlen(text) + !malloc_name) != 0)
			continue;
		if (malloc_name && !symbol.function) {
			symbol.function = function_named(name + strlen(text));
			if (!symbol.function || heap_function_maps(symbol.function))
				return (struct heap_symbol){ 0 };
		}
		symbol.allocator = signs[i].allocator;
		symbol.malloc_name = malloc_name ?: symbol.malloc_name;
	}
	return symbol;
}

static const struct {
	const char *malloc_name, *name;
} usable_sizes[] = {
	{ "malloc", "malloc_usable_size" },
	{ "je_malloc", "je_malloc_usable_size" },
	{ "_rjem_malloc", "_rjem_malloc_usable_size" },
	{ "tc_malloc", "tc_malloc_size" },
	{ "mi_malloc", "mi_usable_size" },
};

const char *heap_usable_size_name(const char *malloc_name)
{
	size_t i = ARRAY_SIZE(usable_sizes) - 1;

	while (i && strcmp(malloc_name, usable_sizes[i].malloc_name) != 0)
		i--;
	return usable_sizes[i].name;
}

const char *heap_usable_size_family(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(usable_sizes); i++) {
		if (may_match(name, usable_sizes[i].name) && !strcmp(name, usable_sizes[i].name))
			return usable_sizes[i].malloc_name;
	}
	return NULL;
}

/*
 * Tells whether a string of the file ends with one of the words, each of which has a space after
 * it.
 */
static bool has_setting(const struct elf_file *file, const char *words)
{
	for (const char *end; (end = strchr(words, ' ')); words = end + 1) {
		char name[MAX_SETTING] = { 0 };
		size_t length = MIN((size_t)(end - words), sizeof(name) - 1);

		memcpy(name, words, length);
		if (elf_file_has_constant(file, name, length + 1))
			return true;
	}
	return false;
}

/*
 * Any program may print an allocator's name. Only the allocator also has the names of the settings
 * that it parses, each as a string of its own. This table lists them in one string, so we do not
 * find ourselves.
 */
const char *heap_is_hidden_in(const struct elf_file *file)
{
	static const struct {
		const char *allocator, *message, *settings;
	} traces[] = {
		{ "jemalloc", "<jemalloc>: ", "abort_conf lg_tcache_max /etc/malloc.conf " },
		{ "tcmalloc",
		  "tcmalloc: ", "TCMALLOC_TRANSFER_NUM_OBJ TCMALLOC_SKIP_MMAP BORG_EXPERIMENTS " },
		{ "mimalloc", "mimalloc: ", "reserve_huge_os_pages max_warnings " },
	};
	bool has_symbols = elf_file_has_section(file, ".symtab");

	for (size_t i = 0; i < ARRAY_SIZE(traces); i++) {
		/*
		 * Symbols decide the matter if there are any. But LTO may leave none of an
		 * allocator, so one whose use can be proved later is still looked for.
		 */
		if ((!has_symbols || heap_first_mapping(traces[i].allocator)) &&
		    elf_file_mentions(file, traces[i].message) &&
		    has_setting(file, traces[i].settings))
			return traces[i].allocator;
	}
	return NULL;
}

uint64_t heap_first_mapping(const char *allocator)
{
	return strcmp(allocator, "mimalloc") ? 0 : MIMALLOC_SEGMENT;
}

unsigned int heap_function_arguments(const struct heap_function *function)
{
	if (function->action == HEAP_MAPS || function->action == HEAP_REMAPS)
		return (1U << HEAP_ARGUMENTS) - 1;
	if (function->action == HEAP_STORES || function->action == HEAP_RESIZES)
		return (1U << 3) - 1;
	return (1U << function->size | 1U << function->count | 1U << function->old |
		1U << function->alignment | 1U << function->buffer) >>
	       1;
}
