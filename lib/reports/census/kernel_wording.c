// SPDX-License-Identifier: GPL-2.0
/* Puts the account of RAM, and the labels of the kernel's objects, into words. */
#include "kernel_wording.h"

#include <string.h>

#include "census_wording.h"
#include "util/array.h"
#include "util/base.h"
#include "util/str.h"

#define MAX_ALIASES_NAMED 3
#define MAX_NAME 64

enum {
	SECTION_UNLISTED,
	SECTION_KERNEL,
	SECTION_OTHER
};

static const struct {
	unsigned int section;
	const char *text;
} part_words[KERNEL_PARTS] = {
	[KERNEL_FREE_ON_CPUS] = { SECTION_UNLISTED, "free pages on the CPUs' own lists" },
	[KERNEL_DRIVERS] = { SECTION_UNLISTED, "pages that drivers took" },
	[KERNEL_OWNERLESS] = { SECTION_UNLISTED,
			       "pages on an LRU list that no file or process has" },
	[KERNEL_ZRAM] = { SECTION_UNLISTED, "zram's compressed pages" },
	[KERNEL_SLAB_UNRECLAIMABLE] = { SECTION_KERNEL, "slab, unreclaimable" },
	[KERNEL_SLAB_RECLAIMABLE] = { SECTION_KERNEL, "slab, reclaimable" },
	[KERNEL_VMALLOC] = { SECTION_KERNEL, "vmalloc" },
	[KERNEL_STACKS] = { SECTION_KERNEL, "the stacks of threads" },
	[KERNEL_PERCPU] = { SECTION_KERNEL, "per-CPU areas" },
	[KERNEL_PAGE_TABLES] = { SECTION_KERNEL, "page tables" },
	[KERNEL_OTHER_RECLAIMABLE] = { SECTION_KERNEL, "other reclaimable pages" },
	[KERNEL_GPU] = { SECTION_KERNEL, "pages of GPUs" },
	[KERNEL_ZSWAP] = { SECTION_KERNEL, "zswap's compressed pages" },
	[KERNEL_BALLOON] = { SECTION_KERNEL, "the balloon, which the host has taken back" },
	[KERNEL_CORRUPTED] = { SECTION_KERNEL, "pages with hardware errors" },
	[KERNEL_PROCESSES] = { SECTION_OTHER, "the anonymous memory of processes" },
	[KERNEL_SHARED] = { SECTION_OTHER, "shared memory and tmpfs" },
	[KERNEL_FILES] = { SECTION_OTHER, "the page cache" },
	[KERNEL_HUGETLB] = { SECTION_OTHER, "the pool of huge pages" },
	[KERNEL_FREE] = { SECTION_OTHER, "free" },
	[KERNEL_DRIFT] = { SECTION_OTHER, "the error of the kernel's counters" },
};

static int compare_ram_lines(const void *left, const void *right)
{
	const struct ram_line *a = left, *b = right;

	return a->bytes != b->bytes ? COMPARE(b->bytes, a->bytes) : strcmp(a->text, b->text);
}

static void add_bytes(int64_t *sum, int64_t bytes)
{
	*sum = (int64_t)((uint64_t)*sum + (uint64_t)bytes);
}

struct ram_split ram_split_make(const struct profile *profile, int64_t least)
{
	const struct kernel_account *account = &profile->kernel;
	struct ram_split split = { .sections = { [SECTION_UNLISTED] = { "not in /proc/meminfo" },
						 [SECTION_KERNEL] = { "the kernel's own" },
						 [SECTION_OTHER] = { "the rest" } } };

	for (enum kernel_part part = 0; part < KERNEL_PARTS; part++) {
		struct ram_section *section = &split.sections[part_words[part].section];
		struct ram_line line = { account->parts[part], part_words[part].text };

		add_bytes(&split.total, line.bytes);
		add_bytes(&section->bytes, line.bytes);
		if (part == KERNEL_DRIVERS && !account->is_counted)
			line.text = "pages that drivers took (what no counter explains)";
		if (line.bytes >= least || line.bytes <= -least)
			section->lines[section->count++] = line;
	}
	for (size_t i = 0; i < ARRAY_SIZE(split.sections); i++)
		ARRAY_SORT(split.sections[i].lines, split.sections[i].count, compare_ram_lines);
	return split;
}

