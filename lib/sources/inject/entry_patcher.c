/*
 * Patches the entries of a frozen process, and restores them.
 *
 * A thunk is written first, then the threads that stand in the entry are moved to its trampoline,
 * and then the jump is written. So the process can run on after any of these steps.
 */
#include <stdlib.h>
#include <string.h>

#include "inject_internal.h"
#include "util/array.h"
#include "util/base.h"
#include "util/str.h"

_Static_assert(sizeof(((struct inject_thunk *)0)->trampoline) == TRAMPOLINE_SIZE &&
		       THUNK_BLOCK_SIZE % INJECT_PAGE == 0,
	       "the agent's thunk holds a trampoline, and a block is whole pages");

static uint64_t entry_of(const struct pending_patch *patch)
{
	return patch->file->bias + patch->site->address;
}

static bool is_wanted(const struct injection *injection, const struct patch_site *site)
{
	const struct patch_plan *program = injection->layout.program;
	const struct ring_reader *reader = &injection->inject->reader;

	if (site->function && heap_function_maps(site->function))
		return reader->options.wants_mmap || (program && program->found.dormant_until);
	return site->role != PATCHED_EXIT || ring_reader_flags(reader) & ABI_WAITS_AT_EXIT;
}

/* The thunk that the entry jumps to, if that is one of ours; or 0. */
static uint64_t thunk_at(const struct injection *injection, uint64_t entry, const uint8_t *code)
{
	uint8_t jump[PATCH_SIZE];
	uint64_t target, owner;
	int32_t distance;

	memcpy(&distance, code + 1, sizeof(distance));
	target = entry + PATCH_SIZE + (uint64_t)(int64_t)distance;
	entry_patch_jump(entry, target, jump);
	for (size_t i = 0; *code == *jump && i < injection->mapped_blocks; i++) {
		if (target - injection->layout.blocks[i] < THUNK_BLOCK_SIZE &&
		    !remote_read(injection->memory, target + offsetof(struct inject_thunk, entry),
				 &owner, sizeof(owner)))
			return owner == entry ? target : 0;
	}
	return 0;
}

