#include "client.h"

#include <stdbool.h>
#include <string.h>

enum { TEXT_BYTES_MAX = 512, METADATA_POLL_MS = 20 };

static const char *const shared_tuning[] = {
    "socket.nagle.disable=true",
    "allow.auto.create.topics=false",
    "log_level=3",
    NULL,
};

/* Copies the key of a KEY=VALUE text to `key` and returns the value. */
static const char *split_setting(const char *setting, char key[static TEXT_BYTES_MAX]) {
    size_t key_bytes = strcspn(setting, "=");
    if (setting[key_bytes] != '=' || key_bytes >= TEXT_BYTES_MAX) {
        load_fail("the setting \"%s\" is not KEY=VALUE", setting);
    }
    memcpy(key, setting, key_bytes);
    key[key_bytes] = '\0';
    return setting + key_bytes + 1;
}

static void set_value(rd_kafka_conf_t *conf, const char *key, const char *value) {
    char cause[TEXT_BYTES_MAX];
    if (rd_kafka_conf_set(conf, key, value, cause, sizeof(cause)) != RD_KAFKA_CONF_OK) {
        load_fail("set %s: %s", key, cause);
    }
}

static void apply_setting(rd_kafka_conf_t *conf, const char *setting) {
    char key[TEXT_BYTES_MAX];
    const char *value = split_setting(setting, key);
    set_value(conf, key, value);
}

static void apply_tuning(rd_kafka_conf_t *conf, const char *const *tuning) {
    for (; *tuning != NULL; tuning++) apply_setting(conf, *tuning);
}

static void fail_on_error_event(rd_kafka_t *client, rd_kafka_event_t *event, void *unused) {
    (void)unused;
    const rd_kafka_message_t *message = rd_kafka_event_message_next(event);
    if (message != NULL && message->err != RD_KAFKA_RESP_ERR_NO_ERROR) {
        load_fail("produce to partition %d: %s", (int)message->partition,
                  rd_kafka_err2str(message->err));
    }
    if (rd_kafka_event_error(event) != RD_KAFKA_RESP_ERR_NO_ERROR) {
        load_fail("%s: %s", rd_kafka_name(client), rd_kafka_event_error_string(event));
    }
    rd_kafka_event_destroy(event);
}

static void forward_events_to_background(rd_kafka_t *client) {
    rd_kafka_queue_t *events = rd_kafka_queue_get_main(client);
    rd_kafka_queue_t *background = rd_kafka_queue_get_background(client);
    rd_kafka_queue_forward(events, background);
    rd_kafka_queue_destroy(background);
    rd_kafka_queue_destroy(events);
}

rd_kafka_t *client_open(const struct load_shape *shape, rd_kafka_type_t type,
                        const char *const *const *tunings) {
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    set_value(conf, "bootstrap.servers", shape->bootstrap);
    apply_tuning(conf, shared_tuning);
    for (; *tunings != NULL; tunings++) apply_tuning(conf, *tunings);
    for (size_t i = 0; i < shape->client_settings.count; i++) {
        apply_setting(conf, shape->client_settings.items[i]);
    }
    rd_kafka_conf_set_events(conf, RD_KAFKA_EVENT_DR | RD_KAFKA_EVENT_ERROR);
    rd_kafka_conf_set_background_event_cb(conf, fail_on_error_event);

    char cause[TEXT_BYTES_MAX];
    rd_kafka_t *client = rd_kafka_new(type, conf, cause, sizeof(cause));
    if (client == NULL) load_fail("open a client: %s", cause);
    forward_events_to_background(client);
    return client;
}

static bool all_partitions_have_leaders(const struct load_shape *shape, rd_kafka_t *client,
                                        rd_kafka_topic_t *topic) {
    const struct rd_kafka_metadata *metadata = NULL;
    rd_kafka_resp_err_t code = rd_kafka_metadata(client, 0, topic, &metadata, LOAD_TIMEOUT_MS);
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR) load_fail("get metadata: %s", rd_kafka_err2str(code));
    uint32_t led_count = 0;
    for (int i = 0; metadata->topic_cnt == 1 && i < metadata->topics[0].partition_cnt; i++) {
        if (metadata->topics[0].partitions[i].leader >= 0) led_count++;
    }
    rd_kafka_metadata_destroy(metadata);
    return led_count == shape->partition_count;
}

rd_kafka_topic_t *client_open_topic(const struct load_shape *shape, rd_kafka_t *client) {
    rd_kafka_topic_t *topic = rd_kafka_topic_new(client, shape->topic, NULL);
    if (topic == NULL) {
        load_fail("open topic %s: %s", shape->topic, rd_kafka_err2str(rd_kafka_last_error()));
    }
    uint64_t deadline_ns = load_now_ns() + LOAD_TIMEOUT_MS * LOAD_NS_PER_MS;
    while (!all_partitions_have_leaders(shape, client, topic)) {
        if (load_now_ns() > deadline_ns) load_fail("topic %s lacks leaders", shape->topic);
        load_sleep_until(load_now_ns() + METADATA_POLL_MS * LOAD_NS_PER_MS);
    }
    return topic;
}

