// SPDX-License-Identifier: GPL-2.0
/* The decoders and the placing of probes, on code whose answer is known. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "code/entry_patch.h"
#include "code/probe_points.h"
#include "support/unit.h"

static struct instruction arm64(uint32_t first, uint32_t second)
{
	const uint32_t words[] = { first, second };
	struct instruction instruction;

	require(arch_arm64.decode((const uint8_t *)words, sizeof(words), 0x10000, &instruction));
	return instruction;
}

TEST(arm64_branches_have_their_targets_and_are_emulated)
{
	static const struct {
		uint32_t word;
		enum flow flow;
		uint64_t target;
	} cases[] = {
		{ 0xb4000080, FLOW_BRANCH, 0x10010 }, /* cbz x0 */
		{ 0x54ffffc1, FLOW_BRANCH, 0xfff8 }, /* b.ne */
		{ 0xb7f80040, FLOW_BRANCH, 0x10008 }, /* tbnz x0, 63 */
		{ 0x17ffffff, FLOW_JUMP, 0xfffc },    { 0x94000100, FLOW_CALL, 0x10400 },
		{ 0xd65f03c0, FLOW_RETURN, 0 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct instruction instruction = arm64(cases[i].word, 0);

		assert_int_equal(instruction.flow, cases[i].flow);
		assert_int_equal(instruction.target, cases[i].target);
		assert_true(instruction.emulated);
	}
	assert_int_equal(arm64(0xb0000010, 0xf9400a11).flow, FLOW_SLOT);
	assert_int_equal(arm64(0xb0000010, 0xf9400a11).target, 0x11010);
}

TEST(arm64_probes_never_move_past_the_stack_or_the_link_register)
{
	assert_false(arm64(0xa9bd7bfd, 0).plain); /* stp x29, x30, [sp, -48]! */
	assert_false(arm64(0xd10083ff, 0).plain); /* sub sp, sp, 32 */
	assert_false(arm64(0xd503233f, 0).plain); /* paciasp */
	assert_false(arm64(0xaa0003fe, 0).plain); /* mov x30, x0 */
	assert_false(arm64(0xf9000020, 0).plain); /* str x0, [x1] */
	assert_true(arm64(0xd503245f, 0).plain); /* bti c */
	assert_true(arm64(0xf140041f, 0).plain); /* cmp x0, 4096 */
	assert_int_equal(arm64(0xaa0003e1, 0).written, 1); /* mov x1, x0 */
	assert_int_equal(arm64(0xaa0003e1, 0).copied, 0);
}

TEST(random_bytes_never_decode_past_their_end)
{
	uint64_t seed = random_seed(0);

	for (int round = 0; round < 200000; round++) {
		size_t size = 1 + random_below(&seed, ARCH_MAX_CODE);
		uint8_t *code = malloc(size);
		struct instruction instruction;

		require(code);
		for (size_t i = 0; i < size; i++)
			code[i] = (uint8_t)random_next(&seed);
		if (arch_x86_64.decode(code, size, 0, &instruction))
			assert_in_range(instruction.length, 1, size);
		if (arch_arm64.decode(code, size, 0, &instruction))
			assert_in_range(instruction.length, 1, size);
		free(code);
	}
}

#ifdef __x86_64__

#define FUNCTION(name, body)                                                           \
	__asm__(".pushsection .text\n.p2align 4\n.type " name ", @function\n" name     \
		":\n.cfi_startproc\n" body "\n.cfi_endproc\n.size " name ", . - " name \
		"\n.popsection")

FUNCTION("tests_first", "endbr64; test %rdi, %rdi; je 1f; ret; 1: ret");
FUNCTION("compares_first", "cmp $4096, %rdi; ja 1f; 1: ret");
FUNCTION("copies_first", "mov %rdi, %r10; mov $1, %edi; jmp tests_first");
FUNCTION("loses_argument", "lea 8(%rdi), %rdi; push %rbx; pop %rbx; ret");
FUNCTION("loops_back", "xor %eax, %eax; 1: cmp %rdi, %rax; jne 1b; ret");
FUNCTION("moves_stack", "sub $8, %rsp; call tests_first; add $8, %rsp; ret");
FUNCTION("stores_first", "mov %rdi, (%rsi); jmp tests_first");
FUNCTION("switches", "test %rdi, %rdi; je 1f; jmp *%rsi; 1: ret");
FUNCTION("never_returns", "test %rdi, %rdi; je 1f; ret; 1: call moves_stack");
/* Each of these doubles its argument. Under -fno-plt, a linker makes "addr32 call" of a local one.
 */
