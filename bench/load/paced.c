/* Producers take turns to send single records at a fixed rate, and never wait for the broker. Each
 * consumer times each record from sending to receipt. Steps: "run MILLISECONDS", and "expired 0",
 * which counts the records that retention has removed. */
#include "audience.h"
#include "base/mem.h"
#include "fleet.h"
#include "latency.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

static const char *const paced_tuning[] = {"linger.ms=0", NULL};

struct paced {
    struct fleet fleet;
    struct audience *audience;
    uint64_t random;
    uint64_t step_record_count;
};

static void *send_at_fixed_rate(void *state) {
    struct paced *paced = state;
    const struct load_shape *shape = paced->fleet.shape;
    uint64_t start_ns = load_now_ns();
    for (uint64_t i = 0; i < paced->step_record_count; i++) {
        load_sleep_until(start_ns + i * LOAD_NS_PER_S / shape->records_per_second);
        uint32_t partition = (uint32_t)(load_random(&paced->random) % shape->partition_count);
        producer_send(&paced->fleet.producers[i % shape->producer_count], partition);
    }
    return NULL;
}

static void *paced_open(const struct load_shape *shape) {
    struct paced *paced = MEM_NEW(struct paced);
    fleet_open(&paced->fleet, shape, &(struct fleet_options){.tuning = paced_tuning});
    paced->audience = audience_open(shape, paced->fleet.ledger);
    audience_start(paced->audience);
    audience_catch_up(paced->audience);
    return paced;
}

static void run_for(struct paced *paced, uint64_t duration_ms) {
    const struct load_shape *shape = paced->fleet.shape;
    uint64_t count = duration_ms * shape->records_per_second / 1000;
    if (count == 0) load_fail("a run of %" PRIu64 " ms holds no record", duration_ms);
    uint64_t receipt_count = count * shape->consumer_count;
    uint64_t *latencies_ns = mem_alloc_array(receipt_count, sizeof(uint64_t));
    paced->step_record_count = count;

    uint64_t start_ns = load_now_ns();
    pthread_t sender;
    if (pthread_create(&sender, NULL, send_at_fixed_rate, paced) != 0) {
        load_fail("cannot start the sending thread");
    }
    audience_read(paced->audience, count, latencies_ns);
    double seconds = load_seconds_since(start_ns);
    pthread_join(sender, NULL);
    for (uint32_t i = 0; i < shape->producer_count; i++) {
        producer_finish(&paced->fleet.producers[i]);
    }
    audience_catch_up(paced->audience);

    struct latency latency = latency_summarise(latencies_ns, receipt_count);
    printf("{\"seconds\": %.6f, \"records\": %" PRIu64 ", \"p50_ms\": %.4f, \"p99_ms\": %.4f}\n",
           seconds, count, latency.p50_ms, latency.p99_ms);
    mem_free(latencies_ns);
}

static void paced_step(void *state, const char *verb, uint64_t amount) {
    struct paced *paced = state;
    if (strcmp(verb, "run") == 0) {
        run_for(paced, amount);
    } else if (strcmp(verb, "expired") == 0) {
        uint64_t count = client_count_expired(paced->fleet.shape, paced->fleet.producers[0].client);
        printf("{\"records\": %" PRIu64 "}\n", count);
    } else {
        load_fail("the paced pattern has no step \"%s\"", verb);
    }
}

static void paced_close(void *state) {
    struct paced *paced = state;
    audience_stop(paced->audience);
    audience_close(paced->audience);
    fleet_close(&paced->fleet);
    mem_free(paced);
}

const struct load_pattern paced_pattern = {"paced", paced_open, paced_step, paced_close};
