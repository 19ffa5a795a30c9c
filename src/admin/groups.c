/* Listing, describing and deleting groups. */
#include "admin/handlers.h"
#include "admin/paging.h"
#include "admin/relay.h"
#include "admin/roster.h"
#include "partition/partition.h"

#include <stdlib.h>

static json_t *group_json(const struct roster_group *group) {
    const struct list_groups_response_group *listed = group->listed;
    json_t *topics = json_array();
    ARRAY_EACH(topic, &group->lag) reply_append(topics, reply_text(topic->name));
    return REPLY_OBJECT({"name", reply_text(listed->group_id)},
                        {"ref", reply_ref(listed->group_id)},
                        {"type", reply_text(listed->group_type)},
                        {"protocol_type", reply_text(listed->protocol_type)},
                        {"state", reply_text(listed->group_state)},
                        {"member_count", reply_size(group->lag.member_count)}, {"topics", topics},
                        {"lag", json_integer(group->lag.lag)});
}

static json_t *describe_group_row(struct admin_call *call, const struct paging_row *row) {
    return group_json(row->item);
}

/* False if the group has no offsets in that topic. */
static bool narrow_lag(struct group_lag *lag, struct bytes name) {
    ARRAY_EACH(topic, lag) {
        if (!bytes_equal(topic->name, name)) continue;
        lag->lag = topic->lag;
        return true;
    }
    return false;
}

bool admin_list_groups(struct admin_call *call) {
    AUTO(paging) paging = paging_read_filtered(call);
    struct bytes topic = input_text(&call->query, "topic");
    bool is_by_lag = input_choice(&call->query, "sort", (const char *[]){"name", "lag", NULL}, 0);
    AUTO(roster) roster = {0};
    if (!admin_check_input(call) || !roster_read(call, (struct bytes){0}, &roster)) return false;
    ARRAY_EACH(group, &roster) {
        if (!bytes_is_null(topic) && !narrow_lag(&group->lag, topic)) continue;
        paging_add(&paging, is_by_lag ? -group->lag.lag : 0, group->listed->group_id, group);
    }
    return paging_reply(&paging, describe_group_row);
}

static const struct roster_group *find_group(struct admin_call *call, struct roster *roster) {
    if (!admin_check_input(call) || !roster_read(call, call->name, roster)) return NULL;
    return roster_require(call, roster);
}

static json_t *member_json(const struct roster_member *member) {
    json_t *assignment = json_array();
    ARRAY_EACH(topic, &member->assignment.assigned_partitions) {
        json_t *partitions = json_array();
        ARRAY_EACH(index, &topic->partitions) reply_append(partitions, json_integer(*index));
        reply_append(assignment,
                     REPLY_OBJECT({"topic", reply_text(topic->topic)}, {"partitions", partitions}));
    }
    return REPLY_OBJECT({"id", reply_text(member->id)},
                        {"instance_id", reply_text(member->instance_id)},
                        {"client_id", reply_text(member->client_id)},
                        {"host", reply_text(member->host)}, {"assignment", assignment});
}

bool admin_get_group(struct admin_call *call) {
    AUTO(roster) roster = {0};
    const struct roster_group *group = find_group(call, &roster);
    struct roster_members members;
    if (group == NULL || !roster_read_members(call, group, &members)) return false;
    json_t *shown = json_array();
    ARRAY_EACH(member, &members) reply_append(shown, member_json(member));
    return admin_reply(call, REPLY_OBJECT({"group", group_json(group)},
                                          {"assignor", reply_text(members.assignor)},
                                          {"members", shown}));
}

/* A partition in which a group has an offset, a member, or both. */
struct stake {
    struct bytes topic;
    int32_t partition;
    struct offset_range held;
    int64_t offset; /* Or -1. */
    const struct roster_member *member;
};

struct stakes {
    ARRAY_FIELDS(struct stake);
};

/* Of two for one partition, the one with the offset comes first. */
static int compare_stakes(const void *left, const void *right) {
    const struct stake *a = left;
    const struct stake *b = right;
    return bytes_compare(a->topic, b->topic)
               ?: (a->partition - b->partition) ?: (a->offset < 0) - (b->offset < 0);
}

