// SPDX-License-Identifier: GPL-2.0
/* Asks for each thing that the kernel would ask for, so that a refusal can name the one it lacks.
 */
#include "bpf_support.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/slurp.h"

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"
#define NO_SUCH_COMMAND 0x7FFF /* a higher bit is a flag that asks for more arguments */
#define FIRST_USER_NAMESPACE 0xEFFFFFFDU /* the kernel gives it this inode */

/* The kernel answers a command that does not exist with EINVAL, once the call has reached it. */
static int check_system_call(struct error *error)
{
	if (syscall(SYS_bpf, NO_SUCH_COMMAND, NULL, 0) >= 0 || errno == EINVAL)
		return 0;
	if (errno == ENOSYS)
		return error_system(error, "there is no system call bpf()\n"
					   "  the kernel needs CONFIG_BPF_SYSCALL=y, "
					   "and a container must allow that call");
	return error_system(error, "the system call bpf() is denied: %m\n"
				   "  a seccomp filter or a security module must allow it");
}

static bool has_capability(const struct __user_cap_data_struct *sets, unsigned int capability)
{
	return sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

int bpf_support_check_rights(struct error *error)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };
	struct stat namespace;

	syscall(SYS_capget, &header, sets);
	if (!has_capability(sets, CAP_SYS_ADMIN) &&
	    !(has_capability(sets, CAP_BPF) && has_capability(sets, CAP_PERFMON)))
		return error_set(error, -EPERM,
				 "we have no right to load BPF programs\n"
				 "  run as root, or with CAP_BPF and CAP_PERFMON");
	if (!stat("/proc/self/ns/user", &namespace) && namespace.st_ino != FIRST_USER_NAMESPACE)
		return error_set(error, -EPERM,
				 "the root of a user namespace has no right to load BPF programs\n"
				 "  run as the root of the machine");
	return 0;
}

static int check_settings(struct error *error)
{
	char *modes = slurp(AT_FDCWD, NULL, "/sys/kernel/security/lockdown");
	bool is_locked = modes && strstr(modes, "[confidentiality]");

	free(modes);
	if (is_locked)
		return error_set(error, -EPERM,
				 "lockdown forbids BPF programs to read the kernel\n"
				 "  boot with lockdown=integrity or lockdown=none");
	if (!slurp_number("/proc/sys/kernel/ftrace_enabled", 1))
		return error_set(error, -EPERM,
				 "ftrace is switched off, so bulk frees would be missed\n"
				 "  sysctl kernel.ftrace_enabled=1");
	return 0;
}

int bpf_support_check(struct kernel_hooks *hooks, unsigned int sets, struct error *error)
{
	int err = bpf_support_check_rights(error);

	if (!err)
		err = check_system_call(error);
	if (!err)
		err = kernel_hooks_find(hooks, sets, KERNEL_BTF, error);
	return err ? err : check_settings(error);
}
