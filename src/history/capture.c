#include "history/capture.h"

#include "history/wait.h"
#include "partition/partition.h"
#include "partition/snapshot.h"
#include "txn/coordinator.h"

#include <stdlib.h>

/* Within the catalog's turn no partition is dropped. */
static void copy_topic(struct capture *capture, const struct topic *topic) {
    for (int32_t i = 0; topic != NULL && i < topic->partition_count; i++) {
        struct error err;
        CHECK(partition_copy(topic->partitions[i], ARRAY_PUSH(&capture->logs), &err));
    }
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
    AUTO(snapshot_list) snapshots = topics_list_snapshots(capture->topics);
    AUTO(topic_list) topics = topics_list(capture->topics);
    AUTO(topic) *offsets = topics_find(capture->topics, BYTES_LITERAL(TOPIC_CONSUMER_OFFSETS));
    if (!wait_for_txns(capture->txns, capture->host.clock, err)) return false;
    capture->wall_ms = clock_wall_ms(capture->host.clock);
    copy_topic(capture, offsets);
    ARRAY_EACH(topic, &topics) {
        if (!(*topic)->is_internal) copy_topic(capture, *topic);
    }
    txns_resume(capture->txns);
    ARRAY_EACH(snapshot, &snapshots) {
        ARRAY_EACH(saved, &(*snapshot)->topics) copy_topic(capture, saved->topic);
    }
    return true;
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
    ARRAY_EACH(state, &capture->logs) log_state_deinit(state);
    ARRAY_DEINIT(&capture->logs);
    arena_deinit(&capture->arena);
    capture->catalog = (struct catalog_content){0};
}
