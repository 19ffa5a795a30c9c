#include "group/describe.h"

#include "group/assignor.h"
#include "group/classic.h"
#include "group/consumer.h"

#include <strings.h>

enum { MEMBER_TYPE_CLASSIC = 0, MEMBER_TYPE_CONSUMER = 1 };
enum { NOT_FOUND_VERSION = 6 }; /* Before it, DescribeGroups shows a missing group only as Dead. */

static enum kafka_error check_described(const struct group *group, enum group_type type,
                                        struct group_call *call) {
    if (group == NULL) {
        return call_refuse(call, KAFKA_GROUP_ID_NOT_FOUND, "Group %s not found.",
                           QUOTED(call->group_id));
    }
    if (group->type != type) {
        return call_refuse(call, KAFKA_GROUP_ID_NOT_FOUND, "Group %s is not a %s group.",
                           QUOTED(call->group_id), type == GROUP_CLASSIC ? "classic" : "consumer");
    }
    return KAFKA_NONE;
}

enum kafka_error describe_classic(const struct group *group, struct group_call *call) {
    struct describe_groups_response_group *out = call->response;
    enum kafka_error error = check_described(group, GROUP_CLASSIC, call);
    if (error != KAFKA_NONE) {
        out->group_state = bytes_of("Dead");
        return call->version >= NOT_FOUND_VERSION ? error : KAFKA_NONE;
    }
    const struct classic_group *classic = &group->classic;
    struct arena *arena = call->arena;
    bool is_stable = classic->state == CLASSIC_STABLE;
    out->group_state = bytes_of(classic_state_name(classic->state));
    out->protocol_type = arena_copy(arena, classic->protocol_type);
    if (is_stable) out->protocol_data = arena_copy(arena, classic->protocol);
    out->members.items = describe_groups_response_member_array(arena, group_member_count(group));
    MAP_EACH(member, group->members) {
        struct describe_groups_response_member *shown = &out->members.items[out->members.count++];
        shown->member_id = arena_copy(arena, member->id);
        shown->group_instance_id = arena_copy(arena, member->instance_id);
        shown->client_id = arena_copy(arena, member->client_id);
        shown->client_host = arena_copy(arena, member->client_host);
        shown->member_assignment = arena_copy(arena, member->assignment);
        if (!is_stable) continue;
        shown->member_metadata = arena_copy(arena, member_metadata(member, classic->protocol));
    }
    return KAFKA_NONE;
}

static struct consumer_group_describe_response_assignment
describe_partitions(struct step *step, const struct partition_set *set, struct arena *arena) {
    struct topic_directory *directory = step->shard->directory;
    struct partition_runs runs = partition_set_runs(set, arena);
    struct consumer_group_describe_response_assignment out = {
        .topic_partitions = {consumer_group_describe_response_topic_array(arena, runs.count)}};
    ARRAY_EACH(run, &runs) {
        struct topic_facts topic;
        if (!directory->find_id(directory, run->topic_id, arena, &topic)) continue;
        out.topic_partitions.items[out.topic_partitions.count++] =
            (struct consumer_group_describe_response_topic){
                topic.id, topic.name, {run->indexes, run->count}};
    }
    return out;
}

enum kafka_error describe_consumer(struct step *step, const struct group *group,
                                   struct group_call *call) {
    struct consumer_group_describe_response_group *out = call->response;
    if (call->group_id.size == 0) return KAFKA_INVALID_GROUP_ID;
    enum kafka_error error = check_described(group, GROUP_CONSUMER, call);
    if (error != KAFKA_NONE) return error;
    struct arena *arena = call->arena;
    out->group_state = bytes_of(consumer_state_name(group));
    out->group_epoch = group->consumer.epoch;
    out->assignment_epoch = group->consumer.target_epoch;
    out->assignor_name = bytes_of(assignor_name(assignor_vote(group)));
    out->members.items =
        consumer_group_describe_response_member_array(arena, group_member_count(group));
    MAP_EACH(member, group->members) {
        struct bytes *names = ARENA_ARRAY(arena, struct bytes, member->topic_names.count);
        for (size_t i = 0; i < member->topic_names.count; i++) {
            names[i] = arena_copy(arena, member->topic_names.items[i]);
        }
        AUTO(partition_set) owned = partition_set_union(&member->assigned, &member->revoking);
        out->members.items[out->members.count++] = (struct consumer_group_describe_response_member){
            .member_id = arena_copy(arena, member->id),
            .instance_id = arena_copy(arena, member->instance_id),
            .rack_id = arena_copy(arena, member->rack_id),
            .member_epoch = member->epoch,
            .client_id = arena_copy(arena, member->client_id),
            .client_host = arena_copy(arena, member->client_host),
            .subscribed_topic_names = {names, member->topic_names.count},
            .subscribed_topic_regex =
                member->regex.size > 0 ? arena_copy(arena, member->regex) : bytes_of(""),
            .assignment = describe_partitions(step, &owned, arena),
            .target_assignment = describe_partitions(step, &member->target, arena),
            .member_type = member_is_classic(member) ? MEMBER_TYPE_CLASSIC : MEMBER_TYPE_CONSUMER,
        };
    }
    return KAFKA_NONE;
}

/* Remembers its verdict on each constant name, so a long filter is not read for every group. */
struct filter {
    const struct bytes *words;
    size_t word_count;
    struct {
        const char *name;
        bool passes;
    } verdicts[16];
    size_t verdict_count;
};

static bool passes(struct filter *filter, const char *name) {
    for (size_t i = 0; i < filter->verdict_count; i++) {
        if (filter->verdicts[i].name == name) return filter->verdicts[i].passes;
    }
    bool is_listed = filter->word_count == 0;
    for (size_t i = 0; i < filter->word_count && !is_listed; i++) {
        struct bytes word = filter->words[i];
        is_listed =
            word.size == strlen(name) && strncasecmp((const char *)word.data, name, word.size) == 0;
    }
    CHECK(filter->verdict_count < COUNT_OF(filter->verdicts));
    filter->verdicts[filter->verdict_count].name = name;
    filter->verdicts[filter->verdict_count++].passes = is_listed;
    return is_listed;
}

enum kafka_error describe_all(const struct shard *shard, struct group_call *call) {
    const struct list_groups_request *request = call->request;
    struct list_groups_response *out = call->response;
    struct filter states = {request->states_filter.items, request->states_filter.count};
    struct filter types = {request->types_filter.items, request->types_filter.count};
    out->groups.items = list_groups_response_group_array(call->arena, shard->stats.group_count);
    MAP_EACH(group, shard->groups) {
        bool is_classic = group->type == GROUP_CLASSIC;
        const char *type = is_classic ? "classic" : "consumer";
        const char *state =
            is_classic ? classic_state_name(group->classic.state) : consumer_state_name(group);
        if (!passes(&states, state) || !passes(&types, type)) continue;
        out->groups.items[out->groups.count++] = (struct list_groups_response_group){
            .group_id = arena_copy(call->arena, group->id),
            .protocol_type = is_classic ? arena_copy(call->arena, group->classic.protocol_type)
                                        : CONSUMER_PROTOCOL_TYPE,
            .group_state = bytes_of(state),
            .group_type = bytes_of(type),
        };
    }
    return KAFKA_NONE;
}
