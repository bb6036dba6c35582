/* Fuzzes the reader of suppression files, and matches what it read against itself. */
#include <stdlib.h>

#include "analysis/suppress.h"
#include "util/wildcard.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	FILE *in = size ? fmemopen((void *)data, size, "r") : NULL;
	struct suppressions list = { 0 };
	struct error error = { 0 };

	if (!in)
		return 0;
	if (suppressions_read(&list, in, "fuzz", &error) && !error.text[0])
		abort();
	for (size_t i = 1; i < list.count; i++)
		wildcard_matches(list.patterns[i - 1], list.patterns[i]);
	suppressions_release(&list);
	fclose(in);
	return 0;
}
