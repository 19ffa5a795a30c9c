#include "group/coordinator.h"

#include "base/logger.h"
#include "base/metrics.h"
#include "group/shard_driver.h"

struct groups {
    struct driver_context context;
    struct topics *topics;
    struct topic_directory directory;
    struct topics_watcher watcher;
    struct shard_driver **drivers; /* With `context.topic`, fixed once `is_ready` is set. */
    atomic_bool is_ready;

    struct topic_change creation;
    struct topic_changes creations;
    struct task created;

    struct mutex mutex;  /* RANK_GROUP. Guards the fields below. */
    struct list waiters; /* Of task. */
    bool is_creating;
    struct task *stopped; /* If a stop waits for the creation. */
};

static struct topic_facts facts_of(const struct topic *topic, struct bytes name) {
    return (struct topic_facts){name, topic->id, topic->partition_count};
}

static bool find_topic(struct topic_directory *directory, struct bytes name,
                       struct topic_facts *out) {
    AUTO(topic) *topic =
        topics_find(CONTAINER_OF(directory, struct groups, directory)->topics, name);
    if (topic != NULL) *out = facts_of(topic, name);
    return topic != NULL;
}

static bool find_topic_id(struct topic_directory *directory, struct uuid id, struct arena *arena,
                          struct topic_facts *out) {
    AUTO(topic) *topic =
        topics_find_id(CONTAINER_OF(directory, struct groups, directory)->topics, id);
    if (topic != NULL) *out = facts_of(topic, arena_copy(arena, bytes_of(topic->name)));
    return topic != NULL;
}

static struct topic_facts_list list_topics(struct topic_directory *directory, struct arena *arena) {
    AUTO(topic_list) topics =
        topics_list(CONTAINER_OF(directory, struct groups, directory)->topics);
    struct topic_facts_list out = {.items = ARENA_ARRAY(arena, struct topic_facts, topics.count)};
    ARRAY_EACH(topic, &topics) {
        out.items[out.count++] = facts_of(*topic, arena_copy(arena, bytes_of((*topic)->name)));
    }
    return out;
}

static void note_topic_change(struct topics_watcher *watcher, struct topic *before,
                              struct topic *after) {
    struct driver_context *context = &CONTAINER_OF(watcher, struct groups, watcher)->context;
    if (before != NULL && after != NULL && before->partition_count == after->partition_count) {
        return;
    }
    atomic_fetch_add(&context->topics_version, 1);
    if (after != NULL) return;
    atomic_fetch_add(&context->deletion_count, 1);
    job_request(&context->job);
}

static bool attach_topic(struct groups *groups) {
    struct driver_context *context = &groups->context;
    if (context->topic != NULL) return true;
    context->topic = topics_find(groups->topics, bytes_of(TOPIC_CONSUMER_OFFSETS));
    if (context->topic == NULL) return false;
    int32_t count = context->topic->partition_count;
    groups->drivers = mem_alloc_array((size_t)count, sizeof *groups->drivers);
    for (int32_t i = 0; i < count; i++) groups->drivers[i] = shard_driver_new(context, i);
    return true;
}

/* No shard starts its members' timeouts until all are read, since their heartbeats wait for
 * that. */
static void run_job(void *argument) {
    struct groups *groups = argument;
    if (!attach_topic(groups)) return;
    int32_t count = groups_partition_count(groups);
    for (int32_t i = 0; i < count; i++) shard_driver_load(groups->drivers[i]);
    for (int32_t i = 0; i < count; i++) shard_driver_tend(groups->drivers[i]);
    if (groups_is_ready(groups)) return;
    LOCK_SCOPE(&groups->mutex);
    atomic_store(&groups->is_ready, true);
    executor_post_all(groups->context.host.executor, &groups->waiters);
}

static struct group_config config_of(const struct broker_settings *settings) {
    return (struct group_config){
        .initial_delay_ms = settings->group_initial_rebalance_delay_ms,
        .session_timeout_ms_min = settings->group_min_session_timeout_ms,
        .session_timeout_ms_max = settings->group_max_session_timeout_ms,
        .member_count_max = MIN(settings->group_max_size, GROUP_MEMBER_COUNT_MAX),
        .offset_metadata_bytes_max = settings->offset_metadata_max_bytes,
        .retention_ms = (int64_t)settings->offsets_retention_minutes * 60000,
        .sweep_interval_ms = settings->offsets_retention_check_interval_ms,
        .consumer_session_timeout_ms = settings->consumer_session_timeout_ms,
        .consumer_heartbeat_interval_ms = settings->consumer_heartbeat_interval_ms,
        .consumer_assignment_interval_ms = settings->consumer_assignment_interval_ms,
        .consumer_member_count_max = MIN(settings->consumer_group_max_size, GROUP_MEMBER_COUNT_MAX),
        .group_count_max = (size_t)settings->group_count_max,
        .has_screens = settings->has_authorizer,
    };
}

