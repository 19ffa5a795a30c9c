/* Listing, creating, growing and trimming topics. */
#include "admin/configs.h"
#include "admin/handlers.h"
#include "admin/paging.h"
#include "admin/position.h"
#include "admin/relay.h"
#include "admin/removal.h"
#include "partition/footprint.h"
#include "partition/partition.h"

enum { TRIM_RETRY_COUNT = 100 };

enum topic_order { BY_NAME, BY_SIZE, BY_RECORDS, BY_PARTITIONS };

static json_t *topic_json(const struct topic *topic) {
    static const char *const policies[] = {"", "compact", "delete", "compact,delete"};
    struct footprint sum = {0};
    footprint_add_topic(&sum, topic);
    return REPLY_OBJECT(
        {"name", reply_string(topic->name)}, {"id", reply_string(UUID_TEXT(topic->id))},
        {"internal", json_boolean(topic->is_internal)},
        {"partition_count", json_integer(topic->partition_count)},
        {"record_count", reply_size(sum.offset_count)}, {"size_bytes", reply_size(sum.size_bytes)},
        {"local_bytes", reply_size(sum.local_bytes)},
        {"bucket_bytes", reply_size(sum.bucket_bytes)},
        {"cleanup_policy", reply_string(policies[topic->config.cleanup_policy])},
        {"retention_ms", json_integer(topic->config.retention_ms)},
        {"retention_bytes", json_integer(topic->config.retention_bytes)},
        {"tiered", json_boolean(topic->config.is_remote_storage_enabled)});
}

static json_t *describe_row(struct admin_call *call, const struct paging_row *row) {
    return topic_json(row->item);
}

static int64_t rank_of(const struct topic *topic, enum topic_order order) {
    if (order == BY_NAME) return 0;
    if (order == BY_PARTITIONS) return -topic->partition_count;
    struct footprint sum = {0};
    footprint_add_topic(&sum, topic);
    return -(int64_t)(order == BY_SIZE ? sum.size_bytes : sum.offset_count);
}

bool admin_list_topics(struct admin_call *call) {
    static const char *const orders[] = {"name", "size", "records", "partitions", NULL};
    AUTO(paging) paging = paging_read_filtered(call);
    bool has_internal = input_flag(&call->query, "internal");
    enum topic_order order = input_choice(&call->query, "sort", orders, BY_NAME);
    if (!admin_check_input(call)) return false;
    AUTO(topic_list) topics = topics_list(call->services->topics);
    ARRAY_EACH(each, &topics) {
        struct bytes name = bytes_of((*each)->name);
        if ((*each)->is_internal && !has_internal) continue;
        if (!admin_may(call, ACL_DESCRIBE, ACL_TOPIC, name)) continue;
        paging_add(&paging, rank_of(*each, order), name, *each);
    }
    return paging_reply(&paging, describe_row);
}

bool admin_get_topic(struct admin_call *call) {
    return admin_check_input(call) && admin_reply(call, topic_json(call->topic));
}

static bool reply_changed(struct admin_call *call, struct bytes name, int32_t partition_count) {
    return admin_reply(call, REPLY_OBJECT({"dry_run", json_boolean(call->is_dry_run)},
                                          {"name", reply_text(name)},
                                          {"partition_count", json_integer(partition_count)}));
}

static const char *field_at_fault(int code) {
    if (code == KAFKA_INVALID_CONFIG) return "config";
    if (code == KAFKA_INVALID_PARTITIONS || code == KAFKA_POLICY_VIOLATION) {
        return "partition_count";
    }
    return code == KAFKA_INVALID_TOPIC_EXCEPTION || code == KAFKA_TOPIC_ALREADY_EXISTS ? "name"
                                                                                       : NULL;
}

bool admin_create_topic(struct admin_call *call) {
    struct input *body = &call->body;
    struct create_topics_request_topic topic = {.replication_factor = -1};
    topic.name = input_text(body, input_required(body, "name"));
    topic.num_partitions = (int32_t)input_integer(body, "partition_count", 1, INT32_MAX, -1);
    struct config_edits edits = admin_read_config(call);
    if (!admin_check_input(call)) return false;
    topic.configs.items = create_topics_request_config_array(&call->arena, edits.count);
    ARRAY_EACH(edit, &edits) {
        if (edit->operation == CONFIG_DELETE) continue;
        topic.configs.items[topic.configs.count++] =
            (struct create_topics_request_config){edit->name, edit->value};
    }
    struct create_topics_request request = {{&topic, 1}, .validate_only = call->is_dry_run};
    struct create_topics_response response;
    if (!relay_request(call, API_CREATE_TOPICS, 7, &request, &response)) return false;
    const struct create_topics_response_topic *made = &response.topics.items[0];
    if (!relay_check(call, field_at_fault(made->error_code), made->error_code,
                     made->error_message)) {
        return false;
    }
    /* Kafka tells the count only to those who may also describe the configuration. */
    int32_t asked = topic.num_partitions;
    return reply_changed(call, topic.name,
                         asked > 0 ? asked : call->services->settings->default_partition_count);
}

