// SPDX-License-Identifier: GPL-2.0
/* The parts of the reports that have a model to check against, and every view under a sanitizer. */
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/allocators.h"
#include "analysis/combine.h"
#include "analysis/only.h"
#include "analysis/short_name.h"
#include "analysis/suppress.h"
#include "reports/escape.h"
#include "reports/metrics.h"
#include "reports/view.h"
#include "support/unit.h"
#include "util/arena.h"
#include "util/wildcard.h"

#define ROUNDS 200
#define MAX_DEPTH 5

static void random_word(uint64_t *random, const char *letters, char *word, size_t room)
{
	size_t length = random_below(random, room);

	for (size_t i = 0; i < length; i++)
		word[i] = letters[random_below(random, strlen(letters))];
	word[length] = '\0';
}

TEST(patterns_agree_with_fnmatch)
{
	uint64_t random = random_seed(1);

	for (int i = 0; i < 100000; i++) {
		bool start = random_below(&random, 2), end = random_below(&random, 2);
		char middle[6], text[8], pattern[10], glob[10];

		random_word(&random, "ab*", middle, sizeof(middle));
		random_word(&random, "ab", text, sizeof(text));
		snprintf(pattern, sizeof(pattern), "%s%s%s", start ? "^" : "", middle,
			 end ? "$" : "");
		snprintf(glob, sizeof(glob), "%s%s%s", start ? "" : "*", middle, end ? "" : "*");
		if (wildcard_matches(pattern, text) != (*text && !fnmatch(glob, text, 0)))
			fail_msg("\"%s\" against \"%s\"", pattern, text);
	}
}

TEST(allocators_are_told_from_their_callers)
{
	/* clang-format off */
	static const char *const allocators[] = {
		"malloc", "__libc_calloc", "__strdup", "malloc@GLIBC_2.2.5", "je_malloc_default",
		"operator new[](unsigned long)", "scudo::Allocator<Config>::allocate", "__rust_alloc",
		"alloc::raw_vec::finish_grow", "__kmalloc_cache_noprof", "kmem_cache_alloc_lru_noprof",
		"__alloc_frozen_pages_noprof", "pcpu_alloc", "__vmalloc_node_range", "kzalloc.isra.0",
	};
	static const char *const callers[] = {
		"main", "", "_", "mall", "malloc_test", "my_malloc", "mmap_region", "alloc_inode",
		"operator delete(void*)", "Cache::alloc()", "jet_engine", "(anonymous namespace)::f()",
	};
	/* clang-format on */

	for (size_t i = 0; i < ARRAY_SIZE(allocators); i++)
		assert_true(allocator_function(allocators[i], NULL));
	for (size_t i = 0; i < ARRAY_SIZE(callers); i++)
		assert_false(allocator_function(callers[i], NULL));
}

TEST(short_names_keep_what_a_person_reads)
{
	/* clang-format off */
	static const char *const names[][2] = {
		{ "log_in(int)", "log_in(int)" },
		{ "void std::vector<int, std::allocator<int> >::grow<long>(long) const", "std::vector<>::grow<>(long)" },
		{ "(anonymous namespace)::name[abi:cxx11](std::set<int> const&)", "name(...)" },
		{ "std::ostream& operator<< <char>(Out&)", "operator<< <>(Out&)" },
		{ "Set<int>::operator()(int) [clone .isra.0]", "Set<>::operator()(int)" },
		{ "dbAdd.lto_priv.0", "dbAdd" },
		{ "grow.part.0.cold", "grow" },
		{ "store.part.Load", "store.part.Load" },
		{ "operator new[](unsigned long)", "operator new[](unsigned long)" },
		{ "run(int)::{lambda(char)#1}::operator()(char) const", "run::{lambda(char)#1}::operator()(char)" },
		{ "decltype (f()) call<F>(F)", "call<>(F)" },
		{ "<app::Set<fn() -> u8> as app::Fill>::fill::<u32>", "<app::Set<> as app::Fill>::fill::<>" },
		{ "main.(*Server).Serve", "main.(*Server).Serve" },
		{ "JS:*handle /srv/app.js:3:9", "JS:*handle /srv/app.js:3:9" },
		{ "py::<module>:/srv/app.py", "py::<module>:/srv/app.py" },
		{ "Upload.<init>", "Upload.<init>" },
		{ "<unknown>", "<unknown>" },
	};
	/* clang-format on */
	uint64_t random = random_seed(4);
	struct label buffer;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		assert_string_equal(short_name(names[i][0], true, &buffer), names[i][1]);
	for (int i = 0; i < 20000; i++) {
		char name[600];

		random_word(&random, "a:: <>(){}[-", name, i % 2 ? 12 : sizeof(name));
		assert_int_equal(!*short_name(name, i % 3, &buffer), !*name);
	}
}

