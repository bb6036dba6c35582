// SPDX-License-Identifier: GPL-2.0
/* The search for the BPF programs' hooks, in the BTF of made-up kernels. */
#include "support/unit.h"

#include <bpf/btf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "sources/bpf/kernel_hooks.h"

/* Each function is its name and then its arguments. One that ends with "?" returns a bool. */
#define FEATURES "bpf_get_raw_tracepoint", "bpf_loop", "register_ftrace_direct"
#define FREES                                                         \
	"__traceiter_kfree __data call_site ptr",                     \
		"__traceiter_kmem_cache_free __data call_site ptr s", \
		"kmem_cache_free_bulk s size p"
#define FIND(hooks, sets, error, ...) \
	find(hooks, sets, error, (const char *[]){ __VA_ARGS__, NULL })

static int find(struct kernel_hooks *hooks, unsigned int sets, struct error *error,
		const char *const *functions)
{
	struct btf *btf = btf__new_empty();
	int number = btf__add_int(btf, "int", 4, 0), flag = btf__add_int(btf, "bool", 1, 0);
	int fd = memfd_create("btf", 0), err;
	const void *bytes;
	uint32_t size;
	char path[64];

	for (; *functions; functions++) {
		char *text = strdup(*functions), *rest = text, *name = strsep(&rest, " "), *word;
		int prototype = btf__add_func_proto(btf, strchr(*functions, '?') ? flag : number);

		while ((word = strsep(&rest, " ?")) && *word)
			btf__add_func_param(btf, word, number);
		btf__add_func(btf, name, BTF_FUNC_STATIC, prototype);
		free(text);
	}
	bytes = btf__raw_data(btf, &size);
	assert_int_equal(write(fd, bytes, size), size);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	err = kernel_hooks_find(hooks, sets, path, error);
	close(fd);
	btf__free(btf);
	return err;
}

TEST(arguments_are_found_wherever_a_kernel_has_put_them)
{
	struct kernel_hooks hooks;
	struct error error;
	const int8_t *at = hooks.items[0].positions;

	assert_int_equal(
		FIND(&hooks, HOOKS_KMALLOC, &error, FEATURES,
		     "__traceiter_kmalloc __data node new bytes_alloc ptr gfp_flags call_site bytes_req"),
		0);
	assert_int_equal(hooks.count, 1);
	assert_int_equal(at[HOOK_NODE], 0);
	assert_int_equal(at[HOOK_BYTES_ALLOC], 2);
	assert_int_equal(at[HOOK_POINTER], 3);
	assert_int_equal(at[HOOK_CALL_SITE], 5);
}

TEST(a_function_is_found_under_each_of_its_names_with_its_result)
{
	const char *allocation =
		"__traceiter_kmem_cache_alloc __data call_site ptr s gfp_flags node";
	struct kernel_hooks hooks;
	struct error error;

	assert_int_equal(FIND(&hooks, HOOKS_CACHE_ALLOC, &error, FEATURES, allocation,
			      "kmem_cache_alloc_bulk s flags size p"),
			 0);
	assert_string_equal(hooks.items[1].place, "kmem_cache_alloc_bulk");
	assert_int_equal(hooks.items[1].positions[HOOK_RESULT], 4);
	assert_int_equal(hooks.bulk_result_mask, UINT32_MAX);

	assert_int_equal(FIND(&hooks, HOOKS_CACHE_ALLOC, &error, FEATURES, allocation,
			      "kmem_cache_alloc_bulk_noprof s flags node size p?"),
			 0);
	assert_int_equal(hooks.items[1].positions[HOOK_ARRAY], 4);
	assert_int_equal(hooks.items[1].positions[HOOK_RESULT], 5);
	assert_int_equal(hooks.bulk_result_mask, UINT8_MAX);
}

TEST(a_free_that_cannot_be_watched_is_a_refusal)
{
	struct kernel_hooks hooks;
	struct error error;

	assert_int_equal(
		FIND(&hooks, HOOKS_SLAB_FREE, &error, FEATURES, FREES, "kvfree_call_rcu head func"),
		0);
	assert_int_equal(hooks.count, 4);
	assert_int_equal(FIND(&hooks, HOOKS_SLAB_FREE, &error, FEATURES, FREES), -ENOENT);
	assert_non_null(strstr(error.text, "no kvfree_call_rcu"));
	assert_int_equal(
		FIND(&hooks, HOOKS_SLAB_FREE, &error, FEATURES, FREES, "kvfree_call_rcu head what"),
		-ENOENT);
	assert_non_null(strstr(error.text, "no argument \"ptr\""));
}

TEST(a_kernel_that_lacks_a_feature_is_told_which)
{
	struct kernel_hooks hooks;
	struct error error;

	assert_int_equal(FIND(&hooks, 0, &error, "bpf_loop"), -ENOSYS);
	assert_non_null(strstr(error.text, "CONFIG_BPF_EVENTS"));
	assert_int_equal(FIND(&hooks, 0, &error, FEATURES, "__traceiter_kmalloc_node"), -ENOSYS);
	assert_non_null(strstr(error.text, "Linux 6.1"));
	assert_int_equal(FIND(&hooks, 0, &error, "bpf_get_raw_tracepoint", "bpf_loop"), -ENOSYS);
	assert_non_null(strstr(error.text, "DIRECT_CALLS"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(arguments_are_found_wherever_a_kernel_has_put_them),
		cmocka_unit_test(a_function_is_found_under_each_of_its_names_with_its_result),
		cmocka_unit_test(a_free_that_cannot_be_watched_is_a_refusal),
		cmocka_unit_test(a_kernel_that_lacks_a_feature_is_told_which),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
