// SPDX-License-Identifier: GPL-2.0
/*
 * Interprets call frame instructions, and follows three things: the CFA, the return address and the
 * frame pointer. Compilers base a call site's frame on nothing else. Any other rule ends the stack
 * there.
 */
#include "eh_frame.h"
#include "util/search.h"

#include <dwarf.h>

#if defined(__x86_64__)
enum {
	REGISTER_FP = 6,
	REGISTER_SP = 7
};
#else
enum {
	REGISTER_FP = 29,
	REGISTER_SP = 31
};
#endif

#define WORD ((int64_t)sizeof(uintptr_t))
#define FORMAT_MASK 0x0f
#define BASE_MASK 0x70
#define OPERAND_MASK 0x3f
#define MAX_REMEMBERED 4

struct cfi_location {
	int32_t offset;
	uint8_t base;
	bool indirect;
	bool unknown;
};

struct cfi_row {
	struct cfi_location cfa, pc, fp;
};

/* Every byte of the tables is read through this. One that cannot be read counts as 0. */
struct table_reader {
	struct memory_window *window; /* NULL if the tables are read in place */
	bool failed;
};

struct machine {
	struct table_reader *in;
	const uint8_t *at;
	uintptr_t location;
	struct cfi_row row, initial, remembered[MAX_REMEMBERED];
	unsigned int remembered_count;

	/* These come from the CIE. */
	uint64_t code_factor, pc_register;
	int64_t data_factor;
	uint8_t address_format;
	bool has_augmentation, signal;
};

static uint8_t byte_at(struct table_reader *in, const uint8_t *at)
{
	if (!in->window)
		return *at;
	at = in->failed ? NULL : window_find(in->window, (uintptr_t)at);
	in->failed = !at;
	return at ? *at : 0;
}

/* Both processors are little-endian. */
static inline uint64_t read_unsigned(struct table_reader *in, const uint8_t **at, size_t size)
{
	uint64_t value = 0;

	for (size_t i = 0; i < size; i++)
		value |= (uint64_t)byte_at(in, (*at)++) << 8 * i;
	return value;
}

static uint64_t read_leb(struct table_reader *in, const uint8_t **at, bool is_signed)
{
	unsigned int shift = 0;
	uint64_t value = 0;
	uint8_t byte;

	do {
		byte = byte_at(in, (*at)++);
		value |= (uint64_t)(byte & 0x7f) << shift;
		shift += 7;
	} while (byte & 0x80 && shift < 64);
	return is_signed && shift < 64 && byte & 0x40 ? value | UINT64_MAX << shift : value;
}

static uint64_t read_uleb(struct table_reader *in, const uint8_t **at)
{
	return read_leb(in, at, false);
}

static int64_t read_sleb(struct table_reader *in, const uint8_t **at)
{
	return (int64_t)read_leb(in, at, true);
}

/* Returns the bare number: neither its sign nor its base is applied. */
static uint64_t read_encoded(struct table_reader *in, const uint8_t **at, uint8_t encoding)
{
	switch (encoding & FORMAT_MASK & ~DW_EH_PE_signed) {
	case DW_EH_PE_uleb128:
		return read_uleb(in, at);
	case DW_EH_PE_udata2:
		return read_unsigned(in, at, 2);
	case DW_EH_PE_udata4:
		return read_unsigned(in, at, 4);
	default:
		return read_unsigned(in, at, 8);
	}
}

static struct cfi_location place_at(enum base base, int64_t offset)
{
	return (struct cfi_location){ (int32_t)offset, base, .unknown = offset != (int32_t)offset };
}

static enum base base_of(uint64_t number)
{
	if (number == REGISTER_SP)
		return BASE_SP;
	return number == REGISTER_FP ? BASE_FP : BASE_NONE;
}

/*
 * Understands "register + offset", and a load from there. Signal frames and realigned stacks use
 * these.
 */
