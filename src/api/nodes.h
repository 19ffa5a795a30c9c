/* What clients are told of the brokers: this one alone, or all of its cluster. */
#pragma once

#include "api/request.h"
#include "api/services.h"
#include "partition/topics.h"

struct known_node {
    int32_t id;
    struct bytes host;
    int32_t port;
    struct bytes rack;
};

struct known_nodes {
    struct known_node *items;
    size_t count;
    int32_t controller_id; /* The first one's, if the controller is not among them. */
};

/* This broker first, then the others that serve and have the request's listener. One that has
 * handed everything over to stop is left out, unless none would remain. In the request's arena. */
struct known_nodes nodes_list(const struct services *services, struct request *request);
const struct known_node *known_nodes_find(struct known_nodes nodes, int32_t id); /* Or NULL. */

struct known_leader {
    int32_t id; /* -1 for none. */
    int32_t epoch;
    enum kafka_error error;
    struct {
        int32_t *items;
        size_t count;
    } replicas; /* The leader, if there is one. */
};

struct known_leader nodes_leader(const struct services *services, struct request *request,
                                 struct partition *partition);
