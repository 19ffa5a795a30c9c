#include "api/broker.h"

#include "api/dispatcher.h"
#include "api/early_batches.h"
#include "api/fetch_session.h"
#include "api/forwarding.h"
#include "api/records.h"
#include "auth/audit.h"
#include "auth/authorizer.h"
#include "auth/quotas.h"
#include "auth/users.h"
#include "bucket/open.h"
#include "clean/cleaner.h"
#include "clean/joiner.h"
#include "clean/lookup.h"
#include "clean/retention.h"
#include "cluster/cluster.h"
#include "group/coordinator.h"
#include "history/history.h"
#include "history/restore.h"
#include "history/restore_drafts.h"
#include "partition/topics.h"
#include "store/store.h"
#include "tier/tier.h"
#include "txn/service.h"

struct broker {
    struct services services;
    struct broker_options options;
    struct broker_settings own_settings; /* In a cluster: a shallow copy, with the node id. */
    struct memory_pools pools;
    struct dispatcher dispatcher;
    struct record_traffic traffic;
    struct budget inflation_turn;
    struct retention *retention;
    struct bucket *bucket;                 /* NULL without a bucket.url. */
    struct restore_drafts *restore_drafts; /* NULL without a bucket, and in a cluster. */
    struct restore restore;
    struct cleaner *cleaner;
    struct joiner *joiner; /* NULL without a cluster. */

    struct task step; /* Of the start or the stop. */
    struct task *done;
    size_t opened_count;  /* Stages that must be closed. */
    size_t running_count; /* Stages that must be stopped first. */
    bool is_store_running;
    bool is_relieved;
    struct error failure; /* Of the start. */
};

static size_t cleaner_spare_file_count(const struct broker *broker) {
    return MIN(broker->options.open_files_max / 4, 62);
}

static bool join_cluster(struct broker *broker, struct error *err) {
    struct services *services = &broker->services;
    const struct broker_options *given = &broker->options;
    services->cluster = cluster_new(&(struct cluster_options){
        services->host, given->settings, broker->bucket, given->urgent_bucket, given->etcd,
        given->network, given->listener_ports, given->admin_url});
    if (!cluster_join(services->cluster, err)) return false;
    broker->own_settings = *given->settings;
    broker->own_settings.node_id = services->cluster->session.node_id;
    services->settings = &broker->own_settings;
    return true;
}

static bool prepare_data_dir(struct broker *broker, struct error *err) {
    const struct services *services = &broker->services;
    const struct broker_settings *settings = services->settings;
    struct bucket_options options = {settings->bucket_url, &settings->s3};
    if (settings->bucket_url != NULL && broker->bucket == NULL &&
        !bucket_open(services->host, &options, &broker->bucket, err)) {
        return false;
    }
    if (settings_have_cluster(settings)) return join_cluster(broker, err);
    broker->restore = (struct restore){services->host, settings, broker->bucket};
    return restore_begin(&broker->restore, err);
}

static bool open_store(struct broker *broker, struct error *err) {
    struct services *services = &broker->services;
    const struct broker_settings *settings = services->settings;
    struct store_options options = {
        .host = services->host,
        .dir = settings->data_dir,
        .tails = &broker->pools.tails,
        .durability = settings->durability == DURABILITY_OS ? STORE_OS : STORE_FSYNC,
        .journal_bytes = settings->journal_bytes,
        .bypass_bytes = settings->journal_bypass_bytes,
        .checkpoint_interval_ms = settings->checkpoint_interval_ms,
        .reserve_bytes = settings->disk_reserve_bytes,
        .open_files_max = broker->options.open_files_max - cleaner_spare_file_count(broker),
        .sharing = services->cluster == NULL ? NULL : &services->cluster->sharing,
    };
    if (!store_open(&options, &services->store, err)) return false;
    if (services->cluster != NULL) lending_open(&services->cluster->lending, services->store);
    services->cluster_id = store_cluster_id(services->store);
    return true;
}

static bool start_store(struct broker *broker, struct error *err) {
    broker->is_store_running = store_start(broker->services.store, err);
    return broker->is_store_running;
}

static bool open_topics(struct broker *broker, struct error *err) {
    struct services *services = &broker->services;
    struct topics_options options = {&services->host, services->settings, services->store,
                                     services->cluster == NULL ? NULL
                                                               : &services->cluster->for_topics};
    return topics_open(&options, &services->topics, err);
}

