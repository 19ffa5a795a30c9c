/* The decompressing half of codec.h. */
#include "base/reader.h"
#include "wire/codec.h"
#include "wire/xerial.h"

#define ZLIB_CONST
#include <lz4frame.h>
#include <snappy-c.h>
#include <zlib.h>
#include <zstd.h>

enum {
    STEP_BYTES = 64 * 1024,
    GZIP_WINDOW_BITS = 16 + MAX_WBITS, /* The 16 selects gzip framing. */
    SNAPPY_RATIO_MAX = 22,             /* At best, 3 bytes stand for 64. */
    LZ4_FLAGS_POS = 4,
    LZ4_FLAG_INDEPENDENT = 0x20,
    LZ4_FLAG_DICTIONARY = 0x01,
    WINDOW_LOG_MAX = 27,
};

struct inflater {
    enum codec codec;
    struct reader in;
    size_t bytes_max;
    size_t inflated_bytes;
    bool has_begun;
    bool is_between_frames; /* The input may end here. */
    bool is_xerial;
    union {
        z_stream gzip;
        LZ4F_dctx *lz4;
        ZSTD_DCtx *zstd;
    };
};

struct inflater *inflater_new(enum codec codec, struct bytes input, size_t bytes_max) {
    CHECK(codec != CODEC_NONE && input.size <= INT32_MAX);
    struct inflater *inflater = MEM_NEW(struct inflater);
    inflater->codec = codec;
    inflater->in = reader_of(input);
    inflater->bytes_max = bytes_max;
    if (codec == CODEC_GZIP) {
        CHECK(inflateInit2(&inflater->gzip, GZIP_WINDOW_BITS) == Z_OK);
    } else if (codec == CODEC_LZ4) {
        CHECK(!LZ4F_isError(LZ4F_createDecompressionContext(&inflater->lz4, LZ4F_VERSION)));
    } else if (codec == CODEC_ZSTD) {
        inflater->zstd = ZSTD_createDCtx();
        CHECK(inflater->zstd != NULL);
        ZSTD_DCtx_setParameter(inflater->zstd, ZSTD_d_windowLogMax, WINDOW_LOG_MAX);
    }
    return inflater;
}

void inflater_free(struct inflater *inflater) {
    if (inflater == NULL) return;
    if (inflater->codec == CODEC_GZIP) inflateEnd(&inflater->gzip);
    if (inflater->codec == CODEC_LZ4) LZ4F_freeDecompressionContext(inflater->lz4);
    if (inflater->codec == CODEC_ZSTD) ZSTD_freeDCtx(inflater->zstd);
    mem_free(inflater);
}

static struct bytes unread(const struct inflater *inflater) {
    return bytes_from(bytes_at(inflater->in.data, inflater->in.size), inflater->in.pos);
}

static bool starts_with(struct bytes bytes, struct bytes start) {
    return bytes.size >= start.size && bytes_equal(bytes_slice(bytes, 0, start.size), start);
}

static bool fail_limit(const struct inflater *inflater, struct error *err) {
    return error_set(err, ERR_LIMIT, "the batch inflates to more than %zu bytes",
                     inflater->bytes_max);
}

static bool step_gzip(struct inflater *inflater, struct writer *out, struct error *err) {
    z_stream *stream = &inflater->gzip;
    if (inflater->is_between_frames) inflateReset(stream);
    struct bytes input = unread(inflater);
    stream->next_in = input.data;
    stream->avail_in = (uInt)input.size;
    stream->next_out = writer_extend(out, STEP_BYTES);
    stream->avail_out = STEP_BYTES;
    int status = inflate(stream, Z_NO_FLUSH);
    out->size -= stream->avail_out;
    inflater->in.pos += input.size - stream->avail_in;
    inflater->is_between_frames = status == Z_STREAM_END;
    if (status == Z_OK || status == Z_STREAM_END || status == Z_BUF_ERROR) return true;
    return error_set(err, ERR_INVALID, "gzip: %s", stream->msg ? stream->msg : zError(status));
}

