/* A broker with a bucket on a simulated host, driven below its protocol. By default it uploads
 * within 100 ms and evicts at once. */
#pragma once

#include "api/broker.h"
#include "partition/partition.h"
#include "partition/topics.h"
#include "sim/bucket.h"
#include "wire/batch_marker.h"

struct tier_rig {
    struct sim_host *sim;
    struct sim_bucket *bucket;       /* These two may be changed while it is stopped. */
    struct broker_settings settings; /* Without a bucket_url, the bucket is left out. */
    struct broker *broker;
    struct sim_signal started;
    struct prng prng;
    int64_t timestamp; /* Of the latest record. Each is 1 ms after the last. */
    bool is_guest;
};

struct tier_rig *tier_rig_new(uint64_t seed); /* Not started yet. */

/* Another broker on the same machine and bucket. Release it first. */
struct tier_rig *tier_rig_beside(struct tier_rig *host, const char *dir);
void tier_rig_cleanup(struct tier_rig **rig);

/* A start is the first two. After a failure the broker is stopped. */
void tier_rig_begin_start(struct tier_rig *rig);
MUST_USE bool tier_rig_end_start(struct tier_rig *rig, struct error *err);
MUST_USE bool tier_rig_start(struct tier_rig *rig, struct error *err);
void tier_rig_stop(struct tier_rig *rig);
void tier_rig_crash(struct tier_rig *rig); /* Cuts the power, and leaves it stopped. */

/* Topics have one partition. `key` may be NULL. */
void tier_rig_create(struct tier_rig *rig, const char *topic, const char *key, const char *value);
void tier_rig_configure(struct tier_rig *rig, const char *topic, const char *key,
                        const char *value);
void tier_rig_delete(struct tier_rig *rig, const char *topic);
struct partition *tier_rig_partition(struct tier_rig *rig, const char *topic); /* Borrowed. */
struct view tier_rig_view(struct tier_rig *rig, const char *topic);

struct rig_record {
    int key;
    size_t value_bytes;
    int64_t producer_id; /* If not 0, it is in that producer's transaction. */
};

/* These wait until the change is durable. */
void tier_rig_append(struct tier_rig *rig, const char *topic, struct rig_record record);
void tier_rig_mark(struct tier_rig *rig, const char *topic, int64_t producer_id,
                   enum marker_kind kind);
void tier_rig_roll(struct tier_rig *rig, const char *topic);

/* Appends `count` records with keys from 0 to 9. */
void tier_rig_fill(struct tier_rig *rig, const char *topic, int count, size_t value_bytes);

bool view_is_evicted(const struct view *view);
void tier_rig_await_eviction(struct tier_rig *rig, const char *topic); /* Of all of it. */

/* Appends all of the topic's batches to `out`, from a worker. */
MUST_USE bool tier_rig_read(struct tier_rig *rig, const char *topic, struct writer *out,
                            struct error *err);
void tier_rig_require_content(struct tier_rig *rig, const char *topic, struct writer *batches);

/* Both wait for the outcome. */
MUST_USE bool tier_rig_write_point(struct tier_rig *rig, struct error *err);
MUST_USE bool tier_rig_erase(struct tier_rig *rig, struct error *err);

double tier_rig_metric(struct tier_rig *rig, const char *name);
