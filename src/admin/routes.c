#include "admin/routes.h"

#include "admin/handlers.h"
#include "api/afar.h"

#include <event2/http.h>

#define LOGIN 0, ACL_NO_OPERATION
#define CLUSTER(operation) ACL_CLUSTER, ACL_##operation
#define TOPIC(operation) ACL_TOPIC, ACL_##operation
#define GROUP(operation) ACL_GROUP, ACL_##operation
#define TRANSACTION(operation) ACL_TRANSACTIONAL_ID, ACL_##operation

enum {
    DRY = ROUTE_HAS_DRY_RUN,
    FIND = ROUTE_FINDS_TOPIC,
    CENTRAL = ROUTE_IS_FOR_CONTROLLER,
    SUMS = ROUTE_NEEDS_SUMMARIES,
    VIEWS = ROUTE_NEEDS_VIEWS,
};

static bool list_routes(struct admin_call *call);
static bool get_description(struct admin_call *call);

static const struct admin_route routes[] = {
    {"GET", "/metrics", CLUSTER(DESCRIBE), admin_get_metrics, ROUTE_IS_SCRAPE},
    {"GET", "/v1", LOGIN, list_routes},
    {"GET", "/v1/openapi.yaml", LOGIN, get_description},

    {"GET", "/v1/broker", LOGIN, admin_get_broker, SUMS},
    {"GET", "/v1/broker/config", CLUSTER(DESCRIBE_CONFIGS), admin_get_broker_config},
    {"GET", "/v1/broker/stats", CLUSTER(DESCRIBE), admin_get_stats},
    {"GET", "/v1/cluster", CLUSTER(DESCRIBE), admin_get_cluster},
    {"POST", "/v1/cluster/brokers/{broker}/drain", CLUSTER(ALTER), admin_drain_broker,
     CENTRAL | DRY},
    {"DELETE", "/v1/cluster/brokers/{broker}/drain", CLUSTER(ALTER), admin_undrain_broker,
     CENTRAL | DRY},
    {"POST", "/v1/cluster/upgrade", CLUSTER(ALTER), admin_upgrade_cluster, CENTRAL | DRY},
    {"GET", "/v1/topic-defaults", CLUSTER(DESCRIBE_CONFIGS), admin_get_topic_defaults},

    {"GET", "/v1/topics", LOGIN, admin_list_topics, SUMS},
    {"POST", "/v1/topics", TOPIC(CREATE), admin_create_topic, DRY | CENTRAL},
    {"GET", "/v1/topics/{topic}", TOPIC(DESCRIBE), admin_get_topic, FIND | SUMS},
    {"DELETE", "/v1/topics/{topic}", TOPIC(DELETE), admin_delete_topic, FIND | DRY | CENTRAL},
    {"GET", "/v1/topics/{topic}/config", TOPIC(DESCRIBE_CONFIGS), admin_get_topic_config, FIND},
    {"PATCH", "/v1/topics/{topic}/config", TOPIC(ALTER_CONFIGS), admin_alter_topic_config,
     FIND | DRY | CENTRAL | VIEWS},
    {"POST", "/v1/topics/{topic}/grow", TOPIC(ALTER), admin_grow_topic, FIND | DRY | CENTRAL},
    {"POST", "/v1/topics/{topic}/trim", TOPIC(DELETE), admin_trim_topic, FIND | DRY | VIEWS},
    {"GET", "/v1/topics/{topic}/partitions", TOPIC(DESCRIBE), admin_list_partitions, FIND | SUMS},
    {"GET", "/v1/topics/{topic}/partitions/{partition}/log", TOPIC(DESCRIBE), admin_get_log, FIND},

    {"GET", "/v1/topics/{topic}/records", TOPIC(READ), admin_get_records, FIND | VIEWS},
    {"POST", "/v1/topics/{topic}/records", TOPIC(WRITE), admin_produce, FIND},
    {"POST", "/v1/topics/{topic}/records/query", TOPIC(READ), admin_query_records, FIND | VIEWS},
    {"POST", "/v1/topics/{topic}/lookup", TOPIC(READ), admin_look_up, FIND | VIEWS},

    {"GET", "/v1/groups", LOGIN, admin_list_groups},
    {"GET", "/v1/groups/{group}", GROUP(DESCRIBE), admin_get_group},
    {"DELETE", "/v1/groups/{group}", GROUP(DELETE), admin_delete_group, DRY},
    {"GET", "/v1/groups/{group}/offsets", GROUP(DESCRIBE), admin_list_group_offsets, SUMS},
    {"POST", "/v1/groups/{group}/seek", GROUP(READ), admin_seek_group, DRY},

    {"GET", "/v1/transactions", LOGIN, admin_list_transactions},
    {"GET", "/v1/transactions/{transaction}", TRANSACTION(DESCRIBE), admin_get_transaction},
    {"POST", "/v1/transactions/{transaction}/abort", TRANSACTION(WRITE), admin_abort_transaction,
     DRY},

    {"GET", "/v1/snapshots", LOGIN, admin_list_snapshots, CENTRAL | VIEWS},
    {"POST", "/v1/snapshots", CLUSTER(ALTER), admin_create_snapshot, DRY | CENTRAL | VIEWS},
    {"GET", "/v1/snapshots/{snapshot}", LOGIN, admin_get_snapshot, CENTRAL | VIEWS},
    {"DELETE", "/v1/snapshots/{snapshot}", CLUSTER(ALTER), admin_delete_snapshot,
     DRY | CENTRAL | VIEWS},
    {"GET", "/v1/snapshots/{snapshot}/topics", LOGIN, admin_list_snapshot_topics, CENTRAL},
    {"GET", "/v1/deleted-topics", LOGIN, admin_list_deleted_topics, CENTRAL},
    {"POST", "/v1/topics/{topic}/fork", TOPIC(READ), admin_fork_topic, DRY | CENTRAL},
    {"POST", "/v1/topics/{topic}/rewind", TOPIC(DELETE), admin_rewind_topic, FIND | DRY | CENTRAL},
    {"POST", "/v1/topics/{topic}/cut", TOPIC(DELETE), admin_cut_topic, FIND | DRY | CENTRAL},
    {"POST", "/v1/topics/{topic}/undelete", TOPIC(DELETE), admin_undelete_topic, DRY | CENTRAL},
    {"GET", "/v1/restore-point", CLUSTER(DESCRIBE), admin_get_restore_point, CENTRAL},
    {"POST", "/v1/restore-point", CLUSTER(ALTER), admin_write_restore_point, CENTRAL},

    {"GET", "/v1/whoami", LOGIN, admin_get_caller},
    {"GET", "/v1/users", CLUSTER(DESCRIBE), admin_list_users},
    {"PUT", "/v1/users/{user}", CLUSTER(ALTER), admin_put_user, DRY | CENTRAL},
    {"DELETE", "/v1/users/{user}", CLUSTER(ALTER), admin_delete_user, DRY | CENTRAL},
    {"GET", "/v1/acls", CLUSTER(DESCRIBE), admin_list_acls},
    {"POST", "/v1/acls", CLUSTER(ALTER), admin_add_acls, DRY | CENTRAL},
    {"DELETE", "/v1/acls", CLUSTER(ALTER), admin_delete_acls, DRY | CENTRAL},
    {"GET", "/v1/quotas", CLUSTER(DESCRIBE_CONFIGS), admin_list_quotas},
    {"PATCH", "/v1/quotas", CLUSTER(ALTER_CONFIGS), admin_alter_quota, DRY | CENTRAL},
};

