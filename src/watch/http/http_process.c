// SPDX-License-Identifier: GPL-2.0
/* One thread waits for the library's descriptor, the supervisor's channel and the next deadline. */
#include "http_process.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "admission.h"
#include "listener.h"
#include "microhttpd_calls.h"
#include "privileges.h"
#include "routes.h"
#include "util/base.h"
#include "util/clock.h"

/* A request's line and headers must fit into about half of this. */
#define CONNECTION_MEMORY ((size_t)32 * 1024)
#define NICENESS 5
#define PAGE_LIFETIME SECOND
#define MAX_HOST 256
#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_:[]"
#define CONTENT_POLICY "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'"

/* Clients that ask for a page at about the same time share one copy of it. */
struct cached_page {
	struct MHD_Response *response;
	uint64_t version, time;
	char host[MAX_HOST];
};

struct http_server {
	struct microhttpd mhd;
	struct MHD_Daemon *daemon;
	struct board board;
	struct admission admission;
	struct cached_page pages[ROUTES];
};

static struct MHD_Response *with_headers(const struct microhttpd *mhd,
					 struct MHD_Response *response, const char *type)
{
	if (!response)
		return NULL;
	mhd->add_response_header(response, "Content-Type", type);
	mhd->add_response_header(response, "Connection", "close");
	mhd->add_response_header(response, "Allow", "GET, HEAD");
	mhd->add_response_header(response, "Cache-Control", "no-store");
	mhd->add_response_header(response, "X-Content-Type-Options", "nosniff");
	mhd->add_response_header(response, "Content-Security-Policy", CONTENT_POLICY);
	return response;
}

static struct MHD_Response *make_page(const struct http_server *server,
				      const struct http_reply *reply, const char *host)
{
	struct MHD_Response *response = NULL;
	char *text = NULL;
	size_t size = 0;
	FILE *out = open_memstream(&text, &size);
	bool has_failed;

	if (!out)
		return NULL;
	has_failed = reply->page(&server->board, host, out) || ferror(out);
	if (!fclose(out) && !has_failed)
		response =
			server->mhd.create_response_from_buffer(size, text, MHD_RESPMEM_MUST_FREE);
	if (!response)
		free(text);
	return with_headers(&server->mhd, response, reply->type);
}

static enum MHD_Result send_page(struct http_server *server, struct MHD_Connection *connection,
				 const struct http_request *request, const struct http_reply *reply)
{
	struct cached_page *page = &server->pages[route_of(request->path)];
	uint64_t now = clock_now();

	if (!page->response || page->version != server->board.version ||
	    now >= page->time + PAGE_LIFETIME || strcmp(page->host, request->host) != 0) {
		if (page->response)
			server->mhd.destroy_response(page->response);
		*page = (struct cached_page){ make_page(server, reply, request->host),
					      server->board.version, now };
		snprintf(page->host, sizeof(page->host), "%s", request->host);
	}
	if (!page->response)
		return MHD_NO;
	return server->mhd.queue_response(connection, reply->status, page->response);
}

static struct MHD_Response *make_document(const struct microhttpd *mhd,
					  const struct http_reply *reply)
{
	int fd = fcntl(reply->bundle, F_DUPFD_CLOEXEC, 0);
	struct MHD_Response *response;

	if (fd < 0)
		return NULL;
	response = mhd->create_response_from_fd_at_offset64(reply->place.size, fd,
							    reply->place.offset);
	if (!response)
		close(fd);
	return response;
}

static enum MHD_Result send_reply(const struct microhttpd *mhd, struct MHD_Connection *connection,
				  const struct http_reply *reply)
{
	struct MHD_Response *response;
	enum MHD_Result result;

	if (reply->text)
		response = mhd->create_response_from_buffer(
			strlen(reply->text), (void *)reply->text, MHD_RESPMEM_PERSISTENT);
	else
		response = make_document(mhd, reply);
	if (!with_headers(mhd, response, reply->type))
		return MHD_NO;
	result = mhd->queue_response(connection, reply->status, response);
	mhd->destroy_response(response);
	return result;
}

static bool is_host(const char *text)
{
	return text && *text && !text[strspn(text, HOST_CHARACTERS)] && strlen(text) < MAX_HOST;
}

static enum MHD_Result serve(struct http_server *server, struct MHD_Connection *connection,
			     const char *path, int fd)
{
	const struct microhttpd *mhd = &server->mhd;
	const char *host = mhd->lookup_connection_value(connection, MHD_HEADER_KIND, "Host");
	struct endpoint_text own = listener_endpoint(fd);
	struct http_request request = {
		.path = path,
		.host = is_host(host) ? host : own.text,
		.target = mhd->lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "target"),
		.at = mhd->lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "at"),
		.seconds =
			mhd->lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "seconds"),
		.debug = mhd->lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "debug"),
	};
	struct http_reply reply = route_answer(&server->board, &request);

	return reply.page ? send_page(server, connection, &request, &reply) :
			    send_reply(mhd, connection, &reply);
}

