/* The part of history that talks to the group coordinator. */
#include "group/coordinator.h"
#include "history/internal.h"

enum { GROUPS_PATIENCE_MS = 5000, GROUPS_POLL_US = 1000 };

static bool fail_unavailable(struct error *err) {
    return error_set(err, ERR_UNAVAILABLE, "the offsets of groups have not been read");
}

bool history_await_groups(struct history *history, struct error *err) {
    struct groups *groups = history->options.groups;
    int64_t end_ms = clock_now_ms(history->clock) + GROUPS_PATIENCE_MS;
    while (!groups_is_ready(groups) && groups_have_topic(groups)) {
        if (clock_now_ms(history->clock) >= end_ms) return fail_unavailable(err);
        groups_prepare(groups);
        clock_sleep_us(history->clock, GROUPS_POLL_US);
    }
    return true;
}

/* If the coordinator is not ready after a wait for it, its topic is new, and holds no offset. */
bool history_save_offsets(struct history *history, struct snapshot *snapshot, struct error *err) {
    struct groups *groups = history->options.groups;
    return !groups_is_ready(groups) || groups_save_offsets(groups, snapshot) ||
           fail_unavailable(err);
}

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
    struct groups *groups = history->options.groups;
    if (offsets->count > 0 && !groups_is_ready(groups)) return fail_unavailable(err);
    for (size_t i = 0; i < offsets->count; i += count_group(offsets, i)) {
        bool has_members = false;
        struct offsets_restore restore = {mode, topic, &offsets->items[i], count_group(offsets, i),
                                          &has_members};
        if (!groups_restore_offsets(groups, &restore)) return fail_unavailable(err);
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
