// SPDX-License-Identifier: GPL-2.0
/*
 * Follows processes: accepts their connections, and notices their execs and exits.
 *
 * Messages are received before the rings are read, and acted on afterwards. So all a client wrote
 * is delivered before its end, and its end before anything from the program that replaces it.
 */
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "allocators/allocator_api.h"
#include "elf/elf_file.h"
#include "preflight.h"
#include "preload_internal.h"
#include "proc/proc.h"
#include "util/array.h"
#include "util/base.h"

/* Anyone can connect, and send nothing. Beyond this many, the oldest connections are closed. */
#define MAX_PENDING 512

int clients_listen(struct preload *preload, struct error *error)
{
	static const char prefix[] = "perf-prof-";
	unsigned char random[sizeof(preload->setting) / 2];
	struct sockaddr_un address = { AF_UNIX };

	if (getrandom(random, sizeof(random), 0) != sizeof(random))
		return error_system(error, "cannot get random bytes: %m");
	memcpy(&preload->setting, build_id_of(random, sizeof(random)).hex, 2 * sizeof(random));
	memcpy(preload->setting.socket, prefix, sizeof(prefix) - 1);
	memcpy(address.sun_path + 1, preload->setting.socket, sizeof(preload->setting.socket));
	preload->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (preload->listener < 0 ||
	    bind(preload->listener, (struct sockaddr *)&address,
		 offsetof(struct sockaddr_un, sun_path) + 1 + sizeof(preload->setting.socket)) ||
	    listen(preload->listener, SOMAXCONN) ||
	    ring_reader_watch(&preload->reader, preload->listener))
		return error_system(error, "cannot open a socket for the command to call: %m");
	return 0;
}

static int inspect_program(struct preload *preload, struct client *client, uint64_t entry)
{
	struct mapped_code program;
	const char *allocator;

	if (!mappings_code(client->mappings, entry, &program))
		return 0;
	allocator = hashmap_get(&preload->inspected, (uintptr_t)program.module);
	if (!allocator) {
		allocator = preflight_linked_allocator(program.fd) ?: "";
		if (hashmap_put(&preload->inspected, (uintptr_t)program.module, (void *)allocator))
			return -ENOMEM;
	}
	if (*allocator) {
		client->has_allocator = true;
		client->allocator_mapping = heap_first_mapping(allocator);
	}
	return 0;
}

static void check_allocator(struct preload *preload, struct client *client)
{
	if (!client->has_allocator ||
	    atomic_load(&client->area->largest_mapping) < client->allocator_mapping)
		return;
	client->has_allocator = false;
	heap_warn_about(
		&preload->reader.heap, blame_on(&client->traced), MISSING_ALLOCATOR,
		"%s has an allocator linked in, whose blocks a preloaded library cannot see\n%s",
		client->traced.program, PRELOAD_WAY_OUT);
}

/* Takes the connection. A process that we cannot set up is disconnected, and runs untraced. */
static int accept_client(struct preload *preload, int connection, pid_t pid,
			 const struct abi_message *hello)
{
	struct client *client, *parent = NULL;
	int err;

	/*
	 * A process whose /proc entry we cannot read still has the mappings that it was forked
	 * with.
	 */
	CLIENT_FOREACH(each, &preload->reader) {
		if (each->traced.serial == (uint32_t)hello->other)
			parent = each;
	}
	err = client_add(&preload->reader, sizeof(*client), pid, parent, &client);
	if (err) {
		char path[PATH_MAX];

		process_program(pid, path, sizeof(path));
		descendants_warn(preload, path, strerror(-err));
		close(connection);
		return 0;
	}
	client->connection = connection;
	if (client->pidfd >= 0)
		ring_reader_watch(&preload->reader, client->pidfd);
	CLIENT_FOREACH(old, &preload->reader) {
		if (old == client || old->traced.pid != pid)
			continue;
		/* If the old client has exited, its pid has merely been reused. */
		old->replaced |= !hello->other && !client_has_exited(old);
		old->exited = true;
	}
	return inspect_program(preload, client, hello->entry);
}

