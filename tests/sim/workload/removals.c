/* DeleteRecords, cuts and rewinds. They must remove what they name for good, and nothing else. */
#include "sim/workload/history.h"

enum { REWOUND_OFFSETS_MAX = 20000 }; /* It is not known where a rewind will end. */

static void trim(struct actor *actor, struct known_partition *partition) {
    int64_t offset = actor_between(actor, partition->start, MAX(partition->start, partition->end));
    struct delete_records_request_partition wanted = {partition->index, offset};
    struct delete_records_request_topic topic = {partition->topic->name, {&wanted, 1}};
    struct delete_records_request request = {{&topic, 1}, 30000};
    partition->start_max = MAX(partition->start_max, offset);
    world_trace(actor->world, "%s is trimmed to %" PRId64, partition->name, offset);
    struct delete_records_response *reply = actor_call(actor, API_DELETE_RECORDS, 2, &request);
    if (reply == NULL) return;
    const struct delete_records_response_partition *answer = reply->topics.items->partitions.items;
    if (!topic_accepts(actor, partition->topic, "DeleteRecords", answer->error_code)) return;
    EXPECT(actor->world, answer->low_watermark >= offset, "%s was not trimmed", partition->name);
    ledger_note_start(actor->world->ledger, partition, answer->low_watermark);
    actor->world->outcome.tallies.trims++;
    actor->progress_count++;
}

static struct history_call choose_call(struct actor *actor, const struct known_partition *known) {
    int64_t length = actor_between(actor, 1, 40);
    int64_t start = actor_between(actor, known->start, known->end - 1);
    bool is_at_end = actor_chance(actor, 35);
    if (is_at_end) start = MAX(known->start, known->end - length);
    if (is_at_end && actor_chance(actor, 50)) {
        return (struct history_call){
            HISTORY_REWIND, .topic_name = known->topic->name,
            .point = {POINT_OFFSET, .partition = known->index, .offset = start},
            .offsets = {start, known->end + REWOUND_OFFSETS_MAX}};
    }
    return (struct history_call){
        HISTORY_CUT, .topic_name = known->topic->name, .partition = known->index,
        .offsets = {start, MIN(known->end, start + length)}, .purges = actor_chance(actor, 20)};
}

static int64_t removed_end(const struct history_call *call) {
    if (call->outcome.code != ERR_NONE && !call->is_changed) return call->offsets.start;
    if (call->verb == HISTORY_CUT) return call->offsets.end;
    return call->removed.count > 0 ? call->removed.items[0].offsets.end : call->offsets.start;
}

static void cut(struct actor *actor, struct known_partition *partition) {
    struct world *world = actor->world;
    if (partition->start >= partition->end || !actor_borrow_broker(actor)) return;
    struct history_call call = choose_call(actor, partition);
    struct offset_range offsets = call.offsets;
    for (int64_t offset = offsets.start; offset < offsets.end; offset++) {
        ledger_slot(partition, offset)->cut_count++;
    }
    world_trace(world, "%s is cut from %" PRId64 " to %" PRId64, partition->name, offsets.start,
                offsets.end);
    /* The start may have moved on, or compaction. Its name is not used again meanwhile. */
    partition->topic->use_count++;
    bool is_sure = history_ask(actor, &call, ERR_INVALID);
    partition->topic->use_count--;
    /* In a cluster, one that fails may have been saved in etcd or the bucket all the same. */
    if (world->plan.is_cluster) is_sure &= call.outcome.code == ERR_NONE;
    int64_t end = is_sure || !world->plan.is_cluster ? removed_end(&call) : offsets.end;
    bool is_done = is_sure && call.outcome.code == ERR_NONE;
    world->outcome.tallies.cuts += is_done && call.verb == HISTORY_CUT;
    world->outcome.tallies.rewinds += is_done && call.verb == HISTORY_REWIND;
    world->outcome.tallies.purges += is_done && call.purges;
    history_call_deinit(&call);
    actor_return_broker(actor);
    for (int64_t offset = offsets.start; offset < offsets.end; offset++) {
        struct slot *slot = ledger_slot(partition, offset);
        if (offset >= end) {
            slot->cut_count--;
            EXPECT(world,
                   slot->cut_count > 0 || slot->gone_at == 0 || partition->topic->is_compacted,
                   "%s has lost %" PRId64 ", which was not cut", partition->name, offset);
        } else if (is_sure && slot->record != NULL) {
            ledger_note_hole(world->ledger, partition, offset);
            if (slot->cut_at == 0) slot->cut_at = world_tick(world);
        }
    }
}

static void remove_records(struct actor *actor) {
    while (actor_next_round(actor)) {
        struct known_partition *partition =
            ledger_pick_partition(actor->world->ledger, &actor->prng);
        if (partition == NULL) continue;
        if (actor_chance(actor, actor->world->phase == PHASE_CALM ? 70 : 30)) {
            trim(actor, partition);
        } else {
            cut(actor, partition);
        }
        actor_sleep(actor, actor_between(actor, 0, 40));
    }
}

static void start(struct world *world) {
    if (prng_chance(&world->prng, 80)) actor_start(world, "remover", remove_records, NULL);
}

const struct feature removals_feature = {start};
