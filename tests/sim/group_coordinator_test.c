/* The coordinator over a real store and registry: what waits for the journal, and for the load. */
#include "group/coordinator.h"
#include "partition/topics.h"
#include "sim/host.h"
#include "store/store.h"
#include "support/test.h"
#include "wire/messages.h"

struct site {
    struct sim_host *sim;
    struct broker_settings settings;
    struct budget tails;
    struct store *store;
    struct topics *topics;
    struct groups *groups;
    struct arena arena;
};

struct errand {
    struct group_call call;
    struct sim_signal done;
    union {
        struct offset_commit_response commit;
        struct offset_fetch_response_group fetch;
        struct consumer_group_heartbeat_response beat;
    };
};

static void open_site(struct site *site) {
    struct store_options options = {.host = site->sim->host,
                                    .dir = "/data",
                                    .tails = &site->tails,
                                    .journal_bytes = 1 * MIB,
                                    .checkpoint_interval_ms = 30000,
                                    .open_files_max = 16};
    assert_ok(store_open(&options, &site->store, &err));
    struct topics_options topics = {&site->sim->host, &site->settings, site->store};
    assert_ok(topics_open(&topics, &site->topics, &err) && store_start(site->store, &err));
    site->groups = groups_open(
        &(struct groups_options){&site->sim->host, &site->settings, site->store, site->topics});
}

static void await_ready(struct site *site) {
    struct sim_signal ready;
    groups_await(site->groups, sim_signal_task(&ready, 0));
    SIM_RUN_UNTIL(site->sim, ready.has_run);
    require(groups_is_ready(site->groups));
}

static void close_site(struct site *site) {
    struct sim_signal stopped;
    groups_stop(site->groups, sim_signal_task(&stopped, 0));
    SIM_RUN_UNTIL(site->sim, stopped.has_run);
    topics_stop(site->topics, sim_signal_task(&stopped, 0));
    SIM_RUN_UNTIL(site->sim, stopped.has_run);
    groups_free(site->groups);
    topics_close(site->topics);
    store_stop(site->store, sim_signal_task(&stopped, 0));
    SIM_RUN_UNTIL(site->sim, stopped.has_run);
    sim_host_run_until_idle(site->sim);
    store_close(site->store);
}

static int set_up(void **state) {
    logger_set_level(LOGGER_OFF);
    struct site *site = MEM_NEW(struct site);
    site->sim = sim_host_new(test_seed(), 1);
    broker_settings_init(&site->settings);
    assert_ok(broker_settings_assign(&site->settings, "log.dirs=/data", &err));
    assert_ok(broker_settings_assign(&site->settings, "offsets.topic.num.partitions=1", &err));
    budget_init(&site->tails, site->sim->host.executor, 4 * MIB);
    open_site(site);
    await_ready(site);
    *state = site;
    return 0;
}

static int tear_down(void **state) {
    struct site *site = *state;
    close_site(site);
    budget_deinit(&site->tails);
    broker_settings_deinit(&site->settings);
    sim_host_free(site->sim);
    arena_deinit(&site->arena);
    mem_free(site);
    return 0;
}

static struct errand *submit(struct site *site, struct group_call call) {
    struct errand *errand = ARENA_NEW(&site->arena, struct errand);
    errand->call = call;
    errand->call.group_id = bytes_of(call.kind == GROUP_CALL_CONSUMER_HEARTBEAT ? "live" : "g");
    errand->call.response = &errand->commit;
    errand->call.arena = &site->arena;
    errand->call.done = sim_signal_task(&errand->done, 0);
    errand->done.has_run = groups_submit(site->groups, 0, &errand->call);
    return errand;
}

static struct errand *finish(struct site *site, struct errand *errand) {
    SIM_RUN_UNTIL(site->sim, errand->done.has_run);
    return errand;
}

/* The offsets topic is as good as any to commit for. */
static struct errand *commit_as(struct site *site, enum group_call_kind kind, int64_t offset) {
    struct offset_commit_request_partition partition = {.committed_offset = offset};
    struct offset_commit_request_topic topic = {.name = bytes_of(TOPIC_CONSUMER_OFFSETS),
                                                .partitions = {&partition, 1}};
    struct offset_commit_request request = {
        .generation_id_or_member_epoch = -1, .retention_time_ms = -1, .topics = {&topic, 1}};
    return submit(site, (struct group_call){.kind = kind, .producer = {7, 0}, .request = &request});
}

