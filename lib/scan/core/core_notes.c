// SPDX-License-Identifier: GPL-2.0
/*
 * Reads a core's notes. Each thread has an NT_PRSTATUS, and the sets of registers that follow one
 * are that thread's. They are read one at a time, since a thread's may take over 10 KB.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/procfs.h>
#include <sys/user.h>

#include "core_dump.h"
#include "proc/proc.h"
#include "util/array.h"
#include "util/base.h"

#define NOTE_ALIGNMENT UINT64_C(4)
#define MAX_THREAD_SETS 32
#define MAX_AUXV_ENTRIES 128
#define MAX_FILE_NOTE (256 * MIB)
#ifndef SYS_epoll_pwait2
#define SYS_epoll_pwait2 441
#endif

struct core_note {
	char owner[16];
	uint32_t type;
	uint64_t offset, size;
};

struct note_walk {
	struct core_dump *core;
	/* These belong to the thread that is being read. */
	struct elf_prstatus status;
	struct core_note sets[MAX_THREAD_SETS];
	size_t set_count;
};

/* Returns how many bytes it has read, which is 0 on failure. */
static size_t read_note(const struct core_dump *core, const struct core_note *note, void *bytes,
			size_t size)
{
	size = MIN(size, note->size);
	return core_read(core->fd, note->offset, bytes, size) ? 0 : size;
}

static size_t read_set(void *context, uint32_t type, void *bytes, size_t size)
{
	const struct note_walk *walk = context;

	if (type == NT_PRSTATUS) {
		size = MIN(size, sizeof(walk->status.pr_reg));
		memcpy(bytes, &walk->status.pr_reg, size);
		return size;
	}
	for (size_t i = 0; i < walk->set_count; i++) {
		if (walk->sets[i].type == type)
			return read_note(walk->core, &walk->sets[i], bytes, size);
	}
	return 0;
}

static bool waits_in_epoll(const struct elf_prstatus *status)
{
	struct user_regs_struct general;
	uint64_t call;

	memcpy(&general, &status->pr_reg, sizeof(general));
#if defined(__x86_64__)
	call = general.orig_rax;
	if (call == SYS_epoll_wait)
		return true;
#else
	call = general.regs[8];
#endif
	return call == SYS_epoll_pwait || call == SYS_epoll_pwait2;
}

static int finish_thread(struct note_walk *walk)
{
	struct memory_image *image = walk->core->image;
	struct core_facts *facts = walk->core->facts;
	struct stopped_thread *thread;
	int err;

	if (!walk->set_count)
		return 0;
	thread = ARRAY_APPEND(image->threads, image->thread_count, image->thread_capacity);
	if (!thread)
		return -ENOMEM;
	thread->tid = walk->status.pr_pid;
	err = thread_gather_registers(read_set, walk, &thread->regs);
	walk->set_count = 0;
	facts->waits_in_epoll |= waits_in_epoll(&walk->status);
	return err;
}

static int begin_thread(struct note_walk *walk, const struct core_note *note, struct error *error)
{
	int err = finish_thread(walk);

	if (read_note(walk->core, note, &walk->status, sizeof(walk->status)) !=
	    sizeof(walk->status))
		return core_damaged(walk->core, "a thread lacks its registers", error);
	walk->sets[walk->set_count++] = *note;
	return err;
}

static void read_identity(struct core_dump *core, const struct core_note *note)
{
	struct elf_prpsinfo info;

	if (read_note(core, note, &info, sizeof(info)) != sizeof(info))
		return;
	core->facts->pid = info.pr_pid;
	core->image->is_fork = info.pr_flag & FORKED_WITHOUT_EXEC;
	snprintf(core->facts->command, sizeof(core->facts->command), "%.*s",
		 (int)sizeof(info.pr_fname), info.pr_fname);
}

