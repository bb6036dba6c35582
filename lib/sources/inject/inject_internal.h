/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the files of the inject engine share. All of it belongs to the thread that drains.
 *
 * We are a process's ptracer only for the milliseconds in which we change it, and each of those
 * changes leaves it able to run on. The rest of the time, it asks for us through the control page.
 */
#pragma once

#include "abi/inject_abi.h"
#include "code/entry_patch.h"
#include "inject_source.h"
#include "proc/maps_file.h"
#include "ptrace/freezer.h"
#include "ptrace/inject_call.h"
#include "ptrace/resume_points.h"
#include "sources/rings/ring_reader.h"
#include "util/clock.h"
#include "util/id_map.h"
#include "util/range.h"

#define INJECT_ADVICE "  --engine uprobe leaves that work to the kernel, and takes root"
#define STRAY_WARNING "a new process or program is not traced: it could not wait for us"

/* We wait this long for a moment at which a process can be stopped unnoticed. */
#define ATTACH_PATIENCE (5 * SECOND)
#define DETACH_PATIENCE (10 * SECOND)
#define GUARDIAN_PATIENCE SECOND
/* Once the targets have ended, we wait this long for children that they have just forked. */
#define LAST_FORKS_TIME SECOND
/* During the run the wait is short, since nobody reads the rings meanwhile. */
#define RUNNING_PATIENCE SECOND

/*
 * Every build finds the thunks of every other by these constants. In each, the name of the agent's
 * file starts with AGENT_NAME, and the file has zeros from IMAGE_ZEROS on, for thunks and
 * variables.
 */
#define AGENT_NAME ABI_MEMORY_NAME "-agent-"
#define IMAGE_ZEROS (1 << 20)
#define THUNKS_IN_BLOCK 256
#define THUNK_BLOCK_SIZE (THUNKS_IN_BLOCK * sizeof(struct inject_thunk))

/* Addresses count from the agent's base. */
struct agent_image {
	int fd;
	char name[64]; /* the name of its mappings, which differs between builds */
	uint64_t data, bss, size;
	uint64_t unwind_index;
	uint64_t header_at;
	struct inject_agent header;
	bool is_charged_to_us; /* we have touched the zeros that targets copy */
};

struct patch_site {
	enum inject_role role;
	const struct heap_function *function; /* NULL unless it is the allocator's */
	const char *name;
	uint64_t address; /* the function's address in the file */
	const char *obstacle; /* why it cannot be patched, as in "its entry ..."; or NULL */
	struct entry_patch patch;
	const struct patch_site *nothrow;
	/* This is the address in the file of the malloc_usable_size() for its blocks, or 0. */
	uint64_t usable_size;
};

/* A plan has all that we need to know of a file of code. Addresses are the file's own. */
struct patch_plan {
	struct file_plan file;
	struct patch_site *sites;
	size_t site_count, site_capacity;
	uint64_t unwind_index, eh_frame, eh_frame_size;
	uint64_t clock_gettime; /* the function's address, if this file is the vdso */
	uint64_t padding; /* unused room for the stub, after the code; or 0 */
	uint8_t padding_bytes[REMOTE_STUB_SIZE];
};

struct code_mapping {
	uint64_t start, end, bias;
	struct patch_plan *plan;
	bool is_shared;
};

struct address_list {
	uint64_t *items;
	size_t count, capacity;
};

/* The mappings of a process at one moment. */
struct process_layout {
	pid_t tid; /* a live thread */
	/* This has every mapping. One is stretched over a block that is planned next to it. */
	struct range_list mapped;
	/* This has the mappings that are not ours and the planned blocks, in no order. */
	struct range_list taken;
	uint64_t stack_end; /* where the first thread's stack ends; or 0 */
	struct code_mapping *files;
	size_t file_count, file_capacity;
	struct address_list blocks; /* this build's blocks of thunks */
	const struct patch_plan *program; /* or NULL */
	char *unreadable; /* the path of a library that we cannot open; or NULL */
	uint64_t agent; /* the base of this build's agent; or 0 */
	bool has_tables; /* some of that agent's rings and tables are mapped */
	bool has_any_agent; /* the agent of some build is mapped */
	struct address_list blocks_of_any_build;
	struct address_list other_controls; /* the control pages of other runs */
	bool is_ours; /* it maps this run's control page */
};

/* A site that is to be patched, and its thunk. */
struct pending_patch {
	const struct code_mapping *file;
	const struct patch_site *site;
	uint64_t thunk;
	bool is_patched; /* this run, or one that was killed, has patched it already */
};

/* We can do without these calls. Each is true if no seccomp filter of the process forbids it. */
struct allowed_calls {
	bool prctl, copy, page_query, sendmsg;
};

/* One visit to a frozen process. */
struct injection {
	struct inject *inject;
	pid_t pid;
	int memory;
	struct process_layout layout;
	struct resume_points points;
	struct pending_patch *patches;
	size_t patch_count, patch_capacity;
	struct allowed_calls allowed;
	size_t mapped_blocks; /* the layout's blocks from this index on are only planned */
	pid_t requester; /* a thread that waits in the agent for this visit to end; or 0 */
	struct error why; /* why it has failed, as in "cannot trace process 7: ..." */
};

