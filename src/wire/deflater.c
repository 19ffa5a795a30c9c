/* The compressing half of codec.h. */
#include "wire/codec.h"
#include "wire/xerial.h"

#define ZLIB_CONST
#include <lz4frame.h>
#include <snappy-c.h>
#include <zlib.h>
#include <zstd.h>

/* Levels and block sizes are those that Kafka uses by default. */
enum {
    STEP_BYTES = 32 * 1024,
    GZIP_WINDOW_BITS = 16 + MAX_WBITS, /* The 16 selects gzip framing. */
    GZIP_MEMORY_LEVEL = 8,
};

static const LZ4F_preferences_t lz4_preferences = {
    .frameInfo = {.blockSizeID = LZ4F_max64KB, .blockMode = LZ4F_blockIndependent},
};

struct deflater {
    enum codec codec;
    struct writer *out;
    union {
        z_stream gzip;
        LZ4F_cctx *lz4;
        ZSTD_CCtx *zstd;
    };
};

static void *room(struct writer *out, size_t size) {
    writer_reserve(out, size);
    return out->data + out->size;
}

static void keep_lz4(struct writer *out, size_t status) {
    CHECK(!LZ4F_isError(status));
    out->size += status;
}

struct deflater *deflater_new(enum codec codec, struct writer *out) {
    CHECK(codec != CODEC_NONE);
    struct deflater *deflater = MEM_NEW(struct deflater);
    deflater->codec = codec;
    deflater->out = out;
    if (codec == CODEC_GZIP) {
        CHECK(deflateInit2(&deflater->gzip, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS,
                           GZIP_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) == Z_OK);
    } else if (codec == CODEC_SNAPPY) {
        writer_bytes(out, XERIAL_MAGIC);
        writer_i32(out, XERIAL_VERSION);
        writer_i32(out, XERIAL_VERSION);
    } else if (codec == CODEC_LZ4) {
        CHECK(!LZ4F_isError(LZ4F_createCompressionContext(&deflater->lz4, LZ4F_VERSION)));
        keep_lz4(out, LZ4F_compressBegin(deflater->lz4, room(out, LZ4F_HEADER_SIZE_MAX),
                                         LZ4F_HEADER_SIZE_MAX, &lz4_preferences));
    } else {
        deflater->zstd = ZSTD_createCCtx();
        CHECK(deflater->zstd != NULL);
    }
    return deflater;
}

void deflater_free(struct deflater *deflater) {
    if (deflater == NULL) return;
    if (deflater->codec == CODEC_GZIP) deflateEnd(&deflater->gzip);
    if (deflater->codec == CODEC_LZ4) LZ4F_freeCompressionContext(deflater->lz4);
    if (deflater->codec == CODEC_ZSTD) ZSTD_freeCCtx(deflater->zstd);
    mem_free(deflater);
}

static void run_gzip(struct deflater *deflater, struct bytes bytes, int flush) {
    z_stream *stream = &deflater->gzip;
    stream->next_in = bytes.data;
    stream->avail_in = (uInt)bytes.size;
    int status = Z_OK;
    do {
        stream->next_out = room(deflater->out, STEP_BYTES);
        stream->avail_out = STEP_BYTES;
        status = deflate(stream, flush);
        CHECK(status != Z_STREAM_ERROR);
        deflater->out->size += STEP_BYTES - stream->avail_out;
    } while (flush == Z_FINISH ? status != Z_STREAM_END : stream->avail_in > 0);
}

static void run_snappy(struct writer *out, struct bytes bytes) {
    size_t size_pos = out->size;
    writer_u32(out, 0);
    size_t size = snappy_max_compressed_length(bytes.size);
    char *block = room(out, size);
    CHECK(snappy_compress((const char *)bytes.data, bytes.size, block, &size) == SNAPPY_OK);
    out->size += size;
    writer_patch_u32(out, size_pos, (uint32_t)size);
}

static void run_lz4(struct deflater *deflater, struct bytes bytes) {
    size_t size = LZ4F_compressBound(bytes.size, &lz4_preferences);
    keep_lz4(deflater->out, LZ4F_compressUpdate(deflater->lz4, room(deflater->out, size), size,
                                                bytes.data, bytes.size, NULL));
}

static void run_zstd(struct deflater *deflater, struct bytes bytes, ZSTD_EndDirective directive) {
    ZSTD_inBuffer from = {.src = bytes.data, .size = bytes.size};
    size_t pending = 0;
    do {
        ZSTD_outBuffer to = {.dst = room(deflater->out, STEP_BYTES), .size = STEP_BYTES};
        pending = ZSTD_compressStream2(deflater->zstd, &to, &from, directive);
        CHECK(!ZSTD_isError(pending));
        deflater->out->size += to.pos;
    } while (directive == ZSTD_e_end ? pending > 0 : from.pos < from.size);
}

void deflater_write(struct deflater *deflater, struct bytes bytes) {
    for (size_t pos = 0; pos < bytes.size; pos += STEP_BYTES) {
        struct bytes piece = bytes_slice(bytes, pos, MIN(bytes.size - pos, (size_t)STEP_BYTES));
        switch (deflater->codec) {
        case CODEC_NONE: break;
        case CODEC_GZIP: run_gzip(deflater, piece, Z_NO_FLUSH); break;
        case CODEC_SNAPPY: run_snappy(deflater->out, piece); break;
        case CODEC_LZ4: run_lz4(deflater, piece); break;
        case CODEC_ZSTD: run_zstd(deflater, piece, ZSTD_e_continue); break;
        }
    }
}

void deflater_finish(struct deflater *deflater) {
    if (deflater->codec == CODEC_GZIP) run_gzip(deflater, BYTES_LITERAL(""), Z_FINISH);
    if (deflater->codec == CODEC_ZSTD) run_zstd(deflater, BYTES_LITERAL(""), ZSTD_e_end);
    if (deflater->codec == CODEC_LZ4) {
        size_t size = LZ4F_compressBound(0, &lz4_preferences);
        keep_lz4(deflater->out,
                 LZ4F_compressEnd(deflater->lz4, room(deflater->out, size), size, NULL));
    }
}
