// SPDX-License-Identifier: GPL-2.0
/*
 * A label has the objects' kind and the symbols that they point to. That of suspects goes on with
 * what most of a sample share: a module's variable, the caches that they point into, and a cgroup.
 * All of these are names, and none is the kernel's data.
 */
#include "ram_labels.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/base.h"

#define SAMPLE_SIZE 16
#define SAMPLED_WORDS 256
#define MAX_TARGETS 3
#define MAX_ALIASES_LENGTH 120
#define MAX_CGROUP_PATH 160

struct label_text {
	char text[MAX_SET_TEXT];
	size_t length;
	const char *module;
	bool has_details;
};

struct group_sample {
	uint64_t members, seen;
	size_t count;
	uint64_t addresses[SAMPLE_SIZE];
};

static void append(struct label_text *label, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

static void append(struct label_text *label, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(label->text + label->length, sizeof(label->text) - label->length, format,
		  arguments);
	va_end(arguments);
	label->length = strlen(label->text);
}

static void begin_detail(struct label_text *label, const char *words)
{
	append(label, "%s%s", label->has_details ? "; " : ": ", words);
	label->has_details = true;
}

static void append_symbol(struct label_text *label, const struct symbol_start *symbol,
			  const struct symbol_start *next)
{
	append(label, "%s", symbol->name);
	if (symbol->module && !(next && next->module == symbol->module))
		append(label, " [%s]", symbol->module);
	if (next)
		append(label, ", ");
	if (!label->module)
		label->module = symbol->module;
}

static void describe_group(struct label_text *label, const struct ram_map *map,
			   const struct ram_group *group)
{
	const struct ram_shape *shape = group->shape;

	append(label, "%s", map->families[shape ? shape->family : FAMILY_OF_AREAS].name);
	if (shape && shape->kind >= KIND_LOOSE)
		append(label, " of order %d", __builtin_ctz(shape->pages));
	if (shape && shape->is_of_page_pool)
		begin_detail(label, "of a page_pool");
	if (shape && shape->kind == KIND_OWNERLESS)
		begin_detail(label, "on an LRU list, with no owner");
	if (group->symbols[0])
		begin_detail(label, shape ? "" : "from ");
	for (size_t i = 0; i < GROUP_SYMBOLS && group->symbols[i]; i++)
		append_symbol(label, group->symbols[i],
			      i + 1 < GROUP_SYMBOLS ? group->symbols[i + 1] : NULL);
	if (shape && shape->kind == KIND_PERCPU) {
		begin_detail(label, "of ");
		append(label, "%s for each CPU", units_size(shape->stride).text);
	}
}

/* Returns the value that three quarters of the sample have, or 0. */
static uint64_t shared_value(const uint64_t *values, size_t count)
{
	for (size_t i = 0; i <= count / 4 && i < count; i++) {
		size_t same = 0;

		for (size_t j = i; j < count; j++)
			same += values[j] == values[i];
		if (4 * same >= 3 * count)
			return values[i];
	}
	return 0;
}

static uint64_t cache_family_at(const struct ram_map *map, uint64_t address)
{
	const struct ram_page *page = ram_map_page(map, ram_map_pfn(map, address));

	return page && page->kind == KIND_SLAB ? map->shapes[page->shape].family : 0;
}

static void describe_variable(struct label_text *label, const struct ram_graph *graph,
			      uint64_t (*words)[SAMPLE_SIZE], size_t count)
{
	for (size_t at = 0; at < SAMPLED_WORDS && !label->module; at++) {
		const struct symbol_start *symbol =
			symbol_starting_at(graph->symbols, shared_value(words[at], count));

		if (!symbol || !symbol->module)
			continue;
		begin_detail(label, "");
		append_symbol(label, symbol, NULL);
	}
}

/* Their own cache tells nothing, since any list that they are on leads into it. */
static void describe_targets(struct label_text *label, const struct ram_map *map, uint32_t own,
			     uint64_t (*words)[SAMPLE_SIZE], size_t count)
{
	uint64_t targets[MAX_TARGETS], families[SAMPLE_SIZE] = { 0 };
	size_t found = 0;

	for (size_t at = 0; at < SAMPLED_WORDS && found < MAX_TARGETS; at++) {
		uint64_t family;
		bool is_new;

		for (size_t i = 0; i < count; i++)
			families[i] = cache_family_at(map, words[at][i]);
		family = shared_value(families, count);
		is_new = family && family != own;
		for (size_t i = 0; i < found; i++)
			is_new &= targets[i] != family;
		if (!is_new)
			continue;
		if (!found)
			begin_detail(label, "pointing into ");
		append(label, "%s%s", found ? ", " : "", map->families[family].name);
		targets[found++] = family;
	}
}

static void describe_pointers(struct label_text *label, const struct ram_graph *graph,
			      const struct ram_shape *shape, const struct group_sample *sample)
{
	struct kernel_search *search = graph->map->search;
	uint64_t(*words)[SAMPLE_SIZE] = (void *)search->buffer, *object = words[SAMPLED_WORDS];
	size_t count = MIN(shape->stride / sizeof(*object), SAMPLED_WORDS);

	memset(words, 0, SAMPLED_WORDS * sizeof(*words));
	for (size_t i = 0; i < sample->count; i++) {
		if (!kcore_read(&search->kernel.kcore, sample->addresses[i], object,
				count * sizeof(*object)))
			continue;
		for (size_t at = 0; at < count; at++)
			words[at][i] = object[at];
	}
	describe_variable(label, graph, words, sample->count);
	describe_targets(label, graph->map, shape->family, words, sample->count);
}

/* Everything that no other cgroup pays for is the root's, so that one is not named. */
static void describe_charge(struct label_text *label, const struct ram_map *map,
			    const struct group_sample *sample)
{
	uint64_t cgroups[SAMPLE_SIZE] = { 0 }, cgroup;
	char path[MAX_CGROUP_PATH];

	for (size_t i = 0; i < sample->count; i++)
		cgroups[i] = charged_cgroup_of(map, sample->addresses[i]);
	cgroup = shared_value(cgroups, sample->count);
	if (!cgroup || !charged_cgroup_path(&map->search->kernel, cgroup, path, sizeof(path)) ||
	    !path[1])
		return;
	begin_detail(label, "charged to ");
	append(label, "%s", path);
}

static int describe_aliases(struct label_text *label, const struct slab_aliases *aliases,
			    const char *cache)
{
	char *names = slab_aliases_of(aliases, cache), *cut;

	if (!names)
		return -ENOMEM;
	cut = strlen(names) > MAX_ALIASES_LENGTH ? strchr(names + MAX_ALIASES_LENGTH, ' ') : NULL;
	if (cut)
		*cut = '\0';
	if (*names) {
		begin_detail(label, "merged with ");
		append(label, "%s%s", names, cut ? " and others" : "");
	}
	free(names);
	return 0;
}

static int describe_sample(struct label_text *label, struct ram_labels *labels,
			   const struct ram_graph *graph, const struct ram_shape *shape,
			   const struct group_sample *sample)
{
	if (shape->kind == KIND_SLAB)
		describe_pointers(label, graph, shape, sample);
	describe_charge(label, graph->map, sample);
	if (shape->kind != KIND_SLAB)
		return 0;
	return describe_aliases(label, &labels->aliases, graph->map->families[shape->family].name);
}

/* The samples are spread evenly over the suspects of each group. */
static void take_samples(const struct ram_graph *graph, struct group_sample *samples)
{
	for (size_t i = 0; i < graph->count; i++)
		samples[graph->blocks[i].group].members += graph->nodes[i].is_suspect;
	for (size_t i = 0; i < graph->count; i++) {
		struct group_sample *sample = &samples[graph->blocks[i].group];

		if (graph->nodes[i].is_suspect &&
		    sample->seen++ * SAMPLE_SIZE >= sample->count * sample->members)
			sample->addresses[sample->count++] = graph->blocks[i].address;
	}
}

int ram_labels_fill(struct ram_labels *labels, const struct ram_graph *graph, bool are_suspects,
		    struct block_groups *table)
{
	struct group_sample *samples = calloc(graph->group_count + 1, sizeof(*samples));
	int err = 0;

	table->groups = calloc(graph->group_count + 1, sizeof(*table->groups));
	if (!samples || !table->groups)
		err = -ENOMEM;
	else if (are_suspects)
		take_samples(graph, samples);
	for (size_t i = 0; i < graph->group_count && !err; i++) {
		const struct ram_group *group = &graph->groups[i];
		struct block_group *named = &table->groups[table->count++];
		struct label_text label = { "" };

		describe_group(&label, graph->map, group);
		if (samples[i].count && group->shape && group->shape->kind != KIND_PERCPU)
			err = describe_sample(&label, labels, graph, group->shape, &samples[i]);
		named->label = text_set_printf(&labels->texts, "%s", label.text);
		if (label.module)
			named->type_file = text_set_printf(&labels->texts, "[%s]", label.module);
	}
	free(samples);
	return labels->texts.out_of_memory ? -ENOMEM : err;
}

void ram_labels_release(struct ram_labels *labels)
{
	text_set_release(&labels->texts);
	slab_aliases_release(&labels->aliases);
}
