// SPDX-License-Identifier: GPL-2.0
/*
 * The call graph, in DOT. A node is a program counter. A stack counts once towards a node or an
 * edge, however often recursion brings it back. Uncertain objects are only named in the title.
 */
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "escape.h"
#include "model/calls.h"
#include "string_table.h"
#include "util/array.h"
#include "util/base.h"
#include "util/units.h"
#include "view.h"
#include "wording.h"

#define MIN_NODE 0.01 /* a smaller part of its space gets no node */
/* Beyond these nobody can read the graph, and Graphviz takes minutes to lay it out. */
#define MAX_NODES 150
#define MAX_EDGES 120 /* besides the largest edge into and out of each node */
#define MAX_LABEL 72

/* What passes through a node or an edge. */
struct graph_flow {
	struct tally live;
	double size; /* what it is ranked and drawn by: in a difference, changes of either sign */
	const struct row *last_row;
};

struct graph_node {
	const struct frame *frame;
	struct graph_flow flow;
	bool shown, has_caller, has_callee;
};

struct graph_edge {
	uint32_t caller, callee;
	bool shown;
	bool direct; /* in some stack, no hidden frame lies between the two */
	struct graph_flow flow;
};

struct graph {
	const struct profile *profile;
	const struct space_total *space;
	struct string_table frames, pairs;
	struct graph_node *nodes; /* by the number of their frame */
	struct graph_edge *edges; /* by the number of their pair */
	size_t node_capacity, edge_capacity;
	double size;
	size_t hidden; /* nodes and edges beyond the maxima */
};

static double row_size(const struct graph *graph, const struct row *row)
{
	return fabs((double)profile_weight(graph->profile, row->live));
}

static void flow_add(struct graph_flow *flow, const struct graph *graph, const struct row *row)
{
	if (flow->last_row == row)
		return;
	flow->last_row = row;
	flow->size += row_size(graph, row);
	tally_add(&flow->live, row->live);
}

static bool is_known(const struct frame *frame)
{
	return frame->module || frame_function(frame);
}

/* A frame of no known file is skipped, unless its stack has nothing better. */
static int add_nodes(struct graph *graph, const struct row *row)
{
	const struct stack *stack = row->stack;
	bool any_known = false;

	for (uint32_t i = 0; i < stack->depth; i++)
		any_known |= is_known(stack->frames[i]);
	for (uint32_t i = 0; i < stack->depth; i++) {
		uint32_t number = string_table_pointer(&graph->frames, stack->frames[i]);

		if (graph->frames.failed ||
		    ARRAY_RESERVE(graph->nodes, graph->node_capacity, (size_t)number + 1))
			return -ENOMEM;
		graph->nodes[number].frame = stack->frames[i];
		if (!any_known || is_known(stack->frames[i]))
			flow_add(&graph->nodes[number].flow, graph, row);
	}
	graph->size += row_size(graph, row);
	return 0;
}

static int by_node_size(const void *left, const void *right)
{
	const struct graph_node *const *a = left, *const *b = right;

	return COMPARE((*b)->flow.size, (*a)->flow.size) ?: COMPARE(*a, *b);
}

static int choose_nodes(struct graph *graph)
{
	struct graph_node **large = calloc(graph->frames.listed.count + 1, sizeof(*large));
	size_t count = 0;

	if (!large)
		return -ENOMEM;
	for (size_t i = 0; graph->nodes && i < graph->frames.listed.count; i++) {
		double size = graph->nodes[i].flow.size;

		if (size > 0 && size >= graph->size * MIN_NODE)
			large[count++] = &graph->nodes[i];
	}
	qsort(large, count, sizeof(*large), by_node_size);
	for (size_t i = 0; i < MIN(count, MAX_NODES); i++)
		large[i]->shown = true;
	graph->hidden += count - MIN(count, MAX_NODES);
	free(large);
	return 0;
}

