/* Produce requests, for every kind of producer. */
#pragma once

#include "sim/workload/ledger.h"

#define RECORD_KEY "simulated-record"

enum { STREAM_COUNT_MAX = 8, BATCH_RECORD_COUNT_MAX = 12 };

/* What a producer has sent to one partition. It must be stored in this order. */
struct stream {
    struct known_partition *partition;
    int32_t next_sequence;
    struct known_record *last;
};

struct sender {
    int64_t producer_id; /* -1 for a plain producer. */
    int16_t epoch;
    const char *transactional_id;
    struct known_txn *txn;
    int version_min, version_max; /* Of Produce. */
    bool is_bulky;
    struct stream streams[STREAM_COUNT_MAX];
    size_t stream_count;
};

struct sent_batch {
    struct known_partition *partition;
    struct known_record *records[BATCH_RECORD_COUNT_MAX];
    size_t record_count;
    struct bytes bytes;
    bool is_acknowledged;
    bool may_be_stored; /* An attempt has had no answer. */
    int error;          /* Of the latest answer. */
};

/* Batches for different partitions of one topic. */
struct shipment {
    struct sent_batch batches[KNOWN_PARTITION_COUNT_MAX];
    size_t batch_count;
    int version;
};

/* Begins new streams. */
void sender_reset(struct sender *sender, int64_t producer_id, int16_t epoch);

/* NULL if there is no topic yet, or the sender has too many streams. It lives in the arena. */
struct shipment *shipment_new(struct actor *actor, struct sender *sender);

enum delivery {
    DELIVER_NOW,
    DELIVER_LATE,
    DELIVER_UNANSWERED, /* acks=0 */
};

void shipment_send(struct actor *actor, const struct sender *sender, struct shipment *shipment,
                   enum delivery delivery);

/* Enters the answer in the ledger. The caller judges each `error`. False if there was none. */
bool shipment_receive(struct actor *actor, struct shipment *shipment);

bool shipment_is_acknowledged(const struct shipment *shipment);

static inline struct known_topic *shipment_topic(const struct shipment *shipment) {
    return shipment->batches[0].partition->topic;
}
