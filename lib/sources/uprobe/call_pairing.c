// SPDX-License-Identifier: GPL-2.0
/*
 * Pairs each thread's entries with its returns, and makes events of the outermost calls.
 *
 * A call is known by its frame: the stack pointer that its caller will have again. So a return that
 * never comes, after a longjmp, an exception or a loss, cannot be mistaken for another. And a call
 * counts as nested only if its stack really leads through the outer one, with no signal handler in
 * between.
 *
 * Frees are never held back, nested or not: a free too many matches nothing.
 */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "size_class.h"
#include "uprobe_internal.h"
#include "util/base.h"
#include "util/units.h"

#define MAX_NESTED 8
#define MAX_FETCHED_STRING 4000 /* a longer one may have been cut */
/* An allocator's own frames take less stack than this. */
#define MAX_ALLOCATOR_DEPTH (32 * KIB)

/* glibc's chunks. The low bits of a header are flags. */
#define CHUNK_HEADER 8
#define CHUNK_ALIGNMENT 16
#define MIN_CHUNK 32

#ifndef MREMAP_DONTUNMAP
#define MREMAP_DONTUNMAP 4
#endif

struct call_under_way {
	const struct probe_site *site; /* NULL if there is none */
	uint64_t time, frame, return_address;
	uint8_t old_class; /* the size class of the block that it frees or resizes; or 0 */
	uint64_t arguments[1 + HEAP_ARGUMENTS]; /* numbered from 1; element 0 is always 0 */
};

struct caller {
	struct call_under_way calls[MAX_NESTED]; /* outermost first */
	size_t depth;
	/* An operator new is no allocator: it may run a new_handler. It claims one block. */
	struct call_under_way operator_new;
	struct thread_overhead overhead;
};

/* The sample being handled. */
struct probe_hit {
	struct uprobe *uprobe;
	const struct sample *sample;
	const struct thread *thread;
	struct caller *caller;
	struct unwind_state state; /* at a return: the state as the function's caller has it */
	uint8_t flags; /* the flags of its events */
	uint8_t size_class; /* the class of its allocation; or 0 */
	uint32_t string_size; /* the size of a returned string, if the kernel fetched it; or 0 */
};

static struct event event_of(const struct probe_hit *hit, enum event_kind kind,
			     const struct heap_function *function, uint64_t address, uint64_t size)
{
	bool maps = heap_function_maps(function);

	return (struct event){
		.time = hit->sample->time,
		.kind = kind,
		.flags = hit->flags,
		.cpu = hit->sample->cpu,
		.space = space_id(maps ? SPACE_MMAP : SPACE_HEAP, hit->thread->process->serial),
		.address = address,
		.size = maps ? roundup(size, (uint64_t)getpagesize()) : size,
		.pid = hit->sample->pid,
		.tid = hit->sample->tid,
	};
}

static uint8_t class_by_header(uint64_t header)
{
	uint64_t chunk = header & -(uint64_t)CHUNK_ALIGNMENT;

	return chunk ? size_class_of(chunk - CHUNK_HEADER) : 0;
}

/* Returns the class that a request gets from glibc; or 0 where that is of no use. */
static uint8_t class_by_request(const struct probe_hit *hit, const struct call_under_way *call,
				uint64_t size)
{
	if (!call->site->is_glibc || hit->uprobe->heap.options.command)
		return 0;
	return class_by_header(MAX(roundup(size + CHUNK_HEADER, CHUNK_ALIGNMENT), MIN_CHUNK));
}

/* A free is dated at the entry of its call, since the block may be reused before the return. */
static int release(const struct probe_hit *hit, const struct call_under_way *call, uint64_t address,
		   uint64_t size)
{
	struct event event = event_of(hit, EVENT_FREE, call->site->function, address, size);

	event.time = call->time;
	event.size_class = call->old_class;
	return address ? sink_take(hit->uprobe->sink, &event) : 0;
}

static int announce(const struct probe_hit *hit, const struct heap_function *function,
		    uint32_t first, uint64_t address, uint64_t size)
{
	struct event event = event_of(hit, EVENT_ALLOC, function, address, size);
	struct uprobe *uprobe = hit->uprobe;

	event.size_class = hit->size_class;
	event.comm = uprobe->heap.options.wants_comms ? hit->thread->comm : NULL;
	event.stack = stacks_find(uprobe, hit->thread->process->mappings, function, first);
	return event.stack ? sink_take(uprobe->sink, &event) : -ENOMEM;
}

static uint64_t old_block(const struct call_under_way *call)
{
	return call->arguments[call->site->function->old];
}

/* Returns UINT64_MAX if it overflows. */
static uint64_t size_asked(const struct call_under_way *call)
{
	return heap_function_size(call->site->function, call->arguments);
}

