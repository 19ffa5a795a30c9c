#include "cluster/controller.h"

#include "base/logger.h"
#include "catalog/catalog.h"
#include "cluster/manifests.h"
#include "cluster/replay.h"
#include "os/wait.h"
#include "partition/leadership.h"
#include "store/stored_log.h"

enum {
    RETRY_MS = 500,
    ORDER_PAUSE_MS = 20, /* Between orders, so that a broker that cannot obey is not flooded. */
    GATHER_PATIENCE_MS = 30000,
    POLL_US = 5000,
};

/* A broker's order to pass logs on. */
struct order {
    struct link link;
    struct controller *controller;
    struct peer_call call;
    struct peer_numbers reply;
    struct arena arena;
    struct task done;
    atomic_bool has_ended;
};

static int64_t now_ms(const struct controller *controller) {
    return clock_now_ms(controller->session->host.clock);
}

static void come_back_in(struct controller *controller, int64_t wait_ms) {
    job_request_at(&controller->job, (now_ms(controller) + wait_ms) * 1000);
}

static void replay_sealed(struct controller *controller, struct nodes nodes) {
    bool is_failing = false;
    ARRAY_EACH(node, &nodes) {
        if (node->standing != STANDING_SEALED) continue;
        int64_t began_ms = now_ms(controller);
        struct error err;
        if (replay_session(controller->session, node->session, store_tails(controller->store),
                           &err)) {
            controller->takeover_count++;
            logger_info("saved the last writes of broker %" PRId32 " in %" PRId64 " ms",
                        node->member.node_id, now_ms(controller) - began_ms);
            continue;
        }
        if (!controller->is_replay_failing && err.code != ERR_STOPPING) {
            logger_error("the partitions of broker %" PRId32
                         " wait until its stream can be read: %s",
                         node->member.node_id, err.text);
        }
        is_failing = true;
    }
    controller->is_replay_failing = is_failing;
    if (is_failing) come_back_in(controller, RETRY_MS);
}

/* The store has a log from before its keys are written until after the catalog has let go of it. */
static void remove_unbound(struct controller *controller) {
    /* A log is dropped after the commit that wakes this job, so it looks again for each sweep. */
    come_back_in(controller, MAX(controller->session->settings->bucket_sweep_grace_ms, RETRY_MS));
    AUTO(owned_logs) logs = layout_logs(&controller->session->layout, EVERY_SESSION);
    for (size_t next = 0; next < logs.count;) {
        AUTO(etcd_plan) plan = {0};
        for (; next < logs.count && plan.then.count + 4 <= ETCD_OPERATION_COUNT_MAX; next++) {
            uint64_t id = logs.items[next].log_id;
            if (store_has_log(controller->store, id)) continue;
            plan_delete(&plan, LOG_KEY(KEY_OWNER, id), NULL);
            plan_delete(&plan, LOG_KEY(KEY_MANIFEST, id), NULL);
        }
        if (plan.then.count == 0) return;
        plan_put(&plan, KEY_BEAT, BYTES_LITERAL(""));
        struct error err;
        if (!session_commit(controller->session, &plan, &err)) return;
        session_catch_up(controller->session, &plan);
    }
}

static void assign_ownerless(struct controller *controller, struct nodes nodes,
                             const struct moves *moves) {
    AUTO(manifests) manifests = {0};
    ARRAY_EACH(move, moves) {
        if (nodes_find(nodes, move->owner.session) != NULL) continue;
        *ARRAY_PUSH(&manifests) = (struct manifest){move->log_id, .owner = move->owner,
                                                    .next = {move->session, move->owner.epoch + 1}};
    }
    struct error err;
    (void)!manifests_commit(&manifests, controller->session, &err);
}

static struct order *order_of(struct link *link) {
    return CONTAINER_OF(link, struct order, link);
}

static void end_order(struct task *task) {
    struct order *order = CONTAINER_OF(task, struct order, done);
    job_signal(&order->controller->job, &order->has_ended);
}

static void collect_orders(struct controller *controller) {
    LIST_EACH(link, &controller->orders) {
        struct order *order = order_of(link);
        if (!order->has_ended) continue;
        bool has_failed = order->call.error.code != ERR_NONE;
        if (has_failed) logger_debug("partitions have not moved yet: %s", order->call.error.text);
        controller->order_due_ms =
            now_ms(controller) + (has_failed ? RETRY_MS / 2 : ORDER_PAUSE_MS);
        if (order->call.session == controller->session->number) controller->is_giving_own = false;
        list_remove(&controller->orders, link);
        arena_deinit(&order->arena);
        mem_free(order);
    }
}

static bool has_order(struct controller *controller, uint32_t session) {
    LIST_EACH(link, &controller->orders) {
        if (order_of(link)->call.session == session) return true;
    }
    return false;
}

/* While logs are on the move, or wait for a replay, the balance cannot be judged. A broker that is
 * leaving passes its logs on by itself. */
static void give_orders(struct controller *controller, struct nodes nodes,
                        const struct moves *moves) {
    bool is_forced_only = controller->orders.count > 0;
    ARRAY_EACH(node, &nodes) {
        is_forced_only |= node->standing == STANDING_SEALED || node->standing == STANDING_LEAVING;
    }
    ARRAY_EACH(node, &nodes) {
        if (node->standing == STANDING_SEALED || node->standing == STANDING_LEAVING) continue;
        if (has_order(controller, node->session)) continue;
        AUTO(arena) arena = {0};
        struct peer_moves chosen = moves_from(moves, node->session, is_forced_only, &arena);
        if (chosen.moves.count == 0) continue;
        struct order *order = MEM_NEW(struct order);
        *order = (struct order){.controller = controller, .done = task_on(0, end_order)};
        order->call = (struct peer_call){PEER_GIVE,     node->session, &chosen,
                                         &order->reply, &order->arena, &order->done};
        list_append(&controller->orders, &order->link);
        if (node->session == controller->session->number) controller->is_giving_own = true;
        peers_call(controller->peers, &order->call);
    }
}

