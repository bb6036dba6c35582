// SPDX-License-Identifier: GPL-2.0
/*
 * Names what holds the objects that were reached. Pointers in variables come first, then what those
 * hold by a number, and last the roots that have no names of their own.
 */
#include "node_pointers.h"
#include "ram_rows.h"
#include "util/base.h"

#define WORD sizeof(uint64_t)
/* A path whose objects and all below them have less than this share has its middle left out. */
#define NOTABLE_SHARE 4096
/* The kernel has thousands of variables that hold an object or two. */
#define MIN_NAMED_BYTES ((int64_t)(16 * KIB))
#define SMALL_HOLDERS "other variables"

struct variable_reader {
	struct ram_paths *paths;
	bool is_strict;
	const char *name;
};

static void add_node(void *context, uint32_t node)
{
	const struct variable_reader *reader = context;
	struct block *block = &reader->paths->graph->blocks[node];

	if (block->wants_holder)
		holders_add_block(reader->paths->holders, block, reader->name);
}

/* The first tables of the direct map are variables, and map all of RAM. */
static bool is_page_table(struct ram_map *map, uint64_t address)
{
	const struct ram_page *page = ram_map_page_behind(map, address);

	return page && page->kind == KIND_TABLE;
}

static void add_variable(struct variable_reader *reader, uint64_t address, uint64_t size)
{
	struct word_source source = {
		.graph = reader->paths->graph,
		.node = NO_NUMBER,
		.is_strict = reader->is_strict,
		.visit = add_node,
		.context = reader,
	};
	struct memory memory = search_memory(source.graph->map->search);
	uint64_t start = roundup(address, WORD);
	struct extent extent;

	while (memory_next(&memory, &start, address + size, &extent)) {
		if (!is_page_table(source.graph->map, extent.start))
			word_source_read(&source, extent.bytes, extent.end - extent.start);
	}
}

static void add_variables(struct variable_reader *reader, const struct kernel_globals *globals)
{
	const struct kernel_memory *kernel = &reader->paths->graph->map->search->kernel;

	for (size_t i = 0; i < globals->count; i++) {
		const struct kernel_global *global = &globals->items[i];

		reader->name = global->name;
		if (!global->percpu)
			add_variable(reader, global->address, global->size);
		for (size_t cpu = 0; global->percpu && cpu < kernel->cpu_count; cpu++)
			add_variable(reader, global->address + kernel->cpus[cpu].offset,
				     global->size);
	}
}

static void follow_variables(const struct ram_rows *rows, struct ram_paths *paths, bool is_strict)
{
	struct variable_reader reader = { paths, is_strict };

	add_variables(&reader, rows->module_globals);
	add_variables(&reader, rows->globals);
	holders_follow_lists(paths->holders);
	holders_search(paths->holders);
}

static const char *name_root(struct ram_rows *rows, const struct ram_map *map, size_t root)
{
	static const char *const names[ROOT_FAMILY] = {
		[ROOT_CHANGE] = "objects that keep changing",
		[ROOT_OTHER] = "other memory of the kernel",
		[ROOT_MAPPING] = "the kernel's page tables",
		[ROOT_DESCRIPTOR] = "a struct page",
		[ROOT_PERCPU] = "a percpu area",
		[ROOT_RESERVED] = "reserved memory",
		[ROOT_PAGE_CACHE] = "the page cache of NFS directories",
	};

	if (root < ROOT_FAMILY)
		return names[root];
	return text_set_printf(&rows->labels.texts, "something in %s",
			       map->families[root - ROOT_FAMILY].name);
}

/* Adds the roots of one kind, or all that are left if that is ROOT_NONE. */
static void add_other_roots(struct ram_rows *rows, struct ram_paths *paths, enum ram_root wanted)
{
	struct ram_graph *graph = paths->graph;
	const char *name = NULL;
	size_t named = ROOT_NONE;

	for (size_t i = 0; i < graph->count; i++) {
		size_t root = graph->nodes[i].root;

		if (!root || (wanted && root != wanted) || !graph->blocks[i].wants_holder)
			continue;
		if (root != named)
			name = name_root(rows, graph->map, root);
		named = root;
		holders_add_block(paths->holders, &graph->blocks[i], name);
	}
}

static int find_paths(struct ram_rows *rows, struct ram_paths *paths)
{
	search_flush(paths->graph->map->search);
	follow_variables(rows, paths, true);
	add_other_roots(rows, paths, ROOT_MAPPING);
	follow_variables(rows, paths, false);
	add_other_roots(rows, paths, ROOT_NONE);
	return holders_list_nodes(paths->holders, &paths->nodes, &paths->count);
}

static int add_path(struct ram_rows *rows, const struct ram_paths *paths,
		    const struct holder_node *node, int64_t total)
{
	struct block_group steps[MAX_HOLDER_STEPS + 1];
	size_t length = ram_paths_spell(paths, node, steps);
	const struct holder_node *root = node;

	while (root->parent != NO_HOLDER_NODE)
		root = &paths->nodes[root->parent];
	if (root->all_bytes < MIN_NAMED_BYTES) {
		steps[1] = (struct block_group){ .label = SMALL_HOLDERS };
		length = 2;
	} else if (node->all_bytes < total / NOTABLE_SHARE && length > 2) {
		steps[1] = (struct block_group){ .label = OMITTED_STEPS };
		steps[2] = root->group;
		length = 3;
	}
	return ram_rows_add(rows, paths, node, steps, length, VERDICT_RETAINED) ? 0 : -ENOMEM;
}

int ram_rows_add_held(struct ram_rows *rows, struct ram_graph *graph)
{
	struct ram_paths paths;
	int64_t total = 0;
	int err = ram_paths_open(&paths, rows, graph, false);

	if (!err)
		err = find_paths(rows, &paths);
	for (size_t i = 0; i < paths.count; i++)
		total += paths.nodes[i].own.bytes;
	for (size_t i = 0; i < paths.count && !err; i++) {
		if (paths.nodes[i].own.objects)
			err = add_path(rows, &paths, &paths.nodes[i], total);
	}
	ram_paths_close(&paths);
	return rows->labels.texts.out_of_memory ? -ENOMEM : err;
}
