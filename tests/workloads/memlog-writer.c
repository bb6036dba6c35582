// SPDX-License-Identifier: GPL-2.0
/* Prints one allocation as memlog does, with only the names that dladdr() knows. */
#include <dlfcn.h>
#include <execinfo.h>
#include <stdio.h>
#include <stdlib.h>

#define BLOCK_SIZE 4242
#define MAX_FRAMES 16

static __attribute__((noinline)) void log_block(void *block)
{
	void *frames[MAX_FRAMES];
	int depth = backtrace(frames, MAX_FRAMES);

	printf("M: %d %p\t0.001000 2000 1", BLOCK_SIZE, block);
	for (int i = 1; i < depth; i++) {
		char *pc = frames[i];
		Dl_info info;

		if (!dladdr(pc, &info))
			continue;
		if (info.dli_sname)
			printf("\t%s (%s+0x%tx) [%p (0x%tx)]", info.dli_fname, info.dli_sname,
			       pc - (char *)info.dli_saddr, pc, pc - (char *)info.dli_fbase);
		else
			printf("\t%s (?+0x0) [%p (0x0)]", info.dli_fname, pc);
	}
}

static __attribute__((noinline)) int not_exported(void)
{
	log_block(malloc(BLOCK_SIZE));
	return puts("") < 0;
}

int main(void)
{
	return not_exported() || fflush(stdout);
}
