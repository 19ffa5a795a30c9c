#include "sim/host.h"

static void fill_random(struct random *random, void *out, size_t size) {
    prng_fill(&CONTAINER_OF(random, struct sim_host, random)->prng, out, size);
}

static void on_halt(struct sim_executor *executor, const struct error *cause) {
    struct sim_host *sim = CONTAINER_OF(executor, struct sim_host, executor);
    if (!sim->has_crashed) sim->halt_cause = *cause;
    sim_host_crash(sim);
}

static void on_crash(struct sim_disk *disk) {
    sim_host_crash(CONTAINER_OF(disk, struct sim_host, disk));
}

struct sim_host *sim_host_new(uint64_t seed, int loop_count) {
    static const struct random_functions random_functions = {.fill = fill_random};
    struct sim_host *sim = MEM_NEW(struct sim_host);
    struct prng seeds = {seed};
    sim->prng.state = prng_next(&seeds);
    sim->random.functions = &random_functions;
    sim_executor_init(&sim->executor, prng_next(&seeds), loop_count);
    sim->executor.on_halt = on_halt;
    sim_disk_init(&sim->disk, &sim->executor, prng_next(&seeds));
    sim->disk.on_crash = on_crash;
    sim->host = (struct host){
        .executor = &sim->executor.executor,
        .disk = &sim->disk.disk,
        .clock = &sim->executor.clock,
        .random = &sim->random,
    };
    return sim;
}

static void require_stopped(struct sim_host *sim) {
    if (sim->executor.busy_worker_count > 0) sim_host_run_until_idle(sim);
    if (!sim_executor_is_empty(&sim->executor)) test_fail("a task or a timer was left behind");
    if (sim->disk.open_count != 0) test_fail("%d files were left open", sim->disk.open_count);
}

void sim_host_free(struct sim_host *sim) {
    if (sim == NULL) return;
    require_stopped(sim);
    sim_disk_deinit(&sim->disk);
    sim_volume_free(sim->image);
    mem_free(sim);
}

void sim_host_crash(struct sim_host *sim) {
    if (sim->has_crashed) return;
    sim->has_crashed = true;
    sim->image = sim_volume_copy(sim->disk.volume);
    sim->image_faults = TAKE(sim->disk.faults);
}

void sim_host_reboot(struct sim_host *sim, enum sim_reboot kind) {
    require_stopped(sim);
    if (sim->has_crashed) {
        sim_volume_free(sim->disk.volume);
        sim->disk.volume = TAKE(sim->image);
        sim->disk.faults = sim->image_faults;
        sim->has_crashed = false;
        sim->halt_cause = (struct error){0};
    }
    if (kind == SIM_POWER_CUT) sim_volume_cut_power(sim->disk.volume, &sim->disk.prng);
}

void sim_host_run_until_idle(struct sim_host *sim) {
    struct sim_executor *executor = &sim->executor;
    for (int count = 0; count < 10000000; count++) {
        bool is_busy = executor->busy_worker_count > 0;
        if (!sim_executor_step(executor, is_busy ? INT64_MAX : executor->now_us)) return;
    }
    test_fail("tasks never stop coming");
}

void sim_host_run_for(struct sim_host *sim, int64_t duration_ms) {
    int64_t end_us = sim->executor.now_us + duration_ms * 1000;
    while (sim->executor.now_us < end_us) sim_executor_step(&sim->executor, end_us);
}

static void raise_signal(struct task *task) {
    CONTAINER_OF(task, struct sim_signal, task)->has_run = true;
}

struct task *sim_signal_task(struct sim_signal *signal, int place) {
    *signal = (struct sim_signal){.task = task_on(place, raise_signal)};
    return &signal->task;
}
