// SPDX-License-Identifier: GPL-2.0
/*
 * Runs classic BPF on values that may be unknown. A jump that depends on one is followed both ways.
 * The program may come from a process that has yet to show it to the kernel, so it is not trusted.
 */
#include "seccomp_filter.h"

#include <linux/audit.h>
#include <linux/seccomp.h>

#ifdef __aarch64__
#define NATIVE_ARCH AUDIT_ARCH_AARCH64
#else
#define NATIVE_ARCH AUDIT_ARCH_X86_64
#endif

#define MAX_STEPS (1 << 20)
#define MAX_FORKS 24
/* Any value that does not fit in 32 bits would serve. */
#define UNKNOWN UINT64_MAX

struct bpf_path {
	size_t next;
	uint64_t a, x, memory[BPF_MEMWORDS];
};

struct bpf_run {
	const struct sock_fprog *filter;
	const struct filtered_call *call;
	struct bpf_path open[MAX_FORKS];
	size_t open_count;
};

/* Returns a word of struct seccomp_data, which is little-endian here. */
static uint64_t data_word(const struct bpf_run *run, uint32_t offset)
{
	uint32_t in_arguments = offset - (uint32_t)offsetof(struct seccomp_data, args);
	uint64_t argument;

	if (offset == offsetof(struct seccomp_data, nr))
		return (uint32_t)run->call->number;
	if (offset == offsetof(struct seccomp_data, arch))
		return NATIVE_ARCH;
	if (in_arguments >= sizeof(run->call->arguments) || offset % 4)
		return UNKNOWN;
	argument = run->call->arguments[in_arguments / 8];
	return argument == ANY_ARGUMENT ? UNKNOWN : (uint32_t)(argument >> offset % 8 * 8);
}

static uint64_t load(const struct bpf_run *run, const struct bpf_path *path,
		     const struct sock_filter *step)
{
	switch (BPF_MODE(step->code)) {
	case BPF_ABS:
		return data_word(run, step->k);
	case BPF_IMM:
		return step->k;
	case BPF_MEM:
		return path->memory[step->k % BPF_MEMWORDS];
	case BPF_LEN:
		return sizeof(struct seccomp_data);
	default:
		return UNKNOWN;
	}
}

static uint64_t calculate(uint16_t operation, uint64_t a, uint64_t b)
{
	if (operation == BPF_AND && (!a || !b))
		return 0;
	if (a == UNKNOWN || b == UNKNOWN)
		return UNKNOWN;
	switch (operation) {
	case BPF_ADD:
		return (uint32_t)(a + b);
	case BPF_SUB:
		return (uint32_t)(a - b);
	case BPF_MUL:
		return (uint32_t)(a * b);
	case BPF_DIV:
		return b ? a / b : UNKNOWN;
	case BPF_AND:
		return a & b;
	case BPF_OR:
		return a | b;
	case BPF_XOR:
		return a ^ b;
	case BPF_LSH:
		return b < 32 ? (uint32_t)(a << b) : UNKNOWN;
	case BPF_RSH:
		return b < 32 ? a >> b : UNKNOWN;
	case BPF_NEG:
		return (uint32_t)-a;
	default:
		return UNKNOWN;
	}
}

/* Returns false if there are too many paths to follow. */
static bool jump(struct bpf_run *run, struct bpf_path *path, const struct sock_filter *step,
		 uint64_t b)
{
	uint16_t test = BPF_OP(step->code);
	uint64_t a = path->a;

	if (test == BPF_JA) {
		path->next += step->k;
	} else if (a == UNKNOWN || b == UNKNOWN) {
		if (run->open_count == MAX_FORKS)
			return false;
		run->open[run->open_count] = *path;
		run->open[run->open_count++].next += step->jf;
		path->next += step->jt;
	} else {
		bool taken = (test == BPF_JEQ && a == b) || (test == BPF_JGT && a > b) ||
			     (test == BPF_JGE && a >= b) || (test == BPF_JSET && a & b);

		path->next += taken ? step->jt : step->jf;
	}
	return true;
}

static bool is_allowing(uint64_t result)
{
	uint64_t action = result & SECCOMP_RET_ACTION_FULL;

	return result != UNKNOWN && (action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG);
}

static bool follow(struct bpf_run *run, struct bpf_path path, size_t *steps)
{
	while (path.next < run->filter->len && ++*steps < MAX_STEPS) {
		const struct sock_filter *step = &run->filter->filter[path.next++];
		uint64_t operand = BPF_SRC(step->code) == BPF_X ? path.x : step->k;

		switch (BPF_CLASS(step->code)) {
		case BPF_LD:
			path.a = load(run, &path, step);
			break;
		case BPF_LDX:
			path.x = load(run, &path, step);
			break;
		case BPF_ST:
			path.memory[step->k % BPF_MEMWORDS] = path.a;
			break;
		case BPF_STX:
			path.memory[step->k % BPF_MEMWORDS] = path.x;
			break;
		case BPF_ALU:
			path.a = calculate(BPF_OP(step->code), path.a, operand);
			break;
		case BPF_JMP:
			if (!jump(run, &path, step, operand))
				return false;
			break;
		case BPF_RET:
			return is_allowing(BPF_RVAL(step->code) == BPF_A ? path.a : step->k);
		default:
			if (BPF_MISCOP(step->code) == BPF_TAX)
				path.x = path.a;
			else
				path.a = path.x;
		}
	}
	return false;
}

bool seccomp_filter_allows(const struct sock_fprog *filter, const struct filtered_call *call)
{
	struct bpf_run run = { filter, call, .open_count = 1 };
	size_t steps = 0;

	while (run.open_count) {
		if (!follow(&run, run.open[--run.open_count], &steps))
			return false;
	}
	return true;
}

const struct filtered_call *seccomp_filter_find_forbidden(const struct sock_fprog *filter,
							  const struct filtered_call *calls,
							  size_t count, uint32_t flags)
{
	for (size_t i = 0; i < count; i++) {
		if (!(calls[i].only_for & ~flags) && !seccomp_filter_allows(filter, &calls[i]))
			return &calls[i];
	}
	return NULL;
}
