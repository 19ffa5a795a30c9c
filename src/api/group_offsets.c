/* OffsetCommit, OffsetFetch and OffsetDelete. */
#include "api/access.h"
#include "api/group_handlers.h"
#include "api/group_relay.h"
#include "wire/messages.h"

enum { FETCH_MANY_GROUPS_VERSION = 8 };

static void prepare_commit(struct group_relay *relay, size_t index, struct group_call *call) {
    call->group_id = ((const struct offset_commit_request *)call->request)->group_id;
}

/* The coordinator has filled the response, unless the call never reached a shard. */
static void collect_commit(struct group_relay *relay, size_t index, const struct group_call *call) {
    const struct offset_commit_request *body = call->request;
    struct offset_commit_response *response = relay->response;
    if (response->topics.count == 0) {
        response->topics.items =
            offset_commit_response_topic_array(call->arena, body->topics.count);
        ARRAY_EACH(asked, &body->topics) {
            struct offset_commit_response_topic topic = {
                asked->name,
                asked->topic_id,
                {offset_commit_response_partition_array(call->arena, asked->partitions.count)}};
            ARRAY_EACH(partition, &asked->partitions) {
                topic.partitions.items[topic.partitions.count++] =
                    (struct offset_commit_response_partition){partition->partition_index,
                                                              (int16_t)call->error};
            }
            response->topics.items[response->topics.count++] = topic;
        }
    }
    ARRAY_EACH(topic, &response->topics) {
        ARRAY_EACH(partition, &topic->partitions) group_relay_error(relay, partition->error_code);
    }
}

void handle_offset_commit(const struct services *services, struct request *request) {
    static const struct group_plan plan = {GROUP_CALL_OFFSET_COMMIT, &offset_commit_response_type,
                                           prepare_commit, collect_commit};
    group_relay_one(services, request, &plan);
}

/* Gives a request of one group the form that later versions have. */
static void widen_fetch(struct offset_fetch_request *body, struct arena *arena) {
    struct offset_fetch_request_group *group = offset_fetch_request_group_array(arena, 1);
    group->group_id = body->group_id;
    group->topics.is_null = body->topics.is_null;
    group->topics.items = offset_fetch_request_group_topic_array(arena, body->topics.count);
    ARRAY_EACH(topic, &body->topics) {
        group->topics.items[group->topics.count++] = (struct offset_fetch_request_group_topic){
            .name = topic->name,
            .partition_indexes = {topic->partition_indexes.items, topic->partition_indexes.count}};
    }
    body->groups.items = group;
    body->groups.count = 1;
}

static void narrow_fetch(const struct offset_fetch_response_group *group, struct arena *arena,
                         struct offset_fetch_response *out) {
    out->error_code = group->error_code;
    out->topics.items = offset_fetch_response_topic_array(arena, group->topics.count);
    ARRAY_EACH(wide, &group->topics) {
        struct offset_fetch_response_topic topic = {
            wide->name, {offset_fetch_response_partition_array(arena, wide->partitions.count)}};
        ARRAY_EACH(each, &wide->partitions) {
            topic.partitions.items[topic.partitions.count++] =
                (struct offset_fetch_response_partition){
                    each->partition_index, each->committed_offset, each->committed_leader_epoch,
                    each->metadata, each->error_code};
        }
        out->topics.items[out->topics.count++] = topic;
    }
}

/* Version 1 has no field for the group's error, so each partition carries it. */
static void spread_fetch_error(const struct offset_fetch_request_group *asked, struct arena *arena,
                               struct offset_fetch_response_group *out) {
    out->topics.items = offset_fetch_response_group_topic_array(arena, asked->topics.count);
    out->topics.count = 0;
    ARRAY_EACH(each, &asked->topics) {
        struct offset_fetch_response_group_topic topic = {
            .name = each->name,
            .partitions = {
                offset_fetch_response_group_partition_array(arena, each->partition_indexes.count)}};
        ARRAY_EACH(index, &each->partition_indexes) {
            topic.partitions.items[topic.partitions.count++] =
                (struct offset_fetch_response_group_partition){*index, -1, -1, bytes_of(""),
                                                               out->error_code};
        }
        out->topics.items[out->topics.count++] = topic;
    }
}

static void prepare_fetch(struct group_relay *relay, size_t index, struct group_call *call) {
    const struct offset_fetch_request *body = relay->request->body;
    call->group_id = body->groups.items[index].group_id;
    call->requires_stable = body->require_stable;
    call->request = &body->groups.items[index];
    call->response = &((struct offset_fetch_response *)relay->response)->groups.items[index];
}

static void collect_fetch(struct group_relay *relay, size_t index, const struct group_call *call) {
    struct offset_fetch_response_group *group = call->response;
    group->group_id = call->group_id;
    group->error_code = group_relay_error(relay, call->error);
    ARRAY_EACH(topic, &group->topics) {
        ARRAY_EACH(partition, &topic->partitions) group_relay_error(relay, partition->error_code);
    }
    if (call->version < 2 && call->error != KAFKA_NONE) {
        spread_fetch_error(call->request, call->arena, group);
    }
    if (call->version < FETCH_MANY_GROUPS_VERSION) {
        narrow_fetch(group, call->arena, relay->response);
    }
}

void handle_offset_fetch(const struct services *services, struct request *request) {
    static const struct group_plan plan = {GROUP_CALL_OFFSET_FETCH, &offset_fetch_response_type,
                                           prepare_fetch, collect_fetch};
    struct offset_fetch_request *body = request->body;
    if (request->version < FETCH_MANY_GROUPS_VERSION) widen_fetch(body, &request->arena);
    struct group_relay *relay = group_relay_new(services, request, &plan, body->groups.count);
    if (relay == NULL) return;
    relay->repeats = REPEATS_IN(&request->arena, body->groups, repeats_compare_names);
    struct offset_fetch_response *response = relay->response;
    response->groups.items = offset_fetch_response_group_array(&request->arena, body->groups.count);
    response->groups.count = body->groups.count;
    group_relay_start(relay);
}

static void prepare_delete(struct group_relay *relay, size_t index, struct group_call *call) {
    call->group_id = ((const struct offset_delete_request *)call->request)->group_id;
}

static void collect_delete(struct group_relay *relay, size_t index, const struct group_call *call) {
    struct offset_delete_response *response = relay->response;
    response->error_code = group_relay_error(relay, call->error);
    ARRAY_EACH(topic, &response->topics) {
        size_t count = 0;
        ARRAY_EACH(partition, &topic->partitions) {
            count += group_relay_error(relay, partition->error_code) == KAFKA_NONE;
        }
        if (count == 0) continue;
        AUTO_FREE char *detail = mem_format("deleted its offsets for %zu partitions of topic %s",
                                            count, QUOTED(topic->name));
        access_audit(relay->services, relay->request,
                     (struct audit_event){ACL_GROUP, call->group_id, .detail = detail});
    }
}

void handle_offset_delete(const struct services *services, struct request *request) {
    static const struct group_plan plan = {GROUP_CALL_OFFSET_DELETE, &offset_delete_response_type,
                                           prepare_delete, collect_delete};
    group_relay_one(services, request, &plan);
}
