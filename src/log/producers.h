/* What a log remembers of its producers: enough to spot repeated and missing batches, and to know
 * which transactions are open. A zeroed table is empty. The owner locks it. */
#pragma once

#include "base/list.h"
#include "base/map.h"
#include "log/extent.h"
#include "wire/batch_marker.h"
#include "wire/kafka_error.h"

enum { PRODUCER_BATCH_COUNT_MAX = 5 };

struct producer_batch {
    int64_t base_offset;
    int64_t max_timestamp;
    int32_t base_sequence;
    int32_t last_offset_delta;
};

struct producer_state {
    int64_t id;
    int16_t epoch;
    int32_t coordinator_epoch; /* Of its last marker, or -1. */
    int64_t marker_offset;     /* Of its last marker, or -1. */
    int64_t txn_first_offset;  /* Of its open transaction, or -1. */
    int64_t last_timestamp;    /* Of its last batch or marker. */
    int64_t last_wall_ms;      /* When that was appended. */
    size_t batch_count;
    struct producer_batch batches[PRODUCER_BATCH_COUNT_MAX]; /* Oldest first. */
};

struct producer_states {
    ARRAY_FIELDS(struct producer_state);
};

struct producers {
    struct producer *table;
    struct list open; /* Those in a transaction, by first offset. */
};

enum sequence_rule {
    SEQUENCE_FROM_ANY,  /* A producer that the log does not know may start anywhere. */
    SEQUENCE_FROM_ZERO, /* It must start at 0, as under transactions v2. */
    SEQUENCE_NONE,      /* The broker's own batches and markers, whose base sequence is -1. */
};

/* -1 if it has no batch at its epoch. */
int32_t producer_last_sequence(const struct producer_state *producer);

void producers_deinit(struct producers *producers);
const struct producer_state *producers_find(const struct producers *producers, int64_t id);
size_t producers_count(const struct producers *producers);
void producers_list(const struct producers *producers, struct producer_states *out);

/* Fills the empty `out` with those that have an open transaction. */
void producers_copy_open(const struct producers *producers, struct producers *out);

/* The first offset of the oldest open transaction, or else `end_offset`. */
int64_t producers_stable_offset(const struct producers *producers, int64_t end_offset);

/* The stored batch that `header` repeats, or NULL. */
const struct producer_batch *producers_find_duplicate(const struct producers *producers,
                                                      const struct batch_header *header);

/* Whether a batch that is no duplicate may be appended. `marker` is read only for control ones. */
enum kafka_error producers_check(const struct producers *producers,
                                 const struct batch_header *header, const struct marker *marker,
                                 enum sequence_rule rule);

/* Records an appended batch. True, with `aborted` filled, if it aborted a transaction. */
bool producers_apply(struct producers *producers, const struct batch_header *header,
                     const struct marker *marker, int64_t wall_ms, struct aborted_range *aborted);

/* A producer is idle if it last wrote before `wall_ms` and has no open transaction. */
bool producers_any_idle(const struct producers *producers, int64_t wall_ms);
void producers_drop_idle(struct producers *producers, int64_t wall_ms);

void producers_encode(const struct producers *producers, struct writer *out);
void producers_decode(struct producers *producers, struct reader *in);
