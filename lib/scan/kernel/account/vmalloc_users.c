// SPDX-License-Identifier: GPL-2.0
/*
 * Adds up /proc/vmallocinfo by caller. A line is "START-END SIZE CALLER [MODULE] pages=N ...", and
 * only an area with "pages=" owns any RAM. The file may have millions of lines, so it is streamed.
 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "counter_text.h"
#include "kernel_users.h"
#include "util/arena.h"
#include "util/array.h"
#include "util/base.h"
#include "util/hashmap.h"
#include "util/str.h"

#define MAX_CALLER 640
/* The kernel prints an address where it has no symbol, and no address may reach an output. */
#define UNNAMED_CALLER "a module's freed code"

struct caller_list {
	struct stack_table *stacks;
	struct kernel_user *items;
	size_t count, capacity;
	/* This gives an item's number, from 1, by its interned name. */
	struct hashmap numbers;
	int64_t pages;
};

/* Which of these is the caller of a thread's stack depends on what the compiler has inlined. */
static bool allocates_stacks(const char *caller)
{
	static const char *const functions[] = { "alloc_thread_stack_node", "dup_task_struct",
						 "copy_process", "kernel_clone", "_do_fork" };

	for (size_t i = 0; i < ARRAY_SIZE(functions); i++) {
		if (!strcmp(caller, functions[i]))
			return true;
	}
	return false;
}

/* Takes the part of a line before "pages=". The offset and the compiler's suffixes are left out. */
static void name_caller(char *text, char name[MAX_CALLER])
{
	char *state, *range = strtok_r(text, " ", &state);
	char *size = range ? strtok_r(NULL, " ", &state) : NULL;
	char *symbol = size ? strtok_r(NULL, " ", &state) : NULL;
	char *module = symbol ? strtok_r(NULL, " ", &state) : NULL;
	bool has_module = str_starts_with(module, "[");

	if (!symbol || !strstr(symbol, "+0x") || strchr("+.", *symbol))
		snprintf(name, MAX_CALLER, "%s", UNNAMED_CALLER);
	else
		snprintf(name, MAX_CALLER, "%.*s%s%s", (int)strcspn(symbol, "+."), symbol,
			 has_module ? " " : "", has_module ? module : "");
}

static int take_area(struct caller_list *list, char *line)
{
	char *field = strstr(line, " pages="), caller[MAX_CALLER];
	int64_t pages = field ? counter_parse(field + strlen(" pages=")) : 0;
	const char *name;
	uintptr_t number;

	pages = MIN(pages, MAX_COUNTER - list->pages);
	if (!field || !pages)
		return 0;
	*field = '\0';
	name_caller(line, caller);
	name = stack_table_string(list->stacks, caller, strlen(caller));
	if (!name)
		return -ENOMEM;
	number = (uintptr_t)hashmap_get(&list->numbers, (uintptr_t)name);
	if (!number) {
		if (ARRAY_PUSH(list->items, list->count, list->capacity,
			       (struct kernel_user){ name }) ||
		    hashmap_put(&list->numbers, (uintptr_t)name, (void *)list->count))
			return -ENOMEM;
		number = list->count;
	}
	list->items[number - 1].bytes += pages * getpagesize();
	list->items[number - 1].objects++;
	list->pages += pages;
	return 0;
}

static int keep_callers(struct profile *profile, struct caller_list *list,
			struct vmalloc_totals *totals)
{
	struct kernel_account *account = &profile->kernel;

	if (!list->count)
		return -ENODATA;
	ARRAY_SORT(list->items, list->count, kernel_user_compare);
	account->vmalloc_callers =
		arena_copy(profile->arena, list->items, list->count * sizeof(*list->items));
	if (!account->vmalloc_callers)
		return -ENOMEM;
	account->vmalloc_caller_count = list->count;
	*totals = (struct vmalloc_totals){ true, list->pages * getpagesize() };
	for (size_t i = 0; i < list->count; i++)
		totals->has_stacks |= allocates_stacks(list->items[i].name);
	return 0;
}

int kernel_users_read_vmalloc(struct profile *profile, struct stack_table *stacks,
			      struct vmalloc_totals *totals)
{
	FILE *file = fopen("/proc/vmallocinfo", "re");
	struct caller_list list = { stacks };
	char *line = NULL;
	size_t size = 0;
	int err = 0;

	if (!file)
		return error_from_errno();
	while (!err && getline(&line, &size, file) > 0)
		err = take_area(&list, line);
	if (!err && ferror(file))
		err = error_from_errno();
	if (!err)
		err = keep_callers(profile, &list, totals);
	free(line);
	free(list.items);
	hashmap_clear(&list.numbers, NULL);
	fclose(file);
	return err;
}
