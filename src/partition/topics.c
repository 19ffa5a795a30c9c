/* Changes run in rounds, one at a time, on workers. A round takes all that are queued, decides each
 * against the outcome of those before it, creates the logs, waits for one sync of the store, makes
 * one commit to the catalog, and publishes. */
#include "partition/topics.h"

#include "base/metrics.h"
#include "base/mutex.h"
#include "partition/partition.h"
#include "partition/topic_following.h"
#include "partition/topic_recovery.h"
#include "partition/topic_rules.h"

#include <stdlib.h>

/* Owns its references. */
struct step {
    struct topic_step topic;
    struct snapshot *added, *removed;
    bool has_lent_logs; /* Those that it adds are the caller's until it succeeds. */
};

struct round {
    struct list requests; /* Of struct topic_changes. */
    ARRAY(struct topic_change *) decided;
    ARRAY(struct step) steps;
    bool has_new_logs;
    bool has_asked_keeper;
};

struct topics {
    struct topics_options options;
    struct list watchers;
    _Atomic(struct topics_keeper *) keeper;

    /* For the round that runs. */
    struct task task;
    struct catalog *catalog;
    struct budget_claim turn;
    struct topic_table planned; /* `published`, and the round's steps. */
    struct snapshot_table planned_snapshots;
    struct round round;
    bool has_warned_of_replicas;

    struct mutex mutex; /* RANK_TOPICS. Guards the fields below. */
    struct topic_table published;
    struct snapshot_table published_snapshots;
    struct list queue;
    bool is_busy; /* `task` is posted, or waits for the store. */
    struct task *stopped;
};

static void begin_round(struct task *task);

static struct task *next_task(struct topics *topics, void (*run)(struct task *task)) {
    topics->task = task_on(TASK_ON_WORKER, run);
    topics->task.is_urgent = true;
    return &topics->task;
}

static void wake_locked(struct topics *topics) {
    if (topics->is_busy) return;
    topics->is_busy = true;
    executor_post(topics->options.host->executor, next_task(topics, begin_round));
}

static int32_t count_of(const struct topic *topic) {
    return topic == NULL ? 0 : topic->partition_count;
}

static void step_deinit(struct step *step) {
    topic_step_deinit(&step->topic);
    snapshot_unref(TAKE(step->added));
    snapshot_unref(TAKE(step->removed));
}

static bool is_deletion(const struct step *step) {
    return step->topic.before != NULL && step->topic.after == NULL;
}

static bool changes_topic(const struct step *step) {
    return step->topic.before != NULL || step->topic.after != NULL;
}

static void add_partitions(struct topics *topics, const struct topic_change *change,
                           const struct topic_step *step) {
    topic_init_partitions(step->after, step->before, step->after->partition_count);
    for (int32_t i = count_of(step->before); i < step->after->partition_count; i++) {
        if (change->partitions != NULL) {
            step->after->partitions[i] = partition_ref(change->partitions[i]);
        } else {
            step->after->partitions[i] = partition_create(topics->options.store);
            topics->round.has_new_logs = true;
        }
    }
}

static void add_step(struct topics *topics, struct step step) {
    if (changes_topic(&step)) {
        topic_table_replace(&topics->planned, step.topic.before, step.topic.after);
    }
    if (step.removed != NULL) snapshot_table_remove(&topics->planned_snapshots, step.removed);
    if (step.added != NULL) {
        snapshot_table_prepare(&topics->planned_snapshots, step.added);
        snapshot_table_add(&topics->planned_snapshots, step.added);
    }
    *ARRAY_PUSH(&topics->round.steps) = step;
}

static void decide_snapshot(struct topics *topics, struct topic_change *change) {
    struct snapshot *snapshot = change->snapshot;
    const struct snapshot *named =
        snapshot_table_find(&topics->planned_snapshots, bytes_of(snapshot->name));
    if (change->kind == TOPIC_ADD_SNAPSHOT && named == NULL) {
        add_step(topics, (struct step){.added = snapshot_ref(snapshot), .has_lent_logs = true});
    } else if (change->kind == TOPIC_DROP_SNAPSHOT && named == snapshot) {
        add_step(topics, (struct step){.removed = snapshot_ref(snapshot)});
    } else {
        bool is_taken = change->kind == TOPIC_ADD_SNAPSHOT;
        change->error = is_taken ? KAFKA_DUPLICATE_RESOURCE : KAFKA_RESOURCE_NOT_FOUND;
        change->message = is_taken ? "a snapshot has that name" : "the snapshot has been deleted";
    }
}

