#include "admin/roster.h"

#include "admin/relay.h"
#include "api/afar.h"

#include <stdlib.h>

static int compare_id(const void *id, const void *group) {
    return bytes_compare(*(const struct bytes *)id, ((const struct group_lag *)group)->id);
}

static struct group_lag find_lag(const struct admin_call *call, const struct group_lags *lags,
                                 struct bytes id) {
    const struct group_lag *found =
        lags->count == 0 ? NULL : bsearch(&id, lags->items, lags->count, sizeof *found, compare_id);
    if (found == NULL) return (struct group_lag){0};
    struct group_lag shown = {found->id, found->member_count, .items = found->items};
    ARRAY_EACH(topic, found) {
        if (!admin_may(call, ACL_DESCRIBE, ACL_TOPIC, topic->name)) continue;
        shown.lag += topic->lag;
        shown.items[shown.count++] = *topic;
    }
    return shown;
}

static bool add_groups_of(struct admin_call *call, uint32_t broker, struct roster *out) {
    struct list_groups_response response;
    if (!relay_request_to(call, broker, API_LIST_GROUPS, 5, &(struct list_groups_request){0},
                          &response) ||
        !relay_check(call, NULL, response.error_code, (struct bytes){0})) {
        return false;
    }
    ARRAY_EACH(listed, &response.groups) {
        if (admin_may(call, ACL_DESCRIBE, ACL_GROUP, listed->group_id)) {
            ARRAY_PUSH(out)->listed = listed;
        }
    }
    return true;
}

bool roster_read(struct admin_call *call, struct bytes id, struct roster *out) {
    struct relay_brokers brokers = relay_list_brokers(call);
    ARRAY_EACH(broker, &brokers) {
        if (!add_groups_of(call, *broker, out)) return false;
    }
    struct error err;
    if (!afar_measure_lags(call->services, id, &out->lags, &err)) {
        return admin_fail_with(call, NULL, &err);
    }
    ARRAY_EACH(group, out) group->lag = find_lag(call, &out->lags, group->listed->group_id);
    return true;
}

void roster_cleanup(struct roster *roster) {
    ARRAY_DEINIT(roster);
    group_lags_cleanup(&roster->lags);
}

const struct roster_group *roster_find(const struct admin_call *call, const struct roster *roster) {
    ARRAY_EACH(group, roster) {
        if (bytes_equal(group->listed->group_id, call->name)) return group;
    }
    return NULL;
}

const struct roster_group *roster_require(struct admin_call *call, const struct roster *roster) {
    const struct roster_group *found = roster_find(call, roster);
    if (found != NULL) return found;
    admin_note_failure(call, FAULT_NOT_FOUND, NULL, "group %s does not exist", QUOTED(call->name));
    struct nearest_name nearest = {call->name};
    ARRAY_EACH(group, roster) admin_offer(call, &nearest, group->listed->group_id);
    admin_suggest(call, &nearest);
    return NULL;
}

bool roster_check_idle(struct admin_call *call, const struct roster_group *group) {
    size_t count = group->lag.member_count;
    return count == 0 || admin_fail(call, FAULT_CONFLICT, NULL,
                                    "group %s has %zu member%s: stop its consumers first",
                                    QUOTED(call->name), count, count == 1 ? "" : "s");
}

/* The group's leader made these bytes, so they may be anything. */
static struct consumer_protocol_assignment decode_assignment(struct admin_call *call,
                                                             struct bytes bytes) {
    const struct message_type *type = &consumer_protocol_assignment_type;
    struct reader in = reader_of(bytes);
    int version = reader_i16(&in);
    struct consumer_protocol_assignment assignment;
    struct error err;
    bool is_read =
        message_decode(type, MIN(version, type->version_max), &in, &call->arena, &assignment, &err);
    return is_read ? assignment : (struct consumer_protocol_assignment){0};
}

static bool read_classic(struct admin_call *call, struct roster_members *out) {
    struct describe_groups_request request = {{&call->name, 1}};
    struct describe_groups_response response;
    if (!relay_to_coordinator(call, RELAY_GROUP, API_DESCRIBE_GROUPS, 5, &request, &response)) {
        return false;
    }
    const struct describe_groups_response_group *group = &response.groups.items[0];
    if (!relay_check(call, NULL, group->error_code, group->error_message)) return false;
    out->assignor = group->protocol_data;
    out->items = ARENA_ARRAY(&call->arena, struct roster_member, group->members.count);
    ARRAY_EACH(each, &group->members) {
        struct roster_member *member = &out->items[out->count++];
        *member = (struct roster_member){each->member_id, each->group_instance_id, each->client_id,
                                         each->client_host};
        if (bytes_equal(group->protocol_type, BYTES_LITERAL("consumer"))) {
            member->assignment = decode_assignment(call, each->member_assignment);
        }
    }
    return true;
}

static bool read_consumer(struct admin_call *call, struct roster_members *out) {
    struct consumer_group_describe_request request = {{&call->name, 1}};
    struct consumer_group_describe_response response;
    if (!relay_to_coordinator(call, RELAY_GROUP, API_CONSUMER_GROUP_DESCRIBE, 1, &request,
                              &response)) {
        return false;
    }
    const struct consumer_group_describe_response_group *group = &response.groups.items[0];
    if (!relay_check(call, NULL, group->error_code, group->error_message)) return false;
    out->assignor = group->assignor_name;
    out->items = ARENA_ARRAY(&call->arena, struct roster_member, group->members.count);
    ARRAY_EACH(each, &group->members) {
        struct consumer_protocol_assignment assignment = {
            {consumer_protocol_assignment_assigned_partition_array(
                &call->arena, each->assignment.topic_partitions.count)}};
        ARRAY_EACH(topic, &each->assignment.topic_partitions) {
            assignment.assigned_partitions.items[assignment.assigned_partitions.count++] =
                (struct consumer_protocol_assignment_assigned_partition){
                    topic->topic_name, {topic->partitions.items, topic->partitions.count}};
        }
        out->items[out->count++] = (struct roster_member){
            each->member_id, each->instance_id, each->client_id, each->client_host, assignment};
    }
    return true;
}

bool roster_read_members(struct admin_call *call, const struct roster_group *group,
                         struct roster_members *out) {
    *out = (struct roster_members){0};
    bool is_classic = bytes_equal(group->listed->group_type, BYTES_LITERAL("classic"));
    if (!(is_classic ? read_classic(call, out) : read_consumer(call, out))) return false;
    ARRAY_EACH(member, out) {
        if (member->host.size > 0 && member->host.data[0] == '/') {
            member->host = bytes_from(member->host, 1);
        }
        size_t kept_count = 0;
        ARRAY_EACH(topic, &member->assignment.assigned_partitions) {
            if (!admin_may(call, ACL_DESCRIBE, ACL_TOPIC, topic->topic)) continue;
            member->assignment.assigned_partitions.items[kept_count++] = *topic;
        }
        member->assignment.assigned_partitions.count = kept_count;
    }
    return true;
}
