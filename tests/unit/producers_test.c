#include "log/producers.h"
#include "support/test.h"

struct log {
    struct producers producers;
    int64_t end;
    int64_t wall_ms;
    struct aborted_range aborted; /* The last one. */
};

static void log_cleanup(struct log *log) {
    producers_deinit(&log->producers);
}

static struct batch_header batch(int64_t id, int16_t epoch, int32_t sequence, int32_t count) {
    return (struct batch_header){
        .producer_id = id,
        .producer_epoch = epoch,
        .base_sequence = sequence,
        .last_offset_delta = count - 1,
    };
}

static struct batch_header in_txn(struct batch_header header) {
    header.attributes |= BATCH_TRANSACTIONAL;
    return header;
}

static enum kafka_error offer(struct log *log, struct batch_header header, struct marker marker) {
    enum kafka_error refused =
        producers_check(&log->producers, &header, &marker, SEQUENCE_FROM_ANY);
    if (refused != KAFKA_NONE) return refused;
    header.base_offset = log->end;
    log->end = batch_end_offset(&header);
    struct aborted_range aborted;
    if (producers_apply(&log->producers, &header, &marker, log->wall_ms, &aborted)) {
        log->aborted = aborted;
    }
    return KAFKA_NONE;
}

static enum kafka_error append(struct log *log, struct batch_header header) {
    return offer(log, header, (struct marker){0});
}

static enum kafka_error end_txn(struct log *log, int64_t id, int16_t epoch, enum marker_kind kind,
                                int32_t coordinator_epoch) {
    struct batch_header header = in_txn(batch(id, epoch, -1, 1));
    header.attributes |= BATCH_CONTROL;
    return offer(log, header,
                 (struct marker){.kind = kind, .coordinator_epoch = coordinator_epoch});
}

static int64_t duplicate_of(const struct log *log, struct batch_header header) {
    const struct producer_batch *original = producers_find_duplicate(&log->producers, &header);
    return original == NULL ? -1 : original->base_offset;
}

static void the_last_five_batches_are_known_again(void **state) {
    AUTO(log) log = {0};
    for (int32_t i = 0; i < 6; i++)
        assert_int_equal(append(&log, batch(1, 0, i * 2, 2)), KAFKA_NONE);
    assert_int_equal(duplicate_of(&log, batch(1, 0, 0, 2)), -1);
    assert_int_equal(duplicate_of(&log, batch(1, 0, 2, 2)), 2);
    assert_int_equal(duplicate_of(&log, batch(1, 0, 2, 1)), -1);
    assert_int_equal(duplicate_of(&log, batch(1, 1, 2, 2)), -1);
    assert_int_equal(append(&log, batch(1, 0, 13, 1)), KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER);
}

static void sequences_wrap_to_zero_even_inside_a_batch(void **state) {
    AUTO(log) log = {0};
    assert_int_equal(append(&log, batch(1, 0, INT32_MAX, 1)), KAFKA_NONE);
    assert_int_equal(append(&log, batch(1, 0, 0, 1)), KAFKA_NONE);
    assert_int_equal(append(&log, batch(2, 0, INT32_MAX - 1, 4)), KAFKA_NONE);
    assert_int_equal(append(&log, batch(2, 0, 2, 1)), KAFKA_NONE);
}

static void a_higher_epoch_starts_at_zero_and_fences_the_lower(void **state) {
    AUTO(log) log = {0};
    assert_int_equal(append(&log, batch(1, 3, 9, 1)), KAFKA_NONE);
    assert_int_equal(append(&log, batch(1, 4, 10, 1)), KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER);
    assert_int_equal(append(&log, batch(1, 4, 0, 1)), KAFKA_NONE);
    assert_int_equal(append(&log, batch(1, 3, 10, 1)), KAFKA_INVALID_PRODUCER_EPOCH);
    assert_int_equal(duplicate_of(&log, batch(1, 4, 9, 1)), -1);

    struct batch_header unknown = batch(2, 0, 5, 1);
    assert_int_equal(producers_check(&log.producers, &unknown, NULL, SEQUENCE_FROM_ZERO),
                     KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER);
}

