// SPDX-License-Identifier: GPL-2.0
/*
 * The flame graph as an SVG file. It holds a static picture for viewers that run no scripts; in a
 * browser, flame.js redraws it from the data, with search and zoom.
 */
#include <inttypes.h>

#include "analysis/short_name.h"
#include "flame.h"
#include "reports/assets.h"
#include "reports/escape.h"
#include "reports/view.h"
#include "reports/wording.h"
#include "util/base.h"

/* These sizes are in pixels. flame.js has the same row height and character width. */
#define PAGE_WIDTH 1200
#define MARGIN 12
#define ROW_HEIGHT 18
#define CHARACTER_WIDTH 7.3
#define TEXT_INSET 4
#define MIN_WIDTH 0.5
#define TITLE_HEIGHT 30

#define MIN_LABEL 3

static double pixels(const struct flame *flame, double weight)
{
	return weight * (PAGE_WIDTH - 2 * MARGIN) / flame->boxes[0].width;
}

static void print_box(const struct flame *flame, const struct box *box, FILE *out)
{
	struct label buffer;
	const char *name = short_name(folded_stacks_name(&flame->paths, box->name), true, &buffer);
	double x = MARGIN + pixels(flame, box->start), width = pixels(flame, box->width);
	double columns = (width - 2 * TEXT_INSET) / CHARACTER_WIDTH;
	uint32_t y = box->depth * ROW_HEIGHT;

	fprintf(out,
		"<rect x=\"%.1f\" y=\"%" PRIu32 "\" width=\"%.1f\" height=\"%d\" fill=\"#%06" PRIx32
		"\"/>\n",
		x, y, width > 2 ? width - 1 : width, ROW_HEIGHT - 1, flame_colour(flame, box));
	if (columns < MIN_LABEL)
		return;
	fprintf(out, "<text x=\"%.1f\" y=\"%" PRIu32 "\">", x + TEXT_INSET, y + ROW_HEIGHT - 5);
	escape_print_clipped(out, SYNTAX_XML, name, (size_t)columns);
	fputs("</text>\n", out);
}

static void print_line(uint32_t *y, const char *text, FILE *out)
{
	*y += ROW_HEIGHT;
	fprintf(out, "<text class=\"note\" x=\"%d\" y=\"%" PRIu32 "\">", MARGIN, *y);
	escape_print(out, SYNTAX_XML, text);
	fputs("</text>\n", out);
}

static void print_heading(const struct flame *flame, const struct caveats *caveats, FILE *out)
{
	const struct profile *profile = flame->profile;
	const struct totals *totals = &flame->paths.totals;
	uint32_t y = TITLE_HEIGHT - 4;

	fprintf(out, "<text class=\"title\" x=\"%d\" y=\"%" PRIu32 "\">%s</text>\n", MARGIN, y,
		wording_title(profile).text);
	y = TITLE_HEIGHT;
	for (size_t i = 0; i < totals->count; i++)
		print_line(&y, wording_space(profile, &totals->spaces[i], totals->count > 1).text,
			   out);
	for (size_t i = 0; i < caveats->count; i++)
		print_line(&y, caveats->items[i].text, out);
	if (profile->difference) {
		print_line(&y, wording_make("before: %s", wording_side(profile, false).text).text,
			   out);
		print_line(&y, wording_make("after: %s", wording_side(profile, true).text).text,
			   out);
	}
	print_line(&y, flame_legend(profile), out);
}

static int print_svg(struct flame *flame, const struct view *view, FILE *out)
{
	struct caveats caveats = wording_caveats(flame->profile);
	/* Beneath the totals and the caveats come the sides and the legend. */
	size_t more = flame->profile->difference ? 3 : 1;
	size_t top = TITLE_HEIGHT +
		     (flame->paths.totals.count + caveats.count + more) * ROW_HEIGHT + MARGIN;
	size_t rows = 0;
	int err;

	for (size_t i = 0; i < flame->count; i++) {
		if (pixels(flame, flame->boxes[i].width) >= MIN_WIDTH)
			rows = MAX(rows, flame->boxes[i].depth + 1);
	}
	fprintf(out,
		"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		"<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"flame\" width=\"%d\" height=\"%zu\">\n"
		"<title>%s</title>\n<style><![CDATA[\n%s]]></style>\n"
		"<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
		PAGE_WIDTH, top + rows * ROW_HEIGHT + MARGIN, wording_title(flame->profile).text,
		asset_flame_style);
	print_heading(flame, &caveats, out);
	fprintf(out, "<g id=\"boxes\" transform=\"translate(0 %zu)\">\n", top);
	for (size_t i = 0; i < flame->count; i++) {
		if (pixels(flame, flame->boxes[i].width) >= MIN_WIDTH)
			print_box(flame, &flame->boxes[i], out);
	}
	fprintf(out, "</g>\n<script><![CDATA[\n%s\n%s\nflameFile(", asset_search_script,
		asset_flame_script);
	err = flame_print_data(flame, &view->owners, out);
	fputs(");\n]]></script>\n</svg>\n", out);
	return err;
}

int report_flame_graph(const struct profile *profile, const struct view *view, FILE *out)
{
	struct flame flame;
	int err = flame_make(&flame, profile);

	if (!err)
		err = print_svg(&flame, view, out);
	flame_release(&flame);
	return err;
}
