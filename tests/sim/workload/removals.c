/* DeleteRecords and cuts. They must remove what they name for good, and nothing else. */
#include "partition/topics.h"
#include "sim/workload/ledger.h"
#include "support/cut.h"

struct awaited_cut {
    struct cut cut;
    struct task done;
    struct actor *actor;
    bool is_done;
};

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

static void on_cut(struct task *task) {
    struct awaited_cut *awaited = CONTAINER_OF(task, struct awaited_cut, done);
    awaited->is_done = true;
    actor_wake(awaited->actor);
}

/* No request asks for a cut, so this calls the partition. */
static struct error run_cut(struct actor *actor, const struct known_partition *known,
                            struct offset_range offsets) {
    struct world *world = actor->world;
    AUTO(topic) *topic = topics_find_id(broker_services(world->broker)->topics, known->topic->id);
    struct partition *partition = topic_partition(topic, known->index);
    if (partition == NULL) return (struct error){ERR_NOT_FOUND};
    struct awaited_cut awaited = {{offsets, &awaited.done}, task_on(0, on_cut), actor};
    world->borrow_count++;
    partition_cut(partition, &awaited.cut);
    while (!awaited.is_done) actor_wait(actor);
    world->borrow_count--;
    return awaited.cut.outcome;
}

static void cut(struct actor *actor, struct known_partition *partition) {
    struct world *world = actor->world;
    if (partition->start >= partition->end || world->access != ACCESS_ALL) return;
    int64_t length = actor_between(actor, 1, 40);
    int64_t start = actor_between(actor, partition->start, partition->end - 1);
    if (actor_chance(actor, 20)) start = MAX(partition->start, partition->end - length);
    int64_t end = MIN(partition->end, start + length);
    for (int64_t offset = start; offset < end; offset++)
        ledger_slot(partition, offset)->cut_count++;
    world_trace(world, "%s is cut from %" PRId64 " to %" PRId64, partition->name, start, end);
    struct error outcome = run_cut(actor, partition, (struct offset_range){start, end});
    if (world->sim->has_crashed) return;
    world_trace(world, "the cut has ended: %s", outcome.text);
    bool is_bucket_fault = outcome.code == ERR_UNAVAILABLE || outcome.code == ERR_DENIED;
    bool is_disk_fault = outcome.code == ERR_IO || outcome.code == ERR_NO_SPACE;
    EXPECT(world,
           outcome.code == ERR_NONE || outcome.code == ERR_CONFLICT ||
               (outcome.code == ERR_NOT_FOUND && partition->topic->life != TOPIC_IS_LIVE) ||
               (is_disk_fault && world->has_had_disk_faults) ||
               (is_bucket_fault && world->has_had_bucket_faults),
           "a cut of %s failed: %s", partition->name, outcome.text);
    world->outcome.tallies.cuts += outcome.code == ERR_NONE;
    for (int64_t offset = start; offset < end; offset++) {
        struct slot *slot = ledger_slot(partition, offset);
        if (outcome.code != ERR_NONE) {
            slot->cut_count--;
            EXPECT(world,
                   slot->cut_count > 0 || slot->gone_at == 0 || partition->topic->is_compacted,
                   "a failed cut has removed %" PRId64 " of %s", offset, partition->name);
        } else if (slot->record != NULL) {
            ledger_note_hole(world->ledger, partition, offset);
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
