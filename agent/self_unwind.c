// SPDX-License-Identifier: GPL-2.0
/*
 * The unwinder. A step is a look-up in a cache of rules and two loads, and a stack that has just
 * been seen is recognised with one load for each frame.
 *
 * libunwind would bring its own _Unwind_* functions into the program, hold a pipe whose descriptors
 * the program may close and reuse, and take the loader's lock, which a fork can leave held. This
 * does none of that, and safe_read.h keeps it from faulting on a stack that is not what it seems.
 */
#include "self_unwind.h"

#include <stdatomic.h>

#include "abi/preload_abi.h"
#include "eh_frame.h"
#include "loaded_objects.h"
#include "util/base.h"
#include "util/hash.h"

#define CACHE_BITS 15
#define WALK_WORDS 48
#define WALK_WAYS 4
#define WALK_SETS (ABI_STACK_SLOTS / WALK_WAYS)
#define WORD ((intptr_t)sizeof(uintptr_t))
/* A frame pointer that leads further than this is taken to be something else. */
#define MAX_GUESSED_FRAME (64 << 10)
/* An allocator's own frames take less stack than this. */
#define MAX_ALLOCATOR_FRAMES (32 << 10)

/* Threads overwrite entries freely. One that is torn, or from an older epoch, fails its check. */
static struct entry {
	_Atomic uint64_t check, rule; /* cache_rule() releases `check`; rule_at() acquires it */
} cache[1 << CACHE_BITS] AGENT_TABLE;
static _Atomic uint64_t epoch = 1;

/* A walk is decided by where it starts and by the words that it reads, so it can be repeated. */
struct stack_walk {
	struct frame_registers from;
	uint64_t epoch, context;
	uintptr_t safe_end; /* where the stack that it was made on ends */
	uint32_t count;
	uint16_t places[WALK_WORDS]; /* in words from the stack pointer */
	uintptr_t values[WALK_WORDS];
};

/* Each stack slot has one recent walk. The writer of a ring owns that ring's sets. */
static struct walk_set {
	unsigned int next;
	struct stack_walk ways[WALK_WAYS];
} walks[ABI_RINGS][WALK_SETS] AGENT_TABLE;

struct walker {
	struct frame_registers at;
	uint64_t epoch;
	const struct own_stack *own;
	uintptr_t safe_start, safe_end; /* what is read without a copy */
	const uintptr_t *fp_place; /* where at.fp came from; or NULL */
	bool may_be_astray; /* it has guessed a frame, or left the thread's own stack */
	struct memory_window window;
};

