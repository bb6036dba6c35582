// SPDX-License-Identifier: GPL-2.0
/* A snapshot holds addresses, and is private. The documents are served, and hold none. */
#include "publisher.h"

#include <string.h>

#include "address_hiding.h"
#include "analysis/findings/findings.h"
#include "cli/console.h"
#include "reports/metrics.h"
#include "util/base.h"
#include "watch/bundle.h"
#include "watch/channel.h"
#include "watch/child_process.h"
#include "watch/served_name.h"

struct publisher publisher_make(const char *name, const struct watch_options *options)
{
	return (struct publisher){ { CHILD_RESOURCE, name, options->snapshot_keep, -1 },
				   options->state_dir };
}

void publisher_save(struct publisher *publisher, const struct profile *profile,
		    enum snapshot_occasion occasion)
{
	struct encoded_name folder = served_name_encode(publisher->folder.name);
	int err = target_folder_add(&publisher->folder, profile, occasion);

	if (err && (err != publisher->snapshot_error || occasion != OCCASION_ROUTINE))
		log_printf(&console_log,
			   "cannot write a snapshot in %s/%s: %s\n"
			   "  the earlier ones stay, and tracing goes on",
			   publisher->state_path, folder.text, strerror(-err));
	if (!err && occasion == OCCASION_OOM_KILL)
		log_printf(&console_log, "the snapshot of the OOM kill is %s/%s/%s",
			   publisher->state_path, folder.text, publisher->folder.latest);
	publisher->snapshot_error = err;
	if (err)
		publisher->snapshot_failures++;
	else
		publisher->snapshot_time = profile_wall_time(profile);
}

struct subject {
	struct profile *profile;
	struct view view;
	bool is_of_end;
};

/*
 * Scrapers expect exactly Go's four sample types, and uncertain blocks would add two more. What
 * ended children have left is not in use, unless their end is what the profile is about.
 */
static void keep_blocks_in_use(struct profile *profile, bool is_of_end)
{
	for (struct row *row = profile->rows; row < profile->rows + profile->row_count; row++) {
		if (row->uncertainty)
			row->live = (struct tally){ 0 };
		else if (!is_of_end)
			tally_subtract(&row->live, row->ended);
		row->uncertainty = UNCERTAINTY_NONE;
	}
}

static int write_document(void *context, enum document document, FILE *out)
{
	struct subject *subject = context;

	switch (document) {
	case DOCUMENT_METRICS:
		return metrics_write(subject->profile, out);
	case DOCUMENT_FINDINGS:
		return report_text(subject->profile, &subject->view, out);
	case DOCUMENT_REPORT:
		return report_html(subject->profile, &subject->view, out);
	default:
		keep_blocks_in_use(subject->profile, subject->is_of_end);
		return report_pprof(subject->profile, &subject->view, out);
	}
}

static bool has_findings(const struct profile *profile)
{
	for (size_t i = 0; i < profile->row_count; i++) {
		if (findings_include(FINDINGS_SUSPECT, profile, NULL, &profile->rows[i]))
			return true;
	}
	return profile->untraced.bytes != 0;
}

int publisher_send(struct publisher *publisher, struct profile *profile, const struct view *view,
		   struct bulletin *bulletin)
{
	struct subject subject = { profile, *view, bulletin->kind == BULLETIN_END };
	struct stack_table *stand_ins = NULL;
	int bundle = profile_hide_addresses(profile, &stand_ins);

	subject.view.style = STYLE_BRIEF;
	bulletin->time = profile_wall_time(profile);
	bulletin->has_findings = has_findings(profile);
	bulletin->snapshot_time = publisher->snapshot_time;
	bulletin->snapshot_failures = publisher->snapshot_failures;
	if (!bundle)
		bundle = bundle_make(write_document, &subject);
	stack_table_free(stand_ins);
	/* If the supervisor has gone or is stuck, the figures grow old, which its metrics show. */
	if (bundle >= 0 || bulletin->kind == BULLETIN_END)
		channel_send(CHILD_CHANNEL, bulletin, sizeof(*bulletin), (int[]){ bundle, -1 });
	close_if_open(bundle);
	publisher->has_published = true;
	return MIN(bundle, 0);
}

void publisher_tell_failure(int failure, const char *reason)
{
	struct bulletin bulletin = { BULLETIN_FAILURE, failure };

	snprintf(bulletin.reason, sizeof(bulletin.reason), "%.*s", REASON_SIZE - 1, reason);
	channel_send(CHILD_CHANNEL, &bulletin, sizeof(bulletin), (int[]){ -1, -1 });
}
