/* Each producer, on a thread of its own, writes a few records to random partitions and waits for
 * the broker, over and over. A write may be a transaction. Step: "run MILLISECONDS". */
#include "base/mem.h"
#include "consumer.h"
#include "fleet.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

static const char *const waiting_tuning[] = {"linger.ms=0", NULL};

struct writer_thread {
    pthread_t thread;
    const struct load_shape *shape;
    struct producer *producer;
    uint64_t random;
    uint64_t deadline_ns;
    uint64_t write_count;
};

static void *write_until_deadline(void *state) {
    struct writer_thread *writer = state;
    const struct load_shape *shape = writer->shape;
    do {
        producer_begin(writer->producer);
        for (uint32_t i = 0; i < shape->write_record_count; i++) {
            uint64_t partition = load_random(&writer->random) % shape->partition_count;
            producer_send(writer->producer, (uint32_t)partition);
        }
        producer_finish(writer->producer);
        writer->write_count++;
    } while (load_now_ns() < writer->deadline_ns);
    return NULL;
}

static void *waiting_open(const struct load_shape *shape) {
    struct fleet *fleet = MEM_NEW(struct fleet);
    fleet_open(fleet, shape, &(struct fleet_options){.tuning = waiting_tuning});
    return fleet;
}

static void *transaction_open(const struct load_shape *shape) {
    struct fleet *fleet = MEM_NEW(struct fleet);
    struct fleet_options options = {.tuning = waiting_tuning, .transactional = true};
    fleet_open(fleet, shape, &options);
    return fleet;
}

static void waiting_step(void *state, const char *verb, uint64_t duration_ms) {
    struct fleet *fleet = state;
    const struct load_shape *shape = fleet->shape;
    if (strcmp(verb, "run") != 0) load_fail("this pattern has no step \"%s\"", verb);
    struct writer_thread *writers = mem_alloc_array(shape->producer_count, sizeof(*writers));
    uint64_t seeds = ledger_issued_count(fleet->ledger);
    uint64_t start_ns = load_now_ns();
    for (uint32_t i = 0; i < shape->producer_count; i++) {
        writers[i] = (struct writer_thread){
            .shape = shape,
            .producer = &fleet->producers[i],
            .random = load_random(&seeds),
            .deadline_ns = start_ns + duration_ms * LOAD_NS_PER_MS,
        };
        if (pthread_create(&writers[i].thread, NULL, write_until_deadline, &writers[i]) != 0) {
            load_fail("cannot start the thread of producer %" PRIu32, i);
        }
    }
    uint64_t write_count = 0;
    for (uint32_t i = 0; i < shape->producer_count; i++) {
        pthread_join(writers[i].thread, NULL);
        write_count += writers[i].write_count;
    }
    printf("{\"seconds\": %.6f, \"writes\": %" PRIu64 "}\n", load_seconds_since(start_ns),
           write_count);
    mem_free(writers);
}

static void waiting_close(void *state) {
    struct fleet *fleet = state;
    struct consumer *consumer = consumer_open(fleet->shape, fleet->ledger);
    consumer_start(consumer);
    consumer_catch_up(consumer);
    consumer_stop(consumer);
    consumer_close(consumer);
    fleet_close(fleet);
    mem_free(fleet);
}

const struct load_pattern waiting_pattern = {"waiting", waiting_open, waiting_step, waiting_close};
const struct load_pattern transaction_pattern = {"transaction", transaction_open, waiting_step,
                                                 waiting_close};
