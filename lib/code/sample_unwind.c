// SPDX-License-Identifier: GPL-2.0
/*
 * libdw finds the row of an unwind table, which is slow. So each row is reduced to a few
 * offsets, and cached by its address.
 */
#include "sample_unwind.h"

#include <stdlib.h>
#include <string.h>

#include "unwind_row.h"
#include "util/hash.h"

#define CACHED_RULES (1 << 15)
#define WORD ((int32_t)sizeof(uint64_t))
/* A frame pointer that leads further than this is taken to be something else. */
#define MAX_GUESSED_FRAME (64 << 10)

/* In a cached rule, a base is an enum unwind_reg or one of these. */
enum {
	BASE_CFA = UNWIND_RESTORED_REGS,
	BASE_UNKNOWN
};

enum rule_kind {
	RULE_MISSING,
	RULE_OUTERMOST,
	RULE_FRAME_POINTER, /* a guess, which is checked */
	RULE_CALL,
	RULE_SIGNAL, /* the caller was interrupted, and made no call */
};

struct unwind_rule {
	uint64_t address, generation;
	struct unwind_location locations[UNWIND_RESTORED_REGS]; /* of the caller's registers */
	enum rule_kind kind;
};

static const struct unwind_location by_frame_pointer[UNWIND_RESTORED_REGS] = {
	[UNWIND_SP] = { 2 * WORD, UNWIND_FP },
	[UNWIND_FP] = { 0, UNWIND_FP, true },
	[UNWIND_BASE] = { 0, BASE_UNKNOWN },
	[UNWIND_LINK] = { WORD, UNWIND_FP, true },
};

struct unwinder {
	const struct arch *arch;
	struct unwind_rule rules[CACHED_RULES];
};

struct unwinder *unwinder_new(const struct arch *arch)
{
	struct unwinder *unwinder = calloc(1, sizeof(*unwinder));

	if (unwinder)
		unwinder->arch = arch;
	return unwinder;
}

void unwinder_free(struct unwinder *unwinder)
{
	free(unwinder);
}

uint64_t unwind_register_mask(const struct arch *arch)
{
	uint64_t mask = 0;

	for (enum unwind_reg reg = 0; reg < UNWIND_REGS; reg++)
		mask |= UINT64_C(1) << arch->perf_numbers[reg];
	return mask;
}

struct unwind_state unwind_state_of(const struct arch *arch, const uint64_t *sampled,
				    const char *stack, size_t stack_size)
{
	struct unwind_state state = { .stack = stack, .stack_size = stack_size };
	uint64_t mask = unwind_register_mask(arch);

	for (enum unwind_reg reg = 0; reg < UNWIND_REGS; reg++) {
		uint64_t before = mask & ((UINT64_C(1) << arch->perf_numbers[reg]) - 1);

		state.registers[reg] = sampled[__builtin_popcountll(before)];
	}
	state.stack_address = state.registers[UNWIND_SP];
	return state;
}

bool unwind_state_read(const struct unwind_state *state, uint64_t address, uint64_t *word)
{
	uint64_t offset = address - state->stack_address;

	if (offset > state->stack_size || state->stack_size - offset < sizeof(*word))
		return false;
	memcpy(word, state->stack + offset, sizeof(*word));
	return true;
}

bool unwind_state_return(const struct arch *arch, struct unwind_state *state)
{
	uint64_t *registers = state->registers;

	if (arch->pushed_by_call &&
	    !unwind_state_read(state, registers[UNWIND_SP], &registers[UNWIND_LINK]))
		return false;
	registers[UNWIND_PC] = registers[UNWIND_LINK] & arch->code_mask;
	registers[UNWIND_SP] += arch->pushed_by_call;
	state->after_call = true;
	return true;
}

/* Takes a location from DWARF's numbers to those of a sample's registers. */
static struct unwind_location renumber(const struct arch *arch, struct unwind_location location)
{
	uint8_t base = location.base == ROW_CFA ? BASE_CFA : BASE_UNKNOWN;

	for (enum unwind_reg reg = 0; reg < UNWIND_RESTORED_REGS; reg++) {
		if (arch->dwarf_numbers[reg] == location.base)
			base = reg;
	}
	location.base = base;
	return location;
}

static enum rule_kind reduce_row(const struct arch *arch, Dwarf_Frame *frame,
				 struct unwind_location *locations)
{
	bool signal;