static void move_logs(struct controller *controller) {
    struct layout *layout = &controller->session->layout;
    struct log_ids pinned = {0};
    mutex_lock(&controller->mutex);
    ARRAY_EACH(id, &controller->pinned) *ARRAY_PUSH(&pinned) = *id;
    mutex_unlock(&controller->mutex);
    AUTO(arena) arena = {0};
    struct nodes nodes = layout_nodes(layout, &arena);
    AUTO(moves) moves = placement_plan(layout, nodes, controller->topics, &pinned);
    ARRAY_DEINIT(&pinned);
    assign_ownerless(controller, nodes, &moves);
    if (now_ms(controller) >= controller->order_due_ms) {
        give_orders(controller, nodes, &moves);
    } else if (moves.count > 0) {
        job_request_at(&controller->job, controller->order_due_ms * 1000);
    }
}

/* The beat brings every watch past the revision that the next round compacts to. */
static void compact_etcd(struct controller *controller) {
    struct session *session = controller->session;
    int64_t interval_ms = session->settings->cluster_compact_interval_ms;
    if (interval_ms < 0) return;
    if (now_ms(controller) >= controller->compaction_due_ms) {
        controller->compaction_due_ms = now_ms(controller) + MAX(interval_ms, SESSION_RETRY_MS);
        struct etcd_request compaction = {ETCD_COMPACT, .revision = controller->compacted_revision};
        struct error err;
        if (compaction.revision > 0 && !etcd_run(session->host, session->etcd, &compaction, &err) &&
            err.code == ERR_DENIED) {
            logger_warn("cannot compact etcd's history, so let etcd do that: %s", err.text);
        }
        AUTO(etcd_plan) plan = {0};
        plan_put(&plan, KEY_BEAT, BYTES_LITERAL(""));
        if (session_commit(session, &plan, &err)) {
            controller->compacted_revision = plan.request.revision;
        }
    }
    job_request_at(&controller->job, controller->compaction_due_ms * 1000);
}

static void run(void *context) {
    struct controller *controller = context;
    struct session *session = controller->session;
    AUTO(arena) arena = {0};
    collect_orders(controller);
    if (session->is_lost) return;
    session_seal_dead(session, layout_nodes(&session->layout, &arena));
    if (topics_catalog(controller->topics)->is_followed) return;
    if (!controller->was_in_charge) logger_info("this broker is the controller");
    controller->was_in_charge = true;
    replay_sealed(controller, layout_nodes(&session->layout, &arena));
    move_logs(controller);
    remove_unbound(controller);
    compact_etcd(controller);
    controller->run_count++;
}

static bool are_all_here(struct controller *controller, struct partition_list partitions) {
    if (controller->is_giving_own) return false;
    ARRAY_EACH(partition, &partitions) {
        if (partition_bounds(*partition).is_away && !partition_is_dropped(*partition)) return false;
    }
    return true;
}

bool controller_gather(struct controller *controller, struct partition_list partitions,
                       struct error *err) {
    mutex_lock(&controller->mutex);
    ARRAY_EACH(partition, &partitions) {
        *ARRAY_PUSH(&controller->pinned) = partition_log_id(*partition);
    }
    log_ids_sort(&controller->pinned);
    mutex_unlock(&controller->mutex);
    uint64_t run_count = controller->run_count; /* The run under way may not know of the pins. */
    int64_t end_ms = now_ms(controller) + GATHER_PATIENCE_MS;
    job_request(&controller->job);
    while (controller->run_count == run_count || !are_all_here(controller, partitions)) {
        if (peers_are_interrupted(controller->peers) || controller->session->is_leaving) {
            return error_set(err, ERR_STOPPING, "the broker is stopping");
        }
        if (now_ms(controller) >= end_ms) {
            return error_set(err, ERR_UNAVAILABLE,
                             "its partitions have not come to the controller in time");
        }
        clock_sleep_us(controller->session->host.clock, POLL_US);
    }
    return true;
}

void controller_scatter(struct controller *controller, struct partition_list partitions) {
    LOCK_SCOPE(&controller->mutex);
    struct log_ids *pinned = &controller->pinned;
    ARRAY_EACH(partition, &partitions) {
        size_t index = pinned->count - 1;
        while (pinned->items[index] != partition_log_id(*partition)) index--;
        ARRAY_REMOVE(pinned, index, 1);
    }
    job_request(&controller->job);
}

void controller_init(struct controller *controller, struct peers *peers) {
    *controller = (struct controller){peers->session, peers};
    mutex_init(&controller->mutex, RANK_BLOB);
    job_init_on_worker(&controller->job, peers->session->host, run, controller);
}

void controller_stop(struct controller *controller) {
    wait_for_stop(&controller->job);
    for (collect_orders(controller); controller->orders.count > 0; collect_orders(controller)) {
        clock_sleep_us(controller->session->host.clock, POLL_US);
    }
}

void controller_deinit(struct controller *controller) {
    ARRAY_DEINIT(&controller->pinned);
    job_deinit(&controller->job);
    mutex_deinit(&controller->mutex);
}
