/* DescribeClientQuotas and AlterClientQuotas. */
#include "api/access.h"
#include "api/access_handlers.h"
#include "api/refusals.h"
#include "api/repeats.h"
#include "auth/quota_table.h"
#include "wire/messages.h"

#define USER_TYPE BYTES_LITERAL("user")
#define CLIENT_ID_TYPE BYTES_LITERAL("client-id")
#define IP_TYPE BYTES_LITERAL("ip")

enum { MATCH_NAME, MATCH_DEFAULT, MATCH_EITHER };

/* The component of a filter for each type of entity, or NULL. */
struct filter {
    const struct describe_client_quotas_request_component *user, *client_id, *ip;
    bool is_strict;
};

static enum kafka_error read_filter(const struct describe_client_quotas_request *body,
                                    struct filter *out, const char **fault) {
    *out = (struct filter){.is_strict = body->strict};
    ARRAY_EACH(each, &body->components) {
        __typeof__(out->user) *slot = bytes_equal(each->entity_type, USER_TYPE) ? &out->user
                                      : bytes_equal(each->entity_type, CLIENT_ID_TYPE)
                                          ? &out->client_id
                                      : bytes_equal(each->entity_type, IP_TYPE) ? &out->ip
                                                                                : NULL;
        if (slot == NULL) {
            *fault = "the types of entities are user, client-id and ip";
            return each->entity_type.size > 0 ? KAFKA_UNSUPPORTED_VERSION : KAFKA_INVALID_REQUEST;
        }
        if (*slot != NULL) *fault = "the filter has one type of entity twice";
        if ((uint8_t)each->match_type > MATCH_EITHER) *fault = "the type of a match is unknown";
        if (*fault == NULL && (each->match_type == MATCH_NAME) == bytes_is_null(each->match)) {
            *fault = "an exact match, and no other, needs a name";
        }
        if (*fault != NULL) return KAFKA_INVALID_REQUEST;
        *slot = each;
    }
    if (out->ip == NULL || body->components.count == 1) return KAFKA_NONE;
    *fault = "ip cannot be combined with user or client-id";
    return KAFKA_INVALID_REQUEST;
}

static bool side_passes(const struct filter *filter,
                        const struct describe_client_quotas_request_component *wanted,
                        const struct quota_name *name) {
    if (wanted == NULL) return !filter->is_strict || name->form == QUOTA_ABSENT;
    switch (wanted->match_type) {
    case MATCH_NAME: return name->form == QUOTA_NAMED && bytes_equal(name->text, wanted->match);
    case MATCH_DEFAULT: return name->form == QUOTA_DEFAULT;
    default: return name->form != QUOTA_ABSENT;
    }
}

static struct describe_client_quotas_response_entry describe(const struct quota *quota,
                                                             struct arena *arena) {
    struct describe_client_quotas_response_entry out = {
        {describe_client_quotas_response_entity_array(arena, 2)},
        {describe_client_quotas_response_value_array(arena, QUOTA_KIND_COUNT)}};
    const struct quota_name *sides[] = {&quota->entity.user, &quota->entity.client_id};
    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        if (sides[i]->form == QUOTA_ABSENT) continue;
        out.entity.items[out.entity.count++] = (struct describe_client_quotas_response_entity){
            i == 0 ? USER_TYPE : CLIENT_ID_TYPE, sides[i]->text};
    }
    for (int kind = 0; kind < QUOTA_KIND_COUNT; kind++) {
        if (quota->rates[kind] == 0) continue;
        out.values.items[out.values.count++] = (struct describe_client_quotas_response_value){
            bytes_of(quota_kind_names[kind]), quota->rates[kind]};
    }
    return out;
}

void handle_describe_client_quotas(const struct services *services, struct request *request) {
    struct filter filter;
    const char *fault = NULL;
    enum kafka_error error = read_filter(request->body, &filter, &fault);
    struct describe_client_quotas_response response = {
        .error_code = (int16_t)request_count_error(request, error),
        .error_message = bytes_of(fault),
        .entries.is_null = error != KAFKA_NONE,
    };
    struct quota_list all = {0};
    if (error == KAFKA_NONE && filter.ip == NULL) {
        all = quotas_list(services->quotas, &request->arena);
    }
    response.entries.items =
        describe_client_quotas_response_entry_array(&request->arena, all.count);
    ARRAY_EACH(quota, &all) {
        if (side_passes(&filter, filter.user, &quota->entity.user) &&
            side_passes(&filter, filter.client_id, &quota->entity.client_id)) {
            response.entries.items[response.entries.count++] = describe(quota, &request->arena);
        }
    }
    request_reply(request, &response);
}

struct alteration {
    struct request *request;
    struct quota_changes changes;
    struct task task;
};

