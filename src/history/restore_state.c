#include "history/restore_state.h"

#include "base/envelope.h"

enum { TOPIC_BYTES_MIN = 28, RECORD_BYTES_MIN = 12, LOG_BYTES_MIN = 12 };

static const struct envelope STATE_ENVELOPE = {"VRVQ", 1};

static void write_sized(struct writer *out, struct bytes bytes) {
    writer_u32(out, (uint32_t)bytes.size);
    writer_bytes(out, bytes);
}

static struct bytes read_sized(struct reader *in) {
    size_t size = reader_count(in, 1);
    return reader_bytes(in, size);
}

static const char *read_text(struct reader *in, struct arena *arena) {
    return (const char *)arena_copy(arena, read_sized(in)).data;
}

static void write_topic(const struct catalog_topic *topic, struct writer *out) {
    write_sized(out, bytes_of(topic->name));
    writer_bytes(out, bytes_at(topic->id.bytes, sizeof topic->id.bytes));
    writer_u32(out, (uint32_t)topic->entries.count);
    ARRAY_EACH(entry, &topic->entries) {
        write_sized(out, bytes_of(entry->name));
        write_sized(out, bytes_of(entry->value));
    }
    writer_u32(out, (uint32_t)topic->partition_count);
    for (int32_t i = 0; i < topic->partition_count; i++) writer_u64(out, topic->log_ids[i]);
}

static void read_topic(struct reader *in, struct arena *arena, struct catalog_topic *out) {
    out->name = read_text(in, arena);
    reader_copy(in, out->id.bytes, sizeof out->id.bytes);
    out->entries.count = reader_count(in, 2 * sizeof(uint32_t));
    out->entries.items = ARENA_ARRAY(arena, struct config_entry, out->entries.count);
    ARRAY_EACH(entry, &out->entries) {
        entry->name = read_text(in, arena);
        entry->value = read_text(in, arena);
    }
    size_t count = reader_count(in, sizeof(uint64_t));
    uint64_t *log_ids = ARENA_ARRAY(arena, uint64_t, count);
    for (size_t i = 0; i < count; i++) log_ids[i] = reader_u64(in);
    out->log_ids = log_ids;
    out->partition_count = (int32_t)count;
}

void restore_state_encode(const struct restore_state *state, struct writer *out) {
    size_t start_pos = envelope_begin(&STATE_ENVELOPE, out);
    writer_u32(out, (uint32_t)state->catalog.topics.count);
    ARRAY_EACH(topic, &state->catalog.topics) write_topic(topic, out);
    writer_u32(out, (uint32_t)state->catalog.records.count);
    ARRAY_EACH(record, &state->catalog.records) {
        write_sized(out, bytes_of(record->kind));
        write_sized(out, record->key);
        write_sized(out, record->value);
    }
    writer_u32(out, (uint32_t)state->logs.count);
    ARRAY_EACH(row, &state->logs) {
        writer_u64(out, row->id);
        write_sized(out, row->state);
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
    ARRAY_EACH(topic, &catalog->topics) read_topic(&in, &out->arena, topic);
    catalog->records.count = reader_count(&in, RECORD_BYTES_MIN);
    catalog->records.items =
        ARENA_ARRAY(&out->arena, struct catalog_record, catalog->records.count);
    ARRAY_EACH(record, &catalog->records) {
        record->kind = read_text(&in, &out->arena);
        record->key = read_sized(&in);
        record->value = read_sized(&in);
    }
    for (size_t left = reader_count(&in, LOG_BYTES_MIN); left > 0; left--) {
        struct log_row *row = ARRAY_PUSH(&out->logs);
        row->id = reader_u64(&in);
        row->state = read_sized(&in);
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
