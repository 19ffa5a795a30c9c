#include "history/restore_state.h"

#include "base/envelope.h"
#include "base/sized.h"
#include "catalog/topic_body.h"

enum { TOPIC_BYTES_MIN = 28, RECORD_BYTES_MIN = 12, LOG_BYTES_MIN = 12 };

static const struct envelope STATE_ENVELOPE = {"VRVQ", 1};

void restore_state_encode(const struct restore_state *state, struct writer *out) {
    size_t start_pos = envelope_begin(&STATE_ENVELOPE, out);
    writer_u32(out, (uint32_t)state->catalog.topics.count);
    ARRAY_EACH(topic, &state->catalog.topics) {
        sized_write(out, bytes_of(topic->name));
        topic_body_encode(topic, out);
    }
    writer_u32(out, (uint32_t)state->catalog.records.count);
    ARRAY_EACH(record, &state->catalog.records) {
        sized_write(out, bytes_of(record->kind));
        sized_write(out, record->key);
        sized_write(out, record->value);
    }
    writer_u32(out, (uint32_t)state->logs.count);
    ARRAY_EACH(row, &state->logs) {
        writer_u64(out, row->id);
        sized_write(out, row->state);
    }
    writer_u32(out, (uint32_t)state->local_blob_ids.count);
    ARRAY_EACH(id, &state->local_blob_ids) writer_u64(out, *id);
    envelope_end(start_pos, out);
}

bool restore_state_decode(struct bytes bytes, struct restore_state *out, struct error *err) {
    *out = (struct restore_state){0};
    struct reader in;
    if (!envelope_open(&STATE_ENVELOPE, bytes, &in, err)) return false;
    struct catalog_content *catalog = &out->catalog;
    catalog->topics.count = reader_count(&in, TOPIC_BYTES_MIN);
    catalog->topics.items = ARENA_ARRAY(&out->arena, struct catalog_topic, catalog->topics.count);
    ARRAY_EACH(topic, &catalog->topics) {
        topic->name = sized_read_text(&in, &out->arena);
        topic_body_decode(&in, &out->arena, topic);
    }
    catalog->records.count = reader_count(&in, RECORD_BYTES_MIN);
    catalog->records.items =
        ARENA_ARRAY(&out->arena, struct catalog_record, catalog->records.count);
    ARRAY_EACH(record, &catalog->records) {
        record->kind = sized_read_text(&in, &out->arena);
        record->key = sized_read(&in);
        record->value = sized_read(&in);
    }
    for (size_t left = reader_count(&in, LOG_BYTES_MIN); left > 0; left--) {
        struct log_row *row = ARRAY_PUSH(&out->logs);
        row->id = reader_u64(&in);
        row->state = sized_read(&in);
    }
    for (size_t left = reader_count(&in, sizeof(uint64_t)); left > 0; left--) {
        *ARRAY_PUSH(&out->local_blob_ids) = reader_u64(&in);
    }
    return envelope_close(&in, err);
}

void restore_state_cleanup(struct restore_state *state) {
    ARRAY_DEINIT(&state->logs);
    ARRAY_DEINIT(&state->local_blob_ids);
    arena_deinit(&state->arena);
}
