#include "sim/workload/topics.h"

#include "sim/workload/history.h"
#include "sim/workload/steering.h"
#include "sim/workload/writing.h"

#include <stdlib.h>

enum { LIVE_TOPIC_COUNT_MAX = 4, RESOURCE_TOPIC = 2, FILE_WAIT_MS = 30000 };

/* It stays small, so tombstones and markers go soon. */
#define STAMP_KEY "delete.retention.ms"

static struct known_topic *find_listed(struct ledger *ledger,
                                       const struct metadata_response_topic *listed) {
    ARRAY_EACH(each, &ledger->topics) {
        struct known_topic *topic = *each;
        if (topic->life == TOPIC_MAY_EXIST && bytes_equal(topic->name, listed->name)) {
            topic->id = listed->topic_id;
            ledger_set_life(ledger, topic, TOPIC_IS_LIVE);
        }
        if (uuid_equal(topic->id, listed->topic_id)) return topic;
    }
    return NULL;
}

static void check_listed(struct actor *actor, struct known_topic *topic,
                         const struct metadata_response_topic *listed, int32_t count_min) {
    struct world *world = actor->world;
    int32_t count = (int32_t)listed->partitions.count;
    EXPECT(world, topic->life != TOPIC_IS_GONE || topic->changed_at > actor->sent_at,
           "the deleted topic %s is back", topic->name.data);
    if (count < count_min || count > topic->partition_count_max) {
        world_fail(world, "topic %s has %d partitions", topic->name.data, count);
        return;
    }
    topic->partition_count = MAX(topic->partition_count, count);
    ARRAY_EACH(each, &listed->partitions) {
        struct known_partition *partition = &topic->partitions[each->partition_index];
        EXPECT(world, each->leader_epoch >= partition->epoch, "the epoch of %s fell",
               partition->name);
        partition->epoch = each->leader_epoch;
    }
}

/* Only the broker in charge is sure to know of the latest changes. */
static bool is_authoritative(const struct actor *actor, const void *reply) {
    return reply != NULL && machine_is_in_charge(actor->world, actor->connection->machine);
}

static bool survey(struct actor *actor) {
    struct ledger *ledger = actor->world->ledger;
    size_t topic_count = ledger->topics.count;
    struct known_topic *before = ARENA_ARRAY(&actor->arena, struct known_topic, topic_count);
    for (size_t i = 0; i < topic_count; i++) before[i] = *ledger->topics.items[i];
    struct metadata_request request;
    metadata_request_init(&request);
    request.topics.is_null = true;
    struct metadata_response *reply = actor_call(actor, API_METADATA, 12, &request);
    if (!is_authoritative(actor, reply)) return false;
    ARRAY_EACH(listed, &reply->topics) {
        if (listed->is_internal || is_fork(listed->name)) continue;
        struct known_topic *topic = find_listed(ledger, listed);
        if (topic == NULL || !bytes_equal(topic->name, listed->name)) {
            world_fail(actor->world, "nobody created the topic %s", QUOTED(listed->name));
            return false;
        }
        int32_t count_min = 1;
        for (size_t i = 0; i < topic_count; i++) {
            if (ledger->topics.items[i] != topic) continue;
            count_min = TAKE(before[i].partition_count);
        }
        check_listed(actor, topic, listed, count_min);
    }
    for (size_t i = 0; i < topic_count; i++) {
        struct known_topic *topic = ledger->topics.items[i];
        if (before[i].partition_count == 0 || before[i].life == TOPIC_MAY_EXIST) continue;
        EXPECT(actor->world, topic->life != TOPIC_IS_LIVE, "topic %s is lost", topic->name.data);
        ledger_set_life(ledger, topic, TOPIC_IS_GONE);
    }
    return true;
}

static bool audit_stamp(struct actor *actor, struct known_topic *topic) {
    struct bytes key = BYTES_LITERAL(STAMP_KEY);
    struct describe_configs_request_resource resource = {RESOURCE_TOPIC, topic->name, {&key, 1}};
    struct describe_configs_request request = {.resources = {&resource, 1}};
    int64_t stamp_min = topic->stamp;
    struct describe_configs_response *reply = actor_call(actor, API_DESCRIBE_CONFIGS, 4, &request);
    if (!is_authoritative(actor, reply)) return false;
    const struct describe_configs_response_result *result = reply->results.items;
    if (!topic_accepts(actor, topic, "DescribeConfigs", result->error_code)) return false;
    struct bytes value = arena_copy(&actor->arena, result->configs.items[0].value);
    int64_t stamp = strtoll((const char *)value.data, NULL, 10);
    EXPECT(actor->world, stamp >= stamp_min && stamp <= topic->stamp_max,
           "topic %s has lost a change of its config", topic->name.data);
    topic->stamp = MAX(topic->stamp, stamp);
    return true;
}

