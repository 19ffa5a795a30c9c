#include "consumer.h"

#include "base/mem.h"
#include "client.h"

#include <inttypes.h>

enum { SILENCE_MS_MAX = 30000 };

static const char *const consumer_tuning[] = {
    /* A full queue would stop the client from fetching for a second, so it is never full. */
    "queued.min.messages=10000000",
    "queued.max.messages.kbytes=2097151",
    "isolation.level=read_committed",
    "auto.offset.reset=error",
    "auto.commit.enable=false",
    "enable.auto.offset.store=false",
    NULL,
};

struct consumer {
    const struct load_shape *shape;
    struct ledger *ledger;
    struct checklist *checklist;
    rd_kafka_t *client;
    rd_kafka_topic_t *topic;
    rd_kafka_queue_t *queue;
    int64_t *next_offsets; /* One for each partition. */
    uint64_t read_count;
    uint64_t wanted_count; /* What `read_count` is to reach in the current read. */
    uint64_t *next_latency_ns;
};

struct consumer *consumer_open(const struct load_shape *shape, struct ledger *ledger) {
    const char *const *tunings[] = {consumer_tuning, NULL};
    rd_kafka_t *client = client_open(shape, RD_KAFKA_CONSUMER, tunings);
    struct consumer *consumer = MEM_NEW(struct consumer);
    *consumer = (struct consumer){
        .shape = shape,
        .ledger = ledger,
        .checklist = ledger_checklist_new(ledger),
        .client = client,
        .topic = client_open_topic(shape, client),
        .queue = rd_kafka_queue_new(client),
        .next_offsets = mem_alloc_array(shape->partition_count, sizeof(int64_t)),
    };
    return consumer;
}

void consumer_close(struct consumer *consumer) {
    if (consumer == NULL) return;
    rd_kafka_queue_destroy(consumer->queue);
    rd_kafka_topic_destroy(consumer->topic);
    rd_kafka_destroy(consumer->client);
    ledger_checklist_free(consumer->checklist);
    mem_free(consumer->next_offsets);
    mem_free(consumer);
}

void consumer_start(struct consumer *consumer) {
    for (uint32_t i = 0; i < consumer->shape->partition_count; i++) {
        if (rd_kafka_consume_start_queue(consumer->topic, (int32_t)i, consumer->next_offsets[i],
                                         consumer->queue) != 0) {
            load_fail("start partition %" PRIu32 ": %s", i,
                      rd_kafka_err2str(rd_kafka_last_error()));
        }
    }
}

void consumer_stop(struct consumer *consumer) {
    for (uint32_t i = 0; i < consumer->shape->partition_count; i++) {
        if (rd_kafka_consume_stop(consumer->topic, (int32_t)i) != 0) {
            load_fail("stop partition %" PRIu32 ": %s", i, rd_kafka_err2str(rd_kafka_last_error()));
        }
    }
}

static void receive_record(rd_kafka_message_t *message, void *context) {
    struct consumer *consumer = context;
    if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR) {
        load_fail("fetch partition %d: %s", (int)message->partition,
                  rd_kafka_message_errstr(message));
    }
    uint32_t partition = (uint32_t)message->partition;
    uint64_t issued_ns =
        ledger_check(consumer->checklist, partition, message->payload, message->len);
    if (consumer->read_count == consumer->wanted_count) {
        load_fail("partition %" PRIu32 " returned more records than were sent", partition);
    }
    consumer->read_count++;
    consumer->next_offsets[partition] = message->offset + 1;
    if (consumer->next_latency_ns != NULL) *consumer->next_latency_ns++ = load_now_ns() - issued_ns;
}

void consumer_read(struct consumer *consumer, uint64_t count, uint64_t *latencies_ns) {
    consumer->wanted_count = consumer->read_count + count;
    consumer->next_latency_ns = latencies_ns;
    uint64_t progress_ns = load_now_ns();
    while (consumer->read_count < consumer->wanted_count) {
        uint64_t count_before = consumer->read_count;
        rd_kafka_consume_callback_queue(consumer->queue, 1000, receive_record, consumer);
        if (consumer->read_count > count_before) {
            progress_ns = load_now_ns();
        } else if (load_now_ns() - progress_ns > SILENCE_MS_MAX * LOAD_NS_PER_MS) {
            load_fail("%" PRIu64 " records are lost: none came for %d ms",
                      consumer->wanted_count - consumer->read_count, SILENCE_MS_MAX);
        }
    }
    consumer->next_latency_ns = NULL;
}

uint64_t consumer_catch_up(struct consumer *consumer) {
    uint64_t count = ledger_issued_count(consumer->ledger) - consumer->read_count;
    consumer_read(consumer, count, NULL);
    ledger_check_complete(consumer->checklist);
    return count;
}