static struct snapshot *take_undo(struct topics *topics, struct topic_change *change,
                                  const struct topic *before) {
    struct topics_keeper *keeper = topics->keeper;
    bool is_wanted = change->kind == TOPIC_DELETE ? !change->skips_undo : change->discards_data;
    if (keeper == NULL || !is_wanted || before->is_internal) return NULL;
    topics->round.has_asked_keeper = true;
    change->undo = keeper->keep(keeper, before, change->kind);
    if (change->undo == NULL) return NULL;
    topics->round.has_new_logs |= change->kind != TOPIC_DELETE;
    return snapshot_ref(change->undo);
}

static void decide(struct topics *topics, struct topic_changes *changes,
                   struct topic_change *change) {
    struct topic_rules rules = {topics->options.settings, &topics->planned,
                                topics->options.host->random};
    struct topic_step step;
    struct error why;
    *ARRAY_PUSH(&topics->round.decided) = change;
    if (change->kind == TOPIC_ADD_SNAPSHOT || change->kind == TOPIC_DROP_SNAPSHOT) {
        decide_snapshot(topics, change);
        return;
    }
    change->error = topic_rules_decide(&rules, change, &step, &why);
    if (change->error != KAFKA_NONE) {
        change->message = arena_format(&changes->arena, "%s", why.text);
        return;
    }
    change->topic = topic_ref(step.after ?: step.before);
    change->discards_data =
        step.before != NULL && step.after != NULL && topic_discards_more(step.before, step.after);
    if (changes->is_dry_run || step.before == step.after) {
        topic_step_deinit(&step);
        return;
    }
    if (change->replication_factor > 1 && topics->options.cluster == NULL &&
        !topics->has_warned_of_replicas) {
        topics->has_warned_of_replicas = true;
        logger_warn("topic %s asks for %" PRId32 " replicas, but one broker keeps one copy of each "
                    "topic",
                    change->topic->name, change->replication_factor);
    }
    if (step.after != NULL) add_partitions(topics, change, &step);
    add_step(topics, (struct step){.topic = step,
                                   .added = take_undo(topics, change, step.before),
                                   .has_lent_logs = change->partitions != NULL});
}

static struct catalog_write write_of(const struct topic_step *step, struct arena *arena) {
    if (step->after == NULL) return (struct catalog_write){CATALOG_REMOVE, {step->before->name}};
    const struct topic *topic = step->after;
    uint64_t *log_ids = ARENA_ARRAY(arena, uint64_t, (size_t)topic->partition_count);
    for (int32_t i = 0; i < topic->partition_count; i++) {
        log_ids[i] = partition_log_id(topic->partitions[i]);
    }
    return (struct catalog_write){
        step->before == NULL ? CATALOG_ADD : CATALOG_REPLACE,
        {topic->name, topic->id, topic->entries, log_ids, topic->partition_count}};
}

static struct catalog_write write_of_snapshot(const struct step *step, struct arena *arena) {
    const struct snapshot *snapshot = step->added ?: step->removed;
    struct catalog_record record = {SNAPSHOT_RECORD_KIND, bytes_of(snapshot->name)};
    if (step->added == NULL) return (struct catalog_write){CATALOG_DROP_RECORD, .record = record};
    AUTO(writer) value = {0};
    snapshot_encode(snapshot, &value);
    record.value = arena_copy(arena, writer_result(&value));
    return (struct catalog_write){CATALOG_PUT_RECORD, .record = record};
}

static void list_new_logs(const struct topic *topic, const struct topic *kept,
                          struct partition_list *out) {
    for (int32_t i = count_of(kept); i < count_of(topic); i++) {
        *ARRAY_PUSH(out) = topic->partitions[i];
    }
}

static bool place_new_logs(struct topics *topics, struct error *err) {
    struct topics_cluster *cluster = topics->options.cluster;
    if (cluster == NULL) return true;
    struct partition_list fresh = {0};
    ARRAY_EACH(step, &topics->round.steps) {
        list_new_logs(step->topic.after, step->topic.before, &fresh);
        if (step->added == NULL || is_deletion(step)) continue;
        ARRAY_EACH(saved, &step->added->topics) list_new_logs(saved->topic, NULL, &fresh);
    }
    bool is_placed = fresh.count == 0 || cluster->place(cluster, fresh.items, fresh.count, err);
    ARRAY_DEINIT(&fresh);
    return is_placed;
}

