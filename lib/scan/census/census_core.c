// SPDX-License-Identifier: GPL-2.0
/* The census of a core file. Both steps read the same image, through a window. */
#include <string.h>

#include "census_internal.h"
#include "scan/core/core_file.h"
#include "scan/image/image_window.h"
#include "util/base.h"

static int judge_suspects(struct census_work *work, const struct core_facts *facts)
{
	const struct heap_map *map = &work->heap.map;
	int err;

	if (facts->missing.text[0])
		err = census_lacks(work, MISSING_DUMP, "%s", facts->missing.text);
	else
		err = census_note_doubts(work);
	if (err || !work->suspects.block_count)
		return err;
	if (facts->missing.text[0] || map->doubt[0])
		return census_leave_unconfirmed(work);
	work->may_be_in_transit = memory_image_has_busy_thread(&work->heap.image);
	work->lacks_kernel_words = true;
	work->waits_in_epoll = facts->waits_in_epoll;
	image_window_forget_blanks(work->heap.image.window);
	err = census_find_blocks(work);
	return err ? err : census_confirm(work);
}

static int take_census(struct census_work *work, const struct core_facts *facts)
{
	uint64_t cap = work->options->max_memory;
	int err;

	work->block_memory = cap - MIN(IMAGE_WINDOW_MEMORY, cap / 2);
	err = census_find_blocks(work);
	if (!err)
		err = census_survey(work);
	if (!err)
		err = judge_suspects(work, facts);
	if (!err && work->heap.doubt)
		err = census_lacks(work, MISSING_SCAN, "%s", work->heap.doubt);
	if (err)
		return err;
	work->profile->census.is_of_core = true;
	work->profile->census.is_estimate |= facts->missing.text[0] != '\0';
	return 0;
}

int census_of_core(const struct census_options *options, const char *path, struct profile **profile,
		   struct error *error)
{
	struct census_work work;
	struct core_facts facts = { 0 };
	int err = census_work_open(&work, options);

	if (!err)
		err = core_file_open(path, &work.files, options->notes, &work.heap.image, &facts,
				     error);
	if (!err)
		err = take_census(&work, &facts);
	if (!err && work.heap.image.failure)
		err = error_set(error, work.heap.image.failure, "cannot read the core file %s: %s",
				path, strerror(-work.heap.image.failure));
	if (!err)
		err = census_work_finish(&work, facts.command, facts.time, profile);
	census_work_close(&work);
	return err;
}
