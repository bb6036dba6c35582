// SPDX-License-Identifier: GPL-2.0
/* Describes arm64. An instruction that is in no row below goes on to the next, and is not plain. */
#include <elf.h>

#include "arch.h"

#define LINK_REGISTER 30
#define ZERO_OR_SP 31

enum effect {
	EFFECT_UNKNOWN,
	EFFECT_NONE,
	EFFECT_WRITES, /* the register in its lowest bits */
	EFFECT_COPIES,
};

/* The first row that matches counts. An offset is in words. */
static const struct encoding {
	uint32_t mask, value;
	enum flow flow;
	enum effect effect;
	bool emulated;
	uint8_t offset_shift, offset_bits;
} encodings[] = {
	{ 0xfc000000, 0x14000000, FLOW_JUMP, EFFECT_UNKNOWN, true, 0, 26 }, /* b */
	{ 0xfc000000, 0x94000000, FLOW_CALL, EFFECT_UNKNOWN, true, 0, 26 }, /* bl */
	{ 0xff000010, 0x54000000, FLOW_BRANCH, EFFECT_UNKNOWN, true, 5, 19 }, /* b.cond */
	{ 0xff000010, 0x54000010, FLOW_BRANCH, EFFECT_UNKNOWN, false, 5, 19 }, /* bc.cond */
	{ 0x7e000000, 0x34000000, FLOW_BRANCH, EFFECT_UNKNOWN, true, 5, 19 }, /* cbz */
	{ 0x7e000000, 0x36000000, FLOW_BRANCH, EFFECT_UNKNOWN, true, 5, 14 }, /* tbz */
	{ 0xffffffff, 0xd65f03c0, FLOW_RETURN, EFFECT_UNKNOWN, true }, /* ret */
	{ 0xfffffc1f, 0xd63f0000, FLOW_CALL, EFFECT_UNKNOWN, true }, /* blr */
	{ 0xfe000000, 0xd6000000, FLOW_COMPUTED }, /* br, and retaa, which takes no probe */
	{ 0xffe0001f, 0xd4200000, FLOW_TRAP }, /* brk */
	{ 0xffff0000, 0x00000000, FLOW_TRAP }, /* udf */
	{ 0xffffffff, 0xd503201f, FLOW_NEXT, EFFECT_NONE }, /* nop */
	{ 0xffffff3f, 0xd503241f, FLOW_NEXT, EFFECT_NONE }, /* bti */
	{ 0x1f000000, 0x10000000, FLOW_NEXT, EFFECT_WRITES, true }, /* adr, adrp */
	{ 0x3f80001f, 0x3100001f, FLOW_NEXT, EFFECT_NONE }, /* cmp with a number */
	{ 0x3f00001f, 0x2b00001f, FLOW_NEXT, EFFECT_NONE }, /* cmp */
	{ 0x7f80001f, 0x7200001f, FLOW_NEXT, EFFECT_NONE }, /* tst with a number */
	{ 0xffe0ffe0, 0xaa0003e0, FLOW_NEXT, EFFECT_COPIES }, /* mov */
	{ 0x1c000000, 0x10000000, FLOW_NEXT, EFFECT_WRITES }, /* arithmetic with a number */
	{ 0x1e000000, 0x0a000000, FLOW_NEXT, EFFECT_WRITES }, /* logic, add and sub */
	{ 0xbfc00000, 0xb9400000, FLOW_NEXT, EFFECT_WRITES }, /* ldr, with no write-back */
	{ 0xffffffe0, 0xd53bd040, FLOW_NEXT, EFFECT_WRITES }, /* mrs of the thread pointer */
	{ 0 },
};

static uint32_t word_at(const uint8_t *code)
{
	return code[0] | code[1] << 8 | code[2] << 16 | (uint32_t)code[3] << 24;
}

static uint64_t signed_field(uint32_t word, unsigned int shift, unsigned int bits)
{
	return (uint64_t)((int64_t)((uint64_t)word << (64 - shift - bits)) >> (64 - bits));
}

/* A stub of the PLT opens with "adrp x16, page; ldr x17, [x16, offset]". */
static bool decode_stub(uint32_t first, uint32_t second, uint64_t address,
			struct instruction *instruction)
{
	uint64_t pages = signed_field(first, 5, 19) << 2 | (first >> 29 & 3);

	if ((first & 0x9f00001f) != 0x90000010 || (second & 0xffc003ff) != 0xf9400211)
		return false;
	instruction->flow = FLOW_SLOT;
	instruction->target = ((address >> 12) + pages) * 4096 + (second >> 10 & 0xfff) * 8;
	return true;
}

static bool decode(const uint8_t *code, size_t size, uint64_t address,
		   struct instruction *instruction)
{
	const struct encoding *encoding = encodings;
	uint32_t word;

	if (size < 4 || address % 4)
		return false;
	word = word_at(code);
	*instruction = (struct instruction){ 4, .written = NO_REGISTER, .copied = NO_REGISTER };
	if (size >= 8 && decode_stub(word, word_at(code + 4), address, instruction))
		return true;
	while ((word & encoding->mask) != encoding->value)
		encoding++;
	instruction->flow = encoding->flow;
	instruction->emulated = encoding->emulated;
	if (encoding->offset_bits)
		instruction->target = address + 4 * signed_field(word, encoding->offset_shift,
								 encoding->offset_bits);
	instruction->plain = encoding->effect == EFFECT_NONE;
	if (encoding->effect >= EFFECT_WRITES && (word & 31) < LINK_REGISTER) {
		instruction->plain = true;
		instruction->written = (int8_t)(word & 31);
		if (encoding->effect == EFFECT_COPIES && (word >> 16 & 31) != ZERO_OR_SP)
			instruction->copied = (int8_t)(word >> 16 & 31);
	}
	return true;
}

const struct arch arch_arm64 = {
	.machine = EM_AARCH64,
	.decode = decode,
	.register_names = { "%x0",  "%x1",  "%x2",  "%x3",  "%x4",  "%x5",  "%x6",  "%x7",
			    "%x8",  "%x9",  "%x10", "%x11", "%x12", "%x13", "%x14", "%x15",
			    "%x16", "%x17", "%x18", "%x19", "%x20", "%x21", "%x22", "%x23",
			    "%x24", "%x25", "%x26", "%x27", "%x28", "%x29", "%x30", "%sp" },
	.stack_pointer = "%sp",
	.result = "%x0",
	.return_address = "%x30",
	.arguments = { 0, 1, 2, 3, 4, 5 },
	.perf_numbers = { [UNWIND_SP] = 31,
			  [UNWIND_FP] = 29,
			  [UNWIND_BASE] = 19,
			  [UNWIND_LINK] = 30,
			  [UNWIND_PC] = 32,
			  [UNWIND_RESULT] = 0 },
	.dwarf_numbers = { [UNWIND_SP] = 31,
			   [UNWIND_FP] = 29,
			   [UNWIND_BASE] = 19,
			   [UNWIND_LINK] = 30 },
	.callee_saved = 0x7ffU << 19,
	.first_saved_vector = 72,
	.saved_vectors = 8,
	.ptrace_words = { 0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15,
			  16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31 },
	.ptrace_pc = 32,
	.code_mask = (UINT64_C(1) << 48) - 1,
};