TEST(clipping_never_splits_a_character_or_an_escape)
{
	char text[64] = "";
	FILE *out = fmemopen(text, sizeof(text), "w");

	require(out);
	escape_print_clipped(out, SYNTAX_XML,
			     "<é\xff"
			     "cut",
			     4);
	escape_print_clipped(out, SYNTAX_JSON, "\n\"é", 3);
	fclose(out);
	assert_string_equal(text, "&lt;é\\xff…\\\\x0a\\\"é");
}

static struct frame *random_frame(uint64_t *random, struct stack_table *stacks)
{
	static const char *const names[] = { NULL, "", "malloc", "f", "g.cold", "<\xff\n\"" };
	static const char *const builds[] = { NULL, "aa", "bb" };
	struct line lines[2] = { 0 };
	struct frame_text text = { .lines = lines };

	for (size_t i = 0; i < ARRAY_SIZE(lines); i++) {
		lines[i].function = names[random_below(random, ARRAY_SIZE(names))];
		lines[i].file = names[random_below(random, ARRAY_SIZE(names))];
		lines[i].number = (uint32_t)i;
		lines[i].wrapper = !random_below(random, 4);
	}
	text.module = names[random_below(random, ARRAY_SIZE(names))];
	text.build_id = builds[random_below(random, ARRAY_SIZE(builds))];
	text.offset = random_below(random, 3);
	text.address = random_below(random, 2) << 20;
	text.line_count = (uint32_t)random_below(random, 3);
	return stack_table_import(stacks, &text);
}

static int64_t wild_number(uint64_t *random)
{
	static const int64_t extremes[] = { INT64_MIN, -1, 0, 1, 1 << 30, INT64_MAX };

	return extremes[random_below(random, ARRAY_SIZE(extremes))];
}

static void add_wild_notes(uint64_t *random, struct profile *profile, struct row *row)
{
	static const struct process_total process = { 7, "<\xff", .live = { INT64_MAX, 1 } };
	struct holder_step steps[] = { { row->stack, UINT64_MAX }, { NULL, 2, "<\xff" }, { 0 } };
	struct holder holder = { "<\xff", { wild_number(random) }, steps, ARRAY_SIZE(steps) };

	require(!profile_set_holder(profile, row, &holder));
	row->ended.bytes = wild_number(random);
	row->evidence.per_hour.bytes = wild_number(random);
	row->evidence.span = (uint64_t)wild_number(random);
	row->processes = &process;
	row->process_count = random_below(random, 2);
}

/* With `wild`, it has any numbers at all, as a file may. */
static struct profile *random_profile(uint64_t *random, struct stack_table *stacks, bool wild)
{
	struct origin origin = { .tool = random_below(random, 2) ? "heap" : "other" };
	struct profile *profile;

