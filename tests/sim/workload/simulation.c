/* Directs a run of one broker. */
#include "clean/cleaner.h"
#include "history/history.h"
#include "sim/workload/commits.h"
#include "sim/workload/phases.h"

enum {
    STOP_WAIT_MS = 10000,
    LAST_POINT_WAIT_MS = 25000, /* What docs/restore.md allows a stop on top, for a bad bucket. */
    CLOCK_JUMP_MS_MAX = 10 * 60 * 1000,
    OPEN_BLOB_COUNT_MAX = 8,
    /* With the workers' and the databases'. */
    OPEN_FILE_COUNT_MAX = OPEN_BLOB_COUNT_MAX + CLEANER_FILE_COUNT + 16,
};

static const struct feature *const features[] = {
    &tiering_feature,         &topics_feature,  &producers_feature,      &consumers_feature,
    &removals_feature,        &commits_feature, &classic_groups_feature, &transactions_feature,
    &consumer_groups_feature, &history_feature, &full_disk_feature,      NULL,
};

/* The broker's life, and the faults that strike it. This runs outside the executor. */
struct director {
    struct world world;
    uint64_t failure_count; /* The disk's, when this broker was started. */
    struct error start_failure;
    int64_t wall_offset_ms; /* Before any jump. */
};

struct plan plan_from_seed(uint64_t seed) {
    struct prng prng = {~seed};
    struct plan plan = {.seed = seed, .episode_count = 8, .episode_ms_max = 400};
    plan.durability = prng_chance(&prng, 25) ? DURABILITY_OS : DURABILITY_FSYNC;
    for (unsigned fault = 1; fault < FAULT_ALL; fault *= 2) {
        if (prng_chance(&prng, 65)) plan.faults |= fault;
    }
    plan.has_bucket = prng_chance(&prng, 50);
    return plan;
}

static bool strikes(struct world *world, enum fault fault, int percent) {
    return world->phase == PHASE_FAULTS && (world->plan.faults & fault) != 0 &&
           prng_chance(&world->prng, percent);
}

static bool is_interrupted(const struct world *world) {
    return world->sim->has_crashed || world_has_failed(world);
}

/* A journal that finds no space holds a stop up, and then the operator kills the process. */
static void kill_slow_broker(struct world *world) {
    EXPECT(world, world->sim->disk.faults.capacity_bytes != 0, "the broker does not stop");
    sim_host_crash(world->sim);
}

/* Ask this after the first wait, during which the power may be cut. */
static bool may_miss_bucket(const struct world *world) {
    return world->bucket != NULL && (world->has_had_bucket_faults || world->sim->has_crashed);
}

#define AWAIT_STOP(world, condition)                                                               \
    do {                                                                                           \
        if (!SIM_RUN_WITHIN((world)->sim, STOP_WAIT_MS, condition) &&                              \
            !(may_miss_bucket(world) &&                                                            \
              SIM_RUN_WITHIN((world)->sim, LAST_POINT_WAIT_MS, condition)))                        \
            kill_slow_broker(world);                                                               \
        SIM_RUN_UNTIL((world)->sim, condition);                                                    \
    } while (0)

static void stop_broker(struct world *world) {
    world_trace(world, world->sim->has_crashed ? "the broker has crashed" : "the broker stops");
    world->machines->access = ACCESS_NONE;
    struct history *history = broker_services(world->machines->broker)->history;
    if (history != NULL) history_interrupt(history);
    connections_hurry(world);
    sim_host_run_for(world->sim, prng_between(&world->prng, 0, 2));
    connections_close_all(world);
    AWAIT_STOP(world, world->connections.count == 0 && world->machines->borrow_count == 0);
    struct sim_signal stopped;
    broker_stop(world->machines->broker, sim_signal_task(&stopped, 0));
    AWAIT_STOP(world, stopped.has_run);
    broker_free(TAKE(world->machines->broker));
    int open_count = world->sim->disk.open_count_peak;
    EXPECT(world, open_count <= OPEN_FILE_COUNT_MAX, "%d files were open at once", open_count);
}

static bool is_journal_sync(const struct error *failure) {
    return strstr(failure->text, "sync " SIM_DATA_DIR "/journal/") != NULL;
}

