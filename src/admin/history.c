/* The calls that make and use history. None may show anyone records that its caller could not have
 * copied to them:
 * - A copy under a new name needs Read on the source, and Create and Write on that name.
 * - Records that someone has removed come back only for a caller who may delete from the topic. */
#include "history/history.h"
#include "admin/handlers.h"
#include "admin/removal.h"
#include "admin/snapshots.h"
#include "os/latch.h"
#include "partition/footprint.h"

enum { NAMED_HOLDER_COUNT_MAX = 6 };

static void history_call_cleanup(struct history_call *change) {
    history_call_deinit(change);
}

static bool sees_holder(const struct admin_call *call, const struct history_holder *holder) {
    struct bytes name = bytes_of(holder->name);
    if (!holder->is_snapshot) return admin_may(call, ACL_DESCRIBE, ACL_TOPIC, name);
    AUTO(snapshot) *snapshot = topics_find_snapshot(call->services->topics, name);
    return snapshot != NULL && admin_sees_snapshot(call, snapshot);
}

static bool refuse_for_holders(struct admin_call *call, const struct history_call *change) {
    AUTO(writer) names = {0};
    size_t named_count = 0;
    ARRAY_EACH(holder, &change->holders) {
        if (named_count == NAMED_HOLDER_COUNT_MAX || !sees_holder(call, holder)) continue;
        writer_format(&names, "%s%s %s", named_count++ > 0 ? ", " : ": ",
                      holder->is_snapshot ? "snapshot" : "topic", holder->name);
    }
    if (named_count > 0 && named_count < change->holders.count) {
        writer_format(&names, " and %zu more", change->holders.count - named_count);
    }
    struct bytes text = writer_result(&names);
    return admin_fail(call, FAULT_CONFLICT, "purge", "%s%.*s", change->outcome.text, (int)text.size,
                      (const char *)text.data);
}

/* `detail` is for the audit log. */
static bool submit(struct admin_call *call, struct history_call *change, const char *detail) {
    struct latch latch;
    change->is_dry_run = call->is_dry_run;
    change->done = latch_init(&latch);
    history_submit(call->services->history, change);
    latch_wait(&latch);
    enum error_code code = change->outcome.code;
    if (code == ERR_NONE || change->is_changed) {
        bool has_topic = !bytes_is_null(change->topic_name);
        admin_audit(call, has_topic ? ACL_TOPIC : ACL_CLUSTER,
                    has_topic ? change->topic_name : ACL_CLUSTER_NAME, detail);
    }
    if (code == ERR_NONE) return true;
    if (code == ERR_BUSY && !admin_check_running(call)) return false; /* It did not wait. */
    if (change->holders.count > 0) return refuse_for_holders(call, change);
    return admin_fail_with(call, code == ERR_EXISTS ? "name" : NULL, &change->outcome);
}

static bool reply_snapshot(struct admin_call *call, const struct snapshot *snapshot,
                           struct snapshot_usage usage) {
    return admin_reply(call,
                       REPLY_OBJECT({"dry_run", json_boolean(call->is_dry_run)},
                                    {"snapshot", admin_snapshot_json(call, snapshot, usage)}));
}

bool admin_create_snapshot(struct admin_call *call) {
    struct input *body = &call->body;
    AUTO(history_call) change = {HISTORY_SNAPSHOT};
    change.name = input_text(body, input_required(body, "name"));
    change.lifetime_ms = input_integer(body, "expire_after_ms", 1, INT64_MAX / 2, 0);
    struct input_texts names = input_texts(body, "topics");
    if (!admin_check_input(call)) return false;
    ARRAY_EACH(name, &names) {
        if (!admin_require(call, ACL_DESCRIBE, ACL_TOPIC, *name)) return false;
        AUTO(topic) *topic = admin_find_topic(call, "topics", *name);
        if (topic == NULL) return false;
    }
    change.topic_names.items = names.items;
    change.topic_names.count = names.count;
    if (!submit(call, &change, arena_format(&call->arena, "snapshot %s", QUOTED(change.name)))) {
        return false;
    }
    struct footprint sum = {0}; /* As yet, its topics hold all that it does. */
    ARRAY_EACH(saved, &change.snapshot->topics) footprint_add_topic(&sum, saved->topic);
    return reply_snapshot(call, change.snapshot, (struct snapshot_usage){sum.size_bytes});
}

bool admin_delete_snapshot(struct admin_call *call) {
    if (!admin_check_input(call)) return false;
    AUTO(snapshot) *snapshot = admin_find_snapshot(call, NULL, call->name, (struct bytes){0});
    if (snapshot == NULL) return false;
    struct snapshot_usage usage = admin_measure_snapshot(call, snapshot);
    AUTO(history_call) change = {HISTORY_DROP_SNAPSHOT, .name = call->name};
    return submit(call, &change, arena_format(&call->arena, "snapshot %s", snapshot->name)) &&
           reply_snapshot(call, snapshot, usage);
}

