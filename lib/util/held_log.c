// SPDX-License-Identifier: GPL-2.0
/* Keeps copies of messages. One for which there is no room is passed on at once, and never lost. */
#include "held_log.h"

#include <stdlib.h>
#include <string.h>

#include "array.h"

#define MAX_HELD_MESSAGES 256

struct held_message {
	char *text;
	/* If this is set, the message tells of missing evidence, for `reason`. */
	bool is_missing;
	enum missing_reason reason;
};

static void pass_on(const struct held_log *held, const char *text, struct held_message message)
{
	if (message.is_missing)
		log_missing(held->target, message.reason, "%s", text);
	else
		log_printf(held->target, "%s", text);
}

static void hold(struct held_log *held, const char *text, struct held_message message)
{
	if (held->count < MAX_HELD_MESSAGES &&
	    !ARRAY_RESERVE(held->messages, held->capacity, held->count + 1))
		message.text = strdup(text);
	if (message.text)
		held->messages[held->count++] = message;
	else
		pass_on(held, text, message);
}

static void say(void *context, const char *text)
{
	hold(context, text, (struct held_message){ 0 });
}

static void set_missing(void *context, enum missing_reason reason, bool holds, const char *text)
{
	struct held_log *held = context;

	if (text)
		hold(held, text, (struct held_message){ .is_missing = true, .reason = reason });
	else
		log_set_missing(held->target, reason, holds);
}

void held_log_init(struct held_log *held, const struct log *target)
{
	*held = (struct held_log){ { say, held, set_missing }, target };
}

void held_log_pass_on(struct held_log *held)
{
	for (size_t i = 0; i < held->count; i++)
		pass_on(held, held->messages[i].text, held->messages[i]);
	held_log_discard(held);
}

void held_log_discard(struct held_log *held)
{
	for (size_t i = 0; i < held->count; i++)
		free(held->messages[i].text);
	free(held->messages);
	held_log_init(held, held->target);
}
