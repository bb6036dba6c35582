/* A stack on one line, with its libraries' frames folded: "[3 frames of std::] < log_in < main". */
#pragma once

#include "analysis/owner.h"
#include "screen.h"

/* Fills the rest of the screen's line. */
void call_chain_print(struct screen *screen, const struct stack *stack,
		      const struct owner_rules *rules);
