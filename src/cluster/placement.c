#include "cluster/placement.h"

#include "base/ids.h"
#include "cluster/balance.h"
#include "partition/partition.h"
#include "partition/snapshot.h"

struct planning {
    struct layout *layout;
    struct nodes nodes;
    ARRAY(uint32_t) takers; /* The sessions that logs may go to. */
    uint32_t home;          /* Of snapshots and pinned logs. */
    struct moves moves;

    ARRAY(struct balanced_log) spread; /* These two are of the logs that are spread together. */
    struct moves candidates;
};

void log_ids_sort(struct log_ids *ids) {
    ids_sort(ids->items, ids->count);
}

static bool log_ids_have(const struct log_ids *sorted, uint64_t id) {
    return ids_have(sorted->items, sorted->count, id);
}

static void add_takers(struct planning *planning, enum standing standing) {
    ARRAY_EACH(node, &planning->nodes) {
        if (node->standing == standing) *ARRAY_PUSH(&planning->takers) = node->session;
    }
}

/* False if it cannot move now. */
static bool begin_move(const struct planning *planning, struct partition *partition,
                       struct move *out) {
    uint64_t id = partition_log_id(partition);
    struct leader leader = layout_leader(planning->layout, id);
    const struct node *node = nodes_find(planning->nodes, leader.owner.session);
    *out = (struct move){id, leader.owner, .is_forced = true};
    if (node == NULL) {
        return leader.is_known && !leader.is_member; /* Else it has only just joined. */
    }
    return node->standing != STANDING_SEALED;
}

static void end_move(struct planning *planning, struct move move, uint32_t session) {
    bool has_owner = nodes_find(planning->nodes, move.owner.session) != NULL;
    move.session = session;
    if (session != (has_owner ? move.owner.session : 0)) *ARRAY_PUSH(&planning->moves) = move;
}

static void add_topic(struct planning *planning, const struct topic *topic, size_t number,
                      const struct log_ids *pinned) {
    for (int32_t i = 0; i < topic->partition_count; i++) {
        struct move move;
        if (!begin_move(planning, topic->partitions[i], &move)) continue;
        bool is_pinned = log_ids_have(pinned, move.log_id);
        if (is_pinned || planning->takers.count == 0) {
            end_move(planning, move, is_pinned ? planning->home : 0);
            continue;
        }
        int broker = (int)planning->takers.count - 1;
        while (broker != BALANCE_NOBODY && planning->takers.items[broker] != move.owner.session) {
            broker--;
        }
        move.is_forced = broker == BALANCE_NOBODY;
        *ARRAY_PUSH(&planning->spread) = (struct balanced_log){number, broker};
        *ARRAY_PUSH(&planning->candidates) = move;
    }
}

static void spread_added(struct planning *planning) {
    if (planning->spread.count == 0) return;
    balance(planning->spread.items, planning->spread.count, (int)planning->takers.count);
    for (size_t i = 0; i < planning->spread.count; i++) {
        end_move(planning, planning->candidates.items[i],
                 planning->takers.items[planning->spread.items[i].broker]);
    }
    ARRAY_DEINIT(&planning->spread);
    ARRAY_DEINIT(&planning->candidates);
}

static void bring_home(struct planning *planning, const struct topic *saved) {
    for (int32_t i = 0; i < saved->partition_count; i++) {
        struct move move;
        if (begin_move(planning, saved->partitions[i], &move)) {
            end_move(planning, move, planning->home);
        }
    }
}

struct moves placement_plan(struct layout *layout, struct nodes nodes, struct topics *topics,
                            const struct log_ids *pinned) {
    struct planning planning = {layout, nodes};
    add_takers(&planning, STANDING_SERVING);
    if (planning.takers.count == 0) add_takers(&planning, STANDING_DRAINING);
    const struct node *controller = nodes_controller(nodes);
    if (controller != NULL && controller->standing != STANDING_LEAVING) {
        planning.home = controller->session;
    }

    /* A topic that is deleted meanwhile is in both lists, and counts only in this one. */
    AUTO(topic_list) all = topics_list(topics);
    for (size_t i = 0; i < all.count; i++) {
        if (!all.items[i]->is_internal) add_topic(&planning, all.items[i], i, pinned);
    }
    spread_added(&planning);
    ARRAY_EACH(topic, &all) {
        if ((*topic)->is_internal) add_topic(&planning, *topic, 0, pinned);
        spread_added(&planning);
    }
    AUTO(snapshot_list) snapshots = topics_list_snapshots(topics);
    ARRAY_EACH(snapshot, &snapshots) {
        ARRAY_EACH(saved, &(*snapshot)->topics) {
            bool is_listed = false;
            ARRAY_EACH(topic, &all) {
                if ((*snapshot)->kind != SNAPSHOT_BEFORE_DELETE) break;
                is_listed |= uuid_equal((*topic)->id, saved->topic->id);
            }
            if (!is_listed) bring_home(&planning, saved->topic);
        }
    }
    ARRAY_DEINIT(&planning.takers);
    return planning.moves;
}

struct peer_moves moves_from(const struct moves *moves, uint32_t session, bool is_forced_only,
                             struct arena *arena) {
    size_t count = 0;
    ARRAY_EACH(move, moves) count += move->owner.session == session;
    struct peer_moves chosen = {{peer_moves_move_array(arena, count)}};
    ARRAY_EACH(move, moves) {
        if (move->owner.session != session || (is_forced_only && !move->is_forced)) continue;
        chosen.moves.items[chosen.moves.count++] = (struct peer_moves_move){
            (int64_t)move->log_id, move->owner.epoch, (int32_t)move->session};
    }
    return chosen;
}
