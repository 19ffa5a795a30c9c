#include "partition/topic_following.h"

#include "partition/topic_recovery.h"

struct following {
    const struct topics_options *options;
    struct topic_table *table;
    struct snapshot_table *snapshots;
    struct followed_steps *steps;
};

static bool follow_topic(struct following *following, const struct catalog_write *write,
                         struct error *err) {
    struct topic *before = topic_table_find(following->table, bytes_of(write->topic.name));
    if ((before == NULL) != (write->kind == CATALOG_ADD)) {
        return error_set(err, ERR_DAMAGED, "the change does not follow from what came before");
    }
    struct topic *after = NULL;
    if (write->kind != CATALOG_REMOVE &&
        !topic_recovery_open(following->options, &write->topic, before, &after, err)) {
        return false;
    }
    ARRAY_PUSH(following->steps)->topic =
        (struct topic_step){before == NULL ? NULL : topic_ref(before), after};
    topic_table_replace(following->table, before, after);
    return true;
}

/* The step that deletes the topic whose logs the snapshot takes over, if there is one. */
static struct followed_step *find_deletion(struct following *following, struct bytes record) {
    AUTO(arena) arena = {0};
    struct stored_snapshot stored;
    struct error err;
    if (!snapshot_decode(record, &arena, &stored, &err) || stored.kind != SNAPSHOT_BEFORE_DELETE) {
        return NULL;
    }
    ARRAY_EACH(step, following->steps) {
        const struct topic *before = step->topic.before;
        if (before != NULL && step->topic.after == NULL &&
            uuid_equal(before->id, stored.topics.items[0].topic.id)) {
            return step;
        }
    }
    return NULL;
}

static bool follow_snapshot(struct following *following, const struct catalog_write *write,
                            struct error *err) {
    const struct catalog_record *record = &write->record;
    struct snapshot *earlier = snapshot_table_find(following->snapshots, record->key);
    if (earlier != NULL) {
        ARRAY_PUSH(following->steps)->removed = snapshot_ref(earlier);
        snapshot_table_remove(following->snapshots, earlier);
    }
    if (write->kind == CATALOG_DROP_RECORD) return true;
    struct followed_step *step = find_deletion(following, record->value);
    struct snapshot *added = NULL;
    if (!snapshot_open(following->options, record->key, record->value,
                       step == NULL ? NULL : step->topic.before, &added, err)) {
        return false;
    }
    (step != NULL ? step : ARRAY_PUSH(following->steps))->added = added;
    snapshot_table_add(following->snapshots, added);
    return true;
}

bool topic_following_read(const struct topics_options *options, struct topic_table *table,
                          struct snapshot_table *snapshots, const struct catalog_write *writes,
                          size_t count, struct followed_steps *out, struct error *err) {
    struct following following = {options, table, snapshots, out};
    for (const struct catalog_write *write = writes; write < writes + count; write++) {
        if (write->kind != CATALOG_PUT_RECORD && write->kind != CATALOG_DROP_RECORD) {
            if (follow_topic(&following, write, err)) continue;
            return error_wrap(err, "topic %s", QUOTED(bytes_of(write->topic.name)));
        }
        if (strcmp(write->record.kind, SNAPSHOT_RECORD_KIND) == 0 &&
            !follow_snapshot(&following, write, err)) {
            return error_wrap(err, "snapshot %s", QUOTED(write->record.key));
        }
    }
    return true;
}
