// SPDX-License-Identifier: GPL-2.0
/* Reading /proc/slabinfo makes the kernel walk its lists of slabs, so it is done rarely. */
#include "slabinfo.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/array.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/slurp.h"

#define SYSFS_CACHES "/sys/kernel/slab"

struct slab_cache *slabinfo_find(const struct slabinfo *slabinfo, const char *name)
{
	struct slab_cache *cache = slabinfo->caches;

	while (cache && strncmp(cache->name, name, MAX_CACHE_NAME - 1) != 0)
		cache = cache->next;
	return cache;
}

struct slab_cache *slabinfo_get(struct slabinfo *slabinfo, const char *name)
{
	struct slab_cache *cache = slabinfo_find(slabinfo, name);

	if (cache || !(cache = calloc(1, sizeof(*cache))))
		return cache;
	snprintf(cache->name, sizeof(cache->name), "%s", name);
	cache->is_new = slabinfo->read_at != 0;
	cache->next = slabinfo->caches;
	return slabinfo->caches = cache;
}

bool slabinfo_is_size_class(const struct slabinfo *slabinfo, const struct slab_cache *cache)
{
	const char *dash = strrchr(cache->name, '-');
	char sibling[MAX_CACHE_NAME + 4];

	snprintf(sibling, sizeof(sibling), "%.*s-1k", dash ? (int)(dash - cache->name) : 0,
		 cache->name);
	return slabinfo_find(slabinfo, sibling) != NULL;
}

void slabinfo_drop_copy_number(char *name)
{
	int end = 0;

	if (sscanf(name, "kmalloc-%*[a-z]-%*[0-9]-%n", &end) != EOF && end)
		memmove(name + strlen("kmalloc-"), name + end, strlen(name + end) + 1);
}

/* A line is "NAME ACTIVE_OBJECTS ALL_OBJECTS SIZE OBJECTS_PER_SLAB PAGES_PER_SLAB ...". */
static int take_line(struct slabinfo *slabinfo, char *line)
{
	char *name = strsep(&line, " ");
	uint64_t numbers[5];
	struct slab_cache *cache;

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		numbers[i] = line ? strtoull(line, &line, 10) : 0;
	if (!numbers[2])
		return 0;
	slabinfo_drop_copy_number(name);
	cache = slabinfo_get(slabinfo, name);
	if (!cache)
		return -ENOMEM;
	cache->size = (uint32_t)numbers[2];
	cache->bytes += numbers[0] * numbers[2];
	cache->objects += numbers[0];
	if (numbers[3])
		cache->pages += (numbers[1] + numbers[3] - 1) / numbers[3] * numbers[4];
	if (!slabinfo->read_at)
		cache->before = cache->bytes;
	return 0;
}

int slabinfo_read(struct slabinfo *slabinfo)
{
	uint64_t now = clock_now();
	char *text = slurp(AT_FDCWD, NULL, "/proc/slabinfo"), *rest = text, *line;
	int err = 0;

	slabinfo->failure = text ? 0 : -errno;
	for (struct slab_cache *cache = slabinfo->caches; text && cache; cache = cache->next)
		cache->bytes = cache->objects = cache->pages = cache->size = 0;
	while (!err && (line = strsep(&rest, "\n")))
		err = take_line(slabinfo, line);
	free(text);
	slabinfo->read_at = now;
	return err;
}

void slabinfo_release(struct slabinfo *slabinfo)
{
	while (slabinfo->caches) {
		struct slab_cache *cache = slabinfo->caches;

		slabinfo->caches = cache->next;
		free(cache);
	}
	sysfs_folders_release(&slabinfo->folders);
}

static uint32_t read_attribute(const struct slab_cache *cache, const char *attribute)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), SYSFS_CACHES "/%s/%s", cache->name, attribute);
	return (uint32_t)slurp_number(path, 0);
}