static struct cfi_location read_expression(struct table_reader *in, const uint8_t **cursor)
{
	uint64_t size = read_uleb(in, cursor);
	const uint8_t *at = *cursor, *end = at + size;
	enum base base = size ? base_of((uint64_t)byte_at(in, at++) - DW_OP_breg0) : BASE_NONE;
	struct cfi_location place = place_at(base, base ? read_sleb(in, &at) : 0);

	*cursor = end;
	place.indirect = at < end && byte_at(in, at) == DW_OP_deref;
	place.unknown |= !base || at + place.indirect != end;
	return place;
}

static void set_register(struct machine *machine, uint64_t number, struct cfi_location place)
{
	if (number == machine->pc_register)
		machine->row.pc = place;
	else if (number == REGISTER_FP)
		machine->row.fp = place;
}

static void save_register(struct machine *machine, uint64_t number, int64_t factored)
{
	set_register(machine, number, place_at(BASE_CFA, factored * machine->data_factor));
}

static void restore_register(struct machine *machine, uint64_t number)
{
	set_register(machine, number,
		     number == REGISTER_FP ? machine->initial.fp : machine->initial.pc);
}

static bool run_register_instruction(struct machine *machine, uint8_t code)
{
	const struct cfi_location unknown = { .unknown = true };
	struct table_reader *in = machine->in;
	const uint8_t **at = &machine->at;
	uint64_t number = read_uleb(in, at);

	switch (code) {
	case DW_CFA_offset_extended:
	case DW_CFA_offset_extended_sf:
		save_register(machine, number,
			      (int64_t)read_leb(in, at, code != DW_CFA_offset_extended));
		return true;
	case DW_CFA_restore_extended:
		restore_register(machine, number);
		return true;
	case DW_CFA_same_value:
		set_register(machine, number, (struct cfi_location){ 0 });
		return true;
	case DW_CFA_expression:
		set_register(machine, number, read_expression(in, at));
		return true;
	case DW_CFA_val_expression:
		read_expression(in, at);
		break;
	case DW_CFA_register:
	case DW_CFA_val_offset:
	case DW_CFA_val_offset_sf:
		read_uleb(in, at);
		break;
	case DW_CFA_undefined:
		break;
	default:
		return false;
	}
	set_register(machine, number, unknown);
	return true;
}

static bool run_instruction(struct machine *machine, uint8_t code)
{
	struct cfi_location *cfa = &machine->row.cfa;
	struct table_reader *in = machine->in;
	const uint8_t **at = &machine->at;
	enum base base;

	switch (code) {
	case DW_CFA_nop:
	case DW_CFA_GNU_window_save: /* arm64: the return address is signed, and always stripped */
		return true;
	case DW_CFA_GNU_args_size:
		read_uleb(in, at);
		return true;
	case DW_CFA_advance_loc1:
	case DW_CFA_advance_loc2:
	case DW_CFA_advance_loc4:
		machine->location += read_unsigned(in, at, 1U << (code - DW_CFA_advance_loc1)) *
				     machine->code_factor;
		return true;
	case DW_CFA_remember_state:
		if (machine->remembered_count == MAX_REMEMBERED)
			return false;
		machine->remembered[machine->remembered_count++] = machine->row;
		return true;
	case DW_CFA_restore_state:
		if (!machine->remembered_count)
			return false;
		machine->row = machine->remembered[--machine->remembered_count];
		return true;
	case DW_CFA_def_cfa:
		base = base_of(read_uleb(in, at));
		*cfa = place_at(base, (int64_t)read_uleb(in, at));
		return true;
	case DW_CFA_def_cfa_sf:
		base = base_of(read_uleb(in, at));
		*cfa = place_at(base, read_sleb(in, at) * machine->data_factor);
		return true;
	case DW_CFA_def_cfa_register:
		*cfa = place_at(base_of(read_uleb(in, at)), cfa->offset);
		return true;
	case DW_CFA_def_cfa_offset:
		*cfa = place_at(cfa->base, (int64_t)read_uleb(in, at));
		return true;
	case DW_CFA_def_cfa_offset_sf:
		*cfa = place_at(cfa->base, read_sleb(in, at) * machine->data_factor);
		return true;
	case DW_CFA_def_cfa_expression:
		*cfa = read_expression(in, at);
		return true;
	default:
		return run_register_instruction(machine, code);
	}
}

