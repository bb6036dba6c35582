// SPDX-License-Identifier: GPL-2.0
/*
 * Describes x86-64. The decoder finds the length and the flow of what compilers emit, and the
 * effects of the few instructions that open functions. Whatever it is unsure of is refused, or not
 * plain.
 */
#include <elf.h>
#include <string.h>

#include "arch.h"

#define MAX_INSTRUCTION 15
#define REX_W 8
#define REX_R 4
#define REX_X 2
#define REX_B 1
#define ESCAPED 0x100 /* added to an opcode for each step away from the first map */
#define VECTOR 0x400

enum {
	RAX,
	RCX,
	RDX,
	RBX,
	RSP,
	RBP,
	RSI,
	RDI,
	R8,
	R9
};

/*
 * What follows each opcode:
 *
 *	.  nothing	m  ModRM	b  8 bits	B  ModRM and 8 bits
 *	w  16 bits	v  16 to 64	z  16 or 32	Z  ModRM and 16 or 32
 *	t  ModRM, and an immediate if it is a test	x  refused
 */
static const char first_map[] = "mmmmbzxxmmmmbzxx"
				"mmmmbzxxmmmmbzxx"
				"mmmmbzxxmmmmbzxx"
				"mmmmbzxxmmmmbzxx"
				"xxxxxxxxxxxxxxxx"
				"................"
				"xxxmxxxxzZbBxxxx"
				"bbbbbbbbbbbbbbbb"
				"BZxBmmmmmmmmxmxx"
				"..........xx...."
				"xxxx....bz......"
				"bbbbbbbbvvvvvvvv"
				"BBw.xxBZx.xx.xxx"
				"mmmmxxxxmmmmmmmm"
				"bbbbxxxxzzxbxxxx"
				"xxxx..tt..xx..mm";

static const char second_map[] = "xmxxx.xxxxx.xmxx"
				 "mmmmmmmmmmmmmmmm"
				 "xxxxxxxxmmmmmmmm"
				 "x.xxxxxxxxxxxxxx"
				 "mmmmmmmmmmmmmmmm"
				 "mmmmmmmmmmmmmmmm"
				 "mmmmmmmmmmmmmmmm"
				 "BBBBmmm.xxxxmmmm"
				 "zzzzzzzzzzzzzzzz"
				 "mmmmmmmmmmmmmmmm"
				 "xx.mBmxxxxxmBmmm"
				 "mmxmxxmmmxBmmmmm"
				 "mmBmBBBm........"
				 "mmmmmmmmmmmmmmmm"
				 "mmmmmmmmmmmmmmmm"
				 "mmmmmmmmmmmmmmmx";

struct instruction_parts {
	const uint8_t *next;
	unsigned int prefixes, opcode, rex;
	bool narrow; /* operands have 16 bits */
	unsigned int group; /* the middle of ModRM, as a part of the opcode */
	int8_t reg, rm; /* the latter is NO_REGISTER for memory */
	int8_t base, index; /* of the memory operand; or NO_REGISTER */
	bool relative; /* the memory operand counts from the next instruction */
	const uint8_t *displacement_at;
	int64_t displacement, immediate;
};

static int64_t take_signed(struct instruction_parts *parts, unsigned int size)
{
	uint64_t value = 0;

	for (unsigned int i = 0; i < size; i++)
		value |= (uint64_t)*parts->next++ << 8 * i;
	return size ? (int64_t)(value << (64 - 8 * size)) >> (64 - 8 * size) : 0;
}

static char take_mapped_opcode(struct instruction_parts *parts, unsigned int map)
{
	const char letters[] = { 'x', second_map[*parts->next], 'm', 'B' };

	parts->opcode += map * ESCAPED + *parts->next++;
	return letters[map < sizeof(letters) ? map : 0];
}

