/* A workload's topic, its producers, and the ledger of what they sent.
 * Producers are idempotent, with acks=all, and compress only if a client setting says so. Each has
 * its own connection. One thread at a time may use a producer. */
#pragma once

#include "client.h"
#include "ledger.h"

#include <stdbool.h>

struct producer {
    uint32_t number;
    bool transactional;
    struct ledger *ledger; /* Borrowed from the fleet. */
    rd_kafka_t *client;
    rd_kafka_topic_t *topic;
    uint8_t *value; /* Scratch space for one record. */
    size_t value_bytes;
};

struct fleet {
    const struct load_shape *shape;
    struct ledger *ledger;
    struct producer *producers; /* As many as the shape says. */
};

struct fleet_options {
    const char *const *tuning; /* KEY=VALUE texts, then NULL. */
    bool transactional;
};

/* Creates the topic and the producers. On return every producer has written a record and every
 * partition holds one, so connections, producer ids and files exist before any measurement. */
void fleet_open(struct fleet *fleet, const struct load_shape *shape,
                const struct fleet_options *options);
void fleet_close(struct fleet *fleet);

/* Begins a write: a transaction, if the producer is transactional. */
void producer_begin(struct producer *producer);

/* Queues one record. Waits only if the client's queue is full. */
void producer_send(struct producer *producer, uint32_t partition);

/* Waits until the broker has acknowledged all that was sent, and commits any transaction. */
void producer_finish(struct producer *producer);
