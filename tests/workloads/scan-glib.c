// SPDX-License-Identifier: GPL-2.0
/*
 * Answers each line of stdin with its pid, and after the second loses a node of a GList. GLib's
 * slab for such nodes is there by then, so with slices on only a passing malloc() is seen.
 */
#include <string.h>
#include <unistd.h>

#include "site.h"

void *g_list_prepend(void *list, void *data);

static void *volatile held;

static SITE void lose_list(void)
{
	keep(g_list_prepend(NULL, NULL));
}

static SITE void scrub(void)
{
	char room[16384];

	explicit_bzero(room, sizeof(room));
}

int main(void)
{
	char byte;

	held = g_list_prepend(NULL, NULL);
	free(keep(malloc(1000)));
	for (int lines = 0; read(STDIN_FILENO, &byte, 1) == 1;) {
		if (byte != '\n')
			continue;
		check(dprintf(STDOUT_FILENO, "%d\n", getpid()) > 0);
		if (++lines != 2)
			continue;
		lose_list();
		free(keep(malloc(1000)));
		scrub();
	}
	return 0;
}
