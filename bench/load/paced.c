/* Producers take turns to send single records at a fixed rate, and never wait for the broker. One
 * consumer times each record from sending to receipt. Step: "run MILLISECONDS". */
#include "base/mem.h"
#include "consumer.h"
#include "fleet.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const paced_tuning[] = {"linger.ms=0", NULL};

struct paced {
    struct fleet fleet;
    struct consumer *consumer;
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

static int compare_latencies(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static double percentile_ms(const uint64_t *sorted_ns, uint64_t count, uint64_t percent) {
    uint64_t rank = (count * percent + 99) / 100;
    return (double)sorted_ns[rank - 1] / (double)LOAD_NS_PER_MS;
}

static void *paced_open(const struct load_shape *shape) {
    struct paced *paced = MEM_NEW(struct paced);
    fleet_open(&paced->fleet, shape, &(struct fleet_options){.tuning = paced_tuning});
    paced->consumer = consumer_open(shape, paced->fleet.ledger);
    consumer_start(paced->consumer);
    consumer_catch_up(paced->consumer);
    return paced;
}

static void paced_step(void *state, const char *verb, uint64_t duration_ms) {
    struct paced *paced = state;
    const struct load_shape *shape = paced->fleet.shape;
    if (strcmp(verb, "run") != 0) load_fail("the paced pattern has no step \"%s\"", verb);
    uint64_t count = duration_ms * shape->records_per_second / 1000;
    if (count == 0) load_fail("a run of %" PRIu64 " ms holds no record", duration_ms);
    uint64_t *latencies_ns = mem_alloc_array(count, sizeof(uint64_t));
    paced->step_record_count = count;

    uint64_t start_ns = load_now_ns();
    pthread_t sender;
    if (pthread_create(&sender, NULL, send_at_fixed_rate, paced) != 0) {
        load_fail("cannot start the sending thread");
    }
    consumer_read(paced->consumer, count, latencies_ns);
    double seconds = load_seconds_since(start_ns);
    pthread_join(sender, NULL);
    for (uint32_t i = 0; i < shape->producer_count; i++) {
        producer_finish(&paced->fleet.producers[i]);
    }
    ledger_check_complete(paced->fleet.ledger);

    qsort(latencies_ns, count, sizeof(uint64_t), compare_latencies);
    printf("{\"seconds\": %.6f, \"records\": %" PRIu64 ", \"p50_ms\": %.4f, \"p99_ms\": %.4f}\n",
           seconds, count, percentile_ms(latencies_ns, count, 50),
           percentile_ms(latencies_ns, count, 99));
    mem_free(latencies_ns);
}

static void paced_close(void *state) {
    struct paced *paced = state;
    consumer_stop(paced->consumer);
    consumer_close(paced->consumer);
    fleet_close(&paced->fleet);
    mem_free(paced);
}

const struct load_pattern paced_pattern = {"paced", paced_open, paced_step, paced_close};
