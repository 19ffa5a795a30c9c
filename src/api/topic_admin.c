/* CreateTopics, DeleteTopics and CreatePartitions. Each waits for its outcome, whatever timeout it
 * gives, as that takes only a few syncs. */
#include "api/access.h"
#include "api/repeats.h"
#include "api/topic_call.h"
#include "api/topic_handlers.h"
#include "catalog/description.h"
#include "wire/messages.h"

/* Kafka's limit too. The reply lists every config of every topic. */
enum { CREATED_TOPIC_COUNT_MAX = 10000 };

static const char repeated_topic[] = "the request names this topic more than once";

static void list_configs(struct topic_call *call, const struct topic *topic,
                         struct create_topics_response_topic *out) {
    out->configs.count = topic_key_count;
    out->configs.items =
        create_topics_response_config_array(&call->request->arena, topic_key_count);
    for (size_t i = 0; i < topic_key_count; i++) {
        struct config_value value =
            describe_topic_key(&topic_keys[i], topic->entries, call->services->settings).values[0];
        out->configs.items[i].name = bytes_of(topic_keys[i].setting.name);
        out->configs.items[i].value = bytes_of(value.text);
        out->configs.items[i].config_source = (int8_t)value.source;
    }
}

static void reply_created(struct topic_call *call) {
    struct create_topics_response response;
    create_topics_response_init(&response);
    response.topics.items =
        create_topics_response_topic_array(&call->request->arena, call->changes.count);
    ARRAY_EACH(change, &call->changes) {
        struct create_topics_response_topic *out = &response.topics.items[response.topics.count++];
        out->name = change->name;
        out->error_code = topic_call_error(call, change);
        out->error_message = bytes_of(change->message);
        if (change->topic == NULL) continue;
        out->topic_id = change->topic->id;
        if (!access_allows(call->request, ACL_DESCRIBE_CONFIGS, ACL_TOPIC, change->name)) {
            out->topic_config_error_code = KAFKA_TOPIC_AUTHORIZATION_FAILED;
            continue;
        }
        out->num_partitions = change->topic->partition_count;
        out->replication_factor = 1;
        if (call->request->version >= 5) list_configs(call, change->topic, out);
    }
    request_reply(call->request, &response);
}

static void fill_creation(const struct create_topics_request_topic *asked, struct arena *arena,
                          struct topic_change *change) {
    change->partition_count = asked->num_partitions;
    change->replication_factor = asked->replication_factor;
    change->edits.items = ARENA_ARRAY(arena, struct config_edit, asked->configs.count);
    ARRAY_EACH(config, &asked->configs) {
        change->edits.items[change->edits.count++] =
            (struct config_edit){CONFIG_SET, config->name, config->value};
    }
    struct topic_assignments *assignments = &change->assignments;
    assignments->items = ARENA_ARRAY(arena, struct topic_assignment, asked->assignments.count);
    ARRAY_EACH(assignment, &asked->assignments) {
        assignments->items[assignments->count++] =
            (struct topic_assignment){assignment->partition_index, assignment->broker_ids.items,
                                      assignment->broker_ids.count};
    }
}

void handle_create_topics(const struct services *services, struct request *request) {
    const struct create_topics_request *body = request->body;
    struct topic_call *call = topic_call_new(services, request, body->topics.count);
    call->changes.is_dry_run = body->validate_only;
    const enum repeat *repeats = REPEATS_IN(&request->arena, body->topics, repeats_compare_names);
    for (size_t i = 0; i < body->topics.count; i++) {
        if (repeats[i] == REPEAT_LATER) continue;
        struct topic_change *change =
            topic_call_add(call, TOPIC_CREATE, body->topics.items[i].name);
        fill_creation(&body->topics.items[i], &request->arena, change);
        if (body->topics.count > CREATED_TOPIC_COUNT_MAX) {
            topic_change_refuse(change, KAFKA_POLICY_VIOLATION, "more than 10000 topics at once");
        }
        if (repeats[i] == REPEAT_FIRST) {
            topic_change_refuse(change, KAFKA_INVALID_REQUEST, repeated_topic);
        }
    }
    topic_call_submit(call, reply_created);
}