static int add_edge(struct graph *graph, const struct row *row, struct graph_edge model)
{
	uint32_t number = string_table_pair(&graph->pairs, model.caller, model.callee);
	struct graph_edge *edge;

	if (graph->pairs.failed ||
	    ARRAY_RESERVE(graph->edges, graph->edge_capacity, (size_t)number + 1))
		return -ENOMEM;
	edge = &graph->edges[number];
	edge->caller = model.caller;
	edge->callee = model.callee;
	edge->direct |= model.direct;
	flow_add(&edge->flow, graph, row);
	return 0;
}

static int add_edges(struct graph *graph, const struct row *row)
{
	struct graph_edge edge = { 0 };
	bool has_callee = false;

	for (uint32_t i = 0; graph->nodes && i < row->stack->depth; i++) {
		edge.caller = string_table_pointer(&graph->frames, row->stack->frames[i]);
		if (!graph->nodes[edge.caller].shown) {
			edge.direct = false;
			continue;
		}
		if (has_callee && add_edge(graph, row, edge))
			return -ENOMEM;
		edge = (struct graph_edge){ .callee = edge.caller, .direct = true };
		has_callee = true;
	}
	return 0;
}

static int by_edge_size(const void *left, const void *right)
{
	const struct graph_edge *a = left, *b = right;
	int order = COMPARE(b->flow.size, a->flow.size);

	if (!order)
		order = COMPARE(a->caller, b->caller);
	return order ? order : COMPARE(a->callee, b->callee);
}

static void choose_edges(struct graph *graph)
{
	qsort(graph->edges, graph->pairs.listed.count, sizeof(*graph->edges), by_edge_size);
	for (size_t i = 0; i < graph->pairs.listed.count; i++) {
		struct graph_edge *edge = &graph->edges[i];
		struct graph_node *caller = &graph->nodes[edge->caller];
		struct graph_node *callee = &graph->nodes[edge->callee];

		edge->shown = i < MAX_EDGES || !caller->has_callee || !callee->has_caller;
		graph->hidden += !edge->shown;
		if (caller != callee)
			caller->has_callee = callee->has_caller = true;
	}
}

static int for_live_rows(struct graph *graph, int (*visit)(struct graph *, const struct row *))
{
	for (size_t i = 0; i < graph->space->certain_rows; i++) {
		const struct row *row = &graph->space->rows[i];

		if (row_size(graph, row) > 0 && visit(graph, row))
			return -ENOMEM;
	}
	return 0;
}

static void print_node(const struct graph *graph, size_t number, FILE *out)
{
	const struct graph_node *node = &graph->nodes[number];
	const struct frame *frame = node->frame;
	const struct line *line = frame->line_count ? &frame->lines[frame->line_count - 1] : NULL;
	const struct profile *profile = graph->profile;
	double share = node->flow.size / graph->size;
	/*
	 * A node is blue for less than before, red for more, and amber where nothing is compared.
	 */
	double hue_of_change = profile_weight(profile, node->flow.live) < 0 ? 0.59 : 0.02;
	double hue = profile->difference ? hue_of_change : 0.10;
	struct label buffer;

	fprintf(out, "n%d_%zu [label=\"", (int)graph->space->kind, number);
	escape_print_clipped(out, SYNTAX_DOT, frame_name(frame, &buffer), MAX_LABEL);
	if (line && line->file) {
		fputs("\\n", out);
		escape_print_clipped(out, SYNTAX_DOT, path_base(line->file), MAX_LABEL);
		if (line->number)
			fprintf(out, ":%" PRIu32, line->number);
	} else if (line && frame->displacement) {
		fprintf(out, "+0x%" PRIx64, frame->displacement);
	}
	if (line && line->function && frame_library(frame)) {
		fputs("\\n", out);
		escape_print_clipped(out, SYNTAX_DOT, frame_library(frame), MAX_LABEL);
	}
	fprintf(out, "\\n%s (%.1f%%)\", fontsize=%.1f, fillcolor=\"%.2f %.2f 1\"];\n",
		wording_each(profile, node->flow.live, 0).text, 100 * share, 9 + 11 * sqrt(share),
		hue, 0.06 + 0.5 * share);
}

