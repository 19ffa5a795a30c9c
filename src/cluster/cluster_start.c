/* Finding the cluster and joining it. */
#include "base/logger.h"
#include "bucket/open.h"
#include "cluster/cluster.h"
#include "cluster/founding.h"
#include "cluster/joining.h"
#include "etcd/gateway.h"
#include "os/socket.h"
#include "os/tls_network.h"
#include "os/wait.h"

#include <unistd.h>

enum { ETCD_STALL_MS_MIN = 1000, RETRY_US = 200000, REMINDER_MS = 10000 };

/* The store would take its blobs for a cache, and delete them. */
static bool check_data_dir(const struct cluster *cluster, struct error *err) {
    const struct broker_settings *settings = cluster->options.settings;
    AUTO_FREE char *path = mem_format("%s/checkpoint.db", settings->data_dir);
    AUTO(file) *file = NULL;
    if (settings->restore_mode == RESTORE_READ_ONLY) {
        return error_set(err, ERR_INVALID,
                         "--read-only is for a single broker: leave cluster.etcd out");
    }
    if (!disk_open(cluster->options.host.disk, path, FILE_EXISTING, &file, err)) {
        return err->code == ERR_NOT_FOUND;
    }
    return error_set(
        err, ERR_EXISTS,
        "data directory %s holds a single broker's data. A broker of a cluster needs an empty one. "
        "To bring the data along, stop that broker with bucket.url set, and start the cluster with "
        "--restore",
        settings->data_dir);
}

static bool open_links(struct cluster *cluster, struct error *err) {
    struct cluster_options *options = &cluster->options;
    const struct broker_settings *settings = options->settings;
    struct s3_options s3 = settings->s3;
    s3.is_urgent = true;
    if ((options->urgent_bucket == NULL &&
         !bucket_open(options->host, &(struct bucket_options){settings->bucket_url, &s3},
                      &options->urgent_bucket, err)) ||
        (options->etcd == NULL &&
         !etcd_gateway_open(options->host, &settings->etcd,
                            MAX(settings->cluster_lease_ms / 2, ETCD_STALL_MS_MIN), &options->etcd,
                            err))) {
        return false;
    }
    struct endpoint peer = settings->peer_listener;
    if (options->network == NULL &&
        !tls_network_open(options->host, peer.host, peer.port, &options->network, err)) {
        return error_wrap(err, "cluster.peer.listener");
    }
    cluster->session.bucket = options->bucket;
    cluster->session.urgent_bucket = options->urgent_bucket;
    cluster->session.etcd = options->etcd;
    cluster->peers.network = options->network;
    return true;
}

/* Where a listener is on every interface, others are told the machine's name, as Kafka does. */
static struct bytes reachable_host(const char *host, struct arena *arena) {
    char name[256] = "";
    if (!socket_host_is_wildcard(host)) return bytes_of(host);
    gethostname(name, sizeof name - 1);
    return arena_copy(arena, bytes_of(name));
}

static struct peer_member describe_self(const struct cluster *cluster, struct arena *arena) {
    const struct cluster_options *options = &cluster->options;
    const struct broker_settings *settings = options->settings;
    const char *peer_host = settings->peer_listener.host;
    if (socket_host_is_wildcard(peer_host)) {
        peer_host = settings->listeners.items[0].advertised.host;
    }
    struct peer_member member = {
        .node_id = broker_settings_given(settings, "node.id") != NULL ? settings->node_id : -1,
        .rack = bytes_of(settings->rack),
        .release = BYTES_LITERAL(VARVE_VERSION),
        .format_max = CLUSTER_FORMAT,
        .started_wall_ms = clock_wall_ms(options->host.clock),
        .peer_host = reachable_host(peer_host, arena),
        .peer_port = options->network->port,
        .admin_url = bytes_of(options->admin_url),
        .listeners = {peer_member_listener_array(arena, settings->listeners.count)},
    };
    for (size_t i = 0; i < settings->listeners.count; i++) {
        const struct listener_setting *listener = &settings->listeners.items[i];
        int port = listener->advertised.port;
        if (port == 0 && options->listener_ports != NULL) port = options->listener_ports[i];
        member.listeners.items[member.listeners.count++] = (struct peer_member_listener){
            bytes_of(listener->name), reachable_host(listener->advertised.host, arena), port};
    }
    return member;
}

static bool find_cluster(struct cluster *cluster, struct error *err) {
    return founding_find_cluster(&cluster->session, err);
}

static bool join(struct cluster *cluster, struct error *err) {
    AUTO(arena) arena = {0};
    return joining_join(&cluster->session, describe_self(cluster, &arena), err);
}

static bool follow(struct cluster *cluster, struct error *err) {
    return follower_start(&cluster->follower, err);
}

static bool insist(struct cluster *cluster,
                   bool (*step)(struct cluster *cluster, struct error *err), int64_t began_ms,
                   struct error *err) {
    struct clock *clock = cluster->options.host.clock;
    int64_t timeout_ms = cluster->options.settings->cluster_join_timeout_ms;
    for (int64_t reminder_ms = 0; !step(cluster, err); clock_sleep_us(clock, RETRY_US)) {
        bool may_pass = err->code == ERR_UNAVAILABLE || err->code == ERR_BUSY ||
                        err->code == ERR_NOT_FOUND || (err->code == ERR_CONFLICT && step == follow);
        if (!may_pass) return false;
        if (timeout_ms >= 0 && clock_now_ms(clock) - began_ms >= timeout_ms) {
            return error_wrap(err, "gave up after cluster.join.timeout.ms");
        }
        if (err->code == ERR_BUSY || clock_now_ms(clock) < reminder_ms) continue;
        reminder_ms = clock_now_ms(clock) + REMINDER_MS;
        logger_warn("waiting to join the cluster: %s", err->text);
    }
    return true;
}

bool cluster_join(struct cluster *cluster, struct error *err) {
    struct session *session = &cluster->session;
    int64_t began_ms = clock_now_ms(session->host.clock);
    if (!check_data_dir(cluster, err) || !open_links(cluster, err) ||
        !insist(cluster, find_cluster, began_ms, err) ||
        !network_start(cluster->peers.network, session->facts.peer_secret, &cluster->peers.receiver,
                       err) ||
        !insist(cluster, join, began_ms, err) || !insist(cluster, follow, began_ms, err)) {
        return false;
    }
    AUTO(arena) arena = {0};
    session_seal_dead(session, layout_nodes(&session->layout, &arena));
    wait_for_unit(&cluster->catalog.catalog.turns, session->host.clock);
    cluster->has_turn = true;
    cluster->sharing.facts = (struct store_facts){
        .cluster_id = session->facts.cluster_id,
        .key_seed = (uint64_t)session->facts.key_seed,
        .incarnation = session->number,
        .epoch_floor = session->facts.epoch_floor,
    };
    logger_info("joined cluster %s as broker %" PRId32, UUID_TEXT(session->facts.cluster_id),
                session->node_id);
    return true;
}
