// SPDX-License-Identifier: GPL-2.0
/*
 * The tree is cut into runs, each of which ends where its stacks part or end. Every frame has a
 * cost, which grows along a run and from each branch to the next lighter one. The frames that cost
 * no more than some allowance are shown, and that is raised for as long as the lines fit. So a
 * branch is opened early, however small it is and however far out the stacks part.
 */
#include "call_lines.h"

#include <inttypes.h>
#include <string.h>

#include "analysis/short_name.h"
#include "util/base.h"
#include "util/str.h"

#define COST_OF_TRUNK_FRAME 3
#define COST_OF_BRANCH_FRAME 8
#define COST_OF_FIRST_PARTING 2
#define COST_OF_PARTING 10
#define COST_OF_LIGHTER_BRANCH 1
#define MAX_ALLOWANCE (MAX_CALL_LINES * COST_OF_PARTING)

#define MAX_PARTINGS 8 /* within each other */
#define BRANCH_WIDTH 3
#define ALIGNED_NAME 56 /* columns; a wider name pushes its place out */
#define MAX_NAME 96
#define MAX_CALLEE 32
#define GAP 2

struct call_line {
	/* This is NULL in the line that sums up the branches which are left out. */
	const struct call_node *node;
	char prefix[MAX_PARTINGS * BRANCH_WIDTH + 1];
	struct tally live; /* of the branch that starts here, or of those that are left out */
	size_t branches; /* how many of them `live` is of */
	size_t skipped; /* frames between this one and the line above */
	size_t parts_into; /* branches after this one, none of which is shown */
	bool is_example; /* it lies in the heaviest of those, and `live` is its part */
};

struct call_layout {
	struct call_line lines[MAX_CALL_LINES];
	size_t count, limit;
	unsigned int allowance;
	bool has_many_owners, overflows, is_whole;
};

/* Where a run starts. */
struct branch {
	const struct call_node *head;
	unsigned int cost, depth;
	unsigned int step; /* the cost of each further frame */
	char first_prefix[MAX_PARTINGS * BRANCH_WIDTH + 1], prefix[MAX_PARTINGS * BRANCH_WIDTH + 1];
};

static void lay_out_run(struct call_layout *layout, const struct branch *branch);

static struct call_line *add_line(struct call_layout *layout, const struct call_node *node,
				  const char *prefix)
{
	struct call_line *line;

	layout->overflows |= layout->count == layout->limit;
	if (layout->overflows)
		return NULL;
	line = &layout->lines[layout->count++];
	*line = (struct call_line){ node };
	snprintf(line->prefix, sizeof(line->prefix), "%s", prefix);
	return line;
}

static size_t count_callers(const struct call_node *node)
{
	size_t count = 0;

	for (const struct call_node *caller = node->callers; caller; caller = caller->next)
		count++;
	return count;
}

static void set_prefixes(struct branch *branch, const char *outer, bool is_last)
{
	const int room = (MAX_PARTINGS - 1) * BRANCH_WIDTH;

	snprintf(branch->first_prefix, sizeof(branch->first_prefix), "%.*s%s", room, outer,
		 is_last ? "`- " : "|- ");
	snprintf(branch->prefix, sizeof(branch->prefix), "%.*s%s", room, outer,
		 is_last ? "   " : "|  ");
}

static unsigned int cost_of_parting(const struct branch *branch)
{
	return branch->cost + (branch->depth ? COST_OF_PARTING : COST_OF_FIRST_PARTING);
}

/*
 * Only the heaviest branch goes on before all have their first lines. A last branch takes no more
 * room than the line that would sum it up.
 */
static void lay_out_parting(struct call_layout *layout, const struct call_node *node,
			    const struct branch *outer)
{
	struct branch branch = { node->callers, cost_of_parting(outer), outer->depth + 1,
				 COST_OF_BRANCH_FRAME };
	unsigned int width = (unsigned int)MIN(count_callers(node), MAX_CALL_LINES);
	struct call_line *rest;

	while (branch.head && !layout->overflows &&
	       (branch.cost <= layout->allowance || !branch.head->next)) {
		set_prefixes(&branch, outer->prefix, !branch.head->next);
		lay_out_run(layout, &branch);
		branch.head = branch.head->next;
		branch.cost += COST_OF_LIGHTER_BRANCH;
		branch.step = COST_OF_BRANCH_FRAME + width * COST_OF_LIGHTER_BRANCH;
	}
	if (!branch.head)
		return;
	layout->is_whole = false;
	set_prefixes(&branch, outer->prefix, true);
	rest = add_line(layout, NULL, branch.first_prefix);
	for (; rest && branch.head; branch.head = branch.head->next) {
		tally_add(&rest->live, branch.head->live);
		rest->branches++;
	}
}