/* An entry whose patch is passed by while another tool has a uprobe on it. */
struct passable_entry {
	uint64_t address;
	const char *name;
};

struct injected_process {
	struct client client;
	int memory; /* /proc/PID/mem, which reads as empty after an exec */
	uint64_t agent;
	const struct patch_plan *program;
	bool hides_frees, is_uncertain; /* the second is set once that has been delivered */
	bool is_disarmed; /* its agent records nothing, and will not start again by itself */
	struct passable_entry *passable;
	size_t passable_count, passable_capacity;
	int64_t unseen_filters; /* what unseen_filters() said when we attached */
	uint64_t child_faults; /* the page faults of its reaped children, at the latest look */
	struct inject_modules *modules; /* the last table that we gave it, cut to size; or NULL */
};

struct guardian {
	pid_t pid; /* or 0 */
	int pipe;
};

struct detachment {
	uint64_t patience; /* how long to wait for a moment at which it can be stopped */
	bool keeps_tables; /* only the patches go */
	pid_t requester; /* as in struct injection */
	const struct remote_place *stub; /* where a killed run may have left one; or NULL */
};

struct inject {
	struct ring_reader reader;
	struct agent_image image;
	struct inject_control *control;
	uint64_t control_inode;
	struct freezer *freezer;
	struct guardian guardian;
	struct id_list entered; /* the processes that we have begun to change, and that may live */
	/* These processes are known to us, and their parents have not reaped them yet. */
	struct id_list unreaped;
	bool has_reaped; /* the latest check found one of those gone */
	uint32_t strays; /* those that have been warned of */

	struct id_map target_programs; /* the interned paths of what the targets have run */
	uint64_t targets_ended; /* since when we wait for their last forks; or 0 */

	uint64_t attached; /* when we last attached to a process */
	uint64_t checked; /* when the agents were last checked */
	uint64_t tree_checked; /* when the target's descendants were last looked through */
	bool is_dozing; /* as in the control page */
	bool is_starting; /* the first attach is under way, so notes say what it finds */
};

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define INJECTED_FOREACH(item, inject) \
	PROCESS_FOREACH(struct injected_process, item, &(inject)->reader.heap)

static inline struct inject *inject_of(struct source *source)
{
	return container_of(source, struct inject, reader.heap.source);
}

/* agent_image.c */
int image_open(struct agent_image *image, struct error *error);
/* Writes the agent's initial variables into a process. */
int image_write_data(int memory, uint64_t base);
/* Has the zeros that a process will copy charged to us, and not to it. */
void image_touch_zeros(struct agent_image *image);
/* Returns where the rings and the tables start, from the agent's base. They end with the image. */
uint64_t image_tables_start(const struct agent_image *image);

/*
 * These give the address in a process of a member of struct inject_agent, or of struct
 * inject_shared.
 */
#define AGENT_FIELD(inject, base, member) \
	((base) + (inject)->image.header_at + offsetof(struct inject_agent, member))
#define SHARED_FIELD(inject, base, member) \
	((base) + (inject)->image.header.shared + offsetof(struct inject_shared, member))

/* Sets a member of struct inject_agent in the process that is being visited. */
#define AGENT_SET(injection, member, value)                                               \
	remote_write((injection)->memory,                                                 \
		     AGENT_FIELD((injection)->inject, (injection)->layout.agent, member), \
		     &(uint64_t){ value }, sizeof((injection)->inject->image.header.member))

/* patch_plan.c. The context of its cache is the struct engine_options. */
extern const struct plan_type patch_plan_type;

/* process_layout.c */
/* With no `mappings`, this leaves the files out. Release the layout whatever the result. */
int layout_read(struct inject *inject, pid_t pid, struct mappings *mappings,
		struct process_layout *layout);
void layout_release(struct process_layout *layout);
bool layout_is_ours(struct inject *inject, pid_t pid);
uint64_t layout_mapping_end(const void *context, uint64_t address);
/* Adds a block in unused room that a jump from the file can reach. Fails with -ENOSPC. */
int layout_plan_block(struct process_layout *layout, const struct code_mapping *file);
/*
 * Returns an address for the agent, far from all that the process has mapped or is likely to map.
 */
uint64_t layout_find_island(const struct process_layout *layout);
/* Tells whether the range has nothing but mappings of ours. */
bool layout_is_left_to_us(const struct process_layout *layout, uint64_t start, uint64_t end);
bool layout_reaches(const struct code_mapping *file, uint64_t block);
/* Gives the agent its table of modules. */
int layout_publish(const struct inject *inject, const struct process_layout *layout,
		   struct injected_process *process);

/* command_check.c */
int command_check(struct heap_source *heap, const char *command, struct error *error);

/* hazards.c */
/* Fails unless every thread may make our system calls, and bear our patches. Sets `allowed`. */
int hazards_check(struct injection *injection);
/* Fails if the agent would use up much of what the process's limits leave it. Only reads. */
int hazards_check_limits(struct injection *injection);
/* Returns how many of the first thread's seccomp filters the agent has not seen being set. */
int64_t unseen_filters(const struct inject *inject, pid_t pid, int memory, uint64_t agent);
/* Returns why an exec would go differently if we followed it, as in "it ..."; or NULL. */
const char *hazard_of_exec(pid_t tid, int folder, const char *path);

