// SPDX-License-Identifier: GPL-2.0
/*
 * The table of the system's tools. They are the programs that any build or test script may call,
 * and that leave their memory for the exit to free: the utilities of POSIX, the rest of the
 * packages that supply those, and the toolchains. No server or interpreter is among them.
 */
#include "system_tools.h"

#include <ctype.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "util/base.h"

/* Each of these lists has a space before and after every name. */
static const char launchers[] =
	/* These are the shells. */
	" sh ash bash busybox csh bsd-csh dash fish ksh ksh93 lksh mksh posh rbash tcsh toybox yash zsh"
	/* These drive a build, or its tests. */
	" make bmake gmake cmake ctest cpack ninja ninja-build samu cargo go"
	/* These run a command in another way, or many times. */
	" awk gawk mawk nawk original-awk chroot chrt coreutils env find flock ionice nice nohup"
	" prlimit run-parts script setarch setpriv setsid stdbuf taskset time timeout unshare xargs ";

static const char utilities[] =
	/* These are the rest of coreutils. */
	" [ arch b2sum base32 base64 basename basenc cat chcon chgrp chmod chown cksum comm cp csplit"
	" cut date dd df dir dircolors dirname du echo expand expr factor false fmt fold groups head"
	" hostid id install join kill link ln logname ls md5sum mkdir mkfifo mknod mktemp mv nl nproc"
	" numfmt od paste pathchk pinky pr printenv printf ptx pwd readlink realpath rm rmdir seq"
	" sha1sum sha224sum sha256sum sha384sum sha512sum shred shuf sleep sort split stat stty sum"
	" sync tac tail tee test touch tr true truncate tsort tty uname unexpand uniq unlink users"
	" vdir wc who whoami yes"
	/* These are the other utilities of POSIX and of the Linux Standard Base. */
	" bc cmp compress cpio dc diff diff3 ed egrep fgrep file fuser gencat getconf gettext grep"
	" envsubst hostname iconv ipcrm ipcs killall locale localedef logger m4 msgfmt msgmerge ngettext"
	" patch pax pidof ps renice sdiff sed tabs tar tput uudecode uuencode xgettext"
	/* These pack and unpack. */
	" gzip gunzip zcat bzip2 bunzip2 bzcat xz unxz xzcat zstd zip unzip"
	/* These come with libc, util-linux and procps, and scripts take them for granted. */
	" getent ldconfig ldconfig.real col colrm column getopt hexdump lscpu mcookie mountpoint rev"
	" uuidgen whereis which free pgrep pkill uptime ";

/* These may have a target before their name, and a version after it: x86_64-linux-gnu-gcc-12. */
static const char toolchain[] =
	" cc c++ c89 c99 c17 cpp gcc g++ gfortran f77 f95 gccgo gdc gnat gcov gcc-ar gcc-nm gcc-ranlib"
	" clang clang++ clang-cpp flang tcc rustc rustdoc ccache"
	" as ld ld.bfd ld.gold ld.lld ld.mold gold lld mold nasm yasm"
	" addr2line ar c++filt nm objcopy objdump ranlib readelf size strings strip"
	" bison byacc flex lex yacc gperf pkg-config pkgconf ";

static const char *const program_folders[] = { "/bin", "/sbin", "/usr/bin", "/usr/sbin" };

/* Every program in these folders is a part of a compiler, as cc1 and collect2 are. */
static const char *const compiler_folders[] = {
	"/usr/lib*/gcc/*/*",
	"/usr/lib*/gcc-cross/*/*",
	"/usr/lib*/go*/pkg/tool/*",
	"/usr/lib*/rustlib/*/bin",
};

/* These folders have tools under their usual names, among other programs. */
static const char *const package_folders[] = {
	"/usr/lib*/llvm*/bin", "/usr/lib*/llvm/*/bin", "/usr/lib*/go*/bin",
	"/usr/lib*/ccache",    "/usr/*-*-*/bin",       "/usr/lib/cargo/bin/coreutils",
};

static bool is_among(const char *folder, const char *const *globs, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (!fnmatch(globs[i], folder, FNM_PATHNAME | FNM_PERIOD))
			return true;
	}
	return false;
}

static bool is_listed(const char *list, const char *name, size_t length)
{
	char word[NAME_MAX + sizeof("  ")];

	if (!length || length > NAME_MAX || memchr(name, ' ', length))
		return false;
	snprintf(word, sizeof(word), " %.*s ", (int)length, name);
	return strstr(list, word) != NULL;
}

/* Returns the length of the name without a closing "-12" or "-14.0". */
static size_t length_without_version(const char *name)
{
	const char *dash = strrchr(name, '-');

	if (dash && isdigit((unsigned char)dash[1]) && !dash[1 + strspn(dash + 1, "0123456789.")])
		return (size_t)(dash - name);
	return strlen(name);
}

/* A target such as "arm-none-eabi" has at least two parts. LLVM has its own "llvm-ar". */
static bool is_of_toolchain(const char *name)
{
	const char *end = name + length_without_version(name);
	bool is_of_llvm = !strncmp(name, "llvm-", strlen("llvm-"));
	size_t parts = 0;

	if (is_listed(toolchain, name, (size_t)(end - name)))
		return true;
	for (const char *at = name; at < end; at++) {
		if (*at == '-' && (++parts >= 2 || is_of_llvm) &&
		    is_listed(toolchain, at + 1, (size_t)(end - at - 1)))
			return true;
	}
	return false;
}

enum tool_kind system_tool_kind(const char *path)
{
	const char *slash = strrchr(path, '/'), *name;
	char folder[PATH_MAX];

	if (!slash)
		return NOT_A_TOOL;
	name = slash + 1;
	snprintf(folder, sizeof(folder), "%.*s", (int)(slash - path), path);
	if (is_among(folder, compiler_folders, ARRAY_SIZE(compiler_folders)))
		return TOOL_PLAIN;
	if (!is_among(folder, program_folders, ARRAY_SIZE(program_folders)) &&
	    !is_among(folder, package_folders, ARRAY_SIZE(package_folders)))
		return NOT_A_TOOL;
	if (is_listed(launchers, name, length_without_version(name)))
		return TOOL_LAUNCHER;
	if (is_listed(utilities, name, strlen(name)) || is_of_toolchain(name))
		return TOOL_PLAIN;
	return NOT_A_TOOL;
}
