// SPDX-License-Identifier: GPL-2.0
/* Mappings and names, tried on this very program. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "analysis/suppressions/suppress_builtin.h"
#include "support/unit.h"
#include "symbols/demangle.h"
#include "symbols/mappings.h"

#define PAGE UINT64_C(4096)

struct world {
	struct dsos *dsos;
	struct mappings *mappings;
	struct stack_table *stacks;
};

static struct world world_new(void)
{
	struct world world = { dsos_new(NULL, 0, NULL), .stacks = stack_table_new(0) };

	require(world.dsos && world.stacks);
	world.mappings = mappings_new(world.dsos, getpid());
	require(world.mappings);
	return world;
}

static void world_free(struct world *world)
{
	mappings_free(world->mappings);
	stack_table_free(world->stacks);
	dsos_free(world->dsos);
}

static struct frame *named(struct frame *frame)
{
	require(frame);
	stack_name(&(struct stack){ .frames = &frame, .depth = 1 });
	return frame;
}

static __attribute__((noinline)) uint64_t return_address(void)
{
	__asm__ volatile("");
	return (uintptr_t)__builtin_return_address(0);
}

TEST(a_return_address_has_its_function_and_line)
{
	struct world world = world_new();
	uint64_t address = return_address(), line = __LINE__;
	struct frame *frame;

	assert_int_equal(mappings_load(world.mappings), 0);
	frame = named(mappings_frame(world.mappings, world.stacks, address));
	assert_string_equal(frame_function(frame), __func__);
	assert_int_equal(frame->displacement,
			 address - (uintptr_t)a_return_address_has_its_function_and_line);
	if (frame->lines[0].file)
		assert_int_equal(frame->lines[0].number, line);
	world_free(&world);
}

TEST(a_file_by_its_path_takes_the_same_offsets)
{
	struct world world = world_new();
	uint64_t address = return_address();
	struct mapped_code code;
	struct module *module;

	assert_int_equal(mappings_load(world.mappings), 0);
	require(mappings_code(world.mappings, address, &code));
	module = dsos_module(world.dsos, code.module->path, code.module->build_id);
	require(module);
	assert_string_equal(frame_function(named(stack_table_frame(world.stacks, module,
								   address - code.bias, 0))),
			    __func__);
	assert_null(dsos_module(world.dsos, code.module->path, "0123"));
	assert_null(dsos_module(world.dsos, "/dev/zero", NULL));
	assert_null(dsos_module(world.dsos, "/proc/self/maps", NULL));
	world_free(&world);
}

TEST(the_vdso_has_names)
{
	void *vdso = dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD), *function;
	struct world world;
	struct frame *frame;

	if (!vdso)
		skip();
	function = dlsym(vdso, "__vdso_clock_getres") ?: dlsym(vdso, "__kernel_clock_getres");
	world = world_new();
	assert_int_equal(mappings_load(world.mappings), 0);
	frame = named(mappings_frame(world.mappings, world.stacks, (uintptr_t)function + 1));
	assert_string_equal(frame->module->path, "[vdso]");
	assert_non_null(strstr(frame_function(frame), "clock_getres"));
	world_free(&world);
}

TEST(a_file_that_is_not_the_mapped_one_gives_no_names)
{
	struct mapping mapping = {
		PAGE, 1000 * PAGE, 0, "/proc/self/exe", .device = 1, .inode = 1
	};
	struct world world = world_new();
	struct mapped_code code;

	assert_int_equal(mappings_add(world.mappings, &mapping), 0);
	assert_true(mappings_contain(world.mappings, 2 * PAGE));
	assert_false(mappings_code(world.mappings, 2 * PAGE, &code));
	assert_int_equal(named(mappings_frame(world.mappings, world.stacks, 2 * PAGE))->line_count,
			 0);
	world_free(&world);
}

TEST(a_mapping_replaces_what_it_overlaps)
{
	enum {
		PAGES = 40
	};
	static const char *const paths[] = { "/absent/a", "/absent/b", "/absent/c", "//anon" };
	struct mapping model[PAGES + 1] = { 0 };
	struct world world = world_new();
	uint64_t seed = random_seed(1);

	for (int round = 0; round < 2000; round++) {
		uint64_t first = 1 + random_below(&seed, PAGES - 1);
		uint64_t end = first + 1 + random_below(&seed, MIN(PAGES - first, 9));
		struct mapping mapping = { first * PAGE, end * PAGE, random_below(&seed, 3) * PAGE,
					   paths[random_below(&seed, ARRAY_SIZE(paths))] };

		assert_int_equal(mappings_add(world.mappings, &mapping), 0);
		while (first < end)
			model[first++] = mapping;
		for (uint64_t page = 0; page <= PAGES; page++) {
			/* The return address of a call that ends the page. */
			uint64_t address = (page + 1) * PAGE;
			struct frame *frame = mappings_frame(world.mappings, world.stacks, address);
			const struct mapping *expected = &model[page];

			assert_int_equal(mappings_contain(world.mappings, address - 1),
					 !!expected->path);
			if (!expected->path)
				continue;
			if (expected->path == paths[3]) {
				assert_string_equal(frame->module->path, JIT_MODULE_PATH);
				continue;
			}
			assert_string_equal(frame->module->path, expected->path);
			assert_int_equal(frame->offset,
					 address - expected->start + expected->file_offset);
		}
	}
	world_free(&world);
}

