// SPDX-License-Identifier: GPL-2.0
/*
 * Patches the entries of a frozen process.
 *
 * A thunk is written first, then the threads that stand in the entry are moved to its trampoline,
 * and then the jump is written. So the process can run on after any of these steps.
 */
#include <stdlib.h>
#include <string.h>

#include "inject_internal.h"
#include "util/array.h"
#include "util/base.h"

_Static_assert(sizeof(((struct inject_thunk *)0)->trampoline) == TRAMPOLINE_SIZE &&
		       THUNK_BLOCK_SIZE % INJECT_PAGE == 0,
	       "the agent's thunk holds a trampoline, and a block is whole pages");

static uint64_t entry_of(const struct pending_patch *patch)
{
	return patch->file->bias + patch->site->address;
}

static uint64_t jump_of(const struct pending_patch *patch)
{
	return entry_of(patch) + patch->site->patch.offset;
}

static bool has_own_new(const struct process_layout *layout)
{
	for (size_t i = 0; i < layout->file_count; i++) {
		if (allocator_has_own_operators(&layout->files[i].plan->file.found))
			return true;
	}
	return false;
}

static bool is_wanted(const struct injection *injection, const struct patch_site *site)
{
	const struct patch_plan *program = injection->layout.program;
	const struct engine_options *options = &injection->inject->reader.heap.options;

	if (site->function && heap_function_maps(site->function))
		return options->wants_mmap || (program && program->file.found.dormant_until);
	if (site->role == PATCHED_SIGALTSTACK)
		return options->wants_scan && !site->obstacle;
	return site->role != PATCHED_NEW_HANDLER || has_own_new(&injection->layout);
}

/* Returns the thunk that these bytes lead to, or 0 if they are no patch of ours. */
static uint64_t thunk_at(const struct injection *injection, uint64_t address, const uint8_t *bytes)
{
	uint64_t thunk = thunk_led_to(address, bytes), owner;

	for (size_t i = 0; i < injection->mapped_blocks; i++) {
		if (thunk - injection->layout.blocks.items[i] < THUNK_BLOCK_SIZE &&
		    !remote_read(injection->memory, thunk + offsetof(struct inject_thunk, entry),
				 &owner, sizeof(owner)))
			return owner == address ? thunk : 0;
	}
	return 0;
}

static int add_patch(struct injection *injection, struct pending_patch patch)
{
	const struct patch_site *site = patch.site;
	const char *obstacle = site->obstacle;
	uint8_t code[sizeof(site->patch.code)];
	size_t length = MAX(site->patch.length, site->patch.offset + PATCH_SIZE);

	if (!obstacle && patch.file->is_shared)
		obstacle = "is in memory that other processes share";
	if (!obstacle) {
		if (remote_read(injection->memory, entry_of(&patch), code, length))
			return -EFAULT;
		patch.thunk = thunk_at(injection, jump_of(&patch), code + site->patch.offset);
		patch.is_patched = patch.thunk != 0;
		if (!patch.is_patched && memcmp(code, site->patch.code, length) != 0)
			obstacle = "is already patched, by a probe, a debugger or another tool";
	}
	if (obstacle)
		return error_set(&injection->why, -ENOTSUP, "the entry of %s in %s %s", site->name,
				 patch.file->plan->file.path, obstacle);
	return ARRAY_PUSH(injection->patches, injection->patch_count, injection->patch_capacity,
			  patch);
}

static int list_patches(struct injection *injection)
{
	const struct process_layout *layout = &injection->layout;
	int err = 0;

	for (const struct code_mapping *file = layout->files;
	     file < layout->files + layout->file_count; file++) {
		for (size_t i = 0; i < file->plan->site_count && !err; i++) {
			struct pending_patch patch = { file, &file->plan->sites[i] };

			if (entry_of(&patch) - file->start < file->end - file->start &&
			    is_wanted(injection, patch.site))
				err = add_patch(injection, patch);
		}
	}
	return err;
}

