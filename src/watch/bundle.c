// SPDX-License-Identifier: GPL-2.0
/* A bundle starts with the place of each document. */
#include "bundle.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "error.h"
#include "util/base.h"

#define ALL_SEALS (F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE)

static int write_documents(document_writer *writer, void *context, FILE *out)
{
	struct document_place places[DOCUMENTS] = { 0 };

	fwrite(places, sizeof(places), 1, out);
	for (enum document document = 0; document < DOCUMENTS; document++) {
		struct document_place *place = &places[document];
		int err;

		place->offset = (uint64_t)ftello(out);
		err = writer(context, document, out);
		if (err)
			return err;
		place->size = (uint64_t)ftello(out) - place->offset;
	}
	if (fflush(out) || ferror(out) ||
	    pwrite(fileno(out), places, sizeof(places), 0) != sizeof(places))
		return error_from_errno();
	return 0;
}

int bundle_make(document_writer *writer, void *context)
{
	int fd = memfd_create("perf-prof-bundle", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	FILE *out = fd < 0 ? NULL : fdopen(fd, "w");
	int result;

	if (!out) {
		result = error_from_errno();
		close_if_open(fd);
		return result;
	}
	result = write_documents(writer, context, out);
	if (!result &&
	    (fcntl(fd, F_ADD_SEALS, ALL_SEALS) || (result = fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0))
		result = error_from_errno();
	fclose(out);
	return result;
}

struct document_place bundle_find(int bundle, enum document document)
{
	struct document_place place;

	if (bundle < 0 || pread(bundle, &place, sizeof(place), (off_t)(document * sizeof(place))) !=
				  sizeof(place))
		return (struct document_place){ 0 };
	return place;
}

char *bundle_read(int bundle, enum document document)
{
	struct document_place place = bundle_find(bundle, document);
	char *text = place.size ? calloc(1, place.size + 1) : NULL;

	if (text && pread(bundle, text, place.size, (off_t)place.offset) != (ssize_t)place.size) {
		free(text);
		return NULL;
	}
	return text;
}
