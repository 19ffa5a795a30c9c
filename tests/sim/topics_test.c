#include "partition/topics.h"

#include "partition/partition.h"
#include "sim/host.h"
#include "support/test.h"

#define CATALOG "/data/catalog.db"

struct rig {
    struct sim_host *sim;
    struct broker_settings settings;
    struct budget tails;
    struct store *store;
    struct topics *topics;
};

static bool rig_open(struct rig *rig, struct error *err) {
    struct store_options store_options = {
        .host = rig->sim->host,
        .dir = rig->settings.data_dir,
        .tails = &rig->tails,
        .journal_bytes = 1 * MIB,
        .checkpoint_interval_ms = 30000,
        .open_files_max = 16,
    };
    if (!store_open(&store_options, &rig->store, err)) return false;
    struct topics_options options = {&rig->sim->host, &rig->settings, rig->store};
    if (topics_open(&options, &rig->topics, err) && store_start(rig->store, err)) return true;
    topics_close(TAKE(rig->topics));
    store_close(TAKE(rig->store));
    return false;
}

static void rig_close(struct rig *rig) {
    if (rig->topics == NULL) return;
    struct sim_signal stopped;
    topics_stop(rig->topics, sim_signal_task(&stopped, 0));
    SIM_RUN_UNTIL(rig->sim, stopped.has_run);
    topics_close(TAKE(rig->topics));
    store_stop(rig->store, sim_signal_task(&stopped, 0));
    SIM_RUN_UNTIL(rig->sim, stopped.has_run);
    sim_host_run_until_idle(rig->sim);
    store_close(TAKE(rig->store));
}

static void rig_init(struct rig *rig, uint64_t seed) {
    logger_set_level(LOGGER_OFF);
    *rig = (struct rig){.sim = sim_host_new(seed, 1)};
    broker_settings_init(&rig->settings);
    assert_ok(broker_settings_assign(&rig->settings, "log.dirs=/data", &err));
    assert_ok(broker_settings_assign(&rig->settings, "max.partitions=300", &err));
    budget_init(&rig->tails, rig->sim->host.executor, 4 * MIB);
    assert_ok(rig_open(rig, &err));
}

static void rig_cleanup(struct rig *rig) {
    rig_close(rig);
    budget_deinit(&rig->tails);
    broker_settings_deinit(&rig->settings);
    sim_host_free(rig->sim);
}

static struct topic_change change_of(enum topic_change_kind kind, const char *name, int32_t count) {
    return (struct topic_change){kind, bytes_of(name), .partition_count = count,
                                 .replication_factor = -1};
}

static void run_changes(struct rig *rig, struct topic_change *items, size_t count) {
    struct sim_signal done;
    struct topic_changes changes = {items, count, .done = sim_signal_task(&done, 0)};
    topics_change(rig->topics, &changes);
    SIM_RUN_UNTIL(rig->sim, done.has_run);
    ARRAY_EACH(item, &changes) require((item->error == KAFKA_NONE) == (item->message == NULL));
    topic_changes_deinit(&changes);
}

static enum kafka_error change(struct rig *rig, enum topic_change_kind kind, const char *name,
                               int32_t count) {
    struct topic_change item = change_of(kind, name, count);
    run_changes(rig, &item, 1);
    return item.error;
}

static enum kafka_error set_config(struct rig *rig, const char *name, const char *key,
                                   const char *value) {
    struct topic_change item = change_of(TOPIC_EDIT_CONFIG, name, 0);
    struct config_edit edit = {CONFIG_SET, bytes_of(key), bytes_of(value)};
    item.edits = (struct config_edits){&edit, 1};
    run_changes(rig, &item, 1);
    return item.error;
}

static int32_t partition_count(struct rig *rig, const char *name) {
    AUTO(topic) *topic = topics_find(rig->topics, bytes_of(name));
    return topic == NULL ? 0 : topic->partition_count;
}

