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

struct search {
	struct survey *survey;
	struct code_file file;
	const struct survey_options *options;
	bool allocates;
};

static bool is_libc(const char *allocator)
{
	return allocator && (!strcmp(allocator, "glibc") || !strcmp(allocator, "musl"));
}

/* Aliases share a site. If any of them can throw, all can. */
static int add_site(struct survey *survey, const struct heap_function *function,
		    struct code_function code)
{
	struct probe_site *site = survey->sites;

	while (site < survey->sites + survey->site_count && site->code.address != code.address)
		site++;
	if (site == survey->sites + survey->site_count) {
		site = ARRAY_APPEND(survey->sites, survey->site_count, survey->site_capacity);
		if (!site)
			return -ENOMEM;
		*site = (struct probe_site){ function, code, .returns = RETURN_PROBED };
	}
	site->function = MIN(site->function, function);
	if (function->action == HEAP_NEWS)
		site->returns = RETURN_BY_EXITS;
	return 0;
}

static int add_choices(struct search *search, const struct heap_function *function,
		       const struct code_function *resolver)
{
	struct flow_places choices;
	int err = 0;

	if (!flow_find_choices(&search->file, resolver, &choices)) {
		search->survey->flaw = "chooses its allocator through an ifunc that we cannot read";
		return 0;
	}
	for (size_t i = 0; i < choices.count && !err; i++)
		err = add_site(search->survey, function,
			       (struct code_function){ choices.addresses[i] });
	return err;
}

static int consider(void *context, const char *name, const struct code_function *code)
{
	struct heap_symbol symbol = heap_symbol_of(name);
	const struct heap_function *function = symbol.function;
	struct search *search = context;
	struct survey *survey = search->survey;

	if (symbol.allocator && (!survey->allocator || is_libc(survey->allocator)))
		survey->allocator = symbol.allocator;
	if (!function || (heap_function_maps(function) && !search->options->wants_mmap))
		return 0;
	search->allocates |= function->action == HEAP_ALLOCATES;
	return code->indirect ? add_choices(search, function, code) :
				add_site(survey, function, *code);
}

static int add_exits(struct search *search, const struct flow_places *exits)
{
	struct survey *survey = search->survey;
	uint64_t offset;

	if (ARRAY_RESERVE(survey->exits, survey->exit_capacity, survey->exit_count + exits->count))
		return -ENOMEM;
	for (size_t i = 0; i < exits->count; i++) {
		bool is_new = code_file_offset(&search->file, exits->addresses[i], &offset);

		for (size_t j = 0; j < survey->exit_count && is_new; j++)
			is_new = survey->exits[j] != offset;
		if (is_new)
			survey->exits[survey->exit_count++] = offset;
	}
	return 0;
}

/* The C++ runtime's operators end in malloc() and free(). An allocator's own may not. */
static bool has_own_operators(const struct survey *survey)
{
	return survey->allocator && !is_libc(survey->allocator);
}

static int plan_return(struct search *search, struct probe_site *site)
{
	bool is_new = site->function->action == HEAP_NEWS;
	struct survey *survey = search->survey;
	struct flow_places exits;

	if (heap_function_releases(site->function) || (is_new && !has_own_operators(survey))) {
		site->returns = RETURN_UNSEEN;
		return 0;
	}
	if (site->returns == RETURN_PROBED && !search->options->avoids_return_probes)
		return 0;
	site->returns = RETURN_BY_EXITS;
	if (!flow_find_exits(&search->file, &site->code, &exits)) {
		snprintf(survey->flaw_text, sizeof(survey->flaw_text),
			 "has returns of %s that cannot be probed safely",
			 heap_function_label(site->function));
		survey->flaw = survey->flaw_text;
	}
	return add_exits(search, &exits);
}

static bool is_needed(struct survey *survey, const struct probe_site *site)
{
	enum heap_action action = site->function->action;

	if (action == HEAP_DELETES)
		return has_own_operators(survey);
	if (action != HEAP_NEWS)
		return survey->allocator;
	if (has_own_operators(survey) || strcmp(site->function->name, "_Znwm") != 0)
		return true;
	survey->plain_new = site->code;
	return false;
}

static int plan_sites(struct search *search)
{
	struct survey *survey = search->survey;
	size_t kept = 0;
	int err = 0;

	for (size_t i = 0; i < survey->site_count && !err; i++) {
		struct probe_site site = survey->sites[i];

		if (!is_needed(survey, &site))
			continue;
		site.entry = flow_find_entry(&search->file, &site.code,
					     heap_function_arguments(site.function));
		if (!code_file_offset(&search->file, site.entry.address, &site.offset))
			continue;
		err = plan_return(search, &site);
		survey->sites[kept++] = site;
	}
	survey->site_count = kept;
	return err;
}

static int search_file(struct search *search, pid_t pid)
{
	struct survey *survey = search->survey;
	bool is_program = !strstr(basename(survey->path), ".so");
	char root_path[32];
	int root, err;

	survey->is_go = code_file_is_go(&search->file);
	survey->is_self_contained = !search->file.summary.interpreted;
	snprintf(root_path, sizeof(root_path), "/proc/%d/root", pid);
	root = open(root_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	err = code_file_visit(&search->file, is_program ? &search->options->places : NULL,
			      survey->path, root, consider, search);
	if (root >= 0)
		close(root);
	survey->allocator = search->allocates ? survey->allocator ?: UNNAMED_ALLOCATOR : NULL;
	if (is_program && !survey->allocator && heap_is_hidden_in(&search->file))
		survey->flaw = "has an allocator linked in, and no symbols to find it by";
	return err ?: plan_sites(search);
}

struct survey *survey_new(int fd, const char *path, pid_t pid, const struct survey_options *options)
{
	struct survey *survey = calloc(1, sizeof(*survey) + strlen(path) + 1);
	struct search search = { survey, .options = options };
	int err = 0;

	if (!survey)
		return NULL;
	memcpy(survey->path, path, strlen(path) + 1);
	fstat(fd, &survey->status);
	/* glibc's loader has a malloc() for its first moments, which frees nothing. */
	survey->is_loader = text_starts_with(basename(path), "ld-linux") ||
			    text_starts_with(basename(path), "ld-2.");
	if (code_file_open(&search.file, fd, processor_native()))
		survey->flaw = search.file.summary.machine ?
				       "is built for another kind of processor than we are" :
				       NULL;
	else if (!survey->is_loader)
		err = search_file(&search, pid);
	code_file_close(&search.file);
	survey->fd = survey->site_count ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;
	if (!err)
		return survey;
	survey_free(survey);
	return NULL;
}

void survey_free(struct survey *survey)
{
	if (survey->fd >= 0)
		close(survey->fd);
	free(survey->sites);
	free(survey->exits);
	free(survey);
}
