/* SPDX-License-Identifier: GPL-2.0 */
/* The packets of a Perfetto trace, one at a time, those inside compressed ones included. */
#pragma once

#include "codec/protobuf.h"
#include "reader.h"
#include "util/units.h"

/* This limits a packet, and what a compressed one unpacks to. */
#define PERFETTO_MAX_PACKET (128 * MIB)

bool perfetto_recognise(const char *head, size_t size);

/*
 * Stops at the first packet that is cut short, or that the visitor finds malformed; a note says
 * where, and the reading is then incomplete. A visitor fails with a negative errno.
 */
int perfetto_visit(FILE *in, struct reading *reading, int (*visit)(void *context, struct pb packet),
		   void *context);
