/*
 * Every allocator in a process is probed, whichever the loader has bound its calls to: a probe
 * that is never reached costs nothing, and a program may well use two.
 */
#include "probe_plan.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "error.h"
#include "util/array.h"
#include "util/base.h"
#include "util/str.h"

#define UNNAMED_ALLOCATOR "a malloc of its own"

struct symbol_search {
	struct probe_plan *plan;
	struct code_file file;
	const struct probe_plan_options *options;
	bool allocates;
};

static bool is_libc(const char *allocator)
{
	return allocator && (!strcmp(allocator, "glibc") || !strcmp(allocator, "musl"));
}

/* Aliases share a site. If any of them can throw, all can. */
static int add_site(struct probe_plan *plan, const struct heap_function *function,
		    struct code_function code)
{
	struct probe_site *site = plan->sites;

	while (site < plan->sites + plan->site_count && site->code.address != code.address)
		site++;
	if (site == plan->sites + plan->site_count) {
		site = ARRAY_APPEND(plan->sites, plan->site_count, plan->site_capacity);
		if (!site)
			return -ENOMEM;
		*site = (struct probe_site){ function, code, .returns = RETURN_PROBED };
	}
	site->function = MIN(site->function, function);
	if (function->action == HEAP_NEWS)
		site->returns = RETURN_BY_EXITS;
	return 0;
}

static int add_choices(struct symbol_search *search, const struct heap_function *function,
		       const struct code_function *resolver)
{
	struct probe_points choices;
	int err = 0;

	if (!probe_points_find_choices(&search->file, resolver, &choices)) {
		search->plan->flaw = "chooses its allocator through an ifunc that we cannot read";
		return 0;
	}
	for (size_t i = 0; i < choices.count && !err; i++)
		err = add_site(search->plan, function,
			       (struct code_function){ choices.addresses[i] });
	return err;
}

static int take_symbol(void *context, const char *name, const struct code_function *code)
{
	struct heap_symbol symbol = heap_symbol_of(name);
	const struct heap_function *function = symbol.function;
	struct symbol_search *search = context;
	struct probe_plan *plan = search->plan;

	if (symbol.allocator && (!plan->allocator || is_libc(plan->allocator)))
		plan->allocator = symbol.allocator;
	if (!function || (heap_function_maps(function) && !search->options->wants_mmap))
		return 0;
	search->allocates |= function->action == HEAP_ALLOCATES;
	return code->indirect ? add_choices(search, function, code) :
				add_site(plan, function, *code);
}

static int add_exits(struct symbol_search *search, const struct probe_points *exits)
{
	struct probe_plan *plan = search->plan;
	uint64_t offset;

	if (ARRAY_RESERVE(plan->exits, plan->exit_capacity, plan->exit_count + exits->count))
		return -ENOMEM;
	for (size_t i = 0; i < exits->count; i++) {
		bool is_new = code_file_offset(&search->file, exits->addresses[i], &offset);

		for (size_t j = 0; j < plan->exit_count && is_new; j++)
			is_new = plan->exits[j] != offset;
		if (is_new)
			plan->exits[plan->exit_count++] = offset;
	}
	return 0;
}

/* The C++ runtime's operators end in malloc() and free(). An allocator's own may not. */
static bool has_own_operators(const struct probe_plan *plan)
{
	return plan->allocator && !is_libc(plan->allocator);
}

static int plan_return(struct symbol_search *search, struct probe_site *site)
{
	bool is_new = site->function->action == HEAP_NEWS;
	struct probe_plan *plan = search->plan;
	struct probe_points exits;

	if (heap_function_releases(site->function) || (is_new && !has_own_operators(plan))) {
		site->returns = RETURN_UNSEEN;
		return 0;
	}
	if (site->returns == RETURN_PROBED && !search->options->avoids_return_probes)
		return 0;
	site->returns = RETURN_BY_EXITS;
	if (!probe_points_find_exits(&search->file, &site->code, &exits)) {
		snprintf(plan->flaw_text, sizeof(plan->flaw_text),
			 "has returns of %s that cannot be probed safely",
			 heap_function_label(site->function));
		plan->flaw = plan->flaw_text;
	}
	return add_exits(search, &exits);
}

static bool is_needed(struct probe_plan *plan, const struct probe_site *site)
{
	enum heap_action action = site->function->action;

	if (action == HEAP_DELETES)
		return has_own_operators(plan);
	if (action != HEAP_NEWS)
		return plan->allocator;
	if (has_own_operators(plan) || strcmp(site->function->name, "_Znwm") != 0)
		return true;
	plan->plain_new = site->code;
	return false;
}

static int plan_sites(struct symbol_search *search)
{
	struct probe_plan *plan = search->plan;
	size_t kept = 0;
	int err = 0;

	for (size_t i = 0; i < plan->site_count && !err; i++) {
		struct probe_site site = plan->sites[i];

		if (!is_needed(plan, &site))
			continue;
		site.entry = probe_points_find_entry(&search->file, &site.code,
						     heap_function_arguments(site.function));
		if (!code_file_offset(&search->file, site.entry.address, &site.offset))
			continue;
		err = plan_return(search, &site);
		plan->sites[kept++] = site;
	}
	plan->site_count = kept;
	return err;
}

static int search_file(struct symbol_search *search, pid_t pid)
{
	struct probe_plan *plan = search->plan;
	bool is_program = !strstr(basename(plan->path), ".so");
	char root_path[32];
	int root, err;

	plan->is_go = code_file_is_go(&search->file);
	plan->is_self_contained = !search->file.summary.interpreted;
	snprintf(root_path, sizeof(root_path), "/proc/%d/root", pid);
	root = open(root_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	err = code_file_visit(&search->file, is_program ? &search->options->places : NULL,
			      plan->path, root, take_symbol, search);
	if (root >= 0)
		close(root);
	plan->allocator = search->allocates ? plan->allocator ?: UNNAMED_ALLOCATOR : NULL;
	if (is_program && !plan->allocator && heap_is_hidden_in(&search->file))
		plan->flaw = "has an allocator linked in, and no symbols to find it by";
	return err ?: plan_sites(search);
}

struct probe_plan *probe_plan_new(int fd, const char *path, pid_t pid,
				  const struct probe_plan_options *options)
{
	struct probe_plan *plan = calloc(1, sizeof(*plan) + strlen(path) + 1);
	struct symbol_search search = { plan, .options = options };
	int err = 0;

	if (!plan)
		return NULL;
	memcpy(plan->path, path, strlen(path) + 1);
	fstat(fd, &plan->status);
	/* glibc's loader has a malloc() for its own start-up, which frees nothing. */
	plan->is_loader = str_starts_with(basename(path), "ld-linux") ||
			  str_starts_with(basename(path), "ld-2.");
	if (code_file_open(&search.file, fd, arch_native()))
		plan->flaw = search.file.summary.machine ?
				     "is built for another kind of processor than we are" :
				     NULL;
	else if (!plan->is_loader)
		err = search_file(&search, pid);
	code_file_close(&search.file);
	plan->fd = plan->site_count ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;
	if (!err)
		return plan;
	probe_plan_free(plan);
	return NULL;
}

void probe_plan_free(struct probe_plan *plan)
{
	if (plan->fd >= 0)
		close(plan->fd);
	free(plan->sites);
	free(plan->exits);
	free(plan);
}