static void await_admin_answer(const struct load_shape *shape, rd_kafka_queue_t *answers,
                               const char *verb) {
    rd_kafka_event_t *event = rd_kafka_queue_poll(answers, LOAD_TIMEOUT_MS);
    if (event == NULL) load_fail("%s topic %s: no answer", verb, shape->topic);
    if (rd_kafka_event_error(event) != RD_KAFKA_RESP_ERR_NO_ERROR) {
        load_fail("%s topic %s: %s", verb, shape->topic, rd_kafka_event_error_string(event));
    }
    size_t count = 0;
    const rd_kafka_topic_result_t **results =
        rd_kafka_event_type(event) == RD_KAFKA_EVENT_CREATETOPICS_RESULT
            ? rd_kafka_CreateTopics_result_topics(event, &count)
            : rd_kafka_DeleteTopics_result_topics(event, &count);
    if (count != 1) load_fail("%s topic %s: %zu results", verb, shape->topic, count);
    rd_kafka_resp_err_t code = rd_kafka_topic_result_error(results[0]);
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR) {
        load_fail("%s topic %s: %s", verb, shape->topic, rd_kafka_err2str(code));
    }
    rd_kafka_event_destroy(event);
}

/* Kafka names a leader before it has made the partition's log. Only a request to the partition
 * shows that it serves. */
static void await_partitions(const struct load_shape *shape, rd_kafka_t *client) {
    uint64_t deadline_ns = load_now_ns() + LOAD_TIMEOUT_MS * LOAD_NS_PER_MS;
    for (uint32_t partition = 0; partition < shape->partition_count; partition++) {
        int64_t start = 0;
        int64_t end = 0;
        rd_kafka_resp_err_t code;
        while ((code = rd_kafka_query_watermark_offsets(client, shape->topic, (int32_t)partition,
                                                        &start, &end, LOAD_TIMEOUT_MS))) {
            if (load_now_ns() > deadline_ns) {
                load_fail("reach partition %d: %s", (int)partition, rd_kafka_err2str(code));
            }
            load_sleep_until(load_now_ns() + METADATA_POLL_MS * LOAD_NS_PER_MS);
        }
    }
}

void client_create_topic(const struct load_shape *shape) {
    rd_kafka_t *client = client_open(shape, RD_KAFKA_PRODUCER, (const char *const *[]){NULL});
    rd_kafka_queue_t *answers = rd_kafka_queue_new(client);
    char cause[TEXT_BYTES_MAX];
    rd_kafka_NewTopic_t *description =
        rd_kafka_NewTopic_new(shape->topic, (int)shape->partition_count, 1, cause, sizeof(cause));
    if (description == NULL) load_fail("create topic %s: %s", shape->topic, cause);
    for (size_t i = 0; i < shape->topic_settings.count; i++) {
        char key[TEXT_BYTES_MAX];
        const char *value = split_setting(shape->topic_settings.items[i], key);
        rd_kafka_NewTopic_set_config(description, key, value);
    }
    rd_kafka_CreateTopics(client, &description, 1, NULL, answers);
    await_admin_answer(shape, answers, "create");
    rd_kafka_NewTopic_destroy(description);
    rd_kafka_queue_destroy(answers);

    rd_kafka_topic_t *topic = client_open_topic(shape, client);
    await_partitions(shape, client);
    rd_kafka_topic_destroy(topic);
    rd_kafka_destroy(client);
}

uint64_t client_count_expired(const struct load_shape *shape, rd_kafka_t *client) {
    uint64_t count = 0;
    for (uint32_t partition = 0; partition < shape->partition_count; partition++) {
        int64_t start = 0;
        int64_t end = 0;
        rd_kafka_resp_err_t code = rd_kafka_query_watermark_offsets(
            client, shape->topic, (int32_t)partition, &start, &end, LOAD_TIMEOUT_MS);
        if (code != RD_KAFKA_RESP_ERR_NO_ERROR) {
            load_fail("list offsets of partition %d: %s", (int)partition, rd_kafka_err2str(code));
        }
        count += (uint64_t)start;
    }
    return count;
}

void client_configure_topic(const struct load_shape *shape, const char *const *configs) {
    rd_kafka_t *client = client_open(shape, RD_KAFKA_PRODUCER, (const char *const *[]){NULL});
    rd_kafka_queue_t *answers = rd_kafka_queue_new(client);
    rd_kafka_ConfigResource_t *resource =
        rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, shape->topic);
    for (; *configs != NULL; configs++) {
        char key[TEXT_BYTES_MAX];
        const char *value = split_setting(*configs, key);
        rd_kafka_ConfigResource_set_config(resource, key, value);
    }
    rd_kafka_AlterConfigs(client, &resource, 1, NULL, answers);
    rd_kafka_event_t *event = rd_kafka_queue_poll(answers, LOAD_TIMEOUT_MS);
    if (event == NULL || rd_kafka_event_error(event) != RD_KAFKA_RESP_ERR_NO_ERROR) {
        load_fail("configure topic %s: no answer", shape->topic);
    }
    size_t count = 0;
    const rd_kafka_ConfigResource_t *result = rd_kafka_AlterConfigs_result_resources(
        rd_kafka_event_AlterConfigs_result(event), &count)[0];
    if (rd_kafka_ConfigResource_error(result) != RD_KAFKA_RESP_ERR_NO_ERROR) {
        load_fail("configure topic %s: %s", shape->topic,
                  rd_kafka_ConfigResource_error_string(result));
    }
    rd_kafka_event_destroy(event);
    rd_kafka_ConfigResource_destroy(resource);
    rd_kafka_queue_destroy(answers);
    rd_kafka_destroy(client);
}

void client_delete_topic(const struct load_shape *shape) {
    rd_kafka_t *client = client_open(shape, RD_KAFKA_PRODUCER, (const char *const *[]){NULL});
    rd_kafka_queue_t *answers = rd_kafka_queue_new(client);
    rd_kafka_DeleteTopic_t *description = rd_kafka_DeleteTopic_new(shape->topic);
    rd_kafka_DeleteTopics(client, &description, 1, NULL, answers);
    await_admin_answer(shape, answers, "delete");
    rd_kafka_DeleteTopic_destroy(description);
    rd_kafka_queue_destroy(answers);
    rd_kafka_destroy(client);
}
