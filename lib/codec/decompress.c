// SPDX-License-Identifier: GPL-2.0
/*
 * Unpacks a capture through a chain of layers. The lowest holds the file's own bytes. While a
 * layer begins with the magic of some coding, another is put on top to decode it.
 */
#include "decompress.h"

#include <iconv.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "util/base.h"

#define MAX_LAYERS 4
#define STREAM_BUFFER_SIZE (64 * KIB)
#define GZIP_WINDOW (MAX_WBITS + 32) /* takes the header of gzip, or of zlib */
#define UTF8_MAX 4

/* These failures are no fault of the data. */
static const char no_memory[] = "out of memory";
static const char long_window[] = "it was packed with zstd --long";
static const char no_converter[] =
	"the C library cannot convert UTF-16\n  convert it to UTF-8 first";

struct bytes {
	unsigned char *at, *end;
};

struct layer {
	const struct coding *coding; /* of the layer below; NULL for the lowest */
	unsigned char *buffer; /* of INPUT_HEAD_SIZE */
	struct bytes unread;
	bool ended;
	bool midway; /* the coded data may not end here */
	uint64_t produced;
	uint64_t padding; /* taken in since anything came out */
	z_stream gzip;
	ZSTD_DStream *zstd;
	iconv_t utf16;
};

/* What is being unpacked decides the limit, and the advice. */
struct input_kind {
	const char *command;
	int max_ratio;
};

static const struct input_kind capture_kind = { "report", INPUT_MAX_RATIO };
/* A core may be nearly all zeros. One layer of zstd packs those 32,768 to one. */
static const struct input_kind core_kind = { "census", 40000 };

struct input {
	const struct input_kind *kind;
	FILE *file, *stream;
	struct layer layers[MAX_LAYERS], *top;
	int failure;
	char cause[160];
	char stream_buffer[STREAM_BUFFER_SIZE];
};

struct coding {
	const char *name;
	const char *magic;
	size_t magic_size;
	/*
	 * Advances both `in` and `out`, and returns NULL or what is wrong with the data. The
	 * pointer is NULL if we cannot decode this coding.
	 */
	const char *(*decode)(struct layer *layer, struct bytes *in, struct bytes *out);
	const char *unpacker; /* the command that can unpack it */
};

static size_t bytes_left(const struct bytes *bytes)
{
	return (size_t)(bytes->end - bytes->at);
}

static const char *decode_gzip(struct layer *layer, struct bytes *in, struct bytes *out)
{
	z_stream *gzip = &layer->gzip;
	int status;

	/* Tapes and block devices pad with zeros. */
	while (!layer->midway && in->at < in->end && !*in->at)
		in->at++;
	if (!layer->midway && in->at == in->end)
		return NULL;
	if (!gzip->state && inflateInit2(gzip, GZIP_WINDOW) != Z_OK)
		return no_memory;
	gzip->next_in = in->at;
	gzip->avail_in = (uInt)bytes_left(in);
	gzip->next_out = out->at;
	gzip->avail_out = (uInt)MIN(bytes_left(out), INPUT_HEAD_SIZE);
	status = inflate(gzip, Z_NO_FLUSH);
	in->at = gzip->next_in;
	out->at = gzip->next_out;
	layer->midway = status != Z_STREAM_END;
	if (status == Z_STREAM_END)
		status = inflateReset(gzip);
	if (status == Z_OK || status == Z_BUF_ERROR)
		return NULL;
	if (status == Z_MEM_ERROR)
		return no_memory;
	return gzip->msg ? gzip->msg : zError(status);
}

static const char *decode_zstd(struct layer *layer, struct bytes *in, struct bytes *out)
{
	ZSTD_inBuffer from = { in->at, bytes_left(in), 0 };
	ZSTD_outBuffer to = { out->at, bytes_left(out), 0 };
	size_t status;

	if (!layer->midway && in->at == in->end)
		return NULL;
	if (!layer->zstd)
		layer->zstd = ZSTD_createDStream();
	if (!layer->zstd)
		return no_memory;
	status = ZSTD_decompressStream(layer->zstd, &to, &from);
	in->at += from.pos;
	out->at += to.pos;
	layer->midway = status != 0;
	if (ZSTD_getErrorCode(status) == ZSTD_error_memory_allocation)
		return no_memory;
	if (ZSTD_getErrorCode(status) == ZSTD_error_frameParameter_windowTooLarge)
		return long_window;
	return ZSTD_isError(status) ? ZSTD_getErrorName(status) : NULL;
}

