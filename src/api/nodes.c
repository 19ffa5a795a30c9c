#include "api/nodes.h"

#include "cluster/cluster.h"

static const struct peer_member_listener *find_listener(const struct peer_member *member,
                                                        const char *name) {
    ARRAY_EACH(listener, &member->listeners) {
        if (name == NULL || bytes_equal(listener->name, bytes_of(name))) return listener;
    }
    return NULL;
}

/* It is about to stop listening, and some clients fail on a listed broker that refuses them. */
static bool has_handed_over(const struct services *services, const struct node *node) {
    return node->standing == STANDING_LEAVING &&
           layout_count_logs(&services->cluster->session.layout, node->session) == 0;
}

static void drop_first(struct known_nodes *nodes) {
    if (nodes->controller_id == nodes->items[0].id) nodes->controller_id = nodes->items[1].id;
    nodes->items++;
    nodes->count--;
}

struct known_nodes nodes_list(const struct services *services, struct request *request) {
    const struct broker_settings *settings = services->settings;
    const struct peer *peer = request->peer;
    struct nodes all = {0};
    if (services->cluster != NULL) {
        all = layout_nodes(&services->cluster->session.layout, &request->arena);
    }
    struct known_nodes out = {ARENA_ARRAY(&request->arena, struct known_node, all.count + 1), 1,
                              settings->node_id};
    out.items[0] = (struct known_node){settings->node_id, bytes_of(peer->advertised_host),
                                       peer->advertised_port, bytes_of(settings->rack)};
    const struct node *controller = nodes_controller(all);
    bool is_going = false;
    ARRAY_EACH(node, &all) {
        bool is_self = node->member.node_id == settings->node_id;
        const struct peer_member_listener *listener =
            find_listener(&node->member, peer->listener_name);
        if (node->standing == STANDING_SEALED || node->standing == STANDING_STARTING ||
            listener == NULL) {
            continue;
        }
        if (has_handed_over(services, node)) {
            is_going |= is_self;
            if (!is_self) continue;
        }
        /* All brokers give one address for each, or clients would keep changing their
         * connections. */
        struct known_node *known = is_self ? out.items : &out.items[out.count++];
        *known = (struct known_node){node->member.node_id, listener->host, listener->port,
                                     node->member.rack};
        if (node == controller) out.controller_id = known->id;
    }
    if (is_going && out.count > 1) drop_first(&out);
    return out;
}

const struct known_node *known_nodes_find(struct known_nodes nodes, int32_t id) {
    ARRAY_EACH(node, &nodes) {
        if (node->id == id) return node;
    }
    return NULL;
}

struct known_leader nodes_leader(const struct services *services, struct request *request,
                                 struct partition *partition) {
    struct known_leader out = {services->settings->node_id};
    if (services->cluster == NULL) {
        out.epoch = partition_bounds(partition).leader_epoch;
    } else {
        struct leader leader =
            layout_leader(&services->cluster->session.layout, partition_log_id(partition));
        out = (struct known_leader){leader.node_id, leader.owner.epoch};
    }
    if (out.id < 0) {
        out.error = KAFKA_LEADER_NOT_AVAILABLE;
        return out;
    }
    out.replicas.items = ARENA_NEW(&request->arena, int32_t);
    out.replicas.items[out.replicas.count++] = out.id;
    return out;
}
