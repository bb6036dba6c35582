/* SPDX-License-Identifier: GPL-2.0 */
/* Shell completion, answered from the same tables that parse the command line. */
#pragma once

/*
 * Prints what could stand in place of the last word, one "WORD<tab>HELP" a line. Or prints one of
 * ":files", ":folders" and ":command N", where N counts the words before the launched command.
 */
void complete(int count, char *const *words);
