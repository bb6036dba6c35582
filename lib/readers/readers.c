// SPDX-License-Identifier: GPL-2.0
/* The table of readers. */
#include "readers.h"

#include <string.h>

#include "codec/decompress.h"
#include "foreign.h"
#include "formats/recording.h"
#include "formats/snapshot.h"
#include "util/base.h"

/* The first to recognise a file gets it, so those that ask least of a file come last. */
/* clang-format off */
static const struct reader *const readers[] = {
	&recording_reader,
	&snapshot_reader,
	&heapprofd_reader,
	&memlog_reader,
	&kmemleak_reader,
	&bcc_reader,
	&systemtap_reader,
	&folded_reader,
};
/* clang-format on */

static void list_formats(struct error *error)
{
	error_append(error, "\n  the formats, for --input-format:");
	for (size_t i = 0; i < ARRAY_SIZE(readers); i++)
		error_append(error, "\n    %-11s%s", readers[i]->name, readers[i]->summary);
}

int readers_find(const char *name, const struct reader **reader, struct error *error)
{
	for (size_t i = 0; i < ARRAY_SIZE(readers); i++) {
		*reader = readers[i];
		if (!strcmp(name, readers[i]->name))
			return 0;
	}
	error_write(error, true, "--input-format has no choice \"%s\"", name);
	list_formats(error);
	return -EINVAL;
}

static int choose(const struct input *input, const struct reader **reader, const char *name,
		  struct error *error)
{
	size_t size;
	const char *head = input_head(input, &size);

	if (!size)
		return error_set(error, -ENODATA,
				 "%s is empty\n  did the tool that wrote it run, and finish?",
				 name);
	if (*reader)
		return 0;
	for (size_t i = 0; !*reader && i < ARRAY_SIZE(readers); i++) {
		if (readers[i]->recognise(head, size))
			*reader = readers[i];
	}
	/* These two readers ask so little of a file that they would take other tools' too. */
	if ((!*reader || *reader == &heapprofd_reader || *reader == &folded_reader) &&
	    foreign_refuse(head, size, name, error))
		return -EINVAL;
	if (*reader)
		return 0;
	error_write(error, false, "%s is in no format that perf-prof reads", name);
	list_formats(error);
	return -EINVAL;
}

/* A reader sees only that its stream failed. Damage leaves what was whole; all else is fatal. */
static int account_for_input(const struct input *input, int err, struct reading *reading,
			     struct error *error)
{
	const char *cause;
	int failure = input_failure(input, &cause);

	if (!failure || error->usage)
		return err;
	if (err || failure != -INPUT_DAMAGED)
		return error_set(error, failure, "cannot read %s: %s", reading->name, cause);
	reading_lacks(reading, MISSING_DAMAGED, "%s: %s; this report is of what could be unpacked",
		      reading->name, cause);
	return 0;
}

int readers_read(FILE *file, const struct reader **reader, struct reading *reading,
		 struct error *error)
{
	struct input *input;
	int err = input_open(&input, file, false, reading->name, error);

	if (err)
		return err;
	err = choose(input, reader, reading->name, error);
	if (!err)
		err = (*reader)->read(input_stream(input), reading, error);
	err = account_for_input(input, err, reading, error);
	input_close(input);
	return err;
}
