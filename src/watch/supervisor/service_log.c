// SPDX-License-Identifier: GPL-2.0
/* Each message of a child gets the name of its target. */
#include "service_log.h"

#include <stdarg.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cli/console.h"
#include "util/str.h"

#define PREFIX "perf-prof: "
#define MAX_LINES_AT_ONCE 64

void service_say(const char *subject, const char *format, ...)
{
	struct error message;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message.text, sizeof(message.text), format, arguments);
	va_end(arguments);
	if (console_is_writable())
		log_printf(&console_log, "%s%s%s", subject ? subject : "", subject ? ": " : "",
			   message.text);
}

void service_relay(struct child_process *child, const char *subject, char *last, size_t size)
{
	for (int i = 0; i < MAX_LINES_AT_ONCE && child->messages >= 0; i++) {
		char line[1024];
		ssize_t length = recv(child->messages, line, sizeof(line) - 1, MSG_DONTWAIT);
		const char *text = line;

		if (length < 0 && errno == EAGAIN)
			return;
		if (length <= 0) {
			close(child->messages);
			child->messages = -1;
			return;
		}
		line[length - (line[length - 1] == '\n')] = '\0';
		/* A way out that starts with an option is meant for the user of "heap". */
		if (str_starts_with(line, "  --"))
			continue;
		if (str_starts_with(line, PREFIX))
			text += strlen(PREFIX);
		if (last && text != line)
			snprintf(last, size, "%s", text);
		service_say(subject, "%s", text);
	}
}