static bool commit_steps(struct topics *topics, struct error *err) {
    AUTO(arena) arena = {0};
    struct catalog_write *writes =
        ARENA_ARRAY(&arena, struct catalog_write, 2 * topics->round.steps.count);
    size_t count = 0;
    /* A deletion, or a shorter retention, is the way out of a full disk. A new topic is not. */
    bool may_make_room = false;
    ARRAY_EACH(step, &topics->round.steps) {
        if (changes_topic(step)) writes[count++] = write_of(&step->topic, &arena);
        if (step->added != NULL || step->removed != NULL) {
            writes[count++] = write_of_snapshot(step, &arena);
        }
        may_make_room |= step->topic.before != NULL || step->removed != NULL;
    }
    if (count == 0 || catalog_commit(topics->catalog, writes, count, err)) return true;
    if (err->code != ERR_NO_SPACE || !may_make_room) return false;
    store_give_up_reserve(topics->options.store);
    return catalog_commit(topics->catalog, writes, count, err);
}

/* Drops the logs that `topic` has and `kept` lacks. */
static void drop_logs(const struct topic *topic, const struct topic *kept) {
    for (int32_t i = count_of(kept); i < count_of(topic); i++) partition_drop(topic->partitions[i]);
}

static void log_step(const struct topic_step *step) {
    const struct topic *after = step->after;
    if (after == NULL) {
        logger_info("deleted topic %s", step->before->name);
    } else if (step->before == NULL) {
        logger_info("created topic %s, id %s, partitions %" PRId32, after->name,
                    UUID_TEXT(after->id), after->partition_count);
    } else if (after->partition_count > step->before->partition_count) {
        logger_info("grew topic %s to %" PRId32 " partitions", after->name, after->partition_count);
    } else {
        logger_info("changed the config of topic %s", after->name);
    }
}

/* So the snapshot has every record that the topic ever acknowledged. */
static void hand_over_logs(struct topic *saved) {
    for (int32_t i = 0; i < saved->partition_count; i++) {
        AUTO(partition) *closed = saved->partitions[i];
        saved->partitions[i] = partition_hand_over(closed);
    }
}

static void publish_topic(struct topics *topics, const struct step *step) {
    struct topic *before = step->topic.before;
    struct topic *after = step->topic.after;
    {
        LOCK_SCOPE(&topics->mutex);
        topic_table_replace(&topics->published, before, after);
    }
    if (is_deletion(step) && step->added != NULL) {
        hand_over_logs(step->added->topics.items[0].topic);
    } else {
        drop_logs(before, after);
    }
    log_step(&step->topic);
    LIST_EACH(link, &topics->watchers) {
        struct topics_watcher *watcher = CONTAINER_OF(link, struct topics_watcher, link);
        watcher->changed(watcher, before, after);
    }
}

static void publish_step(struct topics *topics, const struct step *step) {
    if (changes_topic(step)) publish_topic(topics, step);
    {
        LOCK_SCOPE(&topics->mutex);
        if (step->added != NULL) snapshot_table_add(&topics->published_snapshots, step->added);
        if (step->removed != NULL) {
            snapshot_table_remove(&topics->published_snapshots, step->removed);
        }
    }
    if (step->added != NULL) logger_info("took snapshot %s", step->added->name);
    if (step->removed != NULL) {
        snapshot_drop_logs(step->removed);
        logger_info("deleted snapshot %s", step->removed->name);
    }
}

static void undo_step(struct topics *topics, const struct step *step) {
    if (changes_topic(step)) {
        topic_table_replace(&topics->planned, step->topic.after, step->topic.before);
    }
    if (step->added != NULL) snapshot_table_remove(&topics->planned_snapshots, step->added);
    if (step->removed != NULL) snapshot_table_add(&topics->planned_snapshots, step->removed);
    if (step->has_lent_logs || is_deletion(step)) return;
    drop_logs(step->topic.after, step->topic.before);
    if (step->added != NULL) snapshot_drop_logs(step->added);
}

