/*
 * A heap that does as it is told, a line at a time, and answers each line with "ok".
 *
 *   keep N SIZE     allocates N blocks in keep_blocks(), for good
 *   churn N         allocates and frees N blocks of assorted sizes
 *   name TEXT       renames the thread
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#define SITE __attribute__((noipa))

static void *volatile last;

static SITE void keep_blocks(long count, size_t size)
{
	while (count-- > 0)
		last = malloc(size);
}

static SITE void churn_blocks(long count)
{
	while (count-- > 0) {
		last = malloc(1 + (size_t)random() % 1000);
		free(last);
	}
}

int main(void)
{
	char line[128], *rest;

	while (fgets(line, sizeof(line), stdin)) {
		char *argument = line + strcspn(line, " ") + 1;
		long count = strtol(argument, &rest, 10);

		line[strcspn(line, "\n")] = '\0';
		if (!strncmp(line, "keep ", 5))
			keep_blocks(count, strtoul(rest, NULL, 10));
		else if (!strncmp(line, "churn ", 6))
			churn_blocks(count);
		else if (!strncmp(line, "name ", 5))
			prctl(PR_SET_NAME, argument);
		puts("ok");
		fflush(stdout);
	}
	return 0;
}
