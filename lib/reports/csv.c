// SPDX-License-Identifier: GPL-2.0
/* The live objects, oldest first, as a table that a spreadsheet opens without running anything. */
#include <inttypes.h>
#include <string.h>

#include "escape.h"
#include "model/calls.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/units.h"
#include "view.h"
#include "wording.h"

/* A spreadsheet takes a cell that starts with one of these for a formula or a number. */
#define NOT_TEXT "=+-@.' 0123456789"

static void begin_text(FILE *out, const char *text)
{
	fputs(*text && strchr(NOT_TEXT, *text) ? "\"'" : "\"", out);
}

static void print_text(FILE *out, const char *text)
{
	if (!text)
		return;
	begin_text(out, text);
	escape_print(out, SYNTAX_CSV, text);
	fputc('"', out);
}

static bool has_caches(const struct profile *profile)
{
	return profile->origin.spaces & 1U << SPACE_SLAB;
}

static void print_stack(FILE *out, const struct stack *stack)
{
	bool first = true;
	struct label buffer;

	for (struct call call = { stack }; call_next(&call); first = false) {
		const char *name = call_name(&call, &buffer);

		if (first)
			begin_text(out, name);
		else
			fputs(" < ", out);
		escape_print(out, SYNTAX_CSV, name);
		if (call.line && call.line->file) {
			fputs(" (", out);
			escape_print(out, SYNTAX_CSV, path_base(call.line->file));
			fprintf(out, ":%" PRIu32 ")", call.line->number);
		}
	}
	if (!first)
		fputc('"', out);
}

static void print_object(FILE *out, const struct profile *profile, const struct object *object)
{
	const struct origin *origin = &profile->origin;
	uint64_t age = profile->time > object->time ? profile->time - object->time : 0;

	if (origin->traits & ORIGIN_TIMES && origin->wall_offset)
		fputs(units_utc(object->time + (uint64_t)origin->wall_offset).text, out);
	fputc(',', out);
	if (origin->traits & (ORIGIN_TIMES | ORIGIN_CPU_TIMES))
		fprintf(out, "%" PRIu64 ".%06" PRIu64, age / SECOND, age % SECOND / MICROSECOND);
	fprintf(out, ",0x%" PRIx64 ",", object->address);
	if (origin->traits & ORIGIN_SIZES)
		fprintf(out, "%" PRIu64, object->size);
	fprintf(out, ",%" PRIu32 ",%" PRIu32 ",", object->pid, object->tid);
	print_text(out, object->comm ? object->comm->name : NULL);
	fprintf(out, ",%s,%s,", space_traits[object->stack->space].name,
		uncertainty_name(object->uncertainty));
	print_stack(out, object->stack);
	if (has_caches(profile)) {
		fputc(',', out);
		print_text(out, object->stack->cache);
		fputc(',', out);
		if (object->stack->cache)
			fputs(object->stack->reclaimable ? "yes" : "no", out);
	}
	fputc('\n', out);
}

int report_csv(const struct profile *profile, const struct view *view UNUSED, FILE *out)
{
	fputs("time,age_seconds,address,size,pid,tid,thread,space,doubt,stack", out);
	fputs(has_caches(profile) ? ",cache,reclaimable\n" : "\n", out);
	for (size_t i = 0; i < profile->object_count && !ferror(out); i++)
		print_object(out, profile, &profile->objects[i]);
	return 0;
}
