#include "server/framer.h"

enum {
    SIZE_BYTES = 4,
    HEADER_BYTES_MIN = 8, /* Key, version and correlation id. */
};

static struct reader read_prefix(const struct framer *framer) {
    return reader_of(bytes_at(framer->prefix, framer->prefix_bytes));
}

static int32_t frame_size(const struct framer *framer) {
    struct reader in = read_prefix(framer);
    return reader_i32(&in);
}

static bool starts_like_http(const uint8_t *prefix) {
    static const char methods[][SIZE_BYTES + 1] = {"GET ", "POST", "PUT ", "HEAD", "DELE",
                                                   "OPTI", "PATC", "CONN", "PRI "};
    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        if (memcmp(prefix, methods[i], SIZE_BYTES) == 0) return true;
    }
    return false;
}

static bool check_size(const struct framer *framer, struct error *err) {
    int32_t size = frame_size(framer);
    if (size >= HEADER_BYTES_MIN && (size_t)size <= framer->frame_bytes_max) return true;
    if (framer->prefix[0] == 0x16 && framer->prefix[1] == 0x03) {
        return error_set(err, ERR_INVALID,
                         "it began a TLS handshake, but this listener is plaintext: set the "
                         "client's security.protocol to PLAINTEXT");
    }
    if (starts_like_http(framer->prefix)) {
        return error_set(err, ERR_INVALID,
                         "it sent an HTTP request to the Kafka port: use the admin.listener");
    }
    if (size < HEADER_BYTES_MIN) {
        return error_set(err, ERR_INVALID, "a frame size of %" PRId32 " bytes is invalid", size);
    }
    return error_set(err, ERR_LIMIT,
                     "a frame of %" PRId32 " bytes is larger than socket.request.max.bytes (%zu)",
                     size, framer->frame_bytes_max);
}

static void begin_frame(struct framer *framer, struct budget *budget) {
    framer->frame = chunk_new(budget, (size_t)frame_size(framer));
    framer->filled_bytes = FRAMER_PREFIX_BYTES - SIZE_BYTES;
    memcpy(framer->frame->data, framer->prefix + SIZE_BYTES, framer->filled_bytes);
    framer->prefix_bytes = 0;
}

/* Acts on as much of the prefix as there is. */
static bool admit(struct framer *framer, struct error *err) {
    if (framer->prefix_bytes >= SIZE_BYTES && !check_size(framer, err)) return false;
    if (framer->prefix_bytes < FRAMER_PREFIX_BYTES) return true;
    struct reader in = read_prefix(framer);
    size_t size = reader_u32(&in);
    int16_t key = reader_i16(&in);
    int16_t version = reader_i16(&in);
    struct served_api *api = NULL;
    if (!dispatcher_find(framer->dispatcher, key, version, &api, err)) return false;

    framer->frame_count++;
    struct budget *budget = memory_pools_for_frame(framer->dispatcher->pools, key, size);
    int64_t now_us = clock_now_us(framer->dispatcher->services->host.clock);
    framer->claim = (struct budget_claim){chunk_cost_bytes(size), framer->granted, now_us};
    if (budget_acquire(budget, &framer->claim)) {
        begin_frame(framer, budget);
    } else {
        framer->awaited = budget;
    }
    return true;
}

static void fail(struct framer *framer, const struct error *cause) {
    framer_stop(framer);
    pipeline_push_failure(framer->pipeline, cause->text);
}

bool framer_wants_bytes(const struct framer *framer) {
    if (framer->is_stopped || framer->awaited != NULL) return false;
    return framer->frame != NULL || pipeline_has_room(framer->pipeline);
}

size_t framer_feed(struct framer *framer, struct bytes bytes) {
    struct reader in = reader_of(bytes);
    while (reader_left(&in) > 0 && framer_wants_bytes(framer)) {
        if (framer->frame != NULL) {
            struct iovec space = framer_space(framer);
            size_t size = MIN(reader_left(&in), space.iov_len);
            reader_copy(&in, space.iov_base, size);
            framer_fill(framer, size);
        } else {
            size_t size = MIN(reader_left(&in), FRAMER_PREFIX_BYTES - framer->prefix_bytes);
            reader_copy(&in, framer->prefix + framer->prefix_bytes, size);
            framer->prefix_bytes += size;
            struct error err;
            if (!admit(framer, &err)) fail(framer, &err);
        }
    }
    return in.pos;
}

struct iovec framer_space(const struct framer *framer) {
    struct chunk *frame = framer->frame;
    if (frame == NULL) return (struct iovec){0};
    return (struct iovec){frame->data + framer->filled_bytes, frame->size - framer->filled_bytes};
}

void framer_fill(struct framer *framer, size_t bytes) {
    if (bytes == 0) return;
    CHECK(framer->frame != NULL && bytes <= framer->frame->size - framer->filled_bytes);
    framer->filled_bytes += bytes;
    if (framer->filled_bytes == framer->frame->size) {
        pipeline_push(framer->pipeline, TAKE(framer->frame));
    }
}

void framer_resume(struct framer *framer) {
    struct budget *budget = TAKE(framer->awaited);
    if (framer->is_stopped) {
        budget_release(budget, framer->claim.bytes);
    } else {
        begin_frame(framer, budget);
    }
}

void framer_end(struct framer *framer) {
    struct error err = {0};
    if (framer->frame != NULL) {
        error_fill(&err, ERR_INVALID, "a frame was truncated after %zu of its %" PRIu32 " bytes",
                   framer->filled_bytes, framer->frame->size);
    } else if (framer->prefix_bytes > 0) {
        error_fill(&err, ERR_INVALID, "a frame was truncated within its first %d bytes",
                   FRAMER_PREFIX_BYTES);
    }
    if (err.code != ERR_NONE) fail(framer, &err);
    framer_stop(framer);
}

void framer_stop(struct framer *framer) {
    framer->is_stopped = true;
    chunk_unref(TAKE(framer->frame));
    if (framer->awaited != NULL && budget_cancel(framer->awaited, &framer->claim)) {
        framer->awaited = NULL;
    }
}