static void print_graph(const struct graph *graph, bool clustered, FILE *out)
{
	int kind = (int)graph->space->kind;

	if (clustered)
		fprintf(out, "subgraph cluster_%d {\nlabel=\"%s\";\n", kind,
			space_traits[kind].name);
	for (size_t i = 0; graph->nodes && i < graph->frames.listed.count; i++) {
		if (graph->nodes[i].shown)
			print_node(graph, i, out);
	}
	for (size_t i = 0; graph->edges && i < graph->pairs.listed.count; i++) {
		const struct graph_edge *edge = &graph->edges[i];

		if (!edge->shown)
			continue;
		fprintf(out,
			"n%d_%" PRIu32 " -> n%d_%" PRIu32 " [label=\" %s\", penwidth=%.2f%s];\n",
			kind, edge->caller, kind, edge->callee,
			wording_each(graph->profile, edge->flow.live, 0).text,
			0.7 + 6 * edge->flow.size / graph->size,
			edge->direct ? "" : ", style=dashed");
	}
	if (clustered)
		fputs("}\n", out);
}

static void print_title(const struct profile *profile, const struct totals *totals, size_t hidden,
			FILE *out)
{
	struct caveats caveats = wording_caveats(profile);
	const struct origin *origin = &profile->origin;

	fprintf(out, "label=\"%s\\l", wording_title(profile).text);
	for (size_t i = 0; i < totals->count; i++)
		fprintf(out, "%s\\l",
			wording_space(profile, &totals->spaces[i], totals->count > 1).text);
	if (profile->rss)
		fprintf(out, "maximum RSS: %s\\l", units_size((int64_t)profile->rss).text);
	if (profile->moment == MOMENT_END && origin->traits & (ORIGIN_TIMES | ORIGIN_CPU_TIMES) &&
	    profile->time > origin->started)
		fprintf(out, "time: %s\\l", units_time(profile->time - origin->started).text);
	for (size_t i = 0; i < caveats.count; i++) {
		escape_print(out, SYNTAX_DOT, caveats.items[i].text);
		fputs("\\l", out);
	}
	fputs("Nodes under 1% are left out", out);
	if (hidden)
		fprintf(out, ", and so are %zu more nodes and edges", hidden);
	fputs(". A dashed edge passes through such nodes.\\l\";\n", out);
}

int report_call_graph(const struct profile *profile, const struct view *view UNUSED, FILE *out)
{
	struct totals totals = profile_totals(profile);
	size_t hidden = 0;
	int err = 0;

	fputs("digraph calls {\n"
	      "graph [fontname=Helvetica, labelloc=t, labeljust=l, pad=0.2, ranksep=0.3, nslimit=4];\n"
	      "node [fontname=Helvetica, shape=box, style=\"filled,rounded\", color=\"#857d6f\"];\n"
	      "edge [fontname=Helvetica, fontsize=10, color=\"#857d6f\", arrowsize=0.7];\n",
	      out);
	for (size_t i = 0; !err && i < totals.count; i++) {
		struct graph graph = { profile, &totals.spaces[i] };

		err = for_live_rows(&graph, add_nodes);
		if (!err)
			err = choose_nodes(&graph);
		if (!err)
			err = for_live_rows(&graph, add_edges);
		if (!err && graph.nodes && graph.edges)
			choose_edges(&graph);
		if (!err)
			print_graph(&graph, totals.count > 1, out);
		hidden += graph.hidden;
		string_table_release(&graph.frames);
		string_table_release(&graph.pairs);
		free(graph.nodes);
		free(graph.edges);
	}
	print_title(profile, &totals, hidden, out);
	fputs("}\n", out);
	return err;
}
