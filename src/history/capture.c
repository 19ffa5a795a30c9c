#include "history/capture.h"

#include "partition/snapshot.h"

#include <stdlib.h>

static void add_topic(struct partition_list *list, const struct topic *topic) {
    for (int32_t i = 0; topic != NULL && i < topic->partition_count; i++) {
        *ARRAY_PUSH(list) = topic->partitions[i];
    }
}

/* Empties the list. Within the catalog's turn no partition is dropped. */
static bool copy_listed(struct capture *capture, struct reach *reach, struct partition_list *list,
                        struct error *err) {
    enum copy_mode mode = capture->reach != NULL ? COPY_AND_FREEZE : COPY_ONLY;
    bool is_copied = reach->functions->copy(reach, *list, mode, &capture->logs, err);
    ARRAY_DEINIT(list);
    return is_copied;
}

static bool copy_topics(struct capture *capture, struct reach *reach, struct error *err) {
    AUTO(topic_list) topics = topics_list(capture->topics);
    AUTO(topic) *offsets = topics_find(capture->topics, BYTES_LITERAL(TOPIC_CONSUMER_OFFSETS));
    struct partition_list list = {0};
    add_topic(&list, offsets);
    if (!copy_listed(capture, reach, &list, err)) return false;
    ARRAY_EACH(topic, &topics) {
        if (!(*topic)->is_internal) add_topic(&list, *topic);
    }
    return copy_listed(capture, reach, &list, err);
}

static int compare_ids(const void *left, const void *right) {
    uint64_t a = ((const struct log_state *)left)->id;
    uint64_t b = ((const struct log_state *)right)->id;
    return (a > b) - (a < b);
}

static bool copy_all(struct capture *capture, struct error *err) {
    if (!catalog_load(topics_catalog(capture->topics), &capture->arena, &capture->catalog, err)) {
        return false;
    }
    struct local_reach local = local_reach_of(capture->host.clock, NULL, capture->txns);
    struct reach *reach = capture->reach ?: &local.reach;
    uint64_t hold = 0;
    if (!reach->functions->hold_txns(reach, &hold, err)) return false;
    capture->wall_ms = clock_wall_ms(capture->host.clock);
    struct error unused;
    bool is_copied = copy_topics(capture, reach, err);
    if (!reach->functions->resume_txns(reach, hold, is_copied ? err : &unused) || !is_copied) {
        return false;
    }
    AUTO(snapshot_list) snapshots = topics_list_snapshots(capture->topics);
    struct partition_list list = {0};
    ARRAY_EACH(snapshot, &snapshots) {
        ARRAY_EACH(saved, &(*snapshot)->topics) add_topic(&list, saved->topic);
    }
    return copy_listed(capture, reach, &list, err);
}

static void run(struct task *task) {
    struct capture *capture = CONTAINER_OF(task, struct capture, step);
    struct error err;
    capture->outcome = copy_all(capture, &err) ? (struct error){0} : err;
    catalog_end_turn(topics_catalog(capture->topics));
    if (capture->logs.count > 1) {
        qsort(capture->logs.items, capture->logs.count, sizeof(struct log_state), compare_ids);
    }
    store_sync(capture->store, capture->done);
}

void capture_begin(struct capture *capture) {
    capture->step = (struct task){run, TASK_ON_WORKER, .is_urgent = true};
    catalog_take_turn(topics_catalog(capture->topics), &capture->turn, &capture->step);
}

void capture_deinit(struct capture *capture) {
    drafts_cleanup(&capture->logs);
    arena_deinit(&capture->arena);
    capture->catalog = (struct catalog_content){0};
}