static bool run(struct machine *machine, const uint8_t *end, uintptr_t address)
{
	struct table_reader *in = machine->in;

	while (machine->at < end && machine->location <= address && !in->failed) {
		uint8_t code = byte_at(in, machine->at++), operand = code & OPERAND_MASK;

		if (code - operand == DW_CFA_advance_loc)
			machine->location += operand * machine->code_factor;
		else if (code - operand == DW_CFA_offset)
			save_register(machine, operand, (int64_t)read_uleb(in, &machine->at));
		else if (code - operand == DW_CFA_restore)
			restore_register(machine, operand);
		else if (!run_instruction(machine, code))
			return false;
	}
	return true;
}

static void read_augmentation(struct machine *machine, const uint8_t *letters, const uint8_t *at)
{
	struct table_reader *in = machine->in;

	for (uint8_t letter; (letter = byte_at(in, letters)); letters++) {
		if (letter == 'R') {
			machine->address_format = byte_at(in, at++);
		} else if (letter == 'P') {
			uint8_t encoding = byte_at(in, at++);

			read_encoded(in, &at, encoding);
		} else if (letter == 'L') {
			at++;
		} else if (letter == 'S') {
			machine->signal = true;
		}
	}
}

static bool run_cie(struct machine *machine, const uint8_t *at)
{
	struct table_reader *in = machine->in;
	uint64_t length = read_unsigned(in, &at, 4);
	const uint8_t *end = at + length, *letters = at + 5;
	uint8_t version = byte_at(in, at + 4), first_letter = byte_at(in, letters);

	if (length == UINT32_MAX || (first_letter && first_letter != 'z'))
		return false;
	for (at = letters; byte_at(in, at++);)
		;
	machine->code_factor = read_uleb(in, &at);
	machine->data_factor = read_sleb(in, &at);
	machine->pc_register = version == 1 ? byte_at(in, at++) : read_uleb(in, &at);
	machine->has_augmentation = first_letter;
	if (machine->has_augmentation) {
		length = read_uleb(in, &at);
		read_augmentation(machine, letters + 1, at);
		at += length;
	}
	machine->at = at;
	if (!run(machine, end, UINTPTR_MAX))
		return false;
	machine->initial = machine->row;
	return true;
}

static union frame_rule rule_of(const struct machine *machine)
{
	const struct cfi_row *row = &machine->row;
	union frame_rule rule = { .word = 0 };

	if (row->cfa.unknown || !row->cfa.base || row->pc.unknown || row->pc.indirect ||
	    row->fp.unknown || row->fp.indirect)
		return rule;
	rule.cfa_offset = row->cfa.offset;
	rule.pc_offset = row->pc.offset / WORD;
	rule.fp_offset = row->fp.offset / WORD;
	rule.cfa_from_fp = row->cfa.base == BASE_FP;
	rule.cfa_indirect = row->cfa.indirect;
	rule.pc_base = row->pc.base;
	rule.fp_base = row->fp.base;
	rule.signal = machine->signal;
	rule.usual = !rule.signal && !rule.cfa_indirect && rule.pc_base == BASE_CFA &&
		     rule.pc_offset < 0 &&
		     (!rule.fp_base || (rule.fp_base == BASE_CFA && rule.fp_offset < 0));
	if (rule.cfa_offset != row->cfa.offset || rule.pc_offset * WORD != row->pc.offset ||
	    rule.fp_offset * WORD != row->fp.offset)
		rule.word = 0;
	return rule;
}

