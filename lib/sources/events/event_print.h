/* Keeps a sample as a payload, and prints it later as the kernel would, through libtraceevent. */
#pragma once

#include <pthread.h>
#include <stdio.h>

#include "event.h"
#include "perf/perf_record.h"
#include "rules.h"
#include "symbols/kallsyms.h"

struct printer {
	struct tep_handle *parser;
	const struct kallsyms *kallsyms;
	pthread_mutex_t lock; /* libtraceevent keeps state while it prints */
	uint64_t time; /* of what is being printed */
	struct kept_sample *kept;
};

int printer_init(struct printer *printer, const struct rulebook *book,
		 const struct kallsyms *kallsyms);
void printer_release(struct printer *printer);

/* Sets the event's payload, which is valid until the next call. */
void printer_keep(struct printer *printer, const struct rule *rule, const struct sample *sample,
		  const struct comm *comm, struct event *event);

/* An origin's print_payload. Any thread may call it. */
void printer_print(void *context, const void *payload, size_t size, FILE *out);
