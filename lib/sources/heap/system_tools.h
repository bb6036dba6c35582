/* SPDX-License-Identifier: GPL-2.0 */
/* Tells the system's own shells, build tools and standard utilities from all other programs. */
#pragma once

enum tool_kind {
	NOT_A_TOOL,
	TOOL_PLAIN,
	/* It runs the programs that its user names, so those go unseen if it is not traced. */
	TOOL_LAUNCHER,
};

/* Judges by the path alone. A copy outside the system's folders is no tool, whatever its name. */
enum tool_kind system_tool_kind(const char *path);
