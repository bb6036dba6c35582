// SPDX-License-Identifier: GPL-2.0
/*
 * Recordings. No mutation gets past a checksum, so an input is also taken as a list of contents,
 * each with a byte for its kind and two for its size, and wrapped in sound blocks.
 */
#include "formats/recording.h"

#include <stdlib.h>

#include "formats/recording_blocks.h"
#include "support/fuzz_reader.h"
#include "util/base.h"

#define CONTENT_HEAD 3

static void fuzz_contents(const uint8_t *data, size_t size)
{
	char *bytes = NULL;
	size_t length = 0;
	struct blocks blocks = { .file = open_memstream(&bytes, &length) };

	if (!blocks.file || blocks_write_head(&blocks))
		abort();
	while (size >= CONTENT_HEAD) {
		struct buffer content = { (uint8_t *)data + CONTENT_HEAD,
					  MIN((size_t)(data[1] | data[2] << 8),
					      size - CONTENT_HEAD) };

		if (blocks_write(&blocks, data[0], &content))
			abort();
		data += CONTENT_HEAD + content.size;
		size -= CONTENT_HEAD + content.size;
	}
	fclose(blocks.file);
	blocks_release(&blocks);
	fuzz_reader(&recording_reader, (const uint8_t *)bytes, length);
	free(bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	fuzz_contents(data, size);
	return fuzz_reader(&recording_reader, data, size);
}
