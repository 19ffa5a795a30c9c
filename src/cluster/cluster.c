/* Wires a cluster's parts to each other and to the modules, and takes them apart again. */
#include "auth/acl_record.h"
#include "auth/authorizer.h"
#include "auth/quota_table.h"
#include "auth/users.h"
#include "base/logger.h"
#include "cluster/cluster_parts.h"
#include "cluster/creations.h"
#include "cluster/replay.h"
#include "cluster/stream.h"
#include "group/coordinator.h"
#include "history/history.h"
#include "os/wait.h"
#include "store/stored_log.h"

enum { LEAVE_POLL_US = 10000 };

static bool hear_catalog(struct catalog_listener *listener, struct catalog_writes writes,
                         struct error *err) {
    const struct cluster_modules *modules =
        &CONTAINER_OF(listener, struct cluster, listener)->modules;
    bool has_acls = false;
    bool has_quotas = false;
    ARRAY_EACH(write, &writes) {
        if (write->record.kind == NULL) continue;
        has_acls |= strcmp(write->record.kind, ACL_RECORD_KIND) == 0;
        has_quotas |= strcmp(write->record.kind, QUOTA_RECORD_KIND) == 0;
        if (!users_follow(modules->users, write, err)) return false;
    }
    return (!has_acls || modules->authorizer == NULL ||
            authorizer_reload(modules->authorizer, err)) &&
           (!has_quotas || quotas_reload(modules->quotas, err)) &&
           topics_follow(modules->topics, writes.items, writes.count, err);
}

static void note_change(void *context) {
    struct cluster *cluster = context;
    peers_cut_sealed(&cluster->peers);
    LOCK_SCOPE(&cluster->mutex);
    if (!cluster->is_attached) return;
    job_request(&cluster->adopter.job);
    job_request(&cluster->controller.job);
    job_request(&cluster->holds.job);
    job_request(&cluster->courier.job);
    if (!cluster_is_controller(cluster)) return;
    job_request(&cluster->archive.job);
    history_take_charge(cluster->modules.history);
}

static int32_t index_in(struct cluster *cluster, const char *topic_name,
                        const struct partition *partition) {
    AUTO(topic) *topic = topics_find(cluster->modules.topics, bytes_of(topic_name));
    for (int32_t i = 0; topic != NULL && i < topic->partition_count; i++) {
        if (topic->partitions[i] == partition) return i;
    }
    return -1;
}

static void resign(void *context, struct partition *partition) {
    struct cluster *cluster = context;
    struct groups *groups = cluster->modules.groups;
    int32_t index = index_in(cluster, TOPIC_TRANSACTION_STATE, partition);
    if (index >= 0) txn_service_resign(cluster->modules.txns, index);
    index = index_in(cluster, TOPIC_CONSUMER_OFFSETS, partition);
    if (index < 0) return;
    while (!groups_is_ready(groups)) {
        struct wait wait;
        groups_await(groups, wait_task(&wait));
        wait_for(&wait, cluster->session.host.clock);
    }
    groups_resign(groups, index);
}

static void serve_give(struct peer_visit *visit) {
    struct cluster *cluster = visit->context;
    struct error err;
    bool is_given = keeper_give(&cluster->keeper, visit->request, &err);
    job_request(&cluster->adopter.job);
    peer_visit_conclude(visit, is_given, &err);
}

static void serve_settle(struct peer_visit *visit) {
    struct cluster *cluster = visit->context;
    bool is_erasure = ((const struct peer_settling *)visit->request)->is_erasure;
    if (is_erasure) lending_forget(&cluster->lending);
    struct error err;
    bool is_settled = keeper_checkpoint(&cluster->keeper, &err);
    if (is_settled && is_erasure) {
        store_remove_unused(cluster->modules.store);
        tier_forget_cache(cluster->modules.tier);
        is_settled = !blob_table_has_undeletable(store_blobs(cluster->modules.store)) ||
                     error_set(&err, ERR_IO, "it cannot delete some files");
    }
    peer_visit_conclude(visit, is_settled, &err);
}

