/* DescribeCluster, DescribeLogDirs and ListPartitionReassignments. */
#include "api/access.h"
#include "api/nodes.h"
#include "api/topic_handlers.h"
#include "partition/partition.h"
#include "wire/messages.h"

enum { ENDPOINT_BROKER = 1, ENDPOINT_CONTROLLER = 2 };

void handle_describe_cluster(const struct services *services, struct request *request) {
    const struct describe_cluster_request *body = request->body;
    struct describe_cluster_response response;
    describe_cluster_response_init(&response);
    if (body->endpoint_type != ENDPOINT_BROKER) {
        enum kafka_error code = body->endpoint_type == ENDPOINT_CONTROLLER
                                    ? KAFKA_MISMATCHED_ENDPOINT_TYPE
                                    : KAFKA_UNSUPPORTED_ENDPOINT_TYPE;
        response.error_code = (int16_t)request_count_error(request, code);
        response.error_message = BYTES_LITERAL("this is a broker, and there are no controllers");
        request_reply(request, &response);
        return;
    }
    struct known_nodes nodes = nodes_list(services, request);
    response.brokers.items = describe_cluster_response_broker_array(&request->arena, nodes.count);
    ARRAY_EACH(node, &nodes) {
        response.brokers.items[response.brokers.count++] =
            (struct describe_cluster_response_broker){node->id, node->host, node->port, node->rack};
    }
    struct uuid_text cluster_id;
    response.cluster_id = bytes_of(uuid_format(services->cluster_id, &cluster_id));
    response.controller_id = nodes.controller_id;
    if (body->include_cluster_authorized_operations) {
        response.cluster_authorized_operations =
            access_operations(request, ACL_CLUSTER, ACL_CLUSTER_NAME);
    }
    request_reply(request, &response);
}

/* Describes the partitions in `indexes` that exist, or the first `count` if that is NULL. */
static void add_sizes(struct request *request, const struct topic *topic, const int32_t *indexes,
                      size_t count, struct describe_log_dirs_response_result *result) {
    struct describe_log_dirs_response_topic *out = &result->topics.items[result->topics.count];
    out->name = arena_copy(&request->arena, bytes_of(topic->name));
    out->partitions.items = describe_log_dirs_response_partition_array(&request->arena, count);
    for (size_t i = 0; i < count; i++) {
        int32_t index = indexes == NULL ? (int32_t)i : indexes[i];
        struct partition *partition = topic_partition(topic, index);
        if (partition == NULL) continue;
        AUTO(view) view = partition_view(partition);
        if (view.bounds.is_away) continue;
        out->partitions.items[out->partitions.count].partition_index = index;
        out->partitions.items[out->partitions.count++].partition_size =
            (int64_t)view_size_bytes(&view);
    }
    if (out->partitions.count > 0) result->topics.count++;
}

void handle_describe_log_dirs(const struct services *services, struct request *request) {
    const struct describe_log_dirs_request *body = request->body;
    AUTO(topic_list) all = {0};
    if (body->topics.is_null) all = access_topics(services, request);
    struct disk_space space = store_disk_space(services->store);
    struct describe_log_dirs_response_result result = {
        .log_dir = bytes_of(services->settings->data_dir),
        .topics = {describe_log_dirs_response_topic_array(&request->arena,
                                                          all.count + body->topics.count)},
        .total_bytes = (int64_t)MIN(space.total_bytes, INT64_MAX),
        .usable_bytes = (int64_t)MIN(space.free_bytes, INT64_MAX),
    };
    ARRAY_EACH(topic, &all) {
        add_sizes(request, *topic, NULL, (size_t)(*topic)->partition_count, &result);
    }
    ARRAY_EACH(asked, &body->topics) {
        const struct topic *topic = access_topic(services, request, asked->topic).topic;
        if (topic == NULL) continue;
        add_sizes(request, topic, asked->partitions.items, asked->partitions.count, &result);
    }
    struct describe_log_dirs_response response;
    describe_log_dirs_response_init(&response);
    response.results.items = &result;
    response.results.count = 1;
    request_reply(request, &response);
}

/* Partitions move by themselves, and in one step. */
void handle_list_partition_reassignments(const struct services *services, struct request *request) {
    struct list_partition_reassignments_response response;
    list_partition_reassignments_response_init(&response);
    response.error_message = (struct bytes){0};
    request_reply(request, &response);
}