static void the_oldest_open_transaction_holds_the_stable_offset(void **state) {
    AUTO(log) log = {0};
    assert_int_equal(append(&log, in_txn(batch(1, 0, 0, 2))), KAFKA_NONE);
    assert_int_equal(append(&log, in_txn(batch(2, 0, 0, 2))), KAFKA_NONE);
    assert_int_equal(append(&log, batch(1, 0, 2, 1)), KAFKA_INVALID_TXN_STATE);
    assert_int_equal(producers_stable_offset(&log.producers, log.end), 0);

    assert_int_equal(end_txn(&log, 1, 1, MARKER_ABORT, 5), KAFKA_NONE);
    assert_memory_equal(&log.aborted, (&(struct aborted_range){1, 0, 4, 2}), sizeof log.aborted);
    assert_int_equal(end_txn(&log, 1, 1, MARKER_ABORT, 4), KAFKA_TRANSACTION_COORDINATOR_FENCED);
    assert_int_equal(end_txn(&log, 1, 0, MARKER_ABORT, 5), KAFKA_INVALID_PRODUCER_EPOCH);
    assert_int_equal(end_txn(&log, 1, 1, MARKER_ABORT, 5), KAFKA_NONE);
    assert_int_equal(end_txn(&log, 2, 0, MARKER_COMMIT, 5), KAFKA_NONE);
    assert_int_equal(log.aborted.marker_offset, 4);
    assert_int_equal(producers_stable_offset(&log.producers, log.end), log.end);
}

static void only_idle_producers_outside_a_transaction_expire(void **state) {
    AUTO(log) log = {.wall_ms = 100};
    assert_int_equal(append(&log, batch(1, 0, 0, 1)), KAFKA_NONE);
    assert_int_equal(append(&log, in_txn(batch(2, 0, 0, 1))), KAFKA_NONE);
    log.wall_ms = 200;
    assert_int_equal(append(&log, batch(3, 0, 0, 1)), KAFKA_NONE);
    assert_false(producers_any_idle(&log.producers, 100));
    producers_drop_idle(&log.producers, 200);
    assert_null(producers_find(&log.producers, 1));
    assert_non_null(producers_find(&log.producers, 2));
    assert_non_null(producers_find(&log.producers, 3));
    assert_int_equal(append(&log, batch(1, 0, 77, 1)), KAFKA_NONE);
}

static void decoding_puts_open_transactions_back_in_order(void **state) {
    AUTO(log) log = {0};
    assert_int_equal(append(&log, batch(1, 0, 0, 3)), KAFKA_NONE);
    assert_int_equal(append(&log, in_txn(batch(2, 0, 0, 1))), KAFKA_NONE);
    assert_int_equal(append(&log, in_txn(batch(1, 0, 3, 1))), KAFKA_NONE);
    AUTO(writer) out = {0};
    producers_encode(&log.producers, &out);

    AUTO(log) copy = {0};
    struct reader in = reader_of(writer_result(&out));
    producers_decode(&copy.producers, &in);
    assert_ok(reader_check(&in, &err));
    assert_int_equal(producers_stable_offset(&copy.producers, 5), 3);
    assert_int_equal(duplicate_of(&copy, batch(1, 0, 3, 1)), 4);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_last_five_batches_are_known_again),
        cmocka_unit_test(sequences_wrap_to_zero_even_inside_a_batch),
        cmocka_unit_test(a_higher_epoch_starts_at_zero_and_fences_the_lower),
        cmocka_unit_test(the_oldest_open_transaction_holds_the_stable_offset),
        cmocka_unit_test(only_idle_producers_outside_a_transaction_expire),
        cmocka_unit_test(decoding_puts_open_transactions_back_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