static bool step_snappy(struct inflater *inflater, struct writer *out, struct error *err) {
    struct reader *in = &inflater->in;
    if (!inflater->has_begun && starts_with(unread(inflater), XERIAL_MAGIC)) {
        inflater->is_xerial = true;
        inflater->is_between_frames = true;
        reader_bytes(in, XERIAL_MAGIC.size);
        int32_t version = reader_i32(in);
        reader_i32(in);
        if (version < XERIAL_VERSION) reader_fail(in, "the version is not known");
        return reader_check(in, err) || error_wrap(err, "snappy");
    }
    struct bytes block = reader_bytes(in, inflater->is_xerial ? reader_u32(in) : reader_left(in));
    if (!reader_check(in, err)) return error_wrap(err, "snappy");
    const char *data = (const char *)block.data;
    size_t size = 0;
    if (snappy_uncompressed_length(data, block.size, &size) != SNAPPY_OK ||
        size / SNAPPY_RATIO_MAX > block.size) {
        return error_set(err, ERR_INVALID, "snappy: a block states an impossible size");
    }
    if (size > inflater->bytes_max - inflater->inflated_bytes) return fail_limit(inflater, err);
    inflater->is_between_frames = true;
    char *room = (char *)writer_extend(out, size);
    if (snappy_uncompress(data, block.size, room, &size) == SNAPPY_OK) return true;
    return error_set(err, ERR_INVALID, "snappy: a block is damaged");
}

/* Java reads only one frame, and only of independent blocks. Storing anything else would stop its
 * consumers at this batch for good. */
static bool step_lz4(struct inflater *inflater, struct writer *out, struct error *err) {
    struct bytes input = unread(inflater);
    if (inflater->is_between_frames) {
        return error_set(err, ERR_INVALID, "lz4: bytes follow the frame");
    }
    if (!inflater->has_begun) {
        if (!starts_with(input, BYTES_LITERAL("\x04\x22\x4d\x18")) || input.size <= LZ4_FLAGS_POS) {
            return error_set(err, ERR_INVALID, "lz4: not a frame");
        }
        uint8_t flags = input.data[LZ4_FLAGS_POS];
        if (!(flags & LZ4_FLAG_INDEPENDENT) || (flags & LZ4_FLAG_DICTIONARY)) {
            return error_set(err, ERR_INVALID, "lz4: the blocks are not independent");
        }
    }
    size_t size = STEP_BYTES;
    uint8_t *room = writer_extend(out, size);
    size_t status = LZ4F_decompress(inflater->lz4, room, &size, input.data, &input.size, NULL);
    if (LZ4F_isError(status)) {
        return error_set(err, ERR_INVALID, "lz4: %s", LZ4F_getErrorName(status));
    }
    out->size -= STEP_BYTES - size;
    inflater->in.pos += input.size;
    inflater->is_between_frames = status == 0;
    return true;
}

/* The library may also read formats from before zstd 1.0, to which the window limit does not
 * apply. */
static bool starts_zstd_frame(struct bytes input) {
    struct reader in = reader_of(input);
    uint32_t magic = __builtin_bswap32(reader_u32(&in));
    return magic == ZSTD_MAGICNUMBER ||
           (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
}

static bool step_zstd(struct inflater *inflater, struct writer *out, struct error *err) {
    struct bytes input = unread(inflater);
    if ((!inflater->has_begun || inflater->is_between_frames) && !starts_zstd_frame(input)) {
        return error_set(err, ERR_INVALID, "zstd: not a frame");
    }
    ZSTD_inBuffer from = {.src = input.data, .size = input.size};
    ZSTD_outBuffer to = {.dst = writer_extend(out, STEP_BYTES), .size = STEP_BYTES};
    size_t status = ZSTD_decompressStream(inflater->zstd, &to, &from);
    if (ZSTD_isError(status)) {
        return error_set(err, ERR_INVALID, "zstd: %s", ZSTD_getErrorName(status));
    }
    out->size -= STEP_BYTES - to.pos;
    inflater->in.pos += from.pos;
    inflater->is_between_frames = status == 0;
    return true;
}

static bool (*const steps[])(struct inflater *, struct writer *, struct error *) = {
    [CODEC_GZIP] = step_gzip,
    [CODEC_SNAPPY] = step_snappy,
    [CODEC_LZ4] = step_lz4,
    [CODEC_ZSTD] = step_zstd,
};

bool inflater_read(struct inflater *inflater, struct writer *out, struct error *err) {
    size_t start = out->size;
    while (out->size == start) {
        if (inflater->is_between_frames && reader_left(&inflater->in) == 0) return true;
        size_t pos = inflater->in.pos;
        if (!steps[inflater->codec](inflater, out, err)) {
            out->size = start;
            return false;
        }
        inflater->has_begun = true;
        if (out->size == start && inflater->in.pos == pos && !inflater->is_between_frames) {
            return error_set(err, ERR_INVALID, "the compressed data ends early");
        }
    }
    inflater->inflated_bytes += out->size - start;
    return inflater->inflated_bytes <= inflater->bytes_max || fail_limit(inflater, err);
}
