// SPDX-License-Identifier: GPL-2.0
/* Tables, units and text. */
#include "support/unit.h"

#include <errno.h>
#include <stdlib.h>

#include "util/clock.h"
#include "util/hashmap.h"
#include "util/str.h"
#include "util/units.h"

TEST(table_agrees_with_an_array)
{
	char items[300], *model[ARRAY_SIZE(items)] = { 0 };
	uint64_t seed = random_seed(1);
	struct hashmap table = { 0 };

	for (int step = 0; step < 100000; step++) {
		uint64_t key = random_below(&seed, ARRAY_SIZE(items));

		assert_ptr_equal(hashmap_get(&table, key), model[key]);
		if (random_below(&seed, 2)) {
			model[key] = &items[random_below(&seed, ARRAY_SIZE(items))];
			assert_int_equal(hashmap_put(&table, key, model[key]), 0);
		} else {
			assert_ptr_equal(hashmap_take(&table, key), model[key]);
			model[key] = NULL;
		}
	}
	hashmap_clear(&table, NULL);
}

TEST(sizes_and_times_take_their_units)
{
	static const char *const spellings[] = { "1536", "1536B", "1.5K", "1.5kb", "1.5 KiB" };
	uint64_t value;

	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++) {
		assert_int_equal(units_parse_size(spellings[i], &value), 0);
		assert_int_equal(value, 1536);
	}
	assert_int_equal(units_parse_time("1.5m", SECOND, &value), 0);
	assert_int_equal(value, 90 * SECOND);
	assert_int_equal(units_parse_time("20", MILLISECOND, &value), 0);
	assert_int_equal(value, 20 * MILLISECOND);
	assert_int_equal(units_parse_size("-1", &value), -EINVAL);
	assert_int_equal(units_parse_size("1X", &value), -EINVAL);
	assert_int_equal(units_parse_number("1.5", &value), -EINVAL);
	assert_int_equal(units_parse_size("99999999999G", &value), -ERANGE);
	assert_string_equal(units_size(-129946).text, "-126.9 KB");
	assert_string_equal(units_size(512).text, "512 B");
	assert_string_equal(units_time(90 * SECOND).text, "1.5 min");
}

TEST(control_characters_are_escaped_and_letters_are_not)
{
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	str_print(out, "caf\xc3\xa9\033[2J\n\xc2\x9b\xff\xc0\x80");
	fclose(out);
	assert_string_equal(text, "caf\xc3\xa9\\x1b[2J\\x0a\\xc2\\x9b\\xff\\xc0\\x80");
	free(text);
}

TEST(a_typo_finds_its_word_and_a_stranger_finds_none)
{
	struct str_guess typo = { .word = "kmaloc" }, stranger = { .word = "zebra" };

	str_guess_offer(&typo, "kfree");
	str_guess_offer(&typo, "kmalloc");
	str_guess_offer(&stranger, "kfree");
	assert_string_equal(typo.best, "kmalloc");
	assert_null(stranger.best);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(table_agrees_with_an_array),
		cmocka_unit_test(sizes_and_times_take_their_units),
		cmocka_unit_test(control_characters_are_escaped_and_letters_are_not),
		cmocka_unit_test(a_typo_finds_its_word_and_a_stranger_finds_none),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