	if (dwarf_frame_info(frame, NULL, NULL, &signal) < 0)
		return RULE_MISSING;
	locations[UNWIND_SP] = renumber(arch, unwind_row_cfa(frame));
	for (enum unwind_reg reg = UNWIND_FP; reg < UNWIND_RESTORED_REGS; reg++) {
		struct unwind_location location =
			unwind_row_register(frame, arch->dwarf_numbers[reg]);

		if (reg == UNWIND_LINK && location.base == ROW_UNDEFINED)
			return RULE_OUTERMOST;
		if (unwind_is_untouched(location))
			location.base = arch->dwarf_numbers[reg];
		locations[reg] = renumber(arch, location);
	}
	if (locations[UNWIND_SP].base >= BASE_CFA || locations[UNWIND_LINK].base == BASE_UNKNOWN)
		return RULE_MISSING;
	return signal ? RULE_SIGNAL : RULE_CALL;
}

static const struct unwind_rule *find_rule(struct unwinder *unwinder,
					   const struct mappings *mappings, uint64_t generation,
					   uint64_t address)
{
	struct unwind_rule *rule =
		&unwinder->rules[hash_number(address + generation) % CACHED_RULES];
	struct mapped_code code;
	struct elf_file *file;
	Dwarf_Frame *frame;

	if (rule->address == address && rule->generation == generation)
		return rule;
	*rule = (struct unwind_rule){ address, generation };
	file = mappings_code(mappings, address, &code) ? code.file : NULL;
	frame = file ? elf_file_frame(file, address - code.bias) : NULL;
	/* makecontext() ends a stack with the start of a function, where we must not guess. */
	if (frame) {
		rule->kind = reduce_row(unwinder->arch, frame, rule->locations);
	} else if (mappings_contain(mappings, address) &&
		   !(file && elf_file_row_end(file, address + 1 - code.bias))) {
		rule->kind = RULE_FRAME_POINTER;
		memcpy(rule->locations, by_frame_pointer, sizeof(by_frame_pointer));
	}
	free(frame);
	return rule;
}

static bool evaluate(const struct unwind_state *state, const uint64_t *bases,
		     const struct unwind_location *location, uint64_t *value)
{
	*value = bases[location->base] + (uint64_t)(int64_t)location->offset;
	return !location->stored || unwind_state_read(state, *value, value);
}

/* Returns false if the copy does not reach. A register that cannot be restored becomes 0. */
static bool apply(const struct unwind_state *state, const struct unwind_rule *rule,
		  uint64_t *registers)
{
	uint64_t bases[BASE_UNKNOWN + 1] = { 0 };

	memcpy(bases, registers, UNWIND_RESTORED_REGS * sizeof(*bases));
	if (!evaluate(state, bases, &rule->locations[UNWIND_SP], &registers[UNWIND_SP]))
		return false;
	bases[BASE_CFA] = registers[UNWIND_SP];
	for (enum unwind_reg reg = UNWIND_FP; reg < UNWIND_LINK; reg++) {
		if (!evaluate(state, bases, &rule->locations[reg], &registers[reg]))
			registers[reg] = 0;
	}
	return evaluate(state, bases, &rule->locations[UNWIND_LINK], &registers[UNWIND_LINK]);
}

void unwinder_walk(struct unwinder *unwinder, const struct mappings *mappings,
		   const struct unwind_state *state, struct unwound *result)
{
	uint64_t generation = mappings_generation(mappings), registers[UNWIND_RESTORED_REGS];
	uint64_t address = state->registers[UNWIND_PC];
	bool after_call = state->after_call;

	memcpy(registers, state->registers, sizeof(registers));
	result->depth = result->handler_depth = 0;
	result->finished = result->ran_out = false;
	while (result->depth < UNWIND_MAX_DEPTH) {
		const struct unwind_rule *rule =
			find_rule(unwinder, mappings, generation, address - after_call);
		bool guessed = rule->kind == RULE_FRAME_POINTER;
		uint64_t below = registers[UNWIND_SP];

		result->addresses[result->depth] = address;
		result->stack_pointers[result->depth++] = below;
		result->finished = rule->kind == RULE_OUTERMOST;
		if (rule->kind < RULE_FRAME_POINTER ||
		    (guessed && registers[UNWIND_FP] - below > MAX_GUESSED_FRAME))
			return;
		if (rule->kind == RULE_SIGNAL && !result->handler_depth)
			result->handler_depth = result->depth;
		result->ran_out = !apply(state, rule, registers);
		address = registers[UNWIND_LINK] & unwinder->arch->code_mask;
		/* A function that has made a call has a frame. */
		if (result->ran_out || !address ||
		    (guessed && !mappings_contain(mappings, address)) ||
		    (rule->kind == RULE_CALL && registers[UNWIND_SP] < below + after_call))
			return;
		after_call = rule->kind != RULE_SIGNAL;
	}
}