struct cluster *cluster_new(const struct cluster_options *options) {
    struct cluster *cluster = MEM_NEW(struct cluster);
    struct session *session = &cluster->session;
    struct peers *peers = &cluster->peers;
    cluster->options = *options;
    cluster->listener.hear = hear_catalog;
    mutex_init(&cluster->mutex, RANK_GROUP);
    session_init(session, options->host, options->settings);
    shared_catalog_init(&cluster->catalog, session);
    cluster->follower = (struct follower){session, &cluster->catalog, note_change, cluster};
    follower_init(&cluster->follower);
    peers_init(peers, session);
    lending_init(&cluster->lending, peers);
    cluster->keeper =
        (struct keeper){{0}, session, &cluster->lending, stream_new(session), resign, cluster};
    keeper_init(&cluster->keeper);
    adopter_init(&cluster->adopter, session);
    controller_init(&cluster->controller, peers);
    courier_init(&cluster->courier, peers);
    holds_init(&cluster->holds, peers);
    archive_init(&cluster->archive, &cluster->keeper);
    cluster->sharing =
        (struct store_sharing){.journal = cluster->keeper.stream, .keeper = &cluster->keeper.base};
    cluster_init_reach(cluster);
    return cluster;
}

static void open_parts(struct cluster *cluster) {
    const struct cluster_modules *modules = &cluster->modules;
    struct txns *txns = txn_service_coordinator(modules->txns);
    cluster->adopter.store = cluster->controller.store = modules->store;
    cluster->adopter.topics = cluster->controller.topics = cluster->archive.topics =
        modules->topics;
    cluster->adopter.groups = modules->groups;
    cluster->adopter.txns = modules->txns;
    cluster->archive.reach = &cluster->reach;
    cluster->coordinators = (struct coordinators){&cluster->peers, modules->store, modules->topics,
                                                  modules->groups, txns};
    coordinators_open(&cluster->coordinators);
    courier_open(&cluster->courier, modules->store, modules->topics, modules->txns);
    holds_open(&cluster->holds, modules->topics, txns);
    creations_serve(&cluster->peers, modules->topics);
    peers_serve(&cluster->peers, PEER_GIVE, serve_give, cluster);
    peers_serve(&cluster->peers, PEER_SETTLE, serve_settle, cluster);
}

void cluster_attach(struct cluster *cluster, const struct cluster_modules *modules) {
    cluster->modules = *modules;
    open_parts(cluster);
    cluster->catalog.listener = &cluster->listener;
    cluster->has_turn = false;
    catalog_end_turn(&cluster->catalog.catalog);
    peers_begin_serving(&cluster->peers);
}

bool cluster_serve(struct cluster *cluster, struct error *err) {
    if (!session_set_standing(&cluster->session, STANDING_SERVING, err)) return false;
    mutex_lock(&cluster->mutex);
    cluster->is_attached = true;
    mutex_unlock(&cluster->mutex);
    note_change(cluster);
    return true;
}

/* The last broker to leave leaves a restore point that has everything. */
static void write_last_point(struct cluster *cluster) {
    AUTO(arena) arena = {0};
    struct nodes nodes = layout_nodes(&cluster->session.layout, &arena);
    if (nodes.count > 1 || !cluster_is_controller(cluster) ||
        !archive_point_status(&cluster->archive).is_enabled) {
        return;
    }
    struct wait wait;
    struct tier_request request = {wait_task(&wait)};
    archive_write_point(&cluster->archive, &request);
    wait_for(&wait, cluster->session.host.clock);
}

/* False once no log is left, or after a failure. */
static bool give_some(struct cluster *cluster, size_t *given_count, bool *has_failed) {
    struct session *session = &cluster->session;
    AUTO(arena) arena = {0};
    struct nodes nodes = layout_nodes(&session->layout, &arena);
    AUTO(moves) moves =
        placement_plan(&session->layout, nodes, cluster->modules.topics, &(struct log_ids){0});
    struct peer_moves own = moves_from(&moves, session->number, false, &arena);
    struct error err;
    if (own.moves.count == 0) return false;
    *given_count = MAX(*given_count, own.moves.count);
    if (keeper_give(&cluster->keeper, &own, &err) && !cluster->adopter.is_failing) return true;
    logger_warn(
        "cannot pass all partitions on, so the cluster takes them over once this broker has gone");
    *has_failed = true;
    return false;
}

