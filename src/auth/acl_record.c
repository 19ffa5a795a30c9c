#include "auth/acl_record.h"

#include "base/envelope.h"

static const struct envelope envelope = {"VrvA", 1};

static void write_text(struct writer *out, struct bytes text) {
    writer_u16(out, (uint16_t)text.size);
    writer_bytes(out, text);
}

static struct bytes read_text(struct reader *in) {
    size_t size = reader_u16(in);
    return reader_bytes(in, size);
}

struct catalog_record acl_record_encode(const struct acl *acl, struct arena *arena) {
    AUTO(writer) key = {0};
    writer_u8(&key, (uint8_t)acl->resource);
    writer_u8(&key, (uint8_t)acl->pattern);
    writer_u8(&key, (uint8_t)acl->operation);
    writer_u8(&key, (uint8_t)acl->permission);
    write_text(&key, acl->name);
    write_text(&key, acl->principal);
    write_text(&key, acl->host);
    AUTO(writer) value = {0};
    envelope_end(envelope_begin(&envelope, &value), &value);
    return (struct catalog_record){ACL_RECORD_KIND, arena_copy(arena, writer_result(&key)),
                                   arena_copy(arena, writer_result(&value))};
}

bool acl_record_decode(const struct catalog_record *record, struct acl *out, struct error *err) {
    struct reader in;
    if (!envelope_open(&envelope, record->value, &in, err) || !envelope_close(&in, err)) {
        return false;
    }
    in = reader_of(record->key);
    out->resource = reader_u8(&in);
    out->pattern = reader_u8(&in);
    out->operation = reader_u8(&in);
    out->permission = reader_u8(&in);
    out->name = read_text(&in);
    out->principal = read_text(&in);
    out->host = read_text(&in);
    return envelope_close(&in, err) && acl_check(out, err);
}
