/* What the files of the preload engine share. All of it belongs to the thread that drains. */
#pragma once

#include "control_page.h"
#include "ring_reader.h"

/* A program that a process has been told to run, and that has not connected. */
struct awaited {
	TAILQ_ENTRY(awaited) link;
	pid_t pid;
	uint64_t since;
	char path[];
};

struct preload {
	struct ring_reader reader;
	char *library_list; /* the command's LD_PRELOAD */
	struct abi_setting setting;
	struct dsos *dsos;
	struct control_page *control_page;

	int listener;
	int *pending; /* connections whose message has not come yet, oldest first */
	size_t pending_count, pending_capacity;
	TAILQ_HEAD(, awaited) awaited;
	struct hashmap connected; /* by pid: connected before its parent reported the spawn */
	struct hashmap inspected; /* by the module of a program: the allocator in it, or "" */
};

/* clients.c */
int clients_listen(struct preload *preload, struct error *error);
int clients_await(struct preload *preload, pid_t pid, const char *path);
/* Notices hellos, execs and exits. Returns whether any process is waiting for us, or -errno. */
int clients_gather(struct preload *preload);
/* Acts on what was gathered, now that the rings have been read. */
int clients_settle(struct preload *preload, const struct sink *sink);
/* Gives up on the programs that have not connected. */
int clients_conclude(struct preload *preload, const struct sink *sink);
void clients_release(struct preload *preload);
