// SPDX-License-Identifier: GPL-2.0
/*
 * C++'s operators new and delete.
 *
 * A C program has no real operators, though libraries that it opens may. Those get the standard
 * behaviour, on top of malloc() and free().
 */
#include <stdlib.h>

#include "agent/loaded_objects.h"
#include "agent/real_functions.h"
#include "agent/traced_calls.h"
#include "util/base.h"

/*
 * Each row has a form's name here, its mangled name, what reports call it, and whether it is
 * aligned.
 */
#define NEW_FORMS(X)                                                                 \
	X(new_plain, "_Znwm", HEAP_NEW, false)                                       \
	X(new_nothrow, "_ZnwmRKSt9nothrow_t", HEAP_NEW, false)                       \
	X(new_aligned, "_ZnwmSt11align_val_t", HEAP_NEW, true)                       \
	X(new_aligned_nothrow, "_ZnwmSt11align_val_tRKSt9nothrow_t", HEAP_NEW, true) \
	X(new_array, "_Znam", HEAP_NEW_ARRAY, false)                                 \
	X(new_array_nothrow, "_ZnamRKSt9nothrow_t", HEAP_NEW_ARRAY, false)           \
	X(new_array_aligned, "_ZnamSt11align_val_t", HEAP_NEW_ARRAY, true)           \
	X(new_array_aligned_nothrow, "_ZnamSt11align_val_tRKSt9nothrow_t", HEAP_NEW_ARRAY, true)

#define DELETE_FORMS(X)                                                  \
	X(delete_plain, "_ZdlPv")                                        \
	X(delete_sized, "_ZdlPvm")                                       \
	X(delete_nothrow, "_ZdlPvRKSt9nothrow_t")                        \
	X(delete_aligned, "_ZdlPvSt11align_val_t")                       \
	X(delete_sized_aligned, "_ZdlPvmSt11align_val_t")                \
	X(delete_aligned_nothrow, "_ZdlPvSt11align_val_tRKSt9nothrow_t") \
	X(delete_array, "_ZdaPv")                                        \
	X(delete_array_sized, "_ZdaPvm")                                 \
	X(delete_array_nothrow, "_ZdaPvRKSt9nothrow_t")                  \
	X(delete_array_aligned, "_ZdaPvSt11align_val_t")                 \
	X(delete_array_sized_aligned, "_ZdaPvmSt11align_val_t")          \
	X(delete_array_aligned_nothrow, "_ZdaPvSt11align_val_tRKSt9nothrow_t")

/* Every form takes at most three arguments, all in registers, so one type can pass on any. */
typedef void *new_fn(size_t size, size_t second, size_t third);
typedef void delete_fn(void *block, size_t second, size_t third);

#define AS_INDEX(name, ...) FORM_##name,
#define AS_SYMBOL(name, symbol, ...) symbol,

enum form {
	NEW_FORMS(AS_INDEX) DELETE_FORMS(AS_INDEX) FORMS
};
static const char *const symbols[FORMS] = { NEW_FORMS(AS_SYMBOL) DELETE_FORMS(AS_SYMBOL) };

/* Tells whether there is a C++ runtime. A dlsym() that fails would allocate in every C program. */
extern void runtime_function(void) __asm__("_ZSt9terminatev")
	__attribute__((weak, visibility("default")));

static void *real_operators[FORMS];
static _Atomic bool resolved; /* released by new_resolve(), acquired by real_form() */

void new_resolve(void)
{
	if (atomic_load(&resolved))
		return;
	/* The runtime may be linked into the program, and so come before us. */
	for (int form = 0; runtime_function && form < FORMS && (!form || real_operators[0]); form++)
		real_operators[form] = real_symbol(symbols[form], false);
	atomic_store(&resolved, true);
}

INLINE void *real_form(enum form form)
{
	if (unlikely(!atomic_load_explicit(&resolved, memory_order_acquire)))
		new_resolve();
	return real_operators[form];
}

static void *standard_new(enum form form, size_t size, size_t second, size_t third, bool aligned)
{
	void *block = NULL;
	new_fn *runtime_new;

	if (!aligned)
		block = malloc(MAX(size, 1));
	else if (posix_memalign(&block, MAX(second, sizeof(void *)), MAX(size, 1)))
		block = NULL;
	if (block)
		return block;
	/* Only the C++ runtime can run the new_handler, and throw. */
	runtime_new = (new_fn *)real_symbol(symbols[form], true);
	return runtime_new ? runtime_new(size, second, third) : NULL;
}

INLINE void *call_new(enum form form, size_t size, size_t second, size_t third, bool aligned)
{
	new_fn *function = (new_fn *)real_form(form);

	return function ? function(size, second, third) :
			  standard_new(form, size, second, third, aligned);
}

INLINE void *trace_new(enum form form, uint8_t function, bool aligned, size_t size, size_t second,
		       size_t third)
{
	struct hook_call call = { registers_here(), function };

	if (module_holds(&allocator_module, (uintptr_t)real_form(form)))
		call.usable_size = real.usable_size;
	if (!new_begin(&call, size, aligned ? second : 1))
		return call_new(form, size, second, third, aligned);
	return new_end(&call, call_new(form, size, second, third, aligned), size);
}

INLINE void trace_delete(enum form form, void *block, size_t second, size_t third)
{
	delete_fn *function = (delete_fn *)real_form(form);

	count_free(block, NULL);
	self.deleting = ~(uintptr_t)block;
	if (function)
		function(block, second, third);
	else
		free(block);
	self.deleting = 0;
}

#define DEFINE_NEW(name, symbol, function, aligned)                                    \
	EXPORT new_fn name __asm__(symbol);                                            \
	void *name(size_t size, size_t second, size_t third)                           \
	{                                                                              \
		return trace_new(FORM_##name, function, aligned, size, second, third); \
	}

#define DEFINE_DELETE(name, symbol)                              \
	EXPORT delete_fn name __asm__(symbol);                   \
	void name(void *block, size_t second, size_t third)      \
	{                                                        \
		trace_delete(FORM_##name, block, second, third); \
	}

NEW_FORMS(DEFINE_NEW)
DELETE_FORMS(DEFINE_DELETE)
