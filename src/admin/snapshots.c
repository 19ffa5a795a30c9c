#include "admin/snapshots.h"

#include "admin/handlers.h"
#include "admin/paging.h"
#include "partition/footprint.h"

enum { NAMED_COUNT_MAX = 5 };

static bool sees_topic(const struct admin_call *call, const struct snapshot_topic *saved) {
    return admin_may(call, ACL_DESCRIBE, ACL_TOPIC, bytes_of(saved->topic->name));
}

bool admin_sees_snapshot(const struct admin_call *call, const struct snapshot *snapshot) {
    ARRAY_EACH(saved, &snapshot->topics) {
        if (sees_topic(call, saved)) return true;
    }
    return !snapshot_kind_is_undo(snapshot->kind) &&
           admin_may(call, ACL_ALTER, ACL_CLUSTER, ACL_CLUSTER_NAME);
}

static bool is_offered(const struct admin_call *call, const struct snapshot *snapshot,
                       struct bytes topic) {
    if (bytes_is_null(topic)) return admin_sees_snapshot(call, snapshot);
    const struct snapshot_topic *saved = snapshot_find_topic(snapshot, topic);
    return saved != NULL && sees_topic(call, saved);
}

/* The names that a refusal offers in place of the one that was asked for. */
struct offer {
    struct nearest_name nearest;
    struct writer names;
    size_t count;
};

static void add_to_offer(struct offer *offer, const char *name) {
    nearest_name_offer(&offer->nearest, name);
    if (offer->count++ >= NAMED_COUNT_MAX) return;
    writer_format(&offer->names, "%s%s", offer->count > 1 ? ", " : "", name);
}

static void refuse_with_offer(struct admin_call *call, const char *field, const char *cause,
                              struct offer *offer) {
    if (offer->count == 0) writer_format(&offer->names, "none");
    if (offer->count > NAMED_COUNT_MAX) {
        writer_format(&offer->names, " and %zu more", offer->count - NAMED_COUNT_MAX);
    }
    admin_note_failure(call, FAULT_NOT_FOUND, field, "%s. Available: %.*s", cause,
                       (int)offer->names.size, (const char *)offer->names.data);
    admin_suggest(call, &offer->nearest);
    writer_deinit(&offer->names);
}

struct snapshot *admin_find_snapshot(struct admin_call *call, const char *field, struct bytes name,
                                     struct bytes topic) {
    AUTO(snapshot) *found = topics_find_snapshot(call->services->topics, name);
    if (found != NULL && is_offered(call, found, topic)) return TAKE(found);
    AUTO(snapshot_list) all = topics_list_snapshots(call->services->topics);
    struct offer offer = {{name}};
    for (size_t i = all.count; i-- > 0;) {
        if (is_offered(call, all.items[i], topic)) add_to_offer(&offer, all.items[i]->name);
    }
    const char *cause =
        found != NULL && admin_sees_snapshot(call, found)
            ? arena_format(&call->arena, "snapshot %s does not hold topic %s", found->name,
                           QUOTED(topic))
            : arena_format(&call->arena, "snapshot %s does not exist", QUOTED(name));
    refuse_with_offer(call, field, cause, &offer);
    return NULL;
}

static const struct topic *deleted_topic(const struct admin_call *call,
                                         const struct snapshot *snapshot) {
    bool is_shown = snapshot->kind == SNAPSHOT_BEFORE_DELETE && admin_sees_snapshot(call, snapshot);
    return is_shown ? snapshot->topics.items[0].topic : NULL;
}

bool admin_check_deleted(struct admin_call *call) {
    AUTO(snapshot_list) all = topics_list_snapshots(call->services->topics);
    ARRAY_EACH(snapshot, &all) {
        const struct topic *topic = deleted_topic(call, *snapshot);
        if (topic != NULL && bytes_equal(bytes_of(topic->name), call->name)) return true;
    }
    struct offer offer = {{call->name}};
    for (size_t i = all.count; i-- > 0;) {
        const struct topic *topic = deleted_topic(call, all.items[i]);
        if (topic != NULL) add_to_offer(&offer, topic->name);
    }
    refuse_with_offer(call, NULL,
                      arena_format(&call->arena, "no deleted topic %s is kept", QUOTED(call->name)),
                      &offer);
    return false;
}

static json_t *expiry_json(const struct snapshot *snapshot) {
    return reply_if_known(snapshot->expires_wall_ms == INT64_MAX ? -1 : snapshot->expires_wall_ms);
}

