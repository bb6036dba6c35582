/* SPDX-License-Identifier: GPL-2.0 */
/* The brief style of a profile that profile_measured() has made. */
#pragma once

#include "reports/view.h"

report_fn report_brief_measure;
