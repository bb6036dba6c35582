// SPDX-License-Identifier: GPL-2.0
/*
 * Writes to stderr. The status line leaves the cursor at its start, so whatever is printed next,
 * by us or by the launched command, overwrites it rather than trailing after it.
 */
#include "console.h"

#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "util/base.h"
#include "util/str.h"

#define ERASE_LINE "\033[K"

static bool is_terminal(FILE *stream)
{
	const char *kind = getenv("TERM");

	return isatty(fileno(stream)) && kind && strcmp(kind, "dumb") != 0;
}

bool console_has_colour(FILE *stream)
{
	const char *refusal = getenv("NO_COLOR");

	return is_terminal(stream) && !(refusal && *refusal);
}

static void say(void *context UNUSED, const char *text)
{
	struct error copy;
	char *rest = copy.text;

	snprintf(copy.text, sizeof(copy.text), "%s", text);
	flockfile(stderr);
	fprintf(stderr, "%sperf-prof: ", is_terminal(stderr) ? ERASE_LINE : "");
	while (rest) {
		str_print(stderr, strsep(&rest, "\n"));
		fputc('\n', stderr);
	}
	fflush(stderr);
	funlockfile(stderr);
}

const struct log console_log = { .say = say };

void console_loss(const char *monitor, uint64_t events, unsigned int cpu)
{
	if (console_is_writable())
		fprintf(stderr, "%s%s: lost %" PRIu64 " events on CPU #%u\n",
			is_terminal(stderr) ? ERASE_LINE : "", monitor, events, cpu);
}

bool console_is_writable(void)
{
	return poll(&(struct pollfd){ STDERR_FILENO, POLLOUT }, 1, 0) != 0;
}

void console_status(const char *text)
{
	struct winsize window;

	/* In the background the line would run through the shell's prompt. */
	if (!is_terminal(stderr) || tcgetpgrp(STDERR_FILENO) != getpgrp() || !console_is_writable())
		return;
	if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) || !window.ws_col)
		window.ws_col = 80;
	fprintf(stderr, ERASE_LINE "%.*s\r", window.ws_col - 1, text);
	fflush(stderr);
}