struct groups *groups_open(const struct groups_options *options) {
    struct groups *groups = MEM_NEW(struct groups);
    struct driver_context *context = &groups->context;
    groups->topics = options->topics;
    groups->directory = (struct topic_directory){find_topic, find_topic_id, list_topics};
    groups->watcher.changed = note_topic_change;
    mutex_init(&groups->mutex, RANK_GROUP);
    context->host = *options->host;
    context->store = options->store;
    context->config = config_of(options->settings);
    context->config.memory = &context->memory;
    context->memory.limit_bytes = options->settings->group_memory_bytes;
    context->directory = &groups->directory;
    job_init(&context->job, &(struct job_options){.executor = context->host.executor,
                                                  .clock = context->host.clock,
                                                  .place = TASK_ON_WORKER,
                                                  .run = run_job,
                                                  .context = groups});
    topics_watch(options->topics, &groups->watcher);
    if (groups_have_topic(groups)) job_request(&context->job);
    return groups;
}

void groups_stop(struct groups *groups, struct task *stopped) {
    mutex_lock(&groups->mutex);
    CHECK(groups->waiters.count == 0);
    bool is_creating = groups->is_creating;
    if (is_creating) groups->stopped = stopped;
    mutex_unlock(&groups->mutex);
    if (!is_creating) job_stop(&groups->context.job, stopped);
}

void groups_free(struct groups *groups) {
    if (groups == NULL) return;
    if (groups->context.topic != NULL) {
        int32_t count = groups_partition_count(groups);
        for (int32_t i = 0; i < count; i++) shard_driver_free(groups->drivers[i]);
        topic_unref(groups->context.topic);
    }
    mem_free(groups->drivers);
    job_deinit(&groups->context.job);
    mutex_deinit(&groups->mutex);
    mem_free(groups);
}

bool groups_is_ready(struct groups *groups) {
    return atomic_load_explicit(&groups->is_ready, memory_order_acquire);
}

bool groups_have_topic(struct groups *groups) {
    AUTO(topic) *topic = topics_find(groups->topics, bytes_of(TOPIC_CONSUMER_OFFSETS));
    return topic != NULL;
}

void groups_prepare(struct groups *groups) {
    job_request(&groups->context.job);
}

static void finish_creation(struct task *task) {
    struct groups *groups = CONTAINER_OF(task, struct groups, created);
    bool has_failed = groups->creation.error != KAFKA_NONE;
    if (has_failed) {
        logger_warn("groups are unavailable, as %s cannot be created: %s", TOPIC_CONSUMER_OFFSETS,
                    groups->creation.message);
    } else {
        job_request(&groups->context.job);
    }
    topic_changes_deinit(&groups->creations);
    mutex_lock(&groups->mutex);
    groups->is_creating = false;
    if (has_failed) executor_post_all(groups->context.host.executor, &groups->waiters);
    struct task *stopped = groups->stopped;
    mutex_unlock(&groups->mutex);
    if (stopped != NULL) job_stop(&groups->context.job, stopped);
}

/* True if the caller must create the topic. */
static bool add_waiter(struct groups *groups, struct task *task) {
    LOCK_SCOPE(&groups->mutex);
    if (groups_is_ready(groups)) {
        executor_post(groups->context.host.executor, task);
        return false;
    }
    list_append(&groups->waiters, &task->link);
    if (groups->is_creating || groups_have_topic(groups)) {
        job_request(&groups->context.job); /* Someone else may have created it. */
        return false;
    }
    groups->is_creating = true;
    return true;
}

void groups_await(struct groups *groups, struct task *task) {
    if (!add_waiter(groups, task)) return;
    groups->created = task_on(TASK_ON_WORKER, finish_creation);
    groups->creation =
        (struct topic_change){.kind = TOPIC_ENSURE, .name = bytes_of(TOPIC_CONSUMER_OFFSETS)};
    groups->creations =
        (struct topic_changes){.items = &groups->creation, .count = 1, .done = &groups->created};
    topics_change(groups->topics, &groups->creations);
}

