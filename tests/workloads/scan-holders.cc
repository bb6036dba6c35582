// SPDX-License-Identifier: GPL-2.0
/*
 * Keeps blocks under every kind of root. Each line of stdin makes it keep more, and is answered
 * with its pid.
 */
#include <map>
#include <memory>
#include <string>
#include <unistd.h>
#include <unordered_map>
#include <vector>

#include "site.h"

constexpr int EACH = 200;

struct link_node {
	link_node *next;
	char payload[40];
};

struct session {
	std::vector<char> buffer;
};

std::unordered_map<std::string, std::shared_ptr<session>> sessions;

struct server_state {
	long requests;
	struct {
		int count;
		link_node *head;
	} backlog;
	std::map<int, void *> uploads;
} state;

/* Its entries point back into it, at a member that comes before the list. */
struct directory {
	long flags, kind;
	link_node *head;
} *volatile users = new directory();

thread_local link_node *per_thread;

static SITE void log_in()
{
	auto &entry = sessions["user " + std::to_string(sessions.size())];

	entry = std::make_shared<session>();
	entry->buffer.resize(300);
}

static inline __attribute__((always_inline)) void push(link_node **head)
{
	*head = new link_node{ *head };
}

static SITE void queue_request()
{
	push(&state.backlog.head);
}

static SITE void enrol()
{
	push(&users->head);
	reinterpret_cast<long *volatile *>(users->head->payload)[0] = &users->kind;
}

static SITE void *upload()
{
	return keep(calloc(1, 100));
}

static SITE void remember_in_thread()
{
	push(&per_thread);
}

static SITE void remember_in_frame(link_node **head)
{
	push(head);
}

static bool await_line()
{
	char byte = 0;

	while (byte != '\n') {
		if (read(STDIN_FILENO, &byte, 1) != 1)
			return false;
	}
	return true;
}

int main()
{
	link_node *local = nullptr;

	while (await_line()) {
		for (int i = 0; i < EACH; i++) {
			log_in();
			queue_request();
			enrol();
			state.uploads[(int)state.uploads.size()] = upload();
			remember_in_thread();
			remember_in_frame(&local);
		}
		dprintf(STDOUT_FILENO, "%d\n", getpid());
	}
	_exit(0);
}
