// SPDX-License-Identifier: GPL-2.0
/*
 * Three things in a root's name are accidents. A thread's id differs between runs, and work moves
 * between the threads of one run, so all stacks become one root. The program's file may have been
 * renamed. A global with no symbol is known by an address, which moves with a new build, and with
 * the first used slot of a table; where such roots have both gone and come, they become one too.
 */
#include "root_match.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "holdings.h"
#include "model/calls.h"
#include "util/base.h"
#include "util/str.h"

#define ALL_STACKS "the stacks of threads"
#define BOTH_SIDES 3

/* Returns the end of a root's name that gives its file, as in " (server)"; or NULL. */
static const char *file_part(const char *root)
{
	const char *last = NULL;

	for (const char *at = root; (at = strstr(at, " (")); at++)
		last = at;
	return last;
}

/* The target of a census may have a name that is not its program's. */
static const char *program_of(const struct profile *census)
{
	return census->program ? census->program : census->origin.target;
}

static bool names_program(const char *file, const struct profile *census)
{
	const char *program = program_of(census) ? path_base(program_of(census)) : NULL;

	file += strlen(" (");
	return program && str_starts_with(file, program) && !strcmp(file + strlen(program), ")");
}

/* Returns the root's name with that of the later side's program, for the caller to free. */
static char *rename_program(const struct root_match *match, const struct profile *census,
			    const char *root)
{
	const char *file = file_part(root);
	const char *program = match->sides[0] ? program_of(match->sides[0]) : NULL;
	char *name;

	if (!file || !program || !names_program(file, census))
		return strdup(root);
	return asprintf(&name, "%.*s (%s)", (int)(file - root), root, path_base(program)) < 0 ?
		       NULL :
		       name;
}

static bool is_unnamed(const char *root)
{
	return str_starts_with(root, UNNAMED_GLOBAL_HOLDER) && file_part(root);
}

static uint64_t key_of(const char *text)
{
	return hash_bytes(text, strlen(text), 0);
}

static uintptr_t sides_with(const struct root_match *match, const char *text)
{
	return (uintptr_t)hashmap_get(&match->presence, key_of(text));
}

static int add_side(struct root_match *match, const char *text, size_t side)
{
	uintptr_t sides = sides_with(match, text) | (uintptr_t)1 << side;

	return hashmap_put(&match->presence, key_of(text), (void *)sides);
}

static int note_file_of_lone_root(struct root_match *match, const char *root, size_t side)
{
	return sides_with(match, root) == BOTH_SIDES ? 0 : add_side(match, file_part(root), side);
}

static int visit_unnamed_roots(struct root_match *match,
			       int (*visit)(struct root_match *match, const char *root,
					    size_t side))
{
	int err = 0;

	for (size_t side = 0; side < ARRAY_SIZE(match->sides); side++) {
		const struct profile *census = match->sides[side];

		for (size_t i = 0; !err && census && i < census->row_count; i++) {
			const char *root = holder_path_root(census->rows[i].stack);
			char *name;

			if (!is_unnamed(root))
				continue;
			name = rename_program(match, census, root);
			err = name ? visit(match, name, side) : -ENOMEM;
			free(name);
		}
	}
	return err;
}

int root_match_prepare(struct root_match *match)
{
	int err = visit_unnamed_roots(match, add_side);

	return err ? err : visit_unnamed_roots(match, note_file_of_lone_root);
}

void root_match_release(struct root_match *match)
{
	hashmap_clear(&match->presence, NULL);
}

/* The caller frees the name. */
static char *common_name(const struct root_match *match, const struct profile *census,
			 const char *root)
{
	char *name, *pooled;

	if (str_starts_with(root, THREAD_STACK_HOLDER))
		return strdup(ALL_STACKS);
	name = rename_program(match, census, root);
	if (!name || !is_unnamed(name) || sides_with(match, name) == BOTH_SIDES ||
	    sides_with(match, file_part(name)) != BOTH_SIDES)
		return name;
	if (asprintf(&pooled, UNNAMED_GLOBALS_HOLDER "%s", file_part(name)) < 0)
		pooled = NULL;
	free(name);
	return pooled;
}

static const struct stack *replace_root(struct stack_table *stacks, const struct stack *path,
					const char *root)
{
	struct frame **frames = calloc(path->depth, sizeof(struct frame *));
	const struct stack *result = NULL;
	struct stack model = *path;

	if (!frames)
		return NULL;
	memcpy(frames, path->frames, path->depth * sizeof(struct frame *));
	frames[path->depth - 1] = stack_table_label(stacks, root);
	model.frames = frames;
	if (frames[path->depth - 1])
		result = stack_table_intern(stacks, &model);
	free(frames);
	return result;
}

const struct stack *root_match_path(const struct root_match *match, const struct profile *census,
				    const struct stack *path)
{
	const char *root = holder_path_root(path);
	char *name = common_name(match, census, root);

	if (!name)
		return NULL;
	if (strcmp(name, root) != 0)
		path = replace_root(match->stacks, path, name);
	free(name);
	return path;
}
