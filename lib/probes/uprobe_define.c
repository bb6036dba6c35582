// SPDX-License-Identifier: GPL-2.0
/* Defines uprobes, and works around what kernels get wrong about them. */
#include "uprobe_define.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#include "arch/arch.h"
#include "util/base.h"
#include "util/slurp.h"

#define RELEASE(major, minor, patch) ((major)*1000000U + (minor)*1000U + (patch))

const char *uprobe_advice(int failure, const char *otherwise)
{
	return failure == -EMFILE || failure == -ENFILE ? "raise \"ulimit -n\"" : otherwise;
}

int uprobe_check_support(const struct tracefs *tracefs, struct error *error)
{
	int err = dynevent_available(tracefs, PROBE_USER);

	if (!arch_native())
		return error_set(error, -ENOTSUP, "uprobes are supported on x86-64 and arm64 only");
	if (err == -ENOENT)
		return error_set(error, err,
				 "this kernel has no uprobes\n  it needs CONFIG_UPROBE_EVENTS");
	if (err && errno == EMFILE)
		return error_system(error, "cannot make uprobes: %m\n  %s",
				    uprobe_advice(-EMFILE, NULL));
	if (err)
		return error_set(error, err,
				 "no right to make uprobes in tracefs\n"
				 "  run as root, or with CAP_DAC_OVERRIDE and CAP_PERFMON");
	return 0;
}

int uprobe_define(struct dynevents *dynevents, struct probe_name *event, bool on_return, int fd,
		  uint64_t offset, const char *fetch)
{
	char place[64];

	/* No name of the file's could be trusted to lead to it, or to be free of spaces. */
	snprintf(place, sizeof(place), "/proc/self/fd/%d:0x%" PRIx64, fd, offset);
	return dynevent_add(dynevents, PROBE_USER, on_return, place, fetch, event);
}

static unsigned int kernel_release(void)
{
	unsigned int major = 0, minor = 0, patch = 0;
	struct utsname names;

	if (!uname(&names))
		sscanf(names.release, "%u.%u.%u", &major, &minor, &patch);
	return RELEASE(major, minor, MIN(patch, 999));
}

/* Testing for either bug would crash a process, so here the kernel's version decides. */
const char *uprobe_return_hazard(pid_t pid)
{
	char *status = slurp(AT_FDCWD, NULL, "/proc/%d/status", pid);
	const char *features = status ? strstr(status, "\nx86_Thread_features:") : NULL;
	unsigned int release = kernel_release();
	const char *hazard = NULL;

	if (features && release < RELEASE(6, 11, 0) &&
	    memmem(features, strcspn(features + 1, "\n"), "shstk", strlen("shstk")))
		hazard = "has a shadow stack, which return probes break before Linux 6.11";
	else if (status && arch_native() == &arch_x86_64 && strstr(status, "\nSeccomp:") &&
		 !strstr(status, "\nSeccomp:\t0") &&
		 ((release >= RELEASE(6, 11, 0) && release < RELEASE(6, 12, 14)) ||
		  (release >= RELEASE(6, 13, 0) && release < RELEASE(6, 13, 3))))
		hazard =
			"runs under seccomp, which on this kernel refuses a return probe's system call";
	free(status);
	return hazard;
}
