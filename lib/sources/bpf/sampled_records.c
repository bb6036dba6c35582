// SPDX-License-Identifier: GPL-2.0
/* Fills in a tracepoint's fields by their names, and takes our own frames off the stack. */
#include "sampled_records.h"

#include <event-parse.h>
#include <fnmatch.h>

#include "sources/events/callchains.h"
#include "symbols/kernel/kallsyms.h"
#include "util/base.h"
#include "util/str.h"

static const char *const tracepoints[SAMPLED_KINDS] = {
	[SAMPLED_KMALLOC] = "kmem:kmalloc",
	[SAMPLED_CACHE_ALLOC] = "kmem:kmem_cache_alloc",
	[SAMPLED_PAGE_ALLOC] = "kmem:mm_page_alloc",
	[SAMPLED_KFREE] = "kmem:kfree",
	[SAMPLED_CACHE_FREE] = "kmem:kmem_cache_free",
	[SAMPLED_PAGE_FREE] = "kmem:mm_page_free",
};

/* render() has the values in this order. A tracepoint has only some of the fields. */
static const char *const field_names[SAMPLED_FIELDS] = {
	"common_type", "common_flags", "ptr",	    "pfn",  "call_site", "bytes_req",
	"bytes_alloc", "gfp_flags",    "accounted", "node", "order",	 "name",
};

enum frame_kind {
	FRAME_PLAIN = 1,
	FRAME_OF_BPF, /* it runs BPF programs, or is one of their helpers */
	FRAME_OF_BULK, /* it is a bulk allocator */
	FRAME_OF_SOFTIRQ,
	FRAME_OF_HARDIRQ,
};

static int add_layout(struct tracepoint_layout *layout, struct rule *rule, struct error *error)
{
	layout->rule = rule;
	for (size_t i = 0; i < SAMPLED_FIELDS; i++) {
		struct field *field = &layout->fields[i];

		field_find(field, rule->format, field_names[i]);
		if (field->size > sizeof(uint64_t) ||
		    field->offset + field->size > TRACEPOINT_FIELDS_SIZE)
			return error_set(error, -ENOENT,
					 "the field %s of %s has a layout that we do not know\n"
					 "  try a later perf-prof",
					 field_names[i], rule->event);
	}
	if (rule->slab.event == SLAB_CACHE_ALLOC)
		rule->slab.name = (struct field){ TRACEPOINT_FIELDS_SIZE, SAMPLED_NAME_SIZE, 1,
						  .is_text = true, .shape = FIELD_ARRAY };
	return 0;
}

int sampled_records_init(struct sampled_records *records, struct rule_set *rules,
			 struct error *error)
{
	int err = 0;

	for (struct rule *rule = rules->first; rule; rule = rule->next) {
		for (size_t kind = 0; kind < SAMPLED_KINDS && !err; kind++) {
			if (!rule->is_unused && !strcmp(rule->event, tracepoints[kind]))
				err = add_layout(&records->layouts[kind], rule, error);
		}
	}
	return err;
}

void sampled_records_release(struct sampled_records *records)
{
	hashmap_clear(&records->frame_kinds, NULL);
}

static enum frame_kind kind_of_function(const char *name)
{
	if (strstr(name, "bpf_"))
		return FRAME_OF_BPF;
	if (!fnmatch("*alloc*_bulk*", name, 0))
		return FRAME_OF_BULK;
	if (!fnmatch("__do_softirq*", name, 0) || !fnmatch("handle_softirqs*", name, 0))
		return FRAME_OF_SOFTIRQ;
	return callchains_is_interrupt_entry(name) ? FRAME_OF_HARDIRQ : FRAME_PLAIN;
}

/* Only the kernel's own addresses keep their meaning. Without memory, the answer is found again. */
static enum frame_kind kind_of_frame(struct sampled_records *records, uint64_t address)
{
	uintptr_t kind = (uintptr_t)hashmap_get(&records->frame_kinds, address);
	struct kernel_symbol symbol;

	if (kind)
		return (enum frame_kind)kind;
	if (!kallsyms_is_core(records->kallsyms, address) ||
	    !kallsyms_find(records->kallsyms, address - 1, 0, &symbol))
		return FRAME_PLAIN;
	kind = kind_of_function(symbol.name);
	hashmap_put(&records->frame_kinds, address, (void *)kind);
	return (enum frame_kind)kind;
}

static bool is_kernel_frame(const struct sample *sample, uint64_t index)
{
	return index < sample->depth && sample->callchain[index] < (uint64_t)PERF_CONTEXT_MAX;
}

