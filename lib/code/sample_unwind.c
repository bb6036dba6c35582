/*
 * libdw finds the row of an unwind table, which is slow. So each row is boiled down to a few
 * offsets, and cached by its address.
 */
#include "sample_unwind.h"

#include <dwarf.h>
#include <stdlib.h>
#include <string.h>

#include "code_file.h"
#include "util/base.h"
#include "util/hashmap.h"

#define CACHED_RULES (1 << 15)

/* Besides the roles. The CFA is the stack pointer of the caller. */
enum {
	BASE_CFA = UNWOUND_ROLES,
	BASE_UNKNOWN
};

/* A register plus an offset, or what is stored there. */
struct place {
	int32_t offset;
	uint8_t base;
	bool stored;
};

enum rule_kind {
	RULE_MISSING,
	RULE_OUTERMOST,
	RULE_CALL,
	RULE_SIGNAL, /* the caller was interrupted, and made no call */
};

struct rule {
	uint64_t address, generation;
	struct place places[UNWOUND_ROLES]; /* of the caller's registers */
	enum rule_kind kind;
};

struct unwinder {
	const struct processor *processor;
	struct table files; /* by module */
	struct rule rules[CACHED_RULES];
};

struct unwinder *unwinder_new(const struct processor *processor)
{
	struct unwinder *unwinder = calloc(1, sizeof(*unwinder));

	if (unwinder)
		unwinder->processor = processor;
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
		table_clear(&unwinder->files, free_file);
	free(unwinder);
}

uint64_t unwind_register_mask(const struct processor *processor)
{
	uint64_t mask = 0;

	for (enum role role = 0; role < ROLES; role++)
		mask |= UINT64_C(1) << processor->perf_numbers[role];
	return mask;
}

struct unwind_state unwind_state_of(const struct processor *processor, const uint64_t *sampled,
				    const char *stack, size_t stack_size)
{
	struct unwind_state state = { .stack = stack, .stack_size = stack_size };
	uint64_t mask = unwind_register_mask(processor);

	for (enum role role = 0; role < ROLES; role++) {
		uint64_t before = mask & ((UINT64_C(1) << processor->perf_numbers[role]) - 1);

		state.registers[role] = sampled[__builtin_popcountll(before)];
	}
	state.stack_address = state.registers[ROLE_SP];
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

bool unwind_state_return(const struct processor *processor, struct unwind_state *state)
{
	uint64_t *registers = state->registers;

	if (processor->pushed_by_call &&
	    !unwind_state_read(state, registers[ROLE_SP], &registers[ROLE_LINK]))
		return false;
	registers[ROLE_PC] = registers[ROLE_LINK] & processor->code_mask;
	registers[ROLE_SP] += processor->pushed_by_call;
	state->after_call = true;
	return true;
}

static uint8_t role_of(const struct processor *processor, uint64_t dwarf_number)
{
	for (enum role role = 0; role < UNWOUND_ROLES; role++) {
		if (processor->dwarf_numbers[role] == dwarf_number)
			return role;
	}
	return BASE_UNKNOWN;
}

/* `stored` is what the expression means if it does not say: a value, or the address of one. */
static struct place place_of(const struct processor *processor, const Dwarf_Op *ops, size_t count,
			     bool stored)
{
	struct place place = { 0, BASE_UNKNOWN, stored };
	int loads = stored;
	int64_t offset = 0;

	for (const Dwarf_Op *op = ops; op < ops + count; op++) {
		if (op->atom == DW_OP_call_frame_cfa) {
			place.base = BASE_CFA;
		} else if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31) {
			place.base = role_of(processor, op->atom - DW_OP_breg0);
			offset = (int64_t)op->number;
		} else if (op->atom == DW_OP_bregx || op->atom == DW_OP_regx) {
			place.base = role_of(processor, op->number);
			offset = op->atom == DW_OP_bregx ? (int64_t)op->number2 : 0;
			loads -= op->atom == DW_OP_regx;
		} else if (op->atom == DW_OP_plus_uconst && loads == stored) {
			offset = (int64_t)((uint64_t)offset + op->number);
		} else if (op->atom == DW_OP_deref || op->atom == DW_OP_stack_value) {
			loads += op->atom == DW_OP_deref ? 1 : -1;
		} else {
			return (struct place){ .base = BASE_UNKNOWN };
		}
	}
	place.offset = (int32_t)offset;
	place.stored = loads;
	if (place.offset != offset || place.stored != loads)
		place.base = BASE_UNKNOWN;
	return place;
}

