/* SPDX-License-Identifier: GPL-2.0 */
/* Understands the names of systemd's units as systemctl does: their types, and their aliases. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* Tells whether a name ends with one of the types of unit that have a cgroup. */
bool unit_name_has_type(const char *name);
/* Copies a name or a glob. One with no type becomes a service's. */
void unit_name_complete(const char *name, char whole[NAME_MAX + 1]);
/*
 * Replaces an alias with the name that its unit runs under, and leaves any other name alone. On
 * Debian, for one, redis.service stands for redis-server.service.
 */
void unit_name_resolve(char name[NAME_MAX + 1]);
