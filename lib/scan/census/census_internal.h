/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the files of the census share. A census has two steps, and each takes an image and its
 * allocators' blocks. The survey follows aligned pointers to find holders, and what it does not
 * reach is a suspect. The confirmation then looks for any pointer at all to a suspect.
 */
#pragma once

#include "census.h"
#include "scan/holders.h"
#include "scan/process/process_roots.h"
#include "scan/text_set.h"

/* No step takes more memory than this for each block, beyond the image. */
#define CENSUS_BYTES_PER_BLOCK 56

struct census_work {
	const struct census_options *options;
	struct file_cache files;
	struct process_heap heap;
	/* The blocks, and the searches among them, may take this much memory. */
	uint64_t block_memory;
	struct text_set texts;
	struct heap_map suspects;
	/* This has the index of each row plus one, by the id of its stack. */
	struct hashmap row_numbers;
	struct profile *profile;
	/* A lost block may be one that a thread was allocating, as no second look has ruled out. */
	bool may_be_in_transit;
	/* The image is a core's, and lacks the pointers that the kernel keeps for epoll and timers.
	 */
	bool lacks_kernel_words;
	bool waits_in_epoll;
};

/* census_work.c */
int census_work_open(struct census_work *work, const struct census_options *options);
void census_work_close(struct census_work *work);
/* Fills in the heap's map. If there is no room for all blocks, it has a sample of them. */
int census_find_blocks(struct census_work *work);
/* Notes that evidence is missing, with a warning that gives the cause and the way out. */
int census_lacks(struct census_work *work, enum missing_reason reason, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
/* Notes whatever the finders doubt, and that the blocks did not fit. */
int census_note_doubts(struct census_work *work);
/* Names the target, and gives the profile up. */
int census_work_finish(struct census_work *work, const char *program, uint64_t wall_time,
		       struct profile **profile);

/* census_survey.c: starts the profile afresh, with the account and the holders. */
int census_survey(struct census_work *work);

/* census_account.c */
int census_account_fill(struct census_work *work);

/* census_lost.c: each of these adds the rows of the suspects. */
int census_confirm(struct census_work *work);
int census_leave_unconfirmed(struct census_work *work);

/* census_excuses.c: tells why a group of lost blocks, with these heads, may be in use after all. */
int census_find_excuse(struct census_work *work, uint32_t group, struct tally heads,
		       enum excuse *excuse);

/* census_rows.c */

/* Returns the row of a path, innermost first. It is valid until the next one is added. */
struct row *census_row(struct census_work *work, const struct block_group *path, size_t length,
		       uint32_t verdicts);
/* Adds a row for each path of a finished search among these blocks. */
int census_add_paths(struct census_work *work, struct holders *holders, struct heap_map *map,
		     uint32_t verdicts);
/* Adds a row for each group that has a tally, directly under one root. */
int census_add_groups(struct census_work *work, const struct block_groups *groups,
		      const struct tally *tallies, const char *root, uint32_t verdicts);
/* Forgets the rows from this index on. */
void census_drop_rows(struct census_work *work, size_t first);
