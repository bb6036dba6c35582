// SPDX-License-Identifier: GPL-2.0
/* Fuzzes the decoding of a perf ring. The first byte chooses the layout of its samples. */
#include "support/fake_rings.h"
#include "util/base.h"

#define RING_BYTES 4096

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Reads all that a sample points to, so that ASan can object. */
static int take_sample(void *context, void *cookie UNUSED, const struct sample *sample)
{
	*(uint64_t *)context += hash_bytes(sample->callchain, 8 * sample->depth, 0) +
				hash_bytes(sample->raw.bytes, sample->raw.size, 0) +
				hash_bytes(sample->user_stack.bytes, sample->user_stack.size, 0) +
				(sample->registers ? sample->registers[2] : 0);
	return 0;
}

static int take_task(void *context, const struct task_record *task)
{
	*(uint64_t *)context += (task->comm ? strlen(task->comm) : 0) +
				(task->mapping.path ? strlen(task->mapping.path) : 0);
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const uint64_t parts[] = { PERF_SAMPLE_TID, PERF_SAMPLE_CALLCHAIN,
					  PERF_SAMPLE_REGS_USER, PERF_SAMPLE_STACK_USER };
	struct evlist *evlist = fake_rings_open(1, RING_BYTES);
	uint64_t sum = 0;
	struct evlist_handler handler = { take_sample, take_task, .context = &sum };

	for (size_t i = 0; size && i < ARRAY_SIZE(parts); i++)
		evlist->events->layout.type |= data[0] >> i & 1 ? parts[i] : 0;
	evlist->events->layout.register_count = 3;
	evlist->may_duplicate = true;
	/* Several times over, so that the records wrap. */
	for (int round = 0; size && round < 4; round++) {
		fake_ring_write(evlist, 0, data + 1, MIN(size - 1, RING_BYTES / 2) / 8 * 8);
		evlist_drain(evlist, false, &handler);
	}
	fake_rings_close(evlist);
	return 0;
}
