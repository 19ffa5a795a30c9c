#include "ledger.h"

#include "base/mem.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* Bytes stay in the processor's cache, and their repeats do no harm as nothing compresses them.
 * Text is far more than a batch, or a codec would shrink whole records to references. */
enum { BYTES_START_COUNT = 128 * 1024, TEXT_START_COUNT = 32 * 1024 * 1024 };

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
    size_t start_count;  /* Of the places in the pool where a body may start. A power of two. */
    size_t stream_count; /* A stream is one producer's records in one partition. */
    uint32_t *issued_counts;
};

struct checklist {
    const struct ledger *ledger;
    uint32_t *checked_counts;
};

static void fill_with_bytes(uint8_t *pool, size_t size, uint64_t random) {
    for (size_t i = 0; i < size; i++) pool[i] = (uint8_t)load_random(&random);
}

/* Like an application's events: the same field names, a few common words, and varied numbers. */
static void fill_with_text(uint8_t *pool, size_t size, uint64_t random) {
    static const char *const actions[] = {"view", "search", "add_to_cart", "checkout"};
    static const char *const devices[] = {"phone", "tablet", "desktop", "television"};
    for (size_t pos = 0; pos < size;) {
        uint64_t bits = load_random(&random);
        char line[160];
        size_t length = (size_t)snprintf(
            line, sizeof(line),
            "{\"user_id\":%u,\"action\":\"%s\",\"device\":\"%s\",\"item\":\"sku-%05x\","
            "\"duration_ms\":%u,\"status\":\"ok\"}\n",
            (unsigned)(bits & 0xffffff), actions[(bits >> 24) & 3], devices[(bits >> 26) & 3],
            (unsigned)((bits >> 28) & 0xfffff), (unsigned)(bits >> 52));
        if (length > size - pos) length = size - pos;
        memcpy(pool + pos, line, length);
        pos += length;
    }
}

struct ledger *ledger_new(const struct load_shape *shape) {
    size_t start_count = shape->compressible ? TEXT_START_COUNT : BYTES_START_COUNT;
    size_t pool_bytes = start_count + shape->record_bytes;
    size_t stream_count = (size_t)shape->producer_count * shape->partition_count;
    struct ledger *ledger = MEM_NEW(struct ledger);
    *ledger = (struct ledger){
        .shape = shape,
        .pool = mem_alloc(pool_bytes),
        .start_count = start_count,
        .stream_count = stream_count,
        .issued_counts = mem_alloc_array(stream_count, sizeof(uint32_t)),
    };
    (shape->compressible ? fill_with_text : fill_with_bytes)(ledger->pool, pool_bytes,
                                                             load_now_ns());
    return ledger;
}

void ledger_free(struct ledger *ledger) {
    if (ledger == NULL) return;
    mem_free(ledger->pool);
    mem_free(ledger->issued_counts);
    mem_free(ledger);
}

static size_t stream_of(const struct ledger *ledger, uint32_t producer, uint32_t partition) {
    return (size_t)producer * ledger->shape->partition_count + partition;
}

static const uint8_t *body_of(const struct ledger *ledger, size_t stream, struct stamp stamp) {
    uint64_t random = (((uint64_t)stream << 32) | stamp.sequence) ^ stamp.issued_ns;
    return ledger->pool + (load_random(&random) & (ledger->start_count - 1));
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

struct checklist *ledger_checklist_new(const struct ledger *ledger) {
    struct checklist *checklist = MEM_NEW(struct checklist);
    checklist->ledger = ledger;
    checklist->checked_counts = mem_alloc_array(ledger->stream_count, sizeof(uint32_t));
    return checklist;
}

void ledger_checklist_free(struct checklist *checklist) {
    if (checklist == NULL) return;
    mem_free(checklist->checked_counts);
    mem_free(checklist);
}

uint64_t ledger_check(struct checklist *checklist, uint32_t partition, const void *value,
                      size_t size) {
    const struct ledger *ledger = checklist->ledger;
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
    uint32_t expected = checklist->checked_counts[stream]++;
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

void ledger_check_complete(const struct checklist *checklist) {
    const struct ledger *ledger = checklist->ledger;
    uint32_t partition_count = ledger->shape->partition_count;
    for (size_t i = 0; i < ledger->stream_count; i++) {
        if (checklist->checked_counts[i] == ledger->issued_counts[i]) continue;
        load_fail("partition %zu returned %" PRIu32 " records of producer %zu, which sent %" PRIu32,
                  i % partition_count, checklist->checked_counts[i], i / partition_count,
                  ledger->issued_counts[i]);
    }
}
