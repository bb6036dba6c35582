/* SPDX-License-Identifier: GPL-2.0 */
/* Turns a request into a reply. This part knows the board, and not the library. */
#pragma once

#include "board_pages.h"
#include "watch/bundle.h"

#define PLAIN_TEXT "text/plain; charset=utf-8"

struct http_request {
	const char *path;
	const char *host; /* This is the address under which the client has reached us. */
	/* These come from the query, and each may be NULL. */
	const char *target, *at, *seconds, *debug;
};

/* Exactly one of `text`, `page` and `place` gives the body. */
struct http_reply {
	unsigned int status;
	const char *type;
	const char *text; /* This is a constant, so nothing of a request is ever sent back. */
	board_page_fn *page;
	int bundle;
	struct document_place place;
};

/* The paths that we serve are numbered, and all others share the number ROUTES. */
#define ROUTES 6

size_t route_of(const char *path);
struct http_reply route_answer(const struct board *board, const struct http_request *request);
