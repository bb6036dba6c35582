// SPDX-License-Identifier: GPL-2.0
/* Parses the lines of /proc/modules: "NAME SIZE REFERENCES USER,USER, STATE ADDRESS". */
#include "module_list.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/array.h"
#include "util/slurp.h"

enum module_column {
	NAME,
	SIZE,
	REFERENCES,
	USERS,
	STATE,
	ADDRESS,
	COLUMNS
};

static int add_line(struct module_list *list, char *line)
{
	struct loaded_module module = { "" };
	const char *columns[COLUMNS];

	for (size_t i = 0; i < COLUMNS; i++)
		columns[i] = strsep(&line, " ");
	if (!columns[ADDRESS])
		return 0;
	snprintf(module.name, sizeof(module.name), "%s", columns[NAME]);
	module.base = strtoull(columns[ADDRESS], NULL, 16);
	module.is_live = !strcmp(columns[STATE], "Live");
	module.references = (int)strtol(columns[REFERENCES], NULL, 10);
	/* A comma follows each user, and also the mark "[permanent]". */
	for (const char *at = columns[USERS]; *at; at++)
		module.references -= *at == ',' && at > columns[USERS] && at[-1] != ']';
	return ARRAY_PUSH(list->items, list->count, list->capacity, module);
}

int module_list_read(struct module_list *list)
{
	char *text = slurp(AT_FDCWD, NULL, "/proc/modules");
	int err = !text && errno == ENOMEM ? -ENOMEM : 0;

	for (char *rest = text; rest && !err;)
		err = add_line(list, strsep(&rest, "\n"));
	free(text);
	return err;
}

const struct loaded_module *module_list_find(const struct module_list *list, const char *name)
{
	for (size_t i = 0; i < list->count; i++) {
		if (!strcmp(list->items[i].name, name))
			return &list->items[i];
	}
	return NULL;
}