static void reboot(struct director *director, enum sim_reboot kind) {
    struct world *world = &director->world;
    struct sim_host *sim = world->sim;
    stop_broker(world);
    if (sim->halt_cause.code != ERR_NONE) {
        world_trace(world, "it halted: %s", sim->halt_cause.text);
        world->outcome.tallies.halts++;
        EXPECT(world, sim->disk.failure_count > director->failure_count,
               "the broker halted though no call had failed: %s", sim->halt_cause.text);
    }
    bool was_clean = !sim->has_crashed && sim->disk.failure_count == director->failure_count;
    bool has_failed_sync =
        is_journal_sync(&sim->halt_cause) || is_journal_sync(&director->start_failure);
    director->start_failure = (struct error){0};
    bool drops_unsynced = has_failed_sync || (kind == SIM_POWER_CUT && !was_clean);
    if (drops_unsynced && world->plan.durability == DURABILITY_OS) {
        world->loss_count++;
        ledger_note_loss(world->ledger);
        commits_note_loss(world);
    }
    world_trace(world, kind == SIM_POWER_CUT ? "the power is cut" : "the process has gone");
    struct tallies *tallies = &world->outcome.tallies;
    tallies->clean_stops += !sim->has_crashed;
    tallies->power_cuts += sim->has_crashed && kind == SIM_POWER_CUT;
    tallies->process_kills += sim->has_crashed && kind == SIM_PROCESS_KILL;
    actors_suspend(world);
    sim_host_reboot(sim, kind);
    actors_wake(world);
}

static enum sim_reboot choose_reboot(struct world *world) {
    int percent = (world->plan.faults & FAULT_PROCESS_KILL) != 0 ? 50 : 100;
    return strikes(world, FAULT_POWER_CUT, percent) ? SIM_POWER_CUT : SIM_PROCESS_KILL;
}

/* The disk knows only the next crash, and the plan's own may come first. */
static void set_next_crash(struct world *world, uint64_t call) {
    struct sim_disk *disk = &world->sim->disk;
    uint64_t planned = world->phase == PHASE_FAULTS ? world->plan.crashing_call : 0;
    bool is_planned = planned > disk->call_count && planned < call;
    disk->faults.crashing_call = is_planned ? planned : call;
    disk->faults.crash_awaits_sync = prng_chance(&world->prng, 50) && !is_planned;
}

static void crash_soon(struct world *world, int64_t call_count_max) {
    uint64_t call_count = (uint64_t)prng_between(&world->prng, 1, call_count_max);
    set_next_crash(world, world->sim->disk.call_count + call_count);
}

static bool try_start(struct director *director) {
    struct world *world = &director->world;
    struct sim_host *sim = world->sim;
    director->failure_count = sim->disk.failure_count;
    world->machines->broker = broker_new(&(struct broker_options){
        .host = sim->host,
        .settings = &world->settings,
        .bucket = world->bucket == NULL ? NULL : sim_bucket_connect(world->bucket),
        .open_files_max = (size_t)prng_between(&world->prng, 2, OPEN_BLOB_COUNT_MAX),
    });
    struct sim_signal started;
    broker_start(world->machines->broker, sim_signal_task(&started, 0));
    SIM_RUN_UNTIL(sim, started.has_run);
    world->outcome.tallies.crashes_in_recovery += sim->has_crashed;
    struct error err;
    if (broker_check_started(world->machines->broker, &err)) return !sim->has_crashed;
    director->start_failure = err; /* A failed sync has its effect even if a crash follows. */
    if (sim->has_crashed) return false;
    world_trace(world, "the start failed: %s", err.text);
    bool is_bucket_fault = err.code == ERR_UNAVAILABLE || err.code == ERR_DENIED;
    bool is_excused = (is_bucket_fault && world->has_had_bucket_faults) ||
                      sim->disk.failure_count > director->failure_count ||
                      (sim->disk.faults.capacity_bytes != 0 && err.code == ERR_NO_SPACE);
    if (!is_excused) world_note_report(world, "the broker does not start: %s", err.text);
    sim->disk.faults.capacity_bytes = 0;
    sim->disk.faults.failures_per_million /= 2;
    sim_host_crash(sim);
    return false;
}

