#include "sim/workload/cluster_faults.h"

#include "sim/workload/connection.h"

enum {
    CLOCK_JUMP_MS_MAX = 10 * 60 * 1000,
    LONG_OUTAGE_MS = 5500, /* Then a broker takes its writes for stalled. */
    OUTAGE_SLICE_MS = 50,
};

/* One strike. */
struct blow {
    struct cluster_faults *faults;
    struct world *world;
    struct member *member;
    size_t index; /* Of the member. */
    int64_t end_ms;
};

static bool chance(const struct blow *blow, int percent) {
    return prng_chance(&blow->world->prng, percent);
}

static void kill_broker(const struct blow *blow) {
    if (blow->member->life == LIFE_DOWN) return;
    sim_host_crash(blow->member->machine->sim);
    blow->member->loses_disk = chance(blow, 60);
    blow->member->down_until_ms = blow->end_ms;
    blow->world->outcome.cluster.kills++;
}

static void stop_broker(const struct blow *blow) {
    blow->world->outcome.cluster.stops += blow->member->life == LIFE_SERVING;
    member_stop(blow->faults->fleet, blow->member);
    blow->member->down_until_ms = blow->end_ms;
}

/* It cannot pass its logs on, so the others must find its last writes in its stream. */
static void stop_stalled_broker(const struct blow *blow) {
    struct blow later = *blow;
    later.end_ms += LONG_OUTAGE_MS;
    blow->member->links[SERVICE_BUCKET].is_cut = true;
    blow->faults->cut_until_ms[blow->index][SERVICE_BUCKET] = later.end_ms;
    int64_t stop_ms = world_now_ms(blow->world) + LONG_OUTAGE_MS;
    while (world_now_ms(blow->world) < stop_ms && !world_has_failed(blow->world)) {
        cluster_faults_heal(blow->faults, world_now_ms(blow->world));
        fleet_run_for(blow->faults->fleet, OUTAGE_SLICE_MS);
    }
    stop_broker(&later);
}

static void drain_broker(const struct blow *blow) {
    member_toggle_drain(blow->member);
    blow->world->outcome.cluster.drains += blow->member->is_draining;
}

static void pause_broker(const struct blow *blow) {
    if (blow->member->paused_until_ms > world_now_ms(blow->world)) return;
    blow->member->paused_until_ms = blow->end_ms;
    blow->member->is_clock_paused = chance(blow, 50);
    blow->world->has_clock_jumped |= blow->member->is_clock_paused;
    blow->world->has_lease_misled |= blow->member->is_clock_paused;
    blow->world->outcome.cluster.pauses++;
}

static void cut_links(const struct blow *blow) {
    unsigned chosen = (unsigned)prng_between(&blow->world->prng, 1, (1 << SERVICE_COUNT) - 1);
    for (unsigned service = 0; service < SERVICE_COUNT; service++) {
        if ((chosen >> service & 1) == 0) continue;
        world_trace(blow->world, "its link %u is cut", service);
        blow->member->links[service].is_cut = true;
        blow->faults->cut_until_ms[blow->index][service] = blow->end_ms;
    }
    blow->world->outcome.cluster.cut_links++;
}

static void jump_clock(const struct blow *blow) {
    int64_t jump_ms = prng_between(&blow->world->prng, -CLOCK_JUMP_MS_MAX, CLOCK_JUMP_MS_MAX);
    struct sim_host *sim = blow->member->machine->sim;
    sim->executor.wall_offset_ms = blow->faults->wall_offset_ms + jump_ms;
    blow->world->wall_ms_max = MAX(blow->world->wall_ms_max, clock_wall_ms(sim->host.clock) + 100);
    blow->world->has_clock_jumped = true;
    blow->world->outcome.cluster.clock_jumps++;
}

static void jump_etcd_clock(const struct blow *blow) {
    etcd_store_expire_leases(&blow->world->etcd->store);
    blow->world->has_lease_misled = true;
    blow->world->outcome.cluster.early_expiries++;
}

static struct sim_link_faults choose_link_faults(const struct blow *blow) {
    struct prng *prng = &blow->world->prng;
    return (struct sim_link_faults){1000 << prng_between(prng, 0, 6),
                                    (int)prng_between(prng, 5, 40)};
}

static void upset_etcd(const struct blow *blow) {
    blow->world->etcd->faults = choose_link_faults(blow);
    blow->world->etcd->is_away = chance(blow, 25);
    blow->faults->ill_until_ms[SERVICE_ETCD] = blow->end_ms;
}

