// SPDX-License-Identifier: GPL-2.0
/* The account is read first, since reading RAM takes memory and so changes it. */
#include "kernel_census.h"

#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "kernel_users.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/slurp.h"
#include "util/units.h"

/* MemTotal may be less than what the zones manage by this share, as a balloon moves. */
#define TOTAL_TOLERANCE 50
#define MAX_LABEL 700
/* This file has a digit for each feature of the balloon. */
#define BALLOON_FEATURES "/sys/bus/virtio/drivers/virtio_balloon/virtio*/features"
#define FEATURE_FREE_PAGE_REPORTING 5

const struct origin kernel_census_origin = {
	.tool = "census",
	.traits =
		ORIGIN_SIZES | ORIGIN_COUNTS | ORIGIN_SCANS | ORIGIN_VERDICTS | ORIGIN_HOLDER_PATHS,
	.spaces = 1U << SPACE_SLAB | 1U << SPACE_PAGES | 1U << SPACE_VMALLOC | 1U << SPACE_PERCPU,
};

static int note_unread_list(struct profile *profile, int failure, const char *path,
			    const char *content)
{
	struct error note = { 0 };

	if (!failure || failure == -ENOMEM)
		return failure;
	/* The warning about RAM already tells a user who is not root what is missing. */
	if (geteuid() != 0)
		return 0;
	error_write(&note, false, "%s are not listed, since %s cannot be read: %s", content, path,
		    strerror(-failure));
	return profile_add_warning(profile, note.text);
}

static int check_zones(struct profile *profile, const struct ram_counters *counters)
{
	int64_t total = ram_counters_line(counters, "MemTotal");
	int64_t managed = ram_counters_managed(counters);
	struct error note = { 0 };

	if (!managed)
		return profile_add_warning(
			profile, "/proc/zoneinfo cannot be read, so the free pages on the CPUs' "
				 "lists are counted as taken by drivers");
	if (total >= managed - managed / TOTAL_TOLERANCE)
		return 0;
	error_write(
		&note, false,
		"the account cannot be trusted: /proc/meminfo tells of %s, and the kernel has %s\n"
		"  a container may have a meminfo of its own, so take the census on the host",
		units_size(total).text, units_size(managed).text);
	return profile_add_warning(profile, note.text);
}

static int read_account(struct profile *profile, struct stack_table *stacks, struct error *error)
{
	struct vmalloc_totals vmalloc = { 0 };
	int failure = kernel_users_read_vmalloc(profile, stacks, &vmalloc);
	int err = note_unread_list(profile, failure, "/proc/vmallocinfo", "the callers of vmalloc");
	/* Pages move between the CPUs' lists and MemFree, so these are read one upon the other. */
	char *vmstat = slurp(AT_FDCWD, NULL, "/proc/vmstat");
	char *zoneinfo = slurp(AT_FDCWD, NULL, "/proc/zoneinfo");
	char *meminfo = slurp(AT_FDCWD, NULL, "/proc/meminfo");
	struct ram_counters counters = { meminfo, zoneinfo, vmstat, getpagesize() };

	if (!err && !meminfo)
		err = error_system(error, "cannot read /proc/meminfo: %m\n  mount proc on /proc");
	if (!err && !ram_counters_line(&counters, "MemTotal"))
		err = error_set(error, -ENODATA,
				"/proc/meminfo has no line MemTotal\n"
				"  something may be mounted over it; take the census on the host");
	if (!err) {
		ram_counters_split(&counters, &vmalloc, profile->kernel.parts);
		failure = kernel_users_read_caches(profile, stacks,
						   ram_counters_line(&counters, "Slab"));
		err = note_unread_list(profile, failure, "/proc/slabinfo", "the slab caches");
	}
	if (!err)
		err = check_zones(profile, &counters);
	kernel_users_count_dying_cgroups(&profile->kernel);
	free(vmstat);
	free(zoneinfo);
	free(meminfo);
	return err;
}

/*
 * The count replaces the counters for the kernel's own pages. It cannot tell a large kmalloc block,
 * or the parts that are listed here, from a page that a driver took.
 */
static void apply_count(struct kernel_account *account, const struct ram_census_totals *totals)
{
	static const enum kernel_part among_loose[] = {
		KERNEL_SLAB_UNRECLAIMABLE,
		KERNEL_SLAB_RECLAIMABLE,
		KERNEL_PAGE_TABLES,
		KERNEL_ZRAM,
		KERNEL_ZSWAP,
		KERNEL_STACKS,
		KERNEL_OTHER_RECLAIMABLE,
		KERNEL_GPU,
		KERNEL_BALLOON,
	};
	const int64_t *counted = totals->bytes;
	int64_t loose = counted[RAM_LOOSE] + counted[RAM_SLAB] + counted[RAM_PAGE_TABLES];
	int64_t *parts = account->parts, drift = 0;

	for (enum kernel_part part = 0; part < KERNEL_PARTS; part++)
		drift += parts[part];
	parts[KERNEL_VMALLOC] = counted[RAM_VMALLOC];
	parts[KERNEL_PERCPU] = counted[RAM_PERCPU];
	parts[KERNEL_OWNERLESS] = counted[RAM_OWNERLESS];
	parts[KERNEL_PAGE_TABLES] = MAX(parts[KERNEL_PAGE_TABLES], counted[RAM_PAGE_TABLES]);
	for (size_t i = 0; i < ARRAY_SIZE(among_loose); i++)
		loose -= parts[among_loose[i]];
	parts[KERNEL_DRIVERS] = MAX(loose, 0);
	for (enum kernel_part part = 0; part < KERNEL_DRIFT; part++)
		drift -= parts[part];
	parts[KERNEL_DRIFT] = drift;
	account->is_counted = true;
}