/* Returns the letter of what follows. */
static char take_opcode(struct instruction_parts *parts)
{
	static const uint8_t prefixes[] = { 0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65,
					    0x66, 0x67, 0xf0, 0xf2, 0xf3 };
	unsigned int byte, map = 1;

	for (; memchr(prefixes, *parts->next, sizeof(prefixes)); parts->prefixes++) {
		if (parts->prefixes == MAX_INSTRUCTION)
			return 'x';
		parts->narrow |= *parts->next++ == 0x66;
	}
	if (*parts->next >> 4 == 4)
		parts->rex = *parts->next++;
	parts->narrow &= !(parts->rex & REX_W);
	byte = *parts->next++;
	switch (byte) {
	case 0xc5: /* VEX in two bytes */
		parts->opcode = VECTOR;
		parts->next++;
		break;
	case 0xc4: /* VEX in three bytes */
	case 0x62: /* EVEX */
		parts->opcode = VECTOR;
		map = *parts->next & (byte == 0xc4 ? 0x1f : 0x07);
		parts->next += byte == 0xc4 ? 2 : 3;
		break;
	case 0x0f:
		if (*parts->next == 0x38 || *parts->next == 0x3a)
			map = *parts->next++ == 0x38 ? 2 : 3;
		break;
	default:
		return first_map[parts->opcode = byte];
	}
	return take_mapped_opcode(parts, map);
}

static void take_modrm(struct instruction_parts *parts)
{
	unsigned int byte = *parts->next++, mode = byte >> 6, base = byte & 7;

	parts->group = byte >> 3 & 7;
	parts->reg = (int8_t)(parts->group + (parts->rex & REX_R ? 8 : 0));
	if (mode == 3) {
		parts->rm = (int8_t)(base + (parts->rex & REX_B ? 8 : 0));
		return;
	}
	parts->relative = !mode && base == RBP;
	if (base == RSP) {
		unsigned int index = (*parts->next >> 3 & 7) + (parts->rex & REX_X ? 8 : 0);

		parts->index = (int8_t)(index == RSP ? NO_REGISTER : (int)index);
		base = *parts->next++ & 7;
	}
	if (mode || base != RBP)
		parts->base = (int8_t)(base + (parts->rex & REX_B ? 8 : 0));
	parts->displacement_at = parts->next;
	if (mode || base == RBP)
		parts->displacement = take_signed(parts, mode == 1 ? 1 : 4);
}

static unsigned int immediate_size(const struct instruction_parts *parts, char letter)
{
	unsigned int full = parts->narrow ? 2 : 4;

	if (letter == 't' && parts->group <= 1)
		return parts->opcode & 1 ? full : 1;
	if (letter == 'v' && parts->rex & REX_W)
		return 8;
	if (strchr("zZv", letter))
		return full;
	return letter == 'w' ? 2 : strchr("bB", letter) != NULL;
}

static enum flow flow_of(const struct instruction_parts *parts)
{
	switch (parts->opcode) {
	case 0x70 ... 0x7f:
	case 0xe0 ... 0xe3:
	case ESCAPED + 0x80 ... ESCAPED + 0x8f:
		return FLOW_BRANCH;
	case 0xc7: /* xbegin */
		return parts->group == 7 ? FLOW_BRANCH : FLOW_NEXT;
	case 0xe9:
	case 0xeb:
		return FLOW_JUMP;
	case 0xe8:
		return FLOW_CALL;
	case 0xc3:
		return FLOW_RETURN;
	case 0xc2: /* a return that leaves the stack pointer elsewhere */
		return FLOW_COMPUTED;
	case 0xcc:
	case 0xf4:
	case ESCAPED + 0x0b:
		return FLOW_TRAP;
	case 0xff:
		if (parts->group == 4 || parts->group == 5)
			return parts->relative ? FLOW_SLOT : FLOW_COMPUTED;
		return parts->group == 2 || parts->group == 3 ? FLOW_CALL : FLOW_NEXT;
	default:
		return FLOW_NEXT;
	}
}

