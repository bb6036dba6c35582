// SPDX-License-Identifier: GPL-2.0
/*
 * Scripts read the lines that start with "unreachable", "held", "grew" and "shrank". No other line
 * starts with those words, and no line starts with a name from outside.
 */
#include "holding_lines.h"

#include <errno.h>

#include "census_wording.h"
#include "kernel_wording.h"
#include "util/base.h"
#include "util/units.h"

#define TOP_LOST 4
/* The groups of a kernel are of many drivers, and each may be a bug of its own. */
#define TOP_LOST_IN_KERNEL 10
#define TOP_ROOTS 5
#define TOP_ROOTS_AFTER_TYPES 3
#define TOP_SHRUNK 2
#define TOP_TYPES 8
#define TOP_SUGGESTED 20
#define TOP_PARTS 3
#define TOP_LOST_PARTS 2
/* Unless --top asks for them, roots and parts that are less than these shares are left out. */
#define ROOT_SHARE 100
#define PART_SHARE 20

struct lister {
	struct screen *screen;
	const struct profile *profile;
	const struct view *view;
	struct holdings holdings;
	bool types_first;
	/* More has no known holder than any root or lost group has, so that comes first. */
	bool unknown_leads;
	/* This is what the lines so far have left out, by the kind of holding. */
	struct {
		struct tally live;
		size_t count;
	} rest[HOLDING_UNKNOWN];
	int failure;
};

static size_t top_or(const struct lister *lister, size_t usual)
{
	return lister->view->top ? lister->view->top : usual;
}

static double magnitude(struct tally tally)
{
	return tally.bytes < 0 ? -(double)tally.bytes : (double)tally.bytes;
}

static bool is_positive(struct tally tally)
{
	return tally_compare(tally, (struct tally){ 0 }) > 0;
}

static struct wording size_of(const struct lister *lister, struct tally tally)
{
	return wording_bytes(lister->profile, tally.bytes);
}

static void print_text_sample(const struct lister *lister, const char *text)
{
	if (text)
		screen_line(lister->screen, "%*s  such as \"%s\"", SIZE_COLUMNS + 2, "", text);
}

static void print_part(const struct lister *lister, const struct holding_part *part)
{
	const char *text = part->own.text_sample;

	screen_line(lister->screen, "%*s  %s", SIZE_COLUMNS + 2, size_of(lister, part->all).text,
		    wording_part(lister->profile, part).text);
	for (size_t i = 0; !text && i < MIN(part->content_count, CONTENTS_KEPT); i++)
		text = part->contents[i].text_sample;
	print_text_sample(lister, text);
}

/* Prints the largest parts, or if the whole has shrunk, those that have shrunk most. */
static void print_parts(struct lister *lister, const struct holding *whole, enum part_rule rule,
			size_t top, double least)
{
	bool has_shrunk = whole->live.bytes < 0;
	struct holding_parts parts;

	/* Blocks move between paths, so a difference goes by their own labels alone. */
	if (lister->profile->difference)
		rule = PARTS_BY_LABEL;
	if (holding_parts_make(&parts, whole->rows, whole->row_count, rule))
		lister->failure = -ENOMEM;
	for (size_t i = 0; i < MIN(parts.count, top); i++) {
		const struct holding_part *part =
			&parts.items[has_shrunk ? parts.count - 1 - i : i];

		if ((part->all.bytes < 0) != has_shrunk || (i && magnitude(part->all) < least))
			break;
		if (!tally_empty(part->all))
			print_part(lister, part);
	}
	/* The gains would otherwise seem not to add up. */
	if (parts.count && !has_shrunk && (double)parts.items[parts.count - 1].all.bytes < -least)
		print_part(lister, &parts.items[parts.count - 1]);
	holding_parts_release(&parts);
}

static void print_types(struct lister *lister)
{
	const struct profile *profile = lister->profile;
	struct holding all = { .rows = lister->holdings.rows, .row_count = profile->row_count };
	double sum = 0;

	for (size_t i = 0; i < lister->holdings.count; i++)
		sum += magnitude(lister->holdings.items[i].live);
	if (!sum)
		return;
	screen_end_line(lister->screen);
	screen_line(lister->screen, "%s:",
		    profile->difference ? "The types and sizes that changed most" :
					  "The largest types and sizes");
	print_parts(lister, &all, PARTS_BY_LABEL, top_or(lister, TOP_TYPES),
		    lister->view->top ? 0 : sum / ROOT_SHARE);
}

static void begin_holding(const struct lister *lister, const char *word, const char *style,
			  const struct holding *holding)
{
	struct screen *screen = lister->screen;

	screen_end_line(screen);
	screen_style(screen, style);
	screen_printf(screen, "%s", word);
	screen_style(screen, SCREEN_PLAIN);
	screen_printf(screen, "  %s", size_of(lister, holding->live).text);
}

