/* SPDX-License-Identifier: GPL-2.0 */
/* The few lines that -i prints: what is live, and which stacks grow fastest. */
#pragma once

#include "view.h"

report_fn report_growers;
