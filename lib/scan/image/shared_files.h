/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The files behind a process's shared mappings. Such a mapping may hold a pointer in a page that is
 * not in the image: one that the parent wrote before a fork, or that the kernel has unmapped since.
 * To read the file puts no page into the process.
 */
#pragma once

#include <sys/types.h>

#include "scan/mark.h"

/* A zeroed list is empty. */
struct shared_files {
	struct shared_file *files;
	size_t count, capacity;
	/* The file of a writable mapping could not be opened or read. */
	bool lacks_one;
};

/* Takes the descriptor, which may be negative, and the part of its file that is mapped. */
int shared_files_add(struct shared_files *list, int fd, struct address_range part,
		     bool is_writable);
/* Adds the files of a live process whose pages are not all mapped. */
int shared_files_of_process(struct shared_files *list, pid_t tid);
/* Gives their data to a marker as roots. */
int shared_files_mark(struct shared_files *list, struct marker *marker);
void shared_files_release(struct shared_files *list);
