/* The one table of requests: which versions are served, what permission they need, and who handles
 * them. ApiVersions advertises exactly this table, and access.h enforces it. */
#pragma once

#include "api/request.h"
#include "api/services.h"
#include "auth/acl.h"

enum override { OVERRIDE_NONE, OVERRIDE_ALLOW, OVERRIDE_DENY };

/* What a request needs of one type of resource. If it is zero, it may not touch that type. */
struct need {
    enum acl_operation operation;
    /* If set, the whole request needs the operation on this one name, unless that is null, and the
     * handler does not run without it. If NULL, each resource that it touches passes or fails
     * alone. */
    struct bytes (*name_in)(const struct request *request);
    /* May be NULL. Another right that settles the matter first. */
    enum override (*override)(const struct request *request);
};

struct permission {
    struct need cluster, txn, group, topic; /* Whole requests are checked in this order. */
    struct need new_topic;
    bool is_open; /* It needs nothing, and says so. */
};

#define PERMIT_ANYONE                                                                              \
    { .is_open = true }

struct route {
    int16_t key;
    int16_t version_min, version_max;
    struct permission permission;
    /* Runs on the request's loop, so it must not block. */
    void (*handle)(const struct services *services, struct request *request);
    /* Runs instead, and replies with the error. Required where a need has a `name_in`. */
    void (*refuse)(const struct services *services, struct request *request,
                   enum kafka_error error);
};

struct routes {
    const struct route *items;
    size_t count;
};

struct routes routes_all(void);

/* False for a row that declares no permission, or cannot refuse what it declares. */
bool route_is_complete(const struct route *route);