/* This rule is for code without tables, such as a JIT compiler's. */
static const union frame_rule by_frame_pointer = { {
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
	return pc ^ salt ^ rule * UINT64_C(0x9e3779b97f4a7c15);
}

static void walker_begin(struct walker *walker, const struct frame_registers *from,
			 struct own_stack *own, uint64_t now)
{
	walker->at = *from;
	walker->epoch = now;
	walker->own = own;
	walker->safe_start = from->sp;
	walker->safe_end = stack_safe_end(own, from->sp);
	walker->fp_place = NULL;
	walker->may_be_astray = !own_stack_holds(own, from->sp);
	walker->window.start = 0;
}

/* A library with a live frame stays loaded. A stale word may lead into one that is being closed. */
static struct memory_window *window_for_tables(struct walker *walker, const struct loaded *module)
{
	bool is_in_doubt = walker->may_be_astray || module->may_go_unnoticed;

	return is_in_doubt && memory_may_be_copied() ? &walker->window : NULL;
}

static union frame_rule read_rule(struct walker *walker, const struct loaded *module)
{
	struct memory_window *window = window_for_tables(walker, module);
	uintptr_t pc = walker->at.pc;
	union frame_rule rule;

	if (eh_frame_find(module, pc - 1, window, &rule))
		return rule;
	/* makecontext() plants a return address at the very start of a function. */
	return eh_frame_find(module, pc, window, &rule) ? (union frame_rule){ .word = 0 } :
							  by_frame_pointer;
}

static inline bool entry_has(struct entry *entry, const struct walker *walker,
			     union frame_rule *rule)
{
	uint64_t check = atomic_load_explicit(&entry->check, memory_order_acquire);

	rule->word = atomic_load_explicit(&entry->rule, memory_order_relaxed);
	return check == check_of(walker->at.pc, rule->word, walker->epoch);
}

static void entry_set(struct entry *entry, uint64_t rule, uint64_t check)
{
	atomic_store_explicit(&entry->rule, rule, memory_order_relaxed);
	atomic_store_explicit(&entry->check, check, memory_order_release);
}

/* A rule that is displaced moves to the neighbouring entry, so two hot ones can share a place. */
static __attribute__((noinline)) union frame_rule cache_rule(struct walker *walker, size_t index)
{
	struct entry *entry = &cache[index], *neighbour = &cache[index ^ 1];
	uintptr_t pc = walker->at.pc;
	struct loaded module;
	union frame_rule rule;

	if (entry_has(neighbour, walker, &rule))
		return rule;
	if (!module_find(pc - 1, &module))
		return pc >> MIN_PAGE_BITS ? by_frame_pointer : (union frame_rule){ .word = 0 };
	module_announce(&module, pc - 1);
	rule = read_rule(walker, &module);
	if (entry->check)
		entry_set(neighbour, entry->rule, entry->check);
	entry_set(entry, rule.word, check_of(pc, rule.word, walker->epoch));
	return rule;
}

static inline union frame_rule rule_at(struct walker *walker)
{
	size_t index = walker->at.pc % ARRAY_SIZE(cache);
	union frame_rule rule;

	return entry_has(&cache[index], walker, &rule) ? rule : cache_rule(walker, index);
}

static bool load(struct walker *walker, uintptr_t address, uintptr_t *value)
{
	const void *place = (const void *)address;

	if (address % WORD)
		return false;
	if (address < walker->safe_start || address >= walker->safe_end)
		place = window_find(&walker->window, address);
	if (place)
		*value = *(const uintptr_t *)place;
	return place != NULL;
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

/* The outermost frame may have a return address of 0. */
static inline bool is_shown(uintptr_t pc)
{
	return pc >> MIN_PAGE_BITS && !module_holds(&own_module, pc);
}

static inline uintptr_t base_value(enum base base, const struct frame_registers *at, uintptr_t cfa)
{
	if (base == BASE_CFA)
		return cfa;
	return base == BASE_FP ? at->fp : at->sp;
}

static __attribute__((noinline)) bool step(struct walker *walker, union frame_rule rule)
{
	struct frame_registers *at = &walker->at;
	uintptr_t cfa = (rule.cfa_from_fp ? at->fp : at->sp) + (uintptr_t)(intptr_t)rule.cfa_offset;
	uintptr_t pc, fp = at->fp;

	if (rule.cfa_indirect && !load(walker, cfa, &cfa))
		return false;
	/* Only a signal handler may run on another stack than its caller. */
	if (cfa <= at->sp && !rule.signal)
		return false;
	if (rule.word == by_frame_pointer.word && cfa - at->sp > MAX_GUESSED_FRAME)
		return false;
	if (!load(walker, base_value(rule.pc_base, at, cfa) + rule.pc_offset * WORD, &pc))
		return false;
	if (rule.fp_base &&
	    !load(walker, base_value(rule.fp_base, at, cfa) + rule.fp_offset * WORD, &fp))
		return false;
	/* Everyone looks up a return address less one, so an interrupted place gets one more. */
	*at = (struct frame_registers){ without_signature(pc) + rule.signal, cfa, fp };
	/* A handler on another stack, or a coroutine, may lead back to the thread's own. */
	if (own_stack_holds(walker->own, cfa)) {
		walker->safe_start = cfa;
		walker->safe_end = walker->own->top;
	} else {
		walker->may_be_astray = true;
	}
	walker->may_be_astray |= rule.word == by_frame_pointer.word;
	return true;
}

/* Notes a word that the walk has depended on. A walk that does not fit is not remembered. */
static inline void depend_on(struct stack_walk *walk, const uintptr_t *place)
{
	uintptr_t index = ((uintptr_t)place - walk->from.sp) / WORD;

	if (walk->count >= WALK_WORDS || index > UINT16_MAX) {
		walk->count = WALK_WORDS + 1;
		return;
	}
	walk->places[walk->count] = (uint16_t)index;
	walk->values[walk->count++] = *place;
}

/* Steps through the usual kind of frame, within stack that is known to be readable. */
static inline bool step_quickly(struct walker *walker, union frame_rule rule,
				struct stack_walk *walk)
{
	struct frame_registers *at = &walker->at;
	uintptr_t cfa = (rule.cfa_from_fp ? at->fp : at->sp) + (uintptr_t)(intptr_t)rule.cfa_offset;
	const uintptr_t *saved = (const uintptr_t *)cfa;

	if (!rule.usual || cfa > walker->safe_end || cfa <= at->sp || cfa % WORD ||
	    cfa + MIN(rule.pc_offset, rule.fp_offset) * WORD < MAX(at->sp, walker->safe_start))
		return false;
	/*
	 * Most functions use the frame pointer for something else, and the walk then does not
	 * depend on it.
	 */
	if (rule.cfa_from_fp && walker->fp_place)
		depend_on(walk, walker->fp_place);
	if (rule.fp_base) {
		walker->fp_place = saved + rule.fp_offset;
		at->fp = *walker->fp_place;
	}
	at->pc = without_signature(saved[rule.pc_offset]);
	at->sp = cfa;
	depend_on(walk, saved + rule.pc_offset);
	return true;
}

static __attribute__((noinline)) size_t walk_stack(struct stack_walk *walk, uint64_t now,
						   struct own_stack *own, uint64_t *addresses)
{
	struct walker walker;
	size_t depth = 0;

	walker_begin(&walker, &walk->from, own, now);
	walk->safe_end = walker.safe_end;
	for (size_t steps = 0; steps < 2 * ABI_MAX_DEPTH && depth < ABI_MAX_DEPTH; steps++) {
		/* This comes first, since it also makes the module known to the tracer. */
		union frame_rule rule = rule_at(&walker);

		if (is_shown(walker.at.pc))
			addresses[depth++] = walker.at.pc;
		if (step_quickly(&walker, rule, walk))
			continue;
		if (!rule.pc_base)
			break;
		walk->count = WALK_WORDS + 1;
		if (!step(&walker, rule))
			break;
	}
	window_erase(&walker.window);
	return depth;
}

/* Reads just what the walk read, and stops where it would have gone another way. */
static inline bool is_repeated(const struct stack_walk *walk)
{
	const uintptr_t *stack = (const uintptr_t *)walk->from.sp;

	for (size_t i = 0, count = walk->count; i < count; i++) {
		if (stack[walk->places[i]] != walk->values[i])
			return false;
	}
	return true;
}

static bool walk_to_frame(struct walker *walker, uintptr_t frame)
{
	const struct frame_registers *at = &walker->at;
	uintptr_t distance = frame - at->sp;

	while (at->sp <= frame) {
		union frame_rule rule = rule_at(walker);

		if (rule.signal)
			return false;
		if (at->fp == frame &&
		    (module_holds(&own_module, at->pc) || rule.word == by_frame_pointer.word))
			return true;
		if (!rule.pc_base || !step(walker, rule))
			return distance < MAX_ALLOCATOR_FRAMES;
	}
	return false;
}

bool unwind_reaches(const struct frame_registers *from, uintptr_t frame, struct own_stack *own)
{
	struct walker walker;
	bool reaches;

	walker_begin(&walker, from, own, atomic_load_explicit(&epoch, memory_order_relaxed));
	reaches = walk_to_frame(&walker, frame);
	window_erase(&walker.window);
	return reaches;
}

struct walked_stack unwind(const struct frame_registers *from, unsigned int ring, uint64_t context,
			   struct own_stack *own, uint64_t *addresses)
{
	uint64_t now = atomic_load_explicit(&epoch, memory_order_relaxed);
	size_t index = hash_number(from->sp ^ from->pc << 16) % WALK_SETS, way, depth;
	struct walk_set *set = &walks[ring][index];
	struct stack_walk *walk;

	for (way = 0; way < WALK_WAYS; way++) {
		walk = &set->ways[way];
		if (walk->from.sp == from->sp && walk->from.pc == from->pc &&
		    walk->from.fp == from->fp && walk->epoch == now && walk->context == context &&
		    walk->safe_end <= stack_safe_end(own, from->sp) && is_repeated(walk))
			return (struct walked_stack){ 0, (uint8_t)(index * WALK_WAYS + way), true };
	}
	way = set->next;
	walk = &set->ways[way];
	/* A signal handler may jump out of here. The walk then matches nothing. */
	walk->epoch = 0;
	atomic_signal_fence(memory_order_seq_cst);
	walk->from = *from;
	walk->context = context;
	walk->count = 0;
	depth = walk_stack(walk, now, own, addresses);
	return (struct walked_stack){ (uint16_t)depth, (uint8_t)(index * WALK_WAYS + way), false,
				      walk->count <= WALK_WORDS ? now : 0 };
}

void unwind_keep(unsigned int ring, struct walked_stack stack)
{
	struct walk_set *set = &walks[ring][stack.slot / WALK_WAYS];

	if (!stack.epoch)
		return;
	atomic_signal_fence(memory_order_seq_cst);
	set->ways[stack.slot % WALK_WAYS].epoch = stack.epoch;
	set->next = (stack.slot + 1U) % WALK_WAYS;
}
