/* Reads /proc/PID/maps. */
#pragma once

#include "mappings.h"

/*
 * `access` is as in "r-xp", and an anonymous mapping has an empty path. A visitor returns 0 to go
 * on; anything else ends the walk, and is its result.
 */
typedef int maps_file_visitor(void *context, const struct mapping *mapping, const char *access);

int maps_file_visit(pid_t pid, maps_file_visitor *visit, void *context);
