/* What all pipelines share: the routes by key, with their counters. Any thread may call. */
#pragma once

#include "api/memory_pools.h"
#include "api/routes.h"
#include "base/metrics.h"
#include "wire/apis.h"

/* Counters for Kafka's error codes, which start at -1. */
enum { DISPATCHER_ERROR_SLOT_COUNT = 160 };

struct served_api {
    const struct route *route;
    const struct api_type *type;
    atomic_uint_fast64_t request_count;
    struct histogram duration;
    atomic_uint_fast64_t error_counts[DISPATCHER_ERROR_SLOT_COUNT];
};

struct dispatcher {
    const struct services *services;
    struct memory_pools *pools;
    struct served_api *apis[API_KEY_END]; /* NULL where there is no route. */
};

/* Borrows all three. */
void dispatcher_init(struct dispatcher *dispatcher, struct routes routes,
                     const struct services *services, struct memory_pools *pools);
void dispatcher_deinit(struct dispatcher *dispatcher);

/* Fails unless such a request gets an answer. ApiVersions gets one at any version. */
MUST_USE bool dispatcher_find(const struct dispatcher *dispatcher, int key, int version,
                              struct served_api **out, struct error *err);

void served_api_count_error(struct served_api *api, enum kafka_error code);

void dispatcher_write_metrics(const struct dispatcher *dispatcher, struct writer *page);