static void stop_topics(struct broker *broker, struct task *stopped) {
    topics_stop(broker->services.topics, stopped);
}

static void close_topics(struct broker *broker) {
    topics_close(broker->services.topics);
}

static void write_topics_metrics(struct broker *broker, struct writer *page) {
    topics_write_metrics(broker->services.topics, page);
}

static bool open_users(struct broker *broker, struct error *err) {
    struct services *services = &broker->services;
    struct users_options options = {&services->host, services->settings,
                                    topics_catalog(services->topics)};
    if (services->cluster != NULL) {
        options.decoy_secret = services->cluster->session.facts.decoy_secret;
    }
    return users_open(&options, &services->users, err);
}

static void stop_users(struct broker *broker, struct task *stopped) {
    users_stop(broker->services.users, stopped);
}

static void close_users(struct broker *broker) {
    users_close(broker->services.users);
}

static void write_users_metrics(struct broker *broker, struct writer *page) {
    users_write_metrics(broker->services.users, page);
}

static bool open_audit(struct broker *broker, struct error *err) {
    broker->services.audit = audit_new(&broker->services.host, broker->services.settings);
    return true;
}

static void stop_audit(struct broker *broker, struct task *stopped) {
    audit_stop(broker->services.audit, stopped);
}

static void close_audit(struct broker *broker) {
    audit_free(broker->services.audit);
}

static void write_audit_metrics(struct broker *broker, struct writer *page) {
    audit_write_metrics(broker->services.audit, page);
}

static bool open_authorizer(struct broker *broker, struct error *err) {
    struct services *services = &broker->services;
    struct authorizer_options options = {services->settings, topics_catalog(services->topics),
                                         services->audit, services->users};
    return !services->settings->has_authorizer ||
           authorizer_open(&options, &services->authorizer, err);
}

static void close_authorizer(struct broker *broker) {
    authorizer_close(broker->services.authorizer);
}

static void write_authorizer_metrics(struct broker *broker, struct writer *page) {
    struct authorizer *authorizer = broker->services.authorizer;
    if (authorizer != NULL) authorizer_write_metrics(authorizer, page);
}

static bool open_quotas(struct broker *broker, struct error *err) {
    struct services *services = &broker->services;
    struct quotas_options options = {&services->host, services->settings,
                                     topics_catalog(services->topics), services->audit};
    return quotas_open(&options, &services->quotas, err);
}

static void close_quotas(struct broker *broker) {
    quotas_close(broker->services.quotas);
}

static void write_quotas_metrics(struct broker *broker, struct writer *page) {
    quotas_write_metrics(broker->services.quotas, page);
}

static bool open_tier(struct broker *broker, struct error *err) {
    struct services *services = &broker->services;
    const struct broker_settings *settings = services->settings;
    if (settings->bucket_url == NULL) return true;
    return tier_open(&(struct tier_options){&services->host, settings, services->store,
                                            services->topics, broker->bucket,
                                            broker->restore.point},
                     &broker->services.tier, err);
}

static bool start_tier(struct broker *broker, struct error *err) {
    return broker->services.tier == NULL || tier_start(broker->services.tier, err);
}

static bool finish_restore(struct broker *broker, struct error *err) {
    return restore_finish(&broker->restore, broker->services.store, broker->services.topics, err);
}

static bool start_restore_points(struct broker *broker, struct error *err) {
    const struct services *services = &broker->services;
    if (services->tier == NULL || services->cluster != NULL) return true;
    broker->restore_drafts = restore_drafts_start(&(struct restore_drafts_options){
        services->store, services->topics, services->txns, services->tier});
    return true;
}

static void stop_restore_points(struct broker *broker, struct task *stopped) {
    if (broker->restore_drafts == NULL) {
        executor_post(broker->services.host.executor, stopped);
    } else {
        restore_drafts_stop(broker->restore_drafts, stopped);
    }
}

static void close_restore_points(struct broker *broker) {
    restore_drafts_free(TAKE(broker->restore_drafts));
}

static bool open_nothing(struct broker *broker, struct error *err) {
    return true;
}

