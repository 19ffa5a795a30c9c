/* The one table of HTTP routes, with the permission that each needs. openapi.yaml describes them,
 * and a test holds the two together. */
#pragma once

#include "admin/call.h"

enum admin_route_trait {
    ROUTE_HAS_DRY_RUN = 1,
    ROUTE_FINDS_TOPIC = 2, /* The path's topic must exist, and is put in the call. */
    ROUTE_IS_SCRAPE = 4,
    /* The rest matter in a cluster. The last two are of the call's topic, or else of all. */
    ROUTE_IS_FOR_CONTROLLER = 8,
    ROUTE_NEEDS_SUMMARIES = 16,
    ROUTE_NEEDS_VIEWS = 32,
};

struct admin_route {
    const char *method;
    const char *path; /* With up to two variables, such as {topic}. */
    /* What the caller must be allowed on the cluster, or on what the first variable names. A route
     * with neither needs only a login, and shows each caller what that one may describe. */
    enum acl_resource resource;
    enum acl_operation operation;
    bool (*handle)(struct admin_call *call);
    unsigned traits;
};

/* Sets the call's names. Otherwise fails it, and if only the method is wrong sets `allowed`. */
const struct admin_route *admin_route_find(struct admin_call *call, const char *method,
                                           const char *path, const char **allowed);

/* Checks the permission, parses the input, and runs the handler. Blocks. */
void admin_route_run(const struct admin_route *route, struct admin_call *call, const char *query,
                     struct bytes body);