static struct wording count_of(const struct profile *profile, int64_t count, const char *noun)
{
	return wording_make("%s%s %s%s", profile->difference && count > 0 ? "+" : "",
			    wording_number(count).text, noun, count == 1 || count == -1 ? "" : "s");
}

static void add_aliases(struct wording *wording, const char *aliases)
{
	size_t count = 0;

	for (; *aliases; aliases += strspn(aliases, " ")) {
		size_t length = strcspn(aliases, " ");

		if (count++ < MAX_ALIASES_NAMED)
			wording_add(wording, "%s%.*s", count > 1 ? ", " : " (also ",
				    (int)MIN(length, MAX_NAME), aliases);
		aliases += length;
	}
	if (count > MAX_ALIASES_NAMED)
		wording_add(wording, " and %zu more", count - MAX_ALIASES_NAMED);
	if (count)
		wording_add(wording, ")");
}

struct wording wording_cache(const struct profile *profile, const struct kernel_user *cache)
{
	struct wording wording = wording_make("%.*s", MAX_NAME, cache->name);

	if (cache->aliases)
		add_aliases(&wording, cache->aliases);
	if (cache->objects)
		wording_add(&wording, ", %s", count_of(profile, cache->objects, "object").text);
	if (cache->reclaimable)
		wording_add(&wording, ", reclaimable");
	return wording;
}

struct wording wording_vmalloc_caller(const struct profile *profile,
				      const struct kernel_user *caller)
{
	return wording_make("%.200s, %s", caller->name,
			    count_of(profile, caller->objects, "area").text);
}

struct wording wording_dying_cgroups(const struct profile *profile)
{
	const struct kernel_account *account = &profile->kernel;

	if (!account->knows_dying_cgroups)
		return (struct wording){ "" };
	return wording_make("Dying cgroups, which were removed and are still referred to: %s%s",
			    profile->difference && account->dying_cgroups > 0 ? "+" : "",
			    wording_number(account->dying_cgroups).text);
}

struct wording wording_kernel_kind(const char *label)
{
	const char *end = strstr(label, ": ");

	return wording_make("%.*s", end ? (int)MIN(end - label, MAX_NAME) : MAX_NAME, label);
}

/* A symbol is a single word, with perhaps its module. Any other detail is a phrase. */
static bool starts_with_symbol(const char *details)
{
	const char *end = details + strcspn(details, " ,;");

	return end[0] != ' ' || end[1] == '[';
}

struct wording wording_kernel_group(const char *label, bool is_one)
{
	const char *shared = strstr(label, ": "), *ending = is_one ? "" : "s";
	struct wording kind = wording_kernel_kind(label), wording;

	if (!strcmp(label, "blocks"))
		return wording_make("object%s", ending);
	if (!strcmp(kind.text, VMALLOC_LABEL))
		wording = wording_make("vmalloc area%s", ending);
	else if (!strcmp(kind.text, PERCPU_LABEL))
		wording = wording_make("per-CPU area%s", ending);
	else if (!strcmp(kind.text, DRIVER_PAGES_LABEL) ||
		 str_starts_with(kind.text, DRIVER_PAGES_LABEL " "))
		wording = wording_make("page%s%s", ending, kind.text + strlen(DRIVER_PAGES_LABEL));
	else
		wording = wording_make("object%s of %s", ending, kind.text);
	if (!shared)
		return wording;
	shared += strlen(": ");
	wording_add(&wording, ", ");
	if (starts_with_symbol(shared))
		wording_add(&wording, "which point%s to ", is_one ? "s" : "");
	wording_add(&wording, "%.*s", (int)strcspn(shared, ";"), shared);
	return wording;
}

const char *kernel_group_details(const char *label)
{
	const char *details = strstr(label, "; ");

	return details ? details + strlen("; ") : NULL;
}

enum space_kind holding_space(const struct holding *lost)
{
	const struct stack *shortest = lost->rows[0]->stack;

	for (size_t i = 1; i < lost->row_count; i++) {
		if (lost->rows[i]->stack->depth < shortest->depth)
			shortest = lost->rows[i]->stack;
	}
	return shortest->space;
}