bool admin_grow_topic(struct admin_call *call) {
    struct input *body = &call->body;
    struct create_partitions_request_topic topic = {call->name, .assignments.is_null = true};
    topic.count =
        (int32_t)input_integer(body, input_required(body, "partition_count"), 1, INT32_MAX, 0);
    if (!admin_check_input(call)) return false;
    struct create_partitions_request request = {{&topic, 1}, .validate_only = call->is_dry_run};
    struct create_partitions_response response;
    if (!relay_request(call, API_CREATE_PARTITIONS, 3, &request, &response)) return false;
    const struct create_partitions_response_result *result = &response.results.items[0];
    return relay_check(call, "partition_count", result->error_code, result->error_message) &&
           reply_changed(call, call->name, topic.count);
}

/* A dry run must refuse what the real one would, and a refusal must come before any change. */
static bool check_trimmable(struct admin_call *call) {
    const struct topic *topic = call->topic;
    if (topic->is_internal) {
        return admin_fail(call, FAULT_INVALID, NULL, "only the broker may trim %s", topic->name);
    }
    return topic->config.cleanup_policy != CLEANUP_COMPACT ||
           admin_fail(call, FAULT_CONFLICT, NULL,
                      "topic %s cannot be trimmed, as its cleanup.policy is compact alone",
                      topic->name);
}

static bool plan_trim(struct admin_call *call, struct position position, int32_t index,
                      struct delete_records_request_topic *plan) {
    AUTO(view) view = partition_view(call->topic->partitions[index]);
    struct offset_range held = {view.bounds.start, view.bounds.end};
    int64_t offset = 0;
    if (!position_find(call, position, &view, held, &offset)) return false;
    if (offset > held.end) {
        return admin_fail(call, FAULT_INVALID, "offset",
                          "offset %" PRId64 " is past the end of partition %d, which is %" PRId64,
                          offset, index, held.end);
    }
    if (offset <= held.start) return true;
    removal_reply_add_prefix(call->reply, index, &view, offset);
    plan->partitions.items[plan->partitions.count++] =
        (struct delete_records_request_partition){index, offset};
    return true;
}

/* Takes from the plan what the leader of its first partition trims. What has moved stays in it. */
static bool trim_on_one_broker(struct admin_call *call, struct delete_records_request_topic *plan) {
    struct partition *const *partitions = call->topic->partitions;
    uint32_t leader = RELAY_HERE;
    if (!relay_await_leader(call, plan->partitions.items[0].partition_index, &leader)) return false;
    struct delete_records_request_topic part = {
        plan->name, {delete_records_request_partition_array(&call->arena, plan->partitions.count)}};
    size_t kept_count = 0;
    ARRAY_EACH(each, &plan->partitions) {
        if (part.partitions.count == 0 ||
            relay_leader(call, partitions[each->partition_index]) == leader) {
            part.partitions.items[part.partitions.count++] = *each;
        } else {
            plan->partitions.items[kept_count++] = *each;
        }
    }
    plan->partitions.count = kept_count;
    struct delete_records_request request = {{&part, 1}};
    struct delete_records_response response;
    if (!relay_request_to(call, leader, API_DELETE_RECORDS, 2, &request, &response)) return false;
    ARRAY_EACH(answer, &response.topics.items[0].partitions) {
        bool has_moved = leader != RELAY_HERE && answer->error_code == KAFKA_NOT_LEADER_OR_FOLLOWER;
        ARRAY_EACH(each, &part.partitions) {
            if (!has_moved || each->partition_index != answer->partition_index) continue;
            plan->partitions.items[plan->partitions.count++] = *each;
        }
        if (!has_moved && !relay_check(call, NULL, answer->error_code, (struct bytes){0})) {
            return false;
        }
    }
    return true;
}

bool admin_trim_topic(struct admin_call *call) {
    struct input *body = &call->body;
    input_one_of(body, (const char *[]){"offset", "timestamp_ms", "to", NULL});
    struct position position = position_read(body, "to", (struct position){0});
    struct input_numbers partitions = input_numbers(body, "partitions");
    if (!admin_check_input(call) || !check_trimmable(call) ||
        !admin_choose_partitions(call, call->topic, partitions, &partitions)) {
        return false;
    }
    struct delete_records_request_topic plan = {
        call->name, {delete_records_request_partition_array(&call->arena, partitions.count)}};
    admin_reply(call, removal_reply_new(call));
    ARRAY_EACH(index, &partitions) {
        if (!plan_trim(call, position, *index, &plan)) return false;
    }
    if (call->is_dry_run) return true;
    for (size_t left = partitions.count + TRIM_RETRY_COUNT; plan.partitions.count > 0; left--) {
        if (left == 0) {
            return relay_check(call, NULL, KAFKA_NOT_LEADER_OR_FOLLOWER, (struct bytes){0});
        }
        if (!trim_on_one_broker(call, &plan)) return false;
    }
    return true;
}