static void upset_peers(const struct blow *blow) {
    blow->faults->fleet->network.faults = choose_link_faults(blow);
    blow->faults->ill_until_ms[SERVICE_PEERS] = blow->end_ms;
}

static void upset_bucket(const struct blow *blow) {
    struct sim_link_faults chosen = choose_link_faults(blow);
    blow->world->bucket->faults = (struct sim_bucket_faults){
        .delay_ms_max = chosen.delay_us_max / 1000,
        .failure_percent = chosen.loss_percent,
        .is_stalled = chance(blow, 15),
        .stalls_puts = chance(blow, 15),
    };
    blow->faults->ill_until_ms[SERVICE_BUCKET] = blow->end_ms;
}

static void drop_clients(const struct blow *blow) {
    connections_close_to(blow->world, blow->member->machine);
}

static const struct kind {
    const char *name;
    void (*strike)(const struct blow *blow);
    enum fault fault;
    int weight;
} kinds[] = {
    {"kill", kill_broker, FAULT_PROCESS_KILL, 4},
    {"stop", stop_broker, FAULT_RESTART, 3},
    {"stop when stalled", stop_stalled_broker, FAULT_BUCKET, 1},
    {"drain", drain_broker, FAULT_RESTART, 3},
    {"pause", pause_broker, FAULT_PAUSE, 3},
    {"cut links", cut_links, FAULT_NETWORK, 3},
    {"lossy etcd", upset_etcd, FAULT_NETWORK, 2},
    {"lossy peers", upset_peers, FAULT_NETWORK, 2},
    {"dropped clients", drop_clients, FAULT_NETWORK, 1},
    {"lossy bucket", upset_bucket, FAULT_BUCKET, 2},
    {"clock jump", jump_clock, FAULT_CLOCK_JUMP, 1},
    {"early expiry", jump_etcd_clock, FAULT_CLOCK_JUMP, 1},
};

void cluster_faults_strike(struct cluster_faults *faults) {
    struct world *world = faults->fleet->world;
    struct prng *prng = &world->prng;
    const struct kind *chosen = NULL;
    int total = 0;
    for (const struct kind *kind = kinds; kind < kinds + COUNT_OF(kinds); kind++) {
        if ((world->plan.faults & kind->fault) == 0) continue;
        total += kind->weight;
        if (prng_between(prng, 1, total) <= kind->weight) chosen = kind;
    }
    if (chosen == NULL) return;
    size_t index = prng_index(prng, world->machine_count);
    int64_t lease_ms = world->settings.cluster_lease_ms;
    int64_t duration_ms =
        prng_between(prng, 1, prng_chance(prng, 50) ? 2 * lease_ms : lease_ms / 4);
    world_trace(world, "FAULT: %s, machine %zu, for %" PRId64 " ms", chosen->name, index,
                duration_ms);
    chosen->strike(&(struct blow){faults, world, &faults->fleet->members[index], index,
                                  world_now_ms(world) + duration_ms});
}

void cluster_faults_heal(struct cluster_faults *faults, int64_t until_ms) {
    struct fleet *fleet = faults->fleet;
    struct world *world = fleet->world;
    for (size_t i = 0; i < world->machine_count; i++) {
        for (size_t service = 0; service < SERVICE_COUNT; service++) {
            fleet->members[i].links[service].is_cut &= faults->cut_until_ms[i][service] > until_ms;
        }
    }
    const int64_t *delays_us = faults->delay_us_max;
    if (faults->ill_until_ms[SERVICE_ETCD] <= until_ms) {
        world->etcd->faults = (struct sim_link_faults){delays_us[SERVICE_ETCD]};
        world->etcd->is_away = false;
    }
    if (faults->ill_until_ms[SERVICE_PEERS] <= until_ms)
        fleet->network.faults = (struct sim_link_faults){delays_us[SERVICE_PEERS]};
    if (faults->ill_until_ms[SERVICE_BUCKET] <= until_ms)
        world->bucket->faults = (struct sim_bucket_faults){delays_us[SERVICE_BUCKET] / 1000};
}

void cluster_faults_init(struct cluster_faults *faults, struct fleet *fleet) {
    struct world *world = fleet->world;
    *faults = (struct cluster_faults){fleet, world->sim->executor.wall_offset_ms};
    for (size_t i = 0; i < SERVICE_COUNT; i++)
        faults->delay_us_max[i] = 250 << prng_between(&world->prng, 0, 3);
}
