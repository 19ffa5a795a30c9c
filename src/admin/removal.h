/* The schema `Removal`: what a destructive call removes, or would. */
#pragma once

#include "admin/call.h"
#include "log/view.h"
#include "partition/snapshot.h"

/* With nothing removed yet. */
json_t *removal_reply_new(const struct admin_call *call);

void removal_reply_add(json_t *removal, int32_t partition, struct offset_range offsets,
                       uint64_t size_bytes);

/* For a kind of change that takes an undo snapshot. `undo` is the one that it took, or NULL. */
void removal_reply_set_undo(json_t *removal, const struct admin_call *call,
                            const struct snapshot *undo);

/* Adds what lies before `offset`, if anything does. */
void removal_reply_add_prefix(json_t *removal, int32_t partition, const struct view *view,
                              int64_t offset);