/* iconv() takes the byte order from the mark, and drops that. */
static const char *decode_utf16(struct layer *layer, struct bytes *in, struct bytes *out)
{
	size_t in_left = bytes_left(in), out_left = bytes_left(out), status;

	if (!layer->utf16) {
		iconv_t opened = iconv_open("UTF-8", "UTF-16");

		if ((intptr_t)opened == -1)
			return errno == ENOMEM ? no_memory : no_converter;
		layer->utf16 = opened;
	}
	status = iconv(layer->utf16, (char **)&in->at, &in_left, (char **)&out->at, &out_left);
	layer->midway = in_left;
	return status == (size_t)-1 && errno == EILSEQ ? "half of a surrogate pair" : NULL;
}

#define MAGIC(text) text, sizeof(text) - 1

static const struct coding zlib_coding = { "zlib", .decode = decode_gzip };
static const struct coding codings[] = {
	{ "gzip", MAGIC("\x1f\x8b"), decode_gzip },
	{ "zstd", MAGIC("\x28\xb5\x2f\xfd"), decode_zstd },
	{ "zstd", MAGIC("\x50\x2a\x4d\x18"), decode_zstd }, /* pzstd opens with a skippable frame */
	{ "UTF-16", MAGIC("\xff\xfe"), decode_utf16 },
	{ "UTF-16", MAGIC("\xfe\xff"), decode_utf16 },
	{ "xz", MAGIC("\xfd\x37zXZ"), .unpacker = "xz -dc" },
	{ "bzip2", MAGIC("BZh91AY"), .unpacker = "bzip2 -dc" },
	{ "lz4", MAGIC("\x04\x22\x4d\x18"), .unpacker = "lz4 -dc" },
	{ "zip", MAGIC("PK\x03\x04"), .unpacker = "unzip -p" },
};

/* The first failure is the cause of any others. */
#define layer_fail(input, layer, code, ...)                                    \
	do {                                                                   \
		(layer)->ended = true;                                         \
		if ((input)->failure)                                          \
			break;                                                 \
		(input)->failure = (code);                                     \
		snprintf((input)->cause, sizeof((input)->cause), __VA_ARGS__); \
	} while (0)

static void layer_refill(struct input *input, struct layer *layer);

static void layer_read_file(struct input *input, struct layer *layer, struct bytes *out)
{
	size_t size = fread(out->at, 1, bytes_left(out), input->file);

	out->at += size;
	layer->produced += size;
	layer->ended = out->at < out->end;
	if (ferror(input->file))
		layer_fail(input, layer, error_from_errno(), "%m");
}

static bool is_bomb(const struct input *input, const struct layer *layer)
{
	const struct layer *file = &input->layers[0];
	uint64_t consumed = file->produced - bytes_left(&file->unread);

	return layer->produced > INPUT_FREE_UNPACKED &&
	       layer->produced / (uint64_t)input->kind->max_ratio > consumed;
}

static void layer_decode(struct input *input, struct layer *layer, struct bytes *out)
{
	struct layer *below = layer - 1;
	const unsigned char *in_before = below->unread.at, *out_before = out->at;
	const char *name = layer->coding->name;
	const char *flaw = layer->coding->decode(layer, &below->unread, out);

	layer->produced += (uint64_t)(out->at - out_before);
	layer->padding = out->at > out_before ?
				 0 :
				 layer->padding + (uint64_t)(below->unread.at - in_before);
	if (flaw == long_window)
		layer_fail(input, layer, -ENOTSUP,
			   "%s\n  try: zstd -dc --long=31 FILE | perf-prof %s -", flaw,
			   input->kind->command);
	else if (flaw == no_memory || flaw == no_converter)
		layer_fail(input, layer, flaw == no_memory ? -ENOMEM : -ENOTSUP, "%s", flaw);
	else if (layer->padding > INPUT_MAX_PADDING)
		layer_fail(
			input, layer, -EFBIG,
			"%s of its %s data unpack to nothing, which is the limit\n  cut the padding off",
			units_size(INPUT_MAX_PADDING).text, name);
	else if (flaw)
		layer_fail(input, layer, -INPUT_DAMAGED, "its %s data is corrupt (%s)", name, flaw);
	else if (is_bomb(input, layer))
		layer_fail(input, layer, -EFBIG,
			   "it unpacks to over %s and over %d times its size, which is the limit\n"
			   "  unpack it into a pipe, and read \"-\"",
			   units_size(INPUT_FREE_UNPACKED).text, input->kind->max_ratio);
	else if (below->unread.at != in_before || out->at != out_before)
		return;
	else if (!below->ended)
		layer_refill(input, below);
	else if (layer->midway)
		layer_fail(input, layer, -INPUT_DAMAGED, "its %s data is cut short", name);
	else
		layer->ended = true;
}

