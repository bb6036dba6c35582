// SPDX-License-Identifier: GPL-2.0
/*
 * Has a frozen process map the agent, its thunks and its rings, and unmap what it can again.
 * hazards.c lists these calls too.
 *
 * Each mapping bears our name or lies inside one that does, so a later run finds and reuses
 * whatever a killed one has left.
 */
#include <string.h>

#include "inject_internal.h"
#include "proc/cgroup_freeze.h"

#define RX (PROT_READ | PROT_EXEC)
#define RW (PROT_READ | PROT_WRITE)
#define PF_IO_WORKER 0x10
#define PF_USER_WORKER 0x4000

_Static_assert(INJECT_STUB_ROOM == REMOTE_STUB_SIZE, "the agent has room for the stub");

enum {
	FD_IMAGE,
	FD_CONTROL,
	FD_AREA
};

struct agent_mapper {
	struct injection *injection;
	const struct inject *inject;
	struct remote *remote;
	int fds[REMOTE_FDS]; /* the target's copies of our descriptors */
};

/* io_uring's threads never run user code. The first thread is sure to share the descriptors. */
static int choose_thread(void *context, pid_t tid)
{
	struct remote_place *place = context;

	if (tid == place->pid ||
	    (!place->tid && !(thread_stat(tid, STAT_FLAGS) & (PF_IO_WORKER | PF_USER_WORKER))))
		place->tid = tid;
	return 0;
}

static int choose_caller(struct injection *injection, struct remote_place *place)
{
	if (cgroup_is_frozen(injection->pid))
		return error_set(
			&injection->why, -EBUSY,
			"its cgroup is frozen, so it can make no call for us\n  thaw it first");
	if (visit_has_point_in(injection, place->stub, REMOTE_STUB_SIZE))
		return error_set(&injection->why, -EAGAIN,
				 "a thread has yet to finish a call for a tracer that was killed");
	freezer_visit_threads(injection->inject->freezer, injection->pid, choose_thread, place);
	return place->tid ? 0 : -ESRCH;
}

/* The choice is the same each time, so the stub of a run that was killed is erased by the next. */
static int choose_place(struct injection *injection, struct remote_place *place)
{
	const struct process_layout *layout = &injection->layout;

	for (size_t i = 0; i < layout->file_count && !place->stub; i++) {
		const struct code_mapping *file = &layout->files[i];
		uint64_t stub = file->bias + file->plan->padding;

		if (!file->plan->padding || file->is_shared || stub < file->start ||
		    stub >= file->end)
			continue;
		place->stub = stub;
		memcpy(place->original, file->plan->padding_bytes, REMOTE_STUB_SIZE);
	}
	if (!place->stub)
		return error_set(&injection->why, -ENOSPC, "its code has no unused room for ours");
	return choose_caller(injection, place);
}

static int map(const struct agent_mapper *mapper, uint64_t *address, uint64_t size,
	       uint64_t protection, uint64_t flags, int fd, uint64_t offset)
{
	int64_t result = REMOTE_CALL(mapper->remote, SYS_mmap, *address, size, protection, flags,
				     (uint64_t)(int64_t)fd, offset);

	if (result < 0)
		return (int)result;
	*address = (uint64_t)result;
	return 0;
}

static int map_zeros(const struct agent_mapper *mapper, uint64_t start, uint64_t end)
{
	uint64_t address = mapper->injection->layout.agent + start;

	return map(mapper, &address, end - start, RW, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE,
		   mapper->fds[FD_IMAGE], IMAGE_ZEROS);
}

static int advise(const struct agent_mapper *mapper, uint64_t address, uint64_t size, int advice)
{
	return (int)REMOTE_CALL(mapper->remote, SYS_madvise, address, size, (uint64_t)advice);
}

bool agent_is_installed(const struct injection *injection)
{
	uint64_t base = injection->layout.agent, mark = 0;

	remote_read(injection->memory, AGENT_FIELD(injection->inject, base, installed), &mark,
		    sizeof(mark));
	return mark == INJECT_INSTALLED;
}

