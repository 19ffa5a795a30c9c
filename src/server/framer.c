#include "server/framer.h"

enum {
    SIZE_BYTES = 4,
    HEADER_BYTES_MIN = 8, /* Key, version and correlation id. */
    /* So small that no login waits for it, however many others fill their pool. */
    LOGIN_SMALL_BYTES_MAX = 2 * FRAMER_HEAD_BYTES,
    LOGIN_FRAME_COUNT_MAX = 16, /* A login takes five. More only fill the socket with replies. */
};

static struct reader read_prefix(const struct framer *framer) {
    return reader_of(bytes_at(framer->prefix, framer->prefix_bytes));
}

static int32_t frame_size(const struct framer *framer) {
    struct reader in = read_prefix(framer);
    return reader_i32(&in);
}

static int64_t now_us_of(const struct framer *framer) {
    return clock_now_us(framer->dispatcher->services->host.clock);
}

/* A bare token has only its size. */
static size_t wanted_prefix_bytes(const struct framer *framer) {
    return pipeline_awaits_bare_token(framer->pipeline) ? SIZE_BYTES : FRAMER_PREFIX_BYTES;
}

bool framer_starts_like_http(struct bytes start) {
    static const char methods[][SIZE_BYTES + 1] = {"GET ", "POST", "PUT ", "HEAD", "DELE",
                                                   "OPTI", "PATC", "CONN", "PRI "};
    for (size_t i = 0; i < COUNT_OF(methods) && start.size >= SIZE_BYTES; i++) {
        if (memcmp(start.data, methods[i], SIZE_BYTES) == 0) return true;
    }
    return false;
}

struct size_limit {
    size_t bytes;
    const char *name;
};

static struct size_limit size_limit_of(const struct framer *framer) {
    const struct broker_settings *settings = framer->dispatcher->services->settings;
    struct size_limit limit = {(size_t)settings->socket_request_max_bytes,
                               "socket.request.max.bytes"};
    struct size_limit other =
        pipeline_is_logged_in(framer->pipeline)
            ? (struct size_limit){memory_pools_frame_bytes_max(framer->dispatcher->pools),
                                  "what memory.bytes allows for one"}
            : (struct size_limit){(size_t)settings->login_frame_bytes_max,
                                  "sasl.server.max.receive.size, the limit before a login"};
    return other.bytes < limit.bytes ? other : limit;
}

static bool check_size(const struct framer *framer, struct error *err) {
    int32_t size = frame_size(framer);
    int32_t least = pipeline_awaits_bare_token(framer->pipeline) ? 1 : HEADER_BYTES_MIN;
    struct size_limit limit = size_limit_of(framer);
    if (size >= least && (size_t)size <= limit.bytes) return true;
    if (framer->prefix[0] == 0x16 && framer->prefix[1] == 0x03) {
        return error_set(err, ERR_INVALID,
                         "it began a TLS handshake, but this listener is plaintext: set the "
                         "client's security.protocol to %sPLAINTEXT",
                         pipeline_is_logged_in(framer->pipeline) ? "" : "SASL_");
    }
    if (framer_starts_like_http(bytes_at(framer->prefix, framer->prefix_bytes))) {
        return error_set(err, ERR_INVALID,
                         "it sent an HTTP request to the Kafka port: use the admin.listener");
    }
    if (size < least) {
        return error_set(err, ERR_INVALID, "a frame size of %" PRId32 " bytes is invalid", size);
    }
    return error_set(err, ERR_LIMIT, "a frame of %" PRId32 " bytes is larger than %s (%zu)", size,
                     limit.name, limit.bytes);
}

/* Checks as much of the prefix as there is. */
static bool check_prefix(const struct framer *framer, struct error *err) {
    if (framer->frame_count > LOGIN_FRAME_COUNT_MAX && !pipeline_is_logged_in(framer->pipeline)) {
        return error_set(err, ERR_LIMIT, "it sent over %d requests without a login",
                         LOGIN_FRAME_COUNT_MAX);
    }
    if (framer->prefix_bytes >= SIZE_BYTES && !check_size(framer, err)) return false;
    if (framer->prefix_bytes < FRAMER_PREFIX_BYTES) return true;
    struct reader in = reader_of(bytes_at(framer->prefix + SIZE_BYTES, 4));
    int16_t key = reader_i16(&in);
    int16_t version = reader_i16(&in);
    struct served_api *api = NULL;
    return dispatcher_find(framer->dispatcher, key, version, &api, err) &&
           pipeline_check_key(framer->pipeline, key, err);
}

