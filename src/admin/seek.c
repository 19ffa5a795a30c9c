/* Moving the offsets of a group, by one commit from outside it. */
#include "admin/handlers.h"
#include "admin/position.h"
#include "admin/relay.h"
#include "admin/roster.h"
#include "api/afar.h"
#include "partition/partition.h"

#include <stdlib.h>

struct seek {
    struct admin_call *call;
    struct position position;
    bool is_shift;
    int64_t shift;
    struct input_numbers partitions;
    struct group_lag committed;
    struct offset_commit_request request;
    json_t *changes; /* Borrowed from the reply. */
};

static int64_t *list_committed(const struct seek *seek, const struct topic *topic) {
    int64_t *offsets = ARENA_ARRAY(&seek->call->arena, int64_t, (size_t)topic->partition_count);
    for (int32_t index = 0; index < topic->partition_count; index++) offsets[index] = -1;
    ARRAY_EACH(each, &seek->committed) {
        if (!bytes_equal(each->name, bytes_of(topic->name))) continue;
        ARRAY_EACH(lag, each) {
            if (lag->partition < topic->partition_count) {
                offsets[lag->partition] = lag->committed_offset;
            }
        }
    }
    return offsets;
}

static bool find_target(const struct seek *seek, struct partition *partition, int64_t before,
                        int64_t *out) {
    AUTO(view) view = partition_view(partition);
    struct offset_range held = {view.bounds.start, view.bounds.end};
    if (seek->is_shift) {
        if (__builtin_add_overflow(before, seek->shift, out)) *out = held.end;
    } else if (!position_find(seek->call, seek->position, &view, held, out)) {
        return false;
    }
    *out = MIN(MAX(*out, held.start), held.end);
    return true;
}

static bool plan_topic(struct seek *seek, struct bytes name) {
    struct admin_call *call = seek->call;
    if (!admin_require(call, ACL_READ, ACL_TOPIC, name)) return false;
    AUTO(topic) *topic = admin_find_topic(call, "topics", name);
    struct input_numbers partitions;
    if (topic == NULL || !admin_choose_partitions(call, topic, seek->partitions, &partitions)) {
        return false;
    }
    struct error err;
    if (!afar_mirror(call->services, topic, &err)) return admin_fail_with(call, NULL, &err);
    const int64_t *committed = list_committed(seek, topic);
    struct offset_commit_request_topic *plan =
        &seek->request.topics.items[seek->request.topics.count++];
    plan->name = name;
    plan->partitions.items = offset_commit_request_partition_array(&call->arena, partitions.count);
    ARRAY_EACH(index, &partitions) {
        int64_t before = committed[*index];
        if (seek->is_shift && before < 0) continue;
        struct offset_commit_request_partition *commit =
            &plan->partitions.items[plan->partitions.count++];
        commit->partition_index = *index;
        if (!find_target(seek, topic->partitions[*index], before, &commit->committed_offset)) {
            return false;
        }
        reply_append(seek->changes,
                     REPLY_OBJECT({"topic", reply_text(name)}, {"partition", json_integer(*index)},
                                  {"before", reply_if_known(before)},
                                  {"after", json_integer(commit->committed_offset)}));
    }
    return true;
}

static int compare_names(const void *a, const void *b) {
    return bytes_compare(*(const struct bytes *)a, *(const struct bytes *)b);
}

static bool plan_topics(struct seek *seek, struct input_texts names) {
    struct admin_call *call = seek->call;
    if (names.count == 0) {
        names.items = ARENA_ARRAY(&call->arena, struct bytes, seek->committed.count);
        ARRAY_EACH(topic, &seek->committed) names.items[names.count++] = topic->name;
    }
    qsort(names.items, names.count, sizeof *names.items, compare_names);
    seek->request.topics.items = offset_commit_request_topic_array(&call->arena, names.count);
    for (size_t i = 0; i < names.count; i++) {
        if (i > 0 && bytes_equal(names.items[i], names.items[i - 1])) continue;
        if (!plan_topic(seek, names.items[i])) return false;
    }
    return json_array_size(seek->changes) > 0 ||
           admin_fail(call, FAULT_INVALID, seek->is_shift ? "shift" : "topics",
                      "group %s has no offsets to %s", QUOTED(call->name),
                      seek->is_shift ? "shift there" : "move: name the topics");
}

static bool commit(struct seek *seek) {
    struct admin_call *call = seek->call;
    struct offset_commit_response response;
    if (!relay_to_coordinator(call, RELAY_GROUP, API_OFFSET_COMMIT, 9, &seek->request, &response)) {
        return false;
    }
    ARRAY_EACH(topic, &response.topics) {
        ARRAY_EACH(answer, &topic->partitions) {
            if (!relay_check(call, NULL, answer->error_code, (struct bytes){0})) return false;
        }
    }
    admin_audit(call, ACL_GROUP, call->name,
                arena_format(&call->arena, "moved %zu offsets", json_array_size(seek->changes)));
    return true;
}

bool admin_seek_group(struct admin_call *call) {
    struct input *body = &call->body;
    struct seek seek = {.call = call};
    input_one_of(body, (const char *[]){"to", "offset", "timestamp_ms", "shift", NULL});
    seek.position = position_read(body, "to", (struct position){0});
    seek.is_shift = input_value(body, "shift") != NULL;
    seek.shift = input_integer(body, "shift", -INT64_MAX, INT64_MAX, 0);
    seek.partitions = input_numbers(body, "partitions");
    struct input_texts names = input_texts(body, "topics");
    AUTO(roster) roster = {0};
    if (!admin_check_input(call) || !roster_read(call, call->name, &roster)) return false;
    const struct roster_group *group =
        names.count > 0 ? roster_find(call, &roster) : roster_require(call, &roster);
    if (group != NULL && roster_check_idle(call, group)) seek.committed = group->lag;
    if (call->failure.fault != FAULT_NONE) return false;

    offset_commit_request_init(&seek.request);
    seek.request.group_id = call->name;
    seek.changes = json_array();
    admin_reply(
        call, REPLY_OBJECT({"dry_run", json_boolean(call->is_dry_run)}, {"changes", seek.changes}));
    return plan_topics(&seek, names) && (call->is_dry_run || commit(&seek));
}
