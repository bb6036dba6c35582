/* SPDX-License-Identifier: GPL-2.0 */
/* The pages that tell of all targets. Each returns 0 or -ENOMEM. */
#pragma once

#include <stdio.h>

#include "board.h"

#define PPROF_PATH "/debug/pprof/heap"

/* `host` is the address under which the client has reached us. */
typedef int board_page_fn(const struct board *board, const char *host, FILE *out);

board_page_fn board_write_metrics;
board_page_fn board_write_discovery;
board_page_fn board_write_index;
