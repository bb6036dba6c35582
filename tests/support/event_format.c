// SPDX-License-Identifier: GPL-2.0
/* The format files of the sample event, and a record for each. */
#include "support/event_format.h"

#include <event-parse.h>
#include <stdlib.h>

#include "probes/tracefs.h"
#include "util/base.h"

#define FIELD(declaration, offset, size, sign) \
	"\tfield:" declaration ";\toffset:" #offset ";\tsize:" #size ";\tsigned:" #sign ";\n"
#define HEAD                                                                          \
	"name: sample\nID: 7\nformat:\n" FIELD("unsigned short common_type", 0, 2, 0) \
		FIELD("int common_pid", 4, 4, 1) "\n"
#define TAIL "\nprint fmt: \"%d\", REC->node\n"

static const struct {
	uint64_t common, ptr, bytes;
	int32_t node;
	uint32_t order;
	char comm[16];
	uint32_t name_place;
	char name[12];
	uint64_t args[2];
} wide = { 7, 0xffff888000001000, 48, -1, 3, "kworker/0:1", 7 << 16 | 52, "dentry", { 5, 6 } };

static const struct __attribute__((packed)) {
	uint64_t common;
	uint32_t name_place;
	int8_t node;
	uint8_t order;
	int16_t bytes;
	uint32_t args[2];
	uint64_t ptr;
	char comm[11];
	char name[7];
} narrow = { 7,
	     7 << 16 | 31,
	     -1,
	     3,
	     48,
	     { 5, 6 },
	     0xffff888000001000,
	     { 'k', 'w', 'o', 'r', 'k', 'e', 'r', '/', '0', ':', '1' },
	     "dentry" };

/* clang-format off */
static const char *const formats[EVENT_LAYOUTS] = {
	HEAD
	FIELD("const void * ptr", 8, 8, 0)
	FIELD("long bytes", 16, 8, 1)
	FIELD("int node", 24, 4, 1)
	FIELD("unsigned int order", 28, 4, 0)
	FIELD("char comm[16]", 32, 16, 1)
	FIELD("__data_loc char[] name", 48, 4, 0)
	FIELD("unsigned long args[2]", 64, 16, 0)
	TAIL,
	HEAD
	FIELD("__rel_loc char[] name", 8, 4, 0)
	FIELD("s8 node", 12, 1, 1)
	FIELD("u8 order", 13, 1, 0)
	FIELD("short bytes", 14, 2, 1)
	FIELD("u32 args[2]", 16, 8, 0)
	FIELD("unsigned long ptr", 24, 8, 0)
	FIELD("char comm[11]", 32, 11, 0)
	TAIL,
};
/* clang-format on */

static const char *name_symbol(void *context UNUSED, uint64_t address, uint64_t time UNUSED)
{
	return address == wide.ptr ? "do_eventfd" : "";
}

static const char *name_thread(void *context UNUSED, uint32_t tid)
{
	return tid == 42 ? "redis-server" : "";
}

struct sample_event sample_event_open(int layout)
{
	static const struct expr_lookups lookups = { name_symbol, name_thread };
	static const uint64_t arguments[EXPR_ARGUMENTS] = { 10, 20, 30, 40, 50, 60 };
	struct sample_event event = {
		.parser = tracefs_new_parser(),
		.scope = { .event = "test:sample", .entry_arguments = true },
		.input = { { layout ? (const char *)&narrow : (const char *)&wide,
			     layout ? sizeof(narrow) : sizeof(wide) },
			   arguments,
			   .cpu = 2,
			   .pid = 42,
			   .lookups = &lookups },
	};

	if (tep_parse_format(event.parser, &event.scope.format, formats[layout],
			     strlen(formats[layout]), "test"))
		abort();
	return event;
}

void sample_event_close(struct sample_event *event)
{
	tep_free(event->parser);
}
