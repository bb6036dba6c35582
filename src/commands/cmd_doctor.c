// SPDX-License-Identifier: GPL-2.0
/* The doctor command: tries what tracing needs, and says how to fix what is missing. */
#include "commands.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cli/console.h"
#include "perf/evlist.h"
#include "probes/dynevent.h"
#include "scan/kernel/inspector/kernel_scan.h"
#include "sources/bpf/bpf_source.h"
#include "symbols/kernel/kallsyms_file.h"
#include "util/base.h"
#include "util/slurp.h"
#include "util/units.h"

#define COMFORTABLE_RING (2 * MIB)

enum health {
	HEALTHY,
	LIMITED,
	BROKEN
};

/* What earlier checks have found. */
struct diagnosis {
	struct tracefs tracefs;
	size_t ring_bytes; /* 0 if no ring could be had */
};

/* A check writes what it found, and under it the fix, as an error message would. */
#define found(finding, health, ...) (error_write(finding, false, __VA_ARGS__), health)

static enum health check_rights(struct diagnosis *known, struct error *finding)
{
	struct target everybody = { 0 };
	struct evlist *evlist;
	int err = evlist_open(&evlist, &(struct evlist_options){ .target = &everybody }, finding);

	if (err && err != -ENOBUFS)
		return BROKEN;
	known->ring_bytes = err ? 0 : evlist_ring_bytes(evlist);
	if (!err)
		evlist_close(evlist);
	return found(finding, HEALTHY, "perf events can watch every CPU");
}

static enum health check_tracefs(struct diagnosis *known, struct error *finding)
{
	struct tracefs *tracefs = &known->tracefs;

	if (tracefs_open(tracefs, finding))
		return BROKEN;
	if (!tracefs_has(tracefs, "events/kmem/kmalloc"))
		return found(finding, BROKEN,
			     "it has no kmem events\n  the kernel needs CONFIG_EVENT_TRACING");
	if (tracefs->path)
		return found(finding, HEALTHY, "mounted on %s", tracefs->path);
	return found(finding, HEALTHY, "not mounted; perf-prof mounts it for itself alone");
}

static enum health check_probes(const struct diagnosis *known, enum probe_kind kind,
				const char *use, const char *config, struct error *finding)
{
	int err = known->tracefs.fd < 0 ? -EACCES : dynevent_available(&known->tracefs, kind);

	if (!err)
		return found(finding, HEALTHY, "available, for %s", use);
	if (err == -ENOENT)
		return found(finding, LIMITED,
			     "not in this kernel, and needed for %s\n  boot one with %s", use,
			     config);
	return found(finding, LIMITED, "no right to make them, for %s\n  run as root", use);
}

static enum health check_kprobes(struct diagnosis *known, struct error *finding)
{
	return check_probes(known, PROBE_KERNEL, "kprobe: events, kfree_rcu() and bulk frees",
			    "CONFIG_KPROBE_EVENTS=y", finding);
}

static enum health check_uprobes(struct diagnosis *known, struct error *finding)
{
	return check_probes(known, PROBE_USER, "uprobe: events and heap --engine uprobe",
			    "CONFIG_UPROBE_EVENTS=y", finding);
}

static enum health check_memlock(struct diagnosis *known, struct error *finding)
{
	struct rlimit limit = { 0 };

	if (known->ring_bytes >= COMFORTABLE_RING)
		return found(finding, HEALTHY, "rings of %s for each CPU",
			     units_size((int64_t)known->ring_bytes).text);
	getrlimit(RLIMIT_MEMLOCK, &limit);
	return found(finding, LIMITED,
		     "rings of %s for each CPU, under a limit of %s; small ones lose events\n"
		     "  run \"ulimit -l unlimited\" first, or with CAP_IPC_LOCK",
		     units_size((int64_t)known->ring_bytes).text,
		     limit.rlim_cur == RLIM_INFINITY ? "none" :
						       units_size((int64_t)limit.rlim_cur).text);
}

static int stop_at_address(void *context UNUSED, const struct kallsyms_line *line)
{
	return line->address != 0;
}

static enum health check_kptr_restrict(struct diagnosis *known UNUSED, struct error *finding)
{
	int level = (int)slurp_number("/proc/sys/kernel/kptr_restrict", 0);
	struct kallsyms_file file;

	if (kallsyms_file_read_all(&file, stop_at_address, NULL) > 0)
		return found(finding, HEALTHY, "%d; kernel frames have names", level);
	return found(finding, LIMITED,
		     "%d; /proc/kallsyms shows no addresses, so frames have no names\n  %s", level,
		     level > 1 ? "sysctl kernel.kptr_restrict=1" :
				 "run as root, or with CAP_SYSLOG");
}

