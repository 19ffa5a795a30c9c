/* A store on a simulated machine, with a few partitions and no catalog. */
#pragma once

#include "partition/partition.h"
#include "sim/host.h"
#include "support/test.h"
#include "wire/codec.h"

enum { RIG_PARTITION_COUNT = 3 };

struct store_rig {
    struct sim_host *sim;
    struct budget tails;
    struct store_options options; /* May be changed while the store is closed. */
    struct store *store;
    uint64_t log_ids[RIG_PARTITION_COUNT]; /* 0 for one that the next open creates. */
    struct partition *partitions[RIG_PARTITION_COUNT];
    int64_t segment_bytes;
};

struct store_rig *store_rig_new(uint64_t seed); /* Not open yet. */
void store_rig_cleanup(struct store_rig **rig);

MUST_USE bool store_rig_open(struct store_rig *rig, struct error *err);
void store_rig_close(struct store_rig *rig);

/* Leaves the store closed, and the disk as the crash left it. */
void store_rig_crash(struct store_rig *rig, enum sim_reboot kind);

/* Waits until all that has been accepted is durable. */
void store_rig_settle(struct store_rig *rig);

/* Waits until a checkpoint has run. */
void store_rig_checkpoint(struct store_rig *rig);

/* Both accept the batch without waiting. */
enum kafka_error store_rig_append(struct store_rig *rig, size_t index, struct bytes batch);
void store_rig_append_value(struct store_rig *rig, size_t index, size_t value_bytes);

/* Appends all of a view's batches to `out`. */
MUST_USE bool read_whole_view(const struct view *view, struct writer *out, struct error *err);