static void a_held_topic_stays_as_it_was(void **state) {
    AUTO(rig) rig;
    rig_init(&rig, test_seed());
    assert_int_equal(change(&rig, TOPIC_CREATE, "a.b", 2), KAFKA_NONE);
    AUTO(topic) *first = topics_find(rig.topics, bytes_of("a.b"));
    assert_int_equal(change(&rig, TOPIC_GROW, "a.b", 3), KAFKA_NONE);
    assert_int_equal(set_config(&rig, "a.b", "retention.ms", "7"), KAFKA_NONE);
    AUTO(topic) *second = topics_find_id(rig.topics, first->id);
    require(first->partition_count == 2 && first->config.retention_ms != 7);
    require(second->partition_count == 3 && second->config.retention_ms == 7);
    require(topic_partition(first, 1) == topic_partition(second, 1));
    require(topic_partition(first, 2) == NULL && topic_partition(first, -1) == NULL);
    assert_int_equal(partition_count(&rig, "a_b"), 0);

    assert_int_equal(change(&rig, TOPIC_DELETE, "a.b", 0), KAFKA_NONE);
    require(partition_is_dropped(first->partitions[0]) && !topics_find_id(rig.topics, first->id));
    assert_int_equal(change(&rig, TOPIC_CREATE, "a.b", 1), KAFKA_NONE);
    AUTO(topic) *third = topics_find(rig.topics, bytes_of("a.b"));
    require(!uuid_equal(third->id, first->id) && third->entries.count == 0);
}

/* MirrorMaker sets every topic's config again every few seconds. */
static void setting_the_same_config_changes_nothing(void **state) {
    AUTO(rig) rig;
    rig_init(&rig, test_seed());
    assert_int_equal(change(&rig, TOPIC_CREATE, "a", 1), KAFKA_NONE);
    assert_int_equal(set_config(&rig, "a", "retention.ms", "7"), KAFKA_NONE);
    AUTO(topic) *first = topics_find(rig.topics, bytes_of("a"));
    assert_int_equal(set_config(&rig, "a", "retention.ms", "7"), KAFKA_NONE);
    AUTO(topic) *same = topics_find(rig.topics, bytes_of("a"));
    assert_ptr_equal(same, first);

    assert_int_equal(set_config(&rig, "a", "retention.ms", "8"), KAFKA_NONE);
    /* A value that equals the default still becomes the topic's own. */
    assert_int_equal(set_config(&rig, "a", "cleanup.policy", "delete"), KAFKA_NONE);
    AUTO(topic) *changed = topics_find(rig.topics, bytes_of("a"));
    require(changed->config.retention_ms == 8 && changed->entries.count == 2);
}

