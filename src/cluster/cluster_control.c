/* What operators see of a cluster, and do to it. */
#include "base/metrics.h"
#include "cluster/cluster.h"

bool cluster_set_draining(struct cluster *cluster, uint32_t session, bool is_draining,
                          struct error *err) {
    enum standing before = is_draining ? STANDING_SERVING : STANDING_DRAINING;
    enum standing after = is_draining ? STANDING_DRAINING : STANDING_SERVING;
    AUTO(etcd_plan) plan = {0};
    plan_require(&plan, ETCD_EQUALS, SESSION_KEY(KEY_OPEN, session),
                 bytes_of(standing_name(before)));
    plan_put(&plan, SESSION_KEY(KEY_OPEN, session), bytes_of(standing_name(after)));
    if (!session_commit(&cluster->session, &plan, err)) return false;
    session_catch_up(&cluster->session, &plan);
    return true;
}

/* It holds only if no broker has joined since they were counted. */
bool cluster_raise_format(struct cluster *cluster, bool is_dry_run, uint64_t *format,
                          struct error *err) {
    struct session *session = &cluster->session;
    AUTO(etcd_plan) reading = {0};
    AUTO(layout_content) content = {0};
    plan_get(&reading, KEY_SESSIONS);
    plan_get(&reading, KEY_FORMAT);
    plan_get_sessions(&reading);
    uint64_t next_session = 0;
    if (!session_read(session, &reading, err) || !plan_read_sessions(&reading, &content, err) ||
        !operation_number(&reading.then.items[0], &next_session, err)) {
        return false;
    }
    struct nodes nodes = layout_content_nodes(&content, &reading.arena);
    *format = CLUSTER_FORMAT;
    ARRAY_EACH(node, &nodes) {
        if (node->standing != STANDING_SEALED) {
            *format = MIN(*format, (uint64_t)node->member.format_max);
        }
    }
    *format = MAX(*format, content.format);
    if (is_dry_run || *format == content.format) return true;
    AUTO(etcd_plan) plan = {0};
    plan_require(&plan, ETCD_EQUALS, KEY_SESSIONS, NUMBER_TEXT(next_session));
    plan_put(&plan, KEY_FORMAT, NUMBER_TEXT(*format));
    if (!session_commit(session, &plan, err)) return false;
    session_catch_up(session, &plan);
    return true;
}

void cluster_write_metrics(struct cluster *cluster, struct writer *page) {
    struct session *session = &cluster->session;
    AUTO(owned_logs) logs = layout_logs(&session->layout, EVERY_SESSION);
    size_t own_count = 0;
    size_t leaderless_count = 0;
    ARRAY_EACH(log, &logs) {
        own_count += log->owner.session == session->number;
        leaderless_count += layout_leader(&session->layout, log->log_id).node_id < 0;
    }
    metrics_gauge(page, "varve_cluster_controller", "1 on the controller.",
                  cluster_is_controller(cluster));
    metrics_gauge(page, "varve_cluster_isolated",
                  "1 while etcd has been out of reach for a whole lease.",
                  session_is_isolated(session));
    metrics_gauge(page, "varve_cluster_led_logs", "Logs that are given to this broker.",
                  (double)own_count);
    metrics_gauge(page, "varve_cluster_leaderless_logs", "Logs that no broker leads.",
                  (double)leaderless_count);
    metrics_gauge(page, "varve_cluster_takeover_failing",
                  "1 while a stream or a manifest cannot be read.",
                  cluster->controller.is_replay_failing || cluster->adopter.is_failing);
    metrics_counter(page, "varve_cluster_takeovers_total",
                    "Streams of lost brokers that were replayed.",
                    (double)cluster->controller.takeover_count);
    metrics_counter(page, "varve_cluster_adopted_logs_total", "Logs taken up.",
                    (double)cluster->adopter.adopted_count);
    metrics_counter(page, "varve_cluster_given_logs_total", "Logs passed on.",
                    (double)cluster->keeper.given_count);
    metrics_counter(page, "varve_cluster_etcd_failures_total", "Requests to etcd that have failed.",
                    (double)session->etcd_failure_count);
    metrics_counter(page, "varve_cluster_calls_total", "Calls to brokers.",
                    (double)cluster->peers.call_count);
    metrics_counter(page, "varve_cluster_call_failures_total", "Those that have failed.",
                    (double)cluster->peers.failure_count);
    metrics_counter(page, "varve_cluster_swept_objects_total",
                    "Objects that the sweep has deleted.", (double)cluster->archive.deleted_count);
    struct point_status status = archive_point_status(&cluster->archive);
    status.is_enabled &= cluster_is_controller(cluster);
    point_status_write_metrics(&status, cluster->archive.point_count, page);
}
