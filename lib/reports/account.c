// SPDX-License-Identifier: GPL-2.0
/* Decides whether the memory account matters, and words its parts and the way on from each. */
#include "account.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "model/calls.h"
#include "util/base.h"
#include "util/units.h"

/* The rest is large if it is at least this much, and also this part of what was traced. */
#define LARGE_REST (2 * MIB)
#define LARGE_SHARE 0.1
/* Any program pages in some MB of its own files as it runs. */
#define USUAL_FILES (32 * MIB)
#define MIN_LINE (64 * KIB)
/* A smaller process has too little of its own to be worth a census. */
#define MIN_FOR_CENSUS (16 * MIB)

#define JAVASCRIPT_HINT \
	"the JavaScript heap is not traced: use a heap snapshot for it, or try --mmap"

static const struct {
	const char *name, *hint;
} parts[MEMORY_PARTS] = {
	[MEMORY_ALLOCATOR] = { "free memory that the allocator keeps, or blocks that we cannot see",
			       "--at peak shows the blocks that took this memory, if they were traced" },
	[MEMORY_ANONYMOUS] = { "other anonymous mappings",
			       "--mmap traces mappings, such as those of a program's own allocator" },
	[MEMORY_STACKS] = { "thread stacks",
			    "a thread keeps its stack until it is joined or detached" },
	[MEMORY_SHARED] = { "shared memory",
			    "look in /proc/PID/maps for a memfd, or a file in /dev/shm, that is never unmapped" },
	[MEMORY_FILES] = { "mapped files", "the kernel can reclaim the pages of the mapped files" },
};

/* Runtimes that take their objects from mappings of their own. */
static const struct {
	const char *library, *hint;
	bool is_whole_name;
} runtimes[] = {
	{ "python",
	  "Python keeps its small objects from malloc: run it with PYTHONMALLOC=malloc, or try --mmap" },
	{ "libjvm", "the Java heap is not traced: use a heap dump for it, or try --mmap" },
	{ "libnode", JAVASCRIPT_HINT },
	{ "node", JAVASCRIPT_HINT, true },
	{ "nodejs", JAVASCRIPT_HINT, true },
};

static const char *hint_for_file(const char *name)
{
	for (size_t i = 0; name && i < ARRAY_SIZE(runtimes); i++) {
		if (runtimes[i].is_whole_name ? !strcmp(path_base(name), runtimes[i].library) :
						strstr(name, runtimes[i].library) != NULL)
			return runtimes[i].hint;
	}
	return NULL;
}

static const char *runtime_hint(const struct profile *profile)
{
	const char *hint = hint_for_file(profile->origin.target) ?: hint_for_file(profile->program);

	for (size_t i = 0; !hint && i < profile->row_count; i++) {
		const struct stack *stack = profile->rows[i].stack;

		for (uint32_t j = 0; !hint && j < stack->depth; j++)
			hint = hint_for_file(frame_library(stack->frames[j]));
	}
	return hint;
}

static const char *choose_hint(const struct profile *profile, enum memory_part part)
{
	const char *hint;

	if (part != MEMORY_ANONYMOUS && part != MEMORY_ALLOCATOR)
		return parts[part].hint;
	hint = runtime_hint(profile);
	if (!hint && part == MEMORY_ALLOCATOR && profile->origin.sample_interval &&
	    profile->untraced.bytes > 0)
		return "the blocks may have gone unsampled: use a smaller --sample, or none";
	if (hint || part == MEMORY_ALLOCATOR)
		return hint ?: parts[part].hint;
	if (profile->origin.spaces & 1U << SPACE_MMAP)
		return "they were mapped before the run, or by a direct system call";
	/* A Python that allocates only small objects shows in no stack. */
	return profile->row_count ? parts[part].hint :
				    "--mmap traces mappings; for Python, set PYTHONMALLOC=malloc";
}

static int largest_first(const void *left, const void *right)
{
	const struct account_line *a = left, *b = right;

	return COMPARE(b->bytes, a->bytes) ?: strcmp(a->text.text, b->text.text);
}

