// SPDX-License-Identifier: GPL-2.0
/*
 * Code that no file holds. Each line on stdin is an order, and is answered with a line:
 *
 *   move            copies this file's code to anonymous memory, in the same place
 *   leak            leaks 111 bytes from leak_in_file()
 *   compile N       makes the Nth copy of a function in anonymous memory, and answers "START SIZE"
 *   call N BYTES    leaks so many bytes from that copy
 *   pid             answers with the pid that it knows itself by
 */
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "site.h"

#define STRIDE 256
#define ARENA_SIZE 65536

typedef void *allocator(size_t size);
typedef void template_fn(allocator *allocate, size_t size);

extern const char template_start[] __asm__("__start_jit_template");
extern const char template_end[] __asm__("__stop_jit_template");

static char *arena;

static __attribute__((section("jit_template"), used)) void template(allocator *allocate,
								    size_t size)
{
	allocate(size);
	__asm__ volatile("");
}

static SITE void leak_in_file(void)
{
	keep(malloc(111));
}

static int move_code(struct dl_phdr_info *file, size_t size __attribute__((unused)),
		     void *context __attribute__((unused)))
{
	for (const ElfW(Phdr) *part = file->dlpi_phdr; part < file->dlpi_phdr + file->dlpi_phnum;
	     part++) {
		uintptr_t start = file->dlpi_addr + part->p_vaddr;
		size_t before = start % (size_t)getpagesize(), length = before + part->p_memsz;
		char *place = (char *)(start - before), *copy;

		if (part->p_type != PT_LOAD || (uintptr_t)move_code - start >= part->p_memsz)
			continue;
		copy = mmap(NULL, length, PROT_READ | PROT_WRITE | PROT_EXEC,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		memcpy(copy, place, length);
		__builtin___clear_cache(copy, copy + length);
		if (mremap(copy, length, length, MREMAP_MAYMOVE | MREMAP_FIXED, place) != place ||
		    mprotect(place, length, PROT_READ | PROT_EXEC))
			abort();
		return 1;
	}
	return 0;
}

static void compile(size_t number)
{
	size_t size = (size_t)(template_end - template_start);
	char *code;

	if (!arena)
		arena = mmap(NULL, ARENA_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
			     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	code = memcpy(arena + number * STRIDE, template_start, size);
	__builtin___clear_cache(code, code + size);
	printf("%lx %zx", (unsigned long)code, size);
}

int main(void)
{
	size_t number, size;
	char line[100];

	while (fgets(line, sizeof(line), stdin)) {
		if (!strcmp(line, "move\n"))
			printf("%d", dl_iterate_phdr(move_code, NULL));
		else if (!strcmp(line, "leak\n"))
			leak_in_file();
		else if (sscanf(line, "compile %zu", &number) == 1)
			compile(number);
		else if (sscanf(line, "call %zu %zu", &number, &size) == 2)
			((template_fn *)(void *)(arena + number * STRIDE))(malloc, size);
		else
			printf("%d", getpid());
		puts("");
		fflush(stdout);
	}
	return 0;
}