static void read_auxv(struct core_dump *core, const struct core_note *note)
{
	Elf64_auxv_t entries[MAX_AUXV_ENTRIES] = { 0 };

	read_note(core, note, entries, sizeof(entries));
	core->auxv.first = entries[0];
	for (size_t i = 0; i < MAX_AUXV_ENTRIES && entries[i].a_type != AT_NULL; i++) {
		uint64_t type = entries[i].a_type, value = entries[i].a_un.a_val;

		if (type == AT_ENTRY)
			core->auxv.entry = value;
		else if (type == AT_PHDR)
			core->auxv.headers = value;
		else if (type == AT_EXECFN)
			core->auxv.program_path = value;
		else if (type == AT_RANDOM)
			core->auxv.random = value;
		else if (type == AT_SYSINFO_EHDR)
			core->auxv.vdso = value;
		else if (type == AT_PAGESZ && value >= MIN_CORE_PAGE && value <= MAX_CORE_PAGE &&
			 powerof2(value))
			core->page = value;
	}
}

static int read_file_note(struct core_dump *core, const struct core_note *note, struct error *error)
{
	if (core->file_note || !note->size || note->size > MAX_FILE_NOTE)
		return core_damaged(core, "its list of files has an impossible size", error);
	core->file_note = malloc(note->size);
	if (!core->file_note)
		return -ENOMEM;
	core->file_note_size = note->size;
	return core_read(core->fd, note->offset, core->file_note, note->size);
}

static int take_note(struct note_walk *walk, const struct core_note *note, struct error *error)
{
	struct core_dump *core = walk->core;

	if (!strcmp(note->owner, "VMCOREINFO") || !strcmp(note->owner, "QEMU"))
		return error_set(error, -ENOEXEC,
				 "%s is not a process's core file\n"
				 "  it is a dump of a kernel, which crash and drgn read",
				 core->name);
	if (strcmp(note->owner, "CORE") != 0 && strcmp(note->owner, "LINUX") != 0)
		return 0;
	if (note->type == NT_PRSTATUS)
		return begin_thread(walk, note, error);
	if (note->type == NT_FILE)
		return read_file_note(core, note, error);
	if (note->type == NT_PRPSINFO)
		read_identity(core, note);
	else if (note->type == NT_AUXV)
		read_auxv(core, note);
	else if (walk->set_count && walk->set_count < MAX_THREAD_SETS)
		walk->sets[walk->set_count++] = *note;
	return 0;
}

static int walk_notes(struct note_walk *walk, struct address_range place, struct error *error)
{
	const struct core_dump *core = walk->core;
	int err = 0;

	for (uint64_t at = place.start; !err && at + sizeof(Elf64_Nhdr) <= place.end;) {
		struct core_note note = { "" };
		Elf64_Nhdr header;

		err = core_read(core->fd, at, &header, sizeof(header));
		if (err)
			return err;
		at += sizeof(header);
		note.type = header.n_type;
		note.offset = at + roundup(header.n_namesz, NOTE_ALIGNMENT);
		note.size = header.n_descsz;
		/* A thread that is lost in the damage may have held the only pointer to a block. */
		if (!header.n_namesz || note.offset + note.size > place.end)
			return core_damaged(core, "one of its notes has an impossible size", error);
		err = core_read(core->fd, at, note.owner,
				MIN(header.n_namesz, sizeof(note.owner) - 1));
		if (!err)
			err = take_note(walk, &note, error);
		at = note.offset + roundup(note.size, NOTE_ALIGNMENT);
	}
	return err;
}

int core_notes_read(struct core_dump *core, struct error *error)
{
	struct memory_image *image = core->image;
	struct note_walk walk = { core };
	int err = 0;

	range_list_merge(&core->notes);
	for (size_t i = 0; !err && i < core->notes.count; i++)
		err = walk_notes(&walk, core->notes.ranges[i], error);
	if (!err)
		err = finish_thread(&walk);
	if (!err && !image->thread_count)
		return core_damaged(core, "it has no threads", error);
	for (size_t i = 0; i < image->thread_count; i++)
		image->has_main_thread |= image->threads[i].tid == core->facts->pid;
	return err;
}
