/* Reads one topic: some ranges of offsets, or what a group has not read yet. */
#pragma once

#include "cli/kafka.h"

struct reading {
    int64_t start, end;
    bool is_started; /* It is being fetched. */
    bool is_active;  /* More is wanted from it. */
};

/* Zero it, and set `group` and `follows`. */
struct consumer {
    struct kafka kafka;
    const char *group;        /* Or NULL. */
    bool follows;             /* It waits at the end of a partition. */
    struct reading *readings; /* By partition. Without a group, the caller sets their ranges. */
    int32_t active_count;
    bool is_assigned;
    rd_kafka_queue_t *queue;
    int64_t waiting_since_us; /* When it began to wait in vain, or 0. */
};

/* Call it between kafka_configure and consumer_open. */
void consumer_configure(struct consumer *consumer);

MUST_USE bool consumer_open(struct invocation *call, struct consumer *consumer, const char *topic,
                            struct error *err);

/* For each partition, the first offset with that timestamp or a later one, or -1.
 * RD_KAFKA_OFFSET_BEGINNING and RD_KAFKA_OFFSET_END give the log's ends. */
MUST_USE bool consumer_find_offsets(struct invocation *call, struct consumer *consumer,
                                    int64_t timestamp_ms, int64_t **out, struct error *err);

MUST_USE bool consumer_start(struct consumer *consumer, struct error *err);

static inline bool consumer_is_done(const struct consumer *consumer) {
    return consumer->is_assigned && consumer->active_count == 0 &&
           (consumer->group == NULL || !consumer->follows);
}

/* `*out` is a record for rd_kafka_message_destroy, or NULL if none came in time. */
MUST_USE bool consumer_next(struct consumer *consumer, int wait_ms, rd_kafka_message_t **out,
                            struct error *err);

/* For a group: the record has been dealt with, so its offset may be committed. */
void consumer_mark(struct consumer *consumer, rd_kafka_message_t *message);

/* For a group: commits what has been marked. */
MUST_USE bool consumer_commit(struct consumer *consumer, struct error *err);

void consumer_cleanup(struct consumer *consumer);
