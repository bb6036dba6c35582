/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A choice says which running processes the user means, by their program, systemd unit, container
 * or cgroup. This file judges one process, and tells what to call it. The chooser finds them all.
 */
#pragma once

#include <sys/types.h>

#include "error.h"
#include "option.h"

#define TARGET_NAME_SIZE 256
/* This is the name of the process that cleans up after an injection. */
#define GUARDIAN_NAME "heap-guardian"

/* A process is chosen if any item matches it. */
struct choice {
	struct option_list names, units, containers, cgroups;
};

/* These are --name, --unit, --container and --cgroups. They fill a struct choice. */
extern const struct option_group choice_group;

/* Returns the number of items. They are numbered in the order of the fields. */
size_t choice_count(const struct choice *choice);
/* Words an item as the user gave it, such as "--name nginx*". */
void choice_describe(const struct choice *choice, size_t item, char text[TARGET_NAME_SIZE]);

struct choice_rules;

struct choice_match {
	/* This depends on the process alone, and is the same after a restart. */
	char name[TARGET_NAME_SIZE];
	/* Servers that are called after their program may share a name, and yet be unrelated. */
	bool is_named_by_program;
	uint64_t cgroup; /* a hash of its path */
	uint64_t unit; /* a hash of its service's name, or 0 */
};

/* The choice must outlive its rules. */
int choice_rules_new(struct choice_rules **result, const struct choice *choice,
		     struct error *error);
void choice_rules_free(struct choice_rules *rules);
/*
 * Looks up the aliases of those units whose flag in `matched` is not set. Call this before each
 * round of matches, since an alias may be made at any time.
 */
void choice_rules_resolve(struct choice_rules *rules, const bool *matched);
/*
 * Tells whether a process is chosen. Those of perf-prof never are. `comm` is its name in /proc.
 * Sets the flag in `matched` of each item that chooses it.
 */
bool choice_rules_match(const struct choice_rules *rules, pid_t pid, const char *comm,
			struct choice_match *match, bool *matched);

/* Writes the name that --name would give to a process. Returns false if that is gone. */
bool process_target_name(pid_t pid, char name[TARGET_NAME_SIZE]);
