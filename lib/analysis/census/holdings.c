// SPDX-License-Identifier: GPL-2.0
/* Sorts the rows by their keys, and sums each run of equal keys. A file may hold any path. */
#include "holdings.h"

#include <errno.h>
#include <string.h>

#include "util/array.h"
#include "util/base.h"

const char *holder_path_name(const struct stack *path, uint32_t step)
{
	const char *name = step < path->depth ? frame_function(path->frames[step]) : NULL;

	return name ? name : "blocks";
}

const char *holder_path_root(const struct stack *path)
{
	return path->depth > 1 ? holder_path_name(path, path->depth - 1) : UNKNOWN_HOLDER;
}

/* Returns an empty holding with the key of a row. */
static struct holding holding_of(const struct row *row)
{
	const struct stack *path = row->stack;
	const char *root = holder_path_root(path);

	if (!strcmp(root, LOST_HOLDER))
		return (struct holding){ HOLDING_LOST, holder_path_name(path, path->depth - 2) };
	return (struct holding){ strcmp(root, UNKNOWN_HOLDER) ? HOLDING_HELD : HOLDING_UNKNOWN,
				 root };
}

/* In a difference the excuse is that of the later side, so it cannot keep rows apart. */
static int compare_holders(const void *left, const void *right, void *context)
{
	const struct row *a = *(const struct row *const *)left;
	const struct row *b = *(const struct row *const *)right;
	const struct profile *profile = context;
	struct holding of_a = holding_of(a), of_b = holding_of(b);
	int order = COMPARE(of_a.kind, of_b.kind);

	if (!order)
		order = strcmp(of_a.name, of_b.name);
	if (!order && of_a.kind == HOLDING_LOST && !profile->difference)
		order = COMPARE(a->evidence.excuse, b->evidence.excuse);
	return order;
}

static int compare_holdings(const void *left, const void *right)
{
	const struct holding *a = left, *b = right;
	int order = COMPARE(a->kind, b->kind);

	if (!order)
		order = COMPARE(a->excuse != EXCUSE_NONE, b->excuse != EXCUSE_NONE);
	if (!order)
		order = tally_compare(b->live, a->live);
	return order ? order : COMPARE(a->rows, b->rows);
}

static void add_to_holding(struct holding *holding, const struct row *row)
{
	holding->row_count++;
	tally_add(&holding->live, row->live);
	tally_add(&holding->before, row->before);
	if (holding->kind != HOLDING_LOST)
		return;
	holding->excuse = MAX(holding->excuse, row->evidence.excuse);
	if (row->stack->depth > 2)
		return;
	tally_add(&holding->heads, row->live);
	tally_subtract(&holding->heads, row->evidence.indirect);
	holding->head_text_sample = row->text_sample;
}

int holdings_make(struct holdings *holdings, const struct profile *profile)
{
	const struct row **rows = calloc(profile->row_count + 1, sizeof(const struct row *));
	struct holding *last = NULL;

	*holdings = (struct holdings){ .rows = rows };
	if (!rows)
		return -ENOMEM;
	for (size_t i = 0; i < profile->row_count; i++)
		rows[i] = &profile->rows[i];
	qsort_r(rows, profile->row_count, sizeof(const struct row *), compare_holders,
		(void *)profile);
	for (size_t i = 0; i < profile->row_count; i++) {
		if (!last || compare_holders(last->rows, &rows[i], (void *)profile)) {
			last = ARRAY_APPEND(holdings->items, holdings->count, holdings->capacity);
			if (!last)
				return -ENOMEM;
			*last = holding_of(rows[i]);
			last->rows = &rows[i];
		}
		add_to_holding(last, rows[i]);
	}
	ARRAY_SORT(holdings->items, holdings->count, compare_holdings);
	return 0;
}

void holdings_release(struct holdings *holdings)
{
	free(holdings->items);
	free(holdings->rows);
	*holdings = (struct holdings){ 0 };
}

static const char *own_label(const struct row *row)
{
	return holder_path_name(row->stack, 0);
}

/* Returns the label of the part that a row counts for. Only a type's frame has a module. */
static const char *part_label(const struct row *row, enum part_rule rule)
{
	const struct stack *path = row->stack;

	for (uint32_t step = 0; rule == PARTS_BY_TYPE && step + 1 < path->depth; step++) {
		if (path->frames[step]->module)
			return holder_path_name(path, step);
	}
	return own_label(row);
}

static int compare_labels(const void *left, const void *right, void *context)
{
	const struct row *a = *(const struct row *const *)left;
	const struct row *b = *(const struct row *const *)right;
	const enum part_rule *rule = context;
	int order = strcmp(part_label(a, *rule), part_label(b, *rule));

	if (!order)
		order = strcmp(own_label(a), own_label(b));
	if (!order)
		order = tally_compare(b->live, a->live);
	return order ? order : COMPARE(a, b);
}

static int compare_parts(const void *left, const void *right)
{
	const struct holding_part *a = left, *b = right;
	int order = tally_compare(b->all, a->all);

	return order ? order : COMPARE(a->rows, b->rows);
}

static void add_content(struct holding_part *part, struct label_total content)
{
	size_t place = MIN(part->content_count, CONTENTS_KEPT);

	part->content_count++;
	for (; place && content.live.bytes > part->contents[place - 1].live.bytes; place--) {
		if (place < CONTENTS_KEPT)
			part->contents[place] = part->contents[place - 1];
	}
	if (place < CONTENTS_KEPT)
		part->contents[place] = content;
}

/* The part's rows are ordered by their own labels. */
static void sum_part(struct holding_part *part, enum part_rule rule)
{
	for (size_t i = 0; i < part->row_count;) {
		struct label_total total = { own_label(part->rows[i]) };

		for (; i < part->row_count && !strcmp(own_label(part->rows[i]), total.label); i++) {
			const struct row *row = part->rows[i];

			tally_add(&total.live,
				  rule == PARTS_BELOW_HEADS ? row->evidence.indirect : row->live);
			if (!total.text_sample)
				total.text_sample = row->text_sample;
		}
		tally_add(&part->all, total.live);
		if (!strcmp(total.label, part->own.label))
			part->own = total;
		else
			add_content(part, total);
	}
}

int holding_parts_make(struct holding_parts *parts, const struct row *const *rows, size_t count,
		       enum part_rule rule)
{
	const struct row **sorted = calloc(count + 1, sizeof(const struct row *));

	*parts = (struct holding_parts){ .rows = sorted };
	if (!sorted)
		return -ENOMEM;
	memcpy(sorted, rows, count * sizeof(const struct row *));
	qsort_r(sorted, count, sizeof(const struct row *), compare_labels, &rule);
	for (size_t i = 0; i < count;) {
		struct holding_part part = { .own.label = part_label(sorted[i], rule),
					     .rows = &sorted[i] };

		for (; i < count && !strcmp(part_label(sorted[i], rule), part.own.label); i++)
			part.row_count++;
		sum_part(&part, rule);
		if (ARRAY_PUSH(parts->items, parts->count, parts->capacity, part))
			return -ENOMEM;
	}
	ARRAY_SORT(parts->items, parts->count, compare_parts);
	return 0;
}

void holding_parts_release(struct holding_parts *parts)
{
	free(parts->items);
	free(parts->rows);
	*parts = (struct holding_parts){ 0 };
}