static void interrupt_tier(struct broker *broker, struct task *done) {
    if (broker->services.tier != NULL) tier_interrupt(broker->services.tier);
    executor_post(broker->services.host.executor, done);
}

static void stop_tier(struct broker *broker, struct task *stopped) {
    if (broker->services.tier == NULL) {
        executor_post(broker->services.host.executor, stopped);
    } else {
        tier_stop(broker->services.tier, stopped);
    }
}

static void close_tier(struct broker *broker) {
    tier_free(TAKE(broker->services.tier));
}

static void write_tier_metrics(struct broker *broker, struct writer *page) {
    if (broker->services.tier != NULL) tier_write_metrics(broker->services.tier, page);
}

static bool open_records(struct broker *broker, struct error *err) {
    struct services *services = &broker->services;
    services->traffic = &broker->traffic;
    services->inflation_turn = &broker->inflation_turn;
    budget_init(services->inflation_turn, services->host.executor, 1);
    if (services->cluster != NULL) {
        services->early_batches = early_batches_new(services->host.clock);
    }
    services->fetch_sessions = fetch_sessions_new(&(struct fetch_sessions_options){
        .random = services->host.random,
        .count_max = (size_t)services->settings->fetch_session_count_max,
        .bytes_max = (size_t)services->settings->memory_bytes / 8,
    });
    broker->retention = retention_start(
        &(struct retention_options){&services->host, services->settings, services->topics});
    return true;
}

static void stop_records(struct broker *broker, struct task *stopped) {
    retention_stop(broker->retention, stopped);
}

static void close_records(struct broker *broker) {
    retention_free(broker->retention);
    fetch_sessions_free(broker->services.fetch_sessions);
    early_batches_free(broker->services.early_batches);
    budget_deinit(&broker->inflation_turn);
}

static void write_records_metrics(struct broker *broker, struct writer *page) {
    record_traffic_write_metrics(&broker->traffic, page);
    fetch_sessions_write_metrics(broker->services.fetch_sessions, page);
}

static bool open_cleaner(struct broker *broker, struct error *err) {
    struct services *services = &broker->services;
    broker->cleaner = cleaner_start(&(struct cleaner_options){
        .host = &services->host,
        .settings = services->settings,
        .store = services->store,
        .topics = services->topics,
        .spare_file_count = cleaner_spare_file_count(broker),
    });
    return true;
}

static void stop_cleaner(struct broker *broker, struct task *stopped) {
    cleaner_stop(broker->cleaner, stopped);
}

static void close_cleaner(struct broker *broker) {
    cleaner_free(broker->cleaner);
}

static void write_cleaner_metrics(struct broker *broker, struct writer *page) {
    cleaner_write_metrics(broker->cleaner, page);
}

static bool open_joiner(struct broker *broker, struct error *err) {
    const struct services *services = &broker->services;
    if (services->cluster == NULL) return true;
    broker->joiner = joiner_start(
        &(struct joiner_options){services->settings, services->store, services->topics});
    return true;
}

static void stop_joiner(struct broker *broker, struct task *stopped) {
    if (broker->joiner == NULL) {
        executor_post(broker->services.host.executor, stopped);
    } else {
        joiner_stop(broker->joiner, stopped);
    }
}

static void close_joiner(struct broker *broker) {
    joiner_free(TAKE(broker->joiner));
}

static void write_joiner_metrics(struct broker *broker, struct writer *page) {
    if (broker->joiner != NULL) joiner_write_metrics(broker->joiner, page);
}

static bool open_lookups(struct broker *broker, struct error *err) {
    struct services *services = &broker->services;
    services->lookups = lookups_new(&(struct lookups_options){services->settings, services->store});
    return true;
}

static void stop_lookups(struct broker *broker, struct task *stopped) {
    lookups_stop(broker->services.lookups, stopped);
}

static void close_lookups(struct broker *broker) {
    lookups_free(broker->services.lookups);
}

static bool open_groups(struct broker *broker, struct error *err) {
    struct services *services = &broker->services;
    services->groups = groups_open(&(struct groups_options){.host = &services->host,
                                                            .settings = services->settings,
                                                            .store = services->store,
                                                            .topics = services->topics});
    return true;
}

static void stop_groups(struct broker *broker, struct task *stopped) {
    groups_stop(broker->services.groups, stopped);
}

