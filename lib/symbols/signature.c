// SPDX-License-Identifier: GPL-2.0
/* Reads a function's return type and parameters. */
#include "signature.h"

#include <dwarf.h>
#include <string.h>

bool die_type(Dwarf_Die *die, Dwarf_Die *type)
{
	Dwarf_Attribute attribute;

	return dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), type) &&
	       !dwarf_peel_type(type, type);
}

static bool name_has(Dwarf_Die *die, const char *word)
{
	const char *name = dwarf_diename(die);

	return name && strcasestr(name, word);
}

static bool is_size(Dwarf_Die *parameter)
{
	Dwarf_Attribute attribute;
	Dwarf_Word encoding;
	Dwarf_Die type;

	if (!die_type(parameter, &type) ||
	    dwarf_formudata(dwarf_attr(&type, DW_AT_encoding, &attribute), &encoding))
		return false;
	if (encoding == DW_ATE_unsigned && dwarf_bytesize(&type) == sizeof(size_t))
		return true;
	return name_has(parameter, "size") || name_has(parameter, "len") ||
	       name_has(parameter, "byte");
}

bool signature_is_allocator(Dwarf_Die *function)
{
	Dwarf_Die origin, pointer, pointee, parameter;
	Dwarf_Attribute attribute;
	bool typed, by_name;

	/* An optimized copy may have lost parameters. */
	if (dwarf_formref_die(dwarf_attr(function, DW_AT_abstract_origin, &attribute), &origin))
		function = &origin;
	if (!die_type(function, &pointer) || dwarf_tag(&pointer) != DW_TAG_pointer_type)
		return false;
	typed = die_type(&pointer, &pointee);
	by_name = name_has(function, "alloc") || name_has(function, "dup");
	/* A pointer to bytes counts as untyped if the function's name agrees. */
	if (typed &&
	    !(by_name && dwarf_tag(&pointee) == DW_TAG_base_type && dwarf_bytesize(&pointee) == 1))
		return false;
	DIE_FOREACH_CHILD(&parameter, function) {
		if (dwarf_tag(&parameter) == DW_TAG_formal_parameter &&
		    (by_name || is_size(&parameter)))
			return true;
	}
	return false;
}
