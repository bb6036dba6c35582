// SPDX-License-Identifier: GPL-2.0
/* Leaks whose first screen is judged. The argument names one. */
#include <string.h>

#include "site.h"

struct item {
	struct item *next;
	char *name, *text;
};

static struct item *volatile table;

SITE static struct item *item_new(void)
{
	return keep(calloc(1, sizeof(struct item))); /* the constructor */
}

SITE static void load(void)
{
	keep(item_new()); /* the first bug */
}

SITE static void merge(void)
{
	keep(item_new()); /* the second bug */
}

SITE static struct item *item_with_parts(void)
{
	struct item *item = item_new();

	item->name = keep(calloc(1, 100));
	item->text = keep(calloc(1, 1000));
	return keep(item);
}

SITE static void two_bugs(void)
{
	load();
	load();
	merge();
}

SITE static void lose_structure(void)
{
	keep(item_with_parts()); /* the lost structure */
}

SITE static void lose_cycle(void)
{
	struct item *item = item_with_parts();

	item->next = keep(calloc(1, sizeof(*item))); /* the link */
	item->next->next = item;
	keep(item);
}

SITE static void fill_table(void)
{
	struct item *item = item_with_parts();

	item->next = table;
	table = item;
}

int main(int count, char **words)
{
	for (int i = 0; count == 2 && i < 10; i++) {
		if (strstr(words[1], "two-bugs"))
			two_bugs();
		if (strstr(words[1], "structure"))
			lose_structure();
		if (strstr(words[1], "cycle"))
			lose_cycle();
		if (strstr(words[1], "table"))
			fill_table();
	}
	return 0;
}
