/* SPDX-License-Identifier: GPL-2.0 */
/* Knows of the freezer of cgroups version 2, which "systemctl freeze" and "docker pause" use. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Such a process can be stopped by ptrace, but runs no instruction until it is thawed. */
bool cgroup_is_frozen(pid_t pid);