static bool is_shown_above(const struct call_layout *layout, const struct call_node *node)
{
	for (size_t i = 0; i < layout->count; i++) {
		if (layout->lines[i].node && layout->lines[i].node->rest == node->rest)
			return true;
	}
	return false;
}

static const struct call_node *end_of_run(const struct call_node *node)
{
	while (call_node_sole_caller(node))
		node = node->callers;
	return node;
}

/*
 * A branch that joins an earlier one ends at the first frame that the two have in common. The many
 * parts of one structure would all repeat that frame, so they end just before it.
 */
static const struct call_node *end_of_leaf(const struct call_layout *layout,
					   const struct call_node *node)
{
	while (node->callers && !is_shown_above(layout, node)) {
		if (layout->has_many_owners && is_shown_above(layout, node->callers))
			break;
		node = node->callers;
	}
	return node;
}

/* The user's outermost frame below main() is the test, or the handler of the request. */
static const struct call_node *find_entry(const struct call_node *node,
					  const struct call_node *last)
{
	const struct call_node *entry = node;

	while (node != last && node->callers) {
		const struct call *call = &(node = node->callers)->at.call;

		if ((call_has_source(call) || !call_has_source(&entry->at.call)) && call->line &&
		    !str_equal(call->line->function, "main"))
			entry = node;
	}
	return entry;
}

/*
 * A constructor may be many frames deep in its own file. Whoever calls into a file is given the
 * block, and is more likely to have lost it, so only such frames add to each other's cost.
 */
static bool is_called_from_another_file(const struct call_node *node)
{
	const struct call *callee = &node->at.call, *caller = &node->callers->at.call;

	return call_has_source(caller) &&
	       !(call_has_source(callee) && str_equal(callee->line->file, caller->line->file));
}

/* Stacks that part within one file get the frame at which the heaviest of them leaves it. */
static void add_example(struct call_layout *layout, const struct call_node *node,
			const char *prefix)
{
	struct call_line *line;
	size_t skipped = 0;

	for (; node->callers && !is_called_from_another_file(node); node = node->callers)
		skipped++;
	line = node->callers ? add_line(layout, node->callers, prefix) : NULL;
	if (!line)
		return;
	line->live = node->callers->live;
	line->skipped = skipped;
	line->is_example = true;
}

static void lay_out_run(struct call_layout *layout, const struct branch *branch)
{
	const struct call_node *node = branch->head, *last = end_of_run(node), *landmark = NULL;
	bool parts = last->callers != NULL;
	bool opens = parts && branch->depth < MAX_PARTINGS &&
		     cost_of_parting(branch) + COST_OF_LIGHTER_BRANCH <= layout->allowance;
	struct call_line *line;
	unsigned int cost = branch->cost, crossing_cost = cost, step = branch->step;
	size_t skipped = 0;

	if (!parts)
		last = end_of_leaf(layout, node);
	line = add_line(layout, node, branch->first_prefix);
	if (!line)
		return;
	line->live = node->live;
	line->branches = branch->depth > 0;
	if (opens)
		landmark = last;
	else if (!parts && cost + step <= layout->allowance)
		landmark = find_entry(node, last);
	if (!opens && landmark && is_shown_above(layout, landmark))
		landmark = NULL;
	while (node != last && node->callers) {
		bool crosses = is_called_from_another_file(node);

		node = node->callers;
		cost += step;
		crossing_cost += crosses ? step : 0;
		if ((crosses ? crossing_cost : cost) + step > layout->allowance &&
		    node != landmark) {
			layout->is_whole = false;
			skipped++;
			continue;
		}
		line = add_line(layout, node, branch->prefix);
		if (!line)
			return;
		line->skipped = skipped;
		skipped = 0;
	}
	if (opens) {
		lay_out_parting(layout, last, branch);
	} else if (parts) {
		layout->is_whole = false;
		line->parts_into = count_callers(last);
		if (crossing_cost == branch->cost && crossing_cost + step <= layout->allowance)
			add_example(layout, last, branch->prefix);
	}
}

static void lay_out_with(struct call_layout *layout, const struct call_tree *tree,
			 unsigned int allowance)
{
	struct branch trunk = { call_node_sole_caller(&tree->root), .step = COST_OF_TRUNK_FRAME };

	layout->count = 0;
	layout->allowance = allowance;
	layout->overflows = false;
	layout->is_whole = true;
	layout->has_many_owners = !trunk.head;
	if (trunk.head)
		lay_out_run(layout, &trunk);
	else
		lay_out_parting(layout, &tree->root, &trunk);
}

static void lay_out(struct call_layout *layout, const struct call_tree *tree, size_t limit)
{
	unsigned int allowance = 0;

	layout->limit = MIN(limit, MAX_CALL_LINES);
	do
		lay_out_with(layout, tree, ++allowance);
	while (!layout->overflows && !layout->is_whole && allowance < MAX_ALLOWANCE);
	if (layout->overflows)
		lay_out_with(layout, tree, allowance - 1);
}

