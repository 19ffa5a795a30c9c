/* What history does unasked: it deletes the snapshots that have expired, or that must give way, and
 * takes the scheduled ones. */
#include "base/logger.h"
#include "history/internal.h"
#include "history/usage.h"

enum {
    SPACE_CHECK_MS = 1000,
    SPACE_SETTLE_MS = 3000, /* For the files of deleted snapshots to go, and that to be measured. */
    RETRY_MS = 5000,
    WAIT_MS_MAX = 60 * 1000, /* The calendar may be set. */
};

struct upkeep {
    struct history *history;
    int64_t now_ms, wall_ms;
    int64_t due_ms;
    struct snapshot_list all;
};

static void upkeep_cleanup(struct upkeep *upkeep) {
    snapshot_list_cleanup(&upkeep->all);
}

static void come_back_in(struct upkeep *upkeep, int64_t wait_ms) {
    upkeep->due_ms = MIN(upkeep->due_ms, upkeep->now_ms + MIN(wait_ms, WAIT_MS_MAX));
}

static bool drop(struct upkeep *upkeep, struct snapshot_list doomed) {
    struct error err;
    if (history_drop_snapshots(upkeep->history, doomed, &err)) return true;
    logger_warn("cannot delete %zu snapshots yet: %s", doomed.count, err.text);
    come_back_in(upkeep, RETRY_MS);
    return false;
}

/* Past the limit on partitions the oldest undo snapshots go too, but never the newest snapshot. */
static void expire(struct upkeep *upkeep) {
    int64_t surplus_count = -upkeep->history->options.settings->snapshot_partition_count_max;
    ARRAY_EACH(each, &upkeep->all) {
        if ((*each)->expires_wall_ms <= upkeep->wall_ms) continue;
        surplus_count += snapshot_partition_count(*each);
    }
    AUTO(snapshot_list) doomed = {0};
    for (size_t i = 0; i < upkeep->all.count; i++) {
        struct snapshot *snapshot = upkeep->all.items[i];
        bool may_give_way = snapshot_kind_is_undo(snapshot->kind) && i + 1 < upkeep->all.count;
        if (snapshot->expires_wall_ms <= upkeep->wall_ms) {
            *ARRAY_PUSH(&doomed) = snapshot_ref(snapshot);
        } else if (may_give_way && surplus_count > 0) {
            logger_warn("snapshot %s goes early, for max.snapshot.partitions", snapshot->name);
            surplus_count -= snapshot_partition_count(snapshot);
            *ARRAY_PUSH(&doomed) = snapshot_ref(snapshot);
        } else if (snapshot->expires_wall_ms != INT64_MAX) {
            come_back_in(upkeep, snapshot->expires_wall_ms - upkeep->wall_ms);
        }
    }
    drop(upkeep, doomed);
}

/* The disk should have a twentieth free, or 1 GiB, before produce would be refused. */
static uint64_t lacking_bytes(const struct history *history) {
    struct store *store = history->options.store;
    struct disk_space space = store_disk_space(store);
    uint64_t wanted_bytes = MIN(space.total_bytes / 20, (uint64_t)GIB) + store_kept_bytes(store);
    return wanted_bytes - MIN(space.free_bytes, wanted_bytes);
}

static void make_room(struct upkeep *upkeep) {
    struct history *history = upkeep->history;
    bool has_undo = false;
    ARRAY_EACH(each, &upkeep->all) has_undo |= snapshot_kind_is_undo((*each)->kind);
    if (!has_undo) return;
    come_back_in(upkeep, SPACE_CHECK_MS);
    uint64_t wanted_bytes = lacking_bytes(history);
    if (wanted_bytes == 0 || upkeep->now_ms < history->space_retry_ms) return;
    AUTO(snapshot_list) spare = {0};
    snapshots_choose_spare(history->options.topics, wanted_bytes, &spare);
    if (spare.count == 0 || !drop(upkeep, spare)) return;
    ARRAY_EACH(each, &spare) {
        logger_warn("snapshot %s went early, as the disk is short of space", (*each)->name);
    }
    history->dropped_for_space_count += spare.count;
    history->space_retry_ms = clock_now_ms(history->clock) + SPACE_SETTLE_MS;
}

static void follow_schedule(struct upkeep *upkeep) {
    struct history *history = upkeep->history;
    int64_t interval_ms = MIN(history->options.settings->snapshot_interval_ms, INT64_MAX / 4);
    if (interval_ms <= 0) return;
    int64_t wait_ms = history->schedule_retry_ms - upkeep->now_ms;
    ARRAY_EACH(each, &upkeep->all) {
        int64_t age_ms = upkeep->wall_ms - (*each)->created_wall_ms;
        if ((*each)->kind == SNAPSHOT_SCHEDULED && age_ms >= 0) {
            wait_ms = MAX(wait_ms, interval_ms - age_ms);
        }
    }
    if (wait_ms <= 0) {
        struct error err;
        wait_ms = interval_ms;
        if (!history_take_scheduled(history, &err)) {
            if (err.code != ERR_NOT_FOUND) logger_warn("no scheduled snapshot: %s", err.text);
            wait_ms = MIN(interval_ms, RETRY_MS);
        }
        history->schedule_retry_ms = upkeep->now_ms + wait_ms;
    }
    come_back_in(upkeep, wait_ms);
}

int64_t history_keep_up(struct history *history) {
    AUTO(upkeep) upkeep = {history, clock_now_ms(history->clock), clock_wall_ms(history->clock),
                           INT64_MAX, topics_list_snapshots(history->options.topics)};
    expire(&upkeep);
    make_room(&upkeep);
    follow_schedule(&upkeep);
    return upkeep.due_ms;
}
