/* One finding of the brief style. */
#pragma once

#include "analysis/findings.h"
#include "reports/notes.h"
#include "screen.h"

#define BRIEF_INDENT "    "

/* Starts with an empty line. */
void brief_finding_print(struct screen *screen, const struct note_context *context,
			 const struct finding *finding, bool with_space);