static void each_change_sees_those_before_it(void **state) {
    AUTO(rig) rig;
    rig_init(&rig, test_seed());
    static const struct {
        enum topic_change_kind kind;
        const char *name;
        int32_t count;
        enum kafka_error expected;
    } steps[] = {
        {TOPIC_CREATE, "a.b", 2, KAFKA_NONE},
        {TOPIC_CREATE, "a.b", 2, KAFKA_TOPIC_ALREADY_EXISTS},
        {TOPIC_CREATE, "a_b", 2, KAFKA_INVALID_TOPIC_EXCEPTION},
        {TOPIC_ENSURE, "a.b", 0, KAFKA_NONE},
        {TOPIC_GROW, "a.b", 2, KAFKA_INVALID_PARTITIONS},
        {TOPIC_GROW, "a.b", 300, KAFKA_NONE},
        {TOPIC_ENSURE, "c", 0, KAFKA_POLICY_VIOLATION},
        {TOPIC_GROW, "a.b", INT32_MAX, KAFKA_POLICY_VIOLATION},
        {TOPIC_ENSURE, TOPIC_CONSUMER_OFFSETS, 0, KAFKA_NONE},
        {TOPIC_DELETE, "a.b", 0, KAFKA_NONE},
        {TOPIC_DELETE, "a.b", 0, KAFKA_UNKNOWN_TOPIC_OR_PARTITION},
        {TOPIC_CREATE, "a_b", 5, KAFKA_NONE},
        {TOPIC_CREATE, "../x", 1, KAFKA_INVALID_TOPIC_EXCEPTION},
        {TOPIC_CREATE, "d", 0, KAFKA_INVALID_PARTITIONS},
        {TOPIC_CREATE, "..transaction.state", 1, KAFKA_INVALID_TOPIC_EXCEPTION},
        {TOPIC_DELETE, TOPIC_CONSUMER_OFFSETS, 0, KAFKA_INVALID_TOPIC_EXCEPTION},
        {TOPIC_GROW, TOPIC_CONSUMER_OFFSETS, 99, KAFKA_INVALID_TOPIC_EXCEPTION},
        {TOPIC_REPLACE_CONFIG, TOPIC_CONSUMER_OFFSETS, 0, KAFKA_INVALID_CONFIG},
    };
    struct topic_change items[COUNT_OF(steps)];
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        items[i] = change_of(steps[i].kind, steps[i].name, steps[i].count);
    }
    run_changes(&rig, items, COUNT_OF(items));
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        assert_int_equal(items[i].error, steps[i].expected);

    rig_close(&rig);
    assert_ok(rig_open(&rig, &err));
    AUTO(topic_list) all = topics_list(rig.topics);
    assert_int_equal(all.count, 2);
    require(all.items[0]->is_internal && all.items[0]->config.cleanup_policy == CLEANUP_COMPACT);
    assert_string_equal(all.items[1]->name, "a_b");
    assert_int_equal(store_log_count(rig.store), all.items[0]->partition_count + 5);
}

struct counting_watcher {
    struct topics_watcher watcher;
    int created_count, deleted_count;
};

static void count_change(struct topics_watcher *watcher, struct topic *before,
                         struct topic *after) {
    struct counting_watcher *counts = CONTAINER_OF(watcher, struct counting_watcher, watcher);
    counts->created_count += before == NULL;
    counts->deleted_count += after == NULL;
}

static void concurrent_creations_share_their_syncs(void **state) {
    enum { COUNT = 200 };
    struct counting_watcher counts = {{count_change}};
    AUTO(rig) rig;
    rig_init(&rig, test_seed());
    topics_watch(rig.topics, &counts.watcher);
    AUTO(arena) arena = {0};
    struct topic_change items[COUNT];
    struct topic_changes changes[COUNT];
    struct sim_signal done[COUNT];
    uint64_t sync_count = rig.sim->disk.sync_count;
    for (int i = 0; i < COUNT; i++) {
        items[i] = change_of(TOPIC_ENSURE, arena_format(&arena, "t%d", i / 2), 0);
        changes[i] = (struct topic_changes){&items[i], 1, .done = sim_signal_task(&done[i], 0)};
        topics_change(rig.topics, &changes[i]);
    }
    SIM_RUN_UNTIL(rig.sim, done[COUNT - 1].has_run);
    require(rig.sim->disk.sync_count - sync_count < 15);
    for (int i = 0; i < COUNT; i += 2)
        require(items[i].topic && items[i].topic == items[i + 1].topic);
    for (int i = 0; i < COUNT; i++) topic_changes_deinit(&changes[i]);
    assert_int_equal(change(&rig, TOPIC_DELETE, "t0", 0), KAFKA_NONE);
    require(counts.created_count == COUNT / 2 && counts.deleted_count == 1);
}

