/* A disk that the broker fills itself. It must refuse records, go on with commits and deletions,
 * and take records again once a topic is deleted, though nobody gives it more space. */
#include "sim/workload/commits.h"
#include "sim/workload/topics.h"
#include "sim/workload/writing.h"

enum { REFUSAL_COUNT = 20, COMMIT_COUNT = 40, MEASURING_MS = 1100 };

static bool is_refused(struct actor *actor, struct sender *sender) {
    arena_deinit(&actor->arena);
    sender_reset(sender, -1, -1);
    struct shipment *shipment = shipment_new(actor, sender);
    if (shipment == NULL) return true;
    shipment_send(actor, sender, shipment, DELIVER_NOW);
    shipment_receive(actor, shipment);
    topic_accepts(actor, shipment_topic(shipment), "Produce", shipment->batches[0].error);
    return !shipment_is_acknowledged(shipment);
}

static void delete_all_topics(struct actor *actor) {
    ARRAY_EACH(topic, &actor->world->ledger->topics) {
        if ((*topic)->life == TOPIC_IS_LIVE) topics_delete(actor, *topic);
    }
}

static void conclude(struct actor *actor) {
    struct world *world = actor->world;
    struct sim_disk *disk = &world->sim->disk;
    if ((world->plan.faults & FAULT_FULL_DISK) == 0 || actor_chance(actor, 50)) return;
    if (!actor_connect(actor)) return;
    struct known_topic *topic = topics_create_plain(actor);
    if (world->bucket != NULL) { /* Or eviction would make room. */
        world->bucket->faults.refusal = ERR_UNAVAILABLE;
        world->has_had_bucket_faults = true;
    }
    /* The journal and the reserve may have yet to take their space. */
    const struct broker_settings *settings = &world->settings;
    int64_t room_bytes = settings->journal_bytes + 2 * settings->disk_reserve_bytes + MIB;
    disk->faults.capacity_bytes = sim_volume_used_bytes(disk->volume) + (uint64_t)room_bytes;
    world->has_had_disk_faults = true;
    world_trace(world, "the disk's limit is %" PRIu64, disk->faults.capacity_bytes);
    actor_sleep(actor, MEASURING_MS);

    struct sender sender = {.version_min = 3, .version_max = INT16_MAX, .is_bulky = true};
    for (int count = 0; count < REFUSAL_COUNT && actor_retry(actor);) {
        count += is_refused(actor, &sender);
    }
    /* The reserve protects against another program only for as long as it is not spent. And the
     * topics must have enough to give back for it, which retention may have dropped already. */
    actor_sleep(actor, MEASURING_MS);
    bool has_greedy_neighbour =
        sim_disk_file_bytes(disk, "/reserve") > 0 && actor_chance(actor, 70) &&
        sim_disk_file_bytes(disk, "/blobs/") >= (uint64_t)settings->disk_reserve_bytes;
    if (has_greedy_neighbour) disk->faults.capacity_bytes = sim_volume_used_bytes(disk->volume);
    struct committer committer = {bytes_of(actor->name), -1};
    for (int i = 0; i < COMMIT_COUNT && actor_retry(actor); i++) {
        int error = commits_send(actor, &committer, &topic->partitions[0]);
        EXPECT(world, error == KAFKA_NONE, "a commit on a full disk gave %s",
               kafka_error_name(error));
    }
    delete_all_topics(actor);
    if (world_has_failed(world)) return;
    topics_create_plain(actor);
    while (actor_retry(actor) && is_refused(actor, &sender)) continue;
    world->outcome.tallies.full_disks++;
    disk->faults.capacity_bytes = 0;
    if (world->bucket != NULL) world->bucket->faults.refusal = ERR_NONE;
}

const struct feature full_disk_feature = {.conclude = conclude};
