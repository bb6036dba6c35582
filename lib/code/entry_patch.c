// SPDX-License-Identifier: GPL-2.0
/* Moves the instructions that it knows how to, and refuses the rest. */
#include "entry_patch.h"

#include <string.h>
#include <unistd.h>

#include "probe_points.h"

#define OPCODE_JUMP 0xe9
#define OPCODE_SHORT_JUMP 0xeb
#define OPCODE_RETURN 0xc3
#define OPCODE_ESCAPE 0x0f
#define FUNCTION_ALIGNMENT 8 /* Padding aligns a function to at least this. */
#define SMALLEST_PAGE 4096
#define STACK_POINTER 4
/* Every hook passes this many arguments on. */
#define KEPT_ARGUMENTS 4

struct emitter {
	struct trampoline *trampoline;
	uint64_t address;
	size_t size;
	bool failed;
};

static void emit(struct emitter *out, const void *bytes, size_t size)
{
	out->failed |= out->size + size > TRAMPOLINE_SIZE;
	if (out->failed)
		return;
	memcpy(out->trampoline->code + out->size, bytes, size);
	out->size += size;
}

static bool set_distance(uint8_t *field, uint64_t from, uint64_t target)
{
	int32_t distance = (int32_t)(target - from);

	memcpy(field, &distance, sizeof(distance));
	return from + (uint64_t)(int64_t)distance == target;
}

bool entry_patch_bytes(const struct entry_patch *patch, uint64_t entry, uint64_t target,
		       uint8_t bytes[PATCH_SIZE])
{
	bytes[0] = patch->form == PATCH_SLOT ? patch->code[patch->offset] : OPCODE_JUMP;
	return set_distance(bytes + 1, entry + patch->offset + PATCH_SIZE, target);
}

uint64_t entry_patch_target(uint64_t address, const uint8_t bytes[PATCH_SIZE])
{
	int32_t distance;

	memcpy(&distance, bytes + 1, sizeof(distance));
	return address + PATCH_SIZE + (uint64_t)(int64_t)distance;
}

/* `code` has a 32-bit distance at `field`, which is to lead to `target`. */
static void emit_relative(struct emitter *out, uint8_t *code, size_t length, size_t field,
			  uint64_t target)
{
	out->failed |= !set_distance(code + field, out->address + out->size + length, target);
	emit(out, code, length);
}

static void emit_jump(struct emitter *out, uint64_t target)
{
	emit_relative(out, (uint8_t[PATCH_SIZE]){ OPCODE_JUMP }, PATCH_SIZE, 1, target);
}

/* The callee returns straight to the function, where the unwind tables are right. */
static void emit_return_address(struct emitter *out, uint64_t address)
{
	uint8_t code[13] = { 0x68, [5] = 0xc7, 0x44, 0x24, 4 }; /* push $low; movl $high, 4(%rsp) */
	uint32_t low = (uint32_t)address, high = (uint32_t)(address >> 32);

	memcpy(code + 1, &low, sizeof(low));
	memcpy(code + 9, &high, sizeof(high));
	emit(out, code, sizeof(code));
}

static void emit_copy(struct emitter *out, uint8_t *code, const struct instruction *instruction,
		      uint64_t end)
{
	int32_t distance;

	if (!instruction->relative_at) {
		emit(out, code, instruction->length);
		return;
	}
	memcpy(&distance, code + instruction->relative_at, sizeof(distance));
	emit_relative(out, code, instruction->length, instruction->relative_at,
		      end + (uint64_t)(int64_t)distance);
}

static void emit_branch(struct emitter *out, const uint8_t *code, uint64_t target)
{
	uint8_t opcode = code[0] == OPCODE_ESCAPE ? code[1] : code[0] + 0x10;

	out->failed |= opcode >> 4 != 8;
	emit_relative(out, (uint8_t[6]){ OPCODE_ESCAPE, opcode }, 6, 2, target);
}

static void move(struct emitter *out, uint8_t *code, const struct instruction *instruction,
		 uint64_t end)
{
	switch (instruction->flow) {
	case FLOW_BRANCH:
		emit_branch(out, code, instruction->target);
		break;
	case FLOW_JUMP:
		emit_jump(out, instruction->target);
		break;
	case FLOW_CALL:
		emit_return_address(out, end);
		/*
		 * A direct call may have a prefix, as when a linker has relaxed one through a slot.
		 */
		if (instruction->target && instruction->length >= PATCH_SIZE) {
			emit_jump(out, instruction->target);
			break;
		}
		/* We move only "call *slot(%rip)": a shorter call could return into the patch. */
		out->failed |= code[0] != 0xff || code[1] != 0x15;
		code[1] = 0x25;
		emit_copy(out, code, instruction, end);
		break;
	default:
		out->failed |= instruction->flow == FLOW_TRAP;
		emit_copy(out, code, instruction, end);
	}
}

static bool goes_on(const struct instruction *instruction)
{
	return instruction->flow == FLOW_NEXT || instruction->flow == FLOW_BRANCH ||
	       instruction->flow == FLOW_CALL;
}

bool entry_patch_move(const struct entry_patch *patch, uint64_t entry, uint64_t address,
		      struct trampoline *trampoline)
{
	struct emitter out = { trampoline, address };
	struct instruction instruction = { 0 };
	struct entry_patch copy = *patch;
	size_t end = patch->offset + PATCH_SIZE;

