/* Consumers that read from anywhere and follow the end, and the audit that reads every log whole.
 */
#include "sim/workload/reading.h"

enum { FETCH_ZSTD_VERSION_MIN = 10, TAIL_POLL_COUNT = 5 };

static bool is_usable(const struct reading *reading) {
    for (size_t i = 0; i < reading->cursor_count; i++) {
        if (reading->cursors[i].partition->topic->life != TOPIC_IS_LIVE) return false;
    }
    return true;
}

static void pick_cursors(struct actor *actor, struct reading *reading) {
    for (int64_t left = actor_between(actor, 1, CURSOR_COUNT_MAX); left > 0; left--) {
        struct known_partition *partition =
            ledger_pick_partition(actor->world->ledger, &actor->prng);
        bool is_new = partition != NULL;
        for (size_t i = 0; i < reading->cursor_count; i++) {
            is_new &= reading->cursors[i].partition != partition;
        }
        if (!is_new) continue;
        int64_t lag = actor_between(actor, 0, actor_chance(actor, 30) ? 300 : 10);
        int64_t offset = MAX(partition->start, partition->end - lag);
        reading->cursors[reading->cursor_count++] = (struct cursor){partition, offset};
    }
}

/* True once every cursor has passed the end as it was at first. So a last stable offset that is
 * stuck, or a session that forgets a partition, is a lack of progress. */
static bool catch_up(struct actor *actor, struct reading *reading, int extra_poll_count) {
    struct world *world = actor->world;
    int loss_count = world->loss_count;
    int64_t targets[CURSOR_COUNT_MAX] = {0};
    for (size_t i = 0; i < reading->cursor_count; i++)
        targets[i] = reading->cursors[i].partition->end;
    while (loss_count == world->loss_count && is_usable(reading) && !world_has_failed(world)) {
        bool is_behind = false;
        for (size_t i = 0; i < reading->cursor_count; i++) {
            struct cursor *cursor = &reading->cursors[i];
            cursor->offset = MAX(cursor->offset, cursor->partition->start);
            is_behind |= cursor->offset < targets[i];
        }
        if (!is_behind && extra_poll_count-- <= 0) return true;
        arena_deinit(&actor->arena);
        if (reading_poll(actor, reading)) continue;
        if (actor->is_auditor || !actor_retry(actor)) return false;
    }
    return false;
}

static void search_by_time(struct actor *actor, struct known_partition *partition) {
    int64_t offset = actor_between(actor, 0, partition->end);
    const struct known_record *record = ledger_slot(partition, offset)->record;
    if (record == NULL) return;
    int64_t timestamp = record->timestamp + actor_between(actor, -1, 1);
    reading_list_offset(actor, partition, timestamp, &offset);
}

static void consume(struct actor *actor) {
    int32_t session_id = 0;
    while (actor_next_round(actor)) {
        struct reading reading = {.session_id = session_id};
        reading.isolation = actor_chance(actor, 50) ? READ_COMMITTED : READ_UNCOMMITTED;
        reading.version = actor_version(actor, API_FETCH, FETCH_ZSTD_VERSION_MIN, INT16_MAX);
        reading.wants_session = actor_chance(actor, 60);
        reading.max_wait_ms = (int32_t)actor_between(actor, 5, 60);
        reading.min_bytes = actor_chance(actor, 80) ? 1 : 2000;
        reading.max_bytes = 256 << actor_between(actor, 0, 10);
        pick_cursors(actor, &reading);
        if (reading.cursor_count == 0) continue;
        search_by_time(actor, reading.cursors[0].partition);
        actor->progress_count += catch_up(actor, &reading, TAIL_POLL_COUNT);
        session_id = reading.session_id;
    }
}

/* Asks where the old epoch ends, which is how a real consumer learns of a loss. */
static bool find_surviving_end(struct actor *auditor, struct known_partition *partition) {
    struct offset_for_leader_epoch_request_partition wanted = {partition->index, -1,
                                                               partition->doubted_epoch};
    struct offset_for_leader_epoch_request_topic topic = {partition->topic->name, {&wanted, 1}};
    struct offset_for_leader_epoch_request request = {-1, {&topic, 1}};
    struct offset_for_leader_epoch_response *reply =
        actor_call(auditor, API_OFFSET_FOR_LEADER_EPOCH, 4, &request);
    if (reply == NULL) return false;
    const struct offset_for_leader_epoch_response_partition *answer =
        reply->topics.items->partitions.items;
    if (!actor_accepts(auditor, "OffsetForLeaderEpoch", answer->error_code)) return false;
    world_trace(auditor->world, "epoch %d of %s ends at %" PRId64 ", of %" PRId64 " known",
                wanted.leader_epoch, partition->name, answer->end_offset, partition->end);
    ledger_note_surviving_end(auditor->world->ledger, partition, MAX(answer->end_offset, 0));
    return true;
}

static bool audit_partition(struct actor *auditor, struct known_partition *partition) {
    if (partition->is_end_in_doubt && !find_surviving_end(auditor, partition)) return false;
    int64_t offset = 0;
    if (!reading_list_offset(auditor, partition, LIST_LATEST, &offset)) return false;
    if (!reading_list_offset(auditor, partition, LIST_EARLIEST, &offset)) return false;
    struct reading reading = {
        .isolation = auditor->world->phase == PHASE_FINAL ? READ_COMMITTED : READ_UNCOMMITTED,
        .version = 12,
        .max_wait_ms = 100,
        .min_bytes = 1,
        .max_bytes = MIB,
        .cursors = {{partition, offset}},
        .cursor_count = 1,
    };
    return catch_up(auditor, &reading, 0);
}

static bool audit(struct actor *auditor) {
    struct ledger *ledger = auditor->world->ledger;
    for (size_t i = 0; i < ledger->topics.count; i++) {
        struct known_topic *topic = ledger->topics.items[i];
        for (int32_t j = 0; j < topic->partition_count; j++) {
            struct known_partition *partition = &topic->partitions[j];
            if (topic->life != TOPIC_IS_LIVE || audit_partition(auditor, partition)) continue;
            /* To begin again at each deletion could go on for ever. */
            if (topic->life == TOPIC_IS_LIVE) return false;
        }
    }
    return true;
}

static void start(struct world *world) {
    for (int64_t left = prng_between(&world->prng, 1, 3); left > 0; left--) {
        actor_start(world, "consumer", consume, NULL);
    }
}

const struct feature consumers_feature = {start, audit};
