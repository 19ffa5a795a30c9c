/* A partition in a cluster, where its log is led by one broker at a time. Elsewhere it is *away*:
 * it refuses changes, its bounds say so, and it holds only what its leader has last shown.
 * Any thread may call. Nothing here blocks.
 *
 * A log comes by partition_adopt. It goes by partition_leave, partition_seal, and once another has
 * it, partition_forget. */
#pragma once

#include "partition/footprint.h"
#include "partition/partition.h"

enum presence {
    PRESENCE_LED,
    PRESENCE_LEAVING, /* It is away to its users, but still has its state. */
    PRESENCE_AWAY,
    PRESENCE_DROPPED,
};

/* A new reference to the partition that has this log, or NULL. */
struct partition *partition_find(struct store *store, uint64_t log_id);

enum presence partition_presence(struct partition *partition);

/* False while a takeover would undo a compaction of a log that was handed over to a snapshot.
 * A snapshot never changes, so show no copy of it until then. A checkpoint is on its way. */
bool partition_is_settled(const struct partition *partition);

/* Takes `state`, all of whose blobs are in the bucket, and leads from its end under `epoch`. Does
 * nothing unless the log is away. */
void partition_adopt(struct partition *partition, struct log_state *state, int32_t epoch);

/* False unless it was led. Changes that it has accepted still become durable. */
bool partition_leave(struct partition *partition);
void partition_forget(struct partition *partition);

/* Ends the active blob, and appends the whole accepted state to `out`. Returns its version, as a
 * new reference; or NULL, if the log is away or dropped. */
struct version *partition_seal(struct partition *partition, struct writer *out);

/* What the leader has shown. The first takes `view`. Both do nothing unless the log is away. */
void partition_mirror(struct partition *partition, struct view *view);
void partition_summarize(struct partition *partition, struct log_bounds bounds,
                         struct footprint footprint);

/* Lets go of the blobs of the last mirror. */
void partition_drop_mirror(struct partition *partition);

/* Of the log if it is led, and otherwise of its latest summary. */
struct footprint partition_footprint(struct partition *partition);
