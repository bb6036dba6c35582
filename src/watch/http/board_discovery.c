// SPDX-License-Identifier: GPL-2.0
/* The page /targets, in the format of Prometheus's HTTP service discovery. */
#include "board_pages.h"
#include "reports/escape.h"
#include "util/base.h"

/* The first becomes the query of the URL, and Pyroscope files a profile under the last. */
static const char *const name_labels[] = { "__param_target", "target", "service_name" };

int board_write_discovery(const struct board *board, const char *host, FILE *out)
{
	const char *separator = "\n";

	fputc('[', out);
	for (size_t i = 0; i < board->count; i++) {
		const struct target_status *status = &board->postings[i].status;

		if (status->state != TARGET_TRACED)
			continue;
		fprintf(out, "%s{\"targets\":[", separator);
		escape_print_json(out, host);
		fputs("],\"labels\":{\"__metrics_path__\":\"" PPROF_PATH "\"", out);
		for (size_t j = 0; j < ARRAY_SIZE(name_labels); j++) {
			fprintf(out, ",\"%s\":", name_labels[j]);
			escape_print_json(out, status->name);
		}
		fputs("}}", out);
		separator = ",\n";
	}
	fputs("\n]\n", out);
	return 0;
}
