// SPDX-License-Identifier: GPL-2.0
/*
 * Turns plans into probes, and subscribes to them for the target's threads alone, so that no
 * other process gets a breakpoint.
 */
#include <event-parse.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "uprobe_internal.h"
#include "util/array.h"

#define MAX_FETCH 256
#define RELEASE_ARGUMENTS 2

static const char *const probe_event_names[PROBE_EVENT_KINDS] = {
	[PROBE_EVENT_RELEASES] = "the probes on frees",
	[PROBE_EVENT_ENTRIES] = "the probes on allocations",
	[PROBE_EVENT_RETURNS] = "the return probes",
	[PROBE_EVENT_STRINGS] = "the return probes on strdup",
	[PROBE_EVENT_EXITS] = "the probes on return instructions",
};

/* Writes the probe's fetch arguments, in the order of struct entry_fields. */
static void write_fetch(const struct uprobe *uprobe, const struct probe_site *site,
			char fetch[MAX_FETCH])
{
	const struct arch *arch = uprobe->arch;
	bool releases = heap_function_releases(site->function);
	uint8_t old = site->function->old;
	size_t length = (size_t)snprintf(fetch, MAX_FETCH, "site=\\%zu", uprobe->site_count);

	/* Only a process that we attach to has blocks whose sizes we have not seen. */
	if (site->is_glibc && old && !uprobe->heap.options.command)
		length += (size_t)snprintf(fetch + length, MAX_FETCH - length, " header=-8(%s)",
					   arch->register_names[site->entry.arguments[old - 1]]);
	else
		length += (size_t)snprintf(fetch + length, MAX_FETCH - length, " header=\\0");
	for (int i = 0; i < (releases ? RELEASE_ARGUMENTS : HEAP_ARGUMENTS); i++)
		length += (size_t)snprintf(fetch + length, MAX_FETCH - length, " arg%d=%s", i + 1,
					   arch->register_names[site->entry.arguments[i]]);
	if (!releases)
		snprintf(fetch + length, MAX_FETCH - length, " sp=%s caller=%s",
			 arch->stack_pointer, arch->return_address);
}

static int probe_result(struct uprobe *uprobe, struct probe_name *events,
			enum probe_event_kind kind, int fd, uint64_t offset)
{
	char fetch[MAX_FETCH] = "";

	if (kind == PROBE_EVENT_STRINGS)
		snprintf(fetch, sizeof(fetch), "text=+0(%s):string", uprobe->arch->result);
	return uprobe_define(&uprobe->dynevents, &events[kind], kind != PROBE_EVENT_EXITS, fd,
			     offset, fetch);
}

static int probe_site(struct uprobe *uprobe, struct probe_name *events, int fd,
		      const struct probe_site *site)
{
	enum probe_event_kind kind =
		heap_function_releases(site->function) ? PROBE_EVENT_RELEASES : PROBE_EVENT_ENTRIES;
	char fetch[MAX_FETCH];
	int err;

	write_fetch(uprobe, site, fetch);
	if (ARRAY_PUSH(uprobe->sites, uprobe->site_count, uprobe->site_capacity, site))
		return -ENOMEM;
	err = uprobe_define(&uprobe->dynevents, &events[kind], false, fd, site->offset, fetch);
	if (err || site->returns != RETURN_PROBED)
		return err;
	if (site->function->action == HEAP_COPIES && site->function->character == 1)
		return probe_result(uprobe, events, PROBE_EVENT_STRINGS, fd, site->offset);
	return probe_result(uprobe, events, PROBE_EVENT_RETURNS, fd, site->offset);
}

static int probe_file(struct uprobe *uprobe, struct probe_name *events,
		      const struct probe_plan *plan, struct error *error)
{
	int err = plan->site_count && plan->fd < 0 ? -EMFILE : 0;

	for (size_t i = 0; i < plan->site_count && !err; i++)
		err = probe_site(uprobe, events, plan->fd, &plan->sites[i]);
	for (size_t i = 0; i < plan->exit_count && !err; i++)
		err = probe_result(uprobe, events, PROBE_EVENT_EXITS, plan->fd, plan->exits[i]);
	if (err)
		return error_set(
			error, err, "cannot put a probe in %s: %s\n  %s", plan->file.path,
			strerror(-err),
			uprobe_advice(err, "this needs Linux 5.5; see error_log in tracefs"));
	return 0;
}

static int read_format(const struct uprobe *uprobe, struct probe_event *probe_event,
		       uint64_t *tracepoint, struct error *error)
{
	struct tep_handle *parser = tracefs_new_parser();
	struct tep_event *format;
	struct field first;
	int err;

	if (!parser)
		return -ENOMEM;
	err = tracefs_load_format(&uprobe->tracefs, parser, probe_event->event.text, &format,
				  error);
	if (!err) {
		field_find(&first, format,
			   probe_event->kind == PROBE_EVENT_STRINGS ? "text" : "site");
		probe_event->fields = first.offset;
		*tracepoint = (uint64_t)format->id;
	}
	tep_free(parser);
	return err;
}

static int open_probe_event(struct uprobe *uprobe, enum probe_event_kind kind,
			    struct probe_name event, struct error *error)
{
	bool has_results = kind >= PROBE_EVENT_RETURNS;
	struct probe_event *probe_event = malloc(sizeof(*probe_event));
	struct evlist_event_options options = {
		.name = probe_event_names[kind],
		.cookie = probe_event,
		.priority = has_results ? PRIORITY_NORMAL : PRIORITY_HIGH,
		.loss_class = has_results ? LOSS_MINOR : LOSS_MAJOR, /* realloc() frees too */
		.thread = true,
		.user_registers = has_results ? unwind_register_mask(uprobe->arch) : 0,
		.user_stack_bytes = has_results ? (uint32_t)uprobe->heap.options.stack_copy : 0,
	};
	int err;

	if (!probe_event)
		return -ENOMEM;
	*probe_event = (struct probe_event){ uprobe->probe_events, kind, event };
	uprobe->probe_events = probe_event;
	err = read_format(uprobe, probe_event, &options.tracepoint, error);
	return err ?: evlist_subscribe(uprobe->evlist, &options, NULL, error);
}

int probe_events_open(struct uprobe *uprobe, struct error *error)
{
	const struct plan_cache *plans = &uprobe->heap.plans;
	struct probe_name events[PROBE_EVENT_KINDS] = { 0 };
	int err = 0;

	while (!err && uprobe->plans_probed < plans->count) {
		struct file_plan *file = plans->items[uprobe->plans_probed++];

		uprobe->plan_options.has_begun = true;
		err = probe_file(uprobe, events, container_of(file, struct probe_plan, file),
				 error);
	}
	for (enum probe_event_kind kind = 0; kind < PROBE_EVENT_KINDS && !err; kind++) {
		if (*events[kind].text)
			err = open_probe_event(uprobe, kind, events[kind], error);
	}
	return err;
}

void probe_events_release(struct uprobe *uprobe)
{
	for (struct probe_event *next; uprobe->probe_events; uprobe->probe_events = next) {
		next = uprobe->probe_events->next;
		free(uprobe->probe_events);
	}
	free(uprobe->sites);
}
