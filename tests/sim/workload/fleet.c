#include "sim/workload/fleet.h"

#include "cluster/cluster.h"
#include "history/history.h"
#include "sim/workload/steering.h"

#include <stdlib.h>

enum { TEND_US = 4000, CHANGE_MS_MAX = 60000, OPEN_BLOB_COUNT_MAX = 8 };

static void enter(struct fleet *fleet, struct member *member, enum life life) {
    static const char *const names[] = {"down",    "starting", "serving", "leaving",
                                        "closing", "stopping", "stopped"};
    world_trace(fleet->world, "machine %td (session %" PRIu32 ") is %s", member - fleet->members,
                member->machine->session, names[life]);
    member->life = life;
    member->life_since_ms = world_now_ms(fleet->world);
}

static struct cluster *cluster_of(const struct member *member) {
    return broker_services(member->machine->broker)->cluster;
}

static void start(struct fleet *fleet, struct member *member) {
    struct world *world = fleet->world;
    struct machine *machine = member->machine;
    const struct sim_link *links = member->links;
    machine->broker = broker_new(&(struct broker_options){
        .host = machine->sim->host,
        .settings = &world->settings,
        .open_files_max = (size_t)prng_between(&world->prng, 2, OPEN_BLOB_COUNT_MAX),
        .bucket = sim_bucket_connect_by(world->bucket, &links[SERVICE_BUCKET]),
        .urgent_bucket = sim_bucket_connect_by(world->bucket, &links[SERVICE_BUCKET]),
        .etcd = sim_etcd_connect(world->etcd, &links[SERVICE_ETCD]),
        .network = sim_network_open(&fleet->network, &links[SERVICE_PEERS],
                                    (int)(member - fleet->members)),
    });
    broker_start(machine->broker, sim_signal_task(&member->signal, 0));
    enter(fleet, member, LIFE_STARTING);
}

static void begin_serving(struct fleet *fleet, struct member *member) {
    struct world *world = fleet->world;
    struct machine *machine = member->machine;
    struct error err;
    if (!broker_check_started(machine->broker, &err)) {
        EXPECT(world, machine->sim->has_crashed, "a broker does not start: %s", err.text);
        enter(fleet, member, LIFE_CLOSING);
        return;
    }
    machine->session = cluster_of(member)->session.number;
    machine->access = ACCESS_ALL;
    world->outcome.tallies.boots++;
    world->is_audit_due = true;
    actors_wake(world);
    enter(fleet, member, LIFE_SERVING);
}

void member_stop(struct fleet *fleet, struct member *member) {
    if (member->life != LIFE_SERVING) return;
    broker_leave(member->machine->broker, sim_signal_task(&member->signal, 0));
    enter(fleet, member, LIFE_LEAVING);
}

static void set_draining(struct task *task) {
    struct member *member = CONTAINER_OF(task, struct member, draining);
    struct error err; /* It may be leaving by now. */
    (void)!cluster_set_draining(cluster_of(member), member->machine->session, member->is_draining,
                                &err);
    member->draining.run = NULL;
    member->machine->borrow_count--;
}

void member_toggle_drain(struct member *member) {
    if (member->life != LIFE_SERVING || member->draining.run != NULL) return;
    member->is_draining = !member->is_draining;
    member->draining = (struct task){set_draining, TASK_ON_WORKER, .is_urgent = true};
    member->machine->borrow_count++;
    executor_post(member->machine->sim->host.executor, &member->draining);
}

static uint64_t read_counter(const struct machine *machine, const char *line_start) {
    AUTO(writer) page = {0};
    broker_write_metrics(machine->broker, &page);
    writer_u8(&page, 0);
    return strtoull(strstr((const char *)page.data, line_start) + strlen(line_start), NULL, 10);
}

static void close_connections(struct fleet *fleet, struct member *member) {
    struct machine *machine = member->machine;
    machine->access = ACCESS_NONE;
    fleet->world->outcome.cluster.joined_extents +=
        read_counter(machine, "\nvarve_cluster_joined_segments_total ");
    history_interrupt(broker_services(machine->broker)->history);
    connections_close_to(fleet->world, machine);
    enter(fleet, member, LIFE_CLOSING);
}

static void reboot(struct fleet *fleet, struct member *member) {
    struct world *world = fleet->world;
    struct machine *machine = member->machine;
    struct sim_host *sim = machine->sim;
    const struct error *cause = &sim->halt_cause;
    if (cause->code != ERR_NONE) {
        world_trace(world, "it halted: %s", cause->text);
        world->outcome.tallies.halts++;
        bool is_excused = cause->code == ERR_CONFLICT || cause->code == ERR_UNAVAILABLE;
        EXPECT(world, is_excused, "a broker halted: %s", cause->text);
    }
    broker_free(TAKE(machine->broker));
    sim_host_reboot(sim, prng_chance(&world->prng, 50) ? SIM_POWER_CUT : SIM_PROCESS_KILL);
    if (TAKE(member->loses_disk)) {
        sim_volume_free(sim->disk.volume);
        sim->disk.volume = sim_volume_new();
    }
    enter(fleet, member, LIFE_DOWN);
    machine->session = 0;
    member->is_draining = false;
}