/* Tells whether the address is in a BPF program or a trampoline. */
static bool is_generated(const struct sampled_records *records, uint64_t address, uint64_t time)
{
	struct kernel_symbol symbol;

	return !kallsyms_find(records->kallsyms, address, time, &symbol) ||
	       str_equal(symbol.module, "bpf");
}

/*
 * The stack opens with a helper, our programs, and what has called them: a tracepoint's glue, or a
 * trampoline. Where the kernel hides its addresses, all frames stay.
 */
static void drop_own_frames(struct sampled_records *records, struct sample *sample)
{
	uint64_t own = MIN(sample->depth, 1);

	for (uint64_t i = own; is_kernel_frame(sample, i); i++) {
		if (kind_of_frame(records, sample->callchain[i]) == FRAME_OF_BPF)
			own = i + 1;
		else if (kallsyms_is_core(records->kallsyms, sample->callchain[i]))
			break;
	}
	for (uint64_t i = own; is_kernel_frame(sample, i); i++) {
		if (!is_generated(records, sample->callchain[i], sample->time)) {
			own = i;
			break;
		}
	}
	sample->callchain += own;
	sample->depth -= own;
}

static bool is_bulk_frame(struct sampled_records *records, const struct sample *sample,
			  uint64_t index)
{
	return is_kernel_frame(sample, index) &&
	       kind_of_frame(records, sample->callchain[index]) == FRAME_OF_BULK;
}

/*
 * A bulk allocator is called by the trampoline of our hook on its return, which would show in the
 * stacks of what it allocates. On older kernels it has itself called that, and so is there twice.
 */
static void drop_trampolines(struct sampled_records *records, struct sample *sample)
{
	uint64_t kept = 0;

	for (uint64_t i = 0; i < sample->depth && kept < MAX_SAMPLED_DEPTH; i++) {
		if (i && is_bulk_frame(records, sample, i - 1) && is_kernel_frame(sample, i) &&
		    is_generated(records, sample->callchain[i], sample->time))
			i += is_bulk_frame(records, sample, i + 1);
		else
			records->callchain[kept++] = sample->callchain[i];
	}
	sample->callchain = records->callchain;
	sample->depth = kept;
}

/* A bulk allocation tells no call site, but its stack does. */
static uint64_t caller_of_bulk(struct sampled_records *records, const struct sample *sample)
{
	uint64_t index = is_bulk_frame(records, sample, 0);

	return is_kernel_frame(sample, index) ? sample->callchain[index] : 0;
}

/* A program cannot ask for its context, but its stack shows it. */
static uint64_t interrupt_flags_of(struct sampled_records *records, const struct sample *sample)
{
	for (uint64_t i = 0; is_kernel_frame(sample, i); i++) {
		enum frame_kind kind = kind_of_frame(records, sample->callchain[i]);

		if (kind == FRAME_OF_SOFTIRQ)
			return RAW_IN_SOFTIRQ;
		if (kind == FRAME_OF_HARDIRQ)
			return RAW_IN_HARDIRQ;
	}
	return 0;
}

static void render(struct sampled_records *records, const struct sampled_record *record,
		   uint64_t interrupt_flags)
{
	const struct tracepoint_layout *layout = &records->layouts[record->kind];
	size_t length = strnlen(record->cache, SAMPLED_NAME_SIZE - 1);
	const uint64_t values[SAMPLED_FIELDS] = {
		(uint64_t)layout->rule->format->id,
		interrupt_flags,
		record->address,
		record->address,
		record->call_site,
		record->bytes_req,
		record->bytes_alloc,
		record->gfp,
		record->accounted,
		(uint64_t)(int64_t)record->node,
		record->order,
		(length + 1) << 16 | TRACEPOINT_FIELDS_SIZE,
	};

	memset(records->raw, 0, sizeof(records->raw));
	/* Both processors that we run on have the low bytes first. */
	for (size_t i = 0; i < SAMPLED_FIELDS; i++)
		memcpy(records->raw + layout->fields[i].offset, &values[i], layout->fields[i].size);
	memcpy(records->raw + TRACEPOINT_FIELDS_SIZE, record->cache, length);
}

const struct rule *sampled_records_convert(struct sampled_records *records, struct sample *sample)
{
	struct sampled_record record;

	if (sample->raw.size < sizeof(record))
		return NULL;
	memcpy(&record, sample->raw.bytes, sizeof(record));
	if (record.kind >= SAMPLED_KINDS || !records->layouts[record.kind].rule)
		return NULL;
	drop_own_frames(records, sample);
	drop_trampolines(records, sample);
	if (!record.call_site)
		record.call_site = caller_of_bulk(records, sample);
	render(records, &record, interrupt_flags_of(records, sample));
	sample->raw = (struct raw_record){ records->raw, sizeof(records->raw) };
	sample->duplicate = false;
	return records->layouts[record.kind].rule;
}
