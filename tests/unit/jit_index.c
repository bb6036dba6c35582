// SPDX-License-Identifier: GPL-2.0
/* The index of a perf map agrees with a search of all its lines. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/unit.h"
#include "symbols/perf_map_index.h"

#define LINES 4000
#define SPACE 200000

struct map_file {
	int fd;
	uint64_t size;
	struct perf_map_index index;
};

static void append(struct map_file *file, const char *text)
{
	require(pwrite(file->fd, text, strlen(text), (off_t)file->size) == (ssize_t)strlen(text));
	file->size += strlen(text);
}

static struct map_file map_of(const char *text)
{
	struct map_file file = { memfd_create("perf.map", MFD_CLOEXEC) };

	append(&file, text);
	assert_int_equal(perf_map_index_update(&file.index, file.fd, file.size, SIZE_MAX), 0);
	return file;
}

static void map_close(struct map_file *file)
{
	perf_map_index_clear(&file->index);
	close(file->fd);
}

TEST(overlapping_lines_are_decided_by_their_place_in_the_file)
{
	static uint64_t starts[LINES], ends[LINES], positions[LINES];
	struct map_file file = map_of("");
	uint64_t seed = random_seed(1);

	for (size_t count = 1; count <= LINES; count++) {
		uint64_t address = random_below(&seed, SPACE), size_then;
		size_t last = count - 1, expected = LINES;
		struct perf_map_symbol symbol;
		char text[100];

		starts[last] = random_below(&seed, SPACE);
		ends[last] = starts[last] + 1 + random_below(&seed, count % 100 ? 300 : 9000);
		positions[last] = file.size;
		snprintf(text, sizeof(text), "%" PRIx64 " %" PRIx64 " f%zu\n", starts[last],
			 ends[last] - starts[last], last);
		append(&file, text);
		require(!perf_map_index_update(&file.index, file.fd, file.size, SIZE_MAX));
		size_then = random_below(&seed, file.size + 1);
		for (size_t i = 0; i < count; i++) {
			if (starts[i] <= address && address < ends[i] &&
			    (expected == LINES || positions[i] < size_then))
				expected = i;
		}
		assert_int_equal(
			perf_map_index_find(&file.index, file.fd, address, size_then, &symbol),
			expected < LINES);
		snprintf(text, sizeof(text), "f%zu", expected);
		if (expected < LINES)
			assert_string_equal(symbol.function, text);
	}
	assert_int_equal(perf_map_index_update(&file.index, file.fd, file.size, LINES - 1), -EFBIG);
	assert_int_equal(file.index.count, 0);
	map_close(&file);
}

TEST(each_runtime_has_its_form_of_name)
{
	static const struct {
		const char *text, *function, *file;
		uint32_t line;
	} cases[] = {
		{ "10 8 JS:*get size /my app/a.js:12:3\n", "JS:get size", "/my app/a.js", 12 },
		{ "10 8 LazyCompile:~read node:fs:7\r\n", "LazyCompile:read", "node:fs", 7 },
		{ "0x10 0x8 void A.b(int, long)\n", "void A.b(int, long)", "" },
		{ "10\t8\tpy::Cache.add:/srv/a.py\n", "py::Cache.add", "/srv/a.py" },
		{ "10 8 a\033[0m\302\233\n", "a?[0m?\233", "" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct map_file file = map_of(cases[i].text);
		struct perf_map_symbol symbol;

		require(perf_map_index_find(&file.index, file.fd, 0x17, 0, &symbol));
		assert_string_equal(symbol.function, cases[i].function);
		assert_string_equal(symbol.file ?: "", cases[i].file);
		assert_int_equal(symbol.line, cases[i].line);
		map_close(&file);
	}
}

TEST(a_file_that_is_rewritten_loses_its_old_names)
{
	struct map_file file = map_of("10 8 old\n-1 8 sign\n0 ffffffffffffffff all\n30 8\n");
	struct perf_map_symbol symbol;

	assert_int_equal(file.index.count, 1);
	file.size = 0;
	append(&file, "20 8 new, and longer than all that was in the file before\n");
	assert_false(perf_map_index_find(&file.index, file.fd, 0x10, 0, &symbol));
	require(!perf_map_index_update(&file.index, file.fd, file.size, SIZE_MAX));
	assert_true(perf_map_index_find(&file.index, file.fd, 0x20, 0, &symbol));
	assert_int_equal(file.index.count, 1);
	map_close(&file);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(overlapping_lines_are_decided_by_their_place_in_the_file),
		cmocka_unit_test(each_runtime_has_its_form_of_name),
		cmocka_unit_test(a_file_that_is_rewritten_loses_its_old_names),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
