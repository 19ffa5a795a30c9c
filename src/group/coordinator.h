/* The group coordinator: drives one shard (shard.h) for each partition of __consumer_offsets, and
 * does their I/O. Any thread may call, under no lock or under RANK_TXN.
 *
 * C1: A shard's records enter its log in the order of the steps that made them.
 * C2: A call's `done` is posted only once everything that its answer shows is durable.
 * C3: A call runs on the caller's thread, so a commit waits for the journal and nothing else. */
#pragma once

#include "catalog/settings.h"
#include "group/call.h"
#include "os/host.h"
#include "wire/batch_marker.h"

struct group_lags;
struct groups;
struct offsets_restore;
struct partition;
struct snapshot;
struct store;
struct topics;

/* All outlive the coordinator. */
struct groups_options {
    const struct host *host;
    const struct broker_settings *settings;
    struct store *store;
    struct topics *topics;
};

/* Returns at once. If the offsets topic exists, a worker starts to load it. */
struct groups *groups_open(const struct groups_options *options);

/* Every call must be done. Free it once `stopped` has run and the topic registry has stopped. */
void groups_stop(struct groups *groups, struct task *stopped);
void groups_free(struct groups *groups);

/* Whether the offsets topic exists and is loaded. Once true, it stays true. */
bool groups_is_ready(struct groups *groups);

/* False only if there is no offsets topic, and so no group. */
bool groups_have_topic(struct groups *groups);

/* Has the offsets topic loaded, if it exists. */
void groups_prepare(struct groups *groups);

/* Creates the offsets topic if need be, and posts `task` when the coordinator is ready or has
 * failed to get there. Until then the task's link is in use. */
void groups_await(struct groups *groups, struct task *task);

/* Posts a task that still awaits the coordinator now. Call it on that task's loop. */
void groups_stop_waiting(struct groups *groups, struct task *task);

/* These need a ready coordinator. The second gives the partition that holds a group. */
int32_t groups_partition_count(const struct groups *groups);
int32_t groups_partition_of(const struct groups *groups, struct bytes group_id);

/* Runs a call on the shard of that partition. True if it is done already; otherwise `done` is
 * posted when it is. Either way it has taken effect: the offsets of a GROUP_CALL_TXN_OFFSET_COMMIT
 * are ahead of any marker that is written later. */
MUST_USE bool groups_submit(struct groups *groups, int32_t partition, struct group_call *call);

/* For a client that has gone: a held join or sync is answered now. Others end as usual. */
void groups_abandon(struct groups *groups, int32_t partition, struct group_call *call);

/* Ends a transaction in a partition of the offsets topic: appends the marker, and applies or drops
 * the pending offsets. Writing it again does no harm. It is durable after a store_await. False,
 * with nothing changed, while that partition is not loaded: try again later. */
MUST_USE bool groups_write_marker(struct groups *groups, int32_t partition,
                                  const struct marker *marker);

/* In a cluster, before the broker gives up a partition of the offsets topic. It needs a ready
 * coordinator. Once it has adopted one, call groups_prepare. */
void groups_resign(struct groups *groups, int32_t partition);

/* The log of a partition. It needs a ready coordinator. */
struct partition *groups_log(const struct groups *groups, int32_t partition);

/* Adds the offsets of one group, or of all if `id` is null, for group_lags_finish to measure. */
void groups_copy_offsets(struct groups *groups, struct bytes id, struct group_lags *out);

/* These need a ready coordinator, and are false if a partition that they need is not loaded. The
 * first two add the committed offsets of its topics to a snapshot that is being made. What the
 * third writes is durable after a store_await; see group/saved.h. */
MUST_USE bool groups_save_offsets(struct groups *groups, struct snapshot *snapshot);
MUST_USE bool groups_save_offsets_in(struct groups *groups, int32_t partition,
                                     struct snapshot *snapshot);
MUST_USE bool groups_restore_offsets(struct groups *groups, const struct offsets_restore *restore);

void groups_write_metrics(struct groups *groups, struct writer *page);
