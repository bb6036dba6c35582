// SPDX-License-Identifier: GPL-2.0
/*
 * By systemd.unit(5), an alias is a symbolic link from one of systemd's folders into one of them. A
 * link that leads elsewhere only says where a unit's file is, or masks the unit. The first folder
 * that has a name decides what it means.
 */
#include "unit_name.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/base.h"
#include "util/str.h"

/* An alias may lead to another, and these may form a loop. */
#define MAX_LINKS 8

enum unit_entry {
	ENTRY_NONE,
	ENTRY_UNIT,
	ENTRY_ALIAS,
};

static const char *const unit_types[] = { ".service", ".scope", ".slice",
					  ".socket",  ".mount", ".swap" };

static const char *const unit_folders[] = {
	"/etc/systemd/system.control", "/run/systemd/system.control",
	"/run/systemd/transient",      "/run/systemd/generator.early",
	"/etc/systemd/system",	       "/etc/systemd/system.attached",
	"/run/systemd/system",	       "/run/systemd/system.attached",
	"/run/systemd/generator",      "/usr/local/lib/systemd/system",
	"/lib/systemd/system",	       "/usr/lib/systemd/system",
	"/run/systemd/generator.late",
};

bool unit_name_has_type(const char *name)
{
	const char *type = strrchr(name, '.');

	for (size_t i = 0; i < ARRAY_SIZE(unit_types); i++) {
		if (str_equal(type, unit_types[i]))
			return true;
	}
	return false;
}

void unit_name_complete(const char *name, char whole[NAME_MAX + 1])
{
	snprintf(whole, NAME_MAX + 1, "%s%s", name, unit_name_has_type(name) ? "" : ".service");
}

static bool leads_into_unit_folder(const char *folder, const char *link)
{
	char path[2 * PATH_MAX];
	struct stat there, known;

	snprintf(path, sizeof(path), "%s/%.*s", *link == '/' ? "" : folder,
		 (int)(basename(link) - link), link);
	if (stat(path, &there))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(unit_folders); i++) {
		if (!stat(unit_folders[i], &known) && known.st_dev == there.st_dev &&
		    known.st_ino == there.st_ino)
			return true;
	}
	return false;
}

/* For an alias, `link` gets the path that it leads to. */
static enum unit_entry find_entry(const char *name, char link[PATH_MAX])
{
	char path[PATH_MAX];

	for (size_t i = 0; i < ARRAY_SIZE(unit_folders); i++) {
		ssize_t length;

		snprintf(path, sizeof(path), "%s/%s", unit_folders[i], name);
		length = readlink(path, link, PATH_MAX - 1);
		if (length < 0 && errno != EINVAL)
			continue;
		link[MAX(length, 0)] = '\0';
		if (length < 0 || !leads_into_unit_folder(unit_folders[i], link))
			return ENTRY_UNIT;
		if (strcmp(basename(link), name) != 0)
			return ENTRY_ALIAS;
	}
	return ENTRY_NONE;
}

/* An instance, as in "shop@eu.service", also has the aliases of its template, "shop@.service". */
static bool follow_alias(char name[NAME_MAX + 1])
{
	const char *instance = strchr(name, '@'), *target;
	char link[PATH_MAX], other[NAME_MAX + 1];
	enum unit_entry entry = find_entry(name, link);

	if (entry == ENTRY_NONE && instance) {
		snprintf(other, sizeof(other), "%.*s@%s", (int)(instance - name), name,
			 strrchr(name, '.'));
		entry = find_entry(other, link);
	}
	if (entry != ENTRY_ALIAS)
		return false;
	target = basename(link);
	if (instance && strstr(target, "@."))
		snprintf(other, sizeof(other), "%.*s%s", (int)strcspn(target, "@"), target,
			 instance);
	else
		snprintf(other, sizeof(other), "%s", target);
	memcpy(name, other, sizeof(other));
	return true;
}

void unit_name_resolve(char name[NAME_MAX + 1])
{
	for (int i = 0; i < MAX_LINKS; i++) {
		if (!unit_name_has_type(name) || !follow_alias(name))
			return;
	}
}