size_t call_lines_count(const struct call_tree *tree, size_t limit)
{
	struct call_layout layout;

	lay_out(&layout, tree, limit);
	return layout.count;
}

struct wording call_place(const struct call *call)
{
	struct wording place = { "" };

	if (call_has_source(call)) {
		wording_add(&place, "%s", path_base(call->line->file));
		if (call->line->number)
			wording_add(&place, ":%" PRIu32, call->line->number);
	} else if (frame_function(call->frame) && frame_library(call->frame)) {
		wording_add(&place, "%s", frame_library(call->frame));
	}
	return place;
}

/* A name that is too long loses its outer scopes, since its end says most. */
static struct wording name_of(const struct call *call, size_t columns)
{
	struct label made_up, shortened;
	const char *name = short_name(call_name(call, &made_up), false, &shortened);
	const char *rest = name, *scope;

	while (screen_width(rest) + strlen("...") > columns && (scope = strstr(rest + 1, "::")))
		rest = scope;
	return wording_make("%s%s", rest == name ? "" : "...", rest);
}

/* A library's long name is cut to its class and its method: "Iterator::collect". */
static struct wording callee_name(const struct call *callee)
{
	struct wording name = name_of(callee, SIZE_MAX);
	const char *class = name.text, *method = NULL, *scope;
	size_t length;

	for (scope = name.text; (scope = strstr(scope, "::")); scope += strlen("::")) {
		if (str_starts_with(scope, "::<"))
			continue;
		if (method)
			class = method + strlen("::");
		method = scope;
	}
	if (!method || strlen(name.text) <= MAX_CALLEE)
		return name;
	length = (size_t)(method - class);
	if (length && method[-1] == '>' && !memchr(class, '<', length))
		length--;
	return wording_make("%.*s%s", (int)length, class, method);
}

static void add_remark(struct wording *remarks, const char *before, const char *text)
{
	wording_add(remarks, "%s%s%s", remarks->text[0] ? "; " : "", before, text);
}

static struct wording remarks_of(const struct profile *profile, const struct call_line *line)
{
	const struct call *callee = &line->node->at.callee;
	struct wording remarks = { "" };

	if (line->branches)
		remarks = wording_rounded(profile, line->live);
	if (line->is_example)
		add_remark(&remarks, "among them, with ",
			   wording_rounded(profile, line->live).text);
	if (line->skipped)
		add_remark(&remarks, "through ",
			   wording_count((int64_t)line->skipped, "more frame").text);
	else if (callee->frame)
		add_remark(&remarks, "calls ", callee_name(callee).text);
	if (line->node->recurs)
		add_remark(&remarks, "", "recursive");
	if (line->parts_into > 1)
		add_remark(&remarks, "from ",
			   wording_count((int64_t)line->parts_into, "place").text);
	return remarks;
}

/* Adds a cell to the line, at `column` if the line has not passed that. */
static void put_cell(struct screen *screen, size_t column, const char *text, size_t limit)
{
	if (!*text)
		return;
	screen_printf(screen, "%*s", (int)(MAX(column, screen->column + GAP) - screen->column), "");
	screen_put(screen, text, limit);
}

void call_lines_print(struct screen *screen, const char *indent, const struct profile *profile,
		      const struct call_tree *tree, size_t limit)
{
	size_t names = 0, places = 0;
	struct call_layout layout;

	lay_out(&layout, tree, limit);
	for (const struct call_line *line = layout.lines; line < layout.lines + layout.count;
	     line++) {
		size_t width;

		if (!line->node)
			continue;
		width = strlen(line->prefix) +
			screen_width(name_of(&line->node->at.call, MAX_NAME).text);
		names = MAX(names, MIN(width, ALIGNED_NAME));
		width = screen_width(call_place(&line->node->at.call).text);
		places = MAX(places, MIN(width, MAX_PLACE));
	}
	names += strlen(indent) + GAP;
	for (const struct call_line *line = layout.lines; line < layout.lines + layout.count;
	     line++) {
		screen_printf(screen, "%s%s", indent, line->prefix);
		if (line->node) {
			size_t room = MAX_NAME - strlen(line->prefix);

			screen_put(screen, name_of(&line->node->at.call, room).text, room);
			put_cell(screen, names, call_place(&line->node->at.call).text, MAX_PLACE);
			put_cell(screen, names + places + GAP, remarks_of(profile, line).text,
				 SCREEN_COLUMNS);
		} else {
			screen_printf(screen, "%s, with %s",
				      wording_count((int64_t)line->branches, "more place").text,
				      wording_rounded(profile, line->live).text);
		}
		screen_end_line(screen);
	}
}
