/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Recordings: every event of a run, with the names of its frames.
 * Documentation/recording-format.md is the contract, and every later release must keep it.
 *
 * The work is in two halves that share nothing but the batches handed from one to the other. The
 * encoder is cheap enough for the tracing thread. The writer names, compresses and waits for the
 * disk, on the thread that does all naming.
 */
#pragma once

#include <stdio.h>

#include "event.h"
#include "reader.h"

struct recording_batch;
struct recording_encoder;
struct recording_writer;

/* Take a batch before it grows much beyond this. */
#define RECORDING_BATCH_SIZE ((size_t)256 * 1024)

/* With `payloads`, the text of each one is recorded, which costs far more than its event. */
struct recording_encoder *recording_encoder_new(bool payloads);
void recording_encoder_free(struct recording_encoder *encoder);

int recording_encode(struct recording_encoder *encoder, const struct event *event);
/* Returns the size of what has been encoded and not yet taken. */
size_t recording_pending(const struct recording_encoder *encoder);
/*
 * Hands that over, or returns NULL if memory runs out. Every batch must be written, and in order.
 */
struct recording_batch *recording_take(struct recording_encoder *encoder);
void recording_batch_free(struct recording_batch *batch);

/*
 * Each of these leaves whole blocks flushed, or returns a negative errno, after which only
 * recording_writer_free() may follow. `lists_objects` tells a replay how to report.
 */
int recording_begin(struct recording_writer **result, FILE *out, const struct origin *origin,
		    bool lists_objects);
int recording_write(struct recording_writer *writer, const struct recording_batch *batch);
/* Without this a reader takes the recording for one that was cut short. */
int recording_end(struct recording_writer *writer, uint64_t end_time);
void recording_writer_free(struct recording_writer *writer);

/* The origin that it returns has print_payload just when the live run listed its objects. */
extern const struct reader recording_reader;