/* A mergeable cache is a link to a folder that is named for its flags and size: ":A-0000192". */
int slabinfo_examine(struct slabinfo *slabinfo, struct slab_cache *cache)
{
	char path[PATH_MAX], target[NAME_MAX + 1] = "";

	if (cache->examined)
		return 0;
	cache->examined = true;
	snprintf(path, sizeof(path), SYSFS_CACHES "/%s", cache->name);
	if (readlink(path, target, NAME_MAX) > 0) {
		cache->accounting = strchr(target, 'A') ? ACCOUNTING_ON : ACCOUNTING_OFF;
		cache->merged = read_attribute(cache, "aliases") > 0;
	}
	cache->reclaimable = read_attribute(cache, "reclaim_account");
	cache->object_size = read_attribute(cache, "object_size");
	if (!cache->is_new)
		return 0;
	if (*target && sysfs_folders_add(&slabinfo->folders, SYSFS_CACHES, target))
		return -ENOMEM;
	return sysfs_folders_add(&slabinfo->folders, SYSFS_CACHES, cache->name);
}

static int compare_aliases(const void *left, const void *right)
{
	const struct slab_alias *a = left, *b = right;

	return strcmp(a->name, b->name);
}

int slab_aliases_read(struct slab_aliases *aliases)
{
	DIR *folder = opendir(SYSFS_CACHES);
	const struct dirent *entry;
	int err = 0;

	if (!folder)
		return 0;
	while (!err && (entry = readdir(folder))) {
		struct slab_alias alias = { "" };

		if (entry->d_type == DT_DIR ||
		    readlinkat(dirfd(folder), entry->d_name, alias.folder, MAX_CACHE_NAME - 1) <= 0)
			continue;
		snprintf(alias.name, sizeof(alias.name), "%.*s", MAX_CACHE_NAME - 1, entry->d_name);
		err = ARRAY_PUSH(aliases->items, aliases->count, aliases->capacity, alias);
	}
	closedir(folder);
	ARRAY_SORT(aliases->items, aliases->count, compare_aliases);
	return err;
}

void slab_aliases_release(struct slab_aliases *aliases)
{
	free(aliases->items);
	*aliases = (struct slab_aliases){ 0 };
}

/* A cache that cannot be merged has a folder of its own name. */
static const char *folder_of(const struct slab_aliases *aliases, const char *name)
{
	for (size_t i = 0; i < aliases->count; i++) {
		if (!strcmp(aliases->items[i].name, name))
			return aliases->items[i].folder;
	}
	return name;
}

bool slab_aliases_match(const struct slab_aliases *aliases, const char *a, const char *b)
{
	return !strcmp(folder_of(aliases, a), folder_of(aliases, b));
}

char *slab_aliases_of(const struct slab_aliases *aliases, const char *name)
{
	const char *folder = folder_of(aliases, name);
	char *text = calloc(aliases->count + 1, MAX_CACHE_NAME), *end = text;

	for (size_t i = 0; text && i < aliases->count; i++) {
		const struct slab_alias *alias = &aliases->items[i];

		if (strcmp(alias->folder, folder) != 0 || !strcmp(alias->name, name))
			continue;
		if (end != text)
			*end++ = ' ';
		end = stpcpy(end, alias->name);
	}
	return text;
}

static bool has_news(const struct slab_cache *cache)
{
	if (cache->was_delivered)
		return cache->bytes != cache->delivered;
	return cache->bytes != cache->before || (cache->is_used && cache->size);
}

int slabinfo_deliver(struct slabinfo *slabinfo, const struct sink *sink)
{
	int err = slabinfo_read(slabinfo);

	for (struct slab_cache *cache = slabinfo->caches; cache && !err; cache = cache->next) {
		struct event event = { .time = slabinfo->read_at,
				       .kind = EVENT_CACHE,
				       .cache = { cache->name, (int64_t)cache->before,
						  (int64_t)cache->bytes } };

		if (!has_news(cache))
			continue;
		err = slabinfo_examine(slabinfo, cache);
		event.space = space_id(SPACE_SLAB, 0);
		event.flags = cache->reclaimable ? EVENT_RECLAIMABLE : 0;
		cache->was_delivered = true;
		cache->delivered = cache->bytes;
		if (!err)
			err = sink_take(sink, &event);
	}
	return err;
}
