/* The compression formats of record batches, as streams, so that neither side is held whole. */
#pragma once

#include "base/error.h"
#include "base/writer.h"

/* As numbered in a batch's attributes. */
enum codec { CODEC_NONE, CODEC_GZIP, CODEC_SNAPPY, CODEC_LZ4, CODEC_ZSTD };

/* Besides some fixed state, an inflater holds one block (lz4: up to 4 MiB; snappy: up to 22 times
 * its compressed size) or the part of a zstd window that has been filled (up to 128 MiB, which is
 * what the highest level uses). None of them grows much past `bytes_max`. */
struct inflater;

/* `codec` is not CODEC_NONE. Borrows `input`. */
struct inflater *inflater_new(enum codec codec, struct bytes input, size_t bytes_max);
void inflater_free(struct inflater *inflater);

/* Appends some more bytes to `out`, or none at the end. Fails with ERR_LIMIT once there are more
 * than `bytes_max` in all, and with ERR_INVALID on input that Kafka's clients could not read. */
MUST_USE bool inflater_read(struct inflater *inflater, struct writer *out, struct error *err);

/* Writes what every client reads: xerial snappy, and lz4 frames of independent blocks. */
struct deflater;

/* `codec` is not CODEC_NONE. All three append to `out`. */
struct deflater *deflater_new(enum codec codec, struct writer *out);
void deflater_write(struct deflater *deflater, struct bytes bytes);
void deflater_finish(struct deflater *deflater);
void deflater_free(struct deflater *deflater);
