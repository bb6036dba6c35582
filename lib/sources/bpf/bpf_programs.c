// SPDX-License-Identifier: GPL-2.0
/*
 * Fits the programs to the running kernel, and has libbpf load them.
 *
 * A program on a free has a twin, for the calls that the kernel skips because they interrupt it.
 * On the hot frees the twins add half to our cost, so there each waits until the skipped objects
 * would add up to a small part of a sample. It then stays.
 */
#include "bpf_programs.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/base.h"

#define ADD_CONSTANT (BPF_ALU64 | BPF_ADD) /* BPF_K is 0, as BPF_ADD is */
#define TWIN_SUFFIX "_2"
#define PAGE_FINDER "pp_find_pages"
/* The size of a skipped object is not known. Few that interrupts free are larger than this. */
#define SKIPPED_BYTES 1024
#define NEGLIGIBLE_SHARE 16 /* of a sample */
/* More than this many samples' worth of skipped frees count as a loss. */
#define TOLERATED_SAMPLES 8
/* With a shorter interval, one batch of RCU's frees is too much, and no twin waits. */
#define MIN_INTERVAL_TO_WAIT (256 << 10)
#define VERIFIER_LOG_SIZE (16 << 20)
#define VERIFIER_LINES_SHOWN 3

/* The build names the file. */
#ifndef BPF_OBJECT
#define BPF_OBJECT "kernel_sampler.bpf"
#endif

__asm__(".pushsection .rodata\n"
	".balign 16\n"
	"bpf_file:\n"
	".incbin \"" BPF_OBJECT "\"\n"
	"bpf_file_end:\n"
	".popsection");

extern const char bpf_file[] __attribute__((visibility("hidden")));
extern const char bpf_file_end[] __attribute__((visibility("hidden")));

struct placed_program {
	struct bpf_program *program;
	const struct hook *hook;
	struct bpf_link *link; /* NULL unless it is attached */
	bool waits; /* it is a twin that is not needed yet, and follows its original in the array */
};

struct bpf_programs {
	struct bpf_object *object;
	struct placed_program placed[2 * MAX_HOOKS];
	size_t count;
	uint64_t interval;
};

static struct bpf_map *map_of(const struct bpf_programs *programs, enum sampler_map map)
{
	static const char *const names[SAMPLER_MAPS] = {
		[MAP_LIVE] = "live",   [MAP_TASKS] = "tasks",
		[MAP_SIZES] = "sizes", [MAP_ALLOCATIONS] = "allocations",
		[MAP_FREES] = "frees", [MAP_LOSSES] = "losses",
	};

	return bpf_object__find_map_by_name(programs->object, names[map]);
}

int bpf_programs_map(const struct bpf_programs *programs, enum sampler_map map)
{
	return bpf_map__fd(map_of(programs, map));
}

/* Turns a mark into `unit` times the position of its argument. Any other number stays as it is. */
static int32_t resolve(const struct hook *hook, int32_t number, int32_t unit)
{
	if (number < HOOK_MARK || number >= HOOK_MARK + HOOK_ARGUMENTS)
		return number;
	return hook->positions[number - HOOK_MARK] * unit;
}

static int place_arguments(struct bpf_program *program, const struct hook *hook)
{
	size_t count = bpf_program__insn_cnt(program);
	struct bpf_insn *code = calloc(count, sizeof(*code));
	int err;

	if (!code)
		return -ENOMEM;
	memcpy(code, bpf_program__insns(program), count * sizeof(*code));
	for (struct bpf_insn *each = code; each < code + count; each++) {
		if (each->code == (BPF_LDX | BPF_MEM | BPF_DW))
			each->off = (int16_t)resolve(hook, each->off, sizeof(uint64_t));
		else if (each->code == ADD_CONSTANT)
			each->imm = resolve(hook, each->imm, sizeof(uint64_t));
		else if (each->code == (BPF_ALU64 | BPF_MOV | BPF_K))
			each->imm = resolve(hook, each->imm, 1);
	}
	err = bpf_program__set_insns(program, code, count);
	free(code);
	return err;
}

static bool is_typed(const struct bpf_program *program)
{
	return bpf_program__type(program) == BPF_PROG_TYPE_TRACING;
}

/* It is no failure if the object has no such program, since only those on frees have twins. */
static int place_program(struct bpf_programs *programs, const struct hook *hook, const char *suffix)
{
	struct bpf_program *program;
	char name[32];
	int err;

	snprintf(name, sizeof(name), "%s%s", hook->program, suffix);
	program = bpf_object__find_program_by_name(programs->object, name);
	if (!program)
		return *suffix ? 0 : -ENOENT;
	programs->placed[programs->count++] =
		(struct placed_program){ program, hook,
					 .waits = *suffix && hook->is_hot &&
						  programs->interval >= MIN_INTERVAL_TO_WAIT };
	bpf_program__set_autoload(program, true);
	err = is_typed(program) ? bpf_program__set_attach_target(program, 0, hook->place) : 0;
	return err ? err : place_arguments(program, hook);
}

