// SPDX-License-Identifier: GPL-2.0
/*
 * Demangles names with libiberty. A mangled name may refer back to its own parts, so that 300 bytes
 * give gigabytes. libiberty has no limit on its output, and only a jump out of its callback stops
 * it.
 */
#include "demangle.h"

#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h> /* where Fedora has it */
#endif
#include <setjmp.h>
#include <stdbool.h>
#include <string.h>

#include "util/str.h"

#define OPTIONS (DMGL_AUTO | DMGL_PARAMS | DMGL_ANSI)

struct readable {
	jmp_buf too_long;
	size_t length;
	char text[DEMANGLE_MAX_LENGTH];
};

static void take_piece(const char *piece, size_t length, void *context)
{
	struct readable *readable = context;

	if (length > sizeof(readable->text) - readable->length)
		longjmp(readable->too_long, 1);
	memcpy(readable->text + readable->length, piece, length);
	readable->length += length;
}

/* Rust comes first, since its older names are valid C++ names too. */
static bool demangle_into(const char *name, struct readable *readable)
{
	if (setjmp(readable->too_long))
		return false;
	readable->length = 0;
	if (rust_demangle_callback(name, OPTIONS, take_piece, readable))
		return true;
	readable->length = 0;
	return cplus_demangle_v3_callback(name, OPTIONS, take_piece, readable);
}

char *demangle(const char *name)
{
	struct readable readable;

	/* Anything else would be read as a type: "f" is not "float". */
	if (!str_starts_with(name, "_Z") && !str_starts_with(name, "_R"))
		return NULL;
	return demangle_into(name, &readable) ? strndup(readable.text, readable.length) : NULL;
}
