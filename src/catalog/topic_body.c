#include "catalog/topic_body.h"

#include "base/sized.h"

void topic_body_encode(const struct catalog_topic *topic, struct writer *out) {
    writer_bytes(out, bytes_at(topic->id.bytes, sizeof topic->id.bytes));
    writer_u32(out, (uint32_t)topic->entries.count);
    ARRAY_EACH(entry, &topic->entries) {
        sized_write(out, bytes_of(entry->name));
        sized_write(out, bytes_of(entry->value));
    }
    writer_u32(out, (uint32_t)topic->partition_count);
    for (int32_t i = 0; i < topic->partition_count; i++) writer_u64(out, topic->log_ids[i]);
}

void topic_body_decode(struct reader *in, struct arena *arena, struct catalog_topic *out) {
    reader_copy(in, out->id.bytes, sizeof out->id.bytes);
    out->entries.count = reader_count(in, 2 * sizeof(uint32_t));
    out->entries.items = ARENA_ARRAY(arena, struct config_entry, out->entries.count);
    ARRAY_EACH(entry, &out->entries) {
        entry->name = sized_read_text(in, arena);
        entry->value = sized_read_text(in, arena);
    }
    size_t count = reader_count(in, sizeof(uint64_t));
    uint64_t *log_ids = ARENA_ARRAY(arena, uint64_t, count);
    for (size_t i = 0; i < count; i++) log_ids[i] = reader_u64(in);
    out->log_ids = log_ids;
    out->partition_count = (int32_t)count;
}