static struct history_point read_point(struct input *body) {
    struct history_point point = {.snapshot_name = input_text(body, "snapshot")};
    point.wall_ms = input_integer(body, "at_ms", 0, INT64_MAX, -1);
    if (point.wall_ms >= 0) point.kind = POINT_TIME;
    if (!bytes_is_null(point.snapshot_name)) point.kind = POINT_SNAPSHOT;
    return point;
}

static const char *describe_point(struct admin_call *call, const struct history_point *point) {
    struct arena *arena = &call->arena;
    switch (point->kind) {
    case POINT_SNAPSHOT: return arena_format(arena, "snapshot %s", QUOTED(point->snapshot_name));
    case POINT_TIME: return arena_format(arena, "time %" PRId64, point->wall_ms);
    case POINT_OFFSET:
        return arena_format(arena, "offset %" PRId64 " of partition %d", point->offset,
                            point->partition);
    case POINT_NOW: break;
    }
    return "the present";
}

/* Adds what both a removal and a new topic report. Takes `reply`. */
static bool reply_change(struct admin_call *call, const struct history_call *change,
                         json_t *reply) {
    json_t *groups = json_array();
    ARRAY_EACH(group, &change->groups) {
        if (admin_may(call, ACL_DESCRIBE, ACL_GROUP, *group)) {
            reply_append(groups, reply_text(*group));
        }
    }
    json_t *warnings = json_array();
    ARRAY_EACH(warning, &change->warnings) reply_append(warnings, reply_string(*warning));
    reply_set(reply, "at_ms",
              reply_if_known(change->point.kind == POINT_TIME ? change->point.wall_ms : -1));
    reply_set(reply, "groups", groups);
    reply_set(reply, "warnings", warnings);
    return admin_reply(call, reply);
}

static bool reply_new_topic(struct admin_call *call, const struct history_call *change) {
    return reply_change(
        call, change,
        REPLY_OBJECT({"dry_run", json_boolean(call->is_dry_run)},
                     {"name", reply_string(change->topic->name)},
                     {"partition_count", json_integer(change->topic->partition_count)},
                     {"size_bytes", reply_size(change->size_bytes)}));
}

static bool reply_removal(struct admin_call *call, const struct history_call *change) {
    json_t *removal = removal_reply_new(call);
    ARRAY_EACH(range, &change->removed) {
        removal_reply_add(removal, range->partition, range->offsets, range->size_bytes);
    }
    ARRAY_EACH(split, &change->splits) {
        reply_append(json_object_get(removal, "split_transactions"),
                     REPLY_OBJECT({"partition", json_integer(split->partition)},
                                  {"producer_id", json_integer(split->producer_id)},
                                  {"first_offset", json_integer(split->first_offset)}));
    }
    reply_set(removal, "restored_bytes", reply_size(change->restored_bytes));
    if (!change->purges) removal_reply_set_undo(removal, call, change->snapshot);
    return reply_change(call, change, removal);
}

static bool require_creation(struct admin_call *call, struct bytes name) {
    bool may_create = admin_may(call, ACL_CREATE, ACL_CLUSTER, ACL_CLUSTER_NAME) ||
                      admin_require(call, ACL_CREATE, ACL_TOPIC, name);
    return may_create &&
           (bytes_equal(name, call->name) || admin_require(call, ACL_WRITE, ACL_TOPIC, name));
}

static bool check_source(struct admin_call *call, const struct history_point *point) {
    if (point->kind != POINT_SNAPSHOT) {
        call->topic = admin_find_topic(call, NULL, call->name);
        return call->topic != NULL;
    }
    AUTO(snapshot) *snapshot =
        admin_find_snapshot(call, "snapshot", point->snapshot_name, call->name);
    if (snapshot == NULL) return false;
    AUTO(topic) *live = topics_find(call->services->topics, call->name);
    bool is_of_live =
        live != NULL && uuid_equal(live->id, snapshot_find_topic(snapshot, call->name)->topic->id);
    return (is_of_live && !snapshot_kind_is_undo(snapshot->kind)) ||
           admin_require(call, ACL_DELETE, ACL_TOPIC, call->name);
}

