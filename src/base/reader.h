/* Reads big-endian binary formats. Failure is sticky: after it every read gives 0, so check once,
 * before acting on the values. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

#include <endian.h>

struct reader {
    const uint8_t *data;
    size_t size;
    size_t pos;
    const char *failure; /* A string constant, or NULL. */
    size_t failure_pos;
};

static inline struct reader reader_of(struct bytes bytes) {
    return (struct reader){.data = bytes.data, .size = bytes.size};
}

static inline size_t reader_left(const struct reader *in) {
    return in->size - in->pos;
}

static inline bool reader_ok(const struct reader *in) {
    return in->failure == NULL;
}

/* Keeps the first reason, which must be a string constant. */
static inline void reader_fail(struct reader *in, const char *reason) {
    if (in->failure == NULL) {
        in->failure = reason;
        in->failure_pos = in->pos;
    }
    in->pos = in->size;
}

/* Fails with ERR_INVALID, the reason and its position. */
MUST_USE bool reader_check(const struct reader *in, struct error *err);

/* Borrows the next `size` bytes. Null after a failure. */
static inline struct bytes reader_bytes(struct reader *in, size_t size) {
    if (size > reader_left(in)) reader_fail(in, "the data ends early");
    if (!reader_ok(in) || in->data == NULL) return (struct bytes){0};
    in->pos += size;
    return bytes_at(in->data + in->pos - size, size);
}

static inline void reader_copy(struct reader *in, void *out, size_t size) {
    if (__builtin_expect(size > reader_left(in), 0)) {
        reader_fail(in, "the data ends early");
        memset(out, 0, size);
    } else if (size > 0) {
        memcpy(out, in->data + in->pos, size);
        in->pos += size;
    }
}

static inline uint8_t reader_u8(struct reader *in) {
    uint8_t value = 0;
    reader_copy(in, &value, sizeof value);
    return value;
}

static inline uint16_t reader_u16(struct reader *in) {
    uint16_t value = 0;
    reader_copy(in, &value, sizeof value);
    return be16toh(value);
}

static inline uint32_t reader_u32(struct reader *in) {
    uint32_t value = 0;
    reader_copy(in, &value, sizeof value);
    return be32toh(value);
}

static inline uint64_t reader_u64(struct reader *in) {
    uint64_t value = 0;
    reader_copy(in, &value, sizeof value);
    return be64toh(value);
}

static inline int8_t reader_i8(struct reader *in) {
    return (int8_t)reader_u8(in);
}

static inline int16_t reader_i16(struct reader *in) {
    return (int16_t)reader_u16(in);
}

static inline int32_t reader_i32(struct reader *in) {
    return (int32_t)reader_u32(in);
}

static inline int64_t reader_i64(struct reader *in) {
    return (int64_t)reader_u64(in);
}

/* Seven bits a byte, lowest first, in at most `bits_max` bits. */
static inline uint64_t reader_base128(struct reader *in, unsigned bits_max) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < bits_max; shift += 7) {
        uint8_t byte = reader_u8(in);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) return reader_ok(in) ? value : 0;
    }
    reader_fail(in, "a varint is too long");
    return 0;
}

static inline uint32_t reader_uvarint(struct reader *in) {
    return (uint32_t)reader_base128(in, 32);
}

/* Zigzag. */
static inline int32_t reader_varint(struct reader *in) {
    uint32_t value = reader_uvarint(in);
    return (int32_t)((value >> 1) ^ -(value & 1));
}

static inline int64_t reader_varlong(struct reader *in) {
    uint64_t value = reader_base128(in, 64);
    return (int64_t)((value >> 1) ^ -(value & 1));
}

/* Reads a 32-bit count, and fails if that many items of at least `item_bytes` cannot follow. */
size_t reader_count(struct reader *in, size_t item_bytes);