/* Refusals fail too, since they may rest on a step that now never happened. */
static void undo_round(struct topics *topics, const struct error *cause) {
    logger_error("cannot change topics: %s", cause->text);
    for (size_t i = topics->round.steps.count; i-- > 0;) {
        undo_step(topics, &topics->round.steps.items[i]);
    }
    ARRAY_EACH(change, &topics->round.decided) {
        topic_unref(TAKE((*change)->topic));
        snapshot_unref(TAKE((*change)->undo));
        (*change)->error = KAFKA_STORAGE_ERROR;
        (*change)->storage_failure = cause->code;
        (*change)->message = catalog_failure_message(cause);
    }
}

static void end_round(struct task *task) {
    struct topics *topics = CONTAINER_OF(task, struct topics, task);
    struct executor *executor = topics->options.host->executor;
    struct error err;
    if (place_new_logs(topics, &err) && commit_steps(topics, &err)) {
        ARRAY_EACH(step, &topics->round.steps) publish_step(topics, step);
    } else {
        undo_round(topics, &err);
    }
    catalog_end_turn(topics->catalog);
    struct round round = TAKE(topics->round);
    struct topics_keeper *keeper = topics->keeper;
    if (round.has_asked_keeper) keeper->settle(keeper);
    ARRAY_EACH(step, &round.steps) step_deinit(step);
    ARRAY_DEINIT(&round.steps);
    ARRAY_DEINIT(&round.decided);
    struct list tasks = {0};
    while (round.requests.count > 0) {
        struct link *link = list_pop(&round.requests);
        list_append(&tasks, &CONTAINER_OF(link, struct topic_changes, link)->done->link);
    }
    executor_post_all(executor, &tasks);
    executor_post(executor, next_task(topics, begin_round));
}

static void await_turn(struct task *task) {
    struct topics *topics = CONTAINER_OF(task, struct topics, task);
    catalog_take_turn(topics->catalog, &topics->turn, next_task(topics, end_round));
}

static void finish_stop(struct topics *topics, struct task *stopped) {
    struct topic_table published;
    struct snapshot_table snapshots;
    {
        LOCK_SCOPE(&topics->mutex);
        published = TAKE(topics->published);
        snapshots = TAKE(topics->published_snapshots);
    }
    snapshot_table_deinit(&snapshots);
    snapshot_table_deinit(&topics->planned_snapshots);
    topic_table_deinit(&published);
    topic_table_deinit(&topics->planned);
    executor_post(topics->options.host->executor, stopped);
}

static void begin_round(struct task *task) {
    struct topics *topics = CONTAINER_OF(task, struct topics, task);
    struct task *stopped = NULL;
    {
        LOCK_SCOPE(&topics->mutex);
        stopped = topics->stopped;
        topics->is_busy = topics->queue.count > 0 || stopped != NULL;
        if (!topics->is_busy) return;
        topics->round.requests = TAKE(topics->queue);
    }
    if (topics->round.requests.count == 0) {
        finish_stop(topics, stopped);
        return;
    }
    LIST_EACH(link, &topics->round.requests) {
        struct topic_changes *changes = CONTAINER_OF(link, struct topic_changes, link);
        ARRAY_EACH(change, changes) {
            if (change->error == KAFKA_NONE) decide(topics, changes, change);
        }
    }
    if (topics->round.has_new_logs) {
        store_sync(topics->options.store, next_task(topics, await_turn));
    } else {
        await_turn(task);
    }
}

bool topics_follow(struct topics *topics, const struct catalog_write *writes, size_t count,
                   struct error *err) {
    struct followed_steps followed = {0};
    bool is_read = topic_following_read(&topics->options, &topics->planned,
                                        &topics->planned_snapshots, writes, count, &followed, err);
    ARRAY_EACH(each, &followed) {
        struct step step = {each->topic, each->added, each->removed};
        if (is_read) publish_step(topics, &step);
        step_deinit(&step);
    }
    ARRAY_DEINIT(&followed);
    return is_read;
}

void topics_change(struct topics *topics, struct topic_changes *changes) {
    mutex_check_none_held();
    if (topics->catalog->is_followed) {
        topics->options.cluster->forward(topics->options.cluster, changes);
        return;
    }
    LOCK_SCOPE(&topics->mutex);
    if (topics->stopped == NULL) {
        list_append(&topics->queue, &changes->link);
        wake_locked(topics);
        return;
    }
    ARRAY_EACH(change, changes) {
        if (change->error != KAFKA_NONE) continue;
        change->error = KAFKA_NOT_CONTROLLER;
        change->message = "the broker is stopping";
    }
    executor_post(topics->options.host->executor, changes->done);
}