/* Every kernel emulates relative branches and calls, the short nop, and the push of a register. */
static bool is_emulated(const struct instruction_parts *parts)
{
	switch (parts->opcode) {
	case 0x50 ... 0x57:
		return !parts->prefixes && (!parts->rex || parts->rex == 0x40 + REX_B);
	case 0x70 ... 0x7f:
	case 0x90:
	case 0xe8:
	case 0xe9:
	case 0xeb:
	case ESCAPED + 0x80 ... ESCAPED + 0x8f:
		return !parts->prefixes && !parts->rex;
	default:
		return false;
	}
}

static bool writes_only_flags(const struct instruction_parts *parts)
{
	switch (parts->opcode) {
	case 0x38 ... 0x3d:
	case 0x84:
	case 0x85:
	case 0xa8:
	case 0xa9:
	case ESCAPED + 0x1f:
		return true;
	case 0x80 ... 0x83:
		return parts->group == 7;
	case 0xf6:
	case 0xf7:
		return parts->group == 0;
	case ESCAPED + 0x1e: /* endbr64 */
		return parts->group == 7 && parts->rm == RDX;
	default:
		return false;
	}
}

/* Returns the register of an instruction that writes one, wider than a byte, and nothing else. */
static int8_t register_written(const struct instruction_parts *parts)
{
	switch (parts->opcode) {
	case 0x00 ... 0x35:
		if (parts->opcode % 8 == 1)
			return parts->rm;
		if (parts->opcode % 8 == 3)
			return parts->reg;
		return parts->opcode % 8 == 5 ? RAX : NO_REGISTER;
	case 0x81:
	case 0x83:
	case 0x89:
	case 0xc1:
	case 0xc7:
	case 0xd1:
	case 0xd3:
		return parts->rm;
	case 0x63:
	case 0x8b:
	case 0x8d:
	case ESCAPED + 0x40 ... ESCAPED + 0x4f:
	case ESCAPED + 0xb6:
	case ESCAPED + 0xb7:
		return parts->reg;
	case 0xb8 ... 0xbf:
		return (int8_t)(parts->opcode % 8 + (parts->rex & REX_B ? 8 : 0));
	default:
		return NO_REGISTER;
	}
}

/* Describes a push, or the sum of a whole register and a constant. */
static void describe_addition(const struct instruction_parts *parts,
			      struct instruction *instruction)
{
	bool is_wide = parts->rex & REX_W && !parts->prefixes;

	if (parts->opcode >= 0x50 && parts->opcode <= 0x57 && !parts->prefixes) {
		instruction->written = RSP;
		instruction->added = -(int32_t)sizeof(uint64_t);
	} else if (is_wide && (parts->opcode == 0x81 || parts->opcode == 0x83) &&
		   parts->rm != NO_REGISTER && parts->immediate != INT32_MIN) {
		if (parts->group == 0 || parts->group == 5)
			instruction->added = (int32_t)parts->immediate * (parts->group ? -1 : 1);
	} else if (is_wide && parts->opcode == 0x8d && parts->base == parts->reg &&
		   parts->index == NO_REGISTER && parts->displacement != INT32_MIN) {
		instruction->added = (int32_t)parts->displacement;
	}
}

static void describe_repetition(const struct instruction_parts *parts,
				struct instruction *instruction)
{
	int8_t written = instruction->written;
	bool is_store = parts->rm == NO_REGISTER;

	switch (parts->opcode) {
	case 0x90:
		instruction->repeats = !(parts->rex & REX_B);
		break;
	case 0x31:
	case 0x33:
		instruction->repeats = parts->reg == parts->rm;
		break;
	case 0x89:
	case 0xc7:
		/* Another thread could see a store anywhere but on the stack. */
		instruction->repeats = !is_store || parts->base == RSP;
		instruction->extends = parts->opcode == 0x89 && parts->reg == parts->rm;
		break;
	case 0x63:
	case 0x8b:
	case 0x8d:
	case 0xb8 ... 0xbf:
	case ESCAPED + 0xb6:
	case ESCAPED + 0xb7:
		instruction->repeats = parts->base != written && parts->index != written;
		instruction->extends = parts->opcode < ESCAPED && parts->rm == written;
		instruction->keeps_flags = true;
		break;
	default:
		instruction->repeats = writes_only_flags(parts);
	}
}

