/* SPDX-License-Identifier: GPL-2.0 */
/* Keeps a sample as a payload, and prints it later as the kernel would, through libtraceevent. */
#pragma once

#include <pthread.h>
#include <stdio.h>

#include "event.h"
#include "perf/perf_record.h"
#include "rules.h"
#include "symbols/kernel/kallsyms.h"

struct event_printer {
	struct tep_handle *parser;
	const struct kallsyms *kallsyms;
	pthread_mutex_t lock; /* libtraceevent keeps state while it prints */
	uint64_t time; /* the time of the event that is being printed */
	struct kept_sample *kept;
};

int event_printer_init(struct event_printer *printer, const struct rule_set *rules,
		       const struct kallsyms *kallsyms);
void event_printer_release(struct event_printer *printer);

/* Sets the event's payload, which is valid until the next call. */
void event_printer_keep(struct event_printer *printer, const struct rule *rule,
			const struct sample *sample, const struct comm *comm, struct event *event);

/* This serves as an origin's print_payload. Any thread may call it. */
void event_printer_print(void *context, const void *payload, size_t size, FILE *out);