static bool audit(struct actor *auditor) {
    struct ledger *ledger = auditor->world->ledger;
    if (!survey(auditor)) return false;
    for (size_t i = 0; i < ledger->topics.count; i++) {
        struct known_topic *topic = ledger->topics.items[i];
        if (topic->life == TOPIC_IS_LIVE && !audit_stamp(auditor, topic)) return false;
    }
    return true;
}

/* A name is used again only when no request for the old topic can still be on its way.
 * In a cluster that is never sure: a broker may not have heard of the deletion. */
static struct bytes choose_name(struct actor *actor) {
    struct world *world = actor->world;
    struct ledger *ledger = world->ledger;
    for (size_t i = ledger->topics.count;
         i-- > 0 && !world->plan.is_cluster && actor_chance(actor, 80);) {
        struct known_topic *old = ledger->topics.items[i];
        bool is_free = true;
        ARRAY_EACH(other, &ledger->topics) {
            if (!bytes_equal((*other)->name, old->name)) continue;
            is_free &= (*other)->life == TOPIC_IS_GONE && (*other)->use_count == 0;
            if (is_free && world->phase == PHASE_FAULTS && actor_chance(actor, 20)) {
                connections_close_all(world);
            }
            is_free &= !connections_predate(world, (*other)->changed_at);
        }
        if (is_free) return old->name;
    }
    return bytes_of(arena_format(&actor->arena, "t%zu", ledger->topics.count));
}

static struct create_topics_request_config config(struct actor *actor, const char *key,
                                                  int64_t value) {
    const char *text = arena_format(&actor->arena, "%" PRId64, value);
    return (struct create_topics_request_config){bytes_of(key), bytes_of(text)};
}

static struct known_topic *create(struct actor *actor, int retention_percent) {
    struct ledger *ledger = actor->world->ledger;
    struct known_topic *topic = ledger_add_topic(ledger, choose_name(actor));
    topic->partition_count = topic->partition_count_max = (int32_t)actor_between(actor, 1, 3);
    if (actor_chance(actor, retention_percent)) {
        topic->retention_ms = actor_between(actor, 50, 500);
    } else if (actor_chance(actor, retention_percent)) {
        topic->retention_bytes = actor_between(actor, 0, 50 * KIB);
    }
    topic->is_compacted = actor_chance(actor, 35);
    struct create_topics_request_config configs[] = {
        {BYTES_LITERAL("cleanup.policy"),
         bytes_of(topic->is_compacted ? "compact,delete" : "delete")},
        config(actor, "retention.ms", topic->retention_ms),
        config(actor, "retention.bytes", topic->retention_bytes),
        config(actor, "segment.ms", 20 << actor_between(actor, 0, 8)),
        config(actor, STAMP_KEY, 0),
    };
    struct create_topics_request_topic item = {topic->name, topic->partition_count, -1,
                                               .configs = {configs, COUNT_OF(configs)}};
    struct create_topics_request request = {{&item, 1}, .timeout_ms = 60000};
    bool may_exist = false;
    do {
        struct create_topics_response *reply = actor_call(actor, API_CREATE_TOPICS, 7, &request);
        may_exist |= reply == NULL;
        if (reply == NULL) continue;
        const struct create_topics_response_topic *result = reply->topics.items;
        if (may_exist && result->error_code == KAFKA_TOPIC_ALREADY_EXISTS) {
            (void)survey(actor);
        } else if (actor_accepts(actor, "CreateTopics", result->error_code)) {
            EXPECT(actor->world, uuid_is_zero(topic->id) || uuid_equal(topic->id, result->topic_id),
                   "topic %s was created twice", topic->name.data);
            topic->id = result->topic_id;
            ledger_set_life(ledger, topic, TOPIC_IS_LIVE);
        }
    } while (topic->life == TOPIC_MAY_EXIST && actor_retry(actor));
    return topic;
}

struct known_topic *topics_create_plain(struct actor *actor) {
    struct known_topic *topic = create(actor, 0);
    while (!survey(actor) && actor_retry(actor)) continue;
    return topic;
}

