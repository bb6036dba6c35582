// SPDX-License-Identifier: GPL-2.0
/* Keeps a probe plan for each file that the target maps, and warns of what cannot be traced. */
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "elf/needed_libs.h"
#include "proc/maps_file.h"
#include "uprobe_internal.h"

/* The files of one process. */
struct file_inventory {
	struct uprobe *uprobe;
	pid_t pid; /* 0 for a command */
	const struct mappings *mappings;
	struct error *error;
	const struct probe_plan *program; /* the first of its files */
	bool allocates;
};

/* Finds the plan for an address. Leaves *plan NULL if no file that we can read is mapped there. */
static int plan_of_address(struct uprobe *uprobe, const struct mappings *mappings, pid_t pid,
			   uint64_t address, struct probe_plan **plan)
{
	struct mapped_code code;

	*plan = NULL;
	if (!mappings_code(mappings, address, &code))
		return 0;
	*plan = plan_of_code(&uprobe->heap.plans, &code, pid);
	return *plan ? 0 : -ENOMEM;
}

struct probe_plan *files_at(const struct uprobe *uprobe, const struct mappings *mappings,
			    uint64_t address, uint64_t *bias)
{
	struct mapped_code code;

	if (!mappings_code(mappings, address, &code))
		return NULL;
	*bias = code.bias;
	return hashmap_get(&uprobe->heap.plans.by_module, (uintptr_t)code.module);
}

static void warn_of(struct uprobe *uprobe, enum left_out_reason whose, struct probe_plan *plan,
		    const char *flaw, const char *advice)
{
	if (!plan->is_warned_of)
		heap_warn_of_flaw(&uprobe->heap, (struct blame){ whose, CAUSE_UNKNOWN },
				  plan->file.path, flaw, advice);
	plan->is_warned_of |= !whose;
}

static int inventory_add(struct file_inventory *inventory, const struct probe_plan *plan)
{
	if (!plan)
		return -ENOMEM;
	if (!inventory->program)
		inventory->program = plan;
	inventory->allocates |= plan->file.found.allocator != NULL;
	return 0;
}

static int take_command_file(void *context, int fd, const char *path)
{
	struct file_inventory *inventory = context;

	return inventory_add(inventory, plan_of_file(&inventory->uprobe->heap.plans, fd, path, 0));
}

/* The kernel would step the file's instruction, and go on in the middle of somebody's jump. */
static int refuse_if_patched(const struct file_inventory *inventory, const struct mapping *mapping)
{
	uint64_t bias;
	const struct probe_plan *plan =
		files_at(inventory->uprobe, inventory->mappings, mapping->start, &bias);

	for (size_t i = 0; plan && i < plan->site_count; i++) {
		const struct probe_site *site = &plan->sites[i];
		uint64_t address = bias + site->code.address;
		uint8_t mapped[ARCH_MAX_CODE], stored[ARCH_MAX_CODE];
		struct instruction first;

		if (process_read(inventory->pid, address, mapped, sizeof(mapped)) &&
		    pread(plan->fd, stored, sizeof(stored),
			  (off_t)(site->offset - (site->entry.address - site->code.address))) > 0 &&
		    inventory->uprobe->arch->decode(mapped, sizeof(mapped), address, &first) &&
		    first.flow != FLOW_TRAP && memcmp(mapped, stored, first.length) != 0)
			return error_set(
				inventory->error, -EBUSY,
				"cannot trace %s: another tool has patched its %s in %s\n"
				"  a probe there would crash it; have that tool detach first",
				process_label(inventory->pid, NULL).text, site->function->name,
				plan->file.path);
	}
	return 0;
}

static int take_mapping(void *context, const struct mapping *mapping, const char *access)
{
	struct file_inventory *inventory = context;
	struct probe_plan *plan = NULL;
	int err;

	if (!strchr(access, 'x') || *mapping->path != '/')
		return 0;
	err = plan_of_address(inventory->uprobe, inventory->mappings, inventory->pid,
			      mapping->start, &plan);
	if (!err && !plan && strstr(basename(mapping->path), ".so")) {
		heap_warn_of_unreadable(&inventory->uprobe->heap,
					(struct blame){ LEFT_OUT_NONE, CAUSE_UNKNOWN },
					mapping->path);
	}
	if (err || !plan)
		return err;
	inventory_add(inventory, plan);
	return refuse_if_patched(inventory, mapping);
}

static int refuse_unless_allocating(const struct file_inventory *inventory, struct error *error)
{
	const struct probe_plan *program = inventory->program;

	if (!program && inventory->pid)
		return error_set(
			error, -ENOEXEC,
			"cannot trace %s: it has mapped no code that we can read\n"
			"  \"perf-prof kmemleak -p %d\" traces what it has from the kernel",
			process_label(inventory->pid, NULL).text, inventory->pid);
	/* Any other command is judged by its mappings, once it runs. */
	if (!program || inventory->allocates ||
	    (!inventory->pid && !allocator_program_flaw(&program->file.found)))
		return 0;
	return allocator_refuse(&program->file.found, program->file.path, error);
}

static int find_in_process(struct uprobe *uprobe, pid_t pid, struct error *error)
{
	struct mappings *mappings = mappings_new(uprobe->heap.dsos, pid);
	struct file_inventory inventory = { uprobe, pid, mappings, error };
	int err = mappings ? mappings_load(mappings) : -ENOMEM;

	if (!err)
		err = maps_file_visit(pid, take_mapping, &inventory);
	mappings_free(mappings);
	if (err && err != -ENOMEM && err != -EBUSY)
		return error_set(error, err, "cannot read the mappings of %s: %s\n  %s",
				 process_label(pid, NULL).text, strerror(-err),
				 uprobe_advice(err, "run as root, or with CAP_SYS_PTRACE"));
	return err ?: refuse_unless_allocating(&inventory, error);
}