static bool list_routes(struct admin_call *call) {
    if (!admin_check_input(call)) return false;
    json_t *items = json_array();
    for (const struct admin_route *route = routes; route < routes + COUNT_OF(routes); route++) {
        const char *permission = "login";
        if (route->operation != ACL_NO_OPERATION) {
            permission = arena_format(&call->arena, "%s:%s", acl_resource_names[route->resource],
                                      acl_operation_names[route->operation]);
        }
        reply_append(items, REPLY_OBJECT({"method", reply_string(route->method)},
                                         {"path", reply_string(route->path)},
                                         {"permission", reply_string(permission)}));
    }
    return admin_reply(call, REPLY_OBJECT({"items", items}));
}

/* The build makes these from openapi.yaml. */
extern const uint8_t ADMIN_OPENAPI[];
extern const size_t ADMIN_OPENAPI_BYTES;

static bool get_description(struct admin_call *call) {
    if (!admin_check_input(call)) return false;
    call->page_type = "application/yaml";
    writer_bytes(&call->page, bytes_at(ADMIN_OPENAPI, ADMIN_OPENAPI_BYTES));
    return true;
}

/* Clients take dots in a path for steps, escaped or not. So reply_ref marks such a name. */
static struct bytes decode_name(struct admin_call *call, struct bytes segment) {
    if (segment.size <= 3 && bytes_equal(segment, bytes_at("@..", segment.size))) {
        return arena_copy(&call->arena, bytes_from(segment, 1));
    }
    size_t size = 0;
    AUTO_FREE char *name =
        evhttp_uridecode((const char *)arena_copy(&call->arena, segment).data, 0, &size);
    CHECK(name != NULL);
    return arena_copy(&call->arena, bytes_at(name, size));
}

