// SPDX-License-Identifier: GPL-2.0
/* Other servers may run as the same user, so a filter also forbids what could harm those. */
#include "privileges.h"

#include <grp.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "util/base.h"

#define NOBODY 65534
/* This folder exists wherever we can run, and has no file that leads out of it. */
#define EMPTY_ROOT "/proc/self/fdinfo"

#ifdef __x86_64__
#define OWN_ARCH AUDIT_ARCH_X86_64
#else
#define OWN_ARCH AUDIT_ARCH_AARCH64
#endif

/* These are enough to accept connections, answer them, and read what the supervisor sends. */
static const uint32_t allowed_calls[] = {
	SYS_accept,	  SYS_accept4,	      SYS_brk,	       SYS_clock_gettime,
	SYS_close,	  SYS_epoll_ctl,      SYS_epoll_pwait, SYS_exit,
	SYS_exit_group,	  SYS_fcntl,	      SYS_futex,       SYS_getpid,
	SYS_getrandom,	  SYS_getsockname,    SYS_getsockopt,  SYS_gettid,
	SYS_gettimeofday, SYS_lseek,	      SYS_madvise,     SYS_mmap,
	SYS_mremap,	  SYS_munmap,	      SYS_ppoll,       SYS_pread64,
	SYS_read,	  SYS_recvfrom,	      SYS_recvmsg,     SYS_restart_syscall,
	SYS_rt_sigreturn, SYS_rt_sigprocmask, SYS_sendfile,    SYS_sendmsg,
	SYS_sendto,	  SYS_setsockopt,     SYS_shutdown,    SYS_write,
	SYS_writev,	  SYS_sysinfo,
#ifdef __x86_64__
	SYS_epoll_wait,	  SYS_poll,	      SYS_time,
#endif
};

/* Any other call fails and kills nobody, since a new libc may try one that it can do without. */
static void filter_calls(void)
{
	const struct sock_filter refuse = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS);
	struct sock_filter code[ARRAY_SIZE(allowed_calls) + 6] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, OWN_ARCH, 1, 0),
		refuse,
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
	};
	unsigned short length = 4;

	for (size_t i = 0; i < ARRAY_SIZE(allowed_calls); i++)
		code[length++] =
			(struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, allowed_calls[i],
						     (uint8_t)(ARRAY_SIZE(allowed_calls) - i), 0);
	code[length++] = refuse;
	code[length++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
	/* A kernel may lack seccomp. */
	prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ length, code });
}

/* A user namespace may have no user but root, who is then no more than the user outside. */
static int leave_root(struct error *error)
{
	if (!chroot(EMPTY_ROOT) && chdir("/"))
		return error_system(error, "the HTTP process cannot enter its empty root: %m");
	if (setresgid(NOBODY, NOBODY, NOBODY) && errno == EINVAL)
		return 0;
	if (getegid() != NOBODY || setgroups(0, NULL) || setresuid(NOBODY, NOBODY, NOBODY))
		return error_system(error, "the HTTP process cannot give up root: %m\n"
					   "  give the service CAP_SETUID and CAP_SETGID");
	return 0;
}

int privileges_give_up(struct error *error)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };
	int err = geteuid() == 0 ? leave_root(error) : 0;

	if (err)
		return err;
	if (syscall(SYS_capset, &header, none) || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_DUMPABLE, 0) || setrlimit(RLIMIT_NPROC, &(struct rlimit){ 0, 0 }))
		return error_system(error, "the HTTP process cannot give up its rights: %m");
	filter_calls();
	return 0;
}
