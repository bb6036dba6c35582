// SPDX-License-Identifier: GPL-2.0
/* Tells the BPF programs what to sample, and feeds what they write to the event source. */
#include "bpf_source.h"

#include <bpf/bpf.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bpf_programs.h"
#include "bpf_support.h"
#include "sampled_records.h"
#include "sources/events/cache_choice.h"
#include "sources/events/sample_feed.h"
#include "symbols/kernel/kallsyms_file.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/units.h"

#define MIN_SAMPLES 4096
#define MAX_SAMPLES (1 << 20)
#define MAP_ENTRY_BYTES 80 /* the kernel's memory for one sample */
#define MAP_SHARE_OF_CAP 4
#define MAX_TASKS 32768
#define SIZES_PER_CACHE 3
/* A ring holds the samples of about this many allocated bytes, within the bounds below. */
#define BYTES_PER_RING (1024ULL * MIB)
#define SAMPLE_BYTES 1024 /* an allocation with a deep stack, and its free */
#define MIN_RING_BYTES MIB
#define MAX_RING_BYTES (16 * MIB)

/* This is one of the two perf event arrays. */
struct event_array {
	int map;
	uint32_t per_cpu;
};

struct bpf_feed {
	struct sample_feed feed;
	struct kernel_hooks hooks;
	struct bpf_programs *programs;
	struct sampled_records records;
	struct event_array allocations, frees;
	const struct log *warnings;
	uint32_t room; /* for this many samples */
	struct sampled_losses counted;
	uint64_t counted_at;
	struct sampled_losses last; /* with is_stopped: the counts at that moment */
	bool is_stopped;
};

static struct bpf_feed *bpf_feed_of(struct sample_feed *feed)
{
	return container_of(feed, struct bpf_feed, feed);
}

/* Puts the user's request around a message that has only the cause. */
static int refuse(int failure, struct error *error)
{
	struct error cause = *error;

	if (!*cause.text)
		return failure;
	return error_set(error, failure,
			 "--sample cannot work here: %s\n"
			 "  or leave --sample out, to trace every allocation at a higher cost",
			 cause.text);
}

static int add_key(const struct bpf_feed *self, enum sampler_map map, uint64_t key, uint32_t value)
{
	return bpf_map_update_elem(bpf_programs_map(self->programs, map), &key, &value, BPF_ANY);
}

static int add_tasks(const struct bpf_feed *self, const struct sample_feed_start *start)
{
	uint32_t state = start->at_exec ? SAMPLED_TASK_AWAITS_EXEC : SAMPLED_TASK_COUNTS;
	const struct id_list *pids = &start->target->pids, *tids = &start->target->tids;
	int err = 0;

	for (size_t i = 0; i < pids->count && !err; i++)
		err = add_key(self, MAP_TASKS, SAMPLED_PROCESS | (uint32_t)pids->ids[i], state);
	for (size_t i = 0; i < tids->count && !err; i++)
		err = add_key(self, MAP_TASKS, SAMPLED_THREAD | (uint32_t)tids->ids[i], state);
	return err;
}

static int connect_output(void *cookie, int cpu, size_t cgroup, int fd)
{
	const struct event_array *output = cookie;
	uint32_t index = (uint32_t)cpu * output->per_cpu + (uint32_t)cgroup;

	return bpf_map_update_elem(output->map, &index, &fd, BPF_ANY);
}

/* The programs pick the target's tasks. Its CPUs and cgroups are those that have an event. */
static int subscribe_to_outputs(struct bpf_feed *self, const struct sample_feed_start *start,
				struct error *error)
{
	bool has_tasks = target_has_tasks(start->target);
	struct evlist_event_options allocations = {
		.name = "the sampled allocations",
		.connect_bpf = connect_output,
		.cookie = &self->allocations,
		.cpus = &start->target->cpus,
		.everywhere = has_tasks,
		.thread = true,
		.kernel_stack = true,
		.user_stack = has_tasks,
	};
	struct evlist_event_options frees = {
		.name = "the sampled frees",
		.connect_bpf = connect_output,
		.cookie = &self->frees,
		.everywhere = true,
		.priority = PRIORITY_HIGH,
		.loss_class = LOSS_MAJOR,
		.thread = true,
	};
	int err = evlist_subscribe(start->evlist, &frees, NULL, error);

	return err ? err : evlist_subscribe(start->evlist, &allocations, NULL, error);
}

static int bpf_feed_start(struct sample_feed *feed, const struct sample_feed_start *start,
			  struct error *error)
{
	struct bpf_feed *self = bpf_feed_of(feed);
	int err = add_tasks(self, start);

	self->records.kallsyms = start->kallsyms;
	self->counted_at = clock_now();
	return err ? err : subscribe_to_outputs(self, start, error);
}

static const struct rule *bpf_feed_convert(struct sample_feed *feed, struct sample *sample)
{
	return sampled_records_convert(&bpf_feed_of(feed)->records, sample);
}

