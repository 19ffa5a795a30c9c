/* One producer writes as fast as it can, in full batches. Later each consumer reads it all.
 * Steps: "produce RECORDS" and "fetch 0". */
#include "audience.h"
#include "base/mem.h"
#include "fleet.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const char *const bulk_tuning[] = {
    "batch.size=1000000",
    "linger.ms=1000", /* A batch leaves when it is full, or at the end of the step. */
    "queue.buffering.max.kbytes=40960",
    NULL,
};

struct bulk {
    struct fleet fleet;
    struct audience *audience;
};

static void produce_records(struct bulk *bulk, uint64_t count) {
    struct producer *producer = &bulk->fleet.producers[0];
    uint32_t partition_count = bulk->fleet.shape->partition_count;
    for (uint64_t i = 0; i < count; i++) producer_send(producer, (uint32_t)(i % partition_count));
    producer_finish(producer);
}

static void *bulk_open(const struct load_shape *shape) {
    if (shape->producer_count != 1) load_fail("the bulk pattern has one producer");
    struct bulk *bulk = MEM_NEW(struct bulk);
    fleet_open(&bulk->fleet, shape, &(struct fleet_options){.tuning = bulk_tuning});
    bulk->audience = audience_open(shape, bulk->fleet.ledger);
    audience_start(bulk->audience);
    audience_catch_up(bulk->audience);
    audience_stop(bulk->audience);
    return bulk;
}

static void bulk_step(void *state, const char *verb, uint64_t amount) {
    struct bulk *bulk = state;
    uint64_t start_ns = load_now_ns();
    uint64_t count = amount;
    double seconds = 0;
    if (strcmp(verb, "produce") == 0) {
        produce_records(bulk, count);
        seconds = load_seconds_since(start_ns);
    } else if (strcmp(verb, "fetch") == 0) {
        audience_start(bulk->audience);
        count = audience_catch_up(bulk->audience);
        seconds = load_seconds_since(start_ns);
        audience_stop(bulk->audience);
    } else {
        load_fail("the bulk pattern has no step \"%s\"", verb);
    }
    printf("{\"seconds\": %.6f, \"records\": %" PRIu64 "}\n", seconds, count);
}

static void bulk_close(void *state) {
    struct bulk *bulk = state;
    audience_start(bulk->audience);
    audience_catch_up(bulk->audience);
    audience_stop(bulk->audience);
    audience_close(bulk->audience);
    fleet_close(&bulk->fleet);
    mem_free(bulk);
}

const struct load_pattern bulk_pattern = {"bulk", bulk_open, bulk_step, bulk_close};
