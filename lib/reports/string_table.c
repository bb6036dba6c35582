// SPDX-License-Identifier: GPL-2.0
/* Texts are interned, so that everything is numbered by its address. */
#include "string_table.h"

#include <inttypes.h>
#include <stdio.h>

uint32_t string_table_pointer(struct string_table *table, const void *pointer)
{
	if (pointer && !id_map_add(&table->listed, pointer))
		return (uint32_t)id_map_find(&table->listed, pointer) - 1;
	table->failed = true;
	return 0;
}

uint32_t string_table_text(struct string_table *table, const char *text)
{
	if (!table->strings)
		table->strings = stack_table_new(0);
	return string_table_pointer(
		table, table->strings ? stack_table_string(table->strings, text, SIZE_MAX) : NULL);
}

uint32_t string_table_pair(struct string_table *table, uint32_t first, uint32_t second)
{
	char text[sizeof("ffffffff ffffffff")];

	snprintf(text, sizeof(text), "%" PRIx32 " %" PRIx32, first, second);
	return string_table_text(table, text);
}

void string_table_release(struct string_table *table)
{
	id_map_release(&table->listed);
	stack_table_free(table->strings);
	*table = (struct string_table){ 0 };
}