static int add_patch(struct injection *injection, struct pending_patch patch)
{
	const struct patch_site *site = patch.site;
	const char *obstacle = site->obstacle;
	uint8_t code[sizeof(site->patch.code)];
	size_t length = MAX(site->patch.length, PATCH_SIZE);

	if (!obstacle && patch.file->is_shared)
		obstacle = "is in memory that other processes share";
	if (!obstacle) {
		if (remote_read(injection->memory, entry_of(&patch), code, length))
			return -EFAULT;
		patch.thunk = thunk_at(injection, entry_of(&patch), code);
		patch.is_patched = patch.thunk != 0;
		if (!patch.is_patched && memcmp(code, site->patch.code, length) != 0)
			obstacle = "is already patched, by a probe, a debugger or another tool";
	}
	if (obstacle)
		return error_set(&injection->why, -ENOTSUP, "the entry of %s in %s %s", site->name,
				 patch.file->plan->path, obstacle);
	if (ARRAY_RESERVE(injection->patches, injection->patch_capacity,
			  injection->patch_count + 1))
		return -ENOMEM;
	injection->patches[injection->patch_count++] = patch;
	return 0;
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
	uint64_t block = injection->layout.blocks[index];
	struct inject_thunk *thunks = calloc(THUNKS_IN_BLOCK, sizeof(*thunks));
	int err = thunks ? 0 : -ENOMEM;

	if (!err && index < injection->mapped_blocks)
		err = remote_read(injection->memory, block, thunks, THUNK_BLOCK_SIZE);
	for (size_t i = 0; i < injection->patch_count && !err; i++) {
		struct pending_patch *patch = &injection->patches[i];
		uint64_t wanted = reuses ? entry_of(patch) : 0;

		if (patch->thunk || !layout_reaches(patch->file, block))
			continue;
		for (size_t j = 0; j < THUNKS_IN_BLOCK && !patch->thunk; j++) {
			if (thunks[j].entry != wanted)
				continue;
			thunks[j].entry = entry_of(patch);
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

		if (!patch->thunk)
			err = layout_plan_block(layout, patch->file) ?:
				      assign_in_block(injection, layout->block_count - 1, false);
		if (err == -ENOSPC)
			return error_set(&injection->why, err,
					 "it has no free address within a jump of %s",
					 patch->file->plan->path);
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
	injection->mapped_blocks = injection->layout.block_count;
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
					 patch->site->name, patch->file->plan->path);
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

/* The allocators that we know call code that no compiler has seen, so callers assume the worst. */
static enum inject_hook choose_hook(const struct pending_patch *patch)
{
	const struct heap_function *function = patch->site->function;

	if (!function || patch->file->plan->found.is_unnamed || heap_function_maps(function) ||
	    (function->action == HEAP_NEWS && !strstr(basename(patch->file->plan->path), ".so")))
		return HOOK_SAVING_ALL;
	if (function->action == HEAP_NEWS)
		return HOOK_SAVING;
	if (heap_function_releases(function))
		return function->old == 1 ? HOOK_FREE : HOOK_ANY;
	return function->action == HEAP_ALLOCATES && function->size == 1 ? HOOK_MALLOC : HOOK_ANY;
}

static void write_gate(struct inject_thunk *thunk, enum inject_hook hook)
{
	static const uint8_t direct[] = {
		0x4c, 0x8d, 0x0d,
		0xf9, 0xff, 0xff,
		0xff, /* lea gate(%rip), %r9 */
		0xff, 0x25, offsetof(struct inject_thunk, hook) - 13,
		0,    0,    0, /* jmp *hook(%rip) */
	};
	static const uint8_t saving[] = {
		0xff, 0x35, offsetof(struct inject_thunk, address) - 6,
		0,    0,    0, /* push address */
		0xff, 0x25, offsetof(struct inject_thunk, hook) - 12,
		0,    0,    0, /* jmp *hook(%rip) */
	};

	if (hook < HOOK_SAVING)
		memcpy(thunk->gate, direct, sizeof(direct));
	else
		memcpy(thunk->gate, saving, sizeof(saving));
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
	uint64_t usable_size = patch->file->plan->usable_size;
	struct inject_thunk thunk = {
		.hook = injection->layout.agent + injection->inject->image.header.hooks[hook],
		.address = patch->thunk,
		.entry = entry_of(patch),
		.nothrow = nothrow_of(injection, patch),
		.usable_size = usable_size ? patch->file->bias + usable_size : 0,
		.role = (uint8_t)site->role,
		.function = (uint8_t)(site->function ? site->function - heap_functions : 0),
	};
	struct trampoline moved;
	int err;

	write_gate(&thunk, hook);
	memcpy(thunk.original, site->patch.code, PATCH_SIZE);
	entry_patch_move(&site->patch, thunk.entry, trampoline_of(patch), &moved);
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

int patches_apply(struct injection *injection)
{
	int err = 0;

	/* One thunk may call another's trampoline. */
	for (size_t i = 0; i < injection->patch_count && !err; i++) {
		if (!injection->patches[i].is_patched)
			err = write_thunk(injection, &injection->patches[i]);
	}
	for (size_t i = 0; i < injection->patch_count && !err; i++) {
		const struct pending_patch *patch = &injection->patches[i];
		uint8_t jump[PATCH_SIZE];

		entry_patch_jump(entry_of(patch), patch->thunk, jump);
		if (!patch->is_patched)
			err = remote_write(injection->memory, entry_of(patch), jump, sizeof(jump));
	}
	return err;
}

/* The library of an entry may have been unloaded, so only our own jump is ever written over. */
static bool is_patched(int memory, const struct inject_thunk *thunk, uint64_t address)
{
	uint8_t jump[PATCH_SIZE], code[PATCH_SIZE];

	return thunk->entry && entry_patch_jump(thunk->entry, address, jump) &&
	       !remote_read(memory, thunk->entry, code, sizeof(code)) &&
	       !memcmp(code, jump, sizeof(jump));
}

static int visit_patches(const struct injection *injection, bool restores)
{
	const struct process_layout *layout = &injection->layout;
	struct inject_thunk thunks[THUNKS_IN_BLOCK];
	int memory = injection->memory, err = 0, count = 0;

	for (size_t i = 0; i < layout->block_count && !err; i++) {
		err = remote_read(memory, layout->blocks[i], thunks, sizeof(thunks));
		for (size_t j = 0; j < THUNKS_IN_BLOCK && !err; j++) {
			if (!is_patched(memory, &thunks[j],
					layout->blocks[i] + j * sizeof(*thunks)))
				continue;
			count++;
			if (restores)
				err = remote_write(memory, thunks[j].entry, thunks[j].original,
						   PATCH_SIZE);
		}
	}
	return err ?: count;
}

int patches_count(const struct injection *injection)
{
	return visit_patches(injection, false);
}

int patches_remove(const struct injection *injection)
{
	return visit_patches(injection, true);
}