/* entry_patcher.c */
/* Lists the sites, checks them against the file, and finds room for their thunks. Only reads. */
int patches_prepare(struct injection *injection);
bool patches_are_complete(const struct injection *injection);
int patches_apply(struct injection *injection);
/* Both need patches_prepare(). The second names an entry that has a uprobe, or returns NULL. */
int patches_list_passable(const struct injection *injection, struct injected_process *process);
const char *patches_find_passed(const struct injected_process *process);

/* patch_removal.c */
/* Both return how many entries are or were patched, or -errno. */
int patches_count(const struct injection *injection);
int patches_remove(const struct injection *injection);

/* injection.c. `why` is as in "cannot trace process 7: ...". */
/* Starts to trace a process. With `is_frozen`, the caller has frozen it, and thaws it. */
int injection_attach(struct inject *inject, pid_t pid, bool is_frozen, struct error *why);
/* Catches up with a process's libraries. Fails with -EINPROGRESS while a scan has it frozen. */
int injection_review(struct inject *inject, struct injected_process *process, struct error *why);
/* Releases what the record of a process has besides its client. */
void injection_forget(struct injected_process *process);

/* detach.c */
/* Fails only if patches stay; with -EEXIST if they are those of a run that is alive. */
int injection_detach(struct inject *inject, pid_t pid, const struct detachment *how,
		     struct error *why);
/* Does the same for these processes and their descendants. Returns how many keep their patches. */
int injection_detach_all(struct inject *inject, const struct id_list *pids,
			 const struct detachment *how, const struct log *complaints);
/*
 * Tells whether a thread may be about to use the rings or the tables. It needs visit_find_points().
 */
bool agent_is_in_use(const struct injection *injection);

/* guardian.c */
int guardian_start(struct inject *inject, struct error *error);
/* Call this before each change to a process. */
void guardian_tell(const struct guardian *guardian, const struct remote_place *place);
/* With `has_work`, the guardian goes on trying to remove the patches after we have gone. */
void guardian_end(struct guardian *guardian, bool has_work);
bool guardian_is(pid_t pid);

/* process_visit.c */
int visit_freeze(struct injection *injection, uint64_t patience);
void visit_thaw(const struct injection *injection);
/* Reads the layout anew: the process may have changed, or called exec, while it was not frozen. */
int visit_look(struct injection *injection, struct mappings *mappings);
int visit_find_points(struct injection *injection);
bool visit_has_point_in(const struct injection *injection, uint64_t start, uint64_t size);
bool visit_reads_true(const struct injection *injection, uint64_t address);
/* Fails with -EEXIST if a run that is alive has its agent there. */
int visit_check_other_tracer(struct injection *injection);
/* Releases the visit, and returns `err`, which `why` then explains. */
int visit_finish(struct injection *injection, int err, struct error *why);
/* Call this before and after we hold a process, to keep that short. */
void set_holding(const struct inject *inject, bool is_holding);
bool is_held_by_scan(pid_t pid);
/*
 * Tells whether the process runs its destructors under the scan's ptrace, and so must not be kept
 * waiting.
 */
bool is_followed_by_scan(pid_t pid);

/* agent_mapping.c */
/* Maps the planned blocks; and with `area_fd`, the rings and whatever else of the agent is due. */
int agent_map(struct injection *injection, int area_fd);
int agent_unmap_tables(struct injection *injection);
bool agent_is_installed(const struct injection *injection);

/* untraced_children.c */
/* Attaches to the children that exist already, with --children; and warns of any that are left. */
int children_attach(struct inject *inject);
/* Warns of children that have come from a fork and an exec of which no hook has told us. */
int children_check(struct inject *inject);
/* Warns if a process has reaped a child that came and went between two of those checks. */
void children_check_reaped(struct inject *inject);

/* later_targets.c */
/*
 * Sets `finished` in the source once no target is left, and no process has taken over from one.
 * Keeps its `blind_since` too.
 */
int targets_check(struct inject *inject);

/* exec_requests.c */
/* Serves the posted requests. Returns whether there were any, or -ENOMEM. */
int requests_serve(struct inject *inject);
/* Injects into the program that the freezer is following a thread to. */
int exec_follow(struct inject *inject, pid_t pid, const _Atomic uint32_t *state);
/* Warns, unless the process has gone. Returns `failure` if that ends the run, and else 0. */
int warn_untraced(struct inject *inject, pid_t pid, int failure, const struct error *why);

/* Returns the thunk that the bytes of a patch at `address` lead into. */
static inline uint64_t thunk_led_to(uint64_t address, const uint8_t bytes[PATCH_SIZE])
{
	return entry_patch_target(address, bytes) & -(uint64_t)sizeof(struct inject_thunk);
}

static inline void note_progress(const struct inject *inject)
{
	if (inject->control)
		atomic_fetch_add(&inject->control->progress, 1);
}
