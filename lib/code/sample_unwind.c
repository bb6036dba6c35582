/*
 * libdw finds the row of an unwind table, which is slow. So each row is reduced to a few
 * offsets, and cached by its address.
 */
#include "sample_unwind.h"

#include <dwarf.h>
#include <stdlib.h>
#include <string.h>

#include "elf/code_file.h"
#include "util/base.h"
#include "util/hashmap.h"

#define CACHED_RULES (1 << 15)
#define WORD ((int32_t)sizeof(uint64_t))
/* A frame pointer that leads further than this is taken to be something else. */
#define MAX_GUESSED_FRAME (64 << 10)

/* Bases besides the registers. The CFA is the stack pointer of the caller. */
enum {
	BASE_CFA = UNWIND_RESTORED_REGS,
	BASE_UNKNOWN
};

/* A register plus an offset, or what is stored there. */
struct unwind_location {
	int32_t offset;
	uint8_t base;
	bool stored;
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
	struct hashmap files; /* by module */
	struct unwind_rule rules[CACHED_RULES];
};

struct unwinder *unwinder_new(const struct arch *arch)
{
	struct unwinder *unwinder = calloc(1, sizeof(*unwinder));

	if (unwinder)
		unwinder->arch = arch;
	return unwinder;
}

static void free_file(void *file)
{
	code_file_close(file);
	free(file);
}

void unwinder_free(struct unwinder *unwinder)
{
	if (unwinder)
		hashmap_clear(&unwinder->files, free_file);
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

static uint8_t unwind_reg_of(const struct arch *arch, uint64_t dwarf_number)
{
	for (enum unwind_reg reg = 0; reg < UNWIND_RESTORED_REGS; reg++) {
		if (arch->dwarf_numbers[reg] == dwarf_number)
			return reg;
	}
	return BASE_UNKNOWN;
}

/* `stored` is what the expression means if it does not say: a value, or the address of one. */
static struct unwind_location location_of(const struct arch *arch, const Dwarf_Op *ops,
					  size_t count, bool stored)
{
	struct unwind_location location = { 0, BASE_UNKNOWN, stored };
	int loads = stored;
	int64_t offset = 0;

	for (const Dwarf_Op *op = ops; op < ops + count; op++) {
		if (op->atom == DW_OP_call_frame_cfa) {
			location.base = BASE_CFA;
		} else if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31) {
			location.base = unwind_reg_of(arch, op->atom - DW_OP_breg0);
			offset = (int64_t)op->number;
		} else if (op->atom == DW_OP_bregx || op->atom == DW_OP_regx) {
			location.base = unwind_reg_of(arch, op->number);
			offset = op->atom == DW_OP_bregx ? (int64_t)op->number2 : 0;
			loads -= op->atom == DW_OP_regx;
		} else if (op->atom == DW_OP_plus_uconst && loads == stored) {
			offset = (int64_t)((uint64_t)offset + op->number);
		} else if (op->atom == DW_OP_deref || op->atom == DW_OP_stack_value) {
			loads += op->atom == DW_OP_deref ? 1 : -1;
		} else {
			return (struct unwind_location){ .base = BASE_UNKNOWN };
		}
	}
	location.offset = (int32_t)offset;
	location.stored = loads;
	if (location.offset != offset || location.stored != loads)
		location.base = BASE_UNKNOWN;
	return location;
}

static enum rule_kind reduce_row(const struct arch *arch, Dwarf_Frame *frame,
				 struct unwind_location *locations)
{
	Dwarf_Op room[3], *ops;
	size_t count;
	bool signal;

	if (dwarf_frame_info(frame, NULL, NULL, &signal) < 0 ||
	    dwarf_frame_cfa(frame, &ops, &count))
		return RULE_MISSING;
	locations[UNWIND_SP] = location_of(arch, ops, count, false);
	for (enum unwind_reg reg = UNWIND_FP; reg < UNWIND_RESTORED_REGS; reg++) {
		if (dwarf_frame_register(frame, arch->dwarf_numbers[reg], room, &ops, &count))
			return RULE_MISSING;
		if (reg == UNWIND_LINK && !count && ops)
			return RULE_OUTERMOST;
		/* libdw calls some registers undefined that a function has only left alone. */
		locations[reg] = count ? location_of(arch, ops, count, true) :
					 (struct unwind_location){ .base = reg };
	}
	if (locations[UNWIND_SP].base >= BASE_CFA || locations[UNWIND_LINK].base == BASE_UNKNOWN)
		return RULE_MISSING;
	return signal ? RULE_SIGNAL : RULE_CALL;
}

static struct code_file *file_of(struct unwinder *unwinder, const struct mapped_code *code)
{
	struct code_file *file = hashmap_get(&unwinder->files, (uintptr_t)code->module);

	if (!file) {
		file = calloc(1, sizeof(*file));
		if (!file || hashmap_put(&unwinder->files, (uintptr_t)code->module, file)) {
			free(file);
			return NULL;
		}
		code_file_open(file, code->fd, unwinder->arch);
	}
	return file->elf ? file : NULL;
}

/* makecontext() plants such a return address, at the end of a coroutine's stack. */
static bool starts_function(struct code_file *file, uint64_t address)
{
	Dwarf_Frame *frame = code_file_frame(file, address);
	bool found = frame != NULL;

	free(frame);
	return found;
}

static const struct unwind_rule *find_rule(struct unwinder *unwinder,
					   const struct mappings *mappings, uint64_t generation,
					   uint64_t address)
{
	struct unwind_rule *rule =
		&unwinder->rules[hash_number(address + generation) % CACHED_RULES];
	struct mapped_code code;
	struct code_file *file;
	Dwarf_Frame *frame;

	if (rule->address == address && rule->generation == generation)
		return rule;
	*rule = (struct unwind_rule){ address, generation };
	file = mappings_code(mappings, address, &code) ? file_of(unwinder, &code) : NULL;
	frame = file ? code_file_frame(file, address - code.bias) : NULL;
	if (frame) {
		rule->kind = reduce_row(unwinder->arch, frame, rule->locations);
	} else if (mappings_contain(mappings, address) &&
		   !(file && starts_function(file, address + 1 - code.bias))) {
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

/* False if the copy does not reach. A register that cannot be restored becomes 0. */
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
