// SPDX-License-Identifier: GPL-2.0
/* The page /, which has each target's state and findings. It runs no script. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "board_pages.h"
#include "reports/escape.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/units.h"
#include "version.h"
#include "watch/bundle.h"
#include "watch/served_name.h"

static const char page_head[] =
	"<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
	"<meta name=\"viewport\" content=\"width=device-width\">\n"
	"<title>perf-prof watch</title>\n<style>\n"
	":root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif }\n"
	"body { max-width: 64rem; margin: 1.5rem auto; padding: 0 1rem }\n"
	"h1 { font-size: 1.4rem } h2 { font-size: 1.1rem; margin: 0; overflow-wrap: anywhere }\n"
	"section { border-top: 1px solid #8885; padding: .8rem 0 } p { margin: .3rem 0 }\n"
	"pre { margin: .4rem 0; white-space: pre-wrap; overflow-wrap: anywhere; font-size: 13px }\n"
	".bad { color: #d33 }\n"
	"</style>\n</head>\n<body>\n<h1>perf-prof watch</h1>\n"
	"<p>Version " VERSION ". For programs there are <a href=\"metrics\">metrics</a> and "
	"<a href=\"targets\">targets</a>. Where a text names --top, --style or --by, give that "
	"to <code>perf-prof report</code> with one of the target's snapshots.</p>\n";

static void write_text(const char *text, FILE *out)
{
	if (!text || !*text)
		return;
	fputs("<pre>", out);
	escape_print_lines(out, SYNTAX_XML, text);
	fputs("</pre>\n", out);
}

static struct units_text age_of(uint64_t time)
{
	uint64_t now = clock_read(CLOCK_REALTIME);

	return units_time(roundup(now - MIN(now, time) + 1, SECOND));
}

static void write_facts(const struct posting *posting, FILE *out)
{
	const struct target_status *status = &posting->status;
	struct encoded_name name = served_name_encode(status->name);
	bool is_bad = status->state == TARGET_DECLINED || status->state == TARGET_FAILED;

	fprintf(out, "<p><b%s>%s</b>", is_bad ? " class=\"bad\"" : "",
		target_state_name(status->state));
	if (status->figures_time)
		fprintf(out, "; its figures are %s old", age_of(status->figures_time).text);
	if (status->state == TARGET_TRACED && status->room.limit != NO_MEMORY_LIMIT)
		fprintf(out, "; %s are left of its limit of %s",
			units_size((int64_t)status->room.left).text,
			units_size((int64_t)status->room.limit).text);
	if (status->snapshot_failures)
		fprintf(out,
			"; <span class=\"bad\">snapshots that were not written: %" PRIu64 "</span>",
			status->snapshot_failures);
	if (posting->bundles[BUNDLE_LATEST] >= 0)
		fprintf(out, ". <a href=\"report?target=%s\">Report</a>", name.text);
	if (status->state == TARGET_TRACED)
		fprintf(out, ", <a href=\"." PPROF_PATH "?target=%s\">pprof</a>", name.text);
	fputs("</p>\n", out);
}

static void write_end(const struct target_status *status, FILE *out)
{
	fprintf(out, "<p%s>%s ago: ", status->oom_kills ? " class=\"bad\"" : "",
		age_of(status->end_time).text);
	escape_print(out, SYNTAX_XML, status->end);
	fprintf(out, ". <a href=\"report?target=%s&amp;at=end\">Report of that end</a></p>\n",
		served_name_encode(status->name).text);
}

/* The first line sums the text up. The rest is folded away unless it tells of a leak. */
static void write_findings(char *text, bool is_open, FILE *out)
{
	const char *first_line = strsep(&text, "\n");

	fprintf(out, "<details%s><summary>", is_open ? " open" : "");
	escape_print(out, SYNTAX_XML, first_line);
	fputs("</summary>\n", out);
	write_text(text, out);
	fputs("</details>\n", out);
}

static void write_target(const struct posting *posting, FILE *out)
{
	const struct target_status *status = &posting->status;
	char *findings = bundle_read(posting->bundles[BUNDLE_LATEST], DOCUMENT_FINDINGS);

	fputs("<section>\n<h2>", out);
	escape_print(out, SYNTAX_XML, status->name);
	fputs("</h2>\n", out);
	write_facts(posting, out);
	write_text(status->reason, out);
	if (status->end_time)
		write_end(status, out);
	if (findings)
		write_findings(findings, status->has_findings, out);
	fputs("</section>\n", out);
	free(findings);
}

/* The targets that need a look come first, and those that have ended come last. */
static int urgency_of(const struct target_status *status)
{
	if (status->oom_kills || (status->has_findings && target_has_figures(status->state)))
		return 3;
	if (status->state == TARGET_DECLINED || status->state == TARGET_FAILED)
		return 2;
	return status->state != TARGET_ENDED;
}

int board_write_index(const struct board *board, const char *host UNUSED, FILE *out)
{
	fputs(page_head, out);
	for (size_t i = 0; i < board->choice_count; i++) {
		if (board->choices[i].is_matched)
			continue;
		fputs("<p class=\"bad\">", out);
		escape_print(out, SYNTAX_XML, board->choices[i].text);
		fputs(" matches no running process.</p>\n", out);
	}
	for (int urgency = 3; urgency >= 0; urgency--) {
		for (size_t i = 0; i < board->count; i++) {
			if (urgency_of(&board->postings[i].status) == urgency)
				write_target(&board->postings[i], out);
		}
	}
	fputs("</body>\n</html>\n", out);
	return 0;
}
