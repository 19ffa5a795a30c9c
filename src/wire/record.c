#include "wire/record.h"

enum {
    VARINT_BYTES_MAX = 5,
    RECORD_START_BYTES_MAX = 16,     /* Attributes, timestamp delta and offset delta. */
    SKIM_HOLD_BYTES_MAX = 64 * 1024, /* Skimming passes over a larger record piece by piece. */
};

/* Every produced record is parsed here. With the common path inlined whole and the rest kept out of
 * it, its readers stay in registers. */
#define COMMON_PATH __attribute__((flatten))
#define RARE_PATH __attribute__((noinline))

static inline struct bytes read_nullable(struct reader *in) {
    int32_t size = reader_varint(in);
    return size < 0 ? (struct bytes){0} : reader_bytes(in, (size_t)size);
}

struct record_header record_header_read(struct reader *in) {
    struct record_header header;
    header.key = read_nullable(in);
    if (bytes_is_null(header.key)) reader_fail(in, "a header has a null key");
    header.value = read_nullable(in);
    return header;
}

static bool has_failed(const struct record_cursor *cursor) {
    return cursor->failure.code != ERR_NONE;
}

/* Keeps the first failure. */
RARE_PATH static bool fail(struct record_cursor *cursor, const char *reason) {
    if (has_failed(cursor)) return false;
    return error_set(&cursor->failure, ERR_INVALID, "record %" PRId32 ": %s", cursor->index,
                     reason);
}

void record_cursor_init(struct record_cursor *cursor, struct bytes batch,
                        const struct batch_header *header, struct inflate_limits limits) {
    CHECK(batch.size == header->size);
    *cursor = (struct record_cursor){
        .header = *header,
        .record_bytes_max = SIZE_MAX,
        .unread = bytes_from(batch, BATCH_HEADER_BYTES),
    };
    int codec = header->attributes & BATCH_CODEC_MASK;
    if (codec > CODEC_ZSTD) {
        error_fill(&cursor->failure, ERR_INVALID, "compression type %d is not known", codec);
    } else if (header->record_count < 0) {
        error_fill(&cursor->failure, ERR_INVALID, "the record count is negative");
    } else if (codec != CODEC_NONE && cursor->unread.size > 0) {
        cursor->inflater = inflater_new((enum codec)codec, cursor->unread, limits.batch_bytes_max);
        cursor->record_bytes_max = limits.record_bytes_max;
        cursor->unread.size = 0;
    }
}

void record_cursor_deinit(struct record_cursor *cursor) {
    inflater_free(TAKE(cursor->inflater));
    writer_deinit(&cursor->window);
}

/* Makes `size` bytes unread, or all that there are. The window grows only as they arrive. */
RARE_PATH static void fill(struct record_cursor *cursor, size_t size) {
    if (cursor->unread.size >= size || cursor->inflater == NULL || has_failed(cursor)) return;
    struct writer *window = &cursor->window;
    window->size = cursor->unread.size;
    if (window->size > 0) memmove(window->data, cursor->unread.data, window->size);
    for (size_t before = SIZE_MAX; window->size < size && window->size != before;) {
        before = window->size;
        if (!inflater_read(cursor->inflater, window, &cursor->failure)) break;
    }
    cursor->unread = writer_result(window);
}

static int64_t add_wrapping(int64_t base, int64_t delta) {
    return (int64_t)((uint64_t)base + (uint64_t)delta);
}

static inline void read_start(const struct batch_header *header, struct reader *in,
                              struct record *out) {
    reader_u8(in); /* Attributes, of which none is defined. */
    out->timestamp = add_wrapping(header->base_timestamp, reader_varlong(in));
    out->offset = add_wrapping(header->base_offset, reader_varint(in));
    if (header->attributes & BATCH_LOG_APPEND_TIME) out->timestamp = header->max_timestamp;
}

static bool read_held(struct record_cursor *cursor, size_t size, struct record *out) {
    if (cursor->unread.size < size) {
        fill(cursor, size);
        if (has_failed(cursor) || cursor->unread.size < size) {
            return fail(cursor, "the data ends early");
        }
    }
    struct reader in = reader_of(bytes_slice(cursor->unread, 0, size));
    cursor->unread = bytes_from(cursor->unread, size);
    read_start(&cursor->header, &in, out);
    out->key = read_nullable(&in);
    out->value = read_nullable(&in);
    out->header_count = reader_varint(&in);
    out->headers = reader_bytes(&in, reader_left(&in));
    if (!reader_ok(&in)) return fail(cursor, in.failure);
    if (out->header_count == 0 && out->headers.size == 0) return true;

    struct reader headers = reader_of(out->headers);
    if (out->header_count < 0) reader_fail(&headers, "the header count is negative");
    for (int32_t i = 0; i < out->header_count && reader_ok(&headers); i++) {
        record_header_read(&headers);
    }
    if (reader_left(&headers) > 0) reader_fail(&headers, "bytes follow its last field");
    return reader_ok(&headers) || fail(cursor, headers.failure);
}

