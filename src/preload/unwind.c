/*
 * The unwinder. A step is a look-up in a cache of rules and two loads.
 *
 * libunwind would bring its own _Unwind_* functions into the program, hold a pipe whose descriptors
 * the program may close and reuse, and take the loader's lock, which a fork can leave held. This
 * does none of that, and reads no page of stack without first asking the kernel.
 */
#include "unwind.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cfi.h"
#include "modules.h"
#include "util/base.h"
#include "util/hash.h"

#define CACHE_BITS 15
#define SMALLEST_PAGE_BITS 12
#define WORD ((intptr_t)sizeof(uintptr_t))
/* A frame pointer that leads further than this is taken to be something else. */
#define MAX_GUESSED_FRAME (64 << 10)

/* Threads overwrite entries freely. One that is torn, or from an older epoch, fails its check. */
static struct entry {
	_Atomic uint64_t check, rule;
} cache[1 << CACHE_BITS];
static _Atomic uint64_t epoch = 1;

/* For code without tables, such as a JIT compiler's. */
static const union rule by_frame_pointer = { {
	.cfa_offset = 2 * WORD,
	.cfa_from_fp = true,
	.pc_base = BASE_FP,
	.pc_offset = 1,
	.fp_base = BASE_FP,
} };

void unwind_forget(void)
{
	atomic_fetch_add(&epoch, UINT64_C(0x9e3779b97f4a7c15));
}

static uint64_t check_of(uintptr_t pc, uint64_t rule, uint64_t salt)
{
	return pc ^ hash_number(rule) ^ salt;
}

static __attribute__((noinline)) union rule learn(struct entry *entry, uintptr_t pc, uint64_t salt)
{
	struct loaded module;
	union rule rule;

	if (!module_find(pc - 1, &module))
		return by_frame_pointer;
	module_announce(&module);
	/* makecontext() plants a return address at the very start of a function. */
	if (!cfi_find(module.unwind_index, pc - 1, &rule))
		rule.word = cfi_find(module.unwind_index, pc, &rule) ? 0 : by_frame_pointer.word;
	atomic_store_explicit(&entry->rule, rule.word, memory_order_relaxed);
	atomic_store_explicit(&entry->check, check_of(pc, rule.word, salt), memory_order_release);
	return rule;
}

static inline union rule rule_at(uintptr_t pc, uint64_t salt)
{
	struct entry *entry = &cache[(pc ^ pc >> CACHE_BITS) % ARRAY_SIZE(cache)];
	uint64_t check = atomic_load_explicit(&entry->check, memory_order_acquire);
	union rule rule = { .word = atomic_load_explicit(&entry->rule, memory_order_relaxed) };

	return check == check_of(pc, rule.word, salt) ? rule : learn(entry, pc, salt);
}

/* The kernel reads the new mask before it rejects the operation, and changes nothing. */
static __attribute__((noinline)) bool is_readable(uintptr_t address)
{
	return syscall(SYS_rt_sigprocmask, -1, address, NULL, sizeof(uint64_t)) && errno == EINVAL;
}

static inline bool load(struct readable_pages *readable, uintptr_t address, uintptr_t *value)
{
	uintptr_t page = address >> SMALLEST_PAGE_BITS;
	uintptr_t *known = &readable->numbers[page % ARRAY_SIZE(readable->numbers)];

	if (address % WORD || !page || (*known != page && !is_readable(address)))
		return false;
	*known = page;
	*value = *(const uintptr_t *)address;
	return true;
}

static inline uintptr_t without_signature(uintptr_t pc)
{
#ifdef __aarch64__
	register uintptr_t link __asm__("x30") = pc;

	__asm__("hint 7" : "+r"(link)); /* xpaclri, or nothing on older processors */
	pc = link;
#endif
	return pc;
}

static inline uintptr_t base_value(enum base base, const struct registers *at, uintptr_t cfa)
{
	return base == BASE_CFA ? cfa : base == BASE_FP ? at->fp : at->sp;
}

static inline bool step(struct registers *at, union rule rule, struct readable_pages *readable)
{
	uintptr_t cfa = (rule.cfa_from_fp ? at->fp : at->sp) + (uintptr_t)(intptr_t)rule.cfa_offset;
	uintptr_t pc, fp = at->fp;

	if (!rule.pc_base || (rule.cfa_indirect && !load(readable, cfa, &cfa)))
		return false;
	/* Only a signal handler may run on another stack than its caller. */
	if (cfa <= at->sp && !rule.signal)
		return false;
	if (rule.word == by_frame_pointer.word && cfa - at->sp > MAX_GUESSED_FRAME)
		return false;
	if (!load(readable, base_value(rule.pc_base, at, cfa) + rule.pc_offset * WORD, &pc))
		return false;
	if (rule.fp_base &&
	    !load(readable, base_value(rule.fp_base, at, cfa) + rule.fp_offset * WORD, &fp))
		return false;
	/* Everyone looks up a return address less one, so an interrupted place gets one more. */
	*at = (struct registers){ without_signature(pc) + rule.signal, cfa, fp };
	return at->pc >> SMALLEST_PAGE_BITS;
}

size_t unwind(struct registers from, struct readable_pages *readable, uint64_t *addresses,
	      size_t room)
{
	uint64_t salt = atomic_load_explicit(&epoch, memory_order_relaxed);
	size_t depth = 0;

	for (size_t steps = 0; depth < room && steps < 2 * room; steps++) {
		/* This comes first, since it also makes the module known to the tracer. */
		union rule rule = rule_at(from.pc, salt);

		if (!module_holds(&own_module, from.pc))
			addresses[depth++] = from.pc;
		if (!step(&from, rule, readable))
			break;
	}
	return depth;
}
