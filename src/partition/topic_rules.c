#include "partition/topic_rules.h"

#include <stdio.h>

#define refuse(why, answer, ...) (error_fill(why, ERR_INVALID, __VA_ARGS__), (answer))

void topic_step_deinit(struct topic_step *step) {
    topic_unref(TAKE(step->before));
    topic_unref(TAKE(step->after));
}

static enum kafka_error configure(const struct topic_rules *rules, struct topic *topic,
                                  struct config_entries base, struct config_edits edits,
                                  struct error *why) {
    const struct broker_settings *settings = rules->settings;
    if (!config_entries_edit(base, edits, settings, &topic->arena, &topic->entries, why) ||
        !topic_config_resolve(&settings->topic_defaults, topic->entries, &topic->config, why) ||
        !topic_config_check(&topic->config, why)) {
        return KAFKA_INVALID_CONFIG;
    }
    /* It must be the topic's own value, as the broker's default can change at any start. */
    if (topic->is_internal && (topic->config.cleanup_policy != CLEANUP_COMPACT ||
                               config_entries_find(topic->entries, "cleanup.policy") == NULL)) {
        return refuse(why, KAFKA_INVALID_CONFIG, "%s must keep cleanup.policy=compact",
                      topic->name);
    }
    return KAFKA_NONE;
}

static enum kafka_error check_room(const struct topic_rules *rules, int32_t added_count,
                                   struct error *why) {
    int32_t count_max = rules->settings->partition_count_max;
    if (rules->table->partition_count + added_count <= count_max) return KAFKA_NONE;
    return refuse(why, KAFKA_POLICY_VIOLATION,
                  "the broker has %" PRId64 " partitions, and %" PRId32
                  " more would exceed its max.partitions of %" PRId32,
                  rules->table->partition_count, added_count, count_max);
}

static enum kafka_error check_brokers(const struct topic_rules *rules,
                                      const struct topic_assignments *assignments,
                                      struct error *why) {
    int32_t node_id = rules->settings->node_id;
    if (settings_have_cluster(rules->settings)) return KAFKA_NONE; /* It places them by itself. */
    ARRAY_EACH(assignment, assignments) {
        if (assignment->broker_count != 1 || assignment->broker_ids[0] != node_id) {
            return refuse(why, KAFKA_INVALID_REPLICA_ASSIGNMENT,
                          "each partition must be assigned to the only broker, %" PRId32, node_id);
        }
    }
    return KAFKA_NONE;
}

static enum kafka_error check_new_assignments(const struct topic_rules *rules,
                                              const struct topic_change *change,
                                              struct error *why) {
    if (change->partition_count != -1 || change->replication_factor != -1) {
        return refuse(why, KAFKA_INVALID_REQUEST,
                      "with assignments, the partition count and replication factor must be -1");
    }
    size_t count = change->assignments.count;
    AUTO_FREE bool *is_assigned = mem_alloc_array(count, sizeof(bool));
    ARRAY_EACH(assignment, &change->assignments) {
        if (assignment->index < 0 || (size_t)assignment->index >= count ||
            is_assigned[assignment->index]) {
            return refuse(why, KAFKA_INVALID_REPLICA_ASSIGNMENT,
                          "the assignments must name each partition from 0 to %zu once", count - 1);
        }
        is_assigned[assignment->index] = true;
    }
    return check_brokers(rules, &change->assignments, why);
}

static enum kafka_error count_partitions(const struct topic_rules *rules,
                                         const struct topic_change *change, int32_t *out,
                                         struct error *why) {
    if (change->assignments.count > 0) {
        *out = (int32_t)MIN(change->assignments.count, INT32_MAX);
        return check_new_assignments(rules, change, why);
    }
    if (change->replication_factor == 0 || change->replication_factor < -1) {
        return refuse(why, KAFKA_INVALID_REPLICATION_FACTOR,
                      "the replication factor must be above 0, or -1 for the default");
    }
    if (change->partition_count == 0 || change->partition_count < -1) {
        return refuse(why, KAFKA_INVALID_PARTITIONS,
                      "the number of partitions must be above 0, or -1 for the default");
    }
    *out = change->partition_count > 0 ? change->partition_count
                                       : rules->settings->default_partition_count;
    return KAFKA_NONE;
}