/* The rest of a record that is too large to hold. */
struct passage {
    struct record_cursor *cursor;
    size_t bytes_left;
};

static struct reader passage_peek(struct passage *passage, size_t size) {
    fill(passage->cursor, size);
    struct bytes unread = passage->cursor->unread;
    return reader_of(bytes_slice(unread, 0, MIN(unread.size, passage->bytes_left)));
}

static void passage_skip(struct passage *passage, size_t size) {
    struct record_cursor *cursor = passage->cursor;
    while (size > 0 && !has_failed(cursor)) {
        size_t step = MIN(passage_peek(passage, 1).size, size);
        if (step == 0) fail(cursor, "the data ends early");
        cursor->unread = bytes_from(cursor->unread, step);
        passage->bytes_left -= step;
        size -= step;
    }
}

static void passage_skip_read(struct passage *passage, const struct reader *in) {
    if (!reader_ok(in)) fail(passage->cursor, in->failure);
    passage_skip(passage, in->pos);
}

static int32_t passage_varint(struct passage *passage) {
    struct reader in = passage_peek(passage, VARINT_BYTES_MAX);
    int32_t value = reader_varint(&in);
    passage_skip_read(passage, &in);
    return value;
}

/* Gives null, or else empty. */
static struct bytes passage_nullable(struct passage *passage) {
    int32_t size = passage_varint(passage);
    if (size < 0) return (struct bytes){0};
    passage_skip(passage, (size_t)size);
    return BYTES_LITERAL("");
}

RARE_PATH static bool read_passing(struct record_cursor *cursor, size_t size, struct record *out) {
    struct passage passage = {.cursor = cursor, .bytes_left = size};
    struct reader in = passage_peek(&passage, RECORD_START_BYTES_MAX);
    read_start(&cursor->header, &in, out);
    passage_skip_read(&passage, &in);
    out->key = passage_nullable(&passage);
    out->value = passage_nullable(&passage);
    out->header_count = passage_varint(&passage);
    out->headers = BYTES_LITERAL("");
    if (out->header_count < 0) fail(cursor, "the header count is negative");
    for (int32_t i = 0; i < out->header_count && !has_failed(cursor); i++) {
        if (bytes_is_null(passage_nullable(&passage))) fail(cursor, "a header has a null key");
        passage_nullable(&passage);
    }
    if (passage.bytes_left > 0) fail(cursor, "bytes follow its last field");
    return !has_failed(cursor);
}

COMMON_PATH static bool advance(struct record_cursor *cursor, size_t hold_bytes_max,
                                struct record *out) {
    if (cursor->unread.size < VARINT_BYTES_MAX) fill(cursor, VARINT_BYTES_MAX);
    if (has_failed(cursor)) return false;
    if (cursor->index == cursor->header.record_count) {
        return cursor->unread.size > 0 && fail(cursor, "it is past the batch's record count");
    }
    struct reader in = reader_of(cursor->unread);
    int32_t length = reader_varint(&in);
    if (!reader_ok(&in)) return fail(cursor, in.failure);
    if (length < 0) return fail(cursor, "its size is negative");
    size_t size = (size_t)length;
    if (size > cursor->record_bytes_max) {
        return error_set(&cursor->failure, ERR_INVALID,
                         "record %" PRId32 ": it inflates to %zu bytes, and the limit is %zu",
                         cursor->index, size, cursor->record_bytes_max);
    }
    cursor->unread = bytes_from(cursor->unread, in.pos);
    bool is_held = size <= cursor->unread.size || size <= hold_bytes_max;
    if (!(is_held ? read_held(cursor, size, out) : read_passing(cursor, size, out))) return false;
    cursor->index++;
    return true;
}

bool record_cursor_next(struct record_cursor *cursor, struct record *out) {
    return advance(cursor, SIZE_MAX, out);
}

bool record_cursor_skim(struct record_cursor *cursor, struct record *out) {
    return advance(cursor, SKIM_HOLD_BYTES_MAX, out);
}

bool record_cursor_check(const struct record_cursor *cursor, struct error *err) {
    if (!has_failed(cursor)) return true;
    *err = cursor->failure;
    return false;
}
