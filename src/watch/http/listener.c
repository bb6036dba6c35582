// SPDX-License-Identifier: GPL-2.0
/* No name is looked up, since a service must start while DNS is down. */
#include "listener.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#include "util/base.h"
#include "util/units.h"

#define BACKLOG 512

union endpoint {
	struct sockaddr any;
	struct sockaddr_in four;
	struct sockaddr_in6 six;
};

static bool parse_endpoint(const char *text, union endpoint *endpoint)
{
	const char *colon = strrchr(text, ':');
	bool has_brackets = colon && *text == '[' && colon[-1] == ']';
	char host[INET6_ADDRSTRLEN + 1];
	uint64_t port;

	if (!colon || units_parse_number(colon + 1, &port) || port > UINT16_MAX)
		return false;
	snprintf(host, sizeof(host), "%.*s", (int)(colon - text) - 2 * has_brackets,
		 text + has_brackets);
	if (has_brackets) {
		endpoint->six = (struct sockaddr_in6){ AF_INET6, htons((uint16_t)port) };
		return inet_pton(AF_INET6, host, &endpoint->six.sin6_addr) == 1;
	}
	endpoint->four = (struct sockaddr_in){ AF_INET, htons((uint16_t)port) };
	return inet_pton(AF_INET, strcmp(host, "localhost") ? host : "127.0.0.1",
			 &endpoint->four.sin_addr) == 1;
}

int listener_open(const char *address, struct error *error)
{
	union endpoint endpoint = { 0 };
	const int yes = 1;
	int fd, err;

	if (!parse_endpoint(address, &endpoint))
		return error_usage(
			error,
			"--listen takes an IP address and a port, not \"%s\"\n"
			"  as in 127.0.0.1:9470 or [::1]:9470; 0.0.0.0:9470 serves every network",
			address);
	fd = socket(endpoint.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd >= 0 && !setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes)) &&
	    !bind(fd, &endpoint.any, sizeof(endpoint)) && !listen(fd, BACKLOG))
		return fd;
	err = error_system(
		error, "cannot listen on %s: %m\n  give --listen another address or port", address);
	close_if_open(fd);
	return err;
}

struct endpoint_text listener_endpoint(int socket_fd)
{
	struct endpoint_text result;
	union endpoint endpoint = { 0 };
	char host[INET6_ADDRSTRLEN] = "";

	getsockname(socket_fd, &endpoint.any, &(socklen_t){ sizeof(endpoint) });
	if (endpoint.any.sa_family == AF_INET6) {
		inet_ntop(AF_INET6, &endpoint.six.sin6_addr, host, sizeof(host));
		snprintf(result.text, sizeof(result.text), "[%s]:%hu", host,
			 ntohs(endpoint.six.sin6_port));
	} else {
		inet_ntop(AF_INET, &endpoint.four.sin_addr, host, sizeof(host));
		snprintf(result.text, sizeof(result.text), "%s:%hu", host,
			 ntohs(endpoint.four.sin_port));
	}
	return result;
}
