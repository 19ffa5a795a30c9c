#include "server/first_topics.h"

#include "catalog/declared_topics.h"
#include "catalog/description.h"
#include "os/latch.h"
#include "partition/topics.h"

static const struct declared_topic *topic_of(const struct link *link) {
    return CONTAINER_OF(link, struct declared_topic, link);
}

static bool check_topic(const struct broker_settings *settings, const struct declared_topic *topic,
                        struct error *err) {
    struct bytes name = bytes_of(topic->name);
    if (!topic_name_check(name, err)) return false;
    if (topic_name_is_internal(name)) {
        return error_set(err, ERR_INVALID, "%s is internal: the broker creates it by itself",
                         topic->name);
    }
    if (topic->partition_count > settings->partition_count_max) {
        return error_set(err, ERR_INVALID, "the partitions of %s are above max.partitions",
                         topic->name);
    }
    struct topic_config config;
    return topic_config_resolve(&settings->topic_defaults, topic->entries, &config, err) &&
           topic_config_check(&config, err);
}

bool first_topics_check(const struct broker_settings *settings, struct error *err) {
    LIST_EACH(link, &settings->declared_topics) {
        const struct declared_topic *topic = topic_of(link);
        if (!check_topic(settings, topic, err)) return error_wrap(err, "%s", topic->origin);
    }
    return true;
}

static void warn_of_differences(const struct broker_settings *settings,
                                const struct declared_topic *declared, const struct topic *topic) {
    AUTO(writer) text = {0};
    if (declared->partition_count >= 0 && declared->partition_count != topic->partition_count) {
        writer_format(&text, ", partitions is %" PRId32 " and not %" PRId32, topic->partition_count,
                      declared->partition_count);
    }
    ARRAY_EACH(entry, &declared->entries) {
        const struct topic_key *key = topic_key_find(bytes_of(entry->name));
        const char *value = describe_topic_key(key, topic->entries, settings).values[0].text ?: "";
        if (strcmp(value, entry->value) == 0) continue;
        writer_format(&text, ", %s is %s and not %s", entry->name, QUOTED(bytes_of(value)),
                      QUOTED(bytes_of(entry->value)));
    }
    if (text.size == 0) return;
    struct bytes list = bytes_from(writer_result(&text), strlen(", "));
    logger_warn("topic %s differs from %s, and is left as it is: %.*s. Use `varve topic alter` to "
                "change it",
                topic->name, declared->origin, (int)list.size, (const char *)list.data);
}

static struct topic_change creation_of(const struct declared_topic *topic, struct arena *arena) {
    struct topic_change change = {
        .kind = TOPIC_CREATE,
        .name = bytes_of(topic->name),
        .partition_count = topic->partition_count,
        .replication_factor = -1,
        .edits.items = ARENA_ARRAY(arena, struct config_edit, topic->entries.count),
    };
    ARRAY_EACH(entry, &topic->entries) {
        change.edits.items[change.edits.count++] =
            (struct config_edit){CONFIG_SET, bytes_of(entry->name), bytes_of(entry->value)};
    }
    return change;
}

static bool check_outcomes(const struct topic_changes *changes, struct error *err) {
    ARRAY_EACH(change, changes) {
        /* Another broker of a cluster may have declared it too. */
        if (change->error == KAFKA_NONE || change->error == KAFKA_TOPIC_ALREADY_EXISTS) continue;
        error_fill(err, ERR_INVALID, "cannot create the declared topic %s: %s",
                   QUOTED(change->name), change->message);
        if (change->error != KAFKA_STORAGE_ERROR && change->error != KAFKA_LEADER_NOT_AVAILABLE) {
            return false;
        }
        logger_error("%s", err->text);
    }
    return true;
}

bool first_topics_create(const struct broker_settings *settings, struct topics *topics,
                         struct error *err) {
    AUTO(arena) arena = {0};
    struct topic_changes changes = {
        .items = ARENA_ARRAY(&arena, struct topic_change, settings->declared_topics.count)};
    LIST_EACH(link, &settings->declared_topics) {
        const struct declared_topic *declared = topic_of(link);
        AUTO(topic) *topic = topics_find(topics, bytes_of(declared->name));
        if (topic == NULL) {
            changes.items[changes.count++] = creation_of(declared, &arena);
        } else {
            warn_of_differences(settings, declared, topic);
        }
    }
    if (changes.count == 0) return true;
    struct latch latch;
    changes.done = latch_init(&latch);
    topics_change(topics, &changes);
    latch_wait(&latch);
    bool is_created = check_outcomes(&changes, err);
    topic_changes_deinit(&changes);
    return is_created;
}