/* An entry gets back the thunk that it had before, so that attaching again takes no more room. */
static int assign_in_block(struct injection *injection, size_t index, bool reuses)
{
	uint64_t block = injection->layout.blocks.items[index];
	struct inject_thunk *thunks = calloc(THUNKS_IN_BLOCK, sizeof(*thunks));
	int err = thunks ? 0 : -ENOMEM;

	if (!err && index < injection->mapped_blocks)
		err = remote_read(injection->memory, block, thunks, THUNK_BLOCK_SIZE);
	for (size_t i = 0; i < injection->patch_count && !err; i++) {
		struct pending_patch *patch = &injection->patches[i];
		uint64_t wanted = reuses ? jump_of(patch) : 0;

		if (patch->thunk || !layout_reaches(patch->file, block))
			continue;
		for (size_t j = 0; j < THUNKS_IN_BLOCK && !patch->thunk; j++) {
			if (thunks[j].entry != wanted)
				continue;
			thunks[j].entry = jump_of(patch);
			patch->thunk = block + j * sizeof(*thunks);
		}
	}
	free(thunks);
	return err;
}

static int assign_thunks(struct injection *injection)
{
	struct process_layout *layout = &injection->layout;
	int err = 0;

	for (int reuses = 1; reuses >= 0; reuses--) {
		for (size_t i = 0; i < injection->mapped_blocks && !err; i++)
			err = assign_in_block(injection, i, reuses);
	}
	for (size_t i = 0; i < injection->patch_count && !err; i++) {
		const struct pending_patch *patch = &injection->patches[i];

		if (patch->thunk)
			continue;
		err = layout_plan_block(layout, patch->file);
		if (!err)
			err = assign_in_block(injection, layout->blocks.count - 1, false);
		if (err == -ENOSPC)
			return error_set(&injection->why, err,
					 "it has no free address within a jump of %s",
					 patch->file->plan->file.path);
	}
	return err;
}

static uint64_t trampoline_of(const struct pending_patch *patch)
{
	return patch->thunk + offsetof(struct inject_thunk, trampoline);
}

int patches_prepare(struct injection *injection)
{
	struct trampoline trial;
	int err;

	injection->patch_count = 0;
	injection->mapped_blocks = injection->layout.blocks.count;
	err = list_patches(injection);
	if (err || patches_are_complete(injection))
		return err;
	err = assign_thunks(injection);
	for (size_t i = 0; i < injection->patch_count && !err; i++) {
		const struct pending_patch *patch = &injection->patches[i];

		if (!entry_patch_move(&patch->site->patch, entry_of(patch), trampoline_of(patch),
				      &trial))
			return error_set(&injection->why, -ENOTSUP,
					 "the entry of %s in %s cannot be moved far enough",
					 patch->site->name, patch->file->plan->file.path);
	}
	return err;
}

bool patches_are_complete(const struct injection *injection)
{
	for (size_t i = 0; i < injection->patch_count; i++) {
		if (!injection->patches[i].is_patched)
			return false;
	}
	return true;
}

/*
 * The allocators that we know call code that no compiler has seen. So their callers rely on no
 * scratch register, and the hook need not save any.
 */
static enum inject_hook choose_hook(const struct pending_patch *patch)
{
	const struct heap_function *function = patch->site->function;

	if (!function || patch->file->plan->file.found.is_unnamed || heap_function_maps(function) ||
	    (function->action == HEAP_NEWS &&
	     !strstr(basename(patch->file->plan->file.path), ".so")))
		return HOOK_SAVING_ALL;
	if (function->action == HEAP_NEWS)
		return HOOK_SAVING;
	if (heap_function_releases(function))
		return function->old == 1 ? HOOK_FREE : HOOK_ANY;
	return function->action == HEAP_ALLOCATES && function->size == 1 ? HOOK_MALLOC : HOOK_ANY;
}

/* Adds an instruction whose operand is `field` of the thunk, relative to the pc. */
static uint8_t *add_relative(uint8_t *at, const char *opcode, const void *field)
{
	int32_t distance;

	at = mempcpy(at, opcode, strlen(opcode));
	distance = (int32_t)((const uint8_t *)field - (at + sizeof(distance)));
	return mempcpy(at, &distance, sizeof(distance));
}

static void write_gate(struct inject_thunk *thunk, const struct entry_patch *patch,
		       enum inject_hook hook)
{
	uint8_t *at = mempcpy(thunk->gate, patch->undo, patch->undo_length);