static void add_line(struct account *account, const struct profile *profile, enum memory_part part)
{
	int64_t bytes = profile->memory[part], mappings = profile->memory[MEMORY_STACK_MAPPINGS];
	struct account_line *line = &account->lines[account->count];

	if (bytes < (int64_t)MIN_LINE && bytes > -(int64_t)MIN_LINE)
		return;
	account->count++;
	line->bytes = bytes;
	wording_add(&line->text, "%s", parts[part].name);
	if (part == MEMORY_ALLOCATOR && bytes < 0)
		line->text = (struct wording){
			"traced blocks that are not resident, or that took memory which was free"
		};
	if (part == MEMORY_STACKS && mappings > 0)
		wording_add(&line->text, " (%" PRId64 " more mapping%s)", mappings,
			    mappings == 1 ? "" : "s");
	if (bytes >= (int64_t)LARGE_REST / 2 && bytes >= account->change / 4)
		line->hint = choose_hint(profile, part);
	for (struct account_line *other = account->lines; other < line; other++) {
		if (other->hint == line->hint)
			line->hint = NULL;
	}
}

static bool is_unexplained(const int64_t *memory, int64_t change)
{
	double rest = MAX(0, (double)memory[MEMORY_FILES] - (double)USUAL_FILES);

	for (enum memory_part part = MEMORY_ALLOCATOR; part < MEMORY_FILES; part++)
		rest += (double)MAX(0, memory[part]);
	return change >= (int64_t)LARGE_REST && rest >= (double)LARGE_REST &&
	       rest >= LARGE_SHARE * (double)memory[MEMORY_TRACED];
}

static void describe_growth(struct account *account, const struct profile *profile)
{
	const struct untraced_growth *untraced = &profile->untraced;
	enum memory_part part = MIN(MAX(untraced->part, MEMORY_ALLOCATOR), MEMORY_SHARED);

	account->unexplained = true;
	wording_add(&account->growth, "%s, %s", units_size(untraced->bytes).text,
		    wording_rate(profile, (struct tally){ untraced->per_hour }, untraced->span,
				 FOR_PEOPLE)
			    .text);
	wording_add(&account->growing_part.text, "%s", parts[part].name);
	account->growing_part.hint = choose_hint(profile, part);
}

struct account account_make(const struct profile *profile)
{
	const int64_t *memory = profile->memory;
	struct account account = { 0 };
	uint64_t change = 0; /* wraps around, since a file may hold any number */

	for (enum memory_part part = 0; part < MEMORY_PARTS; part++)
		account.exists |= memory[part] != 0;
	if (profile->untraced.bytes > 0)
		describe_growth(&account, profile);
	if (!account.exists)
		return account;
	for (enum memory_part part = MEMORY_TRACED; part <= MEMORY_FILES; part++)
		change += (uint64_t)memory[part];
	account.change = (int64_t)change;
	account.unexplained |= is_unexplained(memory, account.change);
	wording_add(&account.heading, "resident size %s by %s; traced blocks explain %s",
		    account.change < 0 ? "shrank" : "grew",
		    units_size((int64_t)(account.change < 0 ? -change : change)).text,
		    units_size(memory[MEMORY_TRACED]).text);
	if (memory[MEMORY_BEFORE])
		wording_add(&account.before,
			    "%s was resident before we attached, and is not traced",
			    units_size(memory[MEMORY_BEFORE]).text);
	if (memory[MEMORY_BEFORE] >= (int64_t)MIN_FOR_CENSUS &&
	    memory[MEMORY_BEFORE] > account.change)
		wording_add(&account.before, "; see perf-prof census -p PID");
	for (enum memory_part part = MEMORY_ALLOCATOR; part <= MEMORY_FILES; part++)
		add_line(&account, profile, part);
	qsort(account.lines, account.count, sizeof(*account.lines), largest_first);
	return account;
}
