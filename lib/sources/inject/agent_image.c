// SPDX-License-Identifier: GPL-2.0
/* Carries the agent's ELF file inside perf-prof, and does for it what a loader would. */
#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "inject_internal.h"
#include "util/base.h"

#ifdef AGENT_FILE
#define AGENT_BYTES ".incbin \"" AGENT_FILE "\"\n"
#else
#define AGENT_BYTES ""
#endif

__asm__(".pushsection .rodata\n"
	".balign 16\n"
	"agent_file:\n" AGENT_BYTES "agent_file_end:\n"
	".popsection");

extern const char agent_file[] __attribute__((visibility("hidden")));
extern const char agent_file_end[] __attribute__((visibility("hidden")));

static const Elf64_Ehdr *file_header(void)
{
	return (const void *)agent_file;
}

/* The code comes first, where an address is its own offset, and then the variables. */
static const Elf64_Phdr *last_segment(uint32_t type)
{
	const Elf64_Phdr *segments = (const void *)(agent_file + file_header()->e_phoff);
	size_t i = file_header()->e_phnum - 1U;

	while (segments[i].p_type != type)
		i--;
	return &segments[i];
}

/* Returns the variables as they are at this base, for the caller to free. */
static char *relocate(uint64_t base)
{
	const Elf64_Phdr *data = last_segment(PT_LOAD);
	const Elf64_Dyn *entry = (const void *)(agent_file + last_segment(PT_DYNAMIC)->p_offset);
	char *copy = malloc(data->p_filesz);
	const Elf64_Rela *relocations = NULL;
	size_t count = 0;

	if (!copy)
		return NULL;
	memcpy(copy, agent_file + data->p_offset, data->p_filesz);
	for (; entry->d_tag != DT_NULL; entry++) {
		if (entry->d_tag == DT_RELA)
			relocations = (const void *)(agent_file + entry->d_un.d_ptr);
		if (entry->d_tag == DT_RELACOUNT)
			count = entry->d_un.d_val;
	}
	for (size_t i = 0; relocations && i < count; i++) {
		uint64_t value = base + (uint64_t)relocations[i].r_addend;

		memcpy(copy + (relocations[i].r_offset - data->p_vaddr), &value, sizeof(value));
	}
	return copy;
}

int image_write_data(int memory, uint64_t base)
{
	const Elf64_Phdr *data = last_segment(PT_LOAD);
	char *copy = relocate(base);
	int err = copy ? remote_write(memory, base + data->p_vaddr, copy, data->p_filesz) : -ENOMEM;

	free(copy);
	return err;
}

uint64_t image_tables_start(const struct agent_image *image)
{
	return image->header.shared + offsetof(struct inject_shared, area);
}

static void touch_file(int fd, uint64_t offset, uint64_t size)
{
	void *start = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, fd, (off_t)offset);

	if (start != MAP_FAILED)
		munmap(start, size);
}

/* A write to a private mapping of a hole makes the file's page first, and then the copy. */
void image_touch_zeros(struct agent_image *image)
{
	uint64_t rings = image_tables_start(image) - image->bss;
	uint64_t tables = rings + sizeof(struct abi_area);

	if (image->is_charged_to_us)
		return;
	image->is_charged_to_us = true;
	touch_file(image->fd, IMAGE_ZEROS, MAX(rings, THUNK_BLOCK_SIZE));
	touch_file(image->fd, IMAGE_ZEROS + tables, image->size - image->bss - tables);
}

/*
 * The file is sealed, since all targets share its pages, and each gets a descriptor for a moment.
 */
static int make_file(struct agent_image *image, size_t size, struct error *error)
{
	snprintf(image->name, sizeof(image->name), AGENT_NAME "%016" PRIx64,
		 hash_bytes(agent_file, size, 0));
	image->fd = memfd_create(image->name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (image->fd < 0 || write(image->fd, agent_file, size) != (ssize_t)size ||
	    ftruncate(image->fd, (off_t)(IMAGE_ZEROS + image->size)) ||
	    fcntl(image->fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE | F_SEAL_SEAL))
		return error_system(error, "cannot make a file in memory for the agent: %m");
	return 0;
}

int image_open(struct agent_image *image, struct error *error)
{
	size_t size = (uintptr_t)agent_file_end - (uintptr_t)agent_file;
	const Elf64_Phdr *data;
	char *copy;

	if (!size)
		return error_set(error, -ENOSYS,
				 "--engine inject is proven safe on x86-64 only\n" INJECT_ADVICE);
	data = last_segment(PT_LOAD);
	image->data = data->p_vaddr - data->p_vaddr % INJECT_PAGE;
	/* The agent's linker script aligns .bss to a page. */
	image->bss = roundup(data->p_vaddr + data->p_filesz, INJECT_PAGE);
	image->size = roundup(data->p_vaddr + data->p_memsz, INJECT_PAGE);
	image->unwind_index = last_segment(PT_GNU_EH_FRAME)->p_vaddr;
	image->header_at = file_header()->e_entry;
	copy = relocate(0);
	if (!copy)
		return -ENOMEM;
	memcpy(&image->header, copy + (image->header_at - data->p_vaddr), sizeof(image->header));
	free(copy);
	return make_file(image, size, error);
}
