#include "audience.h"

#include "base/mem.h"
#include "consumer.h"

#include <pthread.h>

struct seat {
    struct consumer *consumer;
    pthread_t thread;
    uint64_t record_count;
    uint64_t *latencies_ns;
};

struct audience {
    uint32_t seat_count;
    struct seat *seats;
};

struct audience *audience_open(const struct load_shape *shape, struct ledger *ledger) {
    struct audience *audience = MEM_NEW(struct audience);
    audience->seat_count = shape->consumer_count;
    audience->seats = mem_alloc_array(audience->seat_count, sizeof(struct seat));
    for (uint32_t i = 0; i < audience->seat_count; i++) {
        audience->seats[i].consumer = consumer_open(shape, ledger);
    }
    return audience;
}

void audience_close(struct audience *audience) {
    if (audience == NULL) return;
    for (uint32_t i = 0; i < audience->seat_count; i++) consumer_close(audience->seats[i].consumer);
    mem_free(audience->seats);
    mem_free(audience);
}

void audience_start(struct audience *audience) {
    for (uint32_t i = 0; i < audience->seat_count; i++) consumer_start(audience->seats[i].consumer);
}

void audience_stop(struct audience *audience) {
    for (uint32_t i = 0; i < audience->seat_count; i++) consumer_stop(audience->seats[i].consumer);
}

/* The caller's thread takes the first seat, so a lone consumer costs no thread. */
static void run_in_every_seat(struct audience *audience, void *(*work)(void *)) {
    struct seat *seats = audience->seats;
    for (uint32_t i = 1; i < audience->seat_count; i++) {
        if (pthread_create(&seats[i].thread, NULL, work, &seats[i]) != 0) {
            load_fail("cannot start a consumer's thread");
        }
    }
    work(&seats[0]);
    for (uint32_t i = 1; i < audience->seat_count; i++) pthread_join(seats[i].thread, NULL);
}

static void *read_records(void *state) {
    struct seat *seat = state;
    consumer_read(seat->consumer, seat->record_count, seat->latencies_ns);
    return NULL;
}

void audience_read(struct audience *audience, uint64_t count, uint64_t *latencies_ns) {
    for (uint32_t i = 0; i < audience->seat_count; i++) {
        audience->seats[i].record_count = count;
        audience->seats[i].latencies_ns = latencies_ns + i * count;
    }
    run_in_every_seat(audience, read_records);
}

static void *catch_up(void *state) {
    struct seat *seat = state;
    seat->record_count = consumer_catch_up(seat->consumer);
    return NULL;
}

uint64_t audience_catch_up(struct audience *audience) {
    run_in_every_seat(audience, catch_up);
    return audience->seats[0].record_count;
}
