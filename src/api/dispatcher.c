#include "api/dispatcher.h"

void dispatcher_init(struct dispatcher *dispatcher, struct routes routes,
                     const struct services *services, struct memory_pools *pools) {
    *dispatcher = (struct dispatcher){.services = services, .pools = pools};
    for (size_t i = 0; i < routes.count; i++) {
        const struct route *route = &routes.items[i];
        const struct api_type *type = api_type_find(route->key);
        CHECK(type != NULL && dispatcher->apis[route->key] == NULL);
        CHECK(route->version_min >= type->version_min && route->version_max <= type->version_max);
        CHECK(route_is_complete(route));
        struct served_api *api = MEM_NEW(struct served_api);
        api->route = route;
        api->type = type;
        dispatcher->apis[route->key] = api;
    }
}

void dispatcher_deinit(struct dispatcher *dispatcher) {
    for (int key = 0; key < API_KEY_END; key++) mem_free(TAKE(dispatcher->apis[key]));
}

bool dispatcher_find(const struct dispatcher *dispatcher, int key, int version,
                     struct served_api **out, struct error *err) {
    struct served_api *api = key >= 0 && key < API_KEY_END ? dispatcher->apis[key] : NULL;
    if (api == NULL) {
        const struct api_type *type = api_type_find(key);
        if (type == NULL) return error_set(err, ERR_UNSUPPORTED, "unknown API key %d", key);
        return error_set(err, ERR_UNSUPPORTED, "%s (API key %d) is not supported", type->name, key);
    }
    const struct route *route = api->route;
    if (key != API_API_VERSIONS && (version < route->version_min || version > route->version_max)) {
        return error_set(err, ERR_UNSUPPORTED, "%s version %d is not supported, only %d to %d",
                         api->type->name, version, route->version_min, route->version_max);
    }
    *out = api;
    return true;
}

void served_api_count_error(struct served_api *api, enum kafka_error code) {
    if (code == KAFKA_NONE || code < -1 || code + 1 >= DISPATCHER_ERROR_SLOT_COUNT) return;
    atomic_fetch_add_explicit(&api->error_counts[code + 1], 1, memory_order_relaxed);
}

static void write_error_counts(const struct served_api *api, struct writer *page) {
    for (int slot = 0; slot < DISPATCHER_ERROR_SLOT_COUNT; slot++) {
        uint64_t count = api->error_counts[slot];
        if (count == 0) continue;
        struct metric_label labels[] = {{"api", bytes_of(api->type->name)},
                                        {"error", bytes_of(kafka_error_name(slot - 1))}};
        metrics_sample(page, "varve_request_errors_total",
                       (struct metric_labels){labels, COUNT_OF(labels)}, (double)count);
    }
}

void dispatcher_write_metrics(const struct dispatcher *dispatcher, struct writer *page) {
    metrics_describe(page, "varve_requests_total", METRIC_COUNTER, "Requests begun, by API.");
    for (int key = 0; key < API_KEY_END; key++) {
        const struct served_api *api = dispatcher->apis[key];
        if (api == NULL) continue;
        metrics_sample(page, "varve_requests_total", METRIC_LABEL("api", api->type->name),
                       (double)api->request_count);
    }
    metrics_describe(page, "varve_request_errors_total", METRIC_COUNTER,
                     "Error codes in replies, by API and code.");
    for (int key = 0; key < API_KEY_END; key++) {
        if (dispatcher->apis[key] != NULL) write_error_counts(dispatcher->apis[key], page);
    }
    metrics_describe(page, "varve_request_duration_seconds", METRIC_HISTOGRAM,
                     "From a request's arrival until its reply is ready, by API.");
    for (int key = 0; key < API_KEY_END; key++) {
        const struct served_api *api = dispatcher->apis[key];
        if (api == NULL || api->request_count == 0) continue;
        metrics_histogram(page, "varve_request_duration_seconds",
                          METRIC_LABEL("api", api->type->name), &api->duration);
    }
}
