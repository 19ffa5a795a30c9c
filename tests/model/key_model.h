/* A compacted partition beside a plain array, with one item for each offset that was ever written.
 * Each check reads the whole log, and demands a reason for whatever has gone since the last. */
#pragma once

#include "clean/round.h"
#include "support/store_rig.h"

enum {
    KEY_NULL = -1,
    KEY_MODEL_PRODUCER_COUNT =
        4, /* Ids from 1. The last is idempotent, the others transactional. */
    NO_PRODUCER = -1,
};

enum keyed_kind { KEYED_OPEN, KEYED_COMMITTED, KEYED_ABORTED, KEYED_MARKER };

struct keyed_item {
    enum keyed_kind kind;
    int key;
    bool is_tombstone;
    int64_t producer_id;
    int64_t marker_offset; /* Of its transaction, or -1. */
    int64_t batch_end;
    int64_t timestamp;
    int64_t wall_ms;    /* When it was appended. */
    int64_t horizon_ms; /* As last seen, or -1. */
    bool is_cut;
    bool is_present; /* At the last check. */
};

struct key_model {
    struct store_rig *rig; /* Its first partition is the one modelled. */
    struct prng prng;
    ARRAY(struct keyed_item) items;
    int32_t sequences[KEY_MODEL_PRODUCER_COUNT + 1];
    int key_count;
    size_t value_bytes;

    struct topic_config config;
    int64_t memory_bytes;
    struct pace_totals totals;
    struct round_progress progress;
    struct round round;
    struct task task;
    bool is_running, is_cancelled;
    struct error outcome; /* Of the last round. */
};

struct key_model *key_model_open(uint64_t seed, int key_count);
void key_model_cleanup(struct key_model **model);

int64_t key_model_wall_ms(const struct key_model *model);

/* A run of `count` keys from `first_key`, which wraps at the key count, or of null keys. */
struct keyed_batch {
    int first_key, count;
    int tombstone_percent;
    int64_t producer_id; /* 0 is NO_PRODUCER too. */
    enum codec codec;
};

/* These do not wait. */
void key_model_append(struct key_model *model, struct keyed_batch batch);
void key_model_end_txn(struct key_model *model, int64_t producer_id, enum keyed_kind outcome);
void key_model_roll(struct key_model *model);

/* Waits. False if a round won the race, or the range reaches an open transaction. */
bool key_model_cut(struct key_model *model, struct offset_range offsets);

void key_model_start_round(struct key_model *model, size_t extent_count_max);
enum error_code key_model_await_round(struct key_model *model);

/* A whole round, which must succeed and leave each key at most once in its range. */
void key_model_compact(struct key_model *model);

void key_model_check(struct key_model *model);
size_t key_model_present_count(const struct key_model *model, enum keyed_kind kind);