/* Leaves a broker, though after a violation maybe one that has not started. */
static void start_broker(struct director *director) {
    struct world *world = &director->world;
    for (;;) {
        set_next_crash(world, UINT64_MAX);
        if (prng_chance(&world->prng, 20)) world_vary_settings(world);
        if (strikes(world, FAULT_POWER_CUT | FAULT_PROCESS_KILL, 30)) crash_soon(world, 150);
        if (try_start(director)) break;
        if (world_has_failed(world)) return;
        reboot(director, choose_reboot(world));
    }
    world_trace(world, "the broker has started");
    /* What a kill left in the page cache is most at risk just after the recovery. */
    if (strikes(world, FAULT_POWER_CUT, 20)) crash_soon(world, 10);
    world->outcome.tallies.boots++;
    world->durable_at = world_tick(world);
    ledger_note_sync(world->ledger);
    world->is_audit_due = true;
    bool may_race = world->plan.durability == DURABILITY_FSYNC && prng_chance(&world->prng, 50);
    world->machines->access = may_race ? ACCESS_ALL : ACCESS_AUDITOR;
    actors_wake(world);
}

static void restart(struct director *director, enum sim_reboot kind) {
    if (world_has_failed(&director->world)) return;
    reboot(director, kind);
    start_broker(director);
}

static void disturb(struct director *director) {
    struct world *world = &director->world;
    struct sim_host *sim = world->sim;
    struct sim_faults *faults = &sim->disk.faults;
    if (strikes(world, FAULT_NETWORK, 60)) {
        LIST_EACH(link, &world->connections) {
            if (!prng_chance(&world->prng, 15)) continue;
            connection_close(CONTAINER_OF(link, struct connection, link));
            world->outcome.tallies.dropped_connections++;
        }
    }
    if (strikes(world, FAULT_CLOCK_JUMP, 3)) {
        world->wall_ms_max = MAX(world->wall_ms_max, clock_wall_ms(sim->host.clock));
        world->has_clock_jumped = true;
        world->outcome.tallies.calendar_jumps++;
        int64_t jump_ms = prng_between(&world->prng, -CLOCK_JUMP_MS_MAX, CLOCK_JUMP_MS_MAX);
        sim->executor.wall_offset_ms = director->wall_offset_ms + jump_ms;
        world_trace(world, "the clock is off by %" PRId64 " ms", jump_ms);
    }
    if (strikes(world, FAULT_FAILED_CALLS, faults->failures_per_million == 0 ? 10 : 40)) {
        int rate = 1000 << prng_between(&world->prng, 0, 6);
        faults->failures_per_million = faults->failures_per_million == 0 ? rate : 0;
        world->has_had_disk_faults = true;
        world_trace(world, "%d calls in a million fail", faults->failures_per_million);
    }
    if (strikes(world, FAULT_FULL_DISK, faults->capacity_bytes == 0 ? 5 : 10)) {
        uint64_t spare = (uint64_t)prng_between(&world->prng, 0, 16) * DISK_BLOCK_BYTES;
        uint64_t capacity = sim_volume_used_bytes(sim->disk.volume) + spare;
        faults->capacity_bytes = faults->capacity_bytes == 0 ? capacity : 0;
        world->outcome.tallies.disk_limits += faults->capacity_bytes != 0;
        world->has_had_disk_faults = true;
        world_trace(world, "the disk's limit is %" PRIu64, faults->capacity_bytes);
    }
}

static void run_episode(struct director *director) {
    struct world *world = &director->world;
    struct sim_host *sim = world->sim;
    int64_t end_ms =
        world_now_ms(world) + prng_between(&world->prng, 1, world->plan.episode_ms_max);
    while (world_now_ms(world) < end_ms && !is_interrupted(world)) {
        disturb(director);
        AUTO(writer) page = {0};
        if (prng_chance(&world->prng, 10)) broker_write_metrics(world->machines->broker, &page);
        int64_t duration_ms = prng_between(&world->prng, 1, 50);
        (void)SIM_RUN_WITHIN(sim, duration_ms, is_interrupted(world));
    }
    if (strikes(world, FAULT_RESTART, 25)) {
        if (strikes(world, FAULT_POWER_CUT | FAULT_PROCESS_KILL, 30)) crash_soon(world, 60);
    } else if (strikes(world, FAULT_POWER_CUT | FAULT_PROCESS_KILL, 90)) {
        /* Counting calls, not time, puts most crashes into the busiest moments. */
        crash_soon(world, 100);
        (void)SIM_RUN_WITHIN(sim, 100, is_interrupted(world));
        sim_host_crash(sim);
    } else if (!sim->has_crashed) {
        return;
    }
    restart(director, choose_reboot(world));
}

