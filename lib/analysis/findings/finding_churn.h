/* SPDX-License-Identifier: GPL-2.0 */
/* The churn of all the stacks of a finding. */
#pragma once

#include "findings.h"

/* With `before`, this gives the earlier side of a difference. */
struct churn finding_churn(const struct finding *finding, bool before);
