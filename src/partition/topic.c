/* One `struct topic`, and the rules for its name. The registry is in topics.c. */
#include "partition/partition.h"
#include "partition/topic_table.h"

#include <ctype.h>

struct topic *topic_new(struct bytes name, struct uuid id) {
    struct topic *topic = MEM_NEW(struct topic);
    refcount_init(&topic->refs);
    topic->name = (const char *)bytes_copy(name).data;
    topic->id = id;
    topic->is_internal = topic_name_is_internal(name);
    return topic;
}

void topic_init_partitions(struct topic *topic, const struct topic *base, int32_t count) {
    topic->partition_count = count;
    topic->partitions = mem_alloc_array((size_t)count, sizeof *topic->partitions);
    for (int32_t i = 0; base != NULL && i < base->partition_count; i++) {
        topic->partitions[i] = partition_ref(base->partitions[i]);
    }
}

struct topic *topic_new_like(const struct topic *source) {
    struct topic *topic = topic_new(bytes_of(source->name), source->id);
    topic->config = source->config;
    topic->entries.items = ARENA_ARRAY(&topic->arena, struct config_entry, source->entries.count);
    ARRAY_EACH(entry, &source->entries) {
        topic->entries.items[topic->entries.count++] =
            (struct config_entry){arena_format(&topic->arena, "%s", entry->name),
                                  arena_format(&topic->arena, "%s", entry->value)};
    }
    topic_init_partitions(topic, NULL, source->partition_count);
    return topic;
}

static uint64_t limit_of(const struct topic_config *config, int64_t value) {
    return (config->cleanup_policy & CLEANUP_DELETE) && value >= 0 ? (uint64_t)value : UINT64_MAX;
}

bool topic_discards_more(const struct topic *before, const struct topic *after) {
    const struct topic_config *was = &before->config;
    const struct topic_config *is = &after->config;
    if (limit_of(is, is->retention_ms) < limit_of(was, was->retention_ms) ||
        limit_of(is, is->retention_bytes) < limit_of(was, was->retention_bytes)) {
        return true;
    }
    return (is->cleanup_policy & CLEANUP_COMPACT) &&
           (!(was->cleanup_policy & CLEANUP_COMPACT) ||
            is->min_compaction_lag_ms < was->min_compaction_lag_ms);
}

struct topic *topic_ref(struct topic *topic) {
    refcount_add(&topic->refs);
    return topic;
}

void topic_unref(struct topic *topic) {
    if (topic == NULL || !refcount_drop(&topic->refs)) return;
    for (int32_t i = 0; topic->partitions != NULL && i < topic->partition_count; i++) {
        partition_unref(topic->partitions[i]);
    }
    mem_free(topic->partitions);
    mem_free(topic->name);
    arena_deinit(&topic->arena);
    mem_free(topic);
}

void topic_list_cleanup(struct topic_list *list) {
    ARRAY_EACH(topic, list) topic_unref(*topic);
    ARRAY_DEINIT(list);
}

bool topic_name_check(struct bytes name, struct error *err) {
    if (name.size == 0 || name.size > TOPIC_NAME_BYTES_MAX) {
        return error_set(err, ERR_INVALID, "a topic's name must have 1 to %d characters, not %zu",
                         TOPIC_NAME_BYTES_MAX, name.size);
    }
    if (bytes_equal(name, BYTES_LITERAL(".")) || bytes_equal(name, BYTES_LITERAL(".."))) {
        return error_set(err, ERR_INVALID, "a topic cannot be named %s", QUOTED(name));
    }
    for (size_t i = 0; i < name.size; i++) {
        uint8_t c = name.data[i];
        if (!isalnum(c) && c != '.' && c != '_' && c != '-') {
            return error_set(err, ERR_INVALID,
                             "topic name %s may have only ASCII letters, digits, '.', '_' and '-'",
                             QUOTED(name));
        }
    }
    return true;
}

bool topic_name_is_internal(struct bytes name) {
    return bytes_equal(name, BYTES_LITERAL(TOPIC_CONSUMER_OFFSETS)) ||
           bytes_equal(name, BYTES_LITERAL(TOPIC_TRANSACTION_STATE));
}
