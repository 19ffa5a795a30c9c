/* The part of history that talks to the group coordinator. */
#include "history/internal.h"

/* How many, from `first` on, are of one group. */
static size_t count_group(const struct saved_offsets *offsets, size_t first) {
    size_t end = first + 1;
    while (end < offsets->count &&
           bytes_equal(offsets->items[end].group_id, offsets->items[first].group_id)) {
        end++;
    }
    return end - first;
}

void history_list_groups(struct history_call *call, const struct saved_offsets *offsets) {
    ARRAY_DEINIT(&call->groups);
    for (size_t i = 0; i < offsets->count; i += count_group(offsets, i)) {
        *ARRAY_PUSH(&call->groups) = arena_copy(&call->arena, offsets->items[i].group_id);
    }
}

bool history_restore_offsets(struct history *history, struct history_call *call,
                             const struct saved_offsets *offsets, struct topic_facts topic,
                             enum offsets_mode mode, struct error *err) {
    for (size_t i = 0; i < offsets->count; i += count_group(offsets, i)) {
        bool has_members = false;
        struct offsets_restore restore = {mode, topic, &offsets->items[i], count_group(offsets, i),
                                          &has_members};
        if (!history->reach->functions->restore_offsets(history->reach, &restore, err)) {
            return false;
        }
        struct bytes id = offsets->items[i].group_id;
        if (has_members && mode == OFFSETS_CHECK) {
            return error_set(err, ERR_CONFLICT,
                             "group %s has members; stop them, or leave the groups as they are",
                             QUOTED(id));
        }
        if (has_members && mode == OFFSETS_REPLACE) {
            history_warn(call, "Group %s got a member meanwhile, and keeps its offsets.",
                         QUOTED(id));
        }
    }
    return true;
}
