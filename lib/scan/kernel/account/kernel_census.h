/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A census of the running kernel: the account of RAM, and the rows of what holds its objects and
 * what is lost. If RAM cannot be read, the rows are the caches and the callers of vmalloc.
 */
#pragma once

#include "scan/kernel/census/ram_census.h"

/* This says which questions such a census can answer, before there is one. */
extern const struct origin kernel_census_origin;

/* What limits the result is in the profile's missing evidence and in its warnings. */
int census_of_kernel(const struct ram_census_options *options, struct profile **result,
		     struct error *error);
/* Gives only the account, which takes milliseconds. */
int account_of_kernel(struct stack_table *stacks, struct profile **result, struct error *error);
