// SPDX-License-Identifier: GPL-2.0
/* Finds the entries to patch in a file of code, and decides from the file whether they can be. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "inject_internal.h"
#include "util/array.h"
#include "util/base.h"
#include "util/str.h"

/*
 * Besides the allocator, the agent must hear of these functions of libc, the loader and the C++
 * runtime.
 */
static const struct {
	const char *name;
	enum inject_role role;
	unsigned int arguments; /* how many its hook looks at */
} watched[] = {
	{ "_dl_debug_state", PATCHED_LOADER },
	{ "fork", PATCHED_FORK },
	{ "execve", PATCHED_EXECVE, 1 },
	{ "execveat", PATCHED_EXECVEAT, 2 },
	{ "fexecve", PATCHED_FEXECVE, 1 },
	{ "exit", PATCHED_EXIT_HANDLERS },
	{ "_Exit", PATCHED_EXIT },
	{ "prctl", PATCHED_PRCTL, 3 },
	{ "syscall", PATCHED_SYSCALL, 4 },
	{ "mlockall", PATCHED_MLOCKALL, 1 },
	{ "sigaltstack", PATCHED_SIGALTSTACK, 2 },
	{ "_ZSt15get_new_handlerv", PATCHED_NEW_HANDLER },
	{ "_ZSt15set_new_handlerPFvvE", PATCHED_NEW_HANDLER },
};

struct file_planner {
	struct patch_plan *plan;
	struct elf_file file;
	struct code_function watched[ARRAY_SIZE(watched)];
	bool is_sanitizer;
};

static int note_symbol(void *context, const char *name, const struct code_function *code)
{
	struct file_planner *planner = context;

	for (size_t i = 0; i < ARRAY_SIZE(watched); i++) {
		if (!code->indirect && *name == *watched[i].name && !strcmp(name, watched[i].name))
			planner->watched[i] = *code;
	}
	if (*name == '_' && !strcmp(name, "__vdso_clock_gettime"))
		planner->plan->clock_gettime = code->address;
	/* The allocator of every sanitizer has this function. */
	planner->is_sanitizer |= *name == '_' && !strcmp(name, "__sanitizer_get_allocated_size");
	return 0;
}

static int add_site(struct file_planner *planner, struct patch_site site,
		    const struct code_function *code, unsigned int wanted)
{
	struct patch_plan *plan = planner->plan;

	site.address = code->address;
	site.obstacle = entry_patch_plan(&planner->file, code, wanted, &site.patch);
	/* We may call such an operator ourselves, with none of the caller's other registers. */
	if (site.patch.first && site.role == PATCHED_OWN_NEW)
		site.obstacle = "starts with an instruction that we cannot take back";
	/* A sanitizer's stacks would end at our hook, so its suppressions would no longer match. */
	if (planner->is_sanitizer && site.function)
		site.obstacle = "is a sanitizer's, which must see who calls it";
	/*
	 * musl's function may be a single byte. musl never unloads a library, so we can do without
	 * the patch.
	 */
	if (site.obstacle && site.role == PATCHED_LOADER &&
	    str_equal(plan->file.found.allocator, "musl"))
		return 0;
	/* Without this patch, the scan at exit only comes a little later. */
	if (site.obstacle && site.role == PATCHED_EXIT_HANDLERS)
		return 0;
	return ARRAY_PUSH(plan->sites, plan->site_count, plan->site_capacity, site);
}

static int add_sites(struct file_planner *planner)
{
	const struct allocator_file *found = &planner->plan->file.found;
	int err = 0;

	for (size_t i = 0; i < found->entry_count && !err; i++) {
		const struct heap_function *function = found->entries[i].function;
		bool is_own_new =
			function->action == HEAP_NEWS && allocator_has_own_operators(found);

		err = add_site(
			planner,
			(struct patch_site){ is_own_new ? PATCHED_OWN_NEW : PATCHED_ALLOCATOR,
					     function, function->name,
					     .usable_size = found->entries[i].usable_size },
			&found->entries[i].code, heap_function_arguments(function));
	}
	for (size_t i = 0; i < ARRAY_SIZE(watched) && !err; i++) {
		if (planner->watched[i].address &&
		    (found->has_libc || found->is_loader || watched[i].role == PATCHED_NEW_HANDLER))
			err = add_site(
				planner,
				(struct patch_site){ watched[i].role, NULL, watched[i].name },
				&planner->watched[i], (1U << watched[i].arguments) - 1);
	}
	return err;
}

/*
 * Ranks how well `other` does the work of an operator new without throwing. Returns 0 if it does
 * not.
 */
static int nothrow_rank(const struct patch_site *site, const struct patch_site *other)
{
	const struct heap_function *wanted = site->function;

	/* A size that is not the first argument, or the first factor, follows a heap. */
	if (other->role != PATCHED_OWN_NEW || !strstr(other->name, "nothrow") ||
	    other->function->alignment != wanted->alignment ||
	    (wanted->count ? wanted->count : wanted->size) != 1)
		return 0;
	return 1 + str_equal(other->function->label, wanted->label) + (other == site);
}

static void find_nothrow_forms(struct patch_plan *plan)
{
	for (size_t i = 0; i < plan->site_count; i++) {
		struct patch_site *site = &plan->sites[i];
		int best = 0;

		for (size_t j = 0; site->role == PATCHED_OWN_NEW && j < plan->site_count; j++) {
			int rank = nothrow_rank(site, &plan->sites[j]);

			if (rank > best)
				site->nothrow = &plan->sites[j];
			best = MAX(best, rank);
		}
	}
}

static void read_segments(struct patch_plan *plan, const struct elf_file *file)
{
	GElf_Phdr header;

	ELF_FOREACH_SEGMENT(header, file) {
		uint64_t end = header.p_vaddr + header.p_memsz;

		if (header.p_type == PT_GNU_EH_FRAME)
			plan->unwind_index = header.p_vaddr;
		if (header.p_type != PT_LOAD || (header.p_flags & (PF_X | PF_W)) != PF_X ||
		    roundup(end, INJECT_PAGE) - end < REMOTE_STUB_SIZE)
			continue;
		/* Past the end of the file, the page has zeros. */
		plan->padding = roundup(end, INJECT_PAGE) - REMOTE_STUB_SIZE;
		memset(plan->padding_bytes, 0, REMOTE_STUB_SIZE);
		if (pread(file->fd, plan->padding_bytes, REMOTE_STUB_SIZE,
			  (off_t)(plan->padding - header.p_vaddr + header.p_offset)) < 0)
			plan->padding = 0;
	}
	plan->eh_frame = elf_file_section(file, ".eh_frame", &plan->eh_frame_size);
}

static int make_plan(void *context, struct file_plan *file, int fd, pid_t pid)
{
	const struct engine_options *options = context;
	struct debug_places places = { options->debug_dirs->items, options->debug_dirs->count };
	struct file_planner planner = { container_of(file, struct patch_plan, file) };
	struct allocator_search search = {
		fd, file->path, pid, &places, true, note_symbol, &planner
	};
	int err = allocator_search(&search, &planner.file, &file->found);

	if (!err)
		err = add_sites(&planner);
	find_nothrow_forms(planner.plan);
	if (planner.file.elf)
		read_segments(planner.plan, &planner.file);
	elf_file_release(&planner.file);
	return err;
}

static void release_plan(struct file_plan *file)
{
	free(container_of(file, struct patch_plan, file)->sites);
}

/* A plan for a file that has been written over would patch the wrong places, so mtime counts. */
const struct plan_type patch_plan_type = { sizeof(struct patch_plan), true, make_plan,
					   release_plan };
