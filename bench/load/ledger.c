#include "ledger.h"

#include "base/mem.h"

#include <inttypes.h>
#include <string.h>

/* Small enough to stay in the processor's cache. Nothing compresses, so repeats do no harm. */
enum { POOL_START_COUNT = 128 * 1024 };

/* Only the process that wrote a stamp reads it, so the machine's byte order serves. */
struct stamp {
    uint32_t producer;
    uint32_t sequence;
    uint64_t issued_ns;
};
_Static_assert(sizeof(struct stamp) == LEDGER_RECORD_BYTES_MIN, "a stamp fills the least record");

struct ledger {
    const struct load_shape *shape;
    uint8_t *pool;
    size_t stream_count; /* A stream is one producer's records in one partition. */
    uint32_t *issued_counts;
    uint32_t *checked_counts;
};

struct ledger *ledger_new(const struct load_shape *shape) {
    size_t pool_bytes = (size_t)POOL_START_COUNT + shape->record_bytes;
    size_t stream_count = (size_t)shape->producer_count * shape->partition_count;
    struct ledger *ledger = MEM_NEW(struct ledger);
    *ledger = (struct ledger){
        .shape = shape,
        .pool = mem_alloc(pool_bytes),
        .stream_count = stream_count,
        .issued_counts = mem_alloc_array(stream_count, sizeof(uint32_t)),
        .checked_counts = mem_alloc_array(stream_count, sizeof(uint32_t)),
    };
    uint64_t random = load_now_ns();
    for (size_t i = 0; i < pool_bytes; i++) ledger->pool[i] = (uint8_t)load_random(&random);
    return ledger;
}

void ledger_free(struct ledger *ledger) {
    if (ledger == NULL) return;
    mem_free(ledger->pool);
    mem_free(ledger->issued_counts);
    mem_free(ledger->checked_counts);
    mem_free(ledger);
}

static size_t stream_of(const struct ledger *ledger, uint32_t producer, uint32_t partition) {
    return (size_t)producer * ledger->shape->partition_count + partition;
}

static const uint8_t *body_of(const struct ledger *ledger, size_t stream, struct stamp stamp) {
    uint64_t random = (((uint64_t)stream << 32) | stamp.sequence) ^ stamp.issued_ns;
    return ledger->pool + load_random(&random) % POOL_START_COUNT;
}

void ledger_issue(struct ledger *ledger, uint32_t producer, uint32_t partition, uint8_t *value) {
    size_t stream = stream_of(ledger, producer, partition);
    struct stamp stamp = {.producer = producer,
                          .sequence = ledger->issued_counts[stream]++,
                          .issued_ns = load_now_ns()};
    memcpy(value, &stamp, sizeof(stamp));
    memcpy(value + sizeof(stamp), body_of(ledger, stream, stamp),
           ledger->shape->record_bytes - sizeof(stamp));
}

uint64_t ledger_check(struct ledger *ledger, uint32_t partition, const void *value, size_t size) {
    const struct load_shape *shape = ledger->shape;
    if (size != shape->record_bytes) {
        load_fail("partition %" PRIu32 " returned a value of %zu bytes, not %" PRIu32, partition,
                  size, shape->record_bytes);
    }
    struct stamp stamp;
    memcpy(&stamp, value, sizeof(stamp));
    if (stamp.producer >= shape->producer_count || partition >= shape->partition_count) {
        load_fail("partition %" PRIu32 " returned a record that nobody sent", partition);
    }
    size_t stream = stream_of(ledger, stamp.producer, partition);
    uint32_t expected = ledger->checked_counts[stream]++;
    if (stamp.sequence != expected) {
        load_fail("partition %" PRIu32 " returned record %" PRIu32 " of producer %" PRIu32
                  " in place of record %" PRIu32,
                  partition, stamp.sequence, stamp.producer, expected);
    }
    const uint8_t *body = (const uint8_t *)value + sizeof(stamp);
    if (memcmp(body, body_of(ledger, stream, stamp), size - sizeof(stamp)) != 0) {
        load_fail("partition %" PRIu32 " changed record %" PRIu32 " of producer %" PRIu32,
                  partition, stamp.sequence, stamp.producer);
    }
    return stamp.issued_ns;
}

uint64_t ledger_issued_count(const struct ledger *ledger) {
    uint64_t count = 0;
    for (size_t i = 0; i < ledger->stream_count; i++) count += ledger->issued_counts[i];
    return count;
}

void ledger_check_complete(const struct ledger *ledger) {
    uint32_t partition_count = ledger->shape->partition_count;
    for (size_t i = 0; i < ledger->stream_count; i++) {
        if (ledger->checked_counts[i] == ledger->issued_counts[i]) continue;
        load_fail("partition %zu returned %" PRIu32 " records of producer %zu, which sent %" PRIu32,
                  i % partition_count, ledger->checked_counts[i], i / partition_count,
                  ledger->issued_counts[i]);
    }
}
