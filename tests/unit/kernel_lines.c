// SPDX-License-Identifier: GPL-2.0
/* Source lines from a relocatable object, which is all that a kernel module is. */
#include "symbols/kernel/kernel_lines.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/unit.h"

#define BUILD_ID "00112233445566778899aabbccddeeff00112233"

/* Two sections, so that both functions start at 0 until they have been laid out. */
static const char script[] =
	"cd \"$FOLDER\" && mkdir -p drivers && printf '%s\\n' "
	"'void other(void);' "
	"'__attribute__((section(\".init.text\"))) void start(void) { other(); }' "
	"'static inline __attribute__((always_inline)) void inner(void) {' "
	"'  other(); }' "
	"'void outer(void) {' "
	"'  inner(); }' > leaky.c && "
	"cc -g -O2 -fcf-protection=none -c leaky.c && "
	"ld -r --build-id=0x" BUILD_ID " -o drivers/leaky-one.ko leaky.o && $PACK";

static struct frame refine(struct kernel_lines *lines, const struct line *name)
{
	struct frame frame = { .lines = name, .line_count = 1, .displacement = 1 };

	kernel_lines_refine(lines, &frame);
	return frame;
}

static void check_module(const char *pack)
{
	char folder[] = "/tmp/perf-prof-unit-XXXXXX";
	const char *dirs[] = { folder };
	struct dsos *dsos = dsos_new(dirs, 1, NULL);
	const struct line outer = { "outer" }, start = { "start" }, absent = { "absent" };
	struct kernel_lines *lines;
	struct frame frame;

	require(mkdtemp(folder) && !setenv("FOLDER", folder, 1) && !setenv("PACK", pack, 1));
	require(!system(script));
	assert_null(kernel_lines_open(dsos, "leaky_one", "ff" BUILD_ID));
	lines = kernel_lines_open(dsos, "leaky_one", BUILD_ID);
	require(!system("rm -r \"$FOLDER\"") && lines);

	frame = refine(lines, &outer);
	assert_int_equal(frame.line_count, 2);
	assert_string_equal(frame.lines[0].function, "inner");
	assert_int_equal(frame.lines[0].number, 4);
	assert_string_equal(frame.lines[1].function, "outer");
	assert_int_equal(frame.lines[1].number, 6);
	assert_non_null(strstr(frame.lines[1].file, "leaky.c"));
	assert_int_equal(refine(lines, &start).lines[0].number, 2);
	assert_ptr_equal(refine(lines, &absent).lines, &absent);
	dsos_free(dsos);
}

TEST(a_module_gives_lines_and_inlined_calls)
{
	check_module("true");
}

TEST(so_does_a_compressed_one)
{
	check_module("xz drivers/leaky-one.ko");
	check_module("gzip drivers/leaky-one.ko");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_module_gives_lines_and_inlined_calls),
		cmocka_unit_test(so_does_a_compressed_one),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