	*trampoline = (struct trampoline){ 0 };
	for (size_t at = copy.first; at < copy.length; at += instruction.length) {
		if (at >= end ||
		    !arch_x86_64.decode(copy.code + at, copy.length - at, entry + at, &instruction))
			return false;
		/*
		 * A thread in a system call goes on behind it, or at it. Both must move, or
		 * neither.
		 */
		if (copy.code[at] == OPCODE_ESCAPE && copy.code[at + 1] == 0x05 &&
		    at + instruction.length >= end)
			return false;
		if (at > copy.offset)
			trampoline->offsets[at - copy.offset] = (uint8_t)out.size;
		move(&out, copy.code + at, &instruction, entry + at + instruction.length);
	}
	if (goes_on(&instruction))
		emit_jump(&out, entry + copy.length);
	return !out.failed;
}

static bool is_nop(const uint8_t *code)
{
	while (*code == 0x66 || *code == 0x2e)
		code++;
	return *code == 0x90 || *code == OPCODE_BREAKPOINT ||
	       (*code == OPCODE_ESCAPE && code[1] == 0x1f);
}

/* The next function starts at an aligned address, and may itself start with a nop. */
static bool is_padded(struct elf_file *file, const struct entry_patch *patch, uint64_t entry)
{
	struct instruction instruction;

	for (size_t at = patch->length; at < patch->offset + PATCH_SIZE; at += instruction.length) {
		if (!elf_file_decode(file, entry + at, &instruction) || !is_nop(patch->code + at))
			return false;
		if ((entry + at) % FUNCTION_ALIGNMENT == 0 &&
		    ((entry + at) % (2 * FUNCTION_ALIGNMENT) == 0 ||
		     elf_file_row_end(file, entry + at)))
			return false;
	}
	return entry % FUNCTION_ALIGNMENT == 0;
}

/* Returns the number of the argument that a register holds, from 0, or else ARCH_ARGUMENTS. */
static unsigned int argument_in(int8_t number)
{
	unsigned int index = 0;

	while (index < ARCH_ARGUMENTS && arch_x86_64.arguments[index] != number)
		index++;
	return index;
}

/* Writes "lea -added(%register), %register". */
static void write_undo(struct entry_patch *patch, const struct instruction *first)
{
	uint8_t number = (uint8_t)first->written, low = number % 8;
	const uint8_t head[] = { number < 8 ? 0x48 : 0x4d, 0x8d, 0x84 | low << 3, 0x20 | low };
	int32_t opposite = -first->added;

	memcpy(mempcpy(patch->undo, head, sizeof(head)), &opposite, sizeof(opposite));
	patch->undo_length = UNDO_SIZE;
}

/* Returns false if a hook that comes after this instruction could not act as if it came before. */
static bool plan_undo(struct entry_patch *patch, const struct instruction *first,
		      unsigned int wanted)
{
	unsigned int argument = argument_in(first->written);

	if (first->added) {
		write_undo(patch, first);
		return true;
	}
	if (first->written == STACK_POINTER || (wanted & 1U << argument && !first->extends))
		return false;
	if (first->repeats)
		return true;
	/* The hook carries the new value, and the trampoline starts at the second instruction. */
	patch->first = first->length;
	return first->keeps_flags && argument < KEPT_ARGUMENTS;
}

static const char *choose_form(struct entry_patch *patch, const struct instruction *first,
			       unsigned int wanted)
{
	if (patch->code[0] == OPCODE_JUMP || patch->code[0] == OPCODE_RETURN) {
		patch->form = PATCH_IN_PLACE;
	} else if (patch->code[0] == OPCODE_SHORT_JUMP) {
		patch->form = PATCH_AFTER_SHORT_JUMP;
		patch->offset = first->length;
	} else if (first->flow == FLOW_SLOT) {
		patch->form = PATCH_SLOT;
		patch->offset = first->length - PATCH_SIZE;
	} else if (first->flow == FLOW_NEXT && plan_undo(patch, first, wanted)) {
		patch->offset = first->length;
	} else {
		return "starts with an instruction that we can neither keep nor replace safely";
	}
	return NULL;
}

const char *entry_patch_plan(struct elf_file *file, const struct code_function *function,
			     unsigned int wanted, struct entry_patch *patch)
{
	uint64_t entry = function->address, offset, end;
	struct instruction instruction;
	struct trampoline trial;
	const char *obstacle;

	*patch = (struct entry_patch){ 0 };
	if (!elf_file_offset(file, entry, &offset) ||
	    pread(file->fd, patch->code, sizeof(patch->code), (off_t)offset) < PATCH_SIZE)
		return "cannot be read";
	if (!elf_file_decode(file, entry, &instruction))
		return "has an instruction that we do not know";
	obstacle = choose_form(patch, &instruction, wanted);
	if (obstacle)
		return obstacle;
	end = patch->offset + PATCH_SIZE;
	for (patch->length = instruction.length; patch->length < end && goes_on(&instruction);
	     patch->length += instruction.length) {
		if (!elf_file_decode(file, entry + patch->length, &instruction))
			return "has an instruction that we do not know";
	}
	if ((function->size && patch->length > function->size) ||
	    (patch->length < end && !is_padded(file, patch, entry)))
		return "has no room for a jump";
	/* A write to two pages could be cut short by our death. */
	if (entry / SMALLEST_PAGE != (entry + end - 1) / SMALLEST_PAGE)
		return "lies across two pages";
	if (probe_points_first_target(file, function) < entry + end)
		return "is the target of a jump from inside the function";
	if (!entry_patch_move(patch, entry, entry, &trial))
		return "has an instruction that cannot be moved";
	return NULL;
}
