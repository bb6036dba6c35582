// SPDX-License-Identifier: GPL-2.0
/*
 * Finds source lines. libdw's own look-ups need .debug_aranges, which clang leaves out, and walk a
 * whole unit for each address. So units are indexed here by their ranges, and the functions of a
 * unit when it is first asked about.
 */
#include "source_lines.h"

#include <dwarf.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "signature.h"
#include "util/array.h"
#include "util/base.h"
#include "util/hashmap.h"
#include "util/range.h"
#include "util/units.h"

/* Damaged DWARF may nest without end. */
#define MAX_NESTING 128
/* This is far more than libdw needs for the tables of one unit. */
#define HEADROOM (16 * MIB)

struct span {
	uint64_t start, end;
	Dwarf_Die die;
};

struct spans {
	struct span *items;
	size_t count, capacity;
};

struct source_lines {
	struct spans units;
	struct hashmap functions; /* struct spans, by the address of the unit's entry */
	bool out_of_memory;
};

/* libdw crashes, or exits, where malloc() fails: it may run only while that is far off. */
static bool has_headroom(struct source_lines *index)
{
	void *room = mmap(NULL, HEADROOM, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (room == MAP_FAILED)
		index->out_of_memory = true;
	else
		munmap(room, HEADROOM);
	return !index->out_of_memory;
}

bool source_lines_out_of_memory(const struct source_lines *index)
{
	return index->out_of_memory;
}

/* If memory runs out here, that code goes without lines. */
static void spans_add(struct spans *spans, Dwarf_Die *die)
{
	Dwarf_Addr base, start, end;

	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
		/* Code that the linker dropped is left at address 0. */
		if (start && start < end)
			ARRAY_PUSH(spans->items, spans->count, spans->capacity,
				   (struct span){ start, end, *die });
	}
}

static int compare_spans(const void *left, const void *right)
{
	const struct span *a = left, *b = right;

	return COMPARE(a->start, b->start) ?: COMPARE(a->end, b->end);
}

static Dwarf_Die *spans_find(const struct spans *spans, uint64_t address)
{
	struct span *span = RANGE_FIND(spans->items, spans->count, address);

	return span ? &span->die : NULL;
}

static void spans_free(void *item)
{
	struct spans *spans = item;

	free(spans->items);
	free(spans);
}

struct source_lines *source_lines_new(Dwarf *dwarf)
{
	struct source_lines *index = calloc(1, sizeof(*index));
	Dwarf_CU *unit = NULL;
	Dwarf_Die die;

	if (!index)
		return NULL;
	while (has_headroom(index) &&
	       !dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL)) {
		if (die.addr)
			spans_add(&index->units, &die);
	}
	ARRAY_SORT(index->units.items, index->units.count, compare_spans);
	return index;
}

void source_lines_free(struct source_lines *index)
{
	if (!index)
		return;
	hashmap_clear(&index->functions, spans_free);
	free(index->units.items);
	free(index);
}

/* Functions hide in namespaces, in classes, and as lambdas in other functions. */
static void collect_functions(struct spans *functions, Dwarf_Die *parent, int nesting)
{
	Dwarf_Die die;

	if (nesting == MAX_NESTING)
		return;
	DIE_FOREACH_CHILD(&die, parent) {
		if (dwarf_tag(&die) == DW_TAG_subprogram)
			spans_add(functions, &die);
		collect_functions(functions, &die, nesting + 1);
	}
}

static Dwarf_Die *find_function(struct source_lines *index, Dwarf_Die *unit, uint64_t address)
{
	struct spans *functions = hashmap_get(&index->functions, (uintptr_t)unit->addr);
	Dwarf_Die split = { 0 };
	uint8_t type = 0;

	if (functions)
		return spans_find(functions, address);
	functions = hashmap_obtain(&index->functions, (uintptr_t)unit->addr, sizeof(*functions));
	if (!functions)
		return NULL;
	dwarf_cu_info(unit->cu, NULL, &type, NULL, &split, NULL, NULL, NULL);
	collect_functions(functions, type == DW_UT_skeleton && split.addr ? &split : unit, 0);
	ARRAY_SORT(functions->items, functions->count, compare_spans);
	return spans_find(functions, address);
}

static const char *function_name(Dwarf_Die *die)
{
	static const unsigned int kinds[] = { DW_AT_linkage_name, DW_AT_MIPS_linkage_name,
					      DW_AT_name };
	Dwarf_Attribute attribute;

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		const char *name =
			dwarf_formstring(dwarf_attr_integrate(die, kinds[i], &attribute));

		if (name)
			return name;
	}
	return NULL;
}

static struct line line_in(Dwarf_Die *function)
{
	return (struct line){ function_name(function), .wrapper = signature_is_allocator(function),
			      .symbol = dwarf_diename(function) };
}

/* Moves to the block or inlined call, right inside `scope`, that covers the address. */
static bool descend(Dwarf_Die *scope, uint64_t address)
{
	Dwarf_Die die;

	DIE_FOREACH_CHILD(&die, scope) {
		if (dwarf_tag(&die) != DW_TAG_subprogram && dwarf_haspc(&die, address) > 0) {
			*scope = die;
			return true;
		}
	}
	return false;
}

static void locate_call(Dwarf_Die *call, struct line *line)
{
	Dwarf_Attribute attribute;
	Dwarf_Files *files;
	Dwarf_Word value;
	Dwarf_Die unit;

	if (!dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &value))
		line->number = (uint32_t)value;
	if (!dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &attribute), &value) &&
	    dwarf_diecu(call, &unit, NULL, NULL) && !dwarf_getsrcfiles(&unit, &files, NULL))
		line->file = dwarf_filesrc(files, value, NULL, NULL);
}

static void locate_address(Dwarf_Die *unit, uint64_t address, struct line *line)
{
	Dwarf_Line *row = dwarf_getsrc_die(unit, address);
	int number;

	if (!row)
		return;
	line->file = dwarf_linesrc(row, NULL, NULL);
	if (!dwarf_lineno(row, &number))
		line->number = (uint32_t)number;
}

size_t source_lines_find(struct source_lines *index, uint64_t address, struct line *lines,
			 size_t room)
{
	Dwarf_Die *unit = spans_find(&index->units, address), *function;
	size_t count = 1;

	if (!unit || !has_headroom(index))
		return 0;
	function = find_function(index, unit, address);
	lines[0] = function ? line_in(function) : (struct line){ 0 };
	if (function) {
		Dwarf_Die scope = *function;

		for (int i = 0; i < MAX_NESTING && count < room && descend(&scope, address); i++) {
			if (dwarf_tag(&scope) != DW_TAG_inlined_subroutine)
				continue;
			locate_call(&scope, &lines[count - 1]);
			lines[count++] = line_in(&scope);
		}
	}
	locate_address(unit, address, &lines[count - 1]);
	for (size_t i = 0; i < count / 2; i++) {
		struct line outer = lines[i];

		lines[i] = lines[count - 1 - i];
		lines[count - 1 - i] = outer;
	}
	return count;
}
