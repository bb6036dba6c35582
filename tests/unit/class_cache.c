// SPDX-License-Identifier: GPL-2.0
/* The agent's cache of size classes gives what the allocator would, and asks it less often. */
#include "agent/class_cache.h"

#include "support/unit.h"

static size_t usable, questions;

static size_t ask(void *block UNUSED)
{
	questions++;
	return usable;
}

static const void *at(uintptr_t address)
{
	return (const void *)(0x7f0000001000 + address);
}

TEST(a_block_that_comes_again_needs_no_question)
{
	static struct class_cache cache;

	usable = 112;
	questions = 0;
	for (int i = 0; i < 3; i++) {
		assert_int_equal(class_of_new_block(&cache, ask, at(0), 100), size_class_of(112));
		assert_int_equal(class_of_freed_block(&cache, ask, at(0)), size_class_of(112));
	}
	assert_int_equal(questions, 1);
}

TEST(another_size_or_address_is_asked_for)
{
	static struct class_cache cache;

	for (size_t size = 0; size < 20000; size += 7) {
		usable = size + 8;
		assert_int_equal(class_of_new_block(&cache, ask, at(0), size),
				 size_class_of(usable));
	}
	usable = 48;
	for (uintptr_t address = 8; address < 1 << 22; address += 8)
		assert_int_equal(class_of_freed_block(&cache, ask, at(address)), size_class_of(48));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_block_that_comes_again_needs_no_question),
		cmocka_unit_test(another_size_or_address_is_asked_for),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