/* An entry of the index has two such words: where a function starts, and where its FDE does. */
static const uint8_t *index_word(struct table_reader *in, const uint8_t *index,
				 const uint8_t *table, size_t number)
{
	const uint8_t *at = table + 4 * number;

	return index + (int32_t)read_unsigned(in, &at, 4);
}

/* Returns the FDE of the last function that starts at or before the address. */
static const uint8_t *search(struct table_reader *in, const uint8_t *index, uintptr_t address,
			     uintptr_t *start)
{
	const uint8_t *table = index + 4;
	size_t count, after;

	if (byte_at(in, index) != 1 || byte_at(in, index + 2) == DW_EH_PE_omit ||
	    byte_at(in, index + 3) != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
		return NULL;
	read_encoded(in, &table, byte_at(in, index + 1));
	count = read_encoded(in, &table, byte_at(in, index + 2));
	after = SEARCH_FIRST(i, count, (uintptr_t)index_word(in, index, table, 2 * i) > address);
	if (!after)
		return NULL;
	*start = (uintptr_t)index_word(in, index, table, 2 * after - 2);
	return index_word(in, index, table, 2 * after - 1);
}

static uintptr_t read_address(struct table_reader *in, const uint8_t **at, uint8_t encoding)
{
	const uint8_t *place = *at;
	uintptr_t value = read_encoded(in, at, encoding);

	if ((encoding & FORMAT_MASK) == DW_EH_PE_sdata4)
		value = (uintptr_t)(int32_t)value;
	return (encoding & BASE_MASK) == DW_EH_PE_pcrel ? (uintptr_t)place + value : value;
}

/* Returns the FDE that covers the address. This is slow, but its result is cached. */
static const uint8_t *search_all(struct table_reader *in, const struct loaded *module,
				 uintptr_t address, uintptr_t *start)
{
	const uint8_t *entry = module->eh_frame, *end = entry + module->eh_frame_size,
		      *known = NULL;
	struct machine machine;

	while (end - entry > 8) {
		const uint8_t *at = entry;
		uint64_t length = read_unsigned(in, &at, 4), back = read_unsigned(in, &at, 4);
		const uint8_t *cie = entry + 4 - back;

		if (!length || length > (size_t)(end - entry) - 4 ||
		    back > (size_t)(entry + 4 - (const uint8_t *)module->eh_frame))
			break;
		if (back && cie != known) {
			machine = (struct machine){ in };
			known = run_cie(&machine, cie) ? cie : NULL;
		}
		if (back && known) {
			*start = read_address(in, &at, machine.address_format);
			if (address - *start < read_encoded(in, &at, machine.address_format))
				return entry;
		}
		entry += 4 + length;
	}
	return NULL;
}

static bool find_rule(struct table_reader *in, const struct loaded *module, uintptr_t address,
		      union frame_rule *rule)
{
	struct machine machine = { in };
	const uint8_t *at, *end, *common;
	uintptr_t start;
	uint64_t length;

	at = module->unwind_index ? search(in, module->unwind_index, address, &start) :
				    search_all(in, module, address, &start);
	if (!at)
		return false;
	length = read_unsigned(in, &at, 4);
	end = at + length;
	common = at;
	common -= read_unsigned(in, &at, 4);
	if (length == UINT32_MAX || !run_cie(&machine, common))
		return false;
	read_encoded(in, &at, machine.address_format);
	if (address - start >= read_encoded(in, &at, machine.address_format))
		return false;
	length = machine.has_augmentation ? read_uleb(in, &at) : 0;
	machine.at = at + length;
	machine.location = start;
	*rule = run(&machine, end, address) ? rule_of(&machine) : (union frame_rule){ .word = 0 };
	return true;
}

bool eh_frame_find(const struct loaded *module, uintptr_t address, struct memory_window *window,
		   union frame_rule *rule)
{
	struct table_reader in = { window };

	return find_rule(&in, module, address, rule) && !in.failed;
}