/* Fills all but the last few bytes of `out`, unless the layer ends first. */
static void layer_produce(struct input *input, struct layer *layer, struct bytes *out)
{
	while (!layer->ended && bytes_left(out) >= UTF8_MAX)
		(layer->coding ? layer_decode : layer_read_file)(input, layer, out);
}

static void layer_refill(struct input *input, struct layer *layer)
{
	size_t kept = bytes_left(&layer->unread);
	struct bytes room = { layer->buffer + kept, layer->buffer + INPUT_HEAD_SIZE };

	memmove(layer->buffer, layer->unread.at, kept);
	layer_produce(input, layer, &room);
	layer->unread = (struct bytes){ layer->buffer, room.at };
}

static ssize_t read_stream(void *cookie, char *buffer, size_t size)
{
	struct input *input = cookie;
	struct layer *top = input->top;
	struct bytes room = { (unsigned char *)buffer, (unsigned char *)buffer + size };

	if (!bytes_left(&top->unread) && size < UTF8_MAX)
		layer_refill(input, top);
	size = MIN(size, bytes_left(&top->unread));
	room.at = mempcpy(room.at, top->unread.at, size);
	top->unread.at += size;
	layer_produce(input, top, &room);
	if (room.at > (unsigned char *)buffer || !input->failure)
		return room.at - (unsigned char *)buffer;
	errno = -input->failure;
	return -1;
}

static bool layer_begins(const struct layer *layer, const char *magic, size_t size)
{
	return bytes_left(&layer->unread) >= size && !memcmp(layer->unread.at, magic, size);
}

static const struct coding *layer_coding(const struct layer *layer)
{
	for (size_t i = 0; i < ARRAY_SIZE(codings); i++) {
		if (layer_begins(layer, codings[i].magic, codings[i].magic_size))
			return &codings[i];
	}
	return NULL;
}

static int stack_layers(struct input *input, bool is_zlib, const char *name, struct error *error)
{
	const struct coding *coding = NULL;

	for (size_t i = 0; i < MAX_LAYERS; i++) {
		struct layer *layer = input->top = &input->layers[i];

		layer->coding = coding;
		layer->buffer = malloc(INPUT_HEAD_SIZE);
		if (!layer->buffer)
			return -ENOMEM;
		layer->unread = (struct bytes){ layer->buffer, layer->buffer };
		layer_refill(input, layer);
		coding = is_zlib && !i ? &zlib_coding : layer_coding(layer);
		if (!coding)
			return 0;
		if (!coding->decode)
			return error_set(
				error, -ENOTSUP,
				"%s is packed with %s, and only gzip and zstd are built in\n"
				"  try: %s FILE | perf-prof %s -",
				name, coding->name, coding->unpacker, input->kind->command);
	}
	return error_set(error, -ELOOP, "%s is packed more than %d times over\n  unpack it first",
			 name, MAX_LAYERS - 1);
}

static int open_kind(struct input **result, const struct input_kind *kind, FILE *file, bool is_zlib,
		     const char *name, struct error *error)
{
	struct input *input = calloc(1, sizeof(*input));
	int err;

	if (!input)
		return -ENOMEM;
	input->kind = kind;
	input->file = file;
	input->stream = fopencookie(input, "r", (cookie_io_functions_t){ .read = read_stream });
	err = input->stream ? stack_layers(input, is_zlib, name, error) : -ENOMEM;
	if (err) {
		input_close(input);
		return err;
	}
	setvbuf(input->stream, input->stream_buffer, _IOFBF, sizeof(input->stream_buffer));
	if (layer_begins(input->top, MAGIC("\xef\xbb\xbf")))
		input->top->unread.at += 3;
	*result = input;
	return 0;
}

int input_open(struct input **result, FILE *file, bool is_zlib, const char *name,
	       struct error *error)
{
	return open_kind(result, &capture_kind, file, is_zlib, name, error);
}

int input_open_core(struct input **result, FILE *file, const char *name, struct error *error)
{
	return open_kind(result, &core_kind, file, false, name, error);
}

void input_close(struct input *input)
{
	if (!input)
		return;
	if (input->stream)
		fclose(input->stream);
	for (size_t i = 0; i < MAX_LAYERS; i++) {
		inflateEnd(&input->layers[i].gzip);
		ZSTD_freeDStream(input->layers[i].zstd);
		if (input->layers[i].utf16)
			iconv_close(input->layers[i].utf16);
		free(input->layers[i].buffer);
	}
	free(input);
}

const char *input_head(const struct input *input, size_t *size)
{
	*size = bytes_left(&input->top->unread);
	return (const char *)input->top->unread.at;
}

FILE *input_stream(const struct input *input)
{
	return input->stream;
}

int input_failure(const struct input *input, const char **cause)
{
	*cause = input->cause;
	return input->failure;
}
