#include "log/producers.h"

enum { PRODUCER_ENCODED_BYTES_MIN = 47 };

struct producer {
    UT_hash_handle hh;
    int64_t id;
    struct link open_link;
    struct producer_state state;
};

/* Sequences wrap from 2^31-1 to 0. */
static int32_t sequence_after(int32_t sequence, int32_t count) {
    return (int32_t)(((uint32_t)sequence + (uint32_t)count) & INT32_MAX);
}

int32_t producer_last_sequence(const struct producer_state *producer) {
    if (producer->batch_count == 0) return -1;
    const struct producer_batch *last = &producer->batches[producer->batch_count - 1];
    return sequence_after(last->base_sequence, last->last_offset_delta);
}

static struct producer *find(const struct producers *producers, int64_t id) {
    struct producer *producer = NULL;
    MAP_FIND(producers->table, &id, producer);
    return producer;
}

static struct producer *add(struct producers *producers, int64_t id) {
    struct producer *producer = MEM_NEW(struct producer);
    producer->id = id;
    producer->state = (struct producer_state){
        .id = id,
        .epoch = -1,
        .coordinator_epoch = -1,
        .marker_offset = -1,
        .txn_first_offset = -1,
    };
    MAP_ADD(producers->table, id, producer);
    return producer;
}

void producers_deinit(struct producers *producers) {
    struct producer *next = producers->table;
    HASH_CLEAR(hh, producers->table);
    while (next != NULL) {
        struct producer *producer = next;
        next = producer->hh.next;
        mem_free(producer);
    }
    *producers = (struct producers){0};
}

const struct producer_state *producers_find(const struct producers *producers, int64_t id) {
    struct producer *producer = find(producers, id);
    return producer == NULL ? NULL : &producer->state;
}

size_t producers_count(const struct producers *producers) {
    return HASH_COUNT(producers->table);
}

void producers_list(const struct producers *producers, struct producer_states *out) {
    for (struct producer *each = producers->table; each != NULL; each = each->hh.next) {
        *ARRAY_PUSH(out) = each->state;
    }
}

static int64_t first_offset_of(const struct link *open_link) {
    return CONTAINER_OF(open_link, struct producer, open_link)->state.txn_first_offset;
}

int64_t producers_stable_offset(const struct producers *producers, int64_t end_offset) {
    return producers->open.first == NULL ? end_offset : first_offset_of(producers->open.first);
}

const struct producer_batch *producers_find_duplicate(const struct producers *producers,
                                                      const struct batch_header *header) {
    if (header->producer_id < 0) return NULL;
    const struct producer_state *producer = producers_find(producers, header->producer_id);
    if (producer == NULL || producer->epoch != header->producer_epoch) return NULL;
    for (size_t i = 0; i < producer->batch_count; i++) {
        const struct producer_batch *batch = &producer->batches[i];
        if (batch->base_sequence == header->base_sequence &&
            batch->last_offset_delta == header->last_offset_delta) {
            return batch;
        }
    }
    return NULL;
}

static bool is_in_sequence(const struct producer_state *producer, const struct batch_header *header,
                           enum sequence_rule rule) {
    if (rule == SEQUENCE_NONE) return true;
    if (producer == NULL) return rule == SEQUENCE_FROM_ANY || header->base_sequence == 0;
    if (header->producer_epoch != producer->epoch) return header->base_sequence == 0;
    return header->base_sequence == sequence_after(producer_last_sequence(producer), 1);
}

enum kafka_error producers_check(const struct producers *producers,
                                 const struct batch_header *header, const struct marker *marker,
                                 enum sequence_rule rule) {
    if (header->producer_id < 0) return KAFKA_NONE;
    const struct producer_state *producer = producers_find(producers, header->producer_id);
    if (producer != NULL && header->producer_epoch < producer->epoch) {
        return KAFKA_INVALID_PRODUCER_EPOCH;
    }
    if (header->attributes & BATCH_CONTROL) {
        bool is_stale = producer != NULL && marker->coordinator_epoch < producer->coordinator_epoch;
        return is_stale ? KAFKA_TRANSACTION_COORDINATOR_FENCED : KAFKA_NONE;
    }
    if (!is_in_sequence(producer, header, rule)) return KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER;
    bool is_open = producer != NULL && producer->txn_first_offset >= 0;
    if (is_open && !(header->attributes & BATCH_TRANSACTIONAL)) return KAFKA_INVALID_TXN_STATE;
    return KAFKA_NONE;
}

static void remember_batch(struct producer_state *producer, const struct batch_header *header) {
    if (producer->batch_count == PRODUCER_BATCH_COUNT_MAX) {
        producer->batch_count--;
        memmove(producer->batches, producer->batches + 1,
                producer->batch_count * sizeof *producer->batches);
    }
    producer->batches[producer->batch_count++] = (struct producer_batch){
        .base_offset = header->base_offset,
        .max_timestamp = header->max_timestamp,
        .base_sequence = header->base_sequence,
        .last_offset_delta = header->last_offset_delta,
    };
}