static int prepare(struct bpf_programs *programs, const struct bpf_programs_options *options)
{
	struct bpf_map *constants = bpf_object__find_map_by_name(programs->object, ".rodata");
	int err = bpf_map__set_initial_value(constants, &options->settings,
					     sizeof(options->settings));
	struct bpf_program *program;

	for (enum sampler_map map = 0; map < SAMPLER_MAPS && !err; map++)
		err = bpf_map__set_max_entries(map_of(programs, map),
					       MAX(options->entries[map], 1));
	bpf_object__for_each_program(program, programs->object) bpf_program__set_autoload(
		program, options->settings.memory_sections &&
				 !strcmp(bpf_program__name(program), PAGE_FINDER));
	for (size_t i = 0; i < options->hooks->count && !err; i++) {
		err = place_program(programs, &options->hooks->items[i], "");
		if (!err)
			err = place_program(programs, &options->hooks->items[i], TWIN_SUFFIX);
	}
	return err;
}

/* The verifier gives its reason last. */
static void quote_verifier(char *log, struct error *error)
{
	char *start = log + strlen(log), *line;

	for (int lines = 0; start > log && lines <= VERIFIER_LINES_SHOWN; start--)
		lines += start[-1] == '\n';
	if (start > log)
		start++;
	while ((line = strsep(&start, "\n")) && *line)
		error_append(error, "\n    %s", line);
}

static int explain_load(int failure, char *log, struct error *error)
{
	error_write(error, false, "the kernel has turned our BPF programs down: %s\n  ",
		    strerror(-failure));
	if (*log) {
		error_append(error, "try a later perf-prof; the verifier ended with:");
		quote_verifier(log, error);
	} else if (failure == -ENOMEM) {
		error_append(error, "their map of samples is smaller with a lower --max-memory");
	} else if (failure == -EMFILE) {
		error_append(error, "raise \"ulimit -n\"");
	} else if (failure == -EPERM || failure == -EACCES) {
		error_append(error, "a seccomp filter or a security module must allow bpf()");
	} else {
		error_append(error, "try a later perf-prof");
	}
	return failure;
}

static int find_pages(const struct bpf_programs *programs)
{
	struct bpf_program *finder =
		bpf_object__find_program_by_name(programs->object, PAGE_FINDER);
	struct bpf_test_run_opts once = { .sz = sizeof(once) };

	return bpf_program__autoload(finder) ?
		       bpf_prog_test_run_opts(bpf_program__fd(finder), &once) :
		       0;
}

/* libbpf asks for the verifier's log only after a failure, so the pages stay untouched. */
static int load(struct bpf_programs *programs, const struct bpf_programs_options *options,
		char *log, struct error *error)
{
	LIBBPF_OPTS(bpf_object_open_opts, open, .object_name = "pp", .kernel_log_buf = log,
		    .kernel_log_size = VERIFIER_LOG_SIZE);
	int err;

	programs->interval = options->settings.interval;
	programs->object = bpf_object__open_mem(bpf_file, (size_t)(bpf_file_end - bpf_file), &open);
	err = programs->object ? prepare(programs, options) : error_from_errno();
	if (err)
		return error_set(error, err,
				 "libbpf cannot fit our programs to this kernel: %s\n"
				 "  try a later libbpf",
				 strerror(-err));
	err = bpf_object__load(programs->object);
	if (!err)
		err = find_pages(programs);
	return err ? explain_load(err, log, error) : 0;
}

int bpf_programs_load(struct bpf_programs **result, const struct bpf_programs_options *options,
		      struct error *error)
{
	struct bpf_programs *programs = calloc(1, sizeof(*programs));
	char *log = calloc(1, VERIFIER_LOG_SIZE);
	int err = programs && log ? load(programs, options, log, error) : -ENOMEM;

	free(log);
	if (err)
		bpf_programs_close(programs);
	*result = err ? NULL : programs;
	return err;
}

static bool attach(struct placed_program *placed)
{
	if (is_typed(placed->program))
		placed->link = bpf_program__attach_trace(placed->program);
	else
		placed->link =
			bpf_program__attach_raw_tracepoint(placed->program, placed->hook->place);
	return placed->link != NULL;
}

int bpf_programs_attach(struct bpf_programs *programs, struct error *error)
{
	for (size_t i = 0; i < programs->count; i++) {
		struct placed_program *placed = &programs->placed[i];

		if (!placed->waits && !attach(placed))
			return error_system(error,
					    "a BPF program cannot be attached to %s: %m\n"
					    "  a live patch or another tracer may hold that place; "
					    "\"bpftool link\" lists the tracers",
					    placed->hook->place);
	}
	return 0;
}

static uint64_t skips_of(const struct placed_program *placed)
{
	struct bpf_prog_info info = { 0 };
	uint32_t size = sizeof(info);

	bpf_obj_get_info_by_fd(bpf_program__fd(placed->program), &info, &size);
	return info.recursion_misses;
}

uint64_t bpf_programs_check_skips(struct bpf_programs *programs)
{
	uint64_t per_sample = programs->interval / SKIPPED_BYTES, lost = 0;

	for (size_t i = 1; i < programs->count; i++) {
		struct placed_program *twin = &programs->placed[i], *original = twin - 1;
		uint64_t skips;

		if (!twin->waits || skips_of(original) < per_sample / NEGLIGIBLE_SHARE)
			continue;
		/* A twin that cannot be attached is tried again, and the skips go on counting. */
		twin->waits = !attach(twin);
		skips = skips_of(original);
		lost += skips > TOLERATED_SAMPLES * per_sample ? skips : 0;
	}
	return lost;
}

void bpf_programs_close(struct bpf_programs *programs)
{
	if (!programs)
		return;
	for (size_t i = programs->count; i--;)
		bpf_link__destroy(programs->placed[i].link);
	bpf_object__close(programs->object);
	free(programs);
}
