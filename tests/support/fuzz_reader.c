// SPDX-License-Identifier: GPL-2.0
/* Takes any bytes the whole way from a file to a report. */
#include "support/fuzz_reader.h"

#include <assert.h>
#include <stdlib.h>

#include "matcher/matcher.h"
#include "readers/readers.h"
#include "reports/view.h"
#include "util/base.h"
#include "util/units.h"

#define MAX_MEMORY (256 * MIB)

struct trial {
	struct reading reading;
	struct matcher *matcher;
};

static void hear(void *context UNUSED, const char *text)
{
	assert(*text);
}

static int begin(struct reading *reading, const struct origin *origin, struct sink *sink,
		 struct error *error UNUSED)
{
	struct trial *trial = container_of(reading, struct trial, reading);

	assert(!trial->matcher);
	trial->matcher = matcher_new(&(struct matcher_options){
		.stacks = reading->stacks,
		.origin = *origin,
		.max_memory = MAX_MEMORY,
	});
	assert(trial->matcher);
	*sink = matcher_sink(trial->matcher);
	return 0;
}

static struct profile *take_profile(struct trial *trial)
{
	const struct profile_request request = { .comm_totals = true, .objects = true };
	struct profile *profile =
		matcher_profile(trial->matcher, &request, trial->reading.end_time);
	const struct counts *counts;

	assert(profile);
	counts = &profile->counts;
	assert(counts->allocations ==
	       counts->freed + counts->replaced + counts->evicted + counts->ended + counts->live);
	return profile;
}

static void print(struct profile *profile)
{
	FILE *out = fopen("/dev/null", "we");

	assert(profile && out);
	profile_finish(profile);
	report_text(profile, &(struct view){ .comms = true }, out);
	fclose(out);
}

int fuzz_reader(const struct reader *reader, const uint8_t *data, size_t size)
{
	static const struct log notes = { hear };
	struct trial trial = { { "input", stack_table_new(MAX_MEMORY), &notes, .begin = begin } };
	FILE *file = size ? fmemopen((void *)data, size, "r") : fopen("/dev/null", "re");
	struct error error = { 0 };
	int err;

	assert(trial.reading.stacks && file);
	reader->recognise((const char *)data, size);
	err = readers_read(file, &reader, &trial.reading, &error);
	assert(!err || error.text[0]);
	if (!err && trial.matcher)
		trial.reading.profile = take_profile(&trial);
	if (!err)
		print(trial.reading.profile);
	profile_free(trial.reading.profile);
	matcher_free(trial.matcher);
	stack_table_free(trial.reading.stacks);
	fclose(file);
	return 0;
}