static void open_txn(struct producers *producers, struct producer *producer, int64_t offset) {
    producer->state.txn_first_offset = offset;
    struct link *next = NULL;
    for (struct link *link = producers->open.last; link != NULL; link = link->previous) {
        if (first_offset_of(link) <= offset) break;
        next = link;
    }
    list_insert(&producers->open, &producer->open_link, next);
}

void producers_copy_open(const struct producers *producers, struct producers *out) {
    LIST_EACH(link, &producers->open) {
        const struct producer *source = CONTAINER_OF(link, struct producer, open_link);
        struct producer *copy = add(out, source->id);
        copy->state = source->state;
        list_append(&out->open, &copy->open_link);
    }
}

bool producers_apply(struct producers *producers, const struct batch_header *header,
                     const struct marker *marker, int64_t wall_ms, struct aborted_range *aborted) {
    if (header->producer_id < 0) return false;
    struct producer *producer = find(producers, header->producer_id);
    if (producer == NULL) producer = add(producers, header->producer_id);
    struct producer_state *state = &producer->state;
    if (state->epoch != header->producer_epoch) state->batch_count = 0;
    state->epoch = header->producer_epoch;
    state->last_timestamp = header->max_timestamp;
    state->last_wall_ms = wall_ms;

    bool is_open = state->txn_first_offset >= 0;
    if (!(header->attributes & BATCH_CONTROL)) {
        if (header->base_sequence >= 0) remember_batch(state, header);
        if (!is_open && (header->attributes & BATCH_TRANSACTIONAL)) {
            open_txn(producers, producer, header->base_offset);
        }
        return false;
    }
    state->coordinator_epoch = marker->coordinator_epoch;
    state->marker_offset = header->base_offset;
    if (!is_open) return false;
    list_remove(&producers->open, &producer->open_link);
    *aborted = (struct aborted_range){
        .producer_id = state->id,
        .first_offset = state->txn_first_offset,
        .marker_offset = header->base_offset,
        .stable_offset = producers_stable_offset(producers, batch_end_offset(header)),
    };
    state->txn_first_offset = -1;
    return marker->kind == MARKER_ABORT;
}

static bool is_idle(const struct producer *producer, int64_t wall_ms) {
    return producer->state.last_wall_ms < wall_ms && producer->state.txn_first_offset < 0;
}

bool producers_any_idle(const struct producers *producers, int64_t wall_ms) {
    for (struct producer *each = producers->table; each != NULL; each = each->hh.next) {
        if (is_idle(each, wall_ms)) return true;
    }
    return false;
}

/* Builds a new table, so that its buckets shrink too. */
void producers_drop_idle(struct producers *producers, int64_t wall_ms) {
    struct producer *next = producers->table;
    HASH_CLEAR(hh, producers->table);
    while (next != NULL) {
        struct producer *producer = next;
        next = producer->hh.next;
        if (is_idle(producer, wall_ms)) {
            mem_free(producer);
        } else {
            MAP_ADD(producers->table, id, producer);
        }
    }
}

void producers_encode(const struct producers *producers, struct writer *out) {
    writer_u32(out, HASH_COUNT(producers->table));
    for (struct producer *each = producers->table; each != NULL; each = each->hh.next) {
        const struct producer_state *state = &each->state;
        writer_i64(out, state->id);
        writer_i16(out, state->epoch);
        writer_i32(out, state->coordinator_epoch);
        writer_i64(out, state->marker_offset);
        writer_i64(out, state->txn_first_offset);
        writer_i64(out, state->last_timestamp);
        writer_i64(out, state->last_wall_ms);
        writer_u8(out, (uint8_t)state->batch_count);
        for (size_t i = 0; i < state->batch_count; i++) {
            writer_i64(out, state->batches[i].base_offset);
            writer_i64(out, state->batches[i].max_timestamp);
            writer_i32(out, state->batches[i].base_sequence);
            writer_i32(out, state->batches[i].last_offset_delta);
        }
    }
}

static void decode_producer(struct producers *producers, struct reader *in) {
    int64_t id = reader_i64(in);
    if (find(producers, id) != NULL) reader_fail(in, "a producer is listed twice");
    if (!reader_ok(in)) return;
    struct producer *producer = add(producers, id);
    struct producer_state *state = &producer->state;
    state->epoch = reader_i16(in);
    state->coordinator_epoch = reader_i32(in);
    state->marker_offset = reader_i64(in);
    int64_t txn_first_offset = reader_i64(in);
    if (txn_first_offset >= 0) open_txn(producers, producer, txn_first_offset);
    state->last_timestamp = reader_i64(in);
    state->last_wall_ms = reader_i64(in);
    size_t batch_count = reader_u8(in);
    if (batch_count > PRODUCER_BATCH_COUNT_MAX) reader_fail(in, "a producer has too many batches");
    while (reader_ok(in) && state->batch_count < batch_count) {
        struct producer_batch *batch = &state->batches[state->batch_count++];
        batch->base_offset = reader_i64(in);
        batch->max_timestamp = reader_i64(in);
        batch->base_sequence = reader_i32(in);
        batch->last_offset_delta = reader_i32(in);
    }
}

void producers_decode(struct producers *producers, struct reader *in) {
    for (size_t left = reader_count(in, PRODUCER_ENCODED_BYTES_MIN); left > 0; left--) {
        decode_producer(producers, in);
    }
}