FUNCTION("doubles", "lea (%rdi, %rdi), %rax; ret");
FUNCTION("calls", "push %rbx; call doubles; pop %rbx; ret");
FUNCTION("calls_relaxed", "push %rbx; .byte 0x67; call doubles; pop %rbx; ret");
FUNCTION("calls_bound", "push %rbx; .byte 0xf2; call doubles; pop %rbx; ret");
FUNCTION("calls_slot", "push %rbx; call *slot(%rip); pop %rbx; ret");
FUNCTION("jumps_slot", "jmp *slot(%rip)");
FUNCTION("branches", "test %rdi, %rdi; jne doubles; xor %eax, %eax; nop; ud2");
FUNCTION("calls_register", "push %rbx; call *%rsi; pop %rbx; nop; ret");
FUNCTION("enters_kernel", "xor %eax, %eax; xor %edi, %edi; nop; syscall; nop; ret");
FUNCTION("pushes", "push %r12; lea (%rdi, %rdi), %r12; mov %r12, %rax; pop %r12; ret");
FUNCTION("makes_room", "sub $200, %rsp; lea (%rdi, %rdi), %rax; add $200, %rsp; ret");
FUNCTION("adds", "add $9, %rdi; lea -18(%rdi, %rdi), %rax; ret");
FUNCTION("marked", "endbr64; jmp doubles");
FUNCTION("widens", "movslq %edi, %rdi; lea (%rdi, %rdi), %rax; ret");
FUNCTION("sums_others", "lea 21(%rsi, %rdx), %rsi; lea (%rdi, %rsi), %rax; ret");
FUNCTION("asks_kernel", "mov $39, %eax; syscall; lea (%rdi, %rdi), %rax; ret");
FUNCTION("jumps_far", "{disp32} jmp doubles");
FUNCTION("jumps_near", "jmp doubles_again");
FUNCTION("doubles_again", "test %rdi, %rdi; jz retries; lea (%rdi, %rdi), %rax; ret");
FUNCTION("retries", "mov $1, %edi; jmp doubles_again");
FUNCTION("shifts", "shl $1, %rdi; mov %rdi, %rax; nop; nop; ret");
__asm__(".pushsection .data\n.p2align 3\nslot: .quad doubles\n.popsection");
__asm__(".pushsection .text\n.byte 0xc3\n.popsection");

struct wanted {
	const char *name;
	struct code_function function;
};

static int match(void *context, const char *name, const struct code_function *function)
{
	struct wanted *wanted = context;

	wanted->function = *function;
	return !strcmp(name, wanted->name);
}

static struct code_function own_function(struct elf_file *file, const char *name)
{
	struct wanted wanted = { name };

	require(!elf_file_init(file, open("/proc/self/exe", O_RDONLY), &arch_x86_64));
	require(elf_file_visit_functions(file, NULL, NULL, -1, match, &wanted));
	return wanted.function;
}

