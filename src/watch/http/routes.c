// SPDX-License-Identifier: GPL-2.0
/* The table of paths. No path names a file. */
#include "routes.h"

#include <string.h>

#include "util/base.h"
#include "util/str.h"

#define HTML "text/html; charset=utf-8"

enum http_status {
	HTTP_OK = 200,
	HTTP_BAD_REQUEST = 400,
	HTTP_NOT_FOUND = 404,
	HTTP_UNAVAILABLE = 503,
};

static const struct route {
	const char *path, *type;
	board_page_fn *page;
	enum document document; /* This is served if there is no page. */
} routes[ROUTES] = {
	{ "/", HTML, board_write_index },
	{ "/metrics", "text/plain; version=0.0.4; charset=utf-8", board_write_metrics },
	{ "/targets", "application/json", board_write_discovery },
	{ "/report", HTML, NULL, DOCUMENT_REPORT },
	{ PPROF_PATH, "application/octet-stream", NULL, DOCUMENT_PPROF },
	/* Go serves the same samples here, and this is where scrapers look by default. */
	{ "/debug/pprof/allocs", "application/octet-stream", NULL, DOCUMENT_PPROF },
};

size_t route_of(const char *path)
{
	size_t index = 0;

	while (index < ROUTES && strcmp(routes[index].path, path) != 0)
		index++;
	return index;
}

static struct http_reply refuse(enum http_status status, const char *text)
{
	return (struct http_reply){ status, PLAIN_TEXT, text };
}

static bool is_set(const char *value)
{
	return value && *value && strcmp(value, "0") != 0;
}

static struct http_reply answer_for_target(const struct board *board, const struct route *route,
					   const struct http_request *request)
{
	const struct posting *posting = board->count == 1 ? board->postings : NULL;
	bool is_at_end = str_equal(request->at, "end");
	struct http_reply reply = { HTTP_OK, route->type };

	if (request->target)
		posting = board_find(board, request->target);
	else if (!posting)
		return refuse(HTTP_BAD_REQUEST, "Name a target with ?target=NAME. / lists them.\n");
	if (!posting)
		return refuse(HTTP_NOT_FOUND, "There is no such target. / lists them.\n");
	if (is_set(request->seconds) || is_set(request->debug) || (request->at && !is_at_end))
		return refuse(HTTP_BAD_REQUEST,
			      "Only target=NAME and at=end are served. For the change between two "
			      "profiles, use pprof's -base.\n");
	/* A scraper would store an old profile as one of today. */
	if (route->document == DOCUMENT_PPROF && !is_at_end &&
	    !target_has_figures(posting->status.state))
		return refuse(HTTP_UNAVAILABLE, "This target is not being traced. / says why.\n");
	reply.bundle = posting->bundles[is_at_end ? BUNDLE_AT_END : BUNDLE_LATEST];
	reply.place = bundle_find(reply.bundle, route->document);
	if (!reply.place.size && is_at_end)
		return refuse(HTTP_NOT_FOUND, "This target has not ended while we watched it.\n");
	if (!reply.place.size)
		return refuse(HTTP_NOT_FOUND, "This target has no such profile. / says why.\n");
	return reply;
}

struct http_reply route_answer(const struct board *board, const struct http_request *request)
{
	size_t index = route_of(request->path);

	if (index == ROUTES)
		return refuse(HTTP_NOT_FOUND,
			      "The pages are /, /metrics, /targets, "
			      "/report?target=NAME and " PPROF_PATH "?target=NAME.\n");
	if (routes[index].page)
		return (struct http_reply){ HTTP_OK, routes[index].type, NULL, routes[index].page };
	return answer_for_target(board, &routes[index], request);
}
