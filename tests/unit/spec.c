// SPDX-License-Identifier: GPL-2.0
/* The event syntax and the expression language. */
#include "support/unit.h"

#include <stdlib.h>

#include "spec/event_spec.h"
#include "support/event_format.h"
#include "util/arena.h"

static const struct {
	const char *text;
	int64_t value;
} answers[] = {
	{ "bytes", 48 },
	{ "ptr >> 48", 0xffff },
	{ "4096<<order", 32768 },
	{ "node", -1 },
	{ "node < 0 && node == -1", 1 },
	{ "ptr > 0 && (long)ptr < 0", 1 },
	{ "node < 1u", 0 },
	{ "1 + 2 * 3 - 8 / 2 % 3", 6 },
	{ "1 | 2 ^ 3 & 5", 3 },
	{ "10 - 3 - 2", 5 },
	{ "1 < 2 == 1", 1 },
	{ "-7 / 2 * 10 + -7 % 2", -31 },
	{ "-8 >> 1", -4 },
	{ "~0 + !0 + !5 + +1", 1 },
	{ "0x10 + 010 + 10UL + 'a'", 131 },
	{ "(unsigned char)node + (u16)65537 + (s8)255", 255 },
	{ "(unsigned int)node", 0xffffffff },
	{ "(const char *)node > 0", 1 },
	{ "order > 5 ? 1 : order > 2 ? 2 : 3", 2 },
	{ "bytes / 0 + bytes % 0 + (1 << 64)", 0 },
	{ "(-9223372036854775807 - 1) / -1", INT64_MIN },
	{ "args[1] * 10 + args[order - 3] + args[2] + args[-1]", 65 },
	{ "comm == \"kworker/0:1\" && comm != \"kworker\"", 1 },
	{ "name == 'dentry' && name[0] == 'd'", 1 },
	{ "comm ~ \"kwork*:[0-9]\" && !(name ~ \"inode*\")", 1 },
	{ "(order ? name : comm) == \"dentry\"", 1 },
	{ "strncmp(name, \"dent\\\"\", 4) == 0 && strncmp(name, \"dent\", 5) > 0", 1 },
	{ "ksymbol(ptr) == \"do_eventfd\" && comm_get(_pid) ~ \"redis*\"", 1 },
	{ "_cpu * 100 + _pid", 242 },
	{ "arg1 + arg6", 70 },
	{ "0 || 0 && 1 || 2", 1 },
};

TEST(expressions_mean_the_same_whatever_the_offsets_sizes_and_signs)
{
	for (int layout = 0; layout < EVENT_LAYOUTS; layout++) {
		struct sample_event event = sample_event_open(layout);
		struct arena *arena = arena_new();

		for (size_t i = 0; i < ARRAY_SIZE(answers); i++) {
			struct error error = { 0 };
			const struct expr *expr;

			if (expr_compile(&expr, answers[i].text, "", &event.scope, arena, &error))
				fail_msg("%s", error.text);
			if ((int64_t)expr_evaluate(expr, &event.input) != answers[i].value)
				fail_msg("%s, in layout %d", answers[i].text, layout);
		}
		arena_free(arena);
		sample_event_close(&event);
	}
}

TEST(a_bad_expression_is_refused_with_its_reason)
{
	static char deep[1001];
	const char *const cases[][2] = {
		{ "", "missing here" },
		{ "byte", "its fields: ptr bytes" },
		{ "1 2", "an operator is missing" },
		{ "(1", "\")\" is missing" },
		{ "(int 1", "never closed" },
		{ "1 ? 2", "\":\" is missing" },
		{ "comm", "a number is needed" },
		{ "comm + 1", "a number is needed" },
		{ "comm == 1", "a text is needed" },
		{ "args", "give an index" },
		{ "12abc", "no 64-bit number" },
		{ "99999999999999999999", "no 64-bit number" },
		{ "\"abc", "never closed" },
		{ "strlen(comm)", "ksymbol comm_get strncmp" },
		{ "arg7", "no field" },
		{ memset(deep, '(', sizeof(deep) - 1), "too deep" },
	};
	struct sample_event event = sample_event_open(0);
	struct arena *arena = arena_new();

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct error error = { 0 };
		const struct expr *expr;

		if (!expr_compile(&expr, cases[i][0], "size=", &event.scope, arena, &error) ||
		    !error.usage || !strstr(error.text, cases[i][1]))
			fail_msg("%s gave: %s", cases[i][0], error.text);
	}
	arena_free(arena);
	sample_event_close(&event);
}

TEST(quotes_and_parentheses_protect_the_separators)
{
	static const char text[] =
		"kmem:kmalloc/comm==\"a/b,c\"/ptr=ptr/size=(bits/8)/cpus=0,2-3/key=x/max-stack=9/,"
		"kmem:kfree,kprobe:vfree//ptr=arg1,"
		"uretprobe:get@\"/opt/a,b\"/\"arg1>1\"/stack/alias=pool/size=strncmp(a,b,1)/,";
	struct event_specs specs = { 0 };
	struct arena *arena = arena_new();
	struct error error = { 0 };
	const struct event_spec *spec;

	assert_int_equal(event_specs_parse(&specs, text, arena, &error), 0);
	require(specs.count == 4);
	spec = specs.items;
	assert_string_equal(spec[0].system, "kmem");
	assert_string_equal(spec[0].filter, "comm==\"a/b,c\"");
	assert_string_equal(spec[0].size, "(bits/8)");
	assert_string_equal(spec[0].cpus, "0,2-3");
	assert_true(spec[0].stack && spec[0].max_stack == 9);
	assert_string_equal(spec[1].text, "kmem:kfree");
	assert_true(!spec[1].filter && !spec[1].pointer && !spec[1].stack);
	assert_true(spec[2].source == SOURCE_KPROBE && !spec[2].on_return);
	assert_string_equal(spec[2].pointer, "arg1");
	assert_true(spec[3].source == SOURCE_UPROBE && spec[3].on_return && spec[3].stack);
	assert_string_equal(spec[3].name, "get");
	assert_string_equal(spec[3].file, "/opt/a,b");
	assert_string_equal(spec[3].filter, "arg1>1");
	assert_string_equal(spec[3].alias, "pool");
	assert_string_equal(spec[3].size, "strncmp(a,b,1)");
	free(specs.items);
	arena_free(arena);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(expressions_mean_the_same_whatever_the_offsets_sizes_and_signs),
		cmocka_unit_test(a_bad_expression_is_refused_with_its_reason),
		cmocka_unit_test(quotes_and_parentheses_protect_the_separators),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
