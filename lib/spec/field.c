// SPDX-License-Identifier: GPL-2.0
/* Takes fields from libtraceevent's view of a format. */
#include "field.h"

#include <event-parse.h>

bool field_find(struct field *field, struct tep_event *format, const char *name)
{
	const struct tep_format_field *found = tep_find_any_field(format, name);

	*field = (struct field){ 0 };
	if (!found)
		return false;
	field->offset = (uint32_t)found->offset;
	field->size = (uint32_t)found->size;
	field->is_signed = found->flags & TEP_FIELD_IS_SIGNED;
	if (found->flags & TEP_FIELD_IS_DYNAMIC)
		field->shape = strstr(found->type, "__rel_loc") ? FIELD_RELATIVE : FIELD_DYNAMIC;
	else if (found->flags & TEP_FIELD_IS_ARRAY)
		field->shape = FIELD_ARRAY;
	field->is_text = field->shape != FIELD_NUMBER && found->flags & TEP_FIELD_IS_STRING;
	field->width = (uint8_t)(field->shape == FIELD_NUMBER ? field->size : found->elementsize);
	return true;
}

struct raw_record field_array(const struct field *field, struct raw_record record)
{
	uint64_t offset = field->offset, size = field->size;

	if (field->shape == FIELD_DYNAMIC || field->shape == FIELD_RELATIVE) {
		uint64_t place = raw_number(record, offset, 4, false);

		offset = (place & 0xffff) + (field->shape == FIELD_RELATIVE ? offset + size : 0);
		size = place >> 16;
	}
	if (offset + size > record.size)
		return (struct raw_record){ "", 0 };
	return (struct raw_record){ record.bytes + offset, (uint32_t)size };
}
