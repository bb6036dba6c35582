/* Fills in a tracepoint's fields by their names, and takes our own frames off the stack. */
#include "sampled_records.h"

#include <event-parse.h>
#include <fnmatch.h>

#include "sources/events/callchains.h"
#include "symbols/kernel/kallsyms.h"
#include "util/base.h"
#include "util/str.h"

#define MAX_ENTRY_BYTES 12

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
	FRAME_AT_ENTRY, /* the function has only just called the trampoline of its hooks */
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
	if (kind == FRAME_PLAIN && address - symbol.address <= MAX_ENTRY_BYTES)
		kind = FRAME_AT_ENTRY;
	hashmap_put(&records->frame_kinds, address, (void *)kind);
	return (enum frame_kind)kind;
}

static bool is_kernel_frame(const struct sample *sample, uint64_t index)
{
	return index < sample->depth && sample->callchain[index] < (uint64_t)PERF_CONTEXT_MAX;
}

/*
 * The stack opens with a helper, our programs and what has called them. The programs are not in the
 * kernel's own text, and the allocator is. Where the kernel hides its addresses, all frames stay.
 */
static void drop_own_frames(struct sampled_records *records, struct sample *sample)
{
	uint64_t own = 1;

	while (is_kernel_frame(sample, own) &&
	       (!kallsyms_is_core(records->kallsyms, sample->callchain[own]) ||
		kind_of_frame(records, sample->callchain[own]) == FRAME_OF_BPF))
		own++;
	if (!is_kernel_frame(sample, own))
		own = MIN(sample->depth, 1);
	sample->callchain += own;
	sample->depth -= own;
}

static bool is_generated(const struct sampled_records *records, uint64_t address, uint64_t time)
{
	struct kernel_symbol symbol;

	return !kallsyms_find(records->kallsyms, address, time, &symbol) ||
	       str_equal(symbol.module, "bpf");
}

/*
 * A function with a hook on its return is called by a trampoline, which that function has called
 * from its entry. What it allocates would have both in its stack.
 */
static void drop_trampolines(struct sampled_records *records, struct sample *sample)
{
	uint64_t kept = 0;

	for (uint64_t i = 0; i < sample->depth && kept < MAX_SAMPLED_DEPTH; i++) {
		if (is_kernel_frame(sample, i) && is_kernel_frame(sample, i + 1) &&
		    kind_of_frame(records, sample->callchain[i + 1]) == FRAME_AT_ENTRY &&
		    is_generated(records, sample->callchain[i], sample->time))
			i++;
		else
			records->callchain[kept++] = sample->callchain[i];
	}
	sample->callchain = records->callchain;
	sample->depth = kept;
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
	/* A bulk allocation tells no call site. Its stack starts with the bulk function. */
	if (!record.call_site && is_kernel_frame(sample, 1))
		record.call_site = sample->callchain[1];
	render(records, &record, interrupt_flags_of(records, sample));
	sample->raw = (struct raw_record){ records->raw, sizeof(records->raw) };
	sample->duplicate = false;
	return records->layouts[record.kind].rule;
}
