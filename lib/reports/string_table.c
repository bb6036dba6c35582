/* Texts are interned, so that everything is numbered by its address. */
#include "string_table.h"

#include <inttypes.h>
#include <stdio.h>

uint32_t roster_pointer(struct roster *roster, const void *pointer)
{
	if (pointer && !numbering_add(&roster->listed, pointer))
		return (uint32_t)numbering_find(&roster->listed, pointer) - 1;
	roster->failed = true;
	return 0;
}

uint32_t roster_text(struct roster *roster, const char *text)
{
	if (!roster->strings)
		roster->strings = stack_table_new(0);
	return roster_pointer(roster, roster->strings ?
					      stack_table_string(roster->strings, text, SIZE_MAX) :
					      NULL);
}

uint32_t roster_pair(struct roster *roster, uint32_t first, uint32_t second)
{
	char text[sizeof("ffffffff ffffffff")];

	snprintf(text, sizeof(text), "%" PRIx32 " %" PRIx32, first, second);
	return roster_text(roster, text);
}

void roster_release(struct roster *roster)
{
	numbering_release(&roster->listed);
	stack_table_free(roster->strings);
	*roster = (struct roster){ 0 };
}
