/* Runs one shard on its partition: its lock, its load, and its appends. Any thread may call. */
#pragma once

#include "group/lag.h"
#include "group/saved.h"
#include "group/shard.h"
#include "os/host.h"
#include "os/job.h"
#include "partition/topics.h"

#include <stdatomic.h>

/* What the drivers of one coordinator share. */
struct driver_context {
    struct host host;
    struct store *store;
    struct group_config config;
    struct group_memory memory;
    struct topic_directory *directory;
    struct topic *topic; /* The offsets topic. */
    struct job job;      /* Calls shard_driver_tend on each, when one asks for it. */
    atomic_uint_fast64_t topics_version, deletion_count;
};

struct shard_driver;

struct shard_driver *shard_driver_new(struct driver_context *context, int32_t index);
void shard_driver_free(struct shard_driver *driver);

/* For the job alone. The first reads the log, and so blocks, unless the shard is loaded or a failed
 * load is not yet due again. The second puts a loaded shard to work, and runs what is due. */
void shard_driver_load(struct shard_driver *driver);
void shard_driver_tend(struct shard_driver *driver);

/* See coordinator.h. */
void shard_driver_resign(struct shard_driver *driver);
MUST_USE bool shard_driver_submit(struct shard_driver *driver, struct group_call *call);
void shard_driver_abandon(struct shard_driver *driver, struct group_call *call);
MUST_USE bool shard_driver_write_marker(struct shard_driver *driver, const struct marker *marker);

void shard_driver_copy_offsets(struct shard_driver *driver, struct bytes id,
                               struct group_lags *out);

/* See saved.h. False if the shard is not loaded. */
MUST_USE bool shard_driver_save(struct shard_driver *driver, struct snapshot *snapshot);
MUST_USE bool shard_driver_restore(struct shard_driver *driver,
                                   const struct offsets_restore *restore);

/* Adds to `total`. False if the shard is this broker's, and is not loaded. */
bool shard_driver_add_stats(struct shard_driver *driver, struct shard_stats *total);
