#include "base/envelope.h"

#include "base/crc32c.h"

enum { MAGIC_BYTES = 4, CRC_BYTES = 4 };

size_t envelope_begin(const struct envelope *envelope, struct writer *out) {
    size_t start_pos = out->size;
    writer_bytes(out, bytes_at(envelope->magic, MAGIC_BYTES));
    writer_u32(out, envelope->version);
    return start_pos;
}

void envelope_end(size_t start_pos, struct writer *out) {
    writer_u32(out, crc32c(bytes_at(out->data + start_pos, out->size - start_pos)));
}

bool envelope_open(const struct envelope *envelope, struct bytes record, struct reader *content,
                   struct error *err) {
    if (record.size < ENVELOPE_BYTES) return error_set(err, ERR_DAMAGED, "it is too short");
    struct bytes covered = bytes_slice(record, 0, record.size - CRC_BYTES);
    *content = reader_of(covered);
    if (!bytes_equal(reader_bytes(content, MAGIC_BYTES), bytes_at(envelope->magic, MAGIC_BYTES))) {
        return error_set(err, ERR_DAMAGED, "it does not begin with \"%s\"", envelope->magic);
    }
    uint32_t version = reader_u32(content);
    if (version > envelope->version) {
        return error_set(err, ERR_UNSUPPORTED,
                         "it has format version %" PRIu32 ", and this release reads up to %" PRIu32,
                         version, envelope->version);
    }
    struct reader trailer = reader_of(bytes_from(record, covered.size));
    return reader_u32(&trailer) == crc32c(covered) || error_set(err, ERR_DAMAGED, "bad CRC");
}

bool envelope_close(struct reader *content, struct error *err) {
    if (reader_left(content) > 0) reader_fail(content, "bytes are left over");
    if (reader_check(content, err)) return true;
    err->code = ERR_DAMAGED;
    return false;
}