static void describe(const struct instruction_parts *parts, uint64_t end,
		     struct instruction *instruction)
{
	enum flow flow = instruction->flow = flow_of(parts);

	if (flow == FLOW_BRANCH || flow == FLOW_JUMP || parts->opcode == 0xe8)
		instruction->target = end + (uint64_t)parts->immediate;
	else if (flow == FLOW_SLOT || (parts->opcode == 0x8d && parts->relative))
		instruction->target = end + (uint64_t)parts->displacement;
	instruction->emulated = is_emulated(parts);
	instruction->written =
		(int8_t)(writes_only_flags(parts) ? NO_REGISTER : register_written(parts));
	instruction->plain = writes_only_flags(parts) ||
			     (instruction->written != NO_REGISTER && instruction->written != RSP);
	if (parts->rex & REX_W && (parts->opcode == 0x89 || parts->opcode == 0x8b))
		instruction->copied = (int8_t)(parts->opcode == 0x89 ? parts->reg : parts->rm);
	describe_repetition(parts, instruction);
	describe_addition(parts, instruction);
}

static bool decode(const uint8_t *code, size_t size, uint64_t address,
		   struct instruction *instruction)
{
	uint8_t padded[3 * ARCH_MAX_CODE] = { 0 };
	struct instruction_parts parts = { .next = padded,
					   .reg = NO_REGISTER,
					   .rm = NO_REGISTER,
					   .base = NO_REGISTER,
					   .index = NO_REGISTER };
	size_t length;
	char letter;

	memcpy(padded, code, size < MAX_INSTRUCTION ? size : MAX_INSTRUCTION);
	letter = take_opcode(&parts);
	if (letter == 'x')
		return false;
	if (strchr("mBZt", letter))
		take_modrm(&parts);
	parts.immediate = take_signed(&parts, immediate_size(&parts, letter));
	length = (size_t)(parts.next - padded);
	if (length > size || length > MAX_INSTRUCTION)
		return false;
	*instruction = (struct instruction){ .length = (uint8_t)length, .copied = NO_REGISTER };
	instruction->relative_at = parts.relative ? (uint8_t)(parts.displacement_at - padded) : 0;
	describe(&parts, address + length, instruction);
	/* Intel and AMD disagree on the length of a narrow branch. */
	return !parts.narrow || instruction->flow == FLOW_NEXT;
}

const struct arch arch_x86_64 = {
	.machine = EM_X86_64,
	.decode = decode,
	.register_names = { "%ax", "%cx", "%dx", "%bx", "%sp", "%bp", "%si", "%di", "%r8", "%r9",
			    "%r10", "%r11", "%r12", "%r13", "%r14", "%r15" },
	.stack_pointer = "%sp",
	.result = "%ax",
	.return_address = "+0(%sp)",
	.arguments = { RDI, RSI, RDX, RCX, R8, R9 },
	.perf_numbers = { [UNWIND_SP] = 7,
			  [UNWIND_FP] = 6,
			  [UNWIND_BASE] = 1,
			  [UNWIND_LINK] = 8,
			  [UNWIND_PC] = 8,
			  [UNWIND_RESULT] = 0 },
	.dwarf_numbers = { [UNWIND_SP] = 7,
			   [UNWIND_FP] = 6,
			   [UNWIND_BASE] = 3,
			   [UNWIND_LINK] = 16 },
	.callee_saved = 1U << 3 | 1U << 6 | 0xfU << 12,
	.ptrace_words = { 10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16 },
	.ptrace_pc = 16,
	.pushed_by_call = 8,
	.code_mask = UINT64_MAX,
};