static int install(const struct agent_mapper *mapper)
{
	const struct agent_image *image = &mapper->inject->image;
	uint64_t *base = &mapper->injection->layout.agent;
	int err = 0;

	if (!*base) {
		*base = layout_find_island(&mapper->injection->layout);
		err = map(mapper, base, image->size, RX,
			  MAP_PRIVATE | MAP_NORESERVE | MAP_FIXED_NOREPLACE, mapper->fds[FD_IMAGE],
			  0);
	}
	if (err || agent_is_installed(mapper->injection))
		return err;
	err = map_zeros(mapper, image->data, image->bss);
	if (!err)
		err = image_write_data(mapper->injection->memory, *base);
	return err ? err : AGENT_SET(mapper->injection, installed, INJECT_INSTALLED);
}

/* Takes the agent back to its first state, and gives it this run's control page. */
static int reset(const struct agent_mapper *mapper)
{
	const struct inject *inject = mapper->inject;
	uint64_t base = mapper->injection->layout.agent;
	uint64_t own = SHARED_FIELD(inject, base, process),
		 control = SHARED_FIELD(inject, base, control);
	int err = AGENT_SET(mapper->injection, armed, false);

	if (!err)
		err = map_zeros(mapper, inject->image.bss, inject->image.size);
	if (!err)
		err = map(mapper, &own, INJECT_PAGE, RW, MAP_PRIVATE | MAP_FIXED | MAP_ANONYMOUS,
			  -1, 0);
	if (!err)
		err = advise(mapper, own, INJECT_PAGE, MADV_WIPEONFORK);
	if (!err)
		err = map(mapper, &control, ABI_CONTROL_SIZE, RW, MAP_SHARED | MAP_FIXED,
			  mapper->fds[FD_CONTROL], 0);
	return err;
}

/* A process inherits this setting through an exec, too. */
static int heed_tsc(const struct agent_mapper *mapper)
{
	const struct injection *injection = mapper->injection;
	uint64_t answer = remote_scratch(mapper->remote);
	int mode = 0;

	if (REMOTE_CALL(mapper->remote, SYS_prctl, PR_GET_TSC, answer) ||
	    remote_read(injection->memory, answer, &mode, sizeof(mode)) || mode != PR_TSC_SIGSEGV)
		return 0;
	return AGENT_SET(injection, cycles_forbidden, true);
}

static int map_agent(const struct agent_mapper *mapper)
{
	const struct process_layout *layout = &mapper->injection->layout;
	const struct agent_image *image = &mapper->inject->image;
	uint64_t area;
	int err = 0;

	if (!layout->is_ours) {
		err = install(mapper);
		if (!err)
			err = reset(mapper);
		if (!err && mapper->injection->allowed.prctl)
			err = heed_tsc(mapper);
	}
	area = SHARED_FIELD(mapper->inject, layout->agent, area);
	if (!err)
		err = map(mapper, &area, sizeof(struct abi_area), RW, MAP_SHARED | MAP_FIXED,
			  mapper->fds[FD_AREA], 0);
	if (!err)
		err = advise(mapper, layout->agent + image->bss, image->size - image->bss,
			     MADV_DONTDUMP);
	return err;
}

static uint64_t locked_memory(const struct remote_place *place)
{
	return thread_status(place->tid, "\nVmLck:", 10);
}

/* Nothing shows mlockall(MCL_FUTURE) but a new mapping, such as the page of remote_begin(). */
static int begin(struct agent_mapper *mapper, const struct remote_place *place)
{
	uint64_t before = locked_memory(place);
	int err = remote_begin(&mapper->remote, place);

	return err == -EAGAIN || (!err && locked_memory(place) > before) ? -ENOLCK : err;
}