static void add_assigned(const struct admin_call *call, const struct roster_member *member,
                         struct stakes *stakes) {
    ARRAY_EACH(assigned, &member->assignment.assigned_partitions) {
        AUTO(topic) *topic = topics_find(call->services->topics, assigned->topic);
        ARRAY_EACH(index, &assigned->partitions) {
            struct partition *partition = topic_partition(topic, *index);
            if (partition == NULL) continue;
            struct log_bounds bounds = partition_bounds(partition);
            *ARRAY_PUSH(stakes) =
                (struct stake){assigned->topic, *index, {bounds.start, bounds.end}, -1, member};
        }
    }
}

static struct stakes list_stakes(const struct admin_call *call, const struct roster_group *group,
                                 const struct roster_members *members) {
    struct stakes stakes = {0};
    ARRAY_EACH(topic, &group->lag) {
        ARRAY_EACH(lag, topic) {
            *ARRAY_PUSH(&stakes) =
                (struct stake){topic->name, lag->partition, lag->held, lag->committed_offset};
        }
    }
    ARRAY_EACH(member, members) add_assigned(call, member, &stakes);
    if (stakes.count > 1) qsort(stakes.items, stakes.count, sizeof *stakes.items, compare_stakes);
    size_t kept_count = 0;
    ARRAY_EACH(stake, &stakes) {
        struct stake *last = kept_count == 0 ? NULL : &stakes.items[kept_count - 1];
        if (last && last->partition == stake->partition && bytes_equal(last->topic, stake->topic)) {
            last->member = stake->member;
        } else {
            stakes.items[kept_count++] = *stake;
        }
    }
    stakes.count = kept_count;
    return stakes;
}

static json_t *describe_stake_row(struct admin_call *call, const struct paging_row *row) {
    const struct stake *stake = row->item;
    const struct roster_member *member = stake->member ?: &(struct roster_member){0};
    struct log_bounds bounds = {.start = stake->held.start, .end = stake->held.end};
    return REPLY_OBJECT(
        {"topic", reply_text(stake->topic)}, {"partition", json_integer(stake->partition)},
        {"offset", reply_if_known(stake->offset)}, {"start_offset", json_integer(bounds.start)},
        {"end_offset", json_integer(bounds.end)},
        {"lag", json_integer(lag_of(bounds, stake->offset))}, {"member_id", reply_text(member->id)},
        {"client_id", reply_text(member->client_id)}, {"host", reply_text(member->host)});
}

bool admin_list_group_offsets(struct admin_call *call) {
    AUTO(paging) paging = paging_read(call);
    struct bytes topic = input_text(&call->query, "topic");
    AUTO(roster) roster = {0};
    const struct roster_group *group = find_group(call, &roster);
    struct roster_members members;
    if (group == NULL || !roster_read_members(call, group, &members)) return false;
    struct stakes stakes = list_stakes(call, group, &members);
    ARRAY_EACH(stake, &stakes) {
        if (!bytes_is_null(topic) && !bytes_equal(topic, stake->topic)) continue;
        const char *name = arena_format(&call->arena, "%.*s %010d", (int)stake->topic.size,
                                        (const char *)stake->topic.data, stake->partition);
        paging_add(&paging, 0, bytes_of(name), stake);
    }
    paging_reply(&paging, describe_stake_row);
    ARRAY_DEINIT(&stakes);
    return true;
}

bool admin_delete_group(struct admin_call *call) {
    AUTO(roster) roster = {0};
    const struct roster_group *group = find_group(call, &roster);
    if (group == NULL || !roster_check_idle(call, group)) return false;
    if (!call->is_dry_run) {
        struct delete_groups_request request = {{&call->name, 1}};
        struct delete_groups_response response;
        if (!relay_to_coordinator(call, RELAY_GROUP, API_DELETE_GROUPS, 2, &request, &response) ||
            !relay_check(call, NULL, response.results.items[0].error_code, (struct bytes){0})) {
            return false;
        }
    }
    return admin_reply(call, REPLY_OBJECT({"dry_run", json_boolean(call->is_dry_run)},
                                          {"group", group_json(group)}));
}
