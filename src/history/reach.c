#include "history/reach.h"

#include "group/coordinator.h"
#include "txn/coordinator.h"

enum { PATIENCE_MS = 5000, POLL_US = 1000 };

void drafts_cleanup(struct drafts *drafts) {
    ARRAY_EACH(draft, drafts) log_state_deinit(draft);
    ARRAY_DEINIT(drafts);
}

static struct local_reach *self(struct reach *reach) {
    return CONTAINER_OF(reach, struct local_reach, reach);
}

static bool copy(struct reach *reach, struct partition_list partitions, enum copy_mode mode,
                 struct drafts *out, struct error *err) {
    ARRAY_EACH(partition, &partitions) {
        struct log_state draft;
        if (!partition_copy(*partition, mode, &draft, err)) return false;
        *ARRAY_PUSH(out) = draft;
    }
    return true;
}

static bool hold_txns(struct reach *base, uint64_t *hold, struct error *err) {
    struct local_reach *reach = self(base);
    int64_t end_ms = clock_now_ms(reach->clock) + PATIENCE_MS;
    txns_hold(reach->txns);
    while (!txns_check_settled(reach->txns, err)) {
        if (err->code != ERR_BUSY || clock_now_ms(reach->clock) >= end_ms) {
            txns_resume(reach->txns);
            err->code = ERR_UNAVAILABLE;
            return false;
        }
        clock_sleep_us(reach->clock, POLL_US);
    }
    *hold = 1;
    return true;
}

static bool resume_txns(struct reach *reach, uint64_t hold, struct error *err) {
    txns_resume(self(reach)->txns);
    return true;
}

static bool fail_unread(struct error *err) {
    return error_set(err, ERR_UNAVAILABLE, "the offsets of groups have not been read");
}

static bool await_groups(struct reach *base, struct error *err) {
    struct local_reach *reach = self(base);
    int64_t end_ms = clock_now_ms(reach->clock) + PATIENCE_MS;
    while (!groups_is_ready(reach->groups) && groups_have_topic(reach->groups)) {
        if (clock_now_ms(reach->clock) >= end_ms) return fail_unread(err);
        groups_prepare(reach->groups);
        clock_sleep_us(reach->clock, POLL_US);
    }
    return true;
}

/* If the coordinator is not ready after a wait for it, its topic is new, and holds no offset. */
static bool save_offsets(struct reach *reach, struct snapshot *snapshot, struct error *err) {
    struct groups *groups = self(reach)->groups;
    return !groups_is_ready(groups) || groups_save_offsets(groups, snapshot) || fail_unread(err);
}

static bool restore_offsets(struct reach *reach, const struct offsets_restore *restore,
                            struct error *err) {
    struct groups *groups = self(reach)->groups;
    return (groups_is_ready(groups) && groups_restore_offsets(groups, restore)) || fail_unread(err);
}

struct local_reach local_reach_of(struct clock *clock, struct groups *groups, struct txns *txns) {
    static const struct reach_functions functions = {copy,         hold_txns,    resume_txns,
                                                     await_groups, save_offsets, restore_offsets};
    return (struct local_reach){{&functions}, clock, groups, txns};
}
