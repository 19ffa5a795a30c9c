#include "admin/removal.h"

#include "partition/footprint.h"

json_t *removal_reply_new(const struct admin_call *call) {
    return REPLY_OBJECT(
        {"dry_run", json_boolean(call->is_dry_run)}, {"topic", reply_text(call->name)},
        {"at_ms", json_null()}, {"offset_count", json_integer(0)}, {"size_bytes", json_integer(0)},
        {"ranges", json_array()}, {"restored_bytes", json_integer(0)}, {"groups", json_array()},
        {"split_transactions", json_array()}, {"undo_ms", json_integer(0)},
        {"undo_snapshot", json_null()}, {"warnings", json_array()});
}

static void increase(json_t *removal, const char *name, uint64_t amount) {
    uint64_t sum = (uint64_t)json_integer_value(json_object_get(removal, name));
    reply_set(removal, name, reply_size(sum + amount));
}

void removal_reply_add(json_t *removal, int32_t partition, struct offset_range offsets,
                       uint64_t size_bytes) {
    reply_append(json_object_get(removal, "ranges"),
                 REPLY_OBJECT({"partition", json_integer(partition)},
                              {"start_offset", json_integer(offsets.start)},
                              {"end_offset", json_integer(offsets.end)}));
    increase(removal, "offset_count", (uint64_t)(offsets.end - offsets.start));
    increase(removal, "size_bytes", size_bytes);
}

void removal_reply_set_undo(json_t *removal, const struct admin_call *call,
                            const struct snapshot *undo) {
    bool has_undo = undo != NULL || call->is_dry_run;
    reply_set(removal, "undo_ms",
              json_integer(has_undo ? call->services->settings->snapshot_undo_ms : 0));
    reply_set(removal, "undo_snapshot", reply_string(undo == NULL ? NULL : undo->name));
}

void removal_reply_add_prefix(json_t *removal, int32_t partition, const struct view *view,
                              int64_t offset) {
    struct offset_range offsets = {view->bounds.start, offset};
    if (offsets.end <= offsets.start) return;
    removal_reply_add(removal, partition, offsets, footprint_estimate_bytes(view, offsets));
}