static void warn_of_full_maps(const struct bpf_feed *self, const struct sampled_losses *now)
{
	if (now->without_room && !self->counted.without_room)
		log_printf(self->warnings,
			   "the kernel's map is full with %" PRIu32
			   " samples, so further ones count as lost\n"
			   "  give --sample a larger size%s",
			   self->room, self->room < MAX_SAMPLES ? ", or raise --max-memory" : "");
	if (now->tasks && !self->counted.tasks)
		log_missing(
			self->warnings, MISSING_PROCESS,
			"the target has started over %d tasks at once, and the rest are not traced\n"
			"  trace it with --cgroups",
			MAX_TASKS);
}

static int read_losses(const struct bpf_feed *self, struct sampled_losses *losses)
{
	uint32_t key = 0;

	return bpf_map_lookup_elem(bpf_programs_map(self->programs, MAP_LOSSES), &key, losses);
}

static int bpf_feed_count_losses(struct sample_feed *feed, struct evlist_loss *loss)
{
	struct bpf_feed *self = bpf_feed_of(feed);
	struct sampled_losses now = self->last;
	int err = self->is_stopped ? 0 : read_losses(self, &now);

	if (err)
		return err;
	*loss = (struct evlist_loss){ self->counted_at };
	loss->counts[LOSS_MINOR] = now.without_room - self->counted.without_room;
	loss->counts[LOSS_MAJOR] = now.without_ring - self->counted.without_ring;
	loss->counts[LOSS_MAJOR] += bpf_programs_check_skips(self->programs);
	loss->until = clock_now();
	warn_of_full_maps(self, &now);
	self->counted = now;
	self->counted_at = loss->until;
	return 0;
}

/* To detach may take a while, so that waits until the report has been written. */
static void bpf_feed_stop(struct sample_feed *feed)
{
	struct bpf_feed *self = bpf_feed_of(feed);

	self->is_stopped = !read_losses(self, &self->last);
}

static void bpf_feed_close(struct sample_feed *feed)
{
	struct bpf_feed *self = bpf_feed_of(feed);

	bpf_programs_close(self->programs);
	sampled_records_release(&self->records);
	free(self);
}

static const struct sample_feed_ops bpf_feed_ops = {
	.start = bpf_feed_start,
	.convert = bpf_feed_convert,
	.count_losses = bpf_feed_count_losses,
	.stop = bpf_feed_stop,
	.close = bpf_feed_close,
};

static unsigned int hook_sets_of(const struct sampled_records *records, bool has_tasks)
{
	static const unsigned int sets[SAMPLED_KINDS] = {
		[SAMPLED_KMALLOC] = HOOKS_KMALLOC | HOOKS_SLAB_FREE,
		[SAMPLED_CACHE_ALLOC] = HOOKS_CACHE_ALLOC | HOOKS_SLAB_FREE,
		[SAMPLED_PAGE_ALLOC] = HOOKS_PAGES,
	};
	unsigned int chosen = has_tasks ? HOOKS_TASKS : 0;

	for (size_t kind = 0; kind < SAMPLED_KINDS; kind++)
		chosen |= records->layouts[kind].rule ? sets[kind] : 0;
	return chosen;
}

static uint32_t gfp_flag(const struct rule_set *rules, const char *name)
{
	uint64_t value = 0;

	for (const struct rule *rule = rules->first; rule && !value; rule = rule->next)
		value = rule_flag_value(rule, name);
	return (uint32_t)value;
}

static int note_memory_sections(void *address, const struct kallsyms_line *line)
{
	if (strcmp(line->name, "mem_section") != 0)
		return 0;
	*(__u64 *)address = line->address;
	return 1;
}

/* Without this address the pages are matched all the same, under numbers that are not theirs. */
static void find_memory_sections(struct kernel_sampler_settings *settings)
{
	struct kallsyms_file file;

	kallsyms_file_read_all(&file, note_memory_sections, &settings->memory_sections);
	kallsyms_file_close(&file);
}

/* There is room for twice the samples that all of RAM would give, since slabs lie in pages. */
static uint32_t room_for_samples(const struct bpf_source_options *sampling)
{
	uint64_t ram = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize();
	uint64_t wanted = MIN(MAX(2 * ram / sampling->interval, MIN_SAMPLES), MAX_SAMPLES);

	return (uint32_t)MIN(wanted, sampling->max_memory / MAP_SHARE_OF_CAP / MAP_ENTRY_BYTES);
}

static int size_outputs(struct bpf_programs_options *options, struct error *error)
{
	struct id_list cpus = { 0 };
	int err = cpus_list(&cpus, "possible", error);

	if (!err) {
		options->entries[MAP_FREES] = (uint32_t)cpus.ids[cpus.count - 1] + 1;
		options->entries[MAP_ALLOCATIONS] =
			options->entries[MAP_FREES] * options->settings.outputs_per_cpu;
	}
	id_list_release(&cpus);
	return err;
}

