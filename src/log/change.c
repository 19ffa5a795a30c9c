#include "log/change.h"

void change_encode_head(const struct change *change, struct writer *out) {
    writer_u8(out, (uint8_t)change->kind);
    writer_u64(out, change->log_id);
    switch (change->kind) {
    case CHANGE_CREATE: writer_i32(out, change->epoch); break;
    case CHANGE_APPEND:
        writer_u64(out, change->blob->id);
        writer_i64(out, change->wall_ms);
        writer_u8(out, change->index_choice == INDEX_ADD);
        break;
    case CHANGE_TRIM: writer_i64(out, change->offset); break;
    case CHANGE_EXPIRE_PRODUCERS: writer_i64(out, change->wall_ms); break;
    case CHANGE_REPLACE:
        writer_i64(out, change->offset);
        writer_i64(out, change->head_end);
        break;
    case CHANGE_SEAL:
    case CHANGE_ROLL:
    case CHANGE_INSTALL:
    case CHANGE_EDIT: break;
    }
}

size_t change_make_reference(uint8_t head[CHANGE_HEAD_BYTES_MAX]) {
    CHECK(head[0] == CHANGE_APPEND);
    head[0] = CHANGE_APPEND_BY_REFERENCE;
    return BATCH_HEADER_BYTES;
}

static bool set_reference(struct change *change, struct bytes header, struct error *err) {
    if (!batch_header_parse(header, &change->header, err)) return false;
    return (header.size == BATCH_HEADER_BYTES && !(change->header.attributes & BATCH_CONTROL)) ||
           error_set(err, ERR_INVALID, "a reference is not the header of a batch of records");
}

bool change_set_batch(struct change *change, struct bytes batch, struct error *err) {
    change->batch = batch;
    if (!batch_header_parse(batch, &change->header, err)) return false;
    if (change->header.size != batch.size) {
        return error_set(err, ERR_INVALID, "a batch of %zu bytes says that it has %zu", batch.size,
                         change->header.size);
    }
    if (!(change->header.attributes & BATCH_CONTROL)) return true;
    return batch_marker_read(batch, &change->header, &change->marker, err);
}

static bool decode_append(struct reader *in, struct blob_resolver *blobs, struct change *out,
                          struct error *err) {
    uint64_t blob_id = reader_u64(in);
    out->wall_ms = reader_i64(in);
    out->index_choice = reader_u8(in) != 0 ? INDEX_ADD : INDEX_SKIP;
    if (blob_id == 0) reader_fail(in, "an append names no blob");
    if (!reader_check(in, err)) return false;
    out->blob = blobs->resolve(blobs, blob_id);
    struct bytes rest = reader_bytes(in, reader_left(in));
    return in->data[0] == CHANGE_APPEND ? change_set_batch(out, rest, err)
                                        : set_reference(out, rest, err);
}

uint64_t change_peek_log_id(struct bytes record) {
    struct reader in = reader_of(record);
    reader_u8(&in);
    return reader_u64(&in);
}

bool change_decode(struct bytes record, struct blob_resolver *blobs, struct change *out,
                   struct error *err) {
    struct reader in = reader_of(record);
    uint8_t kind = reader_u8(&in);
    *out = (struct change){.kind = kind == CHANGE_APPEND_BY_REFERENCE ? CHANGE_APPEND : kind};
    out->log_id = reader_u64(&in);
    switch (out->kind) {
    case CHANGE_CREATE: out->epoch = reader_i32(&in); break;
    case CHANGE_APPEND: return decode_append(&in, blobs, out, err);
    case CHANGE_TRIM: out->offset = reader_i64(&in); break;
    case CHANGE_SEAL:
    case CHANGE_ROLL: break;
    case CHANGE_EDIT: out->edit = edit_decode(&in, blobs); break;
    case CHANGE_EXPIRE_PRODUCERS: out->wall_ms = reader_i64(&in); break;
    case CHANGE_INSTALL: out->state = reader_bytes(&in, reader_left(&in)); break;
    case CHANGE_REPLACE:
        out->offset = reader_i64(&in);
        out->head_end = reader_i64(&in);
        out->head = version_decode(&in, blobs);
        break;
    default: return error_set(err, ERR_UNSUPPORTED, "a change has unknown kind %d", out->kind);
    }
    if (reader_left(&in) > 0) reader_fail(&in, "bytes are left over");
    return reader_check(&in, err);
}

void change_deinit(struct change *change) {
    blob_handle_unref(TAKE(change->blob));
    edit_deinit(&change->edit);
    version_unref(TAKE(change->head));
}
