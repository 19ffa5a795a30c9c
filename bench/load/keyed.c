/* Fills a topic of one partition with the same keys twice, and has it compacted. It keeps no state,
 * so the broker may be restarted between two runs of the program. Steps:
 *
 *     fill KEYS     Creates the topic, not yet compacted. Each round of keys gets new segments.
 *     compact 0     Turns compaction on.
 *     first 0       Finds the first offset that is left. It is KEYS once compaction is complete.
 *     check KEYS    Reads the second round back. */
#include "base/mem.h"
#include "client.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

enum { KEY_BYTES = 10, DAY_MS = 24 * 3600 * 1000, QUEUE_WAIT_NS = 1000000 };

static const char *const producer_tuning[] = {
    "batch.size=1000000",
    "batch.num.messages=100000",
    "linger.ms=100",
    "queue.buffering.max.messages=300000",
    "delivery.report.only.error=true",
    "enable.idempotence=true",
    NULL,
};
static const char *const consumer_tuning[] = {"check.crcs=true", "queued.min.messages=2000000",
                                              NULL};

struct keyed {
    const struct load_shape *shape;
    rd_kafka_t *client;
    rd_kafka_topic_t *topic;
    uint8_t *value;
};

static void make_record(struct keyed *keyed, uint64_t round, uint64_t number, char *key) {
    for (uint64_t i = KEY_BYTES, rest = number; i-- > 0; rest /= 10)
        key[i] = (char)('0' + rest % 10);
    uint64_t state = number * 4 + round;
    for (size_t i = 0; i < keyed->shape->record_bytes; i += sizeof state) {
        uint64_t word = load_random(&state);
        memcpy(keyed->value + i, &word, sizeof word);
    }
}

static void set_policy(const struct keyed *keyed, const char *policy) {
    const char *const configs[] = {
        policy, "retention.ms=-1", "min.cleanable.dirty.ratio=0", "segment.bytes=2000000000", NULL,
    };
    client_configure_topic(keyed->shape, configs);
}

/* A broker begins a segment when timestamps leap by more than segment.ms, which is a week. */
static void write_round(struct keyed *keyed, uint64_t round, uint64_t start, uint64_t end) {
    int64_t timestamp = (int64_t)time(NULL) * 1000 - (int64_t)(2 - round) * 8 * DAY_MS;
    for (uint64_t number = start; number < end;) {
        char key[KEY_BYTES];
        make_record(keyed, round, number, key);
        rd_kafka_resp_err_t code = rd_kafka_producev(
            keyed->client, RD_KAFKA_V_RKT(keyed->topic), RD_KAFKA_V_PARTITION(0),
            RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY), RD_KAFKA_V_KEY(key, KEY_BYTES),
            RD_KAFKA_V_VALUE(keyed->value, keyed->shape->record_bytes),
            RD_KAFKA_V_TIMESTAMP(timestamp), RD_KAFKA_V_END);
        if (code == RD_KAFKA_RESP_ERR_NO_ERROR) {
            number++;
        } else if (code == RD_KAFKA_RESP_ERR__QUEUE_FULL) {
            load_sleep_until(load_now_ns() + QUEUE_WAIT_NS);
        } else {
            load_fail("produce: %s", rd_kafka_err2str(code));
        }
    }
    if (rd_kafka_flush(keyed->client, LOAD_TIMEOUT_MS) != 0)
        load_fail("records were not delivered");
}

static void fill(struct keyed *keyed, uint64_t key_count) {
    client_create_topic(keyed->shape);
    set_policy(keyed, "cleanup.policy=delete");
    keyed->topic = client_open_topic(keyed->shape, keyed->client);
    write_round(keyed, 0, 0, key_count);
    write_round(keyed, 1, 0, key_count);
    write_round(keyed, 2, key_count, key_count + 1);
    rd_kafka_topic_destroy(TAKE(keyed->topic));
}

static int64_t find_first_offset(struct keyed *keyed) {
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(list, keyed->shape->topic, 0)->offset = 1;
    rd_kafka_resp_err_t code = rd_kafka_offsets_for_times(keyed->client, list, LOAD_TIMEOUT_MS);
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR) code = list->elems[0].err;
    /* Kafka can fail a search that meets the swap of a segment. */
    int64_t offset = code == RD_KAFKA_RESP_ERR_NO_ERROR ? list->elems[0].offset : -1;
    rd_kafka_topic_partition_list_destroy(list);
    return offset;
}

static void check(struct keyed *keyed, uint64_t key_count) {
    const struct load_shape *shape = keyed->shape;
    rd_kafka_t *client =
        client_open(shape, RD_KAFKA_CONSUMER, (const char *const *[]){consumer_tuning, NULL});
    rd_kafka_topic_t *topic = client_open_topic(shape, client);
    if (rd_kafka_consume_start(topic, 0, (int64_t)key_count) != 0) load_fail("cannot consume");
    for (uint64_t number = 0; number < key_count; number++) {
        char key[KEY_BYTES];
        make_record(keyed, 1, number, key);
        rd_kafka_message_t *record = rd_kafka_consume(topic, 0, LOAD_TIMEOUT_MS);
        if (record == NULL || record->err != 0 || (uint64_t)record->offset != key_count + number ||
            record->key_len != KEY_BYTES || memcmp(record->key, key, KEY_BYTES) != 0 ||
            record->len != shape->record_bytes ||
            memcmp(record->payload, keyed->value, record->len) != 0) {
            load_fail("the latest record of key %" PRIu64 " is lost or changed", number);
        }
        rd_kafka_message_destroy(record);
    }
    rd_kafka_consume_stop(topic, 0);
    rd_kafka_topic_destroy(topic);
    rd_kafka_destroy(client);
}

static void *keyed_open(const struct load_shape *shape) {
    struct keyed *keyed = MEM_NEW(struct keyed);
    keyed->shape = shape;
    keyed->client =
        client_open(shape, RD_KAFKA_PRODUCER, (const char *const *[]){producer_tuning, NULL});
    keyed->value = mem_alloc(shape->record_bytes + sizeof(uint64_t));
    return keyed;
}

static void keyed_step(void *state, const char *verb, uint64_t amount) {
    struct keyed *keyed = state;
    int64_t offset = 0;
    if (strcmp(verb, "fill") == 0) {
        fill(keyed, amount);
    } else if (strcmp(verb, "compact") == 0) {
        set_policy(keyed, "cleanup.policy=compact");
    } else if (strcmp(verb, "first") == 0) {
        offset = find_first_offset(keyed);
    } else if (strcmp(verb, "check") == 0) {
        check(keyed, amount);
    } else {
        load_fail("the keyed pattern has no step \"%s\"", verb);
    }
    printf("{\"offset\": %" PRId64 "}\n", offset);
}

static void keyed_close(void *state) {
    struct keyed *keyed = state;
    rd_kafka_destroy(keyed->client);
    mem_free(keyed->value);
    mem_free(keyed);
}

const struct load_pattern keyed_pattern = {"keyed", keyed_open, keyed_step, keyed_close};
