#include "clean/lookup.h"

#include "clean/key_search.h"
#include "partition/partition.h"
#include "store/stored_log.h"

/* Each look-up is tried in the first, and moves to the second if it would take long. */
enum { LANE_QUICK, LANE_SLOW, LANE_COUNT };

struct lane {
    struct lookups *lookups;
    struct job job;
    struct list waiting;
};

struct lookups {
    struct lookups_options options;
    struct pace_totals totals; /* Not the cleaner's, whose throttle must not hold up an answer. */
    struct task stop_step;
    size_t stopped_count;
    struct task *stopped;

    struct mutex mutex; /* RANK_BLOB. Guards the lanes' lists, and the setting of the flag. */
    atomic_bool is_stopping;
    struct lane lanes[LANE_COUNT];
};

static void finish(struct lookups *lookups, struct lookup *lookup) {
    executor_post(store_host(lookups->options.store).executor, lookup->done);
}

static bool refuse_at_stop(struct error *err) {
    return error_set(err, ERR_STOPPING, "the broker is stopping");
}

static bool enqueue(struct lane *lane, struct lookup *lookup, struct error *err) {
    LOCK_SCOPE(&lane->lookups->mutex);
    if (lane->lookups->is_stopping) return refuse_at_stop(err);
    if (lane->waiting.count == LOOKUP_WAITING_COUNT_MAX) {
        return error_set(err, ERR_LIMIT, "%d look-ups are waiting already",
                         LOOKUP_WAITING_COUNT_MAX);
    }
    list_append(&lane->waiting, &lookup->link);
    job_request(&lane->job);
    return true;
}

static struct lookup *dequeue(struct lane *lane) {
    LOCK_SCOPE(&lane->lookups->mutex);
    struct link *link = list_pop(&lane->waiting);
    return link == NULL ? NULL : CONTAINER_OF(link, struct lookup, link);
}

static bool is_cancelled(void *lookups) {
    return ((struct lookups *)lookups)->is_stopping;
}

static bool is_later(const struct key_match *a, const struct key_match *b) {
    if (a->wall_s != b->wall_s) return a->wall_s > b->wall_s;
    return a->record.timestamp >= b->record.timestamp;
}

static bool search_topic(struct lookups *lookups, struct lookup *lookup, int64_t memory_bytes,
                         struct error *err) {
    struct key_search search = {
        .key = lookup->key,
        .pace = {lookups->options.store, &lookups->totals, is_cancelled, lookups},
        .memory_bytes = memory_bytes,
        .luck = lookup->luck,
    };
    struct key_match latest = {0};
    int32_t holder_count = 0;
    for (int32_t i = 0; i < lookup->topic->partition_count; i++) {
        if (lookup->partition != LOOKUP_ANY_PARTITION && lookup->partition != i) continue;
        if (lookups->is_stopping) return refuse_at_stop(err);
        AUTO(view) view = partition_view(lookup->topic->partitions[i]);
        AUTO(arena) arena = {0};
        search.arena = &arena;
        struct key_match match;
        if (!key_search_run(&search, &view, &match, err)) {
            return error_wrap(err, "%s-%" PRId32, lookup->topic->name, i);
        }
        holder_count += match.is_found;
        if (!match.is_found || (latest.is_found && !is_later(&match, &latest))) continue;
        latest = match;
        lookup->found_partition = i;
        arena_deinit(&lookup->arena);
        lookup->arena = TAKE(arena);
    }
    lookup->is_found = latest.is_found;
    lookup->record = latest.record;
    lookup->holder_count = holder_count;
    return true;
}

static void run_lane(void *context) {
    struct lane *lane = context;
    struct lookups *lookups = lane->lookups;
    struct lane *slow = &lookups->lanes[LANE_SLOW];
    int64_t memory_bytes = lane == slow ? lookups->options.settings->cleaner_memory_bytes : 0;
    for (struct lookup *lookup; (lookup = dequeue(lane)) != NULL;) {
        struct error err;
        if (search_topic(lookups, lookup, memory_bytes, &err)) {
            err = (struct error){0};
        } else if (err.code == ERR_WOULD_BLOCK && lane != slow && enqueue(slow, lookup, &err)) {
            continue;
        }
        lookup->outcome = err;
        finish(lookups, lookup);
    }
}

static bool check_lookup(const struct lookup *lookup, struct error *err) {
    const struct topic *topic = lookup->topic;
    if (!(topic->config.cleanup_policy & CLEANUP_COMPACT)) {
        return error_set(err, ERR_INVALID,
                         "topic %s has no key indexes, since its cleanup.policy lacks compact",
                         topic->name);
    }
    return lookup->partition == LOOKUP_ANY_PARTITION ||
           topic_partition(topic, lookup->partition) != NULL ||
           error_set(err, ERR_INVALID, "topic %s has partitions 0 to %" PRId32 ", and no %" PRId32,
                     topic->name, topic->partition_count - 1, lookup->partition);
}

void lookups_submit(struct lookups *lookups, struct lookup *lookup) {
    lookup->luck = random_u64(store_host(lookups->options.store).random);
    if (!check_lookup(lookup, &lookup->outcome) ||
        !enqueue(&lookups->lanes[LANE_QUICK], lookup, &lookup->outcome)) {
        finish(lookups, lookup);
    }
}

void lookup_deinit(struct lookup *lookup) {
    arena_deinit(&lookup->arena);
}

struct lookups *lookups_new(const struct lookups_options *options) {
    struct lookups *lookups = MEM_NEW(struct lookups);
    struct host host = store_host(options->store);
    lookups->options = *options;
    mutex_init(&lookups->mutex, RANK_BLOB);
    for (struct lane *lane = lookups->lanes; lane < lookups->lanes + LANE_COUNT; lane++) {
        lane->lookups = lookups;
        job_init(&lane->job, &(struct job_options){.executor = host.executor,
                                                   .clock = host.clock,
                                                   .place = TASK_ON_WORKER,
                                                   .run = run_lane,
                                                   .context = lane});
    }
    return lookups;
}

static void continue_stop(struct task *task) {
    struct lookups *lookups = CONTAINER_OF(task, struct lookups, stop_step);
    if (lookups->stopped_count < LANE_COUNT) {
        job_stop(&lookups->lanes[lookups->stopped_count++].job, task);
        return;
    }
    for (size_t i = 0; i < LANE_COUNT; i++) run_lane(&lookups->lanes[i]); /* Refuses the rest. */
    executor_post(store_host(lookups->options.store).executor, lookups->stopped);
}

void lookups_interrupt(struct lookups *lookups) {
    LOCK_SCOPE(&lookups->mutex);
    lookups->is_stopping = true;
}

void lookups_stop(struct lookups *lookups, struct task *stopped) {
    lookups_interrupt(lookups);
    lookups->stopped = stopped;
    lookups->stop_step = task_on(0, continue_stop);
    continue_stop(&lookups->stop_step);
}

void lookups_free(struct lookups *lookups) {
    if (lookups == NULL) return;
    for (size_t i = 0; i < LANE_COUNT; i++) job_deinit(&lookups->lanes[i].job);
    mutex_deinit(&lookups->mutex);
    mem_free(lookups);
}