static enum rule_kind boil_down(const struct processor *processor, Dwarf_Frame *frame,
				struct place *places)
{
	Dwarf_Op room[3], *ops;
	size_t count;
	bool signal;

	if (dwarf_frame_info(frame, NULL, NULL, &signal) < 0 ||
	    dwarf_frame_cfa(frame, &ops, &count))
		return RULE_MISSING;
	places[ROLE_SP] = place_of(processor, ops, count, false);
	for (enum role role = ROLE_FP; role < UNWOUND_ROLES; role++) {
		if (dwarf_frame_register(frame, processor->dwarf_numbers[role], room, &ops, &count))
			return RULE_MISSING;
		if (role == ROLE_LINK && !count && ops)
			return RULE_OUTERMOST;
		/* libdw calls some registers undefined that a function has only left alone. */
		places[role] = count ? place_of(processor, ops, count, true) :
				       (struct place){ .base = role };
	}
	if (places[ROLE_SP].base >= BASE_CFA || places[ROLE_LINK].base == BASE_UNKNOWN)
		return RULE_MISSING;
	return signal ? RULE_SIGNAL : RULE_CALL;
}

static struct code_file *file_of(struct unwinder *unwinder, const struct mapped_code *code)
{
	struct code_file *file = table_get(&unwinder->files, (uintptr_t)code->module);

	if (!file) {
		file = calloc(1, sizeof(*file));
		if (!file || table_put(&unwinder->files, (uintptr_t)code->module, file)) {
			free(file);
			return NULL;
		}
		code_file_open(file, code->fd, unwinder->processor);
	}
	return file->elf ? file : NULL;
}

static const struct rule *find_rule(struct unwinder *unwinder, const struct mappings *mappings,
				    uint64_t generation, uint64_t address)
{
	struct rule *rule = &unwinder->rules[hash_number(address + generation) % CACHED_RULES];
	struct mapped_code code;
	struct code_file *file;
	Dwarf_Frame *frame;

	if (rule->address == address && rule->generation == generation)
		return rule;
	*rule = (struct rule){ address, generation };
	file = mappings_code(mappings, address, &code) ? file_of(unwinder, &code) : NULL;
	frame = file ? code_file_frame(file, address - code.bias) : NULL;
	if (frame)
		rule->kind = boil_down(unwinder->processor, frame, rule->places);
	free(frame);
	return rule;
}

static bool evaluate(const struct unwind_state *state, const uint64_t *bases,
		     const struct place *place, uint64_t *value)
{
	*value = bases[place->base] + (uint64_t)(int64_t)place->offset;
	return !place->stored || unwind_state_read(state, *value, value);
}

/* False if the copy does not reach. A register that cannot be restored becomes 0. */
static bool apply(const struct unwind_state *state, const struct rule *rule, uint64_t *registers)
{
	uint64_t bases[BASE_UNKNOWN + 1] = { 0 };

	memcpy(bases, registers, UNWOUND_ROLES * sizeof(*bases));
	if (!evaluate(state, bases, &rule->places[ROLE_SP], &registers[ROLE_SP]))
		return false;
	bases[BASE_CFA] = registers[ROLE_SP];
	for (enum role role = ROLE_FP; role < ROLE_LINK; role++) {
		if (!evaluate(state, bases, &rule->places[role], &registers[role]))
			registers[role] = 0;
	}
	return evaluate(state, bases, &rule->places[ROLE_LINK], &registers[ROLE_LINK]);
}

void unwinder_walk(struct unwinder *unwinder, const struct mappings *mappings,
		   const struct unwind_state *state, struct unwound *result)
{
	uint64_t generation = mappings_generation(mappings), registers[UNWOUND_ROLES];
	uint64_t address = state->registers[ROLE_PC];
	bool after_call = state->after_call;

	memcpy(registers, state->registers, sizeof(registers));
	result->depth = 0;
	result->finished = result->ran_out = false;
	while (result->depth < UNWIND_MAX_DEPTH) {
		const struct rule *rule =
			find_rule(unwinder, mappings, generation, address - after_call);
		uint64_t below = registers[ROLE_SP];

		result->addresses[result->depth] = address;
		result->stack_pointers[result->depth++] = below;
		result->finished = rule->kind == RULE_OUTERMOST;
		if (rule->kind < RULE_CALL)
			return;
		result->ran_out = !apply(state, rule, registers);
		address = registers[ROLE_LINK] & unwinder->processor->code_mask;
		/* A function that has made a call has a frame. */
		if (result->ran_out || !address ||
		    (rule->kind == RULE_CALL && registers[ROLE_SP] < below + after_call))
			return;
		after_call = rule->kind == RULE_CALL;
	}
}
