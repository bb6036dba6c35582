/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Knows which tasks belong to the target. The loader lists the first ones by their ids, and those
 * that they start are added here, as perf events would be inherited.
 */
#pragma once

#define MAX_PID_LEVELS 33

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, __u64);
	__type(value, __u32);
} tasks SEC(".maps");

/* Returns a task's id in the tracer's namespace, or 0 if it has none there. */
__noinline __u32 id_of_task(__u64 task)
{
	struct pid *pid = BPF_CORE_READ((struct task_struct *)task, thread_pid);
	__u64 numbers = (__u64)pid + bpf_core_field_offset(pid->numbers);
	__u32 deepest = BPF_CORE_READ(pid, level);

	for (__u32 level = 0; level < MAX_PID_LEVELS && level <= deepest; level++) {
		struct upid *id = (void *)(numbers + level * bpf_core_type_size(struct upid));

		if (BPF_CORE_READ(id, ns, ns.inum) == settings.pid_namespace)
			return (__u32)BPF_CORE_READ(id, nr);
	}
	return 0;
}

static __always_inline __u32 *state_of_process(__u64 task)
{
	__u64 leader = (__u64)BPF_CORE_READ((struct task_struct *)task, group_leader);
	__u64 key = SAMPLED_PROCESS | id_of_task(leader);

	return bpf_map_lookup_elem(&tasks, &key);
}

static __always_inline bool task_counts(__u64 task)
{
	__u64 key = task;
	__u32 *state = bpf_map_lookup_elem(&tasks, &key);

	if (!state)
		state = state_of_process(task);
	if (!state) {
		key = SAMPLED_THREAD | id_of_task(task);
		state = bpf_map_lookup_elem(&tasks, &key);
	}
	return state && *state == SAMPLED_TASK_COUNTS;
}

static __always_inline void drop_task(__u64 key)
{
	bpf_map_delete_elem(&tasks, &key);
}

SEC("raw_tp")
int pp_fork(void *context)
{
	__u64 child = ARGUMENT(context, HOOK_CHILD);
	__u32 id = id_of_task(child), state = SAMPLED_TASK_COUNTS;

	/* The child may have the id of a listed task that has ended. */
	drop_task(SAMPLED_PROCESS | id);
	drop_task(SAMPLED_THREAD | id);
	if (!task_counts(ARGUMENT(context, HOOK_TASK)))
		drop_task(child);
	else if (bpf_map_update_elem(&tasks, &child, &state, BPF_ANY))
		COUNT_LOSS(tasks);
	return 0;
}

SEC("raw_tp")
int pp_exec(void *context)
{
	__u32 *state = state_of_process(ARGUMENT(context, HOOK_TASK));

	if (state)
		*state = SAMPLED_TASK_COUNTS;
	return 0;
}

SEC("raw_tp")
int pp_exit(void *context)
{
	drop_task(ARGUMENT(context, HOOK_TASK));
	return 0;
}
