#include "sim/workload/world.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void world_fail(struct world *world, const char *format, ...) {
    if (world_has_failed(world)) return;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(world->outcome.violation, sizeof world->outcome.violation, format, arguments);
    va_end(arguments);
    world_trace(world, "VIOLATION: %s", world->outcome.violation);
}

void world_note_report(struct world *world, const char *format, ...) {
    char text[sizeof world->outcome.violation];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (!world_has_failed(world)) world->outcome.is_damage_reported = world->is_damaged;
    world_fail(world, "%s", text);
}

void world_trace(const struct world *world, const char *format, ...) {
    if (!world->is_traced) return;
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    (void)fprintf(stderr, "%10.3f %s\n", (double)world->sim->executor.now_us / 1000, line);
}

/* From `least` to `least` times 2^`doublings`. */
static int64_t choose_scale(struct prng *prng, int64_t least, int doublings) {
    return least << prng_between(prng, 0, doublings);
}

void world_vary_settings(struct world *world) {
    struct broker_settings *settings = &world->settings;
    struct prng *prng = &world->prng;
    bool may_skip_syncs = world->plan.durability == DURABILITY_OS;
    settings->durability =
        may_skip_syncs && prng_chance(prng, 80) ? DURABILITY_OS : DURABILITY_FSYNC;
    settings->memory_bytes = choose_scale(prng, 128 * KIB, 6);
    settings->journal_bytes = choose_scale(prng, 128 * KIB, 4);
    settings->journal_bypass_bytes = prng_chance(prng, 20) ? 0 : choose_scale(prng, 128, 8);
    settings->checkpoint_interval_ms = choose_scale(prng, 40, 7);
    settings->disk_reserve_bytes = choose_scale(prng, MIB, 1);
}

/* Fields are set directly, since many of these values are below what an operator may choose. */
static void choose_settings(struct world *world) {
    struct broker_settings *settings = &world->settings;
    struct prng *prng = &world->prng;
    broker_settings_init(settings);
    assert_ok(broker_settings_finish(settings, &err));
    settings->data_dir = SIM_DATA_DIR;
    world_vary_settings(world);
    settings->retention_check_interval_ms = choose_scale(prng, 30, 3);
    settings->topic_defaults.segment_bytes = (int32_t)choose_scale(prng, 256 * KIB, 2);
    settings->fetch_session_count_max = (int32_t)choose_scale(prng, 1, 4);
    settings->cleaner_backoff_ms = choose_scale(prng, 20, 3);
    settings->cleaner_memory_bytes = choose_scale(prng, 256 * KIB, 2);
    settings->topic_defaults.max_compaction_lag_ms = choose_scale(prng, 40, 5);
    settings->topic_defaults.delete_retention_ms = choose_scale(prng, 10, 6);
    settings->can_auto_create_topics = false;
    settings->group_initial_rebalance_delay_ms = (int32_t)prng_between(prng, 0, 2) * 20;
    settings->group_min_session_timeout_ms = 10;
    settings->transaction_topic_partition_count = (int32_t)prng_between(prng, 1, 3);
    settings->offsets_topic_partition_count = (int32_t)prng_between(prng, 1, 3);
}

/* A failed CHECK or a sanitizer ends the process, which must still say which run it was. */
static char last_words[128];

static void say_last_words(void) {
    if (write(STDERR_FILENO, last_words, strlen(last_words)) < 0) return;
}

static void on_abort(int number) {
    say_last_words();
}

__attribute__((weak)) void __sanitizer_set_death_callback(void (*callback)(void));

static void prepare_last_words(const struct plan *plan) {
    (void)snprintf(last_words, sizeof last_words,
                   "last run: seed %" PRIu64 ", failing call %" PRIu64 ", crashing call %" PRIu64
                   "\n",
                   plan->seed, plan->failing_call, plan->crashing_call);
    CHECK(sigaction(SIGABRT, &(struct sigaction){.sa_handler = on_abort}, NULL) == 0);
    if (__sanitizer_set_death_callback != NULL) __sanitizer_set_death_callback(say_last_words);
}

void world_init(struct world *world, const struct plan *plan) {
    prepare_last_words(plan);
    const char *trace = getenv("SIM_TRACE");
    *world = (struct world){
        .plan = *plan,
        .prng = {plan->seed},
        .is_traced = trace != NULL && strcmp(trace, "1") == 0,
    };
    logger_set_level(world->is_traced ? LOGGER_DEBUG : LOGGER_OFF);
    int loop_count = (int)prng_between(&world->prng, 1, 3);
    struct sim_host *sim = world->sim = sim_host_new(prng_next(&world->prng), loop_count);
    sim->executor.worker_count = (int)prng_between(&world->prng, 1, 6);
    sim->executor.stall_us_max = choose_scale(&world->prng, 200, 7);
    sim->disk.faults = (struct sim_faults){
        .failing_call = plan->failing_call,
        .crashing_call = plan->crashing_call,
        .unsynced_path = plan->unsynced_path,
        .spares_first_sync = true,
        .forgets_failed_syncs = true,
        .unsynced_dir = plan->unsynced_dir,
        .cache_miss_percent = (int)prng_between(&world->prng, 0, 4) * 25,
    };
    world->has_had_disk_faults = plan->failing_call != 0;
    choose_settings(world);
}

void world_deinit(struct world *world) {
    broker_settings_deinit(&world->settings);
    arena_deinit(&world->arena);
    sim_bucket_free(world->bucket);
    sim_host_free(world->sim);
}
