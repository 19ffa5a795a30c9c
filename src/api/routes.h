/* The one table of requests: which versions are served, what permission they need, and who handles
 * them. ApiVersions advertises exactly this table. */
#pragma once

#include "api/request.h"
#include "api/services.h"

/* The main right that a request needs on what it names, in the terms of Kafka's ACLs. */
enum permission {
    PERMIT_ANYONE,
    PERMIT_TOPIC_READ,
    PERMIT_TOPIC_WRITE,
    PERMIT_TOPIC_CREATE,
    PERMIT_TOPIC_DELETE,
    PERMIT_TOPIC_ALTER,
    PERMIT_TOPIC_DESCRIBE,
    PERMIT_GROUP_READ,
    PERMIT_GROUP_DELETE,
    PERMIT_GROUP_DESCRIBE,
    PERMIT_TRANSACTION_WRITE,
    PERMIT_TRANSACTION_DESCRIBE,
    PERMIT_CONFIG_DESCRIBE,
    PERMIT_CONFIG_ALTER,
    PERMIT_CLUSTER_DESCRIBE,
    PERMIT_CLUSTER_ALTER,
};

struct route {
    int16_t key;
    int16_t version_min, version_max;
    enum permission permission;
    /* Runs on the request's loop, so it must not block. */
    void (*handle)(const struct services *services, struct request *request);
};

struct routes {
    const struct route *items;
    size_t count;
};

struct routes routes_all(void);