static struct errand *fetch(struct site *site) {
    struct offset_fetch_request_group request = {.member_epoch = -1, .topics.is_null = true};
    return submit(site, (struct group_call){.kind = GROUP_CALL_OFFSET_FETCH,
                                            .requires_stable = true,
                                            .request = &request});
}

static int64_t offset_of(const struct errand *fetched) {
    require(fetched->done.has_run && fetched->fetch.topics.count == 1);
    return fetched->fetch.topics.items[0].partitions.items[0].committed_offset;
}

static struct errand *beat(struct site *site, int32_t epoch) {
    struct consumer_group_heartbeat_request request = {.member_id = bytes_of("m"),
                                                       .member_epoch = epoch};
    return submit(site, (struct group_call){.kind = GROUP_CALL_CONSUMER_HEARTBEAT,
                                            .version = 1,
                                            .request = &request});
}

static void what_a_fetch_shows_survives_a_power_cut(void **state) {
    struct site *site = *state;
    struct errand *committed = commit_as(site, GROUP_CALL_OFFSET_COMMIT, 5);
    struct errand *fetched = fetch(site);
    require(!committed->done.has_run && !fetched->done.has_run);
    assert_int_equal(offset_of(finish(site, fetched)), 5);
    sim_host_crash(site->sim);
    close_site(site);
    sim_host_reboot(site->sim, SIM_POWER_CUT);
    open_site(site);
    require(!groups_is_ready(site->groups)); /* The start does not wait for the load. */
    await_ready(site);
    assert_int_equal(offset_of(fetch(site)), 5);
}

static void a_heartbeat_waits_for_members_but_not_for_commits(void **state) {
    struct site *site = *state;
    struct errand *joined = beat(site, 0);
    require(!joined->done.has_run && !beat(site, joined->beat.member_epoch)->done.has_run);
    sim_host_run_for(site->sim, 1000);
    uint64_t sync_count = site->sim->disk.sync_count;
    struct errand *committed = commit_as(site, GROUP_CALL_OFFSET_COMMIT, 5);
    struct errand *later = beat(site, joined->beat.member_epoch);
    require(later->done.has_run && later->call.error == KAFKA_NONE);
    finish(site, committed);
    assert_int_equal(site->sim->disk.sync_count, sync_count + 1);
}

static void an_unreadable_log_refuses_calls_until_it_can_be_read(void **state) {
    struct site *site = *state;
    finish(site, commit_as(site, GROUP_CALL_OFFSET_COMMIT, 5));
    close_site(site);
    open_site(site);
    site->sim->disk.faults.failing_path = "/blobs/";
    await_ready(site);
    assert_int_equal(fetch(site)->call.error, KAFKA_COORDINATOR_NOT_AVAILABLE);
    require(!groups_write_marker(site->groups, 0, &(struct marker){.producer_id = 7}));
    site->sim->disk.faults.failing_path = NULL;
    sim_host_run_for(site->sim, 2000);
    assert_int_equal(offset_of(fetch(site)), 5);
}

static void offsets_that_the_log_refuses_are_not_left_pending(void **state) {
    struct site *site = *state;
    finish(site, commit_as(site, GROUP_CALL_OFFSET_COMMIT, 5));
    struct marker marker = {.kind = MARKER_ABORT, .producer_id = 7, .producer_epoch = 1};
    require(groups_write_marker(site->groups, 0, &marker));
    struct errand *stale = finish(site, commit_as(site, GROUP_CALL_TXN_OFFSET_COMMIT, 6));
    assert_int_equal(stale->call.error, KAFKA_INVALID_PRODUCER_EPOCH);
    assert_int_equal(offset_of(finish(site, fetch(site))), 5);
}

#define SITE_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        SITE_TEST(what_a_fetch_shows_survives_a_power_cut),
        SITE_TEST(a_heartbeat_waits_for_members_but_not_for_commits),
        SITE_TEST(an_unreadable_log_refuses_calls_until_it_can_be_read),
        SITE_TEST(offsets_that_the_log_refuses_are_not_left_pending),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
