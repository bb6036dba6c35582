// SPDX-License-Identifier: GPL-2.0
/* Prints one line for each event: thread, flags, CPU, time, name and fields. */
#include "event_print.h"

#include <event-parse.h>
#include <inttypes.h>
#include <stdlib.h>

#include "perf/ring.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/slurp.h"
#include "util/str.h"

#define RAW_IRQS_OFF 0x01
#define RAW_NEED_RESCHED 0x04

struct kept_sample {
	const struct rule *rule;
	const struct comm *comm;
	uint64_t time;
	uint32_t tid, cpu;
	char raw[];
};

static char *resolve(void *context, unsigned long long *address, char **module)
{
	const struct event_printer *printer = context;
	struct kernel_symbol symbol;

	if (!kallsyms_find(printer->kallsyms, *address, printer->time, &symbol))
		return NULL;
	*address = symbol.address;
	*module = (char *)symbol.module;
	return (char *)symbol.name;
}

int event_printer_init(struct event_printer *printer, const struct rule_set *rules,
		       const struct kallsyms *kallsyms)
{
	/* Some events hold only the address of a constant string. */
	char *strings = slurp(rules->tracefs.fd, NULL, "printk_formats");

	if (strings)
		tep_parse_printk_formats(rules->parser, strings);
	free(strings);
	*printer = (struct event_printer){
		.parser = rules->parser,
		.kallsyms = kallsyms,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.kept = malloc(sizeof(*printer->kept) + RING_LARGEST_RECORD),
	};
	if (!printer->kept || tep_set_function_resolver(rules->parser, resolve, printer))
		return -ENOMEM;
	return 0;
}

void event_printer_release(struct event_printer *printer)
{
	free(printer->kept);
}

void event_printer_keep(struct event_printer *printer, const struct rule *rule,
			const struct sample *sample, const struct comm *comm, struct event *event)
{
	*printer->kept = (struct kept_sample){ rule, comm, sample->time, sample->tid, sample->cpu };
	memcpy(printer->kept->raw, sample->raw.bytes, sample->raw.size);
	event->payload = printer->kept;
	event->payload_size = (uint32_t)sizeof(*printer->kept) + sample->raw.size;
}

static void print_flags(struct raw_record raw, FILE *out)
{
	unsigned int flags = (unsigned int)raw_number(raw, 2, 1, false);
	unsigned int preemption = raw_number(raw, 3, 1, false) & 0xf;

	fprintf(out, "%c%c%c%c", flags & RAW_IRQS_OFF ? 'd' : '.',
		flags & RAW_NEED_RESCHED ? 'N' : '.',
		".hsH"[raw_interrupt_flags(raw) / RAW_IN_HARDIRQ], ".123456789abcdef"[preemption]);
}

static void print_fields(struct event_printer *printer, uint64_t time, struct raw_record raw,
			 FILE *out)
{
	struct tep_record record = { .ts = time, .size = (int)raw.size, .data = (void *)raw.bytes };
	struct trace_seq line;

	trace_seq_init(&line);
	pthread_mutex_lock(&printer->lock);
	printer->time = time;
	tep_print_event(printer->parser, &line, &record, "%s", TEP_PRINT_INFO);
	pthread_mutex_unlock(&printer->lock);
	trace_seq_terminate(&line);
	if (line.state == TRACE_SEQ__GOOD)
		str_print(out, line.buffer);
	trace_seq_destroy(&line);
}

void event_printer_print(void *context, const void *payload, size_t size, FILE *out)
{
	struct kept_sample kept;
	struct raw_record raw = { (const char *)payload + sizeof(kept),
				  (uint32_t)(size - sizeof(kept)) };
	const struct rule *rule;

	memcpy(&kept, payload, sizeof(kept));
	rule = kept.rule;
	fprintf(out, "%*s", 16 - (int)MIN(strlen(kept.comm->name), 16), "");
	str_print(out, kept.comm->name);
	fprintf(out, " %6" PRIu32 " ", kept.tid);
	print_flags(raw, out);
	fprintf(out, " [%03" PRIu32 "] %" PRIu64 ".%06" PRIu64 ": ", kept.cpu, kept.time / SECOND,
		kept.time % SECOND / MICROSECOND);
	str_print(out, rule->spec.alias ? rule->spec.alias : rule->name);
	fputs(": ", out);
	print_fields(context, kept.time, raw, out);
}
