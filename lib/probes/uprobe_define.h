/* SPDX-License-Identifier: GPL-2.0 */
/* Provides what every user of uprobes needs, whatever it probes. */
#pragma once

#include <sys/types.h>

#include "dynevent.h"
#include "util/clock.h"
#include "util/units.h"

#define USER_STACK_COPY (8 * KIB)
/* A busy thread fills a gigabyte or two a second with such copies. */
#define USER_RING_BYTES (64 * MIB)
#define USER_DRAIN_PERIOD (10 * MILLISECOND)

/* Says what to do about a failure. That is `otherwise`, unless descriptors have run out. */
const char *uprobe_advice(int failure, const char *otherwise);

/* Fails, and says what to do, unless uprobes can be made here. */
int uprobe_check_support(const struct tracefs *tracefs, struct error *error);

/*
 * Puts a probe at an offset in an open file. An event with an empty name is made and named; one
 * that exists gains the probe, which must have the same fields. An event costs a descriptor for
 * each thread and CPU, however many probes it has.
 */
int uprobe_define(struct dynevents *dynevents, struct probe_name *event, bool on_return, int fd,
		  uint64_t offset, const char *fetch);

/* Says why a return probe would kill this process on this kernel, as in "it ...", or NULL. */
const char *uprobe_return_hazard(pid_t pid);