/* Says what is in the plans from the index `first` on. */
static void log_plans(struct uprobe *uprobe, size_t first)
{
	for (size_t i = first; i < uprobe->heap.plans.count; i++) {
		struct file_plan *file = uprobe->heap.plans.items[i];

		heap_log_plan(&uprobe->heap, file, uprobe->heap.options.notes);
		if (file->found.flaw)
			warn_of(uprobe, LEFT_OUT_NONE, container_of(file, struct probe_plan, file),
				file->found.flaw, file->found.allocator ? NULL : SYMBOLS_ADVICE);
	}
}

static bool has_return_hazard(const struct id_list *pids)
{
	for (size_t i = 0; i < pids->count; i++) {
		if (uprobe_return_hazard(pids->ids[i]))
			return true;
	}
	return false;
}

int files_find(struct uprobe *uprobe, struct error *error)
{
	const struct id_list *pids = &uprobe->heap.target.pids;
	struct file_inventory command = { uprobe };
	struct id_list children = { 0 };
	int err = uprobe->heap.options.children ? process_tree_descendants(pids, &children) : 0;

	/* A command inherits what we run under. */
	uprobe->plan_options.avoids_return_probes =
		(!pids->count && uprobe_return_hazard(getpid())) || has_return_hazard(pids) ||
		has_return_hazard(&children);
	id_list_release(&children);
	for (size_t i = 0; i < pids->count && !err; i++)
		err = find_in_process(uprobe, pids->ids[i], error);
	if (!pids->count)
		err = command_files_visit(uprobe->heap.options.command[0], take_command_file,
					  &command);
	if (!err && !pids->count)
		err = refuse_unless_allocating(&command, error);
	if (!err)
		log_plans(uprobe, 0);
	return err;
}

int files_add_child(struct heap_source *heap, pid_t pid)
{
	struct uprobe *uprobe = uprobe_of(&heap->source);
	size_t known = uprobe->heap.plans.count;
	char path[PATH_MAX];
	struct error why;
	int err = find_in_process(uprobe, pid, &why);

	log_plans(uprobe, known);
	if (err == -ENOMEM || !err || process_has_ended(pid))
		return err == -ENOMEM ? err : 0;
	process_program(pid, path, sizeof(path));
	heap_warn_about(heap, (struct blame){ heap_note_untraced(heap, pid, path), pid },
			MISSING_PROCESS, "%s", why.text);
	return -EPERM;
}

int files_notice(struct uprobe *uprobe, const struct mappings *mappings, pid_t pid,
		 uint64_t address, bool is_program)
{
	const struct traced_process *process = heap_find_process(&uprobe->heap, pid);
	enum left_out_reason whose = process ? process->left_out : LEFT_OUT_NONE;
	size_t known = uprobe->heap.plans.count;
	struct probe_plan *plan;
	const char *flaw;
	int err = plan_of_address(uprobe, mappings, pid, address, &plan);

	if (process && process->is_muted)
		return err;
	if (!err && !plan && is_program && !uprobe->has_unread_program) {
		uprobe->has_unread_program = true;
		heap_warn(&uprobe->heap, MISSING_PROCESS,
			  "some allocations may not be traced: the program of %s "
			  "was gone before we could read it",
			  process_label(pid, process ? process->program : NULL).text);
	}
	if (err || !plan)
		return err;
	uprobe->hides_frees |= plan->file.found.hides_frees;
	flaw = is_program ? allocator_program_flaw(&plan->file.found) : plan->file.found.flaw;
	if (plan->file.found.dormant_until &&
	    (!uprobe->plan_options.wants_mmap || allocator_may_be_awake(&plan->file.found, pid)))
		flaw = HIDDEN_ALLOCATOR;
	if (flaw)
		warn_of(uprobe, whose, plan, flaw, NULL);
	else if (plan->file.found.allocator && uprobe->heap.plans.count > known)
		warn_of(uprobe, whose, plan,
			"brings an allocator that could be probed only after it began",
			"  launch that program itself, or attach to it with -p once it runs");
	return 0;
}

static int notice_mapping(void *context, const struct mapping *mapping, const char *access)
{
	const struct file_inventory *inventory = context;

	if (!strchr(access, 'x') || *mapping->path != '/')
		return 0;
	return files_notice(inventory->uprobe, inventory->mappings, inventory->pid, mapping->start,
			    false);
}

int files_notice_all(struct uprobe *uprobe, const struct process *process)
{
	struct file_inventory inventory = { uprobe, (pid_t)process->pid, process->mappings };

	/* A process that has gone meanwhile is no failure. */
	return maps_file_visit(inventory.pid, notice_mapping, &inventory) == -ENOMEM ? -ENOMEM : 0;
}

void files_notice_mmap(struct uprobe *uprobe, const struct mappings *mappings, uint64_t caller,
		       uint64_t size)
{
	uint64_t bias;
	struct probe_plan *plan = files_at(uprobe, mappings, caller, &bias);

	if (plan && plan->file.found.dormant_until && size >= plan->file.found.dormant_until)
		warn_of(uprobe, LEFT_OUT_NONE, plan, HIDDEN_ALLOCATOR, SYMBOLS_ADVICE);
}
