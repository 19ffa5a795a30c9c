/* The brokers of a cluster: listing and draining them, and raising its format. */
#include "cluster/cluster.h"

#include "admin/handlers.h"
#include "admin/reply.h"
#include "os/socket.h"
#include "partition/topics.h"

/* What each of `nodes` leads. The last item is of the logs that none does. */
struct share {
    int64_t partition_count, coordinator_count;
};

static struct share *count_shares(struct admin_call *call, struct nodes nodes) {
    struct cluster *cluster = call->services->cluster;
    struct share *shares = ARENA_ARRAY(&call->arena, struct share, nodes.count + 1);
    AUTO(topic_list) topics = topics_list(call->services->topics);
    ARRAY_EACH(topic, &topics) {
        for (int32_t i = 0; i < (*topic)->partition_count; i++) {
            size_t index = 0;
            if (cluster != NULL) {
                uint64_t log_id = partition_log_id((*topic)->partitions[i]);
                struct leader leader = layout_leader(&cluster->session.layout, log_id);
                const struct node *node = nodes_find(nodes, leader.owner.session);
                bool is_led = node != NULL && node->standing != STANDING_SEALED;
                index = is_led ? (size_t)(node - nodes.items) : nodes.count;
            }
            shares[index].coordinator_count += (*topic)->is_internal;
            shares[index].partition_count += !(*topic)->is_internal;
        }
    }
    return shares;
}

static json_t *node_json(const struct node *node, struct share share, bool is_controller) {
    const struct peer_member *member = &node->member;
    json_t *listeners = json_array();
    ARRAY_EACH(each, &member->listeners) {
        const char *address = SOCKET_TEXT((const char *)each->host.data, each->port);
        reply_append(listeners, REPLY_OBJECT({"name", reply_text(each->name)},
                                             {"address", reply_string(address)}));
    }
    bool is_lost = node->standing == STANDING_SEALED || !node->is_alive;
    return REPLY_OBJECT({"node_id", json_integer(member->node_id)},
                        {"state", reply_string(is_lost ? "lost" : standing_name(node->standing))},
                        {"controller", json_boolean(is_controller)},
                        {"rack", reply_text(member->rack)},
                        {"version", reply_text(member->release)},
                        {"started_ms", json_integer(member->started_wall_ms)},
                        {"admin_url", reply_text(member->admin_url)}, {"listeners", listeners},
                        {"partition_count", json_integer(share.partition_count)},
                        {"coordinator_count", json_integer(share.coordinator_count)});
}

static struct nodes list_nodes(struct admin_call *call) {
    const struct services *services = call->services;
    if (services->cluster != NULL) {
        return layout_nodes(&services->cluster->session.layout, &call->arena);
    }
    const struct broker_settings *settings = services->settings;
    struct node *self = ARENA_NEW(&call->arena, struct node);
    *self = (struct node){.standing = STANDING_SERVING, .is_alive = true};
    self->member = (struct peer_member){
        .node_id = settings->node_id,
        .rack = bytes_of(settings->rack),
        .release = BYTES_LITERAL(VARVE_VERSION),
        .started_wall_ms = admin_wall_ms(call) - admin_uptime_ms(call),
        .listeners = {peer_member_listener_array(&call->arena, settings->listeners.count)},
    };
    for (size_t i = 0; i < settings->listeners.count; i++) {
        struct endpoint address = admin_listener_address(call, i);
        self->member.listeners.items[self->member.listeners.count++] =
            (struct peer_member_listener){bytes_of(settings->listeners.items[i].name),
                                          bytes_of(address.host), address.port};
    }
    return (struct nodes){self, 1};
}

static int compare_node_ids(const void *left, const void *right) {
    const struct node *a = *(const struct node *const *)left;
    const struct node *b = *(const struct node *const *)right;
    if (a->member.node_id == b->member.node_id) return a->session < b->session ? -1 : 1;
    return a->member.node_id < b->member.node_id ? -1 : 1;
}