/* The library calls this once the headers are in. Since we answer at once, no body is ever read. */
static enum MHD_Result take_request(void *context, struct MHD_Connection *connection,
				    const char *path, const char *method,
				    const char *version UNUSED, const char *body UNUSED,
				    size_t *body_size UNUSED, void **state UNUSED)
{
	static const struct http_reply only_reads = { MHD_HTTP_METHOD_NOT_ALLOWED, PLAIN_TEXT,
						      "Only GET and HEAD are served.\n" };
	static const struct http_reply too_many = { MHD_HTTP_TOO_MANY_REQUESTS, PLAIN_TEXT,
						    "You have made too many requests.\n" };
	struct http_server *server = context;
	const struct microhttpd *mhd = &server->mhd;
	struct admitted *admitted =
		mhd->get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
			->socket_context;
	const struct sockaddr *client =
		mhd->get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)
			->client_addr;

	if (!admitted)
		return MHD_NO;
	admitted->has_asked = true;
	if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
		return send_reply(mhd, connection, &only_reads);
	if (!admission_allows(&server->admission, client, route_of(path), clock_now()))
		return send_reply(mhd, connection, &too_many);
	return serve(server, connection, path, admitted->fd);
}

static void follow_connection(void *context, struct MHD_Connection *connection, void **admitted,
			      enum MHD_ConnectionNotificationCode change)
{
	struct http_server *server = context;
	int fd;

	if (change != MHD_CONNECTION_NOTIFY_STARTED) {
		admission_leave(*admitted);
		return;
	}
	fd = server->mhd.get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)
		     ->connect_fd;
	*admitted = admission_enter(&server->admission, fd, clock_now());
}

static int open_server(struct http_server *server, struct error *error)
{
	int err = microhttpd_load(&server->mhd, error);
	sigset_t end;

	if (err)
		return err;
	/* The supervisor ends us by closing the channel, once the tracers have had their say. */
	sigemptyset(&end);
	sigaddset(&end, SIGTERM);
	sigprocmask(SIG_BLOCK, &end, NULL);
	setpriority(PRIO_PROCESS, 0, MAX(getpriority(PRIO_PROCESS, 0), NICENESS));
	server->daemon = server->mhd.start_daemon(
		MHD_USE_EPOLL, 0, NULL, NULL, take_request, server, MHD_OPTION_LISTEN_SOCKET,
		CHILD_RESOURCE, MHD_OPTION_CONNECTION_LIMIT,
		(unsigned int)ARRAY_SIZE(server->admission.slots),
		MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY, MHD_OPTION_NOTIFY_CONNECTION,
		follow_connection, server, MHD_OPTION_END);
	if (!server->daemon)
		return error_system(error, "libmicrohttpd cannot start: %m");
	return privileges_give_up(error);
}

static int run_server(struct http_server *server)
{
	const struct microhttpd *mhd = &server->mhd;
	struct pollfd fds[] = {
		{ CHILD_CHANNEL, POLLIN },
		{ mhd->get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd,
		  POLLIN },
	};
	int err = 0;

	while (!err) {
		uint64_t now = clock_now();
		uint64_t wait = MIN(admission_expire(&server->admission, now) - now, HOUR);
		MHD_UNSIGNED_LONG_LONG milliseconds;
		struct timespec timeout;

		if (mhd->get_timeout(server->daemon, &milliseconds) == MHD_YES)
			wait = MIN(wait, MIN(milliseconds, HOUR / MILLISECOND) * MILLISECOND);
		timeout = clock_timespec(wait);
		ppoll(fds, ARRAY_SIZE(fds), &timeout, NULL);
		err = fds[0].revents ? board_update(&server->board, CHILD_CHANNEL) : 0;
		if (!err && mhd->run(server->daemon) != MHD_YES)
			err = -EIO;
	}
	return err == -EPIPE ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* The one message that we send is an error, whose text is empty if all is well. */
static int be_http_process(const void *context UNUSED)
{
	struct http_server server = { 0 };
	struct error error = { 0 };
	int err = open_server(&server, &error);

	channel_send(CHILD_CHANNEL, &error, sizeof(error), (int[]){ -1, -1 });
	/* From here on we read from strangers, so the supervisor must not listen to us. */
	shutdown(CHILD_CHANNEL, SHUT_WR);
	return err ? EXIT_FAILURE : run_server(&server);
}

int http_process_start(struct child_process *child, int listener, struct error *error)
{
	int err = child_process_start(child, "watch-http", listener, be_http_process, NULL);
	int none[CHANNEL_FDS];

	if (err)
		return error_set(error, err, "cannot start the HTTP process: %s", strerror(-err));
	poll(&(struct pollfd){ child->channel, POLLIN }, 1, -1);
	if (channel_receive(child->channel, error, sizeof(*error), none))
		error_write(error, false, "the HTTP process has ended as it started");
	if (!error->text[0])
		return 0;
	waitpid(child->pid, NULL, 0);
	child_process_release(child);
	return -ECHILD;
}
