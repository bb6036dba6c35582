/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The tracer's end of the agent's rings, however the agent got into the process. An engine embeds
 * a reader, and adds and ends its clients. All of it belongs to the thread that drains.
 */
#pragma once

#include "abi/preload_abi.h"
#include "control_page.h"
#include "sources/heap/heap_source.h"
#include "util/merge.h"

/*
 * For each ring, the agent keeps its recent walks in at most this much of the process's own memory.
 */
#define RING_PRIVATE_SIZE (ABI_STACK_SLOTS * UINT64_C(576))

/* A traced process, with the memory that it shares with us. */
struct client {
	struct traced_process traced;
	int pidfd; /* or -1 where the kernel has none to give */
	struct abi_area *area;
	struct mappings *mappings;
	int64_t clock_offset; /* the offset of its time namespace */
	uint32_t rings_ready, rings_allowed; /* our copies, since the area can be overwritten */
	uint32_t tails[ABI_RINGS]; /* our copies, since the area can be overwritten */
	const struct stack **stack_slots[ABI_RINGS]; /* each is made at its first use */
	uint64_t stack_epoch;
	uint32_t asked, served;
	uint32_t lost_allocations, lost_frees;
	uint32_t blind_spots; /* the blind spots that have been reported */
	uint64_t rss, polled_rss;
	int64_t block_counts[SIZE_CLASSES]; /* as they have been delivered */
	bool is_charged_to_us; /* we touch its shared memory before it does */
	bool told_of_exit; /* EVENT_EXITING has been delivered for its present wait */
	bool damaged, damage_reported;
	char *arguments; /* until they have been delivered; or NULL */
	/*
	 * The preload engine sets these if the program has an allocator linked in. That is in use
	 * once the program maps this much.
	 */
	bool has_allocator;
	uint64_t allocator_mapping;

	/*
	 * A client that has exited, or been replaced by an exec, stays until the end of the drain.
	 */
	bool exited, replaced;
	int connection, area_fd; /* until the process has been given its area; then -1 */
};

struct ring_reader {
	struct heap_source heap;
	struct control_page control_page; /* It stays zeroed until ring_reader_listen(). */
	uint32_t serials;
	_Atomic uint32_t *progress; /* is counted up during a long drain; or NULL */
	/*
	 * A process in our own cgroup may have this many rings. It is 0 until the first is added.
	 */
	uint32_t rings_beside_us;
	const struct live_view *live; /* or NULL */
	uint64_t drained; /* events have been delivered up to here */
	uint64_t rss, rss_time;
	uint64_t last_record; /* when a drain last found any */
	uint64_t counts_time; /* when block counts were last delivered */

	struct merge merge;
	struct cursor *cursors;
	size_t cursor_capacity;
	struct frame *labels[UINT8_MAX + 1]; /* by row of the allocator table */
};

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define CLIENT_FOREACH(item, reader) PROCESS_FOREACH(struct client, item, &(reader)->heap)

/* ring_reader.c */

/* Sets up a zeroed reader, and the period of its source. */
int ring_reader_init(struct ring_reader *reader);
/* Opens the control page, and the epoll set that is the source's descriptor. */
int ring_reader_listen(struct ring_reader *reader, struct error *error);
/* Has a drain follow at once when this descriptor is readable. */
int ring_reader_watch(const struct ring_reader *reader, int fd);
void ring_reader_start(struct ring_reader *reader, const struct live_view *live);
/* Frees the engine's whole struct, with the clients that are left. */
void ring_reader_free(struct ring_reader *reader);
/* Returns the flags for the control page. */
uint32_t ring_reader_flags(const struct ring_reader *reader);
/* Moves `drained` on. If `patient`, it stops short of a free that is in flight. */
int ring_reader_drain(struct ring_reader *reader, bool patient, const struct sink *sink);
int ring_reader_set_rss(struct ring_reader *reader, struct client *client, uint64_t bytes,
			uint64_t time, const struct sink *sink);

/* ring_memory.c */

/* Sets up a new client's area. */
void client_budget_rings(struct ring_reader *reader, struct client *client);
/* Makes another ring ready, if the process has asked for one. */
void client_add_wanted_ring(struct client *client);

/* ring_client.c */

/*
 * Adds a client whose record has `size` bytes, and loads its mappings. They start as those of
 * `parent`, if there is one.
 */
int client_add(struct ring_reader *reader, size_t size, pid_t pid, const struct client *parent,
	       struct client **result);
/* Has the agent send each stack in full again. */
void client_renew_stacks(struct client *client);
bool client_has_exited(const struct client *client);
/*
 * Tells whether the process waits in connection_sync(). Call it before a drain, and client_serve()
 * after that.
 */
bool client_is_waiting(struct client *client);
int client_serve(struct client *client);
/* These two are operations of the source. */
int clients_list_stacks(struct source *source, struct hashmap *in_use);
int clients_release_files(struct source *source, uint64_t now, struct file_chores **chores);
/* Delivers the client's end, after a drain, and frees the client. */
int client_end(struct ring_reader *reader, struct client *client, bool by_exec,
	       const struct sink *sink);
void client_free(struct ring_reader *reader, struct client *client);
/* Every drain calls this: it delivers the arguments, and warns of the agent's blind spots. */
int client_report(struct ring_reader *reader, struct client *client, const struct sink *sink);
