#include "partition/snapshot.h"

#include "base/envelope.h"
#include "base/sized.h"
#include "catalog/topic_body.h"
#include "partition/partition.h"
#include "partition/topic_recovery.h"

static const struct envelope SNAPSHOT_ENVELOPE = {"VRVN", 1};

enum { TOPIC_BYTES_MIN = 32, OFFSET_BYTES_MIN = 24 };

const char *snapshot_kind_name(enum snapshot_kind kind) {
    static const char *const names[] = {"manual", "scheduled", "delete", "rewind", "cut", "alter"};
    return names[kind];
}

struct snapshot *snapshot_new(enum snapshot_kind kind, int64_t created_wall_ms) {
    struct snapshot *snapshot = MEM_NEW(struct snapshot);
    refcount_init(&snapshot->refs);
    snapshot->kind = kind;
    snapshot->created_wall_ms = created_wall_ms;
    snapshot->expires_wall_ms = INT64_MAX;
    return snapshot;
}

struct snapshot *snapshot_ref(struct snapshot *snapshot) {
    refcount_add(&snapshot->refs);
    return snapshot;
}

void snapshot_unref(struct snapshot *snapshot) {
    if (snapshot == NULL || !refcount_drop(&snapshot->refs)) return;
    ARRAY_EACH(each, &snapshot->topics) {
        topic_unref(each->topic);
        ARRAY_DEINIT(&each->offsets);
    }
    ARRAY_DEINIT(&snapshot->topics);
    arena_deinit(&snapshot->arena);
    mem_free(snapshot);
}

const struct snapshot_topic *snapshot_find_topic(const struct snapshot *snapshot,
                                                 struct bytes name) {
    for (size_t low = 0, high = snapshot->topics.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        int order = bytes_compare(bytes_of(snapshot->topics.items[middle].topic->name), name);
        if (order == 0) return &snapshot->topics.items[middle];
        if (order > 0) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    return NULL;
}

int64_t snapshot_partition_count(const struct snapshot *snapshot) {
    int64_t count = 0;
    ARRAY_EACH(each, &snapshot->topics) count += each->topic->partition_count;
    return count;
}

void snapshot_drop_logs(const struct snapshot *snapshot) {
    ARRAY_EACH(each, &snapshot->topics) {
        for (int32_t i = 0; i < each->topic->partition_count; i++) {
            if (each->topic->partitions[i] != NULL) partition_drop(each->topic->partitions[i]);
        }
    }
}

void snapshot_list_cleanup(struct snapshot_list *list) {
    ARRAY_EACH(snapshot, list) snapshot_unref(*snapshot);
    ARRAY_DEINIT(list);
}

static void encode_topic(const struct snapshot_topic *saved, struct writer *out) {
    const struct topic *topic = saved->topic;
    AUTO_FREE uint64_t *log_ids = mem_alloc_array((size_t)topic->partition_count, sizeof *log_ids);
    for (int32_t i = 0; i < topic->partition_count; i++) {
        log_ids[i] = partition_log_id(topic->partitions[i]);
    }
    struct catalog_topic stored = {topic->name, topic->id, topic->entries, log_ids,
                                   topic->partition_count};
    sized_write(out, bytes_of(stored.name));
    topic_body_encode(&stored, out);
    writer_u32(out, (uint32_t)saved->offsets.count);
    ARRAY_EACH(offset, &saved->offsets) {
        sized_write(out, offset->group_id);
        writer_i32(out, offset->partition);
        writer_i32(out, offset->leader_epoch);
        writer_i64(out, offset->offset);
        sized_write(out, offset->metadata);
    }
}

void snapshot_encode(const struct snapshot *snapshot, struct writer *out) {
    size_t start_pos = envelope_begin(&SNAPSHOT_ENVELOPE, out);
    writer_u64(out, snapshot->number);
    writer_u8(out, (uint8_t)snapshot->kind);
    writer_i64(out, snapshot->created_wall_ms);
    writer_i64(out, snapshot->expires_wall_ms);
    writer_u32(out, (uint32_t)snapshot->topics.count);
    ARRAY_EACH(saved, &snapshot->topics) encode_topic(saved, out);
    envelope_end(start_pos, out);
}

static struct catalog_topic decode_topic(struct reader *in, struct arena *arena) {
    struct catalog_topic topic = {.name = sized_read_text(in, arena)};
    topic_body_decode(in, arena, &topic);
    if (topic.partition_count == 0) reader_fail(in, "a topic has no partitions");
    return topic;
}

static void decode_offsets(struct reader *in, struct arena *arena, struct stored_topic *out) {
    out->offsets.count = reader_count(in, OFFSET_BYTES_MIN);
    out->offsets.items = ARENA_ARRAY(arena, struct saved_offset, out->offsets.count);
    ARRAY_EACH(offset, &out->offsets) {
        offset->group_id = sized_read_copy(in, arena);
        offset->partition = reader_i32(in);
        offset->leader_epoch = reader_i32(in);
        offset->offset = reader_i64(in);
        offset->metadata = sized_read_copy(in, arena);
        if (offset->partition < 0 || offset->partition >= out->topic.partition_count) {
            reader_fail(in, "an offset is of no partition");
        }
    }
}

bool snapshot_decode(struct bytes record, struct arena *arena, struct stored_snapshot *out,
                     struct error *err) {
    struct reader in;
    if (!envelope_open(&SNAPSHOT_ENVELOPE, record, &in, err)) return false;
    out->number = reader_u64(&in);
    uint8_t kind = reader_u8(&in);
    out->kind = kind;
    out->created_wall_ms = reader_i64(&in);
    out->expires_wall_ms = reader_i64(&in);
    out->topics.count = reader_count(&in, TOPIC_BYTES_MIN);
    out->topics.items = ARENA_ARRAY(arena, struct stored_topic, out->topics.count);
    const char *last_name = "";
    ARRAY_EACH(stored, &out->topics) {
        stored->topic = decode_topic(&in, arena);
        decode_offsets(&in, arena, stored);
        if (strcmp(last_name, stored->topic.name) >= 0) reader_fail(&in, "topics are out of order");
        last_name = stored->topic.name;
    }
    if (kind > SNAPSHOT_BEFORE_ALTER ||
        (snapshot_kind_is_undo(out->kind) && out->topics.count != 1)) {
        reader_fail(&in, "it is of no known kind");
    }
    return envelope_close(&in, err);
}

bool snapshot_open(const struct topics_options *options, struct bytes name, struct bytes record,
                   const struct topic *base, struct snapshot **out, struct error *err) {
    AUTO(snapshot) *snapshot = snapshot_new(SNAPSHOT_MANUAL, 0);
    struct stored_snapshot stored;
    if (!topic_name_check(name, err) || !snapshot_decode(record, &snapshot->arena, &stored, err)) {
        return false;
    }
    snapshot->name = (const char *)arena_copy(&snapshot->arena, name).data;
    snapshot->number = stored.number;
    snapshot->kind = stored.kind;
    snapshot->created_wall_ms = stored.created_wall_ms;
    snapshot->expires_wall_ms = stored.expires_wall_ms;
    ARRAY_EACH(each, &stored.topics) {
        struct snapshot_topic *saved = ARRAY_PUSH(&snapshot->topics);
        if (!topic_recovery_open(options, &each->topic, base, &saved->topic, err)) {
            return error_wrap(err, "topic %s", QUOTED(bytes_of(each->topic.name)));
        }
        ARRAY_EACH(offset, &each->offsets) *ARRAY_PUSH(&saved->offsets) = *offset;
    }
    *out = TAKE(snapshot);
    return true;
}
