/* SPDX-License-Identifier: GPL-2.0 */
/* Has the kernel's process connector tell us the status with which one process ends. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Returns a descriptor, or -1. The connector serves only the first namespaces of each kind. */
int exit_events_open(pid_t pid);
/* These two take -1 too. */
void exit_events_close(int fd);
/* Call this once the process has ended. The status is as waitpid() gives it. */
bool exit_events_read(int fd, int *status);