static void run_phase(struct director *director, enum phase phase) {
    struct world *world = &director->world;
    for (phase_begin(world, phase); phase_goes_on(world);) {
        sim_host_run_for(world->sim, 5);
        if (world->sim->has_crashed) restart(director, choose_reboot(world));
    }
}

/* Most of most files is zeros, so it looks for a byte that is not. */
static void damage_a_byte(struct world *world) {
    static const char *const kinds[] = {"/", ".data", ".index", ".db", "/journal/"};
    struct sim_disk *disk = &world->sim->disk;
    while (!world->is_damaged) {
        const char *kind = kinds[prng_index(&world->prng, COUNT_OF(kinds))];
        size_t index = prng_index(&world->prng, sim_disk_file_count(disk, kind) + 1);
        const char *path = sim_disk_path(disk, kind, index);
        if (path == NULL) continue;
        const struct sim_content *content = &sim_volume_find(disk->volume, path)->content;
        for (int i = 0; i < 100 && !world->is_damaged; i++) {
            uint64_t pos = prng_index(&world->prng, content->cached.size + 1);
            uint8_t byte = 0;
            if (sim_content_read(content, pos, &byte, 1) == 0 || byte == 0) continue;
            world_trace(world, "the disk damages %s at pos %" PRIu64, path, pos);
            sim_disk_flip_byte(disk, path, pos);
            world->is_damaged = true;
        }
    }
}

static void finish(struct director *director) {
    struct world *world = &director->world;
    struct sim_host *sim = world->sim;
    world->outcome.call_count = sim->disk.call_count;
    sim->disk.faults.capacity_bytes = sim->disk.faults.failures_per_million = 0;
    sim->disk.faults.crashing_call = sim->disk.faults.failing_call = 0;
    do {
        run_phase(director, PHASE_CALM);
    } while (world->outcome.tallies.requests < world->plan.request_count_min &&
             !world_has_failed(world));
    run_phase(director, PHASE_ENDING);
    world->is_audit_due = true;
    run_phase(director, PHASE_FINAL);
    if (world_has_failed(world)) return;
    /* A clean stop marks the end of the journal, where damage would pass for a torn write. */
    if (!world->plan.damages_a_byte) sim_host_crash(sim);
    reboot(director, SIM_POWER_CUT);
    if (world->plan.damages_a_byte) damage_a_byte(world);
    start_broker(director);
    run_phase(director, PHASE_FINAL);
    for (size_t i = COUNT_OF(features) - 1;
         i-- > 0 && !world_has_failed(world) && !world->is_damaged;) {
        if (features[i]->conclude == NULL) continue;
        actor_start(world, "last-client", features[i]->conclude, NULL);
        run_phase(director, PHASE_FINAL);
    }
}

struct outcome simulation_run(const struct plan *plan) {
    struct director director = {0};
    struct world *world = &director.world;
    world_init(world, plan);
    director.wall_offset_ms = world->sim->executor.wall_offset_ms;
    world->machines[world->machine_count++].sim = world->sim;
    features_start(world, features);

    start_broker(&director);
    for (int i = 0; !world_has_failed(world); i++) {
        bool has_enough = world->outcome.tallies.requests >= plan->request_count_min / 2;
        if (i >= plan->episode_count && has_enough) break;
        run_episode(&director);
    }
    if (!world_has_failed(world)) finish(&director);

    world->phase = PHASE_OVER;
    stop_broker(world);
    actors_wake(world);
    SIM_RUN_UNTIL(world->sim, world->actors.count == 0);
    world->outcome.tallies.failed_calls = world->sim->disk.failure_count;
    struct outcome outcome = world->outcome;
    ledger_free(world->ledger);
    world_deinit(world);
    return outcome;
}