/* A pending return probe leaves the address of the kernel's trampoline, which is in no file. */
static bool returns_from(const struct probe_hit *hit, const struct call_under_way *call,
			 uint64_t address)
{
	struct mapped_code code;

	return address == call->return_address ||
	       (call->site->returns == RETURN_PROBED &&
		!mappings_code(hit->thread->process->mappings, address, &code));
}

static bool is_tail_call(const struct probe_hit *hit, const struct call_under_way *from,
			 const struct call_under_way *call)
{
	return from->frame == call->frame && from->site != call->site &&
	       returns_from(hit, from, call->return_address);
}

/* One form of operator new often calls another. */
static void enter_new(const struct probe_hit *hit, const struct call_under_way *call)
{
	struct call_under_way *outer = &hit->caller->operator_new;

	if (!outer->site || size_asked(outer) != size_asked(call) ||
	    (call->frame >= outer->frame && !is_tail_call(hit, outer, call)))
		*outer = *call;
}

/* Returns the index of the innermost call with this frame, plus one; or 0. */
static size_t depth_of_frame(const struct caller *caller, uint64_t frame)
{
	size_t depth = caller->depth;

	while (depth && caller->calls[depth - 1].frame != frame)
		depth--;
	return depth;
}

/* A call at a lower frame may be over, or interrupted by a handler on another stack. */
static void enter_allocator(const struct probe_hit *hit, const struct call_under_way *call)
{
	struct caller *caller = hit->caller;
	size_t same = depth_of_frame(caller, call->frame);

	if (same) {
		bool is_tail = is_tail_call(hit, &caller->calls[same - 1], call);

		caller->depth = is_tail ? same : same - 1;
		if (is_tail)
			return;
	}
	if (caller->depth == MAX_NESTED)
		memmove(caller->calls, caller->calls + 1, --caller->depth * sizeof(*call));
	caller->calls[caller->depth++] = *call;
}

static int take_entry(const struct probe_hit *hit, const struct probe_event *probe_event)
{
	struct uprobe *uprobe = hit->uprobe;
	struct raw_record raw = hit->sample->raw;
	const struct heap_function *function;
	struct entry_fields fields = { 0 };
	struct call_under_way call;

	if (raw.size <= probe_event->fields)
		return 0;
	memcpy(&fields, raw.bytes + probe_event->fields,
	       MIN(raw.size - probe_event->fields, sizeof(fields)));
	if (fields.site >= uprobe->site_count)
		return 0;
	call = (struct call_under_way){
		.site = uprobe->sites[fields.site],
		.time = hit->sample->time,
		.frame = fields.stack_pointer + uprobe->arch->pushed_by_call,
		.return_address = fields.return_address,
		.old_class = class_by_header(fields.chunk_header),
	};
	memcpy(call.arguments + 1, fields.arguments, sizeof(fields.arguments));
	overhead_add(&uprobe->overhead, &hit->caller->overhead,
		     call.site->entry.emulated ? TRAP_EMULATED : TRAP_STEPPED, call.time);

	function = call.site->function;
	if (heap_function_maps(function) && function->action != HEAP_MAPS &&
	    !uprobe->heap.options.wants_mmap)
		return 0;
	if (probe_site_hides_frees(call.site))
		return processes_take_bypass(uprobe, hit->thread->process, function, call.time);
	if (heap_function_releases(function))
		return release(hit, &call, old_block(&call), size_asked(&call));
	if (function->action == HEAP_NEWS)
		enter_new(hit, &call);
	else
		enter_allocator(hit, &call);
	return 0;
}

/*
 * Returns the index of the frame that a call will return to; or the depth, if the stack has none.
 */
static uint32_t find_frame(const struct probe_hit *hit, const struct call_under_way *call)
{
	const struct unwound *unwound = &hit->uprobe->unwound;
	uint32_t i = 0;

	while (i < unwound->depth && (unwound->stack_pointers[i] != call->frame ||
				      !returns_from(hit, call, unwound->addresses[i])))
		i++;
	return i;
}

static bool is_inside(const struct probe_hit *hit, const struct call_under_way *outer)
{
	const struct unwound *unwound = &hit->uprobe->unwound;
	uint64_t reached = unwound->stack_pointers[unwound->depth - 1];

	if (unwound->handler_depth)
		return find_frame(hit, outer) < unwound->handler_depth;
	return find_frame(hit, outer) < unwound->depth ||
	       (!unwound->finished && reached < outer->frame &&
		outer->frame - reached < MAX_ALLOCATOR_DEPTH);
}