static void print_rate(const struct lister *lister, const struct holding *holding)
{
	const struct profile *profile = lister->profile;
	uint64_t span = profile_compared_span(profile);

	if (span && holding->live.bytes > 0)
		screen_printf(
			lister->screen, ", %s",
			wording_rate(profile, tally_per_hour(holding->live, span), span, FOR_PEOPLE)
				.text);
}

static void print_excuse(const struct lister *lister, enum excuse excuse)
{
	screen_printf(lister->screen, "    ");
	screen_put_lines(lister->screen, wording_excuse(excuse), "    ");
}

static void print_lost(struct lister *lister, const struct holding *holding)
{
	const struct profile *profile = lister->profile;
	struct screen *screen = lister->screen;
	bool is_kernel = origin_is_kernel_census(&profile->origin);
	bool has_more = holding->heads.objects != holding->live.objects;

	begin_holding(lister, holding->excuse ? "perhaps lost" : "unreachable",
		      holding->excuse ? SCREEN_BOLD : SCREEN_RED, holding);
	if (profile->difference) {
		print_rate(lister, holding);
		if (is_kernel)
			screen_line(screen, ", in %s",
				    wording_kernel_group(holding->name, false).text);
		else
			screen_line(screen, ", in %s and what they point to",
				    wording_label(holding->name).text);
	} else {
		screen_printf(screen, " in %s",
			      wording_blocks(profile, holding->heads.objects, holding->name).text);
		if (has_more)
			screen_printf(screen, ", and %s %s to",
				      is_kernel ? "what" : "the blocks that",
				      holding->heads.objects == 1 ? "it points" : "they point");
		screen_end_line(screen);
		print_text_sample(lister, holding->head_text_sample);
	}
	if (is_kernel && kernel_group_details(holding->name))
		screen_line(screen, "    (%s)", kernel_group_details(holding->name));
	if (has_more || profile->difference)
		print_parts(lister, holding, PARTS_BELOW_HEADS, TOP_LOST_PARTS,
			    magnitude(holding->live) / PART_SHARE);
	if (holding_space(holding) == SPACE_PAGES)
		screen_line(screen, "    " PAGES_CAVEAT);
	if (holding->excuse)
		print_excuse(lister, holding->excuse);
}

static void print_root(struct lister *lister, const struct holding *holding)
{
	struct screen *screen = lister->screen;
	const char *word = holding->live.bytes < 0 ? "shrank" : "grew";
	bool is_change = lister->profile->difference;
	struct tally after = holding->before;

	tally_add(&after, holding->live);
	begin_holding(lister, is_change ? word : "held", SCREEN_BOLD, holding);
	print_rate(lister, holding);
	screen_printf(screen, "%s", is_change ? "  " : " by ");
	screen_style(screen, SCREEN_BOLD);
	screen_printf(screen, "%s", wording_label(holding->name).text);
	screen_style(screen, SCREEN_PLAIN);
	if (is_change)
		screen_printf(screen, ", from %s to %s", units_size(holding->before.bytes).text,
			      units_size(after.bytes).text);
	if (lister->profile->census.has_other_allocator)
		screen_printf(screen, " (a guess)");
	screen_end_line(screen);
	print_parts(lister, holding, PARTS_BY_TYPE, lister->types_first ? 1 : TOP_PARTS,
		    magnitude(holding->live) / PART_SHARE);
}

static void leave_out(struct lister *lister, const struct holding *holding)
{
	if (tally_empty(holding->live))
		return;
	tally_add(&lister->rest[holding->kind].live, holding->live);
	lister->rest[holding->kind].count++;
}

/* The holdings of one kind lie together. */
static struct holdings of_kind(const struct lister *lister, enum holding_kind kind)
{
	struct holdings some = { 0 };

	for (size_t i = 0; i < lister->holdings.count; i++) {
		if (lister->holdings.items[i].kind == kind && !some.count++)
			some.items = &lister->holdings.items[i];
	}
	return some;
}

static void print_lost_groups(struct lister *lister)
{
	struct holdings lost = of_kind(lister, HOLDING_LOST);
	bool is_kernel = origin_is_kernel_census(&lister->profile->origin);
	size_t top = top_or(lister, is_kernel ? TOP_LOST_IN_KERNEL : TOP_LOST), shown = 0;

	for (size_t i = 0; i < lost.count; i++) {
		if (is_positive(lost.items[i].live) && shown++ < top)
			print_lost(lister, &lost.items[i]);
		else
			leave_out(lister, &lost.items[i]);
	}
}

/* Returns the most that a holding, or a part of the account, has changed by. */
static double largest_change(const struct lister *lister)
{
	double most = 0;

	for (size_t i = 0; i < lister->holdings.count; i++)
		most = MAX(most, magnitude(lister->holdings.items[i].live));
	for (size_t part = 0; part < CENSUS_FILES; part++)
		most = MAX(most, magnitude((struct tally){ lister->profile->census.parts[part] }));
	return most;
}

