#include "cluster/frame.h"

#include "base/envelope.h"
#include "base/sized.h"

static const struct envelope FRAME_ENVELOPE = {"VCFR", 1};

void stream_frame_encode(struct object_name name, const struct list *entries, struct writer *out) {
    size_t start_pos = envelope_begin(&FRAME_ENVELOPE, out);
    writer_u32(out, name.session);
    writer_u64(out, name.number);
    bool is_first = true;
    LIST_EACH(link, entries) {
        const struct journal_entry *entry = CONTAINER_OF(link, struct journal_entry, link);
        if (entry->head_bytes == 0) continue;
        if (TAKE(is_first)) writer_u64(out, entry->seq);
        writer_i32(out, entry->epoch);
        writer_u32(out, (uint32_t)(entry->head_bytes + entry->body_bytes));
        writer_bytes(out, bytes_at(entry->head, entry->head_bytes));
        if (entry->body != NULL) writer_bytes(out, bytes_at(entry->body->data, entry->body_bytes));
    }
    envelope_end(start_pos, out);
}

bool stream_frame_open(struct bytes content, struct object_name name, struct stream_frame *out,
                       struct error *err) {
    if (!envelope_open(&FRAME_ENVELOPE, content, &out->in, err)) return false;
    uint32_t session = reader_u32(&out->in);
    uint64_t number = reader_u64(&out->in);
    out->next_seq = reader_u64(&out->in);
    return (reader_ok(&out->in) && session == name.session && number == name.number) ||
           error_set(err, ERR_DAMAGED, "it has the content of another");
}

bool stream_frame_next(struct stream_frame *frame, struct stream_record *out) {
    if (reader_left(&frame->in) == 0) return false;
    out->seq = frame->next_seq++;
    out->epoch = reader_i32(&frame->in);
    out->bytes = sized_read(&frame->in);
    return reader_ok(&frame->in);
}

bool stream_frame_close(struct stream_frame *frame, struct error *err) {
    return envelope_close(&frame->in, err);
}