/* The runtime asks for a byte in place of none, and rounds up to the alignment. */
static int allocate(const struct probe_hit *hit, const struct call_under_way *call, uint64_t block,
		    uint64_t size)
{
	struct call_under_way *operator_new = &hit->caller->operator_new;
	struct probe_hit sized = *hit;

	sized.size_class = class_by_request(hit, call, size);
	if (operator_new->site) {
		const struct heap_function *form = operator_new->site->function;
		uint64_t asked = size_asked(operator_new);
		uint32_t first = find_frame(hit, operator_new);

		if (first < hit->uprobe->unwound.depth &&
		    size - asked <= MAX(operator_new->arguments[form->alignment], 1)) {
			operator_new->site = NULL;
			return announce(&sized, form, first, block, asked);
		}
	}
	return announce(&sized, call->site->function, 0, block, size);
}

static bool read_target(const struct probe_hit *hit, uint64_t address, void *bytes, size_t size)
{
	return process_read((pid_t)hit->sample->pid, address, bytes, size);
}

/*
 * The kernel does not fetch a string that is wide or over 4 KB, so that one can only be read late.
 */
static int allocate_string(const struct probe_hit *hit, const struct call_under_way *call,
			   uint64_t block)
{
	size_t character = call->site->function->character;
	unsigned char piece[256];

	if (hit->string_size)
		return allocate(hit, call, block, hit->string_size);
	for (uint64_t at = block;;) {
		size_t size = sizeof(piece) - at % sizeof(piece);

		if (!read_target(hit, at, piece, size))
			break;
		for (size_t i = 0; i + character <= size; i += character) {
			if (!piece[i] && !piece[i + character - 1])
				return allocate(hit, call, block, at + i + character - block);
		}
		at += size;
	}
	hit->uprobe->unread++;
	return 0;
}

/* A destination off the stack can only be read now, some milliseconds late. */
static int finish_store(const struct probe_hit *hit, const struct call_under_way *call)
{
	uint64_t destination = call->arguments[1], block;
	uint64_t alignment = MAX(call->arguments[call->site->function->alignment], 1);
	char byte;

	if (!unwind_state_read(&hit->state, destination, &block) &&
	    (!read_target(hit, destination, &block, sizeof(block)) || block % alignment ||
	     !read_target(hit, block, &byte, 1))) {
		hit->uprobe->unread++;
		return 0;
	}
	if (!block)
		return 0;
	if (call->site->function->character)
		return allocate_string(hit, call, block);
	return allocate(hit, call, block, size_asked(call));
}

/* What a library maps for its heap or its threads is not the program's mapping. */
static bool is_called_by_allocator(const struct probe_hit *hit)
{
	uint64_t bias;
	const struct probe_plan *plan = files_at(hit->uprobe, hit->thread->process->mappings,
						 hit->state.registers[UNWIND_PC], &bias);

	return plan && plan->file.found.allocator && strstr(basename(plan->file.path), ".so");
}

static int remap(struct probe_hit hit, const struct call_under_way *call, uint64_t start,
		 uint64_t size)
{
	bool hidden = is_called_by_allocator(&hit);
	int err;

	hit.flags = hidden ? 0 : EVENT_REMAP;
	err = release(&hit, call, old_block(call), call->arguments[2]);
	return err || hidden ? err : announce(&hit, call->site->function, 0, start, size);
}

static int finish_mapping(const struct probe_hit *hit, const struct call_under_way *call,
			  uint64_t start)
{
	const struct heap_function *function = call->site->function;
	uint64_t flags = call->arguments[4], size = size_asked(call);
	bool moves = function->action == HEAP_REMAPS;
	int err = 0;

	if (start == (uintptr_t)MAP_FAILED)
		return 0;
	if (!moves && flags & MAP_ANONYMOUS)
		files_notice_mmap(hit->uprobe, hit->thread->process->mappings,
				  hit->state.registers[UNWIND_PC], size);
	if (!hit->uprobe->heap.options.wants_mmap)
		return 0;
	if (flags & (moves ? MREMAP_FIXED : MAP_FIXED))
		err = release(hit, call, start, size);
	if (moves && !err && !(flags & MREMAP_DONTUNMAP))
		return remap(*hit, call, start, size);
	if (err || !(moves || flags & MAP_ANONYMOUS) || is_called_by_allocator(hit))
		return err;
	return announce(hit, function, 0, start, size);
}

static int finish(const struct probe_hit *hit, const struct call_under_way *call)
{
	uint64_t result = hit->state.registers[UNWIND_RESULT], size = size_asked(call);

	switch (call->site->function->action) {
	case HEAP_STORES:
		return (int)result ? 0 : finish_store(hit, call);
	case HEAP_RESIZES:
		if (result < size)
			return 0;
		size += MIN(call->arguments[3], result - size);
		result = old_block(call);
		break;
	case HEAP_COPIES:
		if (!result || call->arguments[call->site->function->buffer])
			return 0;
		return allocate_string(hit, call, result);
	case HEAP_MAPS:
	case HEAP_REMAPS:
		return finish_mapping(hit, call, result);
	default:
		break;
	}
	if ((result || !size || call->site->function->always_frees) &&
	    release(hit, call, old_block(call), 0))
		return -ENOMEM;
	return result ? allocate(hit, call, result, size) : 0;
}