static void close_groups(struct broker *broker) {
    groups_free(broker->services.groups);
}

static void write_groups_metrics(struct broker *broker, struct writer *page) {
    groups_write_metrics(broker->services.groups, page);
}

static bool mark_offsets(void *groups, int32_t index, const struct marker *marker) {
    return groups_write_marker(groups, index, marker);
}

static bool open_txns(struct broker *broker, struct error *err) {
    struct services *services = &broker->services;
    services->txn_service = txn_service_open(&(struct txn_service_options){
        .host = &services->host,
        .settings = services->settings,
        .store = services->store,
        .topics = services->topics,
        .mark_offsets = mark_offsets,
        .context = services->groups,
        .courier = services->cluster == NULL ? NULL : &services->cluster->courier.base,
    });
    services->txns = txn_service_coordinator(services->txn_service);
    return true;
}

static void stop_txns(struct broker *broker, struct task *stopped) {
    txn_service_stop(broker->services.txn_service, stopped);
}

static void close_txns(struct broker *broker) {
    txn_service_free(broker->services.txn_service);
}

static void write_txns_metrics(struct broker *broker, struct writer *page) {
    txns_write_metrics(broker->services.txns, page);
}

static bool open_history(struct broker *broker, struct error *err) {
    struct services *services = &broker->services;
    services->history = history_start(&(struct history_options){
        &services->host, services->settings, services->store, services->topics, services->groups,
        services->txns, services->tier, tier_erase,
        services->cluster == NULL ? NULL : &services->cluster->reach});
    return true;
}

static void stop_history(struct broker *broker, struct task *stopped) {
    history_stop(broker->services.history, stopped);
}

static void close_history(struct broker *broker) {
    history_free(TAKE(broker->services.history));
}

static void write_history_metrics(struct broker *broker, struct writer *page) {
    history_write_metrics(broker->services.history, page);
}

static bool attach_cluster(struct broker *broker, struct error *err) {
    const struct services *services = &broker->services;
    if (services->cluster == NULL) return true;
    forwarding_serve(&broker->dispatcher);
    cluster_attach(services->cluster,
                   &(struct cluster_modules){services->store, services->topics, services->tier,
                                             services->groups, services->txn_service,
                                             services->history, services->users,
                                             services->authorizer, services->quotas});
    return true;
}

static void detach_cluster(struct broker *broker, struct task *stopped) {
    if (broker->services.cluster != NULL) cluster_detach(broker->services.cluster);
    executor_post(broker->services.host.executor, stopped);
}

static void write_cluster_metrics(struct broker *broker, struct writer *page) {
    if (broker->services.cluster != NULL) cluster_write_metrics(broker->services.cluster, page);
}

static bool serve_in_cluster(struct broker *broker, struct error *err) {
    return broker->services.cluster == NULL || cluster_serve(broker->services.cluster, err);
}

/* The life of a module above the store. These run on workers, and all but `open` may be NULL. */
struct stage {
    bool (*open)(struct broker *broker, struct error *err);
    void (*stop)(struct broker *broker, struct task *stopped);
    void (*close)(struct broker *broker);
    void (*write_metrics)(struct broker *broker, struct writer *page);
};

/* They open in this order. At the end all stop in reverse, and then all close in reverse. */
static const struct stage stages[] = {
    {open_topics, stop_topics, close_topics, write_topics_metrics},
    {open_users, stop_users, close_users, write_users_metrics},
    {open_audit, stop_audit, close_audit, write_audit_metrics},
    {open_authorizer, NULL, close_authorizer, write_authorizer_metrics},
    {open_quotas, NULL, close_quotas, write_quotas_metrics},
    {open_tier, stop_tier, close_tier, write_tier_metrics},
    {start_store}, /* Now that it knows which logs are bound. */
    {start_tier},
    {finish_restore},
    {open_records, stop_records, close_records, write_records_metrics},
    {open_cleaner, stop_cleaner, close_cleaner, write_cleaner_metrics},
    {open_joiner, stop_joiner, close_joiner, write_joiner_metrics},
    {open_lookups, stop_lookups, close_lookups},
    {open_groups, stop_groups, close_groups, write_groups_metrics},
    {open_txns, stop_txns, close_txns, write_txns_metrics},
    {open_history, stop_history, close_history, write_history_metrics},
    {open_nothing, interrupt_tier}, /* So that no stage waits for the bucket while it stops. */
    {start_restore_points, stop_restore_points, close_restore_points}, /* But for this one. */
    {attach_cluster, detach_cluster, NULL, write_cluster_metrics},
    {serve_in_cluster},
};

