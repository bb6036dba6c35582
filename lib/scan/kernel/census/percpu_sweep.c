// SPDX-License-Identifier: GPL-2.0
/* Reads each percpu area as one node, with the copies of all CPUs, and the rest as roots. */
#include <stdlib.h>
#include <string.h>

#include "node_pointers.h"
#include "util/base.h"

#define WORD sizeof(uint64_t)

struct percpu_reader {
	struct kernel_search *search;
	struct word_source source;
	/* Areas are small, so this keeps the last page of each CPU, and that page's address. */
	unsigned char *pages;
	uint64_t *addresses;
};

/* A page that the allocator has not populated reads as zeros. */
static const unsigned char *page_of(struct percpu_reader *reader, size_t cpu, uint64_t address)
{
	struct kcore *kcore = &reader->search->kernel.kcore;
	unsigned char *bytes = reader->pages + cpu * RAM_PAGE_SIZE;
	uint64_t linear;

	if (reader->addresses[cpu] == address)
		return bytes;
	kcore_translate(kcore, address, &linear);
	reader->addresses[cpu] = address;
	if (linear && kcore_read(kcore, linear, bytes, RAM_PAGE_SIZE))
		ranges_erase(&reader->search->dead, linear, bytes, RAM_PAGE_SIZE);
	else
		memset(bytes, 0, RAM_PAGE_SIZE);
	return bytes;
}

static void read_copies(struct percpu_reader *reader, uint64_t start, uint64_t end)
{
	const struct kernel_memory *kernel = &reader->search->kernel;

	start = roundup(start, WORD);
	for (size_t cpu = 0; start < end && cpu < kernel->cpu_count; cpu++) {
		for (uint64_t at = start, size; at < end; at += size) {
			uint64_t address = at + kernel->cpus[cpu].offset;
			const unsigned char *page = page_of(reader, cpu, address & -RAM_PAGE_SIZE);

			size = MIN(end - at, RAM_PAGE_SIZE - address % RAM_PAGE_SIZE);
			word_source_read(&reader->source, page + address % RAM_PAGE_SIZE, size);
		}
	}
}

static void read_as_root(struct percpu_reader *reader, uint64_t start, uint64_t end)
{
	word_source_begin_root(&reader->source, ROOT_PERCPU);
	read_copies(reader, start, end);
}

static void read_chunk(struct percpu_reader *reader, const struct ram_chunk *chunk)
{
	struct ram_graph *graph = reader->source.graph;
	const struct ram_percpu *percpu = &graph->map->percpu;
	size_t i = SEARCH_FIRST(at, percpu->area_count, percpu->areas[at].start >= chunk->start);
	uint64_t done = chunk->start;

	for (; i < percpu->area_count && percpu->areas[i].end <= chunk->end; i++) {
		const struct ram_percpu_area *area = &percpu->areas[i];

		if (!area->is_present || !ram_graph_judges(graph, area->node))
			continue;
		read_as_root(reader, done, area->start);
		word_source_begin_node(&reader->source, area->node);
		reader->source.is_typed = true;
		read_copies(reader, area->start, area->end);
		if (word_source_end_node(&reader->source, &graph->map->shapes[area->shape]))
			done = area->end;
		else
			done = area->start;
	}
	read_as_root(reader, done, chunk->end);
}

int percpu_sweep(struct ram_graph *graph)
{
	const struct ram_percpu *percpu = &graph->map->percpu;
	size_t cpus = graph->map->search->kernel.cpu_count;
	struct percpu_reader reader = {
		.search = graph->map->search,
		.source = { graph },
		.pages = kcore_buffer_new(cpus * RAM_PAGE_SIZE),
		.addresses = calloc(cpus, sizeof(*reader.addresses)),
	};
	int err = reader.pages && reader.addresses ? 0 : -ENOMEM;

	for (size_t i = 0; i < percpu->chunk_count && !err; i++) {
		if (percpu->chunks[i].is_present)
			read_chunk(&reader, &percpu->chunks[i]);
		err = graph->failure;
	}
	kcore_buffer_free(reader.pages, cpus * RAM_PAGE_SIZE);
	free(reader.addresses);
	return err;
}
