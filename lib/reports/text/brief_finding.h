/* One finding of the brief style. */
#pragma once

#include "analysis/findings.h"
#include "reports/notes.h"
#include "screen.h"

#define BRIEF_INDENT "    "

/* Prints an empty line, and then the finding. */
void brief_finding_print(struct screen *screen, const struct note_context *context,
			 const struct finding *finding, bool with_space);
