/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A bundle holds the documents that show one profile. It is a sealed file in memory, so a tracer
 * hands it on as a descriptor, and never waits for whoever reads it.
 */
#pragma once

#include <stdint.h>
#include <stdio.h>

enum document {
	DOCUMENT_METRICS,
	DOCUMENT_FINDINGS, /* This is the brief text. */
	DOCUMENT_REPORT, /* This is the page. */
	DOCUMENT_PPROF,
	DOCUMENTS
};

struct document_place {
	uint64_t offset, size;
};

/* Writes one document, or nothing. Returns 0 or a negative errno. */
typedef int document_writer(void *context, enum document document, FILE *out);

/* Calls the writer for each document in order. Returns a descriptor, or a negative errno. */
int bundle_make(document_writer *writer, void *context);

/* The size is 0 if the bundle lacks the document, or if `bundle` is -1. */
struct document_place bundle_find(int bundle, enum document document);
/* Returns the document and a NUL, which the caller frees; or NULL if there is none. */
char *bundle_read(int bundle, enum document document);
