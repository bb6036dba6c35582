/*
 * Turns surveys into probes, and subscribes to them for the target's threads alone, so that no
 * other process gets a breakpoint.
 */
#include <event-parse.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "perf/evsel.h"
#include "uprobe_internal.h"
#include "util/array.h"

#define LONGEST_FETCH 256
#define RELEASE_ARGUMENTS 2

static const char *const channel_names[CHANNEL_KINDS] = {
	[CHANNEL_RELEASES] = "the probes on frees",
	[CHANNEL_ENTRIES] = "the probes on allocations",
	[CHANNEL_RETURNS] = "the return probes",
	[CHANNEL_EXITS] = "the probes on return instructions",
};

/* In the order of struct entry_fields. */
static void write_fetch(const struct uprobe *uprobe, const struct probe_site *site,
			char fetch[LONGEST_FETCH])
{
	const struct processor *processor = uprobe->processor;
	bool releases = heap_function_releases(site->function);
	size_t length = (size_t)snprintf(fetch, LONGEST_FETCH, "site=\\%zu", uprobe->site_count);

	for (int i = 0; i < (releases ? RELEASE_ARGUMENTS : HEAP_ARGUMENTS); i++)
		length +=
			(size_t)snprintf(fetch + length, LONGEST_FETCH - length, " arg%d=%s", i + 1,
					 processor->register_names[site->entry.arguments[i]]);
	if (!releases)
		snprintf(fetch + length, LONGEST_FETCH - length, " sp=%s caller=%s",
			 processor->stack_pointer, processor->return_address);
}

static int probe_result(struct uprobe *uprobe, struct probe_name *events, enum channel_kind kind,
			int fd, uint64_t offset)
{
	char fetch[LONGEST_FETCH];

	snprintf(fetch, sizeof(fetch), "sp=%s", uprobe->processor->stack_pointer);
	return user_probes_add(&uprobe->probes, &events[kind], kind == CHANNEL_RETURNS, fd, offset,
			       fetch);
}

static int probe_site(struct uprobe *uprobe, struct probe_name *events, int fd,
		      const struct probe_site *site)
{
	enum channel_kind kind =
		heap_function_releases(site->function) ? CHANNEL_RELEASES : CHANNEL_ENTRIES;
	char fetch[LONGEST_FETCH];
	int err;

	if (ARRAY_RESERVE(uprobe->sites, uprobe->site_capacity, uprobe->site_count + 1))
		return -ENOMEM;
	write_fetch(uprobe, site, fetch);
	uprobe->sites[uprobe->site_count++] = site;
	err = user_probes_add(&uprobe->probes, &events[kind], false, fd, site->offset, fetch);
	if (err || site->returns != RETURN_PROBED)
		return err;
	return probe_result(uprobe, events, CHANNEL_RETURNS, fd, site->offset);
}

static int probe_file(struct uprobe *uprobe, struct probe_name *events, const struct survey *survey,
		      struct error *error)
{
	int err = survey->site_count && survey->fd < 0 ? -EMFILE : 0;

	for (size_t i = 0; i < survey->site_count && !err; i++)
		err = probe_site(uprobe, events, survey->fd, &survey->sites[i]);
	for (size_t i = 0; i < survey->exit_count && !err; i++)
		err = probe_result(uprobe, events, CHANNEL_EXITS, survey->fd, survey->exits[i]);
	if (err)
		return error_set(
			error, err, "cannot put a probe in %s: %s\n  %s", survey->path,
			strerror(-err),
			user_probes_advice(err, "this needs Linux 5.5; see error_log in tracefs"));
	return 0;
}

static int read_format(const struct uprobe *uprobe, struct channel *channel, uint64_t *tracepoint,
		       struct error *error)
{
	struct tep_handle *parser = tracefs_new_parser();
	struct tep_event *format;
	struct field first;
	int err;

	if (!parser)
		return -ENOMEM;
	err = tracefs_load_format(&uprobe->tracefs, parser, channel->event.text, &format, error);
	if (!err) {
		field_find(&first, format, "site");
		channel->fields = first.offset;
		*tracepoint = (uint64_t)format->id;
	}
	tep_free(parser);
	return err;
}

static int open_channel(struct uprobe *uprobe, enum channel_kind kind, struct probe_name event,
			struct error *error)
{
	bool has_results = kind == CHANNEL_RETURNS || kind == CHANNEL_EXITS;
	struct channel *channel = malloc(sizeof(*channel));
	struct subscription_options options = {
		.name = channel_names[kind],
		.tag = channel,
		.frees = !has_results, /* realloc() frees too */
		.thread = true,
		.user_registers = has_results ? unwind_register_mask(uprobe->processor) : 0,
		.user_stack_bytes = has_results ? (uint32_t)uprobe->options.stack_copy : 0,
	};
	int err;

	if (!channel)
		return -ENOMEM;
	*channel = (struct channel){ uprobe->channels, kind, event };
	uprobe->channels = channel;
	err = read_format(uprobe, channel, &options.tracepoint, error);
	if (!err)
		err = copies_subscribe(uprobe, channel, &options, error);
	if (err)
		return err;
	err = anchors_add_tracepoint(uprobe->anchors, options.tracepoint);
	return err ? counter_explain(err, options.name, error) : 0;
}

int channels_open(struct uprobe *uprobe, struct error *error)
{
	struct probe_name events[CHANNEL_KINDS] = { 0 };
	int err = 0;

	while (!err && uprobe->surveys_probed < uprobe->survey_count)
		err = probe_file(uprobe, events, uprobe->surveys[uprobe->surveys_probed++], error);
	for (enum channel_kind kind = 0; kind < CHANNEL_KINDS && !err; kind++) {
		if (*events[kind].text)
			err = open_channel(uprobe, kind, events[kind], error);
	}
	return err;
}

void channels_release(struct uprobe *uprobe)
{
	for (struct channel *next; uprobe->channels; uprobe->channels = next) {
		next = uprobe->channels->next;
		free(uprobe->channels);
	}
	free(uprobe->sites);
}
