// SPDX-License-Identifier: GPL-2.0
/*
 * The yardstick for uprobes: a probe on the first instruction of malloc() and of free(), and a
 * return probe on malloc(), each an event of its own. Samples are taken as we take them, and
 * thrown away unread.
 *
 *   plain_uprobes LIBRARY COMMAND...
 */
#include <event-parse.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "code/sample_unwind.h"
#include "elf/elf_file.h"
#include "perf/evlist.h"
#include "probes/uprobe_define.h"

struct yardstick {
	struct elf_file file;
	struct tracefs tracefs;
	struct dynevents dynevents;
	struct evlist *evlist;
	struct error error;
};

static int probe(struct yardstick *yardstick, uint64_t address, bool on_return)
{
	const struct arch *arch = yardstick->file.arch;
	struct evlist_event_options options = { "a probe", .thread = true };
	struct tep_handle *parser = tracefs_new_parser();
	struct probe_name name = { "" };
	struct tep_event *format;
	uint64_t offset;
	char fetch[32];

	snprintf(fetch, sizeof(fetch), "value=%s",
		 on_return ? arch->result : arch->register_names[arch->arguments[0]]);
	if (!parser || !elf_file_offset(&yardstick->file, address, &offset) ||
	    uprobe_define(&yardstick->dynevents, &name, on_return, yardstick->file.fd, offset,
			  fetch) ||
	    tracefs_load_format(&yardstick->tracefs, parser, name.text, &format, &yardstick->error))
		return -1;
	options.tracepoint = (uint64_t)format->id;
	options.user_registers = on_return ? unwind_register_mask(arch) : 0;
	options.user_stack_bytes = on_return ? USER_STACK_COPY : 0;
	tep_free(parser);
	return evlist_subscribe(yardstick->evlist, &options, NULL, &yardstick->error);
}

static int consider(void *context, const char *name, const struct code_function *function)
{
	if (!strcmp(name, "malloc"))
		return probe(context, function->address, false) ?:
			       probe(context, function->address, true);
	return strcmp(name, "free") != 0 ? 0 : probe(context, function->address, false);
}

static int discard(void *context, void *cookie, const struct sample *sample)
{
	(void)context, (void)cookie, (void)sample;
	return 0;
}

int main(int argc, char **argv)
{
	struct target target = { 0 };
	struct evlist_options options = { &target, .ring_bytes_wanted = USER_RING_BYTES,
					  .watermark = 5 };
	static struct yardstick yardstick;
	int gate[2], status;
	pid_t child;
	char go;

	if (argc < 3 || pipe2(gate, O_CLOEXEC) || (child = fork()) < 0)
		return 2;
	if (!child) {
		close(gate[1]);
		_exit(read(gate[0], &go, 1) == 1 ? execvp(argv[2], argv + 2) : 1);
	}
	if (id_list_add(&target.pids, child) || tracefs_open(&yardstick.tracefs, &yardstick.error))
		return 1;
	dynevent_init(&yardstick.dynevents, &yardstick.tracefs);
	if (elf_file_init(&yardstick.file, open(argv[1], O_RDONLY), arch_native()) ||
	    evlist_open(&yardstick.evlist, &options, &yardstick.error) ||
	    elf_file_visit_functions(&yardstick.file, NULL, NULL, -1, consider, &yardstick) ||
	    evlist_start(yardstick.evlist, true, &yardstick.error) || write(gate[1], "", 1) != 1) {
		fprintf(stderr, "cannot probe %s: %s\n", argv[1], yardstick.error.text);
		return 1;
	}
	while (!waitpid(child, &status, WNOHANG)) {
		poll(&(struct pollfd){ evlist_fd(yardstick.evlist), POLLIN }, 1, 10);
		evlist_drain(yardstick.evlist, false, &(struct evlist_handler){ discard });
	}
	evlist_close(yardstick.evlist);
	dynevent_remove(&yardstick.dynevents);
	return status != 0;
}
