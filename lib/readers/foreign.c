// SPDX-License-Identifier: GPL-2.0
/* The table of other tools' formats, each with the command that gives folded stacks, if one does.
 */
#include "foreign.h"

#include <string.h>

#include "codec/line_match.h"
#include "codec/lines.h"
#include "codec/protobuf.h"
#include "util/base.h"

#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./+,:=@-"
#define FIRST_BYTES 256
#define RUN_AGAIN \
	"its tool has no way to write folded stacks; run the program under \"perf-prof heap\""
#define RUN_AGAIN_WITH_SUPPRESSIONS RUN_AGAIN ", whose --suppress reads your suppressions"

/* These are fields of pprof's message Profile. */
enum {
	PPROF_SAMPLE_TYPE = 1,
	PPROF_STRING = 6,
	PPROF_LAST_FIELD = 15,
};

/* A sample's type is two numbers. A packet of Perfetto's, which is also field 1, is far more. */
static bool is_value_type(struct pb message)
{
	struct pb_field field;

	while (pb_next(&message, &field)) {
		if (field.number > 2 || field.bytes.at)
			return false;
	}
	return message.at != NULL;
}

/* A file may be cut short, or be longer than its head, so its last field need not be whole. */
static bool is_pprof(const char *head, size_t size)
{
	bool malformed = false, has_type = false, has_table = false;
	struct pb profile = { (const uint8_t *)head, (const uint8_t *)head + size, &malformed };
	struct pb_field field;

	while (pb_next(&profile, &field)) {
		if (field.number > PPROF_LAST_FIELD)
			return false;
		if (field.number != PPROF_SAMPLE_TYPE) {
			has_table |= field.number <= PPROF_STRING && field.bytes.at;
			continue;
		}
		if (!is_value_type(field.bytes) || malformed)
			return false;
		has_type |= pb_size(field.bytes) > 0;
	}
	return has_type && has_table;
}

static bool starts_as(const char *head, size_t size, const char *pattern)
{
	char first[FIRST_BYTES];

	snprintf(first, sizeof(first), "%.*s", (int)MIN(size, sizeof(first)), head);
	first[strcspn(first, "\r\n")] = '\0';
	return line_match(first, pattern) != NULL;
}

static bool contains(const char *head, size_t size, const char *text)
{
	return memmem(head, size, text, strlen(text)) != NULL;
}

static bool is_jemalloc(const char *head, size_t size)
{
	return starts_as(head, size, "heap_v2/%d$");
}

/* tcmalloc writes this, as do old versions of jemalloc, and Go with debug=1. */
static bool is_pprof_text(const char *head, size_t size)
{
	return starts_as(head, size, "heap profile: %d: %d [");
}

static bool is_heaptrack(const char *head, size_t size)
{
	return starts_as(head, size, "v %w %d$") && contains(head, size, "\nX ");
}

/* Only the interpreter takes the lines of modules out. */
static bool is_raw_heaptrack(const char *head, size_t size)
{
	return is_heaptrack(head, size) && contains(head, size, "\nm 1 -");
}

static bool is_massif(const char *head, size_t size)
{
	return starts_as(head, size, "desc:") && contains(head, size, "\ntime_unit: ");
}

static bool is_dhat(const char *head, size_t size)
{
	return starts_as(head, size, "{ \"dhatFileVersion\"");
}

static bool is_callgrind(const char *head, size_t size)
{
	return starts_as(head, size, "# callgrind format");
}

/* A job's log may put anything before the "==PID==", and --time-stamp puts the time within it. */
static bool is_memcheck_line(const char *text)
{
	return strstr(text, "== Memcheck, a memory error detector") ||
	       (strstr(text, "== ") && strstr(text, " in loss record "));
}

static bool is_memcheck(const char *head, size_t size)
{
	return contains(head, MIN(size, FIRST_BYTES), "<valgrindoutput>") ||
	       lines_contain(head, size, is_memcheck_line);
}

static bool is_leak_sanitizer(const char *head, size_t size)
{
	return contains(head, size, "LeakSanitizer: detected memory leaks") ||
	       contains(head, size, " object(s) allocated from:");
}

#define PPROF_BEFORE "go tool pprof -traces -unit=B "
#define PPROF_AFTER                                                                          \
	" | awk '/^-+\\+/ { if (s) print s, n; s = \"\"; next } "                            \
	"s { sub(/^ +/, \"\"); s = $0 \";\" s; next } "                                      \
	"/^ *[0-9.]+B?   / { n = $1; sub(/B/, \"\", n); sub(/^ *[^ ]+ +/, \"\"); s = $0 }' " \
	">stacks.folded"

static const struct foreign_format {
	bool (*recognise)(const char *head, size_t size);
	const char *kind;
	/* The command is these two, with the file's name between them. */
	const char *before, *after;
	const char *advice;
} formats[] = {
	{ is_pprof, "a pprof profile", PPROF_BEFORE, PPROF_AFTER,
	  "of our own runs, --json writes a file that we read back whole" },
	{ is_pprof_text, "a heap profile in pprof's text format", PPROF_BEFORE "PROGRAM ",
	  PPROF_AFTER },
	{ is_jemalloc, "a heap profile of jemalloc's", "jeprof --collapsed PROGRAM ",
	  " >stacks.folded" },
	{ is_raw_heaptrack, "a raw recording of heaptrack's",
	  .advice =
		  "put it through heaptrack_interpret, and give us the result for the next step" },
	{ is_heaptrack, "a recording of heaptrack's",
	  "heaptrack_print --flamegraph-cost-type leaked -F stacks.folded ", " >/dev/null" },
	{ is_massif, "a profile of valgrind's massif", .advice = RUN_AGAIN ", with --at peak" },
	{ is_dhat, "a profile of valgrind's DHAT", .advice = RUN_AGAIN },
	{ is_callgrind, "a profile in valgrind's callgrind format", .advice = RUN_AGAIN },
	{ is_memcheck, "a report of valgrind's", .advice = RUN_AGAIN_WITH_SUPPRESSIONS },
	{ is_leak_sanitizer, "a report of LeakSanitizer's", .advice = RUN_AGAIN_WITH_SUPPRESSIONS },
};

/* The command may be pasted, so it has no name that a shell would take for more than a name. */
static const char *name_in_command(const char *name)
{
	bool is_plain = !name[strspn(name, PLAIN_CHARACTERS)] && *name != '-';

	return is_plain && strcmp(name, "stdin") != 0 ? name : "FILE";
}

int foreign_refuse(const char *head, size_t size, const char *name, struct error *error)
{
	const struct foreign_format *format = formats;

	while (format < formats + ARRAY_SIZE(formats) && !format->recognise(head, size))
		format++;
	if (format == formats + ARRAY_SIZE(formats))
		return 0;
	error_write(error, false, "%s is %s, which perf-prof does not read", name, format->kind);
	if (format->before)
		error_append(
			error,
			"\n  this turns it into folded stacks, which it does read:\n    %s%s%s",
			format->before, name_in_command(name), format->after);
	if (format->advice)
		error_append(error, "\n  %s", format->advice);
	return -EINVAL;
}