	origin.traits = (uint32_t)random_below(random, 1 << 11) & ~(uint32_t)ORIGIN_RUNTIME_BLOCKS;
	origin.traits |= wild ? 0 : ORIGIN_SIZES | ORIGIN_COUNTS;
	profile = profile_new(&origin);
	require(profile);
	for (uint64_t count = random_below(random, 30); count; count--) {
		struct frame *frames[MAX_DEPTH];
		struct stack model = { frames, .depth = (uint32_t)random_below(random, MAX_DEPTH) };
		struct row *row;

		model.space = random_below(random, 2) ? SPACE_HEAP :
			      wild		      ? SPACE_CUSTOM :
							SPACE_MMAP;
		model.cache = wild && random_below(random, 2) ? "<\xff" : NULL;
		for (uint32_t i = 0; i < model.depth; i++)
			frames[i] = random_frame(random, stacks);
		row = profile_add_row(profile, stack_table_intern(stacks, &model));
		require(row && row->stack);
		row->live.bytes = wild ? wild_number(random) : (int64_t)random_below(random, 1000);
		row->live.objects = (int64_t)random_below(random, 5);
		row->uncertainty = random_below(random, 3) ? UNCERTAINTY_NONE :
							     random_below(random, UNCERTAINTIES);
		row->verdicts = (uint32_t)random_below(random, 8);
		if (wild)
			add_wild_notes(random, profile, row);
	}
	for (size_t i = 0; wild && i < MEMORY_PARTS; i++)
		profile->memory[i] = wild_number(random);
	if (wild) {
		profile->caches = arena_alloc(profile->arena, 1, sizeof(*profile->caches));
		require(profile->caches);
		profile->caches[profile->cache_count++] =
			(struct cache_change){ "<\xff", false, wild_number(random),
					       wild_number(random) };
	}
	profile_finish(profile);
	return profile;
}

static int64_t bytes_in(const struct profile *profile, enum space_kind space)
{
	int64_t sum = 0;

	for (size_t i = 0; i < profile->row_count; i++)
		sum += profile->rows[i].stack->space == space ? profile->rows[i].live.bytes : 0;
	return sum;
}

TEST(combining_loses_no_byte)
{
	struct stack_table *stacks = stack_table_new(0);
	uint64_t random = random_seed(2);

	for (int i = 0; i < ROUNDS; i++) {
		struct profile *a = random_profile(&random, stacks, false);
		struct profile *b = random_profile(&random, stacks, false);
		struct profile *sum = profile_merge((struct profile *[]){ a, b }, 2, stacks);
		struct profile *change = profile_difference(a, b, stacks);
		struct profile *none = profile_difference(a, a, stacks);
		struct profile *all[] = { a, b, sum, change, none };

		require(sum && change && none);
		for (enum space_kind space = 0; space < SPACE_KINDS; space++) {
			int64_t before = bytes_in(a, space), after = bytes_in(b, space);

			assert_int_equal(bytes_in(sum, space), before + after);
			assert_int_equal(bytes_in(change, space), after - before);
		}
		for (size_t j = 0; j < none->row_count; j++)
			assert_true(tally_empty(none->rows[j].live));
		for (size_t j = 0; j < ARRAY_SIZE(all); j++)
			profile_free(all[j]);
	}
	stack_table_free(stacks);
}

static char *render(report_fn *report, const struct profile *profile, const struct view *view)
{
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	require(out);
	assert_int_equal(report ? report(profile, view, out) : metrics_write(profile, out), 0);
	assert_int_equal(fclose(out), 0);
	return text;
}

static void check_views(const struct profile *profile, const struct view *view)
{
	report_fn *const reports[] = { report_text,	  report_folded, report_flame_graph,
				       report_call_graph, report_html,	 report_brief,
				       report_junit,	  NULL };

	for (size_t i = 0; i < ARRAY_SIZE(reports); i++) {
		char *text = render(reports[i], profile, view);

		assert_null(strchr(text, '\xff'));
		assert_null(strstr(text, "nan"));
		free(text);
	}
	free(render(report_pprof, profile, view));
}

TEST(every_view_takes_any_profile)
{
	struct suppressions list = { (char *[]){ "^g" }, 1 };
	struct stack_table *stacks = stack_table_new(0);
	uint64_t random = random_seed(3);

	for (int i = 0; i < ROUNDS; i++) {
		struct profile *a = random_profile(&random, stacks, true);
		struct profile *b = random_profile(&random, stacks, i % 2);
		struct profile *change = profile_difference(a, b, stacks);
		struct view view = { .by = i % (BY_CACHE + 1), .top = i % 3, .copies = i % 5 };
		const char *only[] = { "f", "<\xff" };
		struct judgement judgement;

		require(change);
		profile_finish(change);
		assert_int_equal(profile_suppress(a, &list), 0);
		assert_int_equal(profile_keep_only(a, &(struct option_list){ only, i % 2 * 2 }), 0);
		judgement =
			profile_judge(i % 4 ? a : change, (struct gate_rule){ i % 7, 1 << i % 3 });
		view.gate = i % 5 ? &judgement : NULL;
		check_views(a, &view);
		view.gate = NULL;
		check_views(change, &view);
		profile_free(a);
		profile_free(b);
		profile_free(change);
	}
	stack_table_free(stacks);
}