static json_t *cluster_json(struct admin_call *call) {
    struct cluster *cluster = call->services->cluster;
    struct nodes nodes = list_nodes(call);
    const struct share *shares = count_shares(call, nodes);
    const struct node **sorted = ARENA_ARRAY(&call->arena, const struct node *, nodes.count);
    for (size_t i = 0; i < nodes.count; i++) sorted[i] = &nodes.items[i];
    if (nodes.count > 1) qsort(sorted, nodes.count, sizeof(const struct node *), compare_node_ids);
    json_t *brokers = json_array();
    for (size_t i = 0; i < nodes.count; i++) {
        reply_append(brokers, node_json(sorted[i], shares[sorted[i] - nodes.items],
                                        sorted[i] == nodes_controller(nodes)));
    }
    struct share leaderless = shares[nodes.count];
    int64_t format = cluster == NULL ? -1 : (int64_t)layout_format(&cluster->session.layout);
    return REPLY_OBJECT(
        {"enabled", json_boolean(cluster != NULL)},
        {"cluster_id", reply_string(UUID_TEXT(call->services->cluster_id))},
        {"format", reply_if_known(format)},
        {"node_id", json_integer(call->services->settings->node_id)},
        {"isolated", json_boolean(cluster != NULL && session_is_isolated(&cluster->session))},
        {"leaderless_count",
         json_integer(leaderless.partition_count + leaderless.coordinator_count)},
        {"brokers", brokers});
}

bool admin_get_cluster(struct admin_call *call) {
    return admin_check_input(call) && admin_reply(call, cluster_json(call));
}

static bool check_cluster(struct admin_call *call) {
    return call->services->cluster != NULL ||
           admin_fail(call, FAULT_DISABLED, NULL,
                      "this is a single broker: a cluster needs cluster.etcd");
}

static const struct node *find_node(struct admin_call *call, struct nodes nodes) {
    int64_t id = -1;
    if (!input_parse_integer(call->name, &id)) {
        admin_note_failure(call, FAULT_INVALID, "broker", "broker %s is not a node id",
                           QUOTED(call->name));
        return NULL;
    }
    ARRAY_EACH(node, &nodes) {
        if (node->standing != STANDING_SEALED && node->member.node_id == id) return node;
    }
    admin_note_failure(call, FAULT_NOT_FOUND, NULL, "the cluster has no broker %" PRId64, id);
    return NULL;
}

static bool check_drainable(struct admin_call *call, struct nodes nodes, const struct node *node) {
    if (nodes_have_other_serving(nodes, node->session)) return true;
    return admin_fail(call, FAULT_CONFLICT, NULL,
                      "no other broker could take the partitions of broker %" PRId32,
                      node->member.node_id);
}

static bool set_draining(struct admin_call *call, bool is_draining) {
    if (!admin_check_input(call) || !check_cluster(call)) return false;
    struct nodes nodes = list_nodes(call);
    const struct node *node = find_node(call, nodes);
    if (node == NULL) return false;
    if (node->standing != STANDING_SERVING && node->standing != STANDING_DRAINING) {
        return admin_fail(call, FAULT_CONFLICT, NULL, "broker %" PRId32 " is %s",
                          node->member.node_id, standing_name(node->standing));
    }
    bool is_change = (node->standing == STANDING_DRAINING) != is_draining;
    if (is_change && is_draining && !check_drainable(call, nodes, node)) return false;
    if (is_change && !call->is_dry_run) {
        struct error err;
        if (!cluster_set_draining(call->services->cluster, node->session, is_draining, &err)) {
            return admin_fail_with(call, NULL, &err);
        }
        admin_audit(call, ACL_CLUSTER, ACL_CLUSTER_NAME,
                    arena_format(&call->arena, "broker %" PRId32, node->member.node_id));
    }
    return admin_reply(call, REPLY_OBJECT({"dry_run", json_boolean(call->is_dry_run)},
                                          {"changed", json_boolean(is_change)},
                                          {"cluster", cluster_json(call)}));
}

bool admin_drain_broker(struct admin_call *call) {
    return set_draining(call, true);
}

bool admin_undrain_broker(struct admin_call *call) {
    return set_draining(call, false);
}

bool admin_upgrade_cluster(struct admin_call *call) {
    if (!admin_check_input(call) || !check_cluster(call)) return false;
    struct cluster *cluster = call->services->cluster;
    uint64_t before = layout_format(&cluster->session.layout);
    uint64_t after = 0;
    struct error err;
    if (!cluster_raise_format(cluster, call->is_dry_run, &after, &err)) {
        return admin_fail_with(call, NULL, &err);
    }
    if (after != before) {
        admin_audit(call, ACL_CLUSTER, ACL_CLUSTER_NAME,
                    arena_format(&call->arena, "format %" PRIu64, after));
    }
    return admin_reply(call,
                       REPLY_OBJECT({"dry_run", json_boolean(call->is_dry_run)},
                                    {"before", reply_size(before)}, {"after", reply_size(after)}));
}