bool cluster_leave(struct cluster *cluster) {
    struct session *session = &cluster->session;
    struct error err;
    session->is_leaving = true;
    write_last_point(cluster);
    if (!session_set_standing(session, STANDING_LEAVING, &err)) return false;
    int64_t began_ms = clock_now_ms(session->host.clock);
    size_t given_count = 0;
    bool has_failed = false;
    while (!session->is_lost && give_some(cluster, &given_count, &has_failed)) {
        clock_sleep_us(session->host.clock, LEAVE_POLL_US);
    }
    logger_info("passed on %zu partitions in %" PRId64 " ms", given_count,
                clock_now_ms(session->host.clock) - began_ms);
    AUTO(arena) arena = {0};
    return !session->is_lost && !has_failed &&
           nodes_have_other_serving(layout_nodes(&session->layout, &arena), session->number);
}

static void end_turn(struct cluster *cluster) {
    if (TAKE(cluster->has_turn)) catalog_end_turn(&cluster->catalog.catalog);
}

void cluster_interrupt(struct cluster *cluster) {
    struct session *session = &cluster->session;
    if (cluster->is_interrupted) return;
    cluster->is_interrupted = true;
    session->is_leaving = true;
    mutex_lock(&cluster->mutex);
    cluster->is_attached = false;
    mutex_unlock(&cluster->mutex);
    peers_interrupt(&cluster->peers);
    bucket_cancel_all(session->bucket);
    wait_for_stop(&cluster->adopter.job);
    AUTO(topic) *states =
        topics_find(cluster->modules.topics, BYTES_LITERAL(TOPIC_TRANSACTION_STATE));
    for (int32_t i = 0; states != NULL && i < states->partition_count; i++) {
        txn_service_resign(cluster->modules.txns, i);
    }
    courier_interrupt(&cluster->courier);
}

void cluster_detach(struct cluster *cluster) {
    struct session *session = &cluster->session;
    cluster_interrupt(cluster);
    archive_stop(&cluster->archive);
    peers_await_visits(&cluster->peers);
    controller_stop(&cluster->controller);
    courier_stop(&cluster->courier);
    holds_stop(&cluster->holds);
    lending_stop(&cluster->lending);
    wait_for_unit(&cluster->catalog.catalog.turns, session->host.clock);
    cluster->catalog.listener = NULL;
    catalog_end_turn(&cluster->catalog.catalog);
}

/* A stream that is not empty is left for a replay. */
static void end_session(struct cluster *cluster) {
    struct session *session = &cluster->session;
    AUTO(etcd_plan) plan = {0};
    plan_require(&plan, ETCD_EXISTS, SESSION_KEY(KEY_OPEN, session->number), PLAN_NO_VALUE);
    plan_delete(&plan, SESSION_KEY(KEY_OPEN, session->number), NULL);
    plan_delete(&plan, SESSION_KEY(KEY_ALIVE, session->number), NULL);
    if (stream_is_empty(cluster->keeper.stream)) plan_remove_session(&plan, session->number);
    struct error err;
    if (plan_run(&plan, session->host, session->etcd, &err)) return;
    logger_warn("the cluster will notice by the lease that this broker has gone: %s", err.text);
}

void cluster_close(struct cluster *cluster) {
    if (cluster == NULL) return;
    struct session *session = &cluster->session;
    end_turn(cluster);
    session->has_left = true;
    if (session->number != 0 && !session->is_lost) end_session(cluster);
    if (cluster->options.etcd != NULL) etcd_cancel_all(cluster->options.etcd);
    session_stop(session);
    follower_stop(&cluster->follower);
    network_close(cluster->options.network);
    etcd_close(cluster->options.etcd);
    bucket_close(cluster->options.urgent_bucket);
    archive_deinit(&cluster->archive);
    holds_deinit(&cluster->holds);
    courier_deinit(&cluster->courier);
    controller_deinit(&cluster->controller);
    adopter_deinit(&cluster->adopter);
    journal_close(cluster->keeper.stream);
    keeper_deinit(&cluster->keeper);
    lending_deinit(&cluster->lending);
    peers_deinit(&cluster->peers);
    follower_deinit(&cluster->follower);
    shared_catalog_deinit(&cluster->catalog);
    session_deinit(session);
    mutex_deinit(&cluster->mutex);
    mem_free(cluster);
}
