/* Gives the broker a bucket that is slow and fails, evicts at once and caches next to nothing. The
 * other clients must see no difference, and deleted topics must leave no object. */
#include "blob/object.h"
#include "partition/partition.h"
#include "partition/topics.h"
#include "sim/bucket.h"
#include "sim/workload/actor.h"

enum { OBJECT_WAIT_MS = 30000 };

void tiering_choose_settings(struct world *world) {
    struct broker_settings *settings = &world->settings;
    struct prng *prng = &world->prng;
    settings->bucket_url = world->bucket->url;
    settings->bucket_upload_interval_ms = 40 << prng_between(prng, 0, 3);
    settings->bucket_cache_bytes = 4 * KIB << prng_between(prng, 0, 8);
    settings->bucket_sweep_grace_ms = SIM_BUCKET_LATE_MS_MAX * prng_between(prng, 2, 4);
    settings->bucket_restore_point_interval_ms =
        prng_chance(prng, 25) ? -1 : 100 << prng_between(prng, 0, 3);
    settings->topic_defaults.is_remote_storage_enabled = true;
    if (prng_chance(prng, 70)) {
        settings->topic_defaults.local_retention_bytes = 0;
    } else {
        settings->topic_defaults.local_retention_ms = prng_between(prng, 0, 50);
    }
}

static void disturb(struct actor *actor) {
    struct world *world = actor->world;
    struct sim_bucket_faults *faults = &world->bucket->faults;
    int64_t delay_ms_max = actor_between(actor, 0, 2) * 4;
    while (world->phase == PHASE_FAULTS && !world_has_failed(world)) {
        *faults = (struct sim_bucket_faults){.delay_ms_max = delay_ms_max};
        int64_t kind = actor_between(actor, 0, 11);
        if (kind <= 2) faults->failure_percent = (int)actor_between(actor, 5, 50);
        if (kind == 3) faults->refusal = actor_chance(actor, 70) ? ERR_UNAVAILABLE : ERR_DENIED;
        if (kind == 4) faults->is_stalled = true;
        if (kind == 5) faults->stalls_puts = true;
        if (kind == 6) faults->get_delay_ms = actor_between(actor, 10, 200);
        world->has_had_bucket_faults |= kind <= 3;
        world_trace(world, "the bucket has fault %" PRId64, kind);
        actor_sleep(actor, actor_between(actor, 10, 150));
    }
    /* The delay ends too: through a tiny cache, a reader might never catch up with the writers. */
    *faults = (struct sim_bucket_faults){0};
}

static void start(struct world *world) {
    if (!world->plan.has_bucket) return;
    world->bucket = sim_bucket_new(world->sim, prng_next(&world->prng));
    world->bucket->page_keys_max = (size_t)1 << prng_between(&world->prng, 1, 6);
    tiering_choose_settings(world);
    if (world->plan.faults & FAULT_BUCKET) actor_start(world, "bucket", disturb, NULL);
}

/* Restore points upload the groups' offsets. */
static bool holds_offsets(struct world *world, const char *key) {
    if (world->machines->access == ACCESS_NONE ||
        world->settings.bucket_restore_point_interval_ms < 0) {
        return false;
    }
    const struct services *services = broker_services(world->machines->broker);
    AUTO(topic) *topic = topics_find(services->topics, bytes_of(TOPIC_CONSUMER_OFFSETS));
    uint64_t blob_id = 0;
    uint64_t generation = 0;
    if (topic == NULL || !object_parse_key(services->cluster_id, key, &blob_id, &generation)) {
        return false;
    }
    for (int32_t index = 0; index < topic->partition_count; index++) {
        AUTO(view) view = partition_view(topic->partitions[index]);
        for (size_t i = 0; i < view_extent_count(&view); i++) {
            if (view_extent(&view, i)->blob->id == blob_id) return true;
        }
    }
    return false;
}

static const struct sim_object *find_leftover(struct world *world) {
    const struct sim_object *object = NULL;
    for (size_t i = 0; (object = sim_bucket_object(world->bucket, "blobs/", i)) != NULL; i++) {
        if (!holds_offsets(world, object->key)) break;
    }
    return object;
}

/* It runs after the topics have been deleted. */
static void conclude(struct actor *actor) {
    struct world *world = actor->world;
    struct sim_bucket *bucket = world->bucket;
    if (bucket == NULL) return;
    world->outcome.tallies.bucket_reads = bucket->request_counts[BUCKET_GET];
    world->outcome.tallies.bucket_failures = bucket->failure_count;
    int64_t end_ms = world_now_ms(world) + OBJECT_WAIT_MS;
    for (const struct sim_object *object;
         (object = find_leftover(world)) != NULL && !world_has_failed(world);) {
        EXPECT(world, world_now_ms(world) < end_ms, "%s outlives its topic", object->key);
        actor_sleep(actor, 100);
    }
}

const struct feature tiering_feature = {.start = start, .conclude = conclude};
