/* The allocators' functions, as data. */
#include "allocator_api.h"

#include <string.h>

#include "util/base.h"

#define NEW "operator new"
#define NEW_ARRAY "operator new[]"

const struct heap_function heap_functions[] = {
	{ "malloc", HEAP_ALLOCATES, .size = 1 },
	{ "calloc", HEAP_ALLOCATES, .count = 1, .size = 2 },
	{ "realloc", HEAP_ALLOCATES, .old = 1, .size = 2 },
	{ "reallocarray", HEAP_ALLOCATES, .old = 1, .count = 2, .size = 3 },
	{ "posix_memalign", HEAP_STORES, .alignment = 2, .size = 3 },
	{ "aligned_alloc", HEAP_ALLOCATES, .size = 2 },
	{ "memalign", HEAP_ALLOCATES, .size = 2 },
	{ "valloc", HEAP_ALLOCATES, .size = 1 },
	{ "pvalloc", HEAP_ALLOCATES, .size = 1 },
	{ "free", HEAP_FREES, .old = 1 },
	{ "cfree", HEAP_FREES, .old = 1 },
	{ "free_sized", HEAP_FREES, .old = 1 },
	{ "free_aligned_sized", HEAP_FREES, .old = 1 },

	{ "mallocx", HEAP_ALLOCATES, .size = 1 },
	{ "rallocx", HEAP_ALLOCATES, .old = 1, .size = 2 },
	{ "xallocx", HEAP_RESIZES, .old = 1, .size = 2 },
	{ "dallocx", HEAP_FREES, .old = 1 },
	{ "sdallocx", HEAP_FREES, .old = 1 },

	{ "mi_zalloc", HEAP_ALLOCATES, .size = 1 },
	{ "mi_malloc_aligned", HEAP_ALLOCATES, .size = 1 },
	{ "mi_zalloc_aligned", HEAP_ALLOCATES, .size = 1 },
	{ "mi_realloc_aligned", HEAP_ALLOCATES, .old = 1, .size = 2 },
	{ "mi_free_size", HEAP_FREES, .old = 1 },
	{ "mi_free_aligned", HEAP_FREES, .old = 1 },
	{ "mi_free_size_aligned", HEAP_FREES, .old = 1 },

	{ "_Znwm", HEAP_NEWS, .size = 1, .label = NEW },
	{ "_ZnwmRKSt9nothrow_t", HEAP_NEWS, .size = 1, .label = NEW },
	{ "_ZnwmSt11align_val_t", HEAP_NEWS, .size = 1, .alignment = 2, .label = NEW },
	{ "_ZnwmSt11align_val_tRKSt9nothrow_t", HEAP_NEWS, .size = 1, .alignment = 2,
	  .label = NEW },
	{ "_Znam", HEAP_NEWS, .size = 1, .label = NEW_ARRAY },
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

	{ "mmap", HEAP_MAPS, .size = 2 },
	{ "mremap", HEAP_REMAPS, .old = 1, .size = 3 },
	{ "munmap", HEAP_UNMAPS, .old = 1, .size = 2 },
	{ 0 },
};

/* A prefix stands before any of the names above; the others are whole names. */
static const struct {
	const char *text, *allocator;
	bool is_prefix;
} signs[] = {
	{ "je_", "jemalloc", true },	     { "_rjem_", "jemalloc", true },
	{ "tc_", "tcmalloc", true },	     { "mi_", "mimalloc", true },
	{ "mallocx", "jemalloc" },	     { "mallctl", "jemalloc" },
	{ "gnu_get_libc_version", "glibc" }, { "_int_malloc", "glibc" },
	{ "__libc_malloc_impl", "musl" },    { "__dls2b", "musl" },
};

static const struct heap_function *function_named(const char *name)
{
	for (const struct heap_function *function = heap_functions; function->name; function++) {
		if (*name == *function->name && !strcmp(name, function->name))
			return function;
	}
	return NULL;
}

struct heap_symbol heap_symbol_of(const char *name)
{
	struct heap_symbol symbol = { function_named(name) };

	for (size_t i = 0; i < ARRAY_SIZE(signs) && !symbol.allocator; i++) {
		size_t length = strlen(signs[i].text);

		if (*name != *signs[i].text ||
		    strncmp(name, signs[i].text, length + !signs[i].is_prefix) != 0)
			continue;
		if (signs[i].is_prefix && !symbol.function) {
			symbol.function = function_named(name + length);
			if (!symbol.function || heap_function_maps(symbol.function))
				return (struct heap_symbol){ 0 };
		}
		symbol.allocator = signs[i].allocator;
	}
	return symbol;
}

bool heap_is_hidden_in(const struct code_file *file)
{
	static const char *const messages[] = { "<jemalloc>: ", "mimalloc: ", "tcmalloc: " };

	if (code_file_has_section(file, ".symtab"))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(messages); i++) {
		if (code_file_mentions(file, messages[i]))
			return true;
	}
	return false;
}

unsigned int heap_function_arguments(const struct heap_function *function)
{
	if (function->action == HEAP_MAPS || function->action == HEAP_REMAPS)
		return (1U << HEAP_ARGUMENTS) - 1;
	if (function->action == HEAP_STORES || function->action == HEAP_RESIZES)
		return (1U << 3) - 1;
	return (1U << function->size | 1U << function->count | 1U << function->old |
		1U << function->alignment) >>
	       1;
}