/* Gives the variables as they stand in `path`. */
static bool matches(const char *pattern, const char *path, struct bytes names[2]) {
    size_t name_count = 0;
    while (*pattern != 0) {
        if (*pattern != '{') {
            if (*pattern++ != *path++) return false;
            continue;
        }
        size_t size = strcspn(path, "/");
        if (size == 0) return false;
        names[name_count++] = bytes_at(path, size);
        path += size;
        pattern = strchr(pattern, '}') + 1;
    }
    return *path == 0;
}

/* The pattern, with each variable replaced by what `path` has in its place, if anything. */
static const char *fill_pattern(const char *pattern, const char *path, struct arena *arena) {
    AUTO(writer) out = {0};
    while (*pattern != 0) {
        struct bytes wanted = bytes_at(pattern, 1 + strcspn(pattern + 1, "/"));
        struct bytes given = bytes_at(path, *path == 0 ? 0 : 1 + strcspn(path + 1, "/"));
        writer_bytes(&out, pattern[1] == '{' && given.size > 1 ? given : wanted);
        pattern += wanted.size;
        path += given.size;
    }
    return (const char *)arena_copy(arena, writer_result(&out)).data;
}

static void refuse_path(struct admin_call *call, const char *path) {
    struct nearest_name nearest = {bytes_of(path)};
    admin_note_failure(call, FAULT_NOT_FOUND, NULL, "%s is not among the routes that /v1 lists",
                       QUOTED(nearest.wanted));
    if (nearest.wanted.size > 2 * TOPIC_NAME_BYTES_MAX) return;
    for (size_t i = 0; i < COUNT_OF(routes); i++) {
        nearest_name_offer(&nearest, fill_pattern(routes[i].path, path, &call->arena));
    }
    admin_suggest(call, &nearest);
}

const struct admin_route *admin_route_find(struct admin_call *call, const char *method,
                                           const char *path, const char **allowed) {
    const char *others = NULL;
    for (const struct admin_route *route = routes; route < routes + COUNT_OF(routes); route++) {
        struct bytes names[2] = {0};
        if (!matches(route->path, path, names)) continue;
        if (strcmp(route->method, method) == 0) {
            if (names[0].size > 0) call->name = decode_name(call, names[0]);
            if (names[1].size > 0) call->second_name = decode_name(call, names[1]);
            return route;
        }
        others = others == NULL ? route->method
                                : arena_format(&call->arena, "%s, %s", others, route->method);
    }
    *allowed = others;
    if (others == NULL) refuse_path(call, path);
    admin_note_failure(call, FAULT_METHOD, NULL, "this route takes only %s", others ?: "");
    return NULL;
}

static bool check_permission(const struct admin_route *route, struct admin_call *call) {
    if (route->operation == ACL_NO_OPERATION) return true;
    if (route->resource != ACL_CLUSTER && !bytes_is_null(call->name)) {
        return admin_require(call, route->operation, route->resource, call->name);
    }
    /* If the name is in the body, the handler checks that one. */
    return (route->resource != ACL_CLUSTER &&
            rights_allow_some(&call->rights, route->operation, route->resource)) ||
           admin_require(call, route->operation, ACL_CLUSTER, ACL_CLUSTER_NAME);
}

/* Kafka's decoder would turn other bytes into "?", and so into a name that was never checked. */
static bool check_name(struct admin_call *call) {
    if (call->name.size == 0) return true;
    if (call->name.size > INPUT_TEXT_BYTES_MAX) {
        return admin_fail(call, FAULT_TOO_LARGE, NULL, "the name is longer than %d bytes",
                          INPUT_TEXT_BYTES_MAX);
    }
    json_t *text = json_stringn((const char *)call->name.data, call->name.size);
    bool is_text = text != NULL;
    json_decref(text);
    return is_text ||
           admin_fail(call, FAULT_INVALID, NULL, "the name %s is not UTF-8", QUOTED(call->name));
}

void admin_route_run(const struct admin_route *route, struct admin_call *call, const char *query,
                     struct bytes body) {
    if (!check_permission(route, call) || !check_name(call) || !input_parse_query(call, query) ||
        !input_parse_body(call, body)) {
        return;
    }
    if (route->traits & ROUTE_HAS_DRY_RUN) call->is_dry_run = input_flag(&call->query, "dry_run");
    if (route->traits & ROUTE_FINDS_TOPIC) {
        call->topic = admin_find_topic(call, NULL, call->name);
        if (call->topic == NULL) return;
    }
    if (route->traits & ROUTE_NEEDS_SUMMARIES) afar_summarize(call->services, call->topic);
    struct error err;
    if (route->traits & ROUTE_NEEDS_VIEWS && !afar_mirror(call->services, call->topic, &err)) {
        admin_note_error(call, NULL, &err);
        return;
    }
    bool is_served = route->handle(call);
    CHECK(is_served == (call->failure.fault == FAULT_NONE));
    CHECK(!is_served || call->query.is_checked);
}
