// SPDX-License-Identifier: GPL-2.0
/*
 * Takes us out of a process: first the patches, and then, once no thread is in a hook, the rings
 * and the tables. The agent's code and its few small variables stay, since a thread may be about to
 * return into them.
 */
#include <linux/kcmp.h>
#include <unistd.h>

#include "inject_internal.h"
#include "ptrace/thread_regs.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/units.h"

/* The pause between two looks for threads in a hook starts at a millisecond, and doubles. */
#define RELEASE_TRIES 9

/* This finds the thread's slot as the agent does. */
static int is_calling_from_hook(void *context, pid_t tid)
{
	const struct injection *injection = context;
	const struct inject_agent *header = &injection->inject->image.header;
	uint64_t slots = injection->layout.agent + header->thread_slots;
	struct thread_regs registers;

	if (thread_read_registers(tid, &registers))
		return true;
	for (size_t probe = 0; probe < INJECT_THREAD_PROBES; probe++) {
		uint64_t key = ~registers.thread_pointer;
		struct inject_thread slot;

		if (remote_read(injection->memory,
				slots + inject_thread_index(key, probe) * header->thread_slot_size,
				&slot, sizeof(slot)) ||
		    !slot.key)
			break;
		if (slot.key == key)
			return slot.calls != 0;
	}
	return false;
}

bool agent_is_in_use(const struct injection *injection)
{
	const struct inject *inject = injection->inject;
	uint64_t base = injection->layout.agent;

	if (!injection->layout.has_tables || !agent_is_installed(injection))
		return false;
	return visit_has_point_in(injection, base, inject->image.data) ||
	       freezer_visit_threads(inject->freezer, injection->pid, is_calling_from_hook,
				     (void *)injection);
}

/* Fails with -EAGAIN while a thread is in a hook. */
static int release_tables(struct injection *injection)
{
	const struct inject *inject = injection->inject;
	uint64_t base = injection->layout.agent;

	if (!injection->layout.has_tables)
		return 0;
	if (agent_is_installed(injection) &&
	    visit_reads_true(injection, AGENT_FIELD(inject, base, is_pinned)))
		return error_set(&injection->why, -EBUSY, "a thread may be inside an earlier hook");
	if (agent_is_in_use(injection))
		return error_set(&injection->why, -EAGAIN, "a thread is inside the allocator");
	return agent_unmap_tables(injection);
}

/* A thread finishes the call of a run that was killed within microseconds. */
static int erase_stub(struct injection *injection, const struct remote_place *stub)
{
	if (!stub || !remote_stub_is_at(injection->memory, stub->stub))
		return 0;
	if (visit_has_point_in(injection, stub->stub, REMOTE_STUB_SIZE))
		return -EAGAIN;
	return remote_write(injection->memory, stub->stub, stub->original, REMOTE_STUB_SIZE);
}

static int remove_patches(struct injection *injection)
{
	int result = 0;

	if (injection->layout.agent && agent_is_installed(injection))
		result = AGENT_SET(injection, armed, false);
	if (!result)
		result = patches_remove(injection);
	return MIN(result, 0);
}

static bool has_leftovers(const struct injection *injection, const struct detachment *how)
{
	return patches_count(injection) || (injection->layout.has_tables && !how->keeps_tables) ||
	       (how->stub && remote_stub_is_at(injection->memory, how->stub->stub));
}

/* Fails only if patches stay. If the rings and the tables stay, `memory_failure` says why. */
static int detach_frozen(struct injection *injection, const struct detachment *how,
			 int *memory_failure)
{
	int err = visit_look(injection, NULL);

	/* Another run may have taken over since we let go of the control page. */
	if (!err)
		err = visit_check_other_tracer(injection);
	if (!err)
		err = remove_patches(injection);
	if (err || how->keeps_tables)
		return err;
	*memory_failure = visit_find_points(injection);
	if (!*memory_failure)
		*memory_failure = erase_stub(injection, how->stub);
	if (!*memory_failure)
		*memory_failure = release_tables(injection);
	return 0;
}

int injection_detach(struct inject *inject, pid_t pid, const struct detachment *how,
		     struct error *why)
{
	struct injection injection = { inject, pid, -1, .requester = how->requester };
	int err = visit_look(&injection, NULL), memory_failure = -EAGAIN;
	bool is_patched = true;

	if (err || !has_leftovers(&injection, how))
		return visit_finish(&injection, err == -ESRCH ? 0 : err, why);
	err = visit_check_other_tracer(&injection);
	for (int tries = 0; !err && memory_failure == -EAGAIN && tries < RELEASE_TRIES; tries++) {
		if (tries)
			clock_sleep(MILLISECOND << (tries - 1));
		err = visit_freeze(&injection, how->patience);
		if (!err) {
			memory_failure = 0;
			err = detach_frozen(&injection, how, &memory_failure);
		}
		visit_thaw(&injection);
		is_patched &= err != 0;
	}
	if (!is_patched && memory_failure && memory_failure != -ESRCH && !process_has_ended(pid))
		log_printf(inject->reader.heap.options.notes,
			   "%s keeps %s of our address space, nearly all of it empty: %s",
			   process_label(pid, NULL).text,
			   units_size((int64_t)inject->image.size).text, injection.why.text);
	return visit_finish(&injection, is_patched && err != -ESRCH ? err : 0, why);
}

/* A child of vfork() has its parent's memory, where other threads may be running. */
static bool may_share_memory(pid_t pid, const struct id_list *failed)
{
	pid_t parent = process_parent(pid);
	long order = syscall(SYS_kcmp, pid, parent, KCMP_VM, 0, 0);

	return order == 0 || (order < 0 && id_list_has(failed, parent));
}

/* A child that has not allocated since its fork has our patches, and may be in no list. */
int injection_detach_all(struct inject *inject, const struct id_list *pids,
			 const struct detachment *how, const struct log *complaints)
{
	struct id_list others = { 0 }, failed = { 0 };
	int failures = 0;

	for (size_t i = 0; i < pids->count + others.count; i++) {
		pid_t pid = i < pids->count ? pids->ids[i] : others.ids[i - pids->count];
		struct detachment each = *how;
		struct error why;
		int err = 0;

		if (how->stub && how->stub->pid != pid)
			each.stub = NULL;
		if (!may_share_memory(pid, &failed))
			err = injection_detach(inject, pid, &each, &why);
		/*
		 * A process that is closed to us, and that we have never entered, has nothing of
		 * ours.
		 */
		if (err && err != -EEXIST && !process_has_ended(pid) &&
		    (i < pids->count || (err != -EACCES && err != -EPERM))) {
			failures++;
			id_list_add(&failed, pid);
			log_printf(complaints,
				   "%s keeps our patches, which only pass each call on: %s",
				   process_label(pid, NULL).text, why.text);
		}
		if (i + 1 == pids->count)
			process_tree_descendants(pids, &others);
	}
	id_list_release(&others);
	id_list_release(&failed);
	return failures;
}