/* Takes the connection, unless the result is -EAGAIN. */
static int receive_message(struct preload *preload, int connection)
{
	struct abi_message message;
	struct ucred peer;
	socklen_t size = sizeof(peer);
	ssize_t length = recv(connection, &message, sizeof(message), MSG_DONTWAIT);
	int err = 0;

	if (length < 0 && errno == EAGAIN)
		return -EAGAIN;
	if (length == sizeof(message) && message.version == ABI_VERSION &&
	    !memcmp(message.client_token, preload->setting.client_token,
		    sizeof(message.client_token)) &&
	    !getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) && peer.pid > 0) {
		message.path[sizeof(message.path) - 1] = '\0';
		if (message.topic == ABI_HELLO) {
			err = accept_client(preload, connection, peer.pid, &message);
			return err ? err : descendants_note_hello(preload, peer.pid, &message);
		}
		err = descendants_note_exec(preload, peer.pid, &message);
	}
	close(connection);
	return err;
}

static int accept_connections(struct preload *preload)
{
	for (int i = 0; i < MAX_PENDING / 2; i++) {
		int connection;

		if (ARRAY_RESERVE(preload->pending, preload->pending_capacity,
				  preload->pending_count + 1))
			return -ENOMEM;
		connection = accept4(preload->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
		if (connection < 0)
			return errno == EMFILE || errno == ENFILE ? error_from_errno() : 0;
		preload->pending[preload->pending_count++] = connection;
	}
	return 0;
}

/* A sender finishes one message before it connects for the next, so this keeps their order. */
static int receive_messages(struct preload *preload)
{
	int err = accept_connections(preload);
	size_t kept = 0;

	for (size_t i = 0; i < preload->pending_count; i++) {
		int connection = preload->pending[i], result = receive_message(preload, connection);

		if (result != -EAGAIN) {
			err = err ? err : result;
		} else if (preload->pending_count - i > MAX_PENDING) {
			close(connection);
		} else {
			ring_reader_watch(&preload->reader, connection);
			preload->pending[kept++] = connection;
		}
	}
	preload->pending_count = kept;
	return err;
}

int clients_gather(struct preload *preload)
{
	struct epoll_event ready;
	bool urgent = false, readable;
	int err;

	eventfd_read(preload->reader.control_page.event_fd, &(eventfd_t){ 0 });
	readable = epoll_wait(preload->reader.heap.source.fd, &ready, 1, 0) > 0;
	/* Exits come first, so that a process's last messages are received with its exit. */
	CLIENT_FOREACH(client, &preload->reader)
		client->exited = (readable || client->pidfd < 0) && client_has_exited(client);
	err = receive_messages(preload);
	CLIENT_FOREACH(client, &preload->reader)
		urgent |= client_is_waiting(client) || client->exited;
	return err ? err : urgent;
}

static void answer(struct preload *preload, struct client *client)
{
	int fds[] = { control_page_lend(&preload->reader.control_page), client->area_fd };
	union {
		struct cmsghdr header;
		char space[CMSG_SPACE(sizeof(fds))];
	} rights = { { CMSG_LEN(sizeof(fds)), SOL_SOCKET, SCM_RIGHTS } };
	struct msghdr message = {
		.msg_iov = &(struct iovec){ preload->setting.server_token,
					    sizeof(preload->setting.server_token) },
		.msg_iovlen = 1,
		.msg_control = &rights,
		.msg_controllen = sizeof(rights),
	};

	memcpy(CMSG_DATA(&rights.header), fds, sizeof(fds));
	sendmsg(client->connection, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
	close(fds[0]);
	close(client->connection);
	close(client->area_fd);
	client->connection = client->area_fd = -1;
}

int clients_serve(struct preload *preload, const struct sink *sink)
{
	int err = 0;

	for (struct client *client = heap_first_process(&preload->reader.heap), *next;
	     client && !err; client = next) {
		next = heap_next_process(client);
		check_allocator(preload, client);
		if (client->exited)
			err = descendants_end_client(preload, client, sink);
		else if (client->connection >= 0)
			answer(preload, client);
		else
			err = client_serve(client);
	}
	return err;
}

void clients_release(struct preload *preload)
{
	struct awaited *awaited, *later;

	close_if_open(preload->listener);
	preload->listener = -1;
	while (preload->pending_count)
		close(preload->pending[--preload->pending_count]);
	for (struct client *client; (client = heap_first_process(&preload->reader.heap));)
		client_free(&preload->reader, client);
	TAILQ_FOREACH_SAFE(awaited, &preload->awaited, link, later)
		free(awaited);
	TAILQ_INIT(&preload->awaited);
}
