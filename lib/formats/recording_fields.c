// SPDX-License-Identifier: GPL-2.0
/* The table of where each kind of event keeps the four fields that a recording has for it. */
#include "recording_fields.h"

#include <string.h>

#include "util/base.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a short member is a number's start");

/* A member of struct event. Its size is 0 if the kind has no use for the field. */
struct member {
	uint8_t offset, size;
};

#define AT(name) offsetof(struct event, name), sizeof(typeof(((struct event *)NULL)->name))

static const struct layout {
	struct member address, size, stack, text;
} layouts[EVENT_KINDS] = {
	[EVENT_RSS] = { .size = { AT(rss.bytes) } },
	[EVENT_UNREACHABLE] = { { AT(address) }, { AT(size) } },
	[EVENT_UNCERTAIN] = { { AT(uncertain.since) }, { AT(uncertain.reason) } },
	[EVENT_CONFIRMED] = { { AT(address) }, { AT(size) } },
	[EVENT_RUNTIME_BLOCK] = { { AT(address) }, { AT(size) } },
	[EVENT_CACHE] = { { AT(cache.before) }, { AT(cache.after) }, .text = { AT(cache.name) } },
	[EVENT_CACHE_FOUND] = { .stack = { AT(cache_found.stack) }, { AT(cache_found.name) } },
	[EVENT_PROCESS] = { .text = { AT(process.arguments) } },
	[EVENT_MEMORY] = { { AT(memory.part) }, { AT(memory.value) } },
	[EVENT_WARNING] = { .text = { AT(warning.text) } },
	[EVENT_IGNORED] = { { AT(address) }, { AT(size) } },
	[EVENT_BLOCK_COUNT] = { { AT(block_count.interval) }, { AT(block_count.change) } },
	[EVENT_MISSING] = { { AT(missing.reason) },
			    { AT(missing.withdrawn) },
			    .text = { AT(missing.text) } },
	[EVENT_RUNTIME_STATE] = { .size = { AT(runtime.state) } },
	[EVENT_LEFT_OUT] = { .size = { AT(left_out.reason) }, .text = { AT(left_out.path) } },
	[EVENT_ENDING] = { { AT(ending.kind) }, { AT(ending.code) }, .text = { AT(ending.name) } },
	[EVENT_CONTENTS] = { .stack = { AT(contents.stack) }, { AT(contents.text) } },
};

static void get(const struct event *event, struct member member, void *value)
{
	memcpy(value, (const char *)event + member.offset, member.size);
}

static void set(struct event *event, struct member member, const void *value)
{
	memcpy((char *)event + member.offset, value, member.size);
}

/* A member of one byte is a bool, and one of four is an enum. */
static bool fits(struct member member, uint64_t number)
{
	if (member.size == sizeof(bool))
		return number <= 1;
	return member.size != sizeof(uint32_t) || number <= UINT32_MAX;
}

struct recorded_fields recorded_fields_of(const struct event *event)
{
	const struct layout *layout = &layouts[event->kind];
	struct recorded_fields fields = { 0 };

	get(event, layout->address, &fields.address);
	get(event, layout->size, &fields.size);
	get(event, layout->stack, &fields.stack);
	get(event, layout->text, &fields.text);
	return fields;
}

bool recorded_fields_apply(const struct recorded_fields *fields, struct event *event)
{
	const struct layout *layout = &layouts[event->kind];

	set(event, layout->address, &fields->address);
	set(event, layout->size, &fields->size);
	set(event, layout->stack, &fields->stack);
	set(event, layout->text, &fields->text);
	return fits(layout->address, fields->address) && fits(layout->size, fields->size);
}