TEST(code_in_the_place_of_an_unloaded_library_does_not_take_its_names)
{
	void *library = dlopen("libresolv.so.2", RTLD_NOW);
	uint64_t address = library ? (uintptr_t)dlsym(library, "ns_get16") : 0;
	struct mapping anonymous = { address / PAGE * PAGE, address / PAGE * PAGE + PAGE, 0,
				     "//anon" };
	struct world world = world_new();
	struct mapped_code code;

	require(address);
	assert_int_equal(mappings_load(world.mappings), 0);
	assert_true(mappings_code(world.mappings, address, &code));
	dlclose(library);
	assert_int_equal(mappings_add(world.mappings, &anonymous), 0);
	library = dlopen("libresolv.so.2", RTLD_NOW | RTLD_NOLOAD); /* a sanitizer may hold it */
	assert_int_equal(mappings_code(world.mappings, address, &code), library != NULL);
	world_free(&world);
}

TEST(a_generation_is_shared_only_while_nothing_differs)
{
	struct mapping mapping = { PAGE, 2 * PAGE, 0, "/absent/a" };
	struct world world = world_new();
	struct mappings *child;

	assert_int_equal(mappings_add(world.mappings, &mapping), 0);
	child = mappings_fork(world.mappings, 0);
	assert_int_equal(mappings_add(child, &mapping), 0);
	assert_int_equal(mappings_generation(child), mappings_generation(world.mappings));
	mapping.path = "/absent/b";
	assert_int_equal(mappings_add(child, &mapping), 0);
	assert_int_not_equal(mappings_generation(child), mappings_generation(world.mappings));
	mappings_free(child);
	world_free(&world);
}

TEST(names_are_demangled)
{
	static const char *const pairs[][2] = {
		{ "_ZN4shop4makeEi", "shop::make(int)" },
		{ "_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write" },
		{ "_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
		char *name = demangle(pairs[i][0]);

		assert_string_equal(name, pairs[i][1]);
		free(name);
	}
	assert_null(demangle("f"));
	assert_null(demangle("_Z"));
}

/* Takes a module and a function for each frame, innermost first, then NULL. */
static bool is_runtime(const char *const *words)
{
	struct stack_table *stacks = stack_table_new(0);
	struct frame *frames[8] = { stack_table_label(stacks, "malloc") };
	struct stack stack = { .frames = frames, .depth = 1, .space = SPACE_HEAP };
	const char *what;
	bool result;

	for (; *words; words += 2) {
		struct line line = { words[1] };
		struct frame_text text = { words[0], .lines = &line, .line_count = 1 };

		frames[stack.depth++] = stack_table_import(stacks, &text);
	}
	result = runtime_block(&stack, &what);
	stack_table_free(stacks);
	return result;
}

#define IS_RUNTIME(...) is_runtime((const char *const[]){ __VA_ARGS__, NULL })
#define LIBC "/lib/libc.so.6"
#define LOADER "/lib/ld-linux-x86-64.so.2"

TEST(no_block_of_the_programs_passes_for_the_runtimes)
{
	assert_true(IS_RUNTIME(LIBC, "strdup", LIBC, "setlocale", "/app", "main"));
	assert_false(IS_RUNTIME(LIBC, "strdup", "/app", "main"));
	assert_false(IS_RUNTIME("/app", "setlocale"));
	assert_false(IS_RUNTIME("/plugin.so", "construct", LIBC, "dlopen"));
	assert_true(IS_RUNTIME("/lib/libstdc++.so.6", "pool", LOADER, "call_init"));
	assert_false(
		IS_RUNTIME("/lib/libstdc++.so.6", "append", "/a.so", "init", LOADER, "call_init"));
	assert_true(IS_RUNTIME("/app", "alloc::alloc::alloc", "/app", "std::rt::init"));
	assert_false(IS_RUNTIME("/app", "app::work", "/app", "std::rt::init"));
	/* These programs are static. */
	assert_true(IS_RUNTIME("/app", "strdup", "/app", "__tz_convert", "/app", "_start"));
	assert_false(IS_RUNTIME("/app", "strdup", "/app", "get_user_by_id", "/app", "_start"));
	assert_false(IS_RUNTIME("/app", "construct", "/app", "call_init", "/app", "_dl_open",
				"/app", "_start"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_return_address_has_its_function_and_line),
		cmocka_unit_test(a_file_by_its_path_takes_the_same_offsets),
		cmocka_unit_test(the_vdso_has_names),
		cmocka_unit_test(a_file_that_is_not_the_mapped_one_gives_no_names),
		cmocka_unit_test(a_mapping_replaces_what_it_overlaps),
		cmocka_unit_test(code_in_the_place_of_an_unloaded_library_does_not_take_its_names),
		cmocka_unit_test(a_generation_is_shared_only_while_nothing_differs),
		cmocka_unit_test(names_are_demangled),
		cmocka_unit_test(no_block_of_the_programs_passes_for_the_runtimes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