static void post_step(struct broker *broker, void (*run)(struct task *task)) {
    broker->step = (struct task){run, TASK_ON_WORKER, .is_urgent = true};
    executor_post(broker->services.host.executor, &broker->step);
}

static void start(struct task *task) {
    struct broker *broker = CONTAINER_OF(task, struct broker, step);
    struct error err = {0};
    bool is_open = prepare_data_dir(broker, &err) && open_store(broker, &err);
    while (is_open && broker->opened_count < COUNT_OF(stages)) {
        is_open = stages[broker->opened_count].open(broker, &err);
        broker->opened_count += is_open;
    }
    broker->running_count = broker->opened_count;
    if (!is_open) broker->failure = err;
    executor_post(broker->services.host.executor, broker->done);
}

/* Runs again each time that something has stopped. */
static void continue_stopping(struct task *task) {
    struct broker *broker = CONTAINER_OF(task, struct broker, step);
    while (broker->running_count > 0) {
        const struct stage *stage = &stages[--broker->running_count];
        if (stage->stop == NULL) continue;
        stage->stop(broker, task);
        return;
    }
    while (broker->opened_count > 0) {
        const struct stage *stage = &stages[--broker->opened_count];
        if (stage->close != NULL) stage->close(broker);
    }
    if (TAKE(broker->is_store_running)) {
        store_stop(broker->services.store, task);
        return;
    }
    if (broker->services.store != NULL) store_close(TAKE(broker->services.store));
    cluster_close(TAKE(broker->services.cluster));
    bucket_close(TAKE(broker->bucket));
    executor_post(broker->services.host.executor, broker->done);
}

struct broker *broker_new(const struct broker_options *options) {
    struct broker *broker = MEM_NEW(struct broker);
    broker->options = *options;
    broker->bucket = options->bucket;
    broker->services.host = options->host;
    broker->services.settings = options->settings;
    broker->services.reply_budget = &broker->pools.replies;
    memory_pools_init(&broker->pools, options->host.executor,
                      (size_t)options->settings->memory_bytes);
    dispatcher_init(&broker->dispatcher, routes_all(), &broker->services, &broker->pools);
    return broker;
}

void broker_start(struct broker *broker, struct task *done) {
    broker->done = done;
    post_step(broker, start);
}

bool broker_check_started(const struct broker *broker, struct error *err) {
    if (broker->opened_count == COUNT_OF(stages)) return true;
    *err = broker->failure;
    return false;
}

static void leave(struct task *task) {
    struct broker *broker = CONTAINER_OF(task, struct broker, step);
    struct cluster *cluster = broker->services.cluster;
    if (cluster != NULL) {
        broker->is_relieved = cluster_leave(cluster);
        cluster_interrupt(cluster);
    }
    executor_post(broker->services.host.executor, broker->done);
}

void broker_leave(struct broker *broker, struct task *left) {
    broker->done = left;
    post_step(broker, leave);
}

bool broker_is_relieved(const struct broker *broker) {
    return broker->is_relieved;
}

void broker_stop(struct broker *broker, struct task *stopped) {
    broker->done = stopped;
    post_step(broker, continue_stopping);
}

void broker_free(struct broker *broker) {
    if (broker == NULL) return;
    CHECK(broker->services.store == NULL);
    dispatcher_deinit(&broker->dispatcher);
    memory_pools_deinit(&broker->pools);
    mem_free(broker);
}

struct dispatcher *broker_dispatcher(struct broker *broker) {
    return &broker->dispatcher;
}

const struct services *broker_services(const struct broker *broker) {
    return &broker->services;
}

void broker_write_metrics(struct broker *broker, struct writer *page) {
    dispatcher_write_metrics(&broker->dispatcher, page);
    memory_pools_write_metrics(&broker->pools, page);
    store_write_metrics(broker->services.store, page);
    for (size_t i = 0; i < COUNT_OF(stages); i++) {
        if (stages[i].write_metrics != NULL) stages[i].write_metrics(broker, page);
    }
}
