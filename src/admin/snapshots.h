/* Snapshots, as far as the caller may see them. The name of an undo snapshot tells its topic's. */
#pragma once

#include "admin/call.h"
#include "history/usage.h"

bool admin_sees_snapshot(const struct admin_call *call, const struct snapshot *snapshot);

/* A new reference. Otherwise the call fails, and says which there are. If `topic` is not null, the
 * snapshot must hold it. */
struct snapshot *admin_find_snapshot(struct admin_call *call, const char *field, struct bytes name,
                                     struct bytes topic);

/* Fails unless the topic that the path names can be brought back. */
MUST_USE bool admin_check_deleted(struct admin_call *call);

/* The schema `Snapshot`. */
json_t *admin_snapshot_json(const struct admin_call *call, const struct snapshot *snapshot,
                            struct snapshot_usage usage);
struct snapshot_usage admin_measure_snapshot(const struct admin_call *call,
                                             struct snapshot *snapshot);