static void reply_deleted(struct topic_call *call) {
    struct delete_topics_response response;
    delete_topics_response_init(&response);
    response.responses.items =
        delete_topics_response_topic_array(&call->request->arena, call->changes.count);
    ARRAY_EACH(change, &call->changes) {
        if (change->error == KAFKA_TOPIC_DELETION_DISABLED && call->request->version < 3) {
            change->error = KAFKA_INVALID_REQUEST; /* These clients do not know that code. */
        }
        response.responses.items[response.responses.count++] =
            (struct delete_topics_response_topic){
                .name = change->topic == NULL ? change->name : bytes_of(change->topic->name),
                .topic_id = change->topic == NULL ? change->id : change->topic->id,
                .error_code = topic_call_error(call, change),
                .error_message = bytes_of(change->message),
            };
    }
    request_reply(call->request, &response);
}

static int compare_deletions(const void *left, const void *right) {
    const struct delete_topics_request_topic *a = left;
    const struct delete_topics_request_topic *b = right;
    if (bytes_is_null(a->name) != bytes_is_null(b->name)) return bytes_is_null(a->name) ? -1 : 1;
    return bytes_compare(a->name, b->name)
               ?: memcmp(&a->topic_id, &b->topic_id, sizeof a->topic_id);
}

void handle_delete_topics(const struct services *services, struct request *request) {
    struct delete_topics_request *body = request->body;
    if (body->topic_names.count > 0) {
        body->topics.items =
            delete_topics_request_topic_array(&request->arena, body->topic_names.count);
        ARRAY_EACH(name, &body->topic_names) body->topics.items[body->topics.count++].name = *name;
    }
    struct topic_call *call = topic_call_new(services, request, body->topics.count);
    const enum repeat *repeats = REPEATS_IN(&request->arena, body->topics, compare_deletions);
    for (size_t i = 0; i < body->topics.count; i++) {
        if (repeats[i] == REPEAT_LATER) continue;
        struct topic_change *change =
            topic_call_add(call, TOPIC_DELETE, body->topics.items[i].name);
        change->id = body->topics.items[i].topic_id;
        if (bytes_is_null(change->name) == uuid_is_zero(change->id)) {
            topic_change_refuse(change, KAFKA_INVALID_REQUEST, "give either a name or an id");
        }
        if (repeats[i] == REPEAT_FIRST) {
            topic_change_refuse(change, KAFKA_INVALID_REQUEST, repeated_topic);
        }
    }
    topic_call_submit(call, reply_deleted);
}

static void reply_grown(struct topic_call *call) {
    struct create_partitions_response response;
    create_partitions_response_init(&response);
    response.results.items =
        create_partitions_response_result_array(&call->request->arena, call->changes.count);
    ARRAY_EACH(change, &call->changes) {
        response.results.items[response.results.count++] =
            (struct create_partitions_response_result){
                .name = change->name,
                .error_code = topic_call_error(call, change),
                .error_message = bytes_of(change->message),
            };
    }
    request_reply(call->request, &response);
}

void handle_create_partitions(const struct services *services, struct request *request) {
    const struct create_partitions_request *body = request->body;
    struct topic_call *call = topic_call_new(services, request, body->topics.count);
    call->changes.is_dry_run = body->validate_only;
    const enum repeat *repeats = REPEATS_IN(&request->arena, body->topics, repeats_compare_names);
    for (size_t i = 0; i < body->topics.count; i++) {
        if (repeats[i] == REPEAT_LATER) continue;
        const struct create_partitions_request_topic *asked = &body->topics.items[i];
        struct topic_change *change = topic_call_add(call, TOPIC_GROW, asked->name);
        change->partition_count = asked->count;
        struct topic_assignments *assignments = &change->assignments;
        assignments->is_given = !asked->assignments.is_null;
        assignments->items =
            ARENA_ARRAY(&request->arena, struct topic_assignment, asked->assignments.count);
        ARRAY_EACH(assignment, &asked->assignments) {
            assignments->items[assignments->count++] = (struct topic_assignment){
                .broker_ids = assignment->broker_ids.items,
                .broker_count = assignment->broker_ids.count,
            };
        }
        if (repeats[i] == REPEAT_FIRST) {
            topic_change_refuse(change, KAFKA_INVALID_REQUEST, repeated_topic);
        }
    }
    topic_call_submit(call, reply_grown);
}