	if (hook < HOOK_SAVING)
		at = add_relative(at, "\x4c\x8d\x0d", thunk); /* lea thunk(%rip), %r9 */
	else
		at = add_relative(at, "\xff\x35", &thunk->address); /* push address(%rip) */
	add_relative(at, "\xff\x25", &thunk->hook); /* jmp *hook(%rip) */
}

static uint64_t nothrow_of(const struct injection *injection, const struct pending_patch *patch)
{
	for (size_t i = 0; patch->site->nothrow && i < injection->patch_count; i++) {
		const struct pending_patch *other = &injection->patches[i];

		if (other->site == patch->site->nothrow && other->file->bias == patch->file->bias)
			return trampoline_of(other);
	}
	return 0;
}

static int write_thunk(struct injection *injection, const struct pending_patch *patch)
{
	const struct patch_site *site = patch->site;
	enum inject_hook hook = choose_hook(patch);
	uint64_t usable_size = site->usable_size;
	struct inject_thunk thunk = {
		.hook = injection->layout.agent + injection->inject->image.header.hooks[hook],
		.address = patch->thunk,
		.entry = jump_of(patch),
		.nothrow = nothrow_of(injection, patch),
		.usable_size = usable_size ? patch->file->bias + usable_size : 0,
		.role = (uint8_t)site->role,
		.function = (uint8_t)(site->function ? site->function - heap_functions : 0),
	};
	struct trampoline moved;
	int err;

	write_gate(&thunk, &site->patch, hook);
	memcpy(thunk.original, site->patch.code + site->patch.offset, PATCH_SIZE);
	if (site->patch.form == PATCH_AFTER_SHORT_JUMP)
		thunk.short_distance = site->patch.code[1];
	entry_patch_move(&site->patch, entry_of(patch), trampoline_of(patch), &moved);
	memcpy(thunk.trampoline, moved.code, TRAMPOLINE_SIZE);
	err = remote_write(injection->memory, patch->thunk, &thunk, sizeof(thunk));
	for (size_t i = 0; i < injection->points.count && !err; i++) {
		struct resume_point *point = &injection->points.items[i];
		uint64_t offset = point->pc - thunk.entry;

		if (offset < PATCH_SIZE && moved.offsets[offset])
			err = resume_point_move(point, injection->memory,
						trampoline_of(patch) + moved.offsets[offset]);
	}
	return err;
}

/* A short jump gets a distance of 0 in the same write, and so leads to the patch behind it. */
static int write_jump(const struct injection *injection, const struct pending_patch *patch)
{
	const struct entry_patch *plan = &patch->site->patch;
	size_t lead = plan->form == PATCH_AFTER_SHORT_JUMP;
	uint8_t bytes[1 + PATCH_SIZE] = { 0 };
	uint64_t target = patch->thunk;

	if (plan->form == PATCH_SLOT)
		target += offsetof(struct inject_thunk, address);
	entry_patch_bytes(plan, entry_of(patch), target, bytes + lead);
	return remote_write(injection->memory, jump_of(patch) - lead, bytes, lead + PATCH_SIZE);
}

int patches_apply(struct injection *injection)
{
	int err = 0;

	/* One thunk may call another's trampoline. */
	for (size_t i = 0; i < injection->patch_count && !err; i++) {
		if (!injection->patches[i].is_patched)
			err = write_thunk(injection, &injection->patches[i]);
	}
	for (size_t i = 0; i < injection->patch_count && !err; i++) {
		if (!injection->patches[i].is_patched)
			err = write_jump(injection, &injection->patches[i]);
	}
	return err;
}

int patches_list_passable(const struct injection *injection, struct injected_process *process)
{
	int err = 0;

	process->passable_count = 0;
	for (size_t i = 0; i < injection->patch_count && !err; i++) {
		const struct patch_site *site = injection->patches[i].site;
		struct passable_entry entry = { entry_of(&injection->patches[i]), site->name };

		if (site->patch.form != PATCH_AFTER_FIRST && site->function)
			err = ARRAY_PUSH(process->passable, process->passable_count,
					 process->passable_capacity, entry);
	}
	return err;
}

const char *patches_find_passed(const struct injected_process *process)
{
	for (size_t i = 0; i < process->passable_count; i++) {
		uint8_t opcode = 0;

		remote_read(process->memory, process->passable[i].address, &opcode, 1);
		if (opcode == OPCODE_BREAKPOINT)
			return process->passable[i].name;
	}
	return NULL;
}
