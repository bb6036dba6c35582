// SPDX-License-Identifier: GPL-2.0
/* The list command: the tracepoints of the running kernel. */
#include "commands.h"

#include <stdlib.h>
#include <string.h>

#include "probes/tracefs.h"
#include "util/base.h"

static int print_event(void *context, const char *event)
{
	++*(size_t *)context;
	puts(event);
	return 0;
}

static int list_events(const struct tracefs *tracefs, const char *word, struct error *error)
{
	const char *around = strpbrk(word, "*?[") ? "" : "*";
	size_t count = 0;
	char *pattern;
	int err;

	if (asprintf(&pattern, "%s%s%s", around, word, around) < 0)
		return -ENOMEM;
	err = tracefs_visit_events(tracefs, pattern, print_event, &count);
	free(pattern);
	if (err)
		return error_set(error, err, "cannot list the events in tracefs: %s",
				 strerror(-err));
	if (!count)
		return error_set(
			error, -ENOENT,
			"no tracepoint matches \"%s\"\n  \"perf-prof list\" shows them all", word);
	return 0;
}

static int list(const struct command *command UNUSED, const struct arguments *arguments,
		struct error *error)
{
	struct tracefs tracefs;
	int err;

	if (arguments->operand_count > 1)
		return error_usage(error, "list takes one pattern\n  quote it, as in 'kmem:*'");
	err = tracefs_open(&tracefs, error);
	if (err)
		return err;
	err = list_events(&tracefs, arguments->operand_count ? arguments->operands[0] : "", error);
	tracefs_close(&tracefs);
	return err;
}

static const struct usage_example examples[] = {
	{ "List the events of the kernel's allocators.", "'kmem:*'" },
	{ 0 },
};

const struct command list_command = {
	.name = "list",
	.summary = "list the tracepoints that match a glob or contain a word",
	.usage = "[PATTERN]",
	.examples = examples,
	.run = list,
};