static void unwind(const struct probe_hit *hit)
{
	unwinder_walk(hit->uprobe->unwinder, hit->thread->process->mappings, &hit->state,
		      &hit->uprobe->unwound);
}

static int leave_new(const struct probe_hit *hit)
{
	struct call_under_way call = hit->caller->operator_new;
	uint64_t block = hit->state.registers[UNWIND_RESULT];

	if (!call.site || call.frame != hit->state.registers[UNWIND_SP] ||
	    call.return_address != hit->state.registers[UNWIND_PC])
		return 0;
	hit->caller->operator_new.site = NULL;
	unwind(hit);
	return block ? announce(hit, call.site->function, 0, block, size_asked(&call)) : 0;
}

static int leave(const struct probe_hit *hit, enum site_return how)
{
	struct caller *caller = hit->caller;
	size_t depth = depth_of_frame(caller, hit->state.registers[UNWIND_SP]);
	struct call_under_way call;

	if (!depth)
		return how == RETURN_BY_EXITS ? leave_new(hit) : 0;
	caller->depth = depth;
	call = caller->calls[depth - 1];
	if (call.site->returns != how)
		return 0;
	caller->depth--;
	unwind(hit);
	for (; caller->depth; caller->depth--) {
		if (is_inside(hit, &caller->calls[caller->depth - 1]))
			return 0;
		/* The outer call has been interrupted, and will go on. */
		if (hit->uprobe->unwound.handler_depth)
			break;
	}
	return finish(hit, &call);
}

static int take_return(struct probe_hit *hit, const struct probe_event *probe_event)
{
	const struct sample *sample = hit->sample;
	struct uprobe *uprobe = hit->uprobe;
	bool probed = probe_event->kind != PROBE_EVENT_EXITS;
	uint32_t place = 0; /* the string's size in the upper half, and its offset in the lower */

	if (!sample->registers)
		return 0;
	hit->state = unwind_state_of(uprobe->arch, sample->registers, sample->user_stack.bytes,
				     sample->user_stack.size);
	overhead_add(&uprobe->overhead, &hit->caller->overhead, probed ? TRAP_RETURN : TRAP_STEPPED,
		     sample->time);
	hit->state.after_call = true;
	if (probe_event->kind == PROBE_EVENT_STRINGS &&
	    sample->raw.size >= probe_event->fields + sizeof(place))
		memcpy(&place, sample->raw.bytes + probe_event->fields, sizeof(place));
	hit->string_size = place >> 16 < MAX_FETCHED_STRING ? place >> 16 : 0;
	if (probed)
		return leave(hit, RETURN_PROBED);
	return unwind_state_return(uprobe->arch, &hit->state) ? leave(hit, RETURN_BY_EXITS) : 0;
}

int calls_take(void *context, void *cookie, const struct sample *sample)
{
	const struct probe_event *probe_event = cookie;
	struct probe_hit hit = { context, sample };

	if (sample->duplicate)
		return 0;
	hit.thread = tasks_thread(hit.uprobe->tasks, sample->pid, sample->tid);
	hit.caller = hashmap_obtain(&hit.uprobe->callers, sample->tid, sizeof(*hit.caller));
	if (!hit.thread || !hit.caller)
		return -ENOMEM;
	if (processes_is_muted(hit.uprobe, hit.thread->process))
		return 0;
	hit.caller->overhead.tid = sample->tid;
	if (probe_event->kind <= PROBE_EVENT_ENTRIES)
		return take_entry(&hit, probe_event);
	return take_return(&hit, probe_event);
}

static uint64_t block_being_resized(const struct caller *caller)
{
	for (size_t i = 0; i < caller->depth; i++) {
		if (old_block(&caller->calls[i]))
			return old_block(&caller->calls[i]);
	}
	return 0;
}

bool calls_forget_all(struct uprobe *uprobe)
{
	struct caller *caller;
	bool resizing = false;

	HASHMAP_FOREACH(caller, &uprobe->callers) {
		resizing |= block_being_resized(caller) != 0;
		caller->depth = 0;
		caller->operator_new.site = NULL;
	}
	return resizing;
}

bool calls_is_resizing(struct source *source, uint32_t space UNUSED, pid_t tid, uint64_t *old)
{
	const struct caller *caller = hashmap_get(&uprobe_of(source)->callers, (uint32_t)tid);

	*old = caller ? block_being_resized(caller) : 0;
	return *old != 0;
}