static int explain(struct injection *injection, int err)
{
	if (err == -ENOLCK)
		return error_set(&injection->why, err,
				 "it locks all new memory, so ours would be resident for good");
	if (err == -EMFILE)
		return error_set(&injection->why, err,
				 "it has fewer than five descriptors to spare");
	if (err == -EKEYREJECTED)
		return error_set(
			&injection->why, -EACCES,
			"a security module, such as SELinux or AppArmor, does not let it receive our memory\n"
			"  its audit log has the rule; --engine uprobe needs no such right");
	if (err == -EFAULT || err == -ESRCH)
		return err;
	return error_set(
		&injection->why, err,
		"it could not be given our memory: %s\n"
		"  that takes Linux 5.6, room under its limits, and in a container CAP_SYS_PTRACE",
		strerror(-err));
}

static int check_tables_room(struct injection *injection)
{
	const struct agent_image *image = &injection->inject->image;
	uint64_t base = injection->layout.agent;

	if (!base || layout_is_left_to_us(&injection->layout, base + image_tables_start(image),
					  base + image->size))
		return 0;
	return error_set(&injection->why, -EADDRINUSE,
			 "it has mapped memory where an earlier run has left room for our rings");
}

static int note_entry(struct inject *inject, const struct remote_place *place)
{
	guardian_tell(&inject->guardian, place);
	return id_list_include(&inject->entered, place->pid);
}

int agent_map(struct injection *injection, int area_fd)
{
	const struct inject *inject = injection->inject;
	struct process_layout *layout = &injection->layout;
	int ours[REMOTE_FDS] = { inject->image.fd, inject->reader.control_page.control_fd,
				 area_fd < 0 ? inject->image.fd : area_fd };
	struct remote_place place = { injection->pid, .memory = injection->memory };
	struct agent_mapper mapper = { injection, inject };
	int err = hazards_check(injection), ending;

	if (!err)
		err = check_tables_room(injection);
	if (err || (area_fd < 0 && injection->mapped_blocks == layout->blocks.count))
		return err;
	err = choose_place(injection, &place);
	if (err)
		return err;
	err = note_entry(injection->inject, &place);
	if (!err)
		err = begin(&mapper, &place);
	if (!err)
		err = remote_pass_fds(mapper.remote, ours, mapper.fds, injection->allowed.sendmsg);
	/* The blocks of thunks come first, or the agent might take their room. */
	for (size_t i = injection->mapped_blocks; i < layout->blocks.count && !err; i++)
		err = map(&mapper, &layout->blocks.items[i], THUNK_BLOCK_SIZE, RX,
			  MAP_PRIVATE | MAP_FIXED_NOREPLACE, mapper.fds[FD_IMAGE], IMAGE_ZEROS);
	if (!err && area_fd >= 0)
		err = map_agent(&mapper);
	ending = remote_end(mapper.remote);
	return err || ending ? explain(injection, err ? err : ending) : 0;
}

/* A hook that comes after this finds that the process has no rings, and so touches no table. */
static int forget_rings(const struct injection *injection)
{
	const struct inject_shared *shared = NULL;
	const uint8_t zeros[sizeof(shared->process)] = { 0 };

	if (!agent_is_installed(injection))
		return 0;
	return remote_write(injection->memory,
			    SHARED_FIELD(injection->inject, injection->layout.agent, process),
			    zeros, sizeof(zeros));
}

int agent_unmap_tables(struct injection *injection)
{
	const struct agent_image *image = &injection->inject->image;
	uint64_t base = injection->layout.agent, start = image_tables_start(image);
	struct remote_place place = { injection->pid, .memory = injection->memory,
				      .stub = base + image->header.stub_room };
	struct remote *remote = NULL;
	int err = hazards_check(injection), ending;

	if (!err)
		err = check_tables_room(injection);
	if (!err)
		err = choose_caller(injection, &place);
	if (!err)
		err = forget_rings(injection);
	if (err)
		return err;
	err = remote_begin(&remote, &place);
	if (!err)
		err = (int)REMOTE_CALL(remote, SYS_munmap, base + start, image->size - start);
	ending = remote_end(remote);
	err = err ? err : ending;
	return err ? error_set(&injection->why, err, "%s", strerror(-err)) : 0;
}
