#include "catalog/declared_topics.h"

#include "base/nearest_name.h"
#include "catalog/settings.h"

#include <strings.h>

static const char SECTION_WORD[] = "topic";

static const struct setting PARTITIONS = {
    "partitions", SETTING_INT, offsetof(struct declared_topic, partition_count),
    NULL,         1,           INT32_MAX};

static struct declared_topic *find_or_add(struct list *topics, struct bytes name,
                                          const char *origin, struct arena *arena) {
    LIST_EACH(link, topics) {
        struct declared_topic *topic = CONTAINER_OF(link, struct declared_topic, link);
        if (bytes_equal(bytes_of(topic->name), name)) return topic;
    }
    struct declared_topic *topic = ARENA_NEW(arena, struct declared_topic);
    topic->name = (const char *)arena_copy(arena, name).data;
    topic->origin = arena_format(arena, "%s", origin);
    topic->partition_count = -1;
    topic->entries.items = ARENA_ARRAY(arena, struct config_entry, topic_key_count);
    list_append(topics, &topic->link);
    return topic;
}

/* Other sections only group lines, so one that is nearly a topic's must not pass for such. */
bool declared_topics_begin(struct list *topics, struct bytes section, const char *origin,
                           struct arena *arena, struct declared_topic **out, struct error *err) {
    *out = NULL;
    section = setting_trim(section);
    size_t word_bytes = strlen(SECTION_WORD);
    if (section.size < word_bytes ||
        strncasecmp((const char *)section.data, SECTION_WORD, word_bytes) != 0) {
        return true;
    }
    struct bytes rest = bytes_from(section, word_bytes);
    if (bytes_equal(rest, BYTES_LITERAL("s"))) return true;
    if (rest.size == 0 || (rest.data[0] != ' ' && rest.data[0] != '\t')) {
        return error_set(err, ERR_INVALID, "section %s is not of the form [topic NAME]",
                         QUOTED(section));
    }
    struct bytes name = setting_trim(rest);
    if (name.size >= 2 && name.data[0] == '"' && name.data[name.size - 1] == '"') {
        name = bytes_slice(name, 1, name.size - 2);
    }
    *out = find_or_add(topics, name, origin, arena);
    return true;
}

static bool refuse_key(struct bytes key, struct error *err) {
    struct nearest_name nearest = {.wanted = key};
    nearest_name_offer(&nearest, PARTITIONS.name);
    for (size_t i = 0; i < topic_key_count; i++) {
        const char *broker_name = topic_keys[i].broker_name;
        if (broker_name != NULL && bytes_equal(key, bytes_of(broker_name))) {
            return error_set(err, ERR_INVALID, "%s is the broker's setting: a topic's is %s",
                             broker_name, topic_keys[i].setting.name);
        }
        nearest_name_offer(&nearest, topic_keys[i].setting.name);
    }
    if (bytes_equal(key, BYTES_LITERAL("num.partitions"))) {
        return error_set(err, ERR_INVALID,
                         "num.partitions is the broker's setting: a topic's is partitions");
    }
    for (size_t i = 0; i < broker_setting_own_count(); i++) {
        const char *name = broker_setting_at(i).name;
        if (!bytes_equal(key, bytes_of(name))) continue;
        return error_set(err, ERR_INVALID,
                         "%s is the broker's setting: put it above the first [topic NAME]", name);
    }
    return error_set(err, ERR_INVALID, "unknown topic config %s: the nearest is %s", QUOTED(key),
                     nearest.name);
}

bool declared_topic_set(struct declared_topic *topic, struct bytes key, struct bytes value,
                        struct arena *arena, struct error *err) {
    if (bytes_equal(key, bytes_of(PARTITIONS.name))) {
        return setting_parse(&PARTITIONS, value, arena, topic, err);
    }
    const struct topic_key *found = topic_key_find(key);
    if (found == NULL) return refuse_key(key, err);
    struct setting setting = found->setting;
    setting.has_units |= strcmp(strrchr(setting.name, '.') ?: "", ".bytes") == 0;
    if (!setting_parse(&setting, value, NULL, NULL, err)) return false;
    config_entries_put(&topic->entries, setting.name, setting_normalize(&setting, value, arena));
    return true;
}