static void tend(struct fleet *fleet, struct member *member) {
    struct world *world = fleet->world;
    struct machine *machine = member->machine;
    bool has_signal = member->signal.has_run;
    switch (member->life) {
    case LIFE_DOWN:
        if (world_now_ms(world) >= member->down_until_ms) start(fleet, member);
        return;
    case LIFE_STARTING:
        if (has_signal) begin_serving(fleet, member);
        break;
    case LIFE_SERVING:
        if (machine->sim->has_crashed) member_stop(fleet, member);
        return;
    case LIFE_LEAVING:
        if (has_signal) close_connections(fleet, member);
        break;
    case LIFE_CLOSING:
        if (machine->connection_count > 0 || machine->borrow_count > 0) break;
        broker_stop(machine->broker, sim_signal_task(&member->signal, 0));
        enter(fleet, member, LIFE_STOPPING);
        break;
    case LIFE_STOPPING:
        if (has_signal) enter(fleet, member, LIFE_STOPPED);
        break;
    case LIFE_STOPPED:
        if (machine->sim->executor.busy_worker_count == 0) reboot(fleet, member);
        break;
    }
    if (world_now_ms(world) - member->life_since_ms < CHANGE_MS_MAX) return;
    if (machine->sim->has_crashed)
        test_fail("a crashed broker hangs in life %d, with %d connections and %d borrowers",
                  member->life, machine->connection_count, machine->borrow_count);
    world_fail(world, "a broker hangs in life %d", member->life);
    sim_host_crash(machine->sim);
    member->life_since_ms = world_now_ms(world);
}

static bool is_paused(const struct fleet *fleet, const struct member *member) {
    return world_now_ms(fleet->world) < member->paused_until_ms;
}

/* Gives each executor a turn. If none has a task, time goes on to the first timer. */
static void step(struct fleet *fleet, int64_t deadline_us) {
    struct world *world = fleet->world;
    struct sim_executor *clients = &world->sim->executor;
    int64_t began_us = clients->now_us;
    sim_executor_step(clients, began_us);
    for (size_t i = 0; i < world->machine_count; i++) {
        struct member *member = &fleet->members[i];
        if (is_paused(fleet, member)) continue;
        struct sim_executor *executor = &member->machine->sim->executor;
        executor->now_us = clients->now_us - member->clock_lag_us;
        sim_executor_step(executor, executor->now_us);
        clients->now_us = executor->now_us + member->clock_lag_us;
        int64_t due_us = sim_executor_first_due_us(executor);
        if (due_us != INT64_MAX) deadline_us = MIN(deadline_us, due_us + member->clock_lag_us);
    }
    if (clients->now_us == began_us)
        clients->now_us = MAX(began_us, MIN(deadline_us, sim_executor_first_due_us(clients)));
    for (size_t i = 0; i < world->machine_count; i++) {
        struct member *member = &fleet->members[i];
        if (!member->is_clock_paused || !is_paused(fleet, member)) continue;
        member->clock_lag_us = clients->now_us - member->machine->sim->executor.now_us;
    }
}

void fleet_run_for(struct fleet *fleet, int64_t duration_ms) {
    struct world *world = fleet->world;
    const int64_t *now_us = &world->sim->executor.now_us;
    for (int64_t end_us = *now_us + duration_ms * 1000; *now_us < end_us;) {
        for (int64_t due_us = *now_us + TEND_US; *now_us < due_us;) step(fleet, due_us);
        sim_etcd_tick(world->etcd);
        for (size_t i = 0; i < world->machine_count; i++) {
            struct member *member = &fleet->members[i];
            int64_t wall_ms = clock_wall_ms(member->machine->sim->host.clock);
            world->wall_ms_max = MAX(world->wall_ms_max, wall_ms + 2 * TEND_US / 1000);
            if (!is_paused(fleet, member)) tend(fleet, member);
        }
    }
}

void fleet_init(struct fleet *fleet, struct world *world) {
    struct prng *prng = &world->prng;
    *fleet = (struct fleet){world, {.prng = {prng_next(prng)}}};
    world->etcd = sim_etcd_new(world->sim, prng_next(prng));
    world->etcd->store.lease_s_min = 1;
    world->bucket = sim_bucket_new(world->sim, prng_next(prng));
    world->bucket->page_keys_max = (size_t)1 << prng_between(prng, 3, 8);
    world->bucket->has_several_writers = true;
    world->machine_count = (size_t)prng_between(prng, 2, MACHINE_COUNT_MAX);
    for (size_t i = 0; i < world->machine_count; i++) {
        struct sim_host *sim = sim_host_new(prng_next(prng), (int)prng_between(prng, 1, 2));
        sim->executor.worker_count = (int)prng_between(prng, 1, 6);
        world->machines[i] = (struct machine){sim};
        fleet->members[i] = (struct member){&world->machines[i], .links = {{sim}, {sim}, {sim}}};
    }
}

void fleet_deinit(struct fleet *fleet) {
    struct world *world = fleet->world;
    for (size_t i = 0; i < world->machine_count; i++) {
        struct member *member = &fleet->members[i];
        member->down_until_ms = INT64_MAX;
        member->paused_until_ms = 0;
        sim_host_crash(member->machine->sim);
    }
    actors_wake(world);
    for (size_t i = 0; i < world->machine_count; i++) {
        while (fleet->members[i].life != LIFE_DOWN || world->actors.count > 0)
            fleet_run_for(fleet, 10);
    }
    for (size_t i = 0; i < world->machine_count; i++) sim_host_free(world->machines[i].sim);
    sim_etcd_free(world->etcd);
}
