/* History on a tier_rig: its calls, topics of several partitions, and a search for stored bytes. */
#pragma once

#include "history/history.h"
#include "sim/tier_rig.h"
#include "support/log_content.h"
#include "wire/codec.h"

static inline void history_call_cleanup(struct history_call *call) {
    history_call_deinit(call);
}

/* A call is the first, and then a wait for `done`. */
void history_rig_begin(struct tier_rig *rig, struct history_call *call, struct sim_signal *done);
void history_rig_call(struct tier_rig *rig, struct history_call *call);

/* These two release the outcome. */
void history_rig_do(struct tier_rig *rig, struct history_call call);
void history_rig_refuse(struct tier_rig *rig, struct history_call call, enum error_code code,
                        const char *text);

struct topics *history_rig_topics(struct tier_rig *rig);
size_t history_rig_snapshot_count(struct tier_rig *rig);
void history_rig_drop_snapshots(struct tier_rig *rig);

/* `key` may be NULL. */
void history_rig_create(struct tier_rig *rig, const char *topic, int32_t partition_count,
                        const char *key, const char *value);

/* Records whose values begin with their numbers, which are `first_number` and on. */
struct numbered_batch {
    uint64_t first_number;
    int count;
    int64_t producer_id; /* If not 0, it is in that producer's transaction. */
    enum codec codec;
};

enum { NUMBERED_KEY_COUNT = 12 }; /* A record's key is its number modulo this. */

/* These wait until it is durable. The first returns the base offset. */
int64_t history_rig_append(struct tier_rig *rig, struct partition *partition,
                           struct numbered_batch batch);
void history_rig_mark(struct tier_rig *rig, struct partition *partition, int64_t producer_id,
                      enum marker_kind kind);

struct log_content history_rig_read(struct tier_rig *rig, struct partition *partition);

/* The file or object that holds that record uncompressed, or NULL. */
const char *history_rig_find_record(struct tier_rig *rig, uint64_t number);
