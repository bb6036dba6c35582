// SPDX-License-Identifier: GPL-2.0
/* A file is closed only once all of its frames have their names, so that none depends on it. */
#include "file_release.h"

#include "dso.h"
#include "util/array.h"
#include "util/base.h"
#include "util/clock.h"

/* A file counts as unused after this time without a mapping. */
#define UNUSED_TIME (3 * SECOND)
/* So many unused files stay open, since a server runs the same few programs again and again. */
#define KEPT_FILES 32
/*
 * Symbols are dropped after this time without a new frame. The time doubles whenever they have to
 * be read again, and is long enough that reading them takes a small part of it.
 */
#define SYMBOLS_IDLE_TIME (3 * SECOND)
#define READING_SHARE 20
#define MAX_DOUBLINGS 8

struct file_chores {
	struct frame **frames; /* to be named */
	size_t frame_count, frame_capacity;
	struct symbolizer **symbolizers; /* to be closed */
	size_t symbolizer_count, symbolizer_capacity;
};

static bool is_unused(const struct dso *dso, uint64_t now)
{
	return dso->fd >= 0 && dso->last_mapped && dso->last_mapped + UNUSED_TIME < now;
}

/* Our descriptor would keep the room of a deleted file, or the mounts of an ended container. */
static bool holds_resources(const struct dso *dso)
{
	struct stat status;

	return dso->root >= 0 || (!fstat(dso->fd, &status) && !status.st_nlink);
}

/* `kept` counts the unused files that stay, from the newest on. */
static bool is_stale(const struct dso *dso, uint64_t now, size_t *kept)
{
	if (!is_unused(dso, now) || *dso->path != '/')
		return false;
	return holds_resources(dso) || ++*kept > KEPT_FILES;
}

bool dsos_have_stale_files(const struct dsos *dsos, uint64_t now)
{
	size_t kept = 0;

	for (const struct dso *dso = dsos->all; dso; dso = dso->next) {
		if (is_stale(dso, now, &kept))
			return true;
	}
	return false;
}

static bool has_idle_symbols(const struct dso *dso, uint64_t now)
{
	uint64_t idle = MAX(SYMBOLS_IDLE_TIME << MIN(dso->symbols_dropped, MAX_DOUBLINGS),
			    READING_SHARE * dso->reading_time);

	return dso->symbolizer && dso->last_named + idle < now;
}

static int drop_symbols(struct dso *dso, struct file_chores *chores)
{
	if (ARRAY_PUSH(chores->symbolizers, chores->symbolizer_count, chores->symbolizer_capacity,
		       dso->symbolizer))
		return -ENOMEM;
	dso->symbolizer = NULL;
	dso->symbolizer_tried = false;
	dso->symbols_dropped++;
	return 0;
}

struct frame_search {
	struct hashmap stale; /* the dsos whose frames all have names, by their modules */
	struct hashmap waiting; /* the same for the stale dsos that have other frames too */
	struct file_chores *chores;
};

static int note_nameless(void *context, struct frame *frame)
{
	struct frame_search *search = context;
	uintptr_t key = (uintptr_t)frame->module;
	struct file_chores *chores = search->chores;
	struct dso *dso = frame->named ? NULL : hashmap_take(&search->stale, key);

	if (dso && hashmap_put(&search->waiting, key, dso))
		return -ENOMEM;
	if (frame->named || !hashmap_get(&search->waiting, key))
		return 0;
	return ARRAY_PUSH(chores->frames, chores->frame_count, chores->frame_capacity, frame);
}

static int close_stale_files(struct dsos *dsos, const struct stack_table *stacks, uint64_t now,
			     struct file_chores *chores)
{
	struct frame_search search = { .chores = chores };
	struct dso *dso;
	size_t kept = 0;
	int err = 0;

	for (dso = dsos->all; dso && !err; dso = dso->next) {
		if (is_stale(dso, now, &kept))
			err = hashmap_put(&search.stale, (uintptr_t)&dso->module, dso);
	}
	if (!err && search.stale.count)
		err = stack_table_visit_frames(stacks, note_nameless, &search);
	HASHMAP_FOREACH(dso, &search.stale) {
		if (!err && dso->symbolizer)
			err = drop_symbols(dso, chores);
		if (!err)
			dso_close(dso);
	}
	hashmap_clear(&search.stale, NULL);
	hashmap_clear(&search.waiting, NULL);
	return err;
}

int dsos_plan_release(struct dsos *dsos, const struct stack_table *stacks, uint64_t now,
		      struct file_chores **result)
{
	struct file_chores *chores = calloc(1, sizeof(*chores));
	int err = chores ? close_stale_files(dsos, stacks, now, chores) : -ENOMEM;

	for (struct dso *dso = dsos->all; dso && !err; dso = dso->next) {
		if (!chores->frame_count && has_idle_symbols(dso, now))
			err = drop_symbols(dso, chores);
	}
	*result = !err && chores->frame_count + chores->symbolizer_count ? chores : NULL;
	if (!*result)
		file_chores_free(chores);
	return err;
}

void file_chores_do(struct file_chores *chores)
{
	for (size_t i = 0; i < chores->frame_count; i++)
		stack_name(&(struct stack){ &chores->frames[i], .depth = 1 });
	file_chores_free(chores);
}

void file_chores_free(struct file_chores *chores)
{
	if (!chores)
		return;
	for (size_t i = 0; i < chores->symbolizer_count; i++)
		symbolizer_close(chores->symbolizers[i]);
	free(chores->symbolizers);
	free(chores->frames);
	free(chores);
}