TEST(metrics_stay_bounded_and_keep_a_small_leak)
{
	struct profile *profile = profile_new(&(struct origin){ .traits = ORIGIN_SIZES });
	struct stack_table *stacks = stack_table_new(0);
	size_t lines = 0;
	char *text;

	require(profile && stacks);
	for (int i = 0; i < 1000; i++) {
		struct frame *frame;
		struct row *row;
		char name[16];

		snprintf(name, sizeof(name), "f%d", i);
		frame = stack_table_label(stacks, name);
		row = profile_add_row(
			profile, stack_table_intern(stacks, &(struct stack){ &frame, .depth = 1 }));
		require(row);
		row->live.bytes = i ? 1000 : 1;
		row->verdicts = i ? VERDICT_RETAINED : VERDICT_GROWING;
		row->evidence.per_hour.bytes = 3600;
	}
	profile_finish(profile);
	text = render(NULL, profile, NULL);
	for (const char *at = text; *at; at++)
		lines += *at == '\n';
	assert_in_range(lines, 60, 120);
	assert_non_null(strstr(text, "owner=\"f0\""));
	assert_non_null(strstr(text, "owner=\"[others]\"} 980000\n"));
	free(text);
	profile_free(profile);
	stack_table_free(stacks);
}

static void print_payload(void *context UNUSED, const void *payload, size_t size, FILE *out)
{
	fwrite(payload, 1, size, out);
}

TEST(listed_objects_keep_their_uncertainty_and_times)
{
	const struct origin origin = { .traits = ORIGIN_COUNTS | ORIGIN_TIMES,
				       .wall_offset = 1000000000000000000,
				       .print_payload = print_payload };
	struct stack_table *stacks = stack_table_new(0);
	struct frame *frame = stack_table_label(stacks, "f");
	const struct stack *stack =
		stack_table_intern(stacks, &(struct stack){ &frame, .depth = 1 });
	struct object objects[] = {
		{ stack, NULL, 1000, 0xa0, .uncertainty = UNCERTAINTY_LOSS, "old", 3 },
		{ stack, stack_table_comm(stacks, "-1"), 2000, 0xb0, .pid = 7, 8, UNCERTAINTY_NONE,
		  "new\033", 4 },
	};
	struct row rows[] = { { stack, { 0, 1 } },
			      { stack, { 0, 1 }, .uncertainty = UNCERTAINTY_LOSS } };
	const struct profile profile = { origin, .time = 3000000000, .rows = rows,
					 2,	 .objects = objects, 2 };
	char *text = render(report_text, &profile, &(struct view){ .list_objects = true });
	char *csv = render(report_csv, &profile, NULL);

	assert_non_null(strstr(text, "KMEMLEAK REPORT: 1\nnew\\x1b\n    f\n\n"
				     "UNCERTAIN REPORT: 1\nold\n    reason: "));
	assert_non_null(strstr(
		csv, "\n2001-09-09T01:46:40.000002Z,2.999998,0xb0,,7,8,\"'-1\",custom,,\"f\"\n"));
	assert_non_null(strstr(csv, ",custom,loss,"));
	free(text);
	free(csv);
	stack_table_free(stacks);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(patterns_agree_with_fnmatch),
		cmocka_unit_test(allocators_are_told_from_their_callers),
		cmocka_unit_test(short_names_keep_what_a_person_reads),
		cmocka_unit_test(clipping_never_splits_a_character_or_an_escape),
		cmocka_unit_test(combining_loses_no_byte),
		cmocka_unit_test(every_view_takes_any_profile),
		cmocka_unit_test(metrics_stay_bounded_and_keep_a_small_leak),
		cmocka_unit_test(listed_objects_keep_their_uncertainty_and_times),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
