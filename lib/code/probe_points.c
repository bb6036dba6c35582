// SPDX-License-Identifier: GPL-2.0
/*
 * Follows every path through a function. Only what a path reaches is decoded, so each address that
 * comes out is the start of an instruction: a breakpoint anywhere else would corrupt the code.
 */
#include "probe_points.h"

#include "util/base.h"
#include "util/hashmap.h"

#define MAX_INSTRUCTIONS 20000
#define MAX_OPEN_PATHS 1024
#define MAX_SKIPPED 16

struct code_walk {
	struct elf_file *file;
	const struct code_function *function;
	struct hashmap seen;
	uint64_t open[MAX_OPEN_PATHS];
	size_t open_count;

	struct probe_points exits, references;
	uint64_t first_target; /* the lowest address past the entry that anything jumps to */
	bool incomplete_inside, incomplete; /* some path could not be followed */
};

static bool is_inside(const struct code_walk *walk, uint64_t address)
{
	return address - walk->function->address < walk->function->size;
}

static void mark_incomplete(struct code_walk *walk, uint64_t address)
{
	walk->incomplete = true;
	walk->incomplete_inside |= is_inside(walk, address);
}

static void add_point(struct code_walk *walk, struct probe_points *points, uint64_t address)
{
	if (points->count < MAX_PROBE_POINTS)
		points->addresses[points->count++] = address;
	else
		walk->incomplete = true;
}

static void open_path(struct code_walk *walk, uint64_t from, uint64_t target)
{
	const struct code_function *function = walk->function;
	bool is_tail_call = target == function->address && function->size && !is_inside(walk, from);

	if (target >= function->address && !is_tail_call)
		walk->first_target = MIN(walk->first_target, target);
	if (walk->open_count < MAX_OPEN_PATHS)
		walk->open[walk->open_count++] = target;
	else
		mark_incomplete(walk, walk->function->address);
}

/* What follows a call that never returns may be another function, or no code at all. */
static bool resumes_after_call(struct code_walk *walk, uint64_t call, uint64_t next)
{
	return is_inside(walk, call) ? is_inside(walk, next) :
				       next < elf_file_row_end(walk->file, call);
}

/* Returns whether the path goes on to the next instruction. */
static bool step(struct code_walk *walk, uint64_t address, const struct instruction *instruction)
{
	uint64_t target = instruction->target;

	switch (instruction->flow) {
	case FLOW_NEXT:
		if (target && elf_file_row_end(walk->file, target))
			add_point(walk, &walk->references, target);
		return true;
	case FLOW_CALL:
		return resumes_after_call(walk, address, address + instruction->length);
	case FLOW_BRANCH:
	case FLOW_JUMP:
		open_path(walk, address, target);
		return instruction->flow == FLOW_BRANCH;
	case FLOW_SLOT:
		target = elf_file_slot(walk->file, target);
		if (target)
			open_path(walk, address, target);
		walk->incomplete |= !target;
		return false;
	case FLOW_RETURN:
		add_point(walk, &walk->exits, address);
		return false;
	case FLOW_COMPUTED:
		mark_incomplete(walk, address);
		return false;
	default:
		return false;
	}
}

static void follow_path(struct code_walk *walk, uint64_t address)
{
	struct instruction instruction;

	for (; !hashmap_get(&walk->seen, address); address += instruction.length) {
		if (walk->seen.count == MAX_INSTRUCTIONS ||
		    hashmap_put(&walk->seen, address, walk) ||
		    !elf_file_decode(walk->file, address, &instruction)) {
			mark_incomplete(walk, address);
			return;
		}
		if (!step(walk, address, &instruction))
			return;
	}
}

static void walk_function(struct code_walk *walk, struct elf_file *file,
			  const struct code_function *function)
{
	*walk = (struct code_walk){ .file = file,
				    .function = function,
				    .first_target = UINT64_MAX };
	follow_path(walk, function->address);
	while (walk->open_count)
		follow_path(walk, walk->open[--walk->open_count]);
	hashmap_clear(&walk->seen, NULL);
}

/* `holds` has, for each register, the number of the argument in it, from 1. */
static bool locate_arguments(const uint8_t *holds, unsigned int wanted, struct probe_point *entry)
{
	for (int8_t number = 0; number < ARCH_REGISTERS; number++) {
		if (holds[number]) {
			entry->arguments[holds[number] - 1] = number;
			wanted &= ~(1U << (holds[number] - 1));
		}
	}
	return !wanted;
}

static bool skip_to_emulated(struct elf_file *file, uint8_t *holds, uint64_t *address)
{
	struct instruction instruction;

	for (int i = 0; i < MAX_SKIPPED && elf_file_decode(file, *address, &instruction); i++) {
		if (instruction.emulated || !instruction.plain)
			return instruction.emulated;
		if (instruction.written != NO_REGISTER)
			holds[instruction.written] =
				instruction.copied == NO_REGISTER ? 0 : holds[instruction.copied];
		*address += instruction.length;
	}
	return false;
}

struct probe_point probe_points_find_entry(struct elf_file *file,
					   const struct code_function *function,
					   unsigned int wanted)
{
	struct probe_point first = { function->address }, moved;
	uint8_t holds[ARCH_REGISTERS] = { 0 };
	struct code_walk walk;

	for (uint8_t i = 0; i < ARCH_ARGUMENTS; i++) {
		first.arguments[i] = file->arch->arguments[i];
		holds[first.arguments[i]] = i + 1;
	}
	moved = first;
	moved.emulated = true;
	if (!skip_to_emulated(file, holds, &moved.address) ||
	    !locate_arguments(holds, wanted, &moved))
		return first;
	if (moved.address == first.address)
		return moved;
	/* A loop back into what was skipped would pass the probe twice. */
	walk_function(&walk, file, function);
	if (!is_inside(&walk, moved.address) || walk.incomplete_inside)
		return first;
	return walk.first_target > moved.address ? moved : first;
}

bool probe_points_find_exits(struct elf_file *file, const struct code_function *function,
			     struct probe_points *exits)
{
	struct code_walk walk;

	walk_function(&walk, file, function);
	*exits = walk.exits;
	return !walk.incomplete && exits->count;
}

uint64_t probe_points_first_target(struct elf_file *file, const struct code_function *function)
{
	struct code_walk walk;

	walk_function(&walk, file, function);
	return walk.first_target;
}

bool probe_points_find_choices(struct elf_file *file, const struct code_function *resolver,
			       struct probe_points *choices)
{
	struct code_walk walk;

	walk_function(&walk, file, resolver);
	*choices = walk.references;
	return !walk.incomplete && choices->count;
}