static enum health check_lockdown(struct diagnosis *known UNUSED, struct error *finding)
{
	char *modes = slurp(AT_FDCWD, NULL, "/sys/kernel/security/lockdown");
	enum health health = HEALTHY;

	if (modes && strstr(modes, "[confidentiality]"))
		health = found(finding, BROKEN,
			       "confidentiality mode forbids tracing the kernel\n"
			       "  boot with lockdown=integrity or lockdown=none");
	else if (modes && strstr(modes, "[integrity]"))
		error_write(finding, false, "integrity mode, which allows tracing");
	else
		error_write(finding, false, modes ? "none" : "none that this kernel reports");
	free(modes);
	return health;
}

static enum health check_ptrace(struct diagnosis *known UNUSED, struct error *finding)
{
	int64_t scope = slurp_number("/proc/sys/kernel/yama/ptrace_scope", 0);

	if (scope >= 3)
		return found(finding, LIMITED,
			     "Yama forbids it, so heap --scan cannot work\n"
			     "  boot with kernel.yama.ptrace_scope below 3");
	if (scope == 2 && geteuid())
		return found(finding, LIMITED,
			     "Yama keeps it for root, and heap --scan needs it\n"
			     "  run as root, or: sysctl kernel.yama.ptrace_scope=1");
	return found(finding, HEALTHY, "Yama does not stand in the way of heap --scan");
}

static enum health check_kernel_scan(struct diagnosis *known UNUSED, struct error *finding)
{
	struct error why = { 0 }, skipped = { 0 };
	int err = kernel_scan_check(&skipped, &why);

	if (err)
		return found(finding, LIMITED,
			     "census --kernel cannot read RAM, and kmemleak --scan cannot work: %s",
			     *why.text ? why.text : strerror(-err));
	if (*skipped.text)
		return found(finding, LIMITED,
			     "%s\n  try a later perf-prof, for kmemleak --scan and census --kernel",
			     skipped.text);
	return found(finding, HEALTHY,
		     "/proc/kcore and BTF are there, for kmemleak --scan and census --kernel");
}

static enum health check_bpf(struct diagnosis *known UNUSED, struct error *finding)
{
	struct error why = { 0 };

	if (bpf_source_check(&why))
		return found(finding, LIMITED, "kmemleak --sample cannot work: %s", why.text);
	return found(finding, HEALTHY, "BPF and BTF are there, for kmemleak --sample");
}

static const struct {
	const char *name;
	enum health (*run)(struct diagnosis *known, struct error *finding);
} checks[] = {
	{ "rights", check_rights },	{ "tracefs", check_tracefs },
	{ "kprobes", check_kprobes },	{ "uprobes", check_uprobes },
	{ "memlock", check_memlock },	{ "kptr_restrict", check_kptr_restrict },
	{ "lockdown", check_lockdown }, { "ptrace", check_ptrace },
	{ "kcore", check_kernel_scan }, { "bpf", check_bpf },
};

static void print_finding(const char *name, enum health health, char *text)
{
	static const char *const words[] = { "ok", "limited", "broken" };
	static const char *const colours[] = { "\033[32m", "\033[33m", "\033[31m" };
	bool colour = console_has_colour(stdout);
	const char *prefix = "fix:";

	printf("%s%-9s%s%-15s%s\n", colour ? colours[health] : "", words[health],
	       colour ? "\033[m" : "", name, strsep(&text, "\n"));
	for (; text; prefix = "") {
		text += strspn(text, " ");
		printf("%-19s%-5s%s\n", "", prefix, strsep(&text, "\n"));
	}
}

static int doctor(const struct command *command UNUSED, const struct arguments *arguments,
		  struct error *error)
{
	struct diagnosis known = { .tracefs.fd = -1 };
	enum health worst = HEALTHY;

	if (arguments->operand_count)
		return error_usage(error, "doctor takes no arguments");
	for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
		struct error finding = { 0 };
		enum health health = checks[i].run(&known, &finding);

		print_finding(checks[i].name, health, finding.text);
		worst = MAX(worst, health);
	}
	tracefs_close(&known.tracefs);
	if (worst != BROKEN) {
		puts("\nOn any kernel, kmemleak does not see bulk allocations of objects or pages, unless it\n"
		     "samples. With kprobes, --scan sees those of NAPI's sk_buffs.");
		return EXIT_OK;
	}
	puts("\nThe kernel cannot be traced as things are. \"heap -- COMMAND\", \"report\" and \"diff\" "
	     "need none of this.");
	return EXIT_FAILED;
}

static const struct usage_example examples[] = {
	{ "Check the machine, as the user who will trace.", "" },
	{ 0 },
};

const struct command doctor_command = {
	.name = "doctor",
	.summary = "show what this machine allows, and how to fix the rest",
	.usage = "",
	.examples = examples,
	.failure = "the kernel cannot be traced",
	.run = doctor,
};
