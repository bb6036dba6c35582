// SPDX-License-Identifier: GPL-2.0
/*
 * A BPF program on a tracepoint runs before every perf event on it, whoever opened them. If it
 * returns 0, as those of bcc do, the sample is dropped and no loss is recorded. What a program
 * returns cannot be seen from here, so the time for which one is attached counts as a loss.
 */
#include "evlist_internal.h"
#include "util/clock.h"

#define CHECK_PERIOD (20 * MILLISECOND)

static bool has_bpf_program(const struct evlist *evlist, const struct evlist_event *event)
{
	for (size_t i = 0; i < evlist->buffer_count; i++) {
		const struct cpu_buffer *buffer = &evlist->buffers[i];

		for (size_t j = 0; j < buffer->event_fd_count; j++) {
			if (buffer->event_fds[j].event == event)
				return evsel_has_bpf_program(buffer->event_fds[j].evsel);
		}
	}
	return false;
}

/* Tells whether the time since the last check must be delivered as a loss of this event. */
static bool check_event(struct evlist *evlist, struct evlist_event *event, bool flush)
{
	bool had_program = event->has_bpf_program;

	event->has_bpf_program = event->attr.type == PERF_TYPE_TRACEPOINT &&
				 event->options.priority >= evlist->bpf_checked_from &&
				 has_bpf_program(evlist, event);
	if (event->has_bpf_program && !event->warned_of_bpf)
		log_printf(evlist->options.notes,
			   "a BPF program is attached to %s, and may hide its events from us\n"
			   "  they count as lost; \"bpftool perf\" shows which process to stop",
			   event->options.name);
	event->warned_of_bpf |= event->has_bpf_program;
	/*
	 * A loss reaches back to the start, so it is enough to deliver one when the program comes,
	 * when it goes, and before each report.
	 */
	return event->has_bpf_program != had_program || (had_program && flush);
}

int bpf_check(struct evlist *evlist, bool flush, const struct evlist_handler *handler)
{
	struct evlist_loss loss = { evlist->bpf_checked_at, clock_now() };

	if (!flush && loss.until - loss.since < CHECK_PERIOD)
		return 0;
	for (struct evlist_event *event = evlist->events; event; event = event->next)
		loss.counts[event->options.loss_class] += check_event(evlist, event, flush);
	evlist->bpf_checked_at = loss.until;
	evlist->bpf_checked_from = evlist->enabled_from;
	if (!handler->lost || (!loss.counts[LOSS_MINOR] && !loss.counts[LOSS_MAJOR]))
		return 0;
	return handler->lost(handler->context, &loss);
}
