// SPDX-License-Identifier: GPL-2.0
/* Opens and frees what the heap engines share, and words their warnings about files. */
#include "heap_source.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_REMEMBERED_WARNINGS 4096

static int describe(struct heap_source *heap)
{
	const struct engine_options *options = &heap->options;
	struct origin *origin = &heap->source.origin;
	int err = 0;

	*origin = (struct origin){
		.tool = "heap",
		.target = options->name,
		.traits = ORIGIN_SIZES | ORIGIN_COUNTS | ORIGIN_OBJECTS | ORIGIN_TIMES |
			  ORIGIN_VERDICTS | ORIGIN_PROCESSES | ORIGIN_RUNTIME_BLOCKS |
			  (options->sample_interval ? ORIGIN_UNSAMPLED_EVENTS : 0) |
			  (options->wants_rss ? ORIGIN_RSS : 0) |
			  (options->wants_comms ? ORIGIN_COMMS : 0),
		.spaces = 1U << SPACE_HEAP | (options->wants_mmap ? 1U << SPACE_MMAP : 0),
		.sample_interval = options->sample_interval,
	};
	for (size_t i = 0; !err && i < options->pids->count; i++)
		err = id_list_add(&heap->target.pids, options->pids->ids[i]);
	return err;
}

int heap_source_open(struct source **result, const struct engine_type *type,
		     const struct engine_options *options, struct error *error)
{
	struct heap_source *heap = calloc(1, type->size);
	int err;

	if (!heap)
		return -ENOMEM;
	heap->source = (struct source){ .ops = &type->ops, .fd = -1 };
	heap->options = *options;
	TAILQ_INIT(&heap->processes);
	heap->dsos =
		dsos_new(options->debug_dirs->items, options->debug_dirs->count, options->warnings);
	err = heap->dsos ? describe(heap) : -ENOMEM;
	if (!err)
		err = left_out_open(heap);
	if (err) {
		heap_source_free(heap);
		return err;
	}
	dsos_want_load_names(heap->dsos);
	err = type->prepare(heap, error);
	if (err)
		type->ops.close(&heap->source);
	else
		*result = &heap->source;
	return err;
}

void heap_source_free(struct heap_source *heap)
{
	plan_cache_release(&heap->plans);
	hashmap_clear(&heap->warned, NULL);
	left_out_release(&heap->left_out);
	free(heap->blind_spots.causes);
	dsos_free(heap->dsos);
	target_release(&heap->target);
	free(heap);
}

static __attribute__((format(printf, 4, 0))) void warn_once(struct heap_source *heap,
							    struct blame blame,
							    enum missing_reason reason,
							    const char *format, va_list arguments)
{
	const struct log *warnings = heap_warnings_of(heap, blame.whose);
	struct error message;
	uint64_t key;

	if (!warnings)
		return;
	if (warnings == heap->options.warnings)
		blind_spot_add(heap, reason, blame.cause);
	vsnprintf(message.text, sizeof(message.text), format, arguments);
	/* A warning that was held back may have been discarded, and so is told apart by its log. */
	key = hash_bytes(message.text, strlen(message.text), (uintptr_t)warnings);
	if (hashmap_get(&heap->warned, key))
		return;
	/* A warning may name a pid, so there is no end of them. */
	if (heap->warned.count == MAX_REMEMBERED_WARNINGS)
		hashmap_clear(&heap->warned, NULL);
	/* If memory runs out here, the warning is only repeated. */
	hashmap_put(&heap->warned, key, heap);
	log_missing(warnings, reason, "%s", message.text);
}

void heap_warn(struct heap_source *heap, enum missing_reason reason, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	warn_once(heap, (struct blame){ LEFT_OUT_NONE, CAUSE_UNKNOWN }, reason, format, arguments);
	va_end(arguments);
}

void heap_warn_about(struct heap_source *heap, struct blame blame, enum missing_reason reason,
		     const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	warn_once(heap, blame, reason, format, arguments);
	va_end(arguments);
}

void heap_warn_of_flaw(struct heap_source *heap, struct blame blame, const char *path,
		       const char *flaw, const char *advice)
{
	heap_warn_about(heap, blame, MISSING_ALLOCATOR,
			"some allocations are not traced: %s %s%s%s", path, flaw,
			advice ? "\n" : "", advice ? advice : "");
}

void heap_warn_of_unreadable(struct heap_source *heap, struct blame blame, const char *path)
{
	heap_warn_about(heap, blame, MISSING_ALLOCATOR,
			"cannot read %s, so an allocator in it would not be traced", path);
}

void heap_log_plan(const struct heap_source *heap, struct file_plan *plan, const struct log *notes)
{
	if (!plan->is_logged)
		allocator_log(&plan->found, plan->path, notes, heap->options.warnings);
	plan->is_logged = true;
}