bool admin_fork_topic(struct admin_call *call) {
    struct input *body = &call->body;
    AUTO(history_call) change = {HISTORY_FORK, .topic_name = call->name};
    change.name = input_text(body, input_required(body, "name"));
    input_at_most_one(body, (const char *[]){"snapshot", "at_ms", NULL});
    change.point = read_point(body);
    if (!admin_check_input(call) || !require_creation(call, change.name) ||
        !check_source(call, &change.point)) {
        return false;
    }
    const char *detail = arena_format(&call->arena, "to %s, from %s", QUOTED(change.name),
                                      describe_point(call, &change.point));
    return submit(call, &change, detail) && reply_new_topic(call, &change);
}

bool admin_undelete_topic(struct admin_call *call) {
    AUTO(history_call) change = {HISTORY_UNDELETE, .topic_name = call->name};
    change.name = input_text(&call->body, "name");
    struct bytes name = bytes_is_null(change.name) ? call->name : change.name;
    return admin_check_input(call) && require_creation(call, name) &&
           (bytes_equal(name, call->name) ||
            admin_require(call, ACL_READ, ACL_TOPIC, call->name)) &&
           admin_check_deleted(call) &&
           submit(call, &change, arena_format(&call->arena, "as %s", QUOTED(name))) &&
           reply_new_topic(call, &change);
}

static bool check_restoration(struct admin_call *call, const struct history_call *change) {
    AUTO(snapshot) *snapshot =
        admin_find_snapshot(call, "snapshot", change->point.snapshot_name, call->name);
    if (snapshot == NULL || !admin_require(call, ACL_WRITE, ACL_TOPIC, call->name)) return false;
    if (!change->restores_groups) return true;
    ARRAY_EACH(saved, &snapshot_find_topic(snapshot, call->name)->offsets) {
        if (rights_require(&call->rights, ACL_READ, ACL_GROUP, saved->group_id)) continue;
        bool is_seen = admin_may(call, ACL_DESCRIBE, ACL_GROUP, saved->group_id);
        return admin_fail(call, FAULT_DENIED, "groups",
                          "restoring offsets needs an ACL that allows read on group %s",
                          is_seen ? QUOTED(saved->group_id) : "ids that the caller cannot see");
    }
    return true;
}

bool admin_rewind_topic(struct admin_call *call) {
    struct input *body = &call->body;
    AUTO(history_call) change = {HISTORY_REWIND, .topic_name = call->name};
    struct history_point *point = &change.point;
    input_one_of(body, (const char *[]){"snapshot", "at_ms", "offset", NULL});
    input_at_most_one(body, (const char *[]){"snapshot", "at_ms", "partition", NULL});
    *point = read_point(body);
    point->offset = input_integer(body, "offset", 0, INT64_MAX, -1);
    if (point->offset >= 0) {
        point->kind = POINT_OFFSET;
        point->partition =
            (int32_t)input_integer(body, input_required(body, "partition"), 0, INT32_MAX, 0);
    }
    change.restores_groups = input_flag(body, "groups");
    if (change.restores_groups && point->kind != POINT_SNAPSHOT) {
        admin_note_failure(call, FAULT_INVALID, "groups", "groups needs a snapshot");
    }
    return admin_check_input(call) &&
           admin_check_partition(call, "partition", call->topic, point->partition) &&
           (point->kind != POINT_SNAPSHOT || check_restoration(call, &change)) &&
           submit(call, &change,
                  arena_format(&call->arena, "to %s", describe_point(call, point))) &&
           reply_removal(call, &change);
}

bool admin_cut_topic(struct admin_call *call) {
    struct input *body = &call->body;
    AUTO(history_call) change = {HISTORY_CUT, .topic_name = call->name};
    change.partition =
        (int32_t)input_integer(body, input_required(body, "partition"), 0, INT32_MAX, 0);
    int64_t first = input_integer(body, input_required(body, "first_offset"), 0, INT64_MAX, 0);
    int64_t last = input_integer(body, input_required(body, "last_offset"), first, INT64_MAX, 0);
    change.offsets = (struct offset_range){first, last + (last < INT64_MAX)};
    change.purges = input_flag(body, "purge");
    const char *detail =
        arena_format(&call->arena, "offsets %" PRId64 " to %" PRId64 " of partition %d%s", first,
                     last, change.partition, change.purges ? ", purged" : "");
    return admin_check_input(call) &&
           admin_check_partition(call, "partition", call->topic, change.partition) &&
           submit(call, &change, detail) && reply_removal(call, &change);
}

bool admin_delete_topic(struct admin_call *call) {
    AUTO(history_call) change = {HISTORY_DELETE, .topic_name = call->name};
    change.purges = input_flag(&call->query, "purge");
    if (!admin_check_input(call)) return false;
    if (!call->services->settings->can_delete_topics) {
        return admin_fail(call, FAULT_DISABLED, NULL, "delete.topic.enable is false");
    }
    return submit(call, &change, change.purges ? "purged" : NULL) && reply_removal(call, &change);
}