static void print_roots(struct lister *lister)
{
	struct holdings roots = of_kind(lister, HOLDING_HELD);
	size_t top = top_or(lister, lister->types_first ? TOP_ROOTS_AFTER_TYPES : TOP_ROOTS);
	size_t first = 0, end = roots.count;
	/* Beside a large change elsewhere, the few bytes that roots trade would only mislead. */
	bool shows_first = !lister->profile->difference || lister->view->gate;
	double least = 0;

	for (size_t i = 0; !lister->view->top && i < roots.count; i++)
		least += magnitude(roots.items[i].live) / ROOT_SHARE;
	if (!lister->view->top && !shows_first)
		least = MAX(least, largest_change(lister) / ROOT_SHARE);
	for (; first < MIN(end, top) && roots.items[first].live.bytes > 0; first++) {
		if ((first || !shows_first) && magnitude(roots.items[first].live) < least)
			break;
		print_root(lister, &roots.items[first]);
	}
	for (; end > first && roots.count - end < top_or(lister, TOP_SHRUNK); end--) {
		const struct holding *root = &roots.items[end - 1];

		if (root->live.bytes >= 0 || magnitude(root->live) < least)
			break;
		print_root(lister, root);
	}
	for (; first < end; first++)
		leave_out(lister, &roots.items[first]);
}

static void print_rest(const struct lister *lister)
{
	static const char *const nouns[HOLDING_UNKNOWN] = { "lost group", "root" };
	struct holdings unknown = of_kind(lister, HOLDING_UNKNOWN);
	struct wording rest = { "" };
	size_t most = 0;

	for (enum holding_kind kind = 0; kind < HOLDING_UNKNOWN; kind++) {
		size_t count = lister->rest[kind].count;

		if (!count)
			continue;
		most = MAX(most, of_kind(lister, kind).count);
		wording_add(&rest, "%s%s %s %s other %s%s", rest.text[0] ? ", " : "",
			    size_of(lister, lister->rest[kind].live).text,
			    kind == HOLDING_LOST ? "in" : "under",
			    wording_number((int64_t)count).text, nouns[kind],
			    count == 1 ? "" : "s");
	}
	if (unknown.count && !lister->unknown_leads && !tally_empty(unknown.items->live))
		wording_add(&rest, "%s%s in %s with no known holder", rest.text[0] ? ", " : "",
			    size_of(lister, unknown.items->live).text,
			    wording_blocks(lister->profile, unknown.items->live.objects, "blocks")
				    .text);
	if (!rest.text[0])
		return;
	screen_end_line(lister->screen);
	screen_printf(lister->screen, "The rest: %s", rest.text);
	if (most > lister->view->top)
		screen_printf(lister->screen, "; --top %zu shows more",
			      MIN(most, MAX(TOP_SUGGESTED, 2 * lister->view->top)));
	screen_line(lister->screen, ".");
}

/* Returns the most that one holding of a kind has, or has gained. */
static struct tally largest(const struct lister *lister, enum holding_kind kind)
{
	struct holdings some = of_kind(lister, kind);
	struct tally most = { 0 };

	for (size_t i = 0; i < some.count; i++) {
		if (tally_compare(some.items[i].live, most) > 0)
			most = some.items[i].live;
	}
	return most;
}

static void print_unknown(struct lister *lister)
{
	const struct holding *unknown = of_kind(lister, HOLDING_UNKNOWN).items;

	if (!unknown)
		return;
	begin_holding(lister, "no holder found", SCREEN_BOLD, unknown);
	print_rate(lister, unknown);
	screen_end_line(lister->screen);
	print_parts(lister, unknown, PARTS_BY_LABEL, TOP_PARTS,
		    magnitude(unknown->live) / PART_SHARE);
}

static void print_holdings(struct lister *lister)
{
	bool roots_lead = lister->profile->difference &&
			  largest(lister, HOLDING_HELD).bytes > largest(lister, HOLDING_LOST).bytes;

	lister->unknown_leads =
		largest(lister, HOLDING_UNKNOWN).bytes >
		MAX(largest(lister, HOLDING_HELD).bytes, largest(lister, HOLDING_LOST).bytes);
	if (lister->unknown_leads)
		print_unknown(lister);
	if (roots_lead)
		print_roots(lister);
	print_lost_groups(lister);
	if (!roots_lead)
		print_roots(lister);
	print_rest(lister);
}

int holding_lines_print(struct screen *screen, const struct profile *profile,
			const struct view *view, bool types_first, struct holding_facts *facts)
{
	struct lister lister = { screen, profile, view, .types_first = types_first };
	bool lacks_holders = census_lacks_holders(profile);

	lister.failure = holdings_make(&lister.holdings, profile);
	if (!lister.failure && (types_first || lacks_holders))
		print_types(&lister);
	if (!lister.failure && !lacks_holders)
		print_holdings(&lister);
	facts->has_lost_blocks = is_positive(largest(&lister, HOLDING_LOST));
	facts->has_growth = facts->has_lost_blocks || largest(&lister, HOLDING_HELD).bytes ||
			    largest(&lister, HOLDING_UNKNOWN).bytes;
	holdings_release(&lister.holdings);
	return lister.failure;
}
