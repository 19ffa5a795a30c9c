/* The state of the broker as a whole. */
#include "admin/handlers.h"
#include "api/records.h"
#include "cluster/cluster.h"
#include "cluster/stream.h"
#include "os/disk.h"
#include "os/process.h"
#include "os/socket.h"
#include "partition/footprint.h"
#include "store/store.h"
#include "tier/requests.h"

/* Scrapers add parameters of their own, which mean nothing here. */
bool admin_get_metrics(struct admin_call *call) {
    call->query.is_checked = true;
    call->page_type = "text/plain; version=0.0.4; charset=utf-8";
    call->sources->write_metrics(call->sources->context, &call->page);
    return true;
}

static json_t *listener_json(const struct admin_call *call, size_t index) {
    static const char *const protocols[2][2] = {{"PLAINTEXT", "SSL"},
                                                {"SASL_PLAINTEXT", "SASL_SSL"}};
    const struct broker_settings *settings = call->services->settings;
    const struct listener_setting *listener = &settings->listeners.items[index];
    struct endpoint address = admin_listener_address(call, index);
    json_t *mechanisms = json_array();
    for (int i = 0; listener->has_sasl && i < SASL_MECHANISM_COUNT; i++) {
        if (settings->sasl_mechanisms & 1U << i) {
            reply_append(mechanisms, reply_string(sasl_mechanism_names[i]));
        }
    }
    return REPLY_OBJECT(
        {"name", reply_string(listener->name)},
        {"protocol", reply_string(protocols[listener->has_sasl][listener->has_tls])},
        {"address", reply_string(SOCKET_TEXT(address.host, address.port))},
        {"sasl_mechanisms", mechanisms});
}

static json_t *problems_json(const struct admin_call *call, struct disk_space space,
                             const struct point_status *point) {
    json_t *problems = json_array();
    if (space.free_bytes < (uint64_t)call->services->settings->disk_reserve_bytes / 4) {
        reply_append(problems, reply_string("The disk is full, so produce is refused."));
    }
    if (store_checkpoint_failure(call->services->store) != ERR_NONE) {
        reply_append(problems, reply_string("Checkpoints are failing. The log says why."));
    }
    struct cluster *cluster = call->services->cluster;
    if (cluster != NULL && session_is_isolated(&cluster->session)) {
        reply_append(problems, reply_string("etcd is out of reach, so clients are turned away."));
    }
    if (cluster != NULL && stream_is_stalled(cluster->keeper.stream)) {
        reply_append(problems,
                     reply_string("Writes wait for the bucket or etcd. The log says why."));
    }
    if (point->failure.code != ERR_NONE) {
        reply_append(problems, reply_string("Restore points are failing. The log says why."));
    }
    return problems;
}

bool admin_get_broker(struct admin_call *call) {
    if (!admin_check_input(call)) return false;
    const struct services *services = call->services;
    const struct broker_settings *settings = services->settings;
    json_t *listeners = json_array();
    for (size_t i = 0; i < settings->listeners.count; i++) {
        reply_append(listeners, listener_json(call, i));
    }
    AUTO(topic_list) topics = topics_list(services->topics);
    struct footprint sum = {0};
    int64_t topic_count = 0;
    int64_t partition_count = 0;
    ARRAY_EACH(each, &topics) {
        const struct topic *topic = *each;
        if (topic->is_internal) continue;
        if (!admin_may(call, ACL_DESCRIBE, ACL_TOPIC, bytes_of(topic->name))) continue;
        footprint_add_topic(&sum, topic);
        topic_count++;
        partition_count += topic->partition_count;
    }
    struct disk_space space = store_disk_space(services->store);
    struct point_status point = admin_point_status(services);
    bool sees_settings = admin_may(call, ACL_DESCRIBE_CONFIGS, ACL_CLUSTER, ACL_CLUSTER_NAME);
    json_t *reply = REPLY_OBJECT(
        {"version", reply_string(VARVE_VERSION)},
        {"cluster_id", reply_string(UUID_TEXT(services->cluster_id))},
        {"node_id", json_integer(settings->node_id)},
        {"started_ms", json_integer(admin_wall_ms(call) - admin_uptime_ms(call))},
        {"now_ms", json_integer(admin_wall_ms(call))},
        {"data_dir", reply_string(sees_settings ? settings->data_dir : "")},
        {"durability", reply_string(settings->durability == DURABILITY_OS ? "os" : "fsync")},
        {"bucket_url", reply_string(sees_settings ? settings->bucket_url : NULL)},
        {"read_only", json_boolean(point.is_read_only)}, {"listeners", listeners},
        {"topic_count", json_integer(topic_count)},
        {"partition_count", json_integer(partition_count)},
        {"size_bytes", reply_size(sum.size_bytes)}, {"local_bytes", reply_size(sum.local_bytes)},
        {"disk_size_bytes", reply_size(space.total_bytes)},
        {"disk_free_bytes", reply_size(space.free_bytes)},
        {"problems", problems_json(call, space, &point)});
    return admin_reply(call, reply);
}

static json_t *histogram_json(const struct histogram *histogram) {
    json_t *counts = json_array();
    for (size_t i = 0; i < COUNT_OF(histogram->counts); i++) {
        reply_append(counts, reply_size(histogram->counts[i]));
    }
    return REPLY_OBJECT({"counts", counts}, {"sum_us", reply_size(histogram->sum_us)});
}

bool admin_get_stats(struct admin_call *call) {
    if (!admin_check_input(call)) return false;
    const struct admin_sources *sources = call->sources;
    struct served_api *const *apis = sources->dispatcher->apis;
    uint64_t request_count = 0;
    uint64_t error_count = 0;
    for (int key = 0; key < API_KEY_END; key++) {
        if (apis[key] == NULL) continue;
        request_count += apis[key]->request_count;
        for (int i = 0; i < DISPATCHER_ERROR_SLOT_COUNT; i++) {
            error_count += apis[key]->error_counts[i];
        }
    }
    json_t *bounds = json_array();
    for (int i = 0; i < HISTOGRAM_BUCKET_COUNT; i++) {
        reply_append(bounds, json_integer(histogram_bounds_us[i]));
    }
    const struct record_traffic *traffic = call->services->traffic;
    struct disk_space space = store_disk_space(call->services->store);
    json_t *reply = REPLY_OBJECT(
        {"now_ms", json_integer(admin_wall_ms(call))},
        {"uptime_ms", json_integer(admin_uptime_ms(call))},
        {"produced_records", reply_size(traffic->produced_records)},
        {"produced_bytes", reply_size(traffic->produced_bytes)},
        {"fetched_bytes", reply_size(traffic->fetched_bytes)},
        {"request_count", reply_size(request_count)}, {"error_count", reply_size(error_count)},
        {"connection_count", reply_size(sources->count_connections(sources->context))},
        {"cpu_ms", json_integer(process_cpu_us() / 1000)},
        {"resident_bytes", json_integer(process_resident_bytes())},
        {"disk_size_bytes", reply_size(space.total_bytes)},
        {"disk_free_bytes", reply_size(space.free_bytes)}, {"latency_bounds_us", bounds},
        {"produce_latency", histogram_json(&apis[API_PRODUCE]->duration)},
        {"fetch_latency", histogram_json(&apis[API_FETCH]->duration)});
    return admin_reply(call, reply);
}