void topics_delete(struct actor *actor, struct known_topic *topic) {
    struct ledger *ledger = actor->world->ledger;
    struct delete_topics_request_topic item = {.topic_id = topic->id};
    struct delete_topics_request request = {{&item, 1}, {&topic->name, 1}, 60000};
    ledger_set_life(ledger, topic, TOPIC_MAY_BE_GONE);
    bool may_be_gone = false;
    do {
        int version = actor_version(actor, API_DELETE_TOPICS, 0, INT16_MAX);
        struct delete_topics_response *reply =
            actor_call(actor, API_DELETE_TOPICS, version, &request);
        may_be_gone |= reply == NULL;
        if (reply == NULL) continue;
        int error = reply->responses.items[0].error_code;
        bool is_unknown =
            error == KAFKA_UNKNOWN_TOPIC_OR_PARTITION || error == KAFKA_UNKNOWN_TOPIC_ID;
        if ((may_be_gone && is_unknown) || actor_accepts(actor, "DeleteTopics", error)) {
            ledger_set_life(ledger, topic, TOPIC_IS_GONE);
        }
    } while (topic->life != TOPIC_IS_GONE && actor_retry(actor));
}

static void grow(struct actor *actor, struct known_topic *topic) {
    if (topic->partition_count_max == KNOWN_PARTITION_COUNT_MAX) return;
    int32_t count = ++topic->partition_count_max;
    struct create_partitions_request_topic item = {topic->name, count, {.is_null = true}};
    struct create_partitions_request request = {{&item, 1}, 60000};
    struct create_partitions_response *reply =
        actor_call(actor, API_CREATE_PARTITIONS, 3, &request);
    if (reply == NULL) return;
    if (actor_accepts(actor, "CreatePartitions", reply->results.items[0].error_code)) {
        topic->partition_count = count;
    } else {
        topic->partition_count_max--;
    }
}

static void restamp(struct actor *actor, struct known_topic *topic) {
    struct incremental_alter_configs_request_config edit = {
        .name = BYTES_LITERAL(STAMP_KEY),
        .value = config(actor, STAMP_KEY, ++topic->stamp_max).value,
    };
    struct incremental_alter_configs_request_resource resource = {
        RESOURCE_TOPIC, topic->name, {&edit, 1}};
    struct incremental_alter_configs_request request = {{&resource, 1}};
    struct incremental_alter_configs_response *reply =
        actor_call(actor, API_INCREMENTAL_ALTER_CONFIGS, 1, &request);
    if (reply != NULL && actor_accepts(actor, "AlterConfigs", reply->responses.items->error_code)) {
        topic->stamp = topic->stamp_max;
    }
}

static void administer(struct actor *actor) {
    struct ledger *ledger = actor->world->ledger;
    while (actor_next_round(actor)) {
        if (!survey(actor)) continue;
        int live_count = 0;
        ARRAY_EACH(topic, &ledger->topics) live_count += (*topic)->life == TOPIC_IS_LIVE;
        struct known_partition *picked = ledger_pick_partition(ledger, &actor->prng);
        if (picked == NULL || (live_count < LIVE_TOPIC_COUNT_MAX && actor_chance(actor, 40))) {
            create(actor, ledger->topics.count == 0 ? 0 : 30);
        } else if (picked->topic != ledger_lasting_topic(ledger) && actor_chance(actor, 25)) {
            topics_delete(actor, picked->topic);
            actor->world->outcome.tallies.topics_deleted++;
        } else if (actor_chance(actor, 30)) {
            grow(actor, picked->topic);
        } else {
            restamp(actor, picked->topic);
        }
        actor->progress_count += survey(actor);
        actor_sleep(actor, actor_between(actor, 0, 50));
    }
}

/* Batches that are not compressed show RECORD_KEY in the clear. */
static const char *find_file_with_records(struct sim_disk *disk) {
    for (size_t i = 0;; i++) {
        const char *path = sim_disk_path(disk, SIM_DATA_DIR "/blobs/", i);
        if (path == NULL) return NULL;
        const struct sim_content *content = &sim_volume_find(disk->volume, path)->content;
        AUTO_FREE char *data = mem_alloc_raw(content->cached.size);
        size_t size = sim_content_read(content, 0, data, content->cached.size);
        if (memmem(data, size, RECORD_KEY, strlen(RECORD_KEY)) != NULL) return path;
    }
}

/* Once all topics are deleted, no file may still hold their records. */
static void conclude(struct actor *actor) {
    struct world *world = actor->world;
    ARRAY_EACH(topic, &world->ledger->topics) {
        if ((*topic)->life == TOPIC_IS_LIVE && actor_connect(actor)) topics_delete(actor, *topic);
    }
    int64_t end_ms = world_now_ms(world) + FILE_WAIT_MS;
    for (const char *path = ""; path != NULL && !world_has_failed(world);) {
        EXPECT(world, world_now_ms(world) < end_ms, "%s outlives its topic", path);
        actor_sleep(actor, 500);
        path = find_file_with_records(&world->sim->disk);
    }
}

static void start(struct world *world) {
    actor_start(world, "admin", administer, NULL);
}

const struct feature topics_feature = {start, audit, conclude};
