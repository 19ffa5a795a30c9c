/* Directs a run of several brokers. */
#include "cluster/cluster.h"
#include "sim/workload/cluster_faults.h"
#include "sim/workload/phases.h"
#include "sim/workload/writing.h"

enum { SLICE_MS = 8, OBJECT_WAIT_MS = 30000 };

struct plan cluster_plan_from_seed(uint64_t seed) {
    struct plan plan = plan_from_seed(seed);
    plan.is_cluster = plan.has_bucket = true;
    plan.durability = DURABILITY_FSYNC;
    plan.episode_count = 12;
    plan.episode_ms_max = 800;
    return plan;
}

/* Once all topics are deleted, no object may still hold their records. */
static void await_sweep(struct actor *actor) {
    struct world *world = actor->world;
    int64_t end_ms = world_now_ms(world) + OBJECT_WAIT_MS;
    const struct sim_object *object = NULL;
    for (size_t i = 0;
         !world_has_failed(world) && (object = sim_bucket_object(world->bucket, "", i)); i++) {
        struct bytes content = object->content;
        if (memmem(content.data, content.size, RECORD_KEY, strlen(RECORD_KEY)) == NULL) continue;
        EXPECT(world, world_now_ms(world) < end_ms, "%s outlives its topic", object->key);
        actor_sleep(actor, 200);
        i = SIZE_MAX;
    }
}

/* Only a client that asks for a coordinator has the cluster make their topics. */
static void find_coordinators(struct actor *actor) {
    for (int8_t kind = 0; kind < 2 && actor_retry(actor);) {
        struct find_coordinator_request request = {BYTES_LITERAL("any"), kind};
        struct find_coordinator_response *reply =
            actor_call(actor, API_FIND_COORDINATOR, 3, &request);
        if (reply != NULL && actor_accepts(actor, "FindCoordinator", reply->error_code)) kind++;
    }
}

/* A violation like any other, since a removed fence may show itself first in this way. */
static void note_rewrite(void *world, const char *key) {
    world_fail(world, "%s was put with other content", key);
}

static void start(struct world *world) {
    struct broker_settings *settings = &world->settings;
    struct prng *prng = &world->prng;
    world->bucket->rewrite.note = note_rewrite;
    world->bucket->rewrite.context = world;
    tiering_choose_settings(world);
    /* An audit begins again at each move, and through less it would never end. */
    settings->bucket_cache_bytes = MAX(settings->bucket_cache_bytes, 256 * KIB);
    settings->etcd.urls = "sim://etcd";
    settings->cluster_lease_ms = 1000;
    settings->cluster_commit_interval_ms = (int32_t)prng_between(prng, 0, 5);
    settings->cluster_join_timeout_ms = -1;
    settings->cluster_compact_interval_ms = 100 << prng_between(prng, 0, 4);
    settings->peer_listener.host = "machine";
    actor_start(world, "finder", find_coordinators, NULL);
}

static const struct feature cluster_feature = {.start = start, .conclude = await_sweep};

static const struct feature *const features[] = {
    &cluster_feature,
    &topics_feature,
    &producers_feature,
    &consumers_feature,
    &removals_feature,
    &commits_feature,
    &classic_groups_feature,
    &transactions_feature,
    &consumer_groups_feature,
    &history_feature,
    NULL,
};

static void run_episode(struct cluster_faults *faults) {
    struct world *world = faults->fleet->world;
    int64_t end_ms =
        world_now_ms(world) + prng_between(&world->prng, 1, world->plan.episode_ms_max);
    while (world_now_ms(world) < end_ms && !world_has_failed(world)) {
        cluster_faults_heal(faults, world_now_ms(world));
        fleet_run_for(faults->fleet, SLICE_MS);
    }
    cluster_faults_strike(faults);
}

static void run_phase(struct fleet *fleet, enum phase phase) {
    struct world *world = fleet->world;
    for (phase_begin(world, phase); phase_goes_on(world);) {
        for (size_t i = 0; i < world->machine_count; i++) {
            if (fleet->members[i].is_draining) member_toggle_drain(&fleet->members[i]);
        }
        fleet_run_for(fleet, SLICE_MS);
    }
}

static void lose_every_machine(struct fleet *fleet) {
    struct world *world = fleet->world;
    world_trace(world, "every machine is lost");
    for (size_t i = 0; i < world->machine_count; i++) {
        if (fleet->members[i].life == LIFE_DOWN) continue;
        sim_host_crash(world->machines[i].sim);
        fleet->members[i].loses_disk = true;
    }
}

static void finish(struct cluster_faults *faults) {
    struct fleet *fleet = faults->fleet;
    struct world *world = fleet->world;
    cluster_faults_heal(faults, INT64_MAX);
    run_phase(fleet, PHASE_CALM);
    run_phase(fleet, PHASE_ENDING);
    world->is_audit_due = true;
    run_phase(fleet, PHASE_FINAL);
    /* A broker of a cluster copies its settings when it starts. */
    world->settings.snapshot_undo_ms = world->settings.snapshot_interval_ms = 0;
    lose_every_machine(fleet);
    world->is_audit_due = true;
    run_phase(fleet, PHASE_FINAL);
    for (size_t i = COUNT_OF(features) - 1; i-- > 0 && !world_has_failed(world);) {
        if (features[i]->conclude == NULL) continue;
        actor_start(world, "last-client", features[i]->conclude, NULL);
        run_phase(fleet, PHASE_FINAL);
    }
}

struct outcome cluster_simulation_run(const struct plan *plan) {
    struct world world;
    struct fleet fleet;
    struct cluster_faults faults;
    world_init(&world, plan);
    fleet_init(&fleet, &world);
    cluster_faults_init(&faults, &fleet);
    if (plan->has_no_fence) world.etcd->phantom_prefix = KEY_OPEN;
    features_start(&world, features);

    for (int i = 0; i < plan->episode_count && !world_has_failed(&world); i++) run_episode(&faults);
    if (!world_has_failed(&world)) finish(&faults);

    world.phase = PHASE_OVER;
    struct cluster_tallies *tallies = &world.outcome.cluster;
    tallies->lost_etcd_replies = world.etcd->lost_reply_count;
    tallies->late_etcd_writes = world.etcd->late_txn_count;
    tallies->overtaken_watches = world.etcd->overtaken_watch_count;
    tallies->lost_peer_replies = fleet.network.lost_reply_count;
    world.outcome.tallies.bucket_reads = world.bucket->request_counts[BUCKET_GET];
    world.outcome.tallies.bucket_failures = world.bucket->failure_count;
    cluster_faults_heal(&faults, INT64_MAX);
    fleet_deinit(&fleet);
    ledger_free(world.ledger);
    world_deinit(&world); /* The bucket's late puts land here, and may still be a violation. */
    return world.outcome;
}
