/* The state of one transactional id, and the rules that change it. No I/O, locks or clocks.
 *
 * A step never changes its input. It proposes the next state, which the driver stores and only then
 * adopts, so a write that is refused leaves nothing to undo.
 *
 * T1: A decision (a PREPARE state) is final. Only its markers lead out of it.
 * T2: Markers carry the state's `producer`. A decision that fences has raised its epoch already.
 * T3: No client is given epoch INT16_MAX, so there is always room to fence one. */
#pragma once

#include "base/arena.h"
#include "wire/kafka_error.h"

/* The numbers are stored. */
enum txn_state {
    TXN_EMPTY = 0,
    TXN_ONGOING = 1,
    TXN_PREPARE_COMMIT = 2,
    TXN_PREPARE_ABORT = 3,
    TXN_COMPLETE_COMMIT = 4,
    TXN_COMPLETE_ABORT = 5,
};
enum { TXN_STATE_COUNT = 6, TXN_EPOCH_LAST = INT16_MAX - 1 };

struct txn_producer {
    int64_t id;
    int16_t epoch;
};
#define TXN_NO_PRODUCER ((struct txn_producer){-1, -1})

struct txn_partition {
    struct bytes topic;
    int32_t index;
};

struct txn_partitions {
    const struct txn_partition *items;
    size_t count;
};

struct txn {
    enum txn_state state;
    struct txn_producer producer; /* TXN_NO_PRODUCER until the first TXN_EVENT_INIT. */
    int16_t last_epoch;           /* The one that a retry of the latest raise names, or -1. */
    int64_t previous_producer_id; /* The id whose epochs ran out, or -1. */
    int64_t next_producer_id;     /* Takes over when the markers are written, or -1. */
    bool is_v2;
    int32_t timeout_ms;
    int64_t start_wall_ms; /* Of the latest transaction, or -1. */
    int64_t update_wall_ms;
    struct txn_partitions partitions; /* Sorted and distinct. One owned block, with the names. */
};

enum txn_event_kind {
    TXN_EVENT_INIT,
    TXN_EVENT_ADD,
    TXN_EVENT_VERIFY, /* Are all of `partitions` in the open transaction? */
    TXN_EVENT_COMMIT,
    TXN_EVENT_ABORT,
    TXN_EVENT_TIMEOUT,
    TXN_EVENT_MARKED, /* Every partition has its marker. */
};

struct txn_event {
    enum txn_event_kind kind;
    struct txn_producer producer; /* As the client sent it. INIT may have TXN_NO_PRODUCER. */
    bool is_v2;
    int32_t timeout_ms;               /* INIT. */
    struct txn_partitions partitions; /* ADD and VERIFY. In any order, and may repeat. */
    int64_t fresh_producer_id;        /* One that was never issued, or -1. */
    int64_t wall_ms;
};

enum txn_verdict {
    TXN_ANSWER,           /* Send `error` and `producer`, once the state is durable. */
    TXN_HOLD,             /* Send the event again after TXN_EVENT_MARKED. */
    TXN_NEED_PRODUCER_ID, /* Send the event again with a `fresh_producer_id`. */
};

struct txn_step {
    enum txn_verdict verdict;
    enum kafka_error error;
    struct txn_producer producer;
    bool is_changed; /* If so, pass `next` to txn_adopt or txn_discard. */
    struct txn next;
};

struct txn txn_unused(void);
void txn_deinit(struct txn *txn);
struct txn txn_copy(const struct txn *txn, struct arena *arena); /* Which owns its partitions. */

struct txn_step txn_step(const struct txn *txn, const struct txn_event *event);
void txn_adopt(struct txn *txn, const struct txn *next);
void txn_discard(const struct txn *txn, const struct txn *next);

static inline bool txn_is_decided(const struct txn *txn) {
    return txn->state == TXN_PREPARE_COMMIT || txn->state == TXN_PREPARE_ABORT;
}

/* Open or decided: it has partitions that wait for a marker. */
static inline bool txn_is_unfinished(const struct txn *txn) {
    return txn->state == TXN_ONGOING || txn_is_decided(txn);
}

bool txn_has_partition(const struct txn *txn, struct txn_partition partition);

/* A new block, in the form of `txn.partitions`, with the members of both. */
struct txn_partitions txn_partitions_union(struct txn_partitions a, struct txn_partitions b);

/* How many of `partitions`, from `start` on, are in the same topic. */
size_t txn_partitions_run(struct txn_partitions partitions, size_t start);

/* As Kafka's tools spell it. */
const char *txn_state_name(enum txn_state state);
