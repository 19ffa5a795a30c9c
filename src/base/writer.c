#include "base/writer.h"

#include "base/mem.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    CAPACITY_MIN = 256,
    LOAN_BYTES_MIN = 2048, /* Below this a copy is cheaper than one more piece to send. */
};

void writer_deinit(struct writer *out) {
    if (!out->is_fixed) mem_free(out->data);
    ARRAY_DEINIT(&out->loans);
    *out = (struct writer){0};
}

void writer_clear(struct writer *out) {
    out->size = 0;
    out->loans.count = 0;
    out->loan_bytes = 0;
}

void writer_reserve(struct writer *out, size_t size) {
    if (out->data != NULL && size <= out->capacity - out->size) return;
    CHECK(!out->is_fixed && size <= SIZE_MAX / 2 - out->size);
    out->capacity = MAX(MAX(out->size + size, 2 * out->capacity), (size_t)CAPACITY_MIN);
    out->data = mem_resize(out->data, out->capacity, 1);
}

void writer_patch_u32(struct writer *out, size_t pos, uint32_t value) {
    CHECK(pos + sizeof value <= out->size);
    value = htobe32(value);
    memcpy(out->data + pos, &value, sizeof value);
}

void writer_format(struct writer *out, const char *format, ...) {
    for (size_t needed = 1;;) {
        writer_reserve(out, needed);
        size_t room = out->capacity - out->size;
        va_list arguments;
        va_start(arguments, format);
        int size = vsnprintf((char *)out->data + out->size, room, format, arguments);
        va_end(arguments);
        CHECK(size >= 0);
        needed = (size_t)size + 1;
        if (needed <= room) {
            out->size += (size_t)size;
            return;
        }
    }
}

void writer_borrow(struct writer *out, struct bytes bytes) {
    if (bytes.size < LOAN_BYTES_MIN || out->is_fixed) {
        writer_bytes(out, bytes);
        return;
    }
    *ARRAY_PUSH(&out->loans) = (struct writer_loan){.pos = out->size, .bytes = bytes};
    out->loan_bytes += bytes.size;
}

/* Even pieces are the copied runs around the loans, and odd pieces are the loans. */
static size_t piece_count(const struct writer *out) {
    return 2 * out->loans.count + 1;
}

static struct bytes piece_at(const struct writer *out, size_t index) {
    size_t loan = index / 2;
    if (index % 2 == 1) return out->loans.items[loan].bytes;
    size_t start = loan == 0 ? 0 : out->loans.items[loan - 1].pos;
    size_t end = loan == out->loans.count ? out->size : out->loans.items[loan].pos;
    return bytes_slice(bytes_at(out->data, out->size), start, end - start);
}

size_t writer_gather(const struct writer *out, size_t skip, struct iovec *pieces,
                     size_t count_max) {
    size_t count = 0;
    for (size_t i = 0; i < piece_count(out) && count < count_max; i++) {
        struct bytes piece = piece_at(out, i);
        if (skip >= piece.size) {
            skip -= piece.size;
            continue;
        }
        pieces[count++] = (struct iovec){(void *)(piece.data + skip), piece.size - skip};
        skip = 0;
    }
    return count;
}

struct bytes writer_result(struct writer *out) {
    if (out->loans.count > 0) {
        struct writer flat = {0};
        writer_reserve(&flat, writer_total_bytes(out));
        for (size_t i = 0; i < piece_count(out); i++) writer_bytes(&flat, piece_at(out, i));
        writer_deinit(out);
        *out = flat;
    }
    return out->data == NULL ? BYTES_LITERAL("") : bytes_at(out->data, out->size);
}
