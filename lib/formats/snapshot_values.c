// SPDX-License-Identifier: GPL-2.0
/* Reads the members of a snapshot's objects into structs, by the tables of snapshot_fields.c. */
#include "snapshot_values.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "util/arena.h"
#include "util/base.h"
#include "util/str.h"

#define ESCAPE_LENGTH 3 /* of a character that stands for a byte, in UTF-8 */

int snapshot_reject(struct snapshot_parser *parser, const char *name, const char *fault)
{
	error_write(parser->error, false, "%s is not a valid snapshot: ", parser->reading->name);
	if (parser->list)
		error_append(parser->error, "in %s[%zu], ", parser->list, parser->index);
	error_append(parser->error, "\"%s\" %s\n  it was edited or damaged: take another copy",
		     name, fault);
	return -EINVAL;
}

const json_t *snapshot_member(const json_t *object, const char *name)
{
	const json_t *value = json_object_get(object, name);

	return json_is_null(value) ? NULL : value;
}

static bool parse_digits(const char *text, bool is_signed, uint64_t *number)
{
	char *end;

	if (!isdigit((unsigned char)text[is_signed && *text == '-']))
		return false;
	errno = 0;
	*number = is_signed ? (uint64_t)strtoll(text, &end, 10) : strtoull(text, &end, 10);
	return !errno && !*end;
}

bool snapshot_number(const json_t *value, bool is_signed, uint64_t *number)
{
	int64_t whole = json_integer_value(value);

	if (json_is_string(value))
		return parse_digits(json_string_value(value), is_signed, number);
	if (json_is_real(value)) {
		double real = json_real_value(value);

		if (real < (double)-SNAPSHOT_MAX_EXACT || real > (double)SNAPSHOT_MAX_EXACT)
			return false;
		whole = (int64_t)real;
		if ((double)whole != real)
			return false;
	}
	*number = (uint64_t)whole;
	return json_is_number(value) && (is_signed || whole >= 0);
}

static bool parse_address(const json_t *value, uint64_t *address)
{
	const char *text = json_string_value(value);
	size_t digits;

	if (!str_starts_with(text, "0x"))
		return false;
	digits = strspn(text + 2, "0123456789abcdefABCDEF");
	*address = strtoull(text, NULL, 16);
	return digits && digits <= 2 * sizeof(*address) && !text[2 + digits];
}

static int find_name(const char *const *names, const json_t *value)
{
	for (int i = 0; json_is_string(value) && names[i]; i++) {
		if (!strcmp(names[i], json_string_value(value)))
			return i;
	}
	return -1;
}

static bool parse_flags(const json_t *array, const char *const *names, uint32_t *flags)
{
	for (size_t i = 0; i < json_array_size(array); i++) {
		int bit = find_name(names, json_array_get(array, i));

		if (!json_is_string(json_array_get(array, i)))
			return false;
		if (bit >= 0)
			*flags |= 1U << bit;
	}
	return json_is_array(array);
}

static int get_text(struct snapshot_parser *parser, const char *from, const char **text)
{
	char *bytes = malloc(strlen(from) + 1);
	size_t length = 0;

	if (!bytes)
		return -ENOMEM;
	while (*from) {
		char escaped = (char)snapshot_escaped_byte(from);

		bytes[length++] = escaped ? escaped : *from;
		from += escaped ? ESCAPE_LENGTH : 1;
	}
	bytes[length] = '\0';
	*text = stack_table_string(parser->reading->stacks, bytes, length);
	free(bytes);
	return *text ? 0 : -ENOMEM;
}

static int get_field(struct snapshot_parser *parser, const json_t *value,
		     const struct snapshot_field *field, void *target)
{
	const char *fault = "is not a whole number in its range";
	uint64_t number = 0;
	bool good = false;
	int choice;

	switch (field->type) {
	case FIELD_BOOL:
		*(bool *)target = json_is_true(value);
		good = json_is_boolean(value);
		fault = "is neither true nor false";
		break;
	case FIELD_SMALL:
		good = snapshot_number(value, false, &number) && number <= UINT32_MAX;
		*(uint32_t *)target = (uint32_t)number;
		break;
	case FIELD_UNSIGNED:
	case FIELD_SIGNED:
	case FIELD_CLOCK:
		good = snapshot_number(value, field->type != FIELD_UNSIGNED, target);
		break;
	case FIELD_ADDRESS:
		good = parse_address(value, target);
		fault = "is not a string such as \"0x7f00\"";
		break;
	case FIELD_TEXT:
		if (json_is_string(value))
			return get_text(parser, json_string_value(value), target);
		fault = "is not a string";
		break;
	case FIELD_CHOICE:
		choice = find_name(field->names, value);
		*(uint32_t *)target = (uint32_t)MAX(choice, 0);
		good = choice >= 0;
		fault = "is none of the words that it may be";
		break;
	case FIELD_FLAGS:
		good = parse_flags(value, field->names, target);
		fault = "is not an array of words";
		break;
	case FIELD_OBJECT:
		if (json_is_object(value))
			return snapshot_get_fields(parser, value, field->fields, target);
		fault = "is not an object";
		break;
	case FIELD_LIST:
		break;
	}
	return good ? 0 : snapshot_reject(parser, field->name, fault);
}

static int get_list(struct snapshot_parser *parser, const json_t *object,
		    const struct snapshot_field *field, char *holder)
{
	void *items, *count = holder + field->count_offset;
	int err = snapshot_get_objects(parser, object, field->name, field->fields,
				       parser->profile->arena, field->item_size, &items, count);

	memcpy(holder + field->offset, &items, sizeof(items));
	return err;
}

int snapshot_get_fields(struct snapshot_parser *parser, const json_t *object,
			const struct snapshot_field *fields, void *holder)
{
	int err = 0;

	for (const struct snapshot_field *field = fields; !err && field->name; field++) {
		const json_t *value = snapshot_member(object, field->name);

		if (field->type == FIELD_LIST)
			err = get_list(parser, object, field, holder);
		else if (value)
			err = get_field(parser, value, field, (char *)holder + field->offset);
		else if (field->required)
			err = snapshot_reject(parser, field->name, "is missing");
	}
	return err;
}

int snapshot_get_objects(struct snapshot_parser *parser, const json_t *object, const char *name,
			 const struct snapshot_field *fields, struct arena *arena, size_t size,
			 void **items, size_t *count)
{
	const json_t *array = snapshot_member(object, name);
	int err = 0;

	*items = NULL;
	*count = 0;
	if (array && !json_is_array(array))
		return snapshot_reject(parser, name, "is not an array");
	if (!json_array_size(array))
		return 0;
	*items = arena_alloc(arena, json_array_size(array), size);
	if (!*items)
		return -ENOMEM;
	for (size_t i = 0; !err && i < json_array_size(array); i++) {
		const json_t *item = json_array_get(array, i);

		err = json_is_object(item) ?
			      snapshot_get_fields(parser, item, fields, (char *)*items + i * size) :
			      snapshot_reject(parser, name,
					      "holds something that is not an object");
	}
	*count = err ? 0 : json_array_size(array);
	return err;
}