void groups_stop_waiting(struct groups *groups, struct task *task) {
    LOCK_SCOPE(&groups->mutex);
    LIST_EACH(link, &groups->waiters) {
        if (link != &task->link) continue;
        list_remove(&groups->waiters, link);
        executor_post(groups->context.host.executor, task);
        return;
    }
}

int32_t groups_partition_count(const struct groups *groups) {
    return groups->context.topic->partition_count;
}

int32_t groups_partition_of(const struct groups *groups, struct bytes group_id) {
    return shard_index_of(group_id, groups_partition_count(groups));
}

bool groups_submit(struct groups *groups, int32_t partition, struct group_call *call) {
    return shard_driver_submit(groups->drivers[partition], call);
}

void groups_abandon(struct groups *groups, int32_t partition, struct group_call *call) {
    shard_driver_abandon(groups->drivers[partition], call);
}

bool groups_write_marker(struct groups *groups, int32_t partition, const struct marker *marker) {
    if (!groups_is_ready(groups)) {
        job_request(&groups->context.job);
        return false;
    }
    if (partition < 0 || partition >= groups_partition_count(groups)) return true;
    return shard_driver_write_marker(groups->drivers[partition], marker);
}

void groups_resign(struct groups *groups, int32_t partition) {
    shard_driver_resign(groups->drivers[partition]);
}

struct partition *groups_log(const struct groups *groups, int32_t partition) {
    return topic_partition(groups->context.topic, partition);
}

void groups_copy_offsets(struct groups *groups, struct bytes id, struct group_lags *out) {
    if (!groups_is_ready(groups)) return;
    if (!bytes_is_null(id)) {
        shard_driver_copy_offsets(groups->drivers[groups_partition_of(groups, id)], id, out);
        return;
    }
    int32_t count = groups_partition_count(groups);
    for (int32_t i = 0; i < count; i++) shard_driver_copy_offsets(groups->drivers[i], id, out);
}

bool groups_save_offsets(struct groups *groups, struct snapshot *snapshot) {
    bool is_whole = true;
    int32_t count = groups_partition_count(groups);
    for (int32_t i = 0; i < count; i++) is_whole &= shard_driver_save(groups->drivers[i], snapshot);
    return is_whole;
}

bool groups_save_offsets_in(struct groups *groups, int32_t partition, struct snapshot *snapshot) {
    return shard_driver_save(groups->drivers[partition], snapshot);
}

bool groups_restore_offsets(struct groups *groups, const struct offsets_restore *restore) {
    int32_t index = groups_partition_of(groups, restore->items[0].group_id);
    return shard_driver_restore(groups->drivers[index], restore);
}

void groups_write_metrics(struct groups *groups, struct writer *page) {
    struct shard_stats total = {0};
    int32_t count = groups_is_ready(groups) ? groups_partition_count(groups) : 0;
    int32_t unavailable_count = 0;
    for (int32_t i = 0; i < count; i++) {
        unavailable_count += !shard_driver_add_stats(groups->drivers[i], &total);
    }
    metrics_gauge(page, "varve_groups", "Groups, with or without members.",
                  (double)total.group_count);
    metrics_gauge(page, "varve_group_members", "Members of all groups.",
                  (double)total.member_count);
    metrics_gauge(page, "varve_group_offsets", "Committed offsets that are kept.",
                  (double)total.offset_count);
    metrics_gauge(page, "varve_group_pending_offsets", "Offsets held by open transactions.",
                  (double)total.pending_offset_count);
    metrics_gauge(page, "varve_group_memory_bytes", "What counts towards group.memory.bytes.",
                  (double)groups->context.memory.used_bytes);
    metrics_gauge(page, "varve_group_unavailable_partitions",
                  "Partitions of the offsets topic that cannot be read.", unavailable_count);
    metrics_counter(page, "varve_group_rebalances_total",
                    "New generations of classic groups, and new targets of consumer groups.",
                    (double)total.rebalance_total);
    metrics_counter(page, "varve_group_offset_commits_total", "Offsets committed.",
                    (double)total.commit_total);
    metrics_counter(page, "varve_group_offset_removals_total", "Offsets deleted or expired.",
                    (double)total.removed_offset_total);
    metrics_counter(page, "varve_group_member_timeouts_total", "Members dropped for a timeout.",
                    (double)total.expired_member_total);
}