static enum kafka_error check_new_name(const struct topic_rules *rules, struct bytes name,
                                       struct error *why) {
    if (!topic_name_check(name, why)) return KAFKA_INVALID_TOPIC_EXCEPTION;
    const struct topic *other = topic_table_find_colliding(rules->table, name);
    if (other != NULL && bytes_equal(name, bytes_of(other->name))) {
        return refuse(why, KAFKA_TOPIC_ALREADY_EXISTS, "Topic '%s' already exists.", other->name);
    }
    if (other != NULL) {
        return refuse(why, KAFKA_INVALID_TOPIC_EXCEPTION,
                      "%s collides with topic %s: '.' and '_' count as the same", QUOTED(name),
                      other->name);
    }
    if (topic_names_collide(name, BYTES_LITERAL(TOPIC_CONSUMER_OFFSETS)) ||
        topic_names_collide(name, BYTES_LITERAL(TOPIC_TRANSACTION_STATE))) {
        return refuse(why, KAFKA_INVALID_TOPIC_EXCEPTION, "%s is kept for an internal topic",
                      QUOTED(name));
    }
    return KAFKA_NONE;
}

static enum kafka_error decide_create(const struct topic_rules *rules,
                                      const struct topic_change *change, struct topic_step *out,
                                      struct error *why) {
    enum kafka_error code = check_new_name(rules, change->name, why);
    if (code != KAFKA_NONE) return code;
    struct uuid id = change->partitions != NULL ? change->id : random_uuid(rules->random);
    struct topic *topic = out->after = topic_new(change->name, id);
    code = configure(rules, topic, (struct config_entries){0}, change->edits, why);
    if (code == KAFKA_NONE) code = count_partitions(rules, change, &topic->partition_count, why);
    return code == KAFKA_NONE ? check_room(rules, topic->partition_count, why) : code;
}

static enum kafka_error decide_internal(const struct topic_rules *rules, struct bytes name,
                                        struct topic_step *out, struct error *why) {
    const struct broker_settings *settings = rules->settings;
    bool is_offsets = bytes_equal(name, BYTES_LITERAL(TOPIC_CONSUMER_OFFSETS));
    char segment_bytes[16];
    (void)snprintf(segment_bytes, sizeof segment_bytes, "%" PRId32,
                   is_offsets ? settings->offsets_topic_segment_bytes
                              : settings->transaction_topic_segment_bytes);
    struct config_entry entries[] = {{"cleanup.policy", "compact"},
                                     {"compression.type", "producer"},
                                     {"segment.bytes", segment_bytes}};
    out->after = topic_new(name, random_uuid(rules->random));
    out->after->partition_count = is_offsets ? settings->offsets_topic_partition_count
                                             : settings->transaction_topic_partition_count;
    return configure(rules, out->after, (struct config_entries){entries, COUNT_OF(entries)},
                     (struct config_edits){0}, why);
}

static enum kafka_error decide_ensure(const struct topic_rules *rules, struct bytes name,
                                      struct topic_step *out, struct error *why) {
    struct topic *topic = topic_table_find(rules->table, name);
    if (topic != NULL) {
        *out = (struct topic_step){topic_ref(topic), topic_ref(topic)};
        return KAFKA_NONE;
    }
    if (topic_name_is_internal(name)) return decide_internal(rules, name, out, why);
    struct topic_change create = {.name = name, .partition_count = -1, .replication_factor = -1};
    return decide_create(rules, &create, out, why);
}

