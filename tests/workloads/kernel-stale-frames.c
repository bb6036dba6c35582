// SPDX-License-Identifier: GPL-2.0
/*
 * Leaks 120 eventfds from one place for each line of stdin. With STALE, it keeps in the frame
 * pointer's register the address of what looks like a frame, with 12 different returns.
 */
#include <stdio.h>
#include <sys/eventfd.h>

static __attribute__((noipa)) int leak(void *const *frame)
{
	int fd;
#if defined(__x86_64__) && defined(STALE)
	register void *const *pointer __asm__("rbp") = frame;

	__asm__ volatile("" : "+r"(pointer));
	fd = eventfd(0, 0);
	__asm__ volatile("" : "+r"(pointer));
#else
	fd = eventfd(0, 0);
#endif
	return fd >= 0 && frame;
}

static __attribute__((noipa)) int leak_all(void)
{
	int made = 0;

	for (int i = 0; i < 120; i++)
		made += leak((void *[]){ NULL, (char *)leak_all + 1 + i % 12 });
	return made;
}

int main(void)
{
	char line[64];

	while (fgets(line, sizeof(line), stdin)) {
		printf("%d\n", leak_all());
		fflush(stdout);
	}
	return 0;
}