/* Both give what is wrong with the entry, or NULL. */
static const char *read_entity(const struct alter_client_quotas_request_entry *sent,
                               struct quota_entity *out) {
    if (sent->entity.count == 0) return "a quota needs a user, a client id or both";
    ARRAY_EACH(each, &sent->entity) {
        bool is_user = bytes_equal(each->entity_type, USER_TYPE);
        if (!is_user && !bytes_equal(each->entity_type, CLIENT_ID_TYPE)) {
            return "only a user or a client-id can have a quota";
        }
        struct quota_name *name = is_user ? &out->user : &out->client_id;
        if (name->form != QUOTA_ABSENT) return "the entity has one type twice";
        *name = (struct quota_name){bytes_is_null(each->entity_name) ? QUOTA_DEFAULT : QUOTA_NAMED,
                                    each->entity_name};
    }
    return NULL;
}

static const char *read_edits(const struct alter_client_quotas_request_entry *sent,
                              struct quota_change *out) {
    ARRAY_EACH(op, &sent->ops) {
        int kind = 0;
        while (kind < QUOTA_KIND_COUNT && !bytes_equal(op->key, bytes_of(quota_kind_names[kind]))) {
            kind++;
        }
        if (kind == QUOTA_KIND_COUNT) {
            if (op->remove) continue;
            return "the only quotas are producer_byte_rate and consumer_byte_rate";
        }
        if (out->edits[kind].action != QUOTA_KEEP) return "a quota is given twice";
        out->edits[kind].action = op->remove ? QUOTA_REMOVE : QUOTA_SET;
        out->edits[kind].rate = op->value;
    }
    return NULL;
}

static void reply_altered(struct task *task) {
    struct alteration *alteration = CONTAINER_OF(task, struct alteration, task);
    struct request *request = alteration->request;
    const struct alter_client_quotas_request *body = request->body;
    struct alter_client_quotas_response response = {
        .entries = {
            alter_client_quotas_response_entry_array(&request->arena, body->entries.count)}};
    const struct quota_change *change = alteration->changes.items;
    ARRAY_EACH(sent, &body->entries) {
        struct alter_client_quotas_response_entry out = {
            (int16_t)request_count_error(request, change->error),
            bytes_of(change->message),
            {alter_client_quotas_response_entity_array(&request->arena, sent->entity.count)}};
        ARRAY_EACH(each, &sent->entity) {
            out.entity.items[out.entity.count++] =
                (struct alter_client_quotas_response_entity){each->entity_type, each->entity_name};
        }
        response.entries.items[response.entries.count++] = out;
        change++;
    }
    request_reply(request, &response);
}

static struct alteration *alteration_new(struct request *request) {
    size_t count = ((const struct alter_client_quotas_request *)request->body)->entries.count;
    struct alteration *alteration = ARENA_NEW(&request->arena, struct alteration);
    alteration->request = request;
    alteration->task = task_on(request->loop, reply_altered);
    alteration->changes.items = ARENA_ARRAY(&request->arena, struct quota_change, count);
    alteration->changes.count = count;
    return alteration;
}

void refuse_alter_client_quotas(const struct services *services, struct request *request,
                                enum kafka_error error) {
    struct alteration *alteration = alteration_new(request);
    ARRAY_EACH(change, &alteration->changes) {
        change->error = error;
        change->message = (const char *)refusal_message(error).data;
    }
    reply_altered(&alteration->task);
}

/* A change starts with its entity. */
static int compare_changes(const void *a, const void *b) {
    return quota_entity_compare(a, b);
}

void handle_alter_client_quotas(const struct services *services, struct request *request) {
    const struct alter_client_quotas_request *body = request->body;
    if (body->entries.count > ACCESS_CHANGE_COUNT_MAX) {
        refuse_alter_client_quotas(services, request, KAFKA_POLICY_VIOLATION);
        return;
    }
    struct alteration *alteration = alteration_new(request);
    struct quota_changes *changes = &alteration->changes;
    for (size_t i = 0; i < changes->count; i++) {
        struct quota_change *change = &changes->items[i];
        change->message = read_entity(&body->entries.items[i], &change->entity);
        if (change->message != NULL) change->entity = (struct quota_entity){0};
        if (change->message == NULL) change->message = read_edits(&body->entries.items[i], change);
    }
    const enum repeat *repeats = REPEATS_IN(&request->arena, *changes, compare_changes);
    for (size_t i = 0; i < changes->count; i++) {
        struct quota_change *change = &changes->items[i];
        if (change->message == NULL && repeats[i] != REPEAT_NONE) {
            change->message = "the request names this entity more than once";
        }
        if (change->message != NULL) change->error = KAFKA_INVALID_REQUEST;
    }
    changes->is_dry_run = body->validate_only;
    changes->requester = access_requester(request);
    changes->done = &alteration->task;
    quotas_change(services->quotas, changes);
}
