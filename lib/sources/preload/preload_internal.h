/* What the files of the preload engine share. All of it belongs to the thread that drains. */
#pragma once

#include <bsd/sys/queue.h>

#include "control_page.h"
#include "preload_abi.h"
#include "preload_source.h"
#include "symbols/mappings.h"
#include "util/hashmap.h"
#include "util/merge.h"

/* One program in one process: from a fork or an exec, to an exec or an exit. */
struct client {
	TAILQ_ENTRY(client) link;
	uint32_t serial;
	pid_t pid;
	int pidfd; /* or -1 where the kernel has none to give */
	struct abi_area *area;
	struct mappings *mappings;
	int64_t clock_offset; /* of its time namespace */
	uint32_t tails[ABI_RINGS]; /* ours, since those in the area can be overwritten */
	uint32_t asked, served;
	uint32_t lost_allocations, lost_frees;
	uint64_t rss, polled_rss;
	bool damaged;

	/* Until the end of this drain. */
	bool exited, replaced;
	int connection, area_fd; /* of a hello that awaits its answer; or -1 */
};

/* A program that a process has been told to run, and that has not connected. */
struct awaited {
	TAILQ_ENTRY(awaited) link;
	pid_t pid;
	uint64_t since;
	char path[];
};

struct cursor;

struct preload {
	struct source source;
	struct preload_options options;
	char *library_list; /* the command's LD_PRELOAD */
	struct abi_setting setting;
	struct dsos *dsos;
	struct control_page *control_page;

	int listener;
	int *pending; /* connections whose message has not come yet, oldest first */
	size_t pending_count, pending_capacity;
	TAILQ_HEAD(, client) clients;
	TAILQ_HEAD(, awaited) awaited;
	struct hashmap connected; /* by pid: connected before its parent reported the spawn */
	struct hashmap inspected; /* the modules of programs */
	struct hashmap warned; /* by the hash of a path, or the serial of a damaged client */
	uint32_t serials;

	struct merge merge;
	struct cursor *cursors;
	size_t cursor_capacity;
	struct frame *labels[ABI_FUNCTIONS];
	uint64_t drained; /* the time up to which events have been delivered */
	uint64_t rss, rss_time;
};

/* clients.c */
int clients_listen(struct preload *preload, struct error *error);
int clients_await(struct preload *preload, pid_t pid, const char *path);
/* Notices hellos, execs and exits. Returns whether any process is waiting for us, or -errno. */
int clients_gather(struct preload *preload);
/* Acts on what was gathered, now that the rings have been read up to `time`. */
int clients_settle(struct preload *preload, uint64_t time, const struct sink *sink);
/* Gives up on the programs that have not connected. */
int clients_conclude(struct preload *preload, uint64_t time, const struct sink *sink);
void clients_release(struct preload *preload);

/* ring_reader.c */
int rings_open(struct preload *preload);
void rings_close(struct preload *preload);
/* Moves preload->drained on. If `patient`, it stops short of a free that is in flight. */
int rings_drain(struct preload *preload, bool patient, const struct sink *sink);
int rings_report_rss(struct preload *preload, struct client *client, uint64_t bytes, uint64_t time,
		     const struct sink *sink);
