/* SPDX-License-Identifier: GPL-2.0 */
/* The socket that the service listens on. */
#pragma once

#include <netinet/in.h>

#include "error.h"

struct endpoint_text {
	char text[INET6_ADDRSTRLEN + sizeof("[]:65535")];
};

/* Takes the text of --listen. Returns a descriptor, or a negative errno. */
int listener_open(const char *address, struct error *error);
/* Returns our own end of a socket, as in "127.0.0.1:9470" or "[::1]:9470". */
struct endpoint_text listener_endpoint(int socket_fd);
