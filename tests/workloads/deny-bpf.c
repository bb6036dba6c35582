// SPDX-License-Identifier: GPL-2.0
/*
 * Runs a command that can load nothing with bpf().
 *
 *   deny-bpf ERRNO COMMAND...
 *
 * Each call fails with ERRNO. If that is 0, only a command that no kernel has is let through, and
 * any other kills the process. So does one with BPF_COMMON_ATTRS, bit 16, for which the kernel
 * would read two more arguments.
 */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "site.h"

int main(int argc, char **argv)
{
	unsigned int failure = argc > 2 ? (unsigned int)atoi(argv[1]) : 0;
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_bpf, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[0])),
		BPF_JUMP(BPF_JMP | BPF_JEQ, 0x7FFF, failure ? 0 : 1, 0),
		BPF_STMT(BPF_RET, failure ? SECCOMP_RET_ERRNO | failure : SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { sizeof(code) / sizeof(*code), code };

	check(argc > 2 && !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	check(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program));
	execvp(argv[2], argv + 2);
	return 127;
}
