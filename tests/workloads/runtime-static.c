// SPDX-License-Identifier: GPL-2.0
/* Fills a few of libc's caches, for a static build. With an argument, it also leaks a copy of it.
 */
#include <locale.h>
#include <string.h>
#include <time.h>

#include "site.h"

int main(int argc, char **argv)
{
	time_t now = time(NULL);

	setlocale(LC_ALL, "C.UTF-8");
	printf("%d\n", localtime(&now)->tm_year);
	if (argc > 1)
		keep(strdup(argv[1]));
	return 0;
}