/* The programs go by sizes. The event source then drops the other caches of those sizes. */
static int add_sizes(const struct bpf_feed *self, const struct cache_choice *choice)
{
	int err = 0;

	for (size_t i = 0; choice && i < choice->count && !err; i++) {
		const struct chosen_cache *cache = &choice->caches[i];

		if (cache->serves_cache_alloc)
			err = add_key(self, MAP_SIZES,
				      sampled_size_key(SAMPLED_CACHE_ALLOC, cache->size), 0);
		if (!err && cache->serves_kmalloc)
			err = add_key(self, MAP_SIZES,
				      sampled_size_key(SAMPLED_KMALLOC, cache->size), 0);
		/* With slub_debug the two sizes differ, and kmalloc's events may have either. */
		if (!err && cache->serves_kmalloc && cache->object_size)
			err = add_key(self, MAP_SIZES,
				      sampled_size_key(SAMPLED_KMALLOC, cache->object_size), 0);
	}
	return err;
}

static int load_programs(struct bpf_feed *self, const struct rule_set *rules,
			 const struct target *target, bool has_tasks, struct error *error)
{
	struct bpf_programs_options options = {
		.hooks = &self->hooks,
		.settings = { .interval = self->feed.interval,
			      .page_size = (uint64_t)getpagesize(),
			      .bulk_result_mask = self->hooks.bulk_result_mask,
			      .gfp_mobility = gfp_flag(rules, "__GFP_MOVABLE") |
					      gfp_flag(rules, "__GFP_RECLAIMABLE"),
			      .gfp_account = gfp_flag(rules, "__GFP_ACCOUNT"),
			      .outputs_per_cpu = (uint32_t)MAX(target->cgroup_fds.count, 1),
			      .has_tasks = has_tasks,
			      .has_sizes = rules->caches != NULL },
		.entries[MAP_LIVE] = self->room,
	};
	struct stat namespace;
	int err = size_outputs(&options, error);

	if (has_tasks && stat("/proc/self/ns/pid", &namespace))
		return error_system(error, "/proc/self/ns/pid cannot be read: %m\n  mount /proc");
	if (has_tasks) {
		options.settings.pid_namespace = (uint32_t) namespace.st_ino;
		options.entries[MAP_TASKS] =
			(uint32_t)(MAX_TASKS + 1 + target->pids.count + target->tids.count);
	}
	if (rules->caches)
		options.entries[MAP_SIZES] = (uint32_t)rules->caches->count * SIZES_PER_CACHE;
	if (self->records.layouts[SAMPLED_PAGE_ALLOC].rule)
		find_memory_sections(&options.settings);
	if (!err)
		err = bpf_programs_load(&self->programs, &options, error);
	if (err)
		return err;
	self->allocations = (struct event_array){ bpf_programs_map(self->programs, MAP_ALLOCATIONS),
						  options.settings.outputs_per_cpu };
	self->frees = (struct event_array){ bpf_programs_map(self->programs, MAP_FREES), 1 };
	return add_sizes(self, rules->caches);
}

static int open_feed(struct bpf_feed *self, struct rule_set *rules, const struct target *target,
		     bool has_tasks, struct error *error)
{
	int err = sampled_records_init(&self->records, rules, error);

	if (!err)
		err = bpf_support_check(&self->hooks, hook_sets_of(&self->records, has_tasks),
					error);
	if (!err)
		err = load_programs(self, rules, target, has_tasks, error);
	/* This may take a while, which is no part of the run. Until that starts, they keep nothing.
	 */
	return err ? err : bpf_programs_attach(self->programs, error);
}

int bpf_source_check_rights(struct error *error)
{
	int err = bpf_support_check_rights(error);

	return err ? refuse(err, error) : 0;
}

int bpf_source_check(struct error *error)
{
	struct kernel_hooks hooks;

	return bpf_support_check(&hooks, HOOKS_ALL, error);
}

int bpf_source_open(struct source **result, struct rule_set *rules, struct target *target,
		    const struct event_source_options *options,
		    const struct bpf_source_options *sampling, struct error *error)
{
	uint64_t ring_bytes = BYTES_PER_RING / sampling->interval * SAMPLE_BYTES;
	struct event_source_options fed = *options;
	struct bpf_feed *self = malloc(sizeof(*self));
	int err = -ENOMEM;

	if (self) {
		*self = (struct bpf_feed){
			.feed = { &bpf_feed_ops, sampling->interval,
				  MIN(MAX(ring_bytes, MIN_RING_BYTES), MAX_RING_BYTES) },
			.warnings = options->warnings,
			.room = room_for_samples(sampling),
		};
		err = open_feed(self, rules, target, options->launches || target_has_tasks(target),
				error);
	}
	if (!err) {
		fed.feed = &self->feed;
		return event_source_open(result, rules, target, &fed);
	}
	if (self)
		bpf_feed_close(&self->feed);
	rule_set_close(rules);
	free(rules);
	target_release(target);
	return refuse(err, error);
}
