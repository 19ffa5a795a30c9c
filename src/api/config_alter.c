/* AlterConfigs and IncrementalAlterConfigs. Only topics can be altered. */
#include "api/access.h"
#include "api/repeats.h"
#include "api/topic_call.h"
#include "api/topic_handlers.h"
#include "wire/messages.h"

/* What the two requests have in common. */
struct resource {
    int8_t type;
    struct bytes name;
    struct config_edits edits;
};

struct resources {
    struct resource *items;
    size_t count;
};

static int compare_resources(const void *left, const void *right) {
    const struct resource *a = left;
    const struct resource *b = right;
    return (a->type - b->type) ?: bytes_compare(a->name, b->name);
}

static int compare_edits(const void *a, const void *b) {
    return bytes_compare(((const struct config_edit *)a)->name,
                         ((const struct config_edit *)b)->name);
}

/* Why the request itself is wrong about this resource, or NULL. */
static const char *find_fault(const struct resource *resource, struct arena *arena) {
    const enum repeat *repeats = REPEATS_IN(arena, resource->edits, compare_edits);
    for (size_t i = 0; i < resource->edits.count; i++) {
        const struct config_edit *edit = &resource->edits.items[i];
        const char *fault = NULL;
        if (bytes_is_null(edit->value) && edit->operation != CONFIG_DELETE) fault = "has no value";
        if ((unsigned)edit->operation > CONFIG_SUBTRACT) fault = "has an unknown operation";
        if (repeats[i] != REPEAT_NONE) fault = "is given more than once";
        if (fault != NULL) return arena_format(arena, "config %s %s", QUOTED(edit->name), fault);
    }
    return NULL;
}

static const char *why_fixed(int8_t type) {
    switch (type) {
    case RESOURCE_BROKER:
    case RESOURCE_BROKER_LOGGER:
        return "a broker's settings cannot change while it runs: restart it with the new ones";
    case RESOURCE_GROUP: return "groups have no configs of their own: use the broker's settings";
    default: return "only the configs of topics can be altered";
    }
}

/* The two responses are different types with the same fields. */
#define REPLY_WITH(kind, call)                                                                     \
    do {                                                                                           \
        const int8_t *types = (call)->context;                                                     \
        struct kind response;                                                                      \
        kind##_init(&response);                                                                    \
        response.responses.items =                                                                 \
            kind##_result_array(&(call)->request->arena, (call)->changes.count);                   \
        ARRAY_EACH(change, &(call)->changes) {                                                     \
            response.responses.items[response.responses.count++] = (struct kind##_result){         \
                .error_code = topic_call_error(call, change),                                      \
                .error_message = bytes_of(change->message),                                        \
                .resource_type = *types++,                                                         \
                .resource_name = change->name,                                                     \
            };                                                                                     \
        }                                                                                          \
        request_reply((call)->request, &response);                                                 \
    } while (0)

static void reply_replaced(struct topic_call *call) {
    REPLY_WITH(alter_configs_response, call);
}

static void reply_edited(struct topic_call *call) {
    REPLY_WITH(incremental_alter_configs_response, call);
}

static struct topic_call *plan(const struct services *services, struct request *request,
                               enum topic_change_kind kind, struct resources resources) {
    struct topic_call *call = topic_call_new(services, request, resources.count);
    int8_t *types = ARENA_ARRAY(&request->arena, int8_t, resources.count);
    call->context = types;
    const enum repeat *repeats = REPEATS_IN(&request->arena, resources, compare_resources);
    for (size_t i = 0; i < resources.count; i++) {
        const struct resource *resource = &resources.items[i];
        *types++ = resource->type;
        struct topic_change *change = topic_call_add(call, kind, resource->name);
        change->edits = resource->edits;
        const char *fault = repeats[i] == REPEAT_NONE
                                ? find_fault(resource, &request->arena)
                                : "the request names this resource more than once";
        if (fault != NULL) topic_change_refuse(change, KAFKA_INVALID_REQUEST, fault);
        if (fault != NULL || resource->type == RESOURCE_TOPIC) continue;
        enum kafka_error denial = config_check_access(request, resource->type, resource->name);
        if (denial != KAFKA_NONE) topic_change_refuse(change, denial, ACCESS_DENIED_MESSAGE);
        topic_change_refuse(change, KAFKA_INVALID_REQUEST, why_fixed(resource->type));
    }
    return call;
}

static struct config_edit *add_resource(struct resources *resources, int8_t type, struct bytes name,
                                        size_t edit_count, struct arena *arena) {
    struct config_edits edits = {ARENA_ARRAY(arena, struct config_edit, edit_count), edit_count};
    resources->items[resources->count++] = (struct resource){type, name, edits};
    return edits.items;
}

void handle_alter_configs(const struct services *services, struct request *request) {
    const struct alter_configs_request *body = request->body;
    struct arena *arena = &request->arena;
    struct resources resources = {ARENA_ARRAY(arena, struct resource, body->resources.count)};
    ARRAY_EACH(asked, &body->resources) {
        struct config_edit *edit = add_resource(&resources, asked->resource_type,
                                                asked->resource_name, asked->configs.count, arena);
        ARRAY_EACH(config, &asked->configs) {
            *edit++ = (struct config_edit){CONFIG_SET, config->name, config->value};
        }
    }
    struct topic_call *call = plan(services, request, TOPIC_REPLACE_CONFIG, resources);
    call->changes.is_dry_run = body->validate_only;
    topic_call_submit(call, reply_replaced);
}

void handle_incremental_alter_configs(const struct services *services, struct request *request) {
    const struct incremental_alter_configs_request *body = request->body;
    struct arena *arena = &request->arena;
    struct resources resources = {ARENA_ARRAY(arena, struct resource, body->resources.count)};
    ARRAY_EACH(asked, &body->resources) {
        struct config_edit *edit = add_resource(&resources, asked->resource_type,
                                                asked->resource_name, asked->configs.count, arena);
        ARRAY_EACH(config, &asked->configs) {
            enum config_operation operation = (uint8_t)config->config_operation;
            *edit++ = (struct config_edit){operation, config->name, config->value};
        }
    }
    struct topic_call *call = plan(services, request, TOPIC_EDIT_CONFIG, resources);
    call->changes.is_dry_run = body->validate_only;
    topic_call_submit(call, reply_edited);
}