static void begin_frame(struct framer *framer, struct budget *budget, int64_t now_us) {
    size_t header_bytes = framer->prefix_bytes - SIZE_BYTES;
    framer->frame = chunk_new(budget, (size_t)frame_size(framer));
    memcpy(framer->frame->data, framer->prefix + SIZE_BYTES, header_bytes);
    mem_copy(framer->frame->data + header_bytes, framer->head, framer->filled_bytes);
    mem_free(TAKE(framer->head));
    framer->filled_bytes += header_bytes;
    framer->prefix_bytes = 0;
    framer->reserved_us = now_us;
}

static void reserve(struct framer *framer) {
    struct memory_pools *pools = framer->dispatcher->pools;
    struct reader in = read_prefix(framer);
    size_t size = reader_u32(&in);
    struct budget *budget = pipeline_is_logged_in(framer->pipeline)
                                ? memory_pools_for_frame(pools, reader_i16(&in), size)
                                : &pools->logins;
    int64_t now_us = now_us_of(framer);
    framer->claim = (struct budget_claim){chunk_cost_bytes(size), framer->granted, now_us};
    if (budget == &pools->logins && size <= LOGIN_SMALL_BYTES_MAX) {
        budget_charge(budget, framer->claim.bytes);
    } else if (!budget_acquire(budget, &framer->claim)) {
        framer->awaited = budget;
        return;
    }
    begin_frame(framer, budget, now_us);
}

static void take_prefix(struct framer *framer, struct reader *in) {
    if (framer->prefix_bytes == 0) framer->frame_count++;
    size_t size = MIN(reader_left(in), wanted_prefix_bytes(framer) - framer->prefix_bytes);
    reader_copy(in, framer->prefix + framer->prefix_bytes, size);
    framer->prefix_bytes += size;
    struct error err;
    if (!check_prefix(framer, &err)) framer_fail(framer, err.text);
}

/* The bytes that complete the head are left in `in`, for the frame. */
static void take_head(struct framer *framer, struct reader *in) {
    size_t rest_bytes = (size_t)frame_size(framer) - (framer->prefix_bytes - SIZE_BYTES);
    size_t size = reader_left(in);
    if (framer->filled_bytes + size >= MIN(rest_bytes, (size_t)FRAMER_HEAD_BYTES)) {
        reserve(framer);
        return;
    }
    if (framer->head == NULL) framer->head = mem_alloc_raw(FRAMER_HEAD_BYTES);
    reader_copy(in, framer->head + framer->filled_bytes, size);
    framer->filled_bytes += size;
}

bool framer_is_within_frame(const struct framer *framer) {
    return framer->frame != NULL || framer->prefix_bytes > 0;
}

bool framer_wants_bytes(const struct framer *framer) {
    if (framer->is_stopped || framer->awaited != NULL) return false;
    return framer_is_within_frame(framer) || pipeline_has_room(framer->pipeline);
}

size_t framer_feed(struct framer *framer, struct bytes bytes) {
    struct reader in = reader_of(bytes);
    while (reader_left(&in) > 0 && framer_wants_bytes(framer)) {
        if (framer->frame != NULL) {
            struct iovec space = framer_space(framer);
            size_t size = MIN(reader_left(&in), space.iov_len);
            reader_copy(&in, space.iov_base, size);
            framer_fill(framer, size);
        } else if (framer->prefix_bytes < wanted_prefix_bytes(framer)) {
            take_prefix(framer, &in);
        } else {
            take_head(framer, &in);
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
    if (framer->filled_bytes < framer->frame->size) return;
    framer->filled_bytes = 0;
    pipeline_push(framer->pipeline, TAKE(framer->frame));
}

void framer_resume(struct framer *framer) {
    struct budget *budget = TAKE(framer->awaited);
    if (framer->is_stopped) {
        budget_release(budget, framer->claim.bytes);
    } else {
        begin_frame(framer, budget, now_us_of(framer));
    }
}

void framer_end(struct framer *framer) {
    struct error err = {0};
    if (framer->frame != NULL) {
        error_fill(&err, ERR_INVALID, "a frame was truncated after %zu of its %" PRIu32 " bytes",
                   framer->filled_bytes, framer->frame->size);
    } else if (framer->prefix_bytes > 0) {
        error_fill(&err, ERR_INVALID, "a frame was truncated after %zu bytes",
                   framer->prefix_bytes + framer->filled_bytes);
    }
    if (err.code != ERR_NONE) framer_fail(framer, err.text);
    framer_stop(framer);
}

void framer_fail(struct framer *framer, const char *reason) {
    framer_stop(framer);
    pipeline_push_failure(framer->pipeline, reason);
}

void framer_stop(struct framer *framer) {
    framer->is_stopped = true;
    framer->prefix_bytes = 0;
    mem_free(TAKE(framer->head));
    chunk_unref(TAKE(framer->frame));
    if (framer->awaited != NULL && budget_cancel(framer->awaited, &framer->claim)) {
        framer->awaited = NULL;
    }
}