static enum kafka_error decide_grow(const struct topic_rules *rules,
                                    const struct topic_change *change, struct topic_step *out,
                                    struct error *why) {
    const struct topic *before = out->before;
    if (change->partition_count <= before->partition_count) {
        return refuse(why, KAFKA_INVALID_PARTITIONS,
                      "topic %s already has %" PRId32 " partitions, so %" PRId32 " is no increase",
                      before->name, before->partition_count, change->partition_count);
    }
    int32_t added_count = change->partition_count - before->partition_count;
    if (change->assignments.is_given && change->assignments.count != (size_t)added_count) {
        return refuse(why, KAFKA_INVALID_REPLICA_ASSIGNMENT,
                      "%" PRId32 " partitions are added, but %zu are assigned", added_count,
                      change->assignments.count);
    }
    enum kafka_error code = check_brokers(rules, &change->assignments, why);
    if (code == KAFKA_NONE) code = check_room(rules, added_count, why);
    if (code != KAFKA_NONE) return code;
    out->after = topic_new(bytes_of(before->name), before->id);
    out->after->partition_count = change->partition_count;
    /* Its config stays, even if the broker's defaults have come to contradict it. */
    out->after->config = before->config;
    bool is_copied = config_entries_edit(before->entries, (struct config_edits){0}, rules->settings,
                                         &out->after->arena, &out->after->entries, why);
    return is_copied ? KAFKA_NONE : KAFKA_INVALID_CONFIG;
}

static bool are_same_entries(struct config_entries left, struct config_entries right) {
    ARRAY_EACH(entry, &left) {
        const char *value = config_entries_find(right, entry->name);
        if (value == NULL || strcmp(value, entry->value) != 0) return false;
    }
    return left.count == right.count;
}

static enum kafka_error decide_config(const struct topic_rules *rules,
                                      const struct topic_change *change, struct topic_step *out,
                                      struct error *why) {
    struct topic *before = out->before;
    AUTO(topic) *after = topic_new(bytes_of(before->name), before->id);
    after->partition_count = before->partition_count;
    struct config_entries base =
        change->kind == TOPIC_EDIT_CONFIG ? before->entries : (struct config_entries){0};
    enum kafka_error code = configure(rules, after, base, change->edits, why);
    if (code != KAFKA_NONE) return code;
    out->after =
        are_same_entries(before->entries, after->entries) ? topic_ref(before) : TAKE(after);
    return KAFKA_NONE;
}

static enum kafka_error decide_existing(const struct topic_rules *rules,
                                        const struct topic_change *change, struct topic_step *out,
                                        struct error *why) {
    if (change->kind == TOPIC_DELETE && !rules->settings->can_delete_topics) {
        return refuse(why, KAFKA_TOPIC_DELETION_DISABLED, "delete.topic.enable is false");
    }
    bool is_by_id = bytes_is_null(change->name);
    struct topic *before = is_by_id ? topic_table_find_id(rules->table, change->id)
                                    : topic_table_find(rules->table, change->name);
    if (before == NULL && is_by_id) {
        return refuse(why, KAFKA_UNKNOWN_TOPIC_ID, "no topic has id %s", UUID_TEXT(change->id));
    }
    if (before == NULL) {
        return refuse(why, KAFKA_UNKNOWN_TOPIC_OR_PARTITION, "topic %s does not exist",
                      QUOTED(change->name));
    }
    out->before = topic_ref(before);
    if (before->is_internal && (change->kind == TOPIC_DELETE || change->kind == TOPIC_GROW)) {
        return refuse(why, KAFKA_INVALID_TOPIC_EXCEPTION,
                      "%s is internal, so it cannot be deleted or given more partitions",
                      before->name);
    }
    if (change->kind == TOPIC_DELETE) return KAFKA_NONE;
    if (change->kind == TOPIC_GROW) return decide_grow(rules, change, out, why);
    return decide_config(rules, change, out, why);
}

enum kafka_error topic_rules_decide(const struct topic_rules *rules,
                                    const struct topic_change *change, struct topic_step *out,
                                    struct error *why) {
    *out = (struct topic_step){0};
    enum kafka_error code = KAFKA_NONE;
    switch (change->kind) {
    case TOPIC_CREATE: code = decide_create(rules, change, out, why); break;
    case TOPIC_ENSURE: code = decide_ensure(rules, change->name, out, why); break;
    case TOPIC_DELETE:
    case TOPIC_GROW:
    case TOPIC_EDIT_CONFIG:
    case TOPIC_REPLACE_CONFIG: code = decide_existing(rules, change, out, why); break;
    case TOPIC_ADD_SNAPSHOT:
    case TOPIC_DROP_SNAPSHOT: break;
    }
    if (code != KAFKA_NONE) topic_step_deinit(out);
    return code;
}