void topic_changes_deinit(struct topic_changes *changes) {
    ARRAY_EACH(change, changes) {
        topic_unref(TAKE(change->topic));
        snapshot_unref(TAKE(change->undo));
    }
    arena_deinit(&changes->arena);
}

void topics_watch(struct topics *topics, struct topics_watcher *watcher) {
    list_append(&topics->watchers, &watcher->link);
}

void topics_set_keeper(struct topics *topics, struct topics_keeper *keeper) {
    topics->keeper = keeper;
}

bool topics_open(const struct topics_options *options, struct topics **out, struct error *err) {
    struct topics *topics = MEM_NEW(struct topics);
    topics->options = *options;
    mutex_init(&topics->mutex, RANK_TOPICS);
    if (!topic_recovery_run(options, &topics->planned, &topics->planned_snapshots, &topics->catalog,
                            err)) {
        topics_close(topics);
        return false;
    }
    AUTO(topic_list) all = topic_table_list(&topics->planned);
    ARRAY_EACH(topic, &all) topic_table_replace(&topics->published, NULL, *topic);
    AUTO(snapshot_list) snapshots = snapshot_table_list(&topics->planned_snapshots);
    ARRAY_EACH(each, &snapshots) snapshot_table_add(&topics->published_snapshots, *each);
    *out = topics;
    return true;
}

void topics_stop(struct topics *topics, struct task *stopped) {
    LOCK_SCOPE(&topics->mutex);
    topics->stopped = stopped;
    wake_locked(topics);
}

void topics_close(struct topics *topics) {
    if (topics == NULL) return;
    topic_table_deinit(&topics->published);
    topic_table_deinit(&topics->planned);
    snapshot_table_deinit(&topics->published_snapshots);
    snapshot_table_deinit(&topics->planned_snapshots);
    if (topics->options.cluster == NULL) catalog_close(topics->catalog);
    mutex_deinit(&topics->mutex);
    mem_free(topics);
}

struct catalog *topics_catalog(struct topics *topics) {
    return topics->catalog;
}

struct topic *topics_find(struct topics *topics, struct bytes name) {
    LOCK_SCOPE(&topics->mutex);
    struct topic *topic = topic_table_find(&topics->published, name);
    return topic == NULL ? NULL : topic_ref(topic);
}

struct topic *topics_find_id(struct topics *topics, struct uuid id) {
    LOCK_SCOPE(&topics->mutex);
    struct topic *topic = topic_table_find_id(&topics->published, id);
    return topic == NULL ? NULL : topic_ref(topic);
}

static int compare_names(const void *a, const void *b) {
    return strcmp((*(struct topic *const *)a)->name, (*(struct topic *const *)b)->name);
}

struct topic_list topics_list(struct topics *topics) {
    struct topic_list list;
    {
        LOCK_SCOPE(&topics->mutex);
        list = topic_table_list(&topics->published);
    }
    if (list.count > 1) qsort(list.items, list.count, sizeof *list.items, compare_names);
    return list;
}

struct snapshot *topics_find_snapshot(struct topics *topics, struct bytes name) {
    LOCK_SCOPE(&topics->mutex);
    struct snapshot *snapshot = snapshot_table_find(&topics->published_snapshots, name);
    return snapshot == NULL ? NULL : snapshot_ref(snapshot);
}

struct snapshot_list topics_list_snapshots(struct topics *topics) {
    struct snapshot_list list;
    {
        LOCK_SCOPE(&topics->mutex);
        list = snapshot_table_list(&topics->published_snapshots);
    }
    snapshot_list_sort(&list);
    return list;
}

void topics_write_metrics(struct topics *topics, struct writer *page) {
    LOCK_SCOPE(&topics->mutex);
    metrics_gauge(page, "varve_topics", "Topics, with the internal ones.",
                  (double)topic_table_count(&topics->published));
    metrics_gauge(page, "varve_topic_partitions", "Partitions that count towards max.partitions.",
                  (double)topics->published.partition_count);
}
