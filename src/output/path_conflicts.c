/* Compares each new path with all before it. Any number may read a file that nobody writes. */
#include "path_conflicts.h"

#include <stdlib.h>
#include <string.h>

#include "util/array.h"
#include "util/outfile.h"

struct claim {
	const char *path;
	enum claim_kind kind;
};

static bool share_a_stream(const char *a, const char *b)
{
	return (!strcmp(a, b) && strcmp(a, "/dev/null") != 0) ||
	       (outfile_is_stdout(a) && outfile_is_stdout(b));
}

static int check_outputs(const char *a, const char *b, struct error *error)
{
	if (!share_a_stream(a, b) && !outfile_replaces(a, b) && !outfile_replaces(b, a))
		return 0;
	if (outfile_is_stdout(b))
		b = outfile_is_stdout(a) ? "stdout" : a;
	return error_usage(error, "two outputs would both go to %s\n  give each its own file", b);
}

static int check_input(const char *input, const char *output, struct error *error)
{
	if (!outfile_replaces(output, input))
		return 0;
	return error_usage(error,
			   "writing %s would destroy the input %s\n  give the output another name",
			   output, input);
}

static int check(struct claim old, struct claim new, struct error *error)
{
	if (old.kind == CLAIM_READ)
		return new.kind == CLAIM_READ ? 0 : check_input(old.path, new.path, error);
	return new.kind == CLAIM_READ ? check_input(new.path, old.path, error) :
					check_outputs(old.path, new.path, error);
}

int claims_add(struct claims *claims, const char *path, enum claim_kind kind, struct error *error)
{
	struct claim new = { path, kind }, *last;

	for (size_t i = 0; i < claims->count; i++) {
		int err = check(claims->items[i], new, error);

		if (err)
			return err;
	}
	last = ARRAY_APPEND(claims->items, claims->count, claims->capacity);
	if (!last)
		return -ENOMEM;
	*last = new;
	return 0;
}

void claims_release(struct claims *claims)
{
	free(claims->items);
	*claims = (struct claims){ 0 };
}
