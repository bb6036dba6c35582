/* SPDX-License-Identifier: GPL-2.0 */
/* What the files of the preload engine share. All of it belongs to the thread that drains. */
#pragma once

#include "preload_source.h"
#include "sources/rings/ring_reader.h"

/* A program that a process has been told to run, and that has not connected. */
struct awaited {
	TAILQ_ENTRY(awaited) link;
	pid_t pid;
	uint64_t since;
	const char *reason; /* why it will not connect; or NULL */
	char path[];
};

struct preload {
	struct ring_reader reader;
	char *library_list; /* the command's LD_PRELOAD */
	struct abi_setting setting;

	uint64_t command_ended; /* when we learnt that the command had ended; or 0 */
	bool has_descendants; /* some were left at the last look since then */

	int listener;
	int *pending; /* connections whose message has not come yet, oldest first */
	size_t pending_count, pending_capacity;
	TAILQ_HEAD(, awaited) awaited;
	struct hashmap connected; /* the pids that connected before their spawn was reported */
	struct hashmap inspected; /* by the module of a program: the allocator in it, or "" */
};

/* clients.c */
int clients_listen(struct preload *preload, struct error *error);
/* Notices hellos, execs and exits. Returns whether any process is waiting for us, or -errno. */
int clients_gather(struct preload *preload);
/* Acts on what was gathered, now that the rings have been read. */
int clients_serve(struct preload *preload, const struct sink *sink);
void clients_release(struct preload *preload);

/* descendants.c */
int descendants_await(struct preload *preload, pid_t pid, const char *path, const char *reason);
int descendants_note_hello(struct preload *preload, pid_t pid, const struct abi_message *hello);
int descendants_note_exec(struct preload *preload, pid_t pid, const struct abi_message *message);
/* Ends a client, by an exit or by an exec. */
int descendants_end_client(struct preload *preload, struct client *client, const struct sink *sink);
/* Tells whether to go on waiting for descendants, once the command has exited. */
bool descendants_linger(struct preload *preload);
/* Reports the programs that have not connected, and those that outlive the command. */
int descendants_conclude(struct preload *preload, const struct sink *sink);
void descendants_warn(struct preload *preload, const char *path, const char *why);
