#include "fleet.h"

#include "base/mem.h"

#include <inttypes.h>
#include <stdio.h>

static const char *const producer_tuning[] = {
    "enable.idempotence=true",
    "acks=all",
    "compression.type=none",
    "delivery.report.only.error=true", /* A success then wakes no thread. */
    "retry.backoff.ms=5",
    NULL,
};

static void check_transaction_call(rd_kafka_error_t *error, const char *action) {
    if (error != NULL) load_fail("%s: %s", action, rd_kafka_error_string(error));
}

static void open_producer(struct fleet *fleet, uint32_t number,
                          const struct fleet_options *options) {
    const struct load_shape *shape = fleet->shape;
    char id[320];
    (void)snprintf(id, sizeof(id), "transactional.id=%s-%" PRIu32, shape->topic, number);
    const char *identity[] = {options->transactional ? id : NULL, NULL};
    const char *const *tunings[] = {producer_tuning, options->tuning, identity, NULL};
    rd_kafka_t *client = client_open(shape, RD_KAFKA_PRODUCER, tunings);
    fleet->producers[number] = (struct producer){
        .number = number,
        .transactional = options->transactional,
        .ledger = fleet->ledger,
        .client = client,
        .topic = client_open_topic(shape, client),
        .value = mem_alloc(shape->record_bytes),
        .value_bytes = shape->record_bytes,
    };
    if (options->transactional) {
        check_transaction_call(rd_kafka_init_transactions(client, LOAD_TIMEOUT_MS),
                               "get a transactional producer id");
    }
}

static void write_first_records(struct fleet *fleet) {
    uint32_t producer_count = fleet->shape->producer_count;
    uint32_t partition_count = fleet->shape->partition_count;
    for (uint32_t i = 0; i < producer_count; i++) producer_begin(&fleet->producers[i]);
    for (uint32_t i = 0; i < producer_count; i++) {
        producer_send(&fleet->producers[i], i % partition_count);
        for (uint32_t next = i + producer_count; next < partition_count; next += producer_count) {
            producer_send(&fleet->producers[i], next);
        }
    }
    for (uint32_t i = 0; i < producer_count; i++) producer_finish(&fleet->producers[i]);
}

void fleet_open(struct fleet *fleet, const struct load_shape *shape,
                const struct fleet_options *options) {
    client_create_topic(shape);
    *fleet = (struct fleet){
        .shape = shape,
        .ledger = ledger_new(shape),
        .producers = mem_alloc_array(shape->producer_count, sizeof(struct producer)),
    };
    for (uint32_t i = 0; i < shape->producer_count; i++) open_producer(fleet, i, options);
    write_first_records(fleet);
}

void fleet_close(struct fleet *fleet) {
    for (uint32_t i = 0; i < fleet->shape->producer_count; i++) {
        struct producer *producer = &fleet->producers[i];
        rd_kafka_topic_destroy(producer->topic);
        rd_kafka_destroy(producer->client);
        mem_free(producer->value);
    }
    mem_free(fleet->producers);
    ledger_free(fleet->ledger);
}

void producer_begin(struct producer *producer) {
    if (!producer->transactional) return;
    check_transaction_call(rd_kafka_begin_transaction(producer->client), "begin a transaction");
}

void producer_send(struct producer *producer, uint32_t partition) {
    ledger_issue(producer->ledger, producer->number, partition, producer->value);
    while (rd_kafka_produce(producer->topic, (int32_t)partition, RD_KAFKA_MSG_F_COPY,
                            producer->value, producer->value_bytes, NULL, 0, NULL) != 0) {
        rd_kafka_resp_err_t code = rd_kafka_last_error();
        if (code != RD_KAFKA_RESP_ERR__QUEUE_FULL) {
            load_fail("produce to partition %" PRIu32 ": %s", partition, rd_kafka_err2str(code));
        }
        /* The client's own blocking mode would wake this thread for each record that leaves. */
        load_sleep_until(load_now_ns() + LOAD_NS_PER_MS);
    }
}

void producer_finish(struct producer *producer) {
    if (producer->transactional) {
        check_transaction_call(rd_kafka_commit_transaction(producer->client, -1),
                               "commit a transaction");
        return;
    }
    rd_kafka_resp_err_t code = rd_kafka_flush(producer->client, LOAD_TIMEOUT_MS);
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR) {
        load_fail("wait for acknowledgements: %s", rd_kafka_err2str(code));
    }
}
