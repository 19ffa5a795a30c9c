/* An idempotent producer of one topic, which counts what became of each record. */
#pragma once

#include "cli/kafka.h"
#include "cli/plain_record.h"

enum { PRODUCER_RECORD_BYTES_MAX = 100 * MIB };

/* Zero it, and set `on_delivered` if that is wanted. */
struct producer {
    struct kafka kafka;
    void (*on_delivered)(struct producer *producer, const rd_kafka_message_t *message);
    int64_t sent_count, delivered_count, delivered_bytes;
    int64_t unsure_count;     /* Failed, but perhaps stored. */
    int64_t waiting_since_us; /* With no answer, or 0. */
    int32_t last_partition;
    int64_t last_offset;
    struct error refusal; /* Of the failed record with the lowest label. */
    int64_t refused_label;
};

#define PARAMETER_COMPRESSION                                                                      \
    {                                                                                              \
        "--compression", "CODEC", "Default: none.", 'z', VALUE_CHOICE,                             \
            .choices = CHOICES("none", "gzip", "snappy", "lz4", "zstd")                            \
    }

/* Follow it with kafka_open. */
MUST_USE bool producer_configure(struct invocation *call, struct producer *producer,
                                 struct error *err);

/* Copies the record, and waits while the queue is full. Fails once any record has been refused. A
 * partition or timestamp of -1 is chosen for it. */
MUST_USE bool producer_send(struct producer *producer, const struct plain_record *record,
                            int64_t label, struct error *err);

/* Takes in the broker's answers. Fails as producer_send does. */
MUST_USE bool producer_poll(struct producer *producer, int wait_ms, struct error *err);

/* Waits until each record has been delivered or has failed, and fails if one has. */
MUST_USE bool producer_flush(struct producer *producer, struct error *err);

static inline void producer_cleanup(struct producer *producer) {
    kafka_cleanup(&producer->kafka);
}