/* `model` has the space and the cache. The row has no verdict, since no holder was looked for. */
static int add_row(struct profile *profile, struct stack_table *stacks, struct stack model,
		   const char *label, struct tally live)
{
	struct frame *frames[] = { stack_table_label(stacks, label),
				   stack_table_label(stacks, UNKNOWN_HOLDER) };
	const struct stack *stack;
	struct row *row;

	if (tally_empty(live))
		return 0;
	model.frames = frames;
	model.depth = ARRAY_SIZE(frames);
	stack = frames[0] && frames[1] ? stack_table_intern(stacks, &model) : NULL;
	row = stack ? profile_add_row(profile, stack) : NULL;
	if (!row)
		return -ENOMEM;
	row->live = live;
	return 0;
}

static int add_rows_of_account(struct profile *profile, struct stack_table *stacks)
{
	const struct kernel_account *account = &profile->kernel;
	int64_t taken = account->parts[KERNEL_DRIVERS];
	int err = add_row(profile, stacks, (struct stack){ .space = SPACE_PAGES },
			  DRIVER_PAGES_LABEL, (struct tally){ taken, taken / getpagesize() });

	for (size_t i = 0; !err && i < account->cache_count; i++) {
		const struct kernel_user *cache = &account->caches[i];
		struct stack model = { .space = SPACE_SLAB,
				       .cache = cache->name,
				       .reclaimable = cache->reclaimable };

		err = add_row(profile, stacks, model, cache->name,
			      (struct tally){ cache->bytes, cache->objects });
	}
	for (size_t i = 0; !err && i < account->vmalloc_caller_count; i++) {
		const struct kernel_user *caller = &account->vmalloc_callers[i];
		char label[MAX_LABEL];

		snprintf(label, sizeof(label), VMALLOC_LABEL ": from %s", caller->name);
		err = add_row(profile, stacks, (struct stack){ .space = SPACE_VMALLOC }, label,
			      (struct tally){ caller->bytes, caller->objects });
	}
	return err;
}

/* While the host is told of some free pages, which may take seconds, no counter has them. */
static int note_page_reporting(struct profile *profile)
{
	glob_t found = { 0 };
	char *features = NULL;
	bool is_on;

	if (!glob(BALLOON_FEATURES, 0, NULL, &found))
		features = slurp(AT_FDCWD, NULL, "%s", found.gl_pathv[0]);
	is_on = features && strlen(features) > FEATURE_FREE_PAGE_REPORTING &&
		features[FEATURE_FREE_PAGE_REPORTING] == '1';
	free(features);
	globfree(&found);
	if (!is_on)
		return 0;
	return profile_add_warning(
		profile, "this guest reports its free pages to the host, so up to 128 MB of them "
			 "at a time are among the pages that drivers took");
}

static int make_do_with_account(struct profile *profile, struct stack_table *stacks,
				const char *warning)
{
	int err = profile_add_missing(profile, MISSING_RAM, warning);

	if (!err)
		err = note_page_reporting(profile);
	return err ? err : add_rows_of_account(profile, stacks);
}

static int read_ram(const struct ram_census_options *options, struct profile *profile)
{
	struct ram_census_totals totals;
	struct error why = { 0 }, note = { 0 };
	int err = ram_census_take(options, profile, &totals, &why);

	if (!err) {
		apply_count(&profile->kernel, &totals);
		return 0;
	}
	if (geteuid() != 0 && !profile->kernel.cache_count)
		error_write(
			&note, false,
			"only root can list the caches and the callers of vmalloc, and read RAM to "
			"tell what is lost\n  run the census with sudo");
	else
		error_write(
			&note, false,
			"RAM was not read, so what is lost and what holds the rest are unknown: %s",
			why.text[0] ? why.text : strerror(-err));
	return make_do_with_account(profile, options->stacks, note.text);
}

static int name_origin(struct origin *origin, struct stack_table *stacks)
{
	struct utsname names = { 0 };
	char target[sizeof("Linux ") + sizeof(names.release)];

	uname(&names);
	snprintf(target, sizeof(target), "Linux %s", names.release);
	origin->target = stack_table_string(stacks, target, strlen(target));
	origin->host = stack_table_string(stacks, names.nodename, strlen(names.nodename));
	/* A census is of one moment, and knows no other clock than that of the wall. */
	origin->wall_offset = (int64_t)clock_read(CLOCK_REALTIME);
	return origin->target && origin->host ? 0 : -ENOMEM;
}

/* Without options, RAM is not read. */
static int take_census(const struct ram_census_options *options, struct stack_table *stacks,
		       struct profile **result, struct error *error)
{
	struct profile *profile = profile_new(&kernel_census_origin);
	int err = profile ? name_origin(&profile->origin, stacks) : -ENOMEM;

	if (!err)
		err = read_account(profile, stacks, error);
	if (!err && options)
		err = read_ram(options, profile);
	else if (!err)
		err = make_do_with_account(
			profile, stacks,
			"RAM was not read, so what is lost and what holds the rest "
			"are unknown\n  \"perf-prof census --kernel\" reads it");
	if (err)
		profile_free(profile);
	else
		*result = profile;
	return err;
}

int census_of_kernel(const struct ram_census_options *options, struct profile **result,
		     struct error *error)
{
	return take_census(options, options->stacks, result, error);
}

int account_of_kernel(struct stack_table *stacks, struct profile **result, struct error *error)
{
	return take_census(NULL, stacks, result, error);
}
