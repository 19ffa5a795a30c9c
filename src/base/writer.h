/* Builds big-endian binary formats, or text, in a buffer that grows. A zeroed writer is empty.
 * Large runs can be borrowed instead of copied, and are then sent with writer_gather. */
#pragma once

#include "base/array.h"
#include "base/bytes.h"

#include <endian.h>
#include <sys/uio.h>

struct writer_loan {
    size_t pos; /* It goes before this byte of `data`. */
    struct bytes bytes;
};

struct writer {
    uint8_t *data; /* The copied bytes. */
    size_t size;
    size_t capacity;
    bool is_fixed;
    ARRAY(struct writer_loan) loans;
    size_t loan_bytes;
};

/* Writes into the caller's memory, for formats of known size. An overrun is a bug, and aborts. */
static inline struct writer writer_over(void *memory, size_t capacity) {
    return (struct writer){.data = memory, .capacity = capacity, .is_fixed = true};
}

void writer_deinit(struct writer *out);
void writer_clear(struct writer *out); /* Keeps the memory. */
static inline void writer_cleanup(struct writer *out) {
    writer_deinit(out);
}

/* Makes room for `size` more bytes. */
void writer_reserve(struct writer *out, size_t size);

/* Appends `size` bytes for the caller to fill before the next write. */
static inline uint8_t *writer_extend(struct writer *out, size_t size) {
    if (out->data == NULL || size > out->capacity - out->size) writer_reserve(out, size);
    out->size += size;
    return out->data + out->size - size;
}

static inline void writer_bytes(struct writer *out, struct bytes bytes) {
    if (bytes.size > 0) memcpy(writer_extend(out, bytes.size), bytes.data, bytes.size);
}

static inline void writer_u8(struct writer *out, uint8_t value) {
    *writer_extend(out, 1) = value;
}

static inline void writer_u16(struct writer *out, uint16_t value) {
    value = htobe16(value);
    writer_bytes(out, bytes_at(&value, sizeof value));
}

static inline void writer_u32(struct writer *out, uint32_t value) {
    value = htobe32(value);
    writer_bytes(out, bytes_at(&value, sizeof value));
}

static inline void writer_u64(struct writer *out, uint64_t value) {
    value = htobe64(value);
    writer_bytes(out, bytes_at(&value, sizeof value));
}

static inline void writer_i8(struct writer *out, int8_t value) {
    writer_u8(out, (uint8_t)value);
}

static inline void writer_i16(struct writer *out, int16_t value) {
    writer_u16(out, (uint16_t)value);
}

static inline void writer_i32(struct writer *out, int32_t value) {
    writer_u32(out, (uint32_t)value);
}

static inline void writer_i64(struct writer *out, int64_t value) {
    writer_u64(out, (uint64_t)value);
}

static inline void writer_uvarint(struct writer *out, uint64_t value) {
    for (; value >= 0x80; value >>= 7) writer_u8(out, (uint8_t)(value | 0x80));
    writer_u8(out, (uint8_t)value);
}

/* Zigzag, for 32 and 64 bits alike. */
static inline void writer_varint(struct writer *out, int64_t value) {
    writer_uvarint(out, ((uint64_t)value << 1) ^ (uint64_t)(value >> 63));
}

/* Overwrites four copied bytes, such as a length that was not known in time. */
void writer_patch_u32(struct writer *out, size_t pos, uint32_t value);

/* Appends text, without its NUL. */
PRINTF_LIKE(2) void writer_format(struct writer *out, const char *format, ...);

/* Appends bytes that must stay valid and unchanged while the writer is used. */
void writer_borrow(struct writer *out, struct bytes bytes);

/* Copied and borrowed bytes together. */
static inline size_t writer_total_bytes(const struct writer *out) {
    return out->size + out->loan_bytes;
}

/* Describes the content after its first `skip` bytes. Returns how many pieces it filled. */
size_t writer_gather(const struct writer *out, size_t skip, struct iovec *pieces, size_t count_max);

/* The content in one piece, valid until the next write. Copies in whatever was borrowed. */
struct bytes writer_result(struct writer *out);
