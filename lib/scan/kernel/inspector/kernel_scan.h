/* SPDX-License-Identifier: GPL-2.0 */
/* Makes the running kernel the target of a scan for pointers. */
#pragma once

#include "scan/inspector.h"

/*
 * Fails, with the cause and the way out, if this kernel cannot be scanned. If part of it is
 * unknown to us, that is left in `skipped`, and every scan is incomplete.
 */
int kernel_scan_check(struct error *skipped, struct error *error);

/* Fails as the check does. */
int kernel_scan_open(struct inspector **result, struct error *error);
/*
 * Says that the run traces every allocation that has an event, in the spaces that it watches. Only
 * then is a lost object that the trace lacks reported, since it may otherwise be left out on
 * purpose.
 */
void kernel_scan_report_untraced(struct inspector *inspector);
