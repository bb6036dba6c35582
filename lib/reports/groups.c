/* The text of --by owner, --by library and --by comm. Every figure in a list is for one copy. */
#include <inttypes.h>

#include "model/calls.h"
#include "util/str.h"
#include "view.h"
#include "wording.h"

#define WEIGHT_COLUMNS 14
#define EXAMPLE_CALLS 8

static const struct {
	const char *title;
	size_t top;
} lists[] = {
	[BY_OWNER] = { "owner", 16 },
	[BY_LIBRARY] = { "library", 10 },
	[BY_COMM] = { "comm", 16 },
};

static void print_example(const struct stack *stack, FILE *out)
{
	struct call call = { stack };
	struct label buffer;

	if (!stack->depth)
		return;
	fprintf(out, "%*s  e.g. ", WEIGHT_COLUMNS, "");
	for (int i = 0; i < EXAMPLE_CALLS && call_next(&call); i++) {
		fputs(i ? " < " : "", out);
		str_print(out, call_name(&call, &buffer));
	}
	fputc('\n', out);
}

static int print_list(const struct profile *profile, const struct space_total *space,
		      const struct view *view, enum grouping by, FILE *out)
{
	size_t top = view->top ? view->top : lists[by].top;
	struct tally rest = { 0 };
	struct groups groups;
	int err = groups_make(&groups, profile, space, by, &view->allocators);

	fprintf(out, "by %s:\n", lists[by].title);
	for (size_t i = 0; !err && i < groups.count; i++) {
		const struct group *group = &groups.items[i];

		if (i >= top) {
			tally_add(&rest, group->live);
			continue;
		}
		fprintf(out, "%*s  ", WEIGHT_COLUMNS,
			wording_each(profile, group->live, view->copies).text);
		if (group->library) {
			str_print(out, group->library);
			fputs(": ", out);
		}
		str_print(out, group->name);
		fputc('\n', out);
		if (by == BY_OWNER)
			print_example(group->largest->stack, out);
	}
	if (!err && groups.count > top)
		fprintf(out, "%*s  (%zu more)\n", WEIGHT_COLUMNS,
			wording_each(profile, rest, view->copies).text, groups.count - top);
	groups_release(&groups);
	return err;
}

int report_groups(const struct profile *profile, const struct space_total *space,
		  const struct view *view, FILE *out)
{
	int err = 0;

	fprintf(out, "net %s: %s", profile->difference ? "change" : "retained",
		wording_each(profile, space->certain, 0).text);
	if (view->copies)
		fprintf(out, " = %s per copy (count %" PRIu64 ")",
			wording_each(profile, space->certain, view->copies).text, view->copies);
	fputc('\n', out);
	if (!tally_empty(space->uncertain))
		fprintf(out, "possibly freed, and not counted: %s\n",
			wording_each(profile, space->uncertain, 0).text);
	if (view->by == BY_OWNER)
		err = print_list(profile, space, view, BY_LIBRARY, out);
	return err ? err : print_list(profile, space, view, view->by, out);
}
