/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The functions of libmicrohttpd that we call. Only the HTTP process loads that library: it brings
 * GnuTLS and eight more, which every tracer and every other command would have to carry as root.
 */
#pragma once

#include <microhttpd.h>

#include "error.h"

#define MICROHTTPD_CALLS(CALL)                    \
	CALL(add_response_header)                 \
	CALL(create_response_from_buffer)         \
	CALL(create_response_from_fd_at_offset64) \
	CALL(destroy_response)                    \
	CALL(get_connection_info)                 \
	CALL(get_daemon_info)                     \
	CALL(get_timeout)                         \
	CALL(lookup_connection_value)             \
	CALL(queue_response)                      \
	CALL(run)                                 \
	CALL(start_daemon)

#define MICROHTTPD_MEMBER(name) typeof(MHD_##name) *(name);

struct microhttpd {
	MICROHTTPD_CALLS(MICROHTTPD_MEMBER)
};

int microhttpd_load(struct microhttpd *mhd, struct error *error);

/* In the static program, this stands for every function of GnuTLS. We never ask for TLS. */
int microhttpd_no_tls(void);
