#include "api/nodes.h"

#include "cluster/cluster.h"

static const struct peer_member_listener *find_listener(const struct peer_member *member,
                                                        const char *name) {
    ARRAY_EACH(listener, &member->listeners) {
        if (name == NULL || bytes_equal(listener->name, bytes_of(name))) return listener;
    }
    return NULL;
}

struct known_nodes nodes_list(const struct services *services, struct request *request) {
    const struct broker_settings *settings = services->settings;
    const struct peer *peer = request->peer;
    struct nodes all = {0};
    if (services->cluster != NULL)
        all = layout_nodes(&services->cluster->session.layout, &request->arena);
    struct known_nodes out = {ARENA_ARRAY(&request->arena, struct known_node, all.count + 1), 1,
                              settings->node_id};
    out.items[0] = (struct known_node){settings->node_id, bytes_of(peer->advertised_host),
                                       peer->advertised_port, bytes_of(settings->rack)};
    const struct node *controller = nodes_controller(all);
    ARRAY_EACH(node, &all) {
        const struct peer_member_listener *listener =
            find_listener(&node->member, peer->listener_name);
        if (node->standing == STANDING_SEALED || node->standing == STANDING_STARTING ||
            listener == NULL)
            continue;
        /* All brokers give one address for each, or clients would keep changing their connections.
         */
        struct known_node *known =
            node->member.node_id == settings->node_id ? out.items : &out.items[out.count++];
        *known = (struct known_node){node->member.node_id, listener->host, listener->port,
                                     node->member.rack};
        if (node == controller) out.controller_id = known->id;
    }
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
