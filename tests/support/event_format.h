/* SPDX-License-Identifier: GPL-2.0 */
/* One event with a field of every shape, as two different kernels might lay it out. */
#pragma once

#include "spec/expr.h"

#define EVENT_LAYOUTS 2

/*
 * In each: ptr is 0xffff888000001000, bytes is 48, node is -1, order is 3, comm is "kworker/0:1",
 * name is "dentry", and args is { 5, 6 }.
 */
struct sample_event {
	struct tep_handle *parser;
	struct expr_scope scope;
	struct expr_input input;
};

struct sample_event sample_event_open(int layout);
void sample_event_close(struct sample_event *event);
