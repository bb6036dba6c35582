/* SPDX-License-Identifier: GPL-2.0 */
/* Reads the arguments of a hook by their roles. See HOOK_MARK for how they get their positions. */
#pragma once

/* The verifier allows this for every argument of a raw tracepoint, and elsewhere for numbers. */
#define ARGUMENT(context, role)                                          \
	({                                                               \
		__u64 value;                                             \
		__asm__ volatile("%0 = *(u64 *)(%1 + %2)"                \
				 : "=r"(value)                           \
				 : "r"(context), "i"(HOOK_MARK + role)); \
		value;                                                   \
	})

/* This calls a helper. It serves for the pointers whose types the verifier would turn down. */
#define COPIED_ARGUMENT(context, role)                                              \
	({                                                                          \
		__u64 place = (__u64)(context);                                     \
		__asm__ volatile("%0 += %1" : "+r"(place) : "i"(HOOK_MARK + role)); \
		word_at(place);                                                     \
	})

/* This does the same on a function's hook, where the verifier inlines the helper. */
#define FUNCTION_ARGUMENT(context, role)                                              \
	({                                                                            \
		__u64 position, value = 0;                                            \
		__asm__ volatile("%0 = %1" : "=r"(position) : "i"(HOOK_MARK + role)); \
		bpf_get_func_arg(context, (__u32)position, &value);                   \
		value;                                                                \
	})

/* Returns 0 if the address cannot be read. */
static __always_inline __u64 word_at(__u64 address)
{
	__u64 word;

	bpf_probe_read_kernel(&word, sizeof(word), (const void *)address);
	return word;
}