static void a_failed_commit_changes_nothing(void **state) {
    AUTO(rig) rig;
    rig_init(&rig, test_seed());
    assert_int_equal(change(&rig, TOPIC_CREATE, "old", 2), KAFKA_NONE);
    sim_host_run_until_idle(rig.sim);
    struct topic_change items[200] = {change_of(TOPIC_GROW, "old", 4),
                                      change_of(TOPIC_DELETE, "old", 0),
                                      change_of(TOPIC_CREATE, "new", 3)};
    AUTO(arena) arena = {0}; /* A small commit would fit in the space that the catalog has. */
    for (size_t i = 3; i < COUNT_OF(items); i++)
        items[i] = change_of(TOPIC_CREATE, arena_format(&arena, "%0240zu", i), 1);
    rig.sim->disk.faults.capacity_bytes = 1;
    run_changes(&rig, items, COUNT_OF(items));
    rig.sim->disk.faults.capacity_bytes = 0;
    for (size_t i = 0; i < COUNT_OF(items); i++)
        assert_int_equal(items[i].error, KAFKA_STORAGE_ERROR);
    require(partition_count(&rig, "old") == 2 && partition_count(&rig, "new") == 0);
    assert_int_equal(change(&rig, TOPIC_GROW, "old", 3), KAFKA_NONE);
    assert_int_equal(change(&rig, TOPIC_CREATE, "new", 1), KAFKA_NONE);
    rig_close(&rig);
    assert_ok(rig_open(&rig, &err));
    assert_int_equal(store_log_count(rig.store), 4);
}

static void a_missing_catalog_stops_the_start_and_drops_nothing(void **state) {
    AUTO(rig) rig;
    rig_init(&rig, test_seed());
    assert_int_equal(change(&rig, TOPIC_CREATE, "kept", 2), KAFKA_NONE);
    rig_close(&rig);
    assert_ok(disk_rename(rig.sim->host.disk, CATALOG, "/data/aside", &err));
    assert_fails(rig_open(&rig, &err), ERR_DAMAGED, "catalog.db is missing");
    assert_ok(disk_rename(rig.sim->host.disk, "/data/aside", CATALOG, &err));
    assert_ok(rig_open(&rig, &err));
    assert_int_equal(partition_count(&rig, "kept"), 2);
}

/* Each change that was answered holds after a crash, and the one under way is whole or absent. */
static void answered_changes_survive_crashes(void **state) {
    static const char *const names[] = {"a", "b", "c"};
    struct prng prng = {test_seed()};
    AUTO(rig) rig;
    rig_init(&rig, prng_next(&prng));
    int32_t counts[COUNT_OF(names)] = {0};
    for (int life = 0; life < test_size(100, 3000); life++) {
        rig.sim->disk.faults.crashing_call = rig.sim->disk.call_count + 1 + prng_index(&prng, 60);
        size_t index = 0;
        int32_t wanted = 0;
        while (!rig.sim->has_crashed) {
            index = prng_index(&prng, COUNT_OF(names));
            bool deletes = counts[index] > 20 || (counts[index] > 0 && prng_chance(&prng, 40));
            wanted = deletes ? 0 : counts[index] + (int32_t)prng_between(&prng, 1, 4);
            enum topic_change_kind kind = counts[index] == 0 ? TOPIC_CREATE : TOPIC_GROW;
            assert_int_equal(change(&rig, deletes ? TOPIC_DELETE : kind, names[index], wanted), 0);
            if (!rig.sim->has_crashed) counts[index] = wanted;
        }
        rig_close(&rig);
        sim_host_reboot(rig.sim, prng_chance(&prng, 70) ? SIM_POWER_CUT : SIM_PROCESS_KILL);
        rig.sim->disk.faults.crashing_call = 0;
        assert_ok(rig_open(&rig, &err));
        if (partition_count(&rig, names[index]) == wanted) counts[index] = wanted;
        for (size_t i = 0; i < COUNT_OF(names); i++) {
            assert_int_equal(partition_count(&rig, names[i]), counts[i]);
        }
        assert_int_equal(store_log_count(rig.store), counts[0] + counts[1] + counts[2]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_held_topic_stays_as_it_was),
        cmocka_unit_test(setting_the_same_config_changes_nothing),
        cmocka_unit_test(each_change_sees_those_before_it),
        cmocka_unit_test(concurrent_creations_share_their_syncs),
        cmocka_unit_test(a_failed_commit_changes_nothing),
        cmocka_unit_test(a_missing_catalog_stops_the_start_and_drops_nothing),
        cmocka_unit_test(answered_changes_survive_crashes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