TEST(a_probe_moves_only_where_the_bytes_prove_it_safe)
{
	static const struct {
		const char *name;
		uint64_t offset;
		const char *first_argument;
		size_t exits; /* 0 if they cannot all be found */
	} cases[] = {
		{ "compares_first", 7, "%di", 1 }, { "tests_first", 7, "%di", 2 },
		{ "copies_first", 8, "%r10", 2 },  { "loses_argument", 0, "%di", 1 },
		{ "loops_back", 0, "%di", 1 },	   { "moves_stack", 0, "%di", 1 },
		{ "stores_first", 0, "%di", 2 },   { "switches", 0, "%di", 0 },
		{ "never_returns", 3, "%di", 1 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct elf_file file;
		struct code_function function = own_function(&file, cases[i].name);
		struct probe_point entry = probe_points_find_entry(&file, &function, 1);
		struct probe_points exits;

		assert_int_equal(entry.address - function.address, cases[i].offset);
		assert_int_equal(entry.emulated, cases[i].offset != 0);
		assert_string_equal(arch_x86_64.register_names[entry.arguments[0]],
				    cases[i].first_argument);
		assert_int_equal(probe_points_find_exits(&file, &function, &exits) ? exits.count :
										     0,
				 cases[i].exits);
		elf_file_release(&file);
		close(file.fd);
	}
}

long doubles(long number);

#define PAGE 4096
#define SEEN 512
#define GATE_SLOT 520

static uint8_t page[PAGE] __attribute__((aligned(PAGE)));

static void write_code(uintptr_t address, const void *bytes, size_t size)
{
	int memory = open("/proc/self/mem", O_WRONLY);

	require(pwrite(memory, bytes, size, (off_t)address) == (ssize_t)size);
	close(memory);
}

/* The gate takes the first instruction back, notes the first argument, and runs the trampoline. */
static void make_gate(const struct entry_patch *patch, uintptr_t entry)
{
	uint8_t note[] = { 0x48, 0x89, 0x3d, 0, 0, 0, 0 }; /* mov %rdi, seen(%rip) */
	uint8_t *at = mempcpy(page, patch->undo, patch->undo_length), *gate = page;
	int32_t distance = (int32_t)(page + SEEN - (at + sizeof(note)));
	struct trampoline trampoline;

	memcpy(note + 3, &distance, sizeof(distance));
	at = mempcpy(at, note, sizeof(note));
	require(entry_patch_move(patch, entry, (uintptr_t)at, &trampoline));
	memcpy(at, trampoline.code, sizeof(trampoline.code));
	memset(page + SEEN, 0, sizeof(long));
	memcpy(page + GATE_SLOT, &gate, sizeof(gate));
}

/* Returns 0 if the entry cannot be patched; or else what the patched function makes of 21. */
static long run_patched(const char *name, uint64_t bias)
{
	struct elf_file file;
	struct code_function function = own_function(&file, name);
	uintptr_t entry = bias + function.address;
	struct entry_patch patch;
	const char *refusal = entry_patch_plan(&file, &function, 1, &patch);
	uint8_t bytes[PATCH_SIZE];
	long result;

	elf_file_release(&file);
	close(file.fd);
	if (refusal)
		return 0;
	make_gate(&patch, entry);
	require(entry_patch_bytes(&patch, entry,
				  (uintptr_t)page + (patch.form == PATCH_SLOT ? GATE_SLOT : 0),
				  bytes));
	write_code(entry + patch.offset, bytes, sizeof(bytes));
	if (patch.form == PATCH_AFTER_SHORT_JUMP)
		write_code(entry + 1, "", 1);
	/* This is what the kernel does when a uprobe on the entry is removed. */
	write_code(entry, patch.code, 1);
	result = ((long (*)(long, long, long))entry)(21, 0, 0);
	write_code(entry, patch.code, patch.offset + PATCH_SIZE);
	assert_memory_equal(page + SEEN, &(long){ 21 }, sizeof(long));
	return result;
}

TEST(a_patched_entry_does_what_it_did_and_outlives_a_uprobe)
{
	static const char *const movable[] = { "doubles",     "calls",	      "calls_relaxed",
					       "calls_bound", "calls_slot",   "jumps_slot",
					       "branches",    "pushes",	      "makes_room",
					       "adds",	      "marked",	      "widens",
					       "sums_others", "asks_kernel",  "jumps_far",
					       "jumps_near",  "doubles_again" };
	static const char *const fixed[] = { "calls_register", "enters_kernel", "shifts",
					     "loops_back" };
	struct elf_file file;
	uint64_t bias = (uintptr_t)doubles - own_function(&file, "doubles").address;

	elf_file_release(&file);
	close(file.fd);
	require(!mprotect(page, sizeof(page), PROT_READ | PROT_WRITE | PROT_EXEC));
	for (size_t i = 0; i < ARRAY_SIZE(movable); i++) {
		if (run_patched(movable[i], bias) != 42)
			fail_msg("%s", movable[i]);
	}
	for (size_t i = 0; i < ARRAY_SIZE(fixed); i++)
		assert_int_equal(run_patched(fixed[i], bias), 0);
}

/* Returns whether the decoder knew the instruction on this line of a listing. */
static bool agrees_with_listing(char *bytes, const char *text, uint64_t address)
{
	uint8_t code[ARCH_MAX_CODE + 1] = { 0 };
	const char *operand = text + strcspn(text, " ");
	struct instruction instruction;
	size_t length = 0;

	for (char *end; length < sizeof(code); bytes = end, length++) {
		code[length] = (uint8_t)strtoul(bytes, &end, 16);
		if (end == bytes)
			break;
	}
	if (!arch_x86_64.decode(code, ARCH_MAX_CODE, address, &instruction))
		return false;
	if (instruction.length != length ||
	    (instruction.flow == FLOW_RETURN) != !!strstr(text, "ret\n") ||
	    (*text == 'j' && !strchr(text, '*') &&
	     instruction.target != strtoull(operand, NULL, 16)))
		fail_msg("%" PRIx64 ": %s", address, text);
	return true;
}

TEST(objdump_agrees_on_every_instruction_of_the_c_library)
{
	FILE *listing =
		popen("objdump -dw --insn-width=15 -j .text $(cc -print-file-name=libc.so.6) | "
		      "sed 's/ *$//'",
		      "r");
	size_t known = 0, all = 0;
	char line[1024];

	require(listing);
	while (fgets(line, sizeof(line), listing)) {
		char *rest = line, *address = strsep(&rest, "\t"), *bytes = strsep(&rest, "\t");

		all += rest != NULL;
		known += rest && agrees_with_listing(bytes, rest, strtoull(address, NULL, 16));
	}
	assert_int_equal(pclose(listing), 0);
	assert_true(all > 100000 && known > all / 100 * 99);
}

#endif

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(arm64_branches_have_their_targets_and_are_emulated),
		cmocka_unit_test(arm64_probes_never_move_past_the_stack_or_the_link_register),
		cmocka_unit_test(random_bytes_never_decode_past_their_end),
#ifdef __x86_64__
		cmocka_unit_test(a_probe_moves_only_where_the_bytes_prove_it_safe),
		cmocka_unit_test(a_patched_entry_does_what_it_did_and_outlives_a_uprobe),
		cmocka_unit_test(objdump_agrees_on_every_instruction_of_the_c_library),
#endif
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