json_t *admin_snapshot_json(const struct admin_call *call, const struct snapshot *snapshot,
                            struct snapshot_usage usage) {
    bool is_undo = snapshot_kind_is_undo(snapshot->kind);
    const char *kind = snapshot_kind_name(snapshot->kind);
    size_t topic_count = 0;
    ARRAY_EACH(saved, &snapshot->topics) topic_count += sees_topic(call, saved);
    return REPLY_OBJECT(
        {"name", reply_string(snapshot->name)}, {"kind", reply_string(is_undo ? "undo" : kind)},
        {"reason", reply_string(is_undo ? kind : NULL)},
        {"created_ms", json_integer(snapshot->created_wall_ms)},
        {"expires_ms", expiry_json(snapshot)}, {"topic_count", reply_size(topic_count)},
        {"size_bytes", reply_size(usage.size_bytes)},
        {"exclusive_bytes", reply_size(usage.exclusive_bytes)});
}

struct snapshot_usage admin_measure_snapshot(const struct admin_call *call,
                                             struct snapshot *snapshot) {
    struct snapshot_usage usage = {0};
    snapshots_measure(call->services->topics, (struct snapshot_list){&snapshot, 1}, &usage);
    return usage;
}

struct measured {
    const struct snapshot *snapshot;
    struct snapshot_usage usage;
};

static json_t *describe_snapshot_row(struct admin_call *call, const struct paging_row *row) {
    const struct measured *measured = row->item;
    return admin_snapshot_json(call, measured->snapshot, measured->usage);
}

/* One walk of all extents measures any number of snapshots. */
bool admin_list_snapshots(struct admin_call *call) {
    AUTO(paging) paging = paging_read_filtered(call);
    struct bytes topic = input_text(&call->query, "topic");
    if (!admin_check_input(call)) return false;
    AUTO(snapshot_list) all = topics_list_snapshots(call->services->topics);
    struct snapshot_usage *usages = ARENA_ARRAY(&call->arena, struct snapshot_usage, all.count);
    if (all.count > 0) snapshots_measure(call->services->topics, all, usages);
    for (size_t i = 0; i < all.count; i++) {
        const struct snapshot *snapshot = all.items[i];
        if (!is_offered(call, snapshot, topic)) continue;
        struct measured *measured = ARENA_NEW(&call->arena, struct measured);
        *measured = (struct measured){snapshot, usages[i]};
        paging_add(&paging, -snapshot->created_wall_ms, bytes_of(snapshot->name), measured);
    }
    return paging_reply(&paging, describe_snapshot_row);
}

bool admin_get_snapshot(struct admin_call *call) {
    if (!admin_check_input(call)) return false;
    AUTO(snapshot) *snapshot = admin_find_snapshot(call, NULL, call->name, (struct bytes){0});
    return snapshot != NULL &&
           admin_reply(call,
                       admin_snapshot_json(call, snapshot, admin_measure_snapshot(call, snapshot)));
}

static json_t *describe_topic_row(struct admin_call *call, const struct paging_row *row) {
    const struct topic *topic = row->item;
    struct footprint sum = {0};
    footprint_add_topic(&sum, topic);
    return REPLY_OBJECT(
        {"name", reply_string(topic->name)}, {"id", reply_string(UUID_TEXT(topic->id))},
        {"partition_count", json_integer(topic->partition_count)},
        {"record_count", reply_size(sum.offset_count)}, {"size_bytes", reply_size(sum.size_bytes)});
}

bool admin_list_snapshot_topics(struct admin_call *call) {
    AUTO(paging) paging = paging_read_filtered(call);
    if (!admin_check_input(call)) return false;
    AUTO(snapshot) *snapshot = admin_find_snapshot(call, NULL, call->name, (struct bytes){0});
    if (snapshot == NULL) return false;
    ARRAY_EACH(saved, &snapshot->topics) {
        if (sees_topic(call, saved)) {
            paging_add(&paging, 0, bytes_of(saved->topic->name), saved->topic);
        }
    }
    return paging_reply(&paging, describe_topic_row);
}

static json_t *describe_deleted_row(struct admin_call *call, const struct paging_row *row) {
    const struct snapshot *snapshot = row->item;
    const struct topic *topic = snapshot->topics.items[0].topic;
    struct footprint sum = {0};
    footprint_add_topic(&sum, topic);
    return REPLY_OBJECT({"name", reply_string(topic->name)},
                        {"snapshot", reply_string(snapshot->name)},
                        {"deleted_ms", json_integer(snapshot->created_wall_ms)},
                        {"expires_ms", expiry_json(snapshot)},
                        {"partition_count", json_integer(topic->partition_count)},
                        {"size_bytes", reply_size(sum.size_bytes)});
}

bool admin_list_deleted_topics(struct admin_call *call) {
    AUTO(paging) paging = paging_read_filtered(call);
    if (!admin_check_input(call)) return false;
    AUTO(snapshot_list) all = topics_list_snapshots(call->services->topics);
    ARRAY_EACH(snapshot, &all) {
        const struct topic *topic = deleted_topic(call, *snapshot);
        if (topic == NULL) continue;
        paging_add(&paging, -(*snapshot)->created_wall_ms, bytes_of(topic->name), *snapshot);
    }
    return paging_reply(&paging, describe_deleted_row);
}
