/* All that clients have asked of the broker's logs, and been told about them. Each new fact is
 * checked against the earlier ones, and one that contradicts them fails the run. */
#pragma once

#include "sim/workload/actor.h"

enum { KNOWN_PARTITION_COUNT_MAX = 4, KNOWN_KEY_COUNT = 24 };

enum txn_outcome {
    TXN_UNDECIDED,
    TXN_MAY_COMMIT, /* The commit was asked for. */
    TXN_IS_COMMITTED,
    TXN_IS_ABORTED,
};

struct known_txn {
    uint64_t number;
    enum txn_outcome outcome;
    bool was_commit_sent;
    bool has_lost_a_record;
};

/* Its value begins with `number`, which is its index in the ledger. A tombstone has that value in a
 * header. */
struct known_record {
    uint64_t number;
    struct known_partition *partition;
    int64_t offset; /* -1 until it is acknowledged or seen. */
    int64_t timestamp;
    uint32_t value_bytes, value_crc;
    uint8_t key; /* In a compacted topic. */
    bool is_tombstone;
    bool is_refused;               /* It must not appear. */
    struct known_record *previous; /* If both are stored, this one comes first. */
    struct known_txn *txn;
};

/* One offset. */
struct slot {
    struct known_record *record;
    bool is_marker;
    int cut_count;    /* Of the cuts that may have removed it. */
    uint64_t gone_at; /* Since when it is known to be a hole, or 0. */
    uint64_t cut_at;  /* Since when a cut of it has been acknowledged, or 0. */
};

/* The latest record of a key that compaction is known to have removed, and since when. */
struct known_key {
    int64_t gone_offset;
    uint64_t gone_at;
};

struct known_partition {
    struct known_topic *topic;
    int32_t index;
    const char *name;
    ARRAY(struct slot) slots;
    struct known_key keys[KNOWN_KEY_COUNT];
    int64_t start, end;  /* The log's own are at least these. */
    int64_t start_max;   /* The furthest that DeleteRecords may have moved the start. */
    int64_t durable_end; /* Even a loss keeps what is before it. */
    int64_t sent_bytes;
    int32_t epoch;        /* -1 until Metadata has shown it. Clients use it only after that. */
    bool is_end_in_doubt; /* After a loss, until the audit. */
    int32_t doubted_epoch;
};

enum topic_life { TOPIC_MAY_EXIST, TOPIC_IS_LIVE, TOPIC_MAY_BE_GONE, TOPIC_IS_GONE };

/* A topic that is created again is another one. */
struct known_topic {
    struct bytes name;
    struct uuid id;
    enum topic_life life;
    uint64_t changed_at; /* Of `life`. */
    int32_t partition_count, partition_count_max;
    bool is_compacted;
    int use_count;                         /* Of calls that name it and are on no connection. */
    int64_t retention_ms, retention_bytes; /* -1 for none. */
    int64_t stamp, stamp_max;              /* A config value that only rises. */
    struct known_partition partitions[KNOWN_PARTITION_COUNT_MAX];
};

struct producer_id_grant {
    int64_t id;
    const char *transactional_id;
};

struct ledger {
    struct world *world;
    ARRAY(struct known_topic *) topics; /* The first is only deleted at the very end. */
    ARRAY(struct known_record *) records;
    ARRAY(struct producer_id_grant) producer_ids;
};

struct ledger *ledger_new(struct world *world);
void ledger_free(struct ledger *ledger);

struct known_topic *ledger_add_topic(struct ledger *ledger, struct bytes name);
void ledger_set_life(struct ledger *ledger, struct known_topic *topic, enum topic_life life);

/* These give NULL if they find none. */
struct known_topic *ledger_lasting_topic(const struct ledger *ledger);
struct known_partition *ledger_pick_partition(const struct ledger *ledger, struct prng *prng);

/* Like actor_accepts, but a topic that may have been deleted may also be unknown. */
bool topic_accepts(struct actor *actor, const struct known_topic *topic, const char *what,
                   int error);

struct known_record *ledger_add_record(struct ledger *ledger, struct known_partition *partition);
struct slot *ledger_slot(struct known_partition *partition, int64_t offset);

/* Facts. `sent_at` is the time of the request that brought one. */
void ledger_note_record(struct ledger *ledger, struct known_record *record, int64_t offset);
void ledger_note_refusal(struct ledger *ledger, struct known_record *record);
void ledger_note_marker(struct ledger *ledger, struct known_partition *partition, int64_t offset);
void ledger_note_hole(struct ledger *ledger, struct known_partition *partition, int64_t offset);
void ledger_note_start(struct ledger *ledger, struct known_partition *partition, int64_t start);
void ledger_note_outcome(struct ledger *ledger, struct known_txn *txn, enum txn_outcome outcome);
void ledger_note_producer_id(struct ledger *ledger, int64_t id, const char *transactional_id);

void ledger_check_order(struct ledger *ledger);

/* With durability=os: the broker has synced all that is known; the power was cut; and the audit has
 * found where a log now ends. */
void ledger_note_sync(struct ledger *ledger);
void ledger_note_loss(struct ledger *ledger);
void ledger_note_surviving_end(struct ledger *ledger, struct known_partition *partition,
                               int64_t end);
