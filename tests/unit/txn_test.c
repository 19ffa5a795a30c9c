#include "support/test.h"
#include "txn/txn.h"
#include "txn/txn_record.h"

#include "base/mem.h"

enum { ID = 7, FRESH_ID = 8, V1 = false, V2 = true };

static const struct txn_partition orders_0 = {{(const uint8_t *)"orders", 6}, 0};
static const struct txn_partition orders_1 = {{(const uint8_t *)"orders", 6}, 1};
static const struct txn_partition audit_0 = {{(const uint8_t *)"audit", 5}, 0};

static void txn_cleanup(struct txn *txn) {
    txn_deinit(txn);
}

static struct txn_step run(struct txn *txn, struct txn_event event) {
    event.fresh_producer_id = -1;
    struct txn_step step = txn_step(txn, &event);
    if (step.verdict == TXN_NEED_PRODUCER_ID) {
        require(!step.is_changed);
        event.fresh_producer_id = txn->producer.id < 0 ? ID : FRESH_ID;
        step = txn_step(txn, &event);
    }
    require(step.error == KAFKA_NONE || !step.is_changed);
    if (step.is_changed) txn_adopt(txn, &step.next);
    return step;
}

static struct txn_step send(struct txn *txn, enum txn_event_kind kind, int64_t id, int epoch,
                            bool is_v2) {
    return run(txn, (struct txn_event){.kind = kind,
                                       .producer = {id, (int16_t)epoch},
                                       .is_v2 = is_v2,
                                       .timeout_ms = 1000,
                                       .partitions = {&orders_0, 1},
                                       .wall_ms = 5});
}

static void mark(struct txn *txn) {
    run(txn, (struct txn_event){.kind = TXN_EVENT_MARKED});
}

static struct txn idle_at(int epoch) {
    struct txn txn = txn_unused();
    txn.producer = (struct txn_producer){ID, (int16_t)epoch};
    return txn;
}

static struct txn open_at(int epoch) {
    struct txn txn = idle_at(epoch);
    send(&txn, TXN_EVENT_ADD, ID, epoch, V1);
    require(txn.state == TXN_ONGOING);
    return txn;
}

static bool grants(struct txn_step step, int64_t id, int epoch) {
    return step.verdict == TXN_ANSWER && step.error == KAFKA_NONE && step.producer.id == id &&
           step.producer.epoch == epoch;
}

static void each_init_raises_the_epoch(void **state) {
    AUTO(txn) txn = txn_unused();
    require(grants(send(&txn, TXN_EVENT_INIT, -1, -1, V1), ID, 0));
    require(grants(send(&txn, TXN_EVENT_INIT, -1, -1, V1), ID, 1));
    require(send(&txn, TXN_EVENT_INIT, ID, 0, V1).error == KAFKA_PRODUCER_FENCED);
    require(send(&txn, TXN_EVENT_INIT, ID, -1, V1).error == KAFKA_PRODUCER_FENCED);
}

static void a_retried_init_gets_the_same_answer(void **state) {
    AUTO(txn) txn = idle_at(3);
    require(grants(send(&txn, TXN_EVENT_INIT, ID, 3, V1), ID, 4));
    require(grants(send(&txn, TXN_EVENT_INIT, ID, 3, V1), ID, 4));
    require(send(&txn, TXN_EVENT_INIT, ID, 2, V1).error == KAFKA_PRODUCER_FENCED);
    require(send(&txn, TXN_EVENT_INIT, ID + 5, 4, V1).error == KAFKA_PRODUCER_FENCED);
}

static void a_producer_whose_id_expired_starts_afresh(void **state) {
    AUTO(txn) txn = txn_unused();
    require(send(&txn, TXN_EVENT_ADD, 99, 4, V1).error == KAFKA_INVALID_PRODUCER_ID_MAPPING);
    require(send(&txn, TXN_EVENT_ABORT, -1, -1, V2).error == KAFKA_INVALID_PRODUCER_ID_MAPPING);
    require(grants(send(&txn, TXN_EVENT_INIT, 99, 4, V1), ID, 0));
}

static void init_aborts_an_open_transaction_and_fences_its_producer(void **state) {
    AUTO(txn) txn = open_at(3);
    require(send(&txn, TXN_EVENT_INIT, -1, -1, V1).verdict == TXN_HOLD);
    require(txn.state == TXN_PREPARE_ABORT && txn.producer.epoch == 4);
    mark(&txn);
    require(grants(send(&txn, TXN_EVENT_INIT, -1, -1, V1), ID, 5));
    for (enum txn_event_kind kind = TXN_EVENT_INIT; kind <= TXN_EVENT_ABORT; kind++) {
        require(send(&txn, kind, ID, 3, V1).error == KAFKA_PRODUCER_FENCED);
        require(send(&txn, kind, ID, 4, V2).error == KAFKA_PRODUCER_FENCED);
    }
}

static void a_fenced_producer_cannot_abort_its_successor(void **state) {
    AUTO(txn) txn = open_at(3);
    require(send(&txn, TXN_EVENT_INIT, ID, 2, V1).error == KAFKA_PRODUCER_FENCED);
    require(txn.state == TXN_ONGOING);
}

static void requests_are_held_while_markers_are_written(void **state) {
    AUTO(txn) txn = open_at(0);
    send(&txn, TXN_EVENT_COMMIT, ID, 0, V1);
    for (enum txn_event_kind kind = TXN_EVENT_INIT; kind < TXN_EVENT_MARKED; kind++) {
        struct txn_step step = send(&txn, kind, ID, 0, V1);
        require(step.verdict == TXN_HOLD && !step.is_changed);
    }
}

static void the_old_protocol_keeps_its_epoch(void **state) {
    AUTO(txn) txn = idle_at(2);
    require(send(&txn, TXN_EVENT_ABORT, ID, 2, V1).error == KAFKA_INVALID_TXN_STATE);
    require(send(&txn, TXN_EVENT_VERIFY, ID, 2, V1).error == KAFKA_TRANSACTION_ABORTABLE);
    require(send(&txn, TXN_EVENT_ADD, ID, 2, V1).is_changed);
    require(!send(&txn, TXN_EVENT_ADD, ID, 2, V1).is_changed);
    require(grants(send(&txn, TXN_EVENT_VERIFY, ID, 2, V1), ID, 2));
    require(grants(send(&txn, TXN_EVENT_COMMIT, ID, 2, V1), ID, 2));
    mark(&txn);
    require(txn.state == TXN_COMPLETE_COMMIT && txn.partitions.count == 0);
    require(grants(send(&txn, TXN_EVENT_COMMIT, ID, 2, V1), ID, 2));
    require(send(&txn, TXN_EVENT_ABORT, ID, 2, V1).error == KAFKA_INVALID_TXN_STATE);
    require(send(&txn, TXN_EVENT_VERIFY, ID, 2, V1).error == KAFKA_TRANSACTION_ABORTABLE);
}

static void v2_raises_the_epoch_at_each_end(void **state) {
    AUTO(txn) txn = open_at(2);
    require(grants(send(&txn, TXN_EVENT_COMMIT, ID, 2, V2), ID, 3));
    require(txn.producer.epoch == 3);
    mark(&txn);
    require(grants(send(&txn, TXN_EVENT_COMMIT, ID, 2, V2), ID, 3));
    require(send(&txn, TXN_EVENT_ABORT, ID, 2, V2).error == KAFKA_INVALID_TXN_STATE);
    require(send(&txn, TXN_EVENT_ADD, ID, 2, V2).error == KAFKA_PRODUCER_FENCED);
    require(send(&txn, TXN_EVENT_COMMIT, ID, 3, V2).error == KAFKA_INVALID_TXN_STATE);
    require(grants(send(&txn, TXN_EVENT_ABORT, ID, 3, V2), ID, 4));
    mark(&txn);
    send(&txn, TXN_EVENT_ADD, ID, 4, V2);
    require(send(&txn, TXN_EVENT_ABORT, ID, 3, V2).error == KAFKA_PRODUCER_FENCED);
}

static void a_producer_can_resume_after_a_timeout(void **state) {
    AUTO(txn) txn = open_at(2);
    send(&txn, TXN_EVENT_TIMEOUT, -1, -1, V1);
    require(txn.state == TXN_PREPARE_ABORT && txn.producer.epoch == 3);
    mark(&txn);
    require(!send(&txn, TXN_EVENT_TIMEOUT, -1, -1, V1).is_changed);
    require(send(&txn, TXN_EVENT_COMMIT, ID, 2, V1).error == KAFKA_PRODUCER_FENCED);
    require(grants(send(&txn, TXN_EVENT_ABORT, ID, 2, V2), ID, 3));
    require(grants(send(&txn, TXN_EVENT_INIT, ID, 2, V1), ID, 3));
}

static void a_commit_that_a_timeout_overtook_is_fenced(void **state) {
    const int epochs[] = {2, TXN_EPOCH_LAST};
    for (size_t i = 0; i < COUNT_OF(epochs); i++) {
        AUTO(txn) txn = open_at(epochs[i]);
        send(&txn, TXN_EVENT_TIMEOUT, -1, -1, V2);
        require(send(&txn, TXN_EVENT_COMMIT, ID, epochs[i], V2).verdict == TXN_HOLD);
        mark(&txn);
        assert_int_equal(send(&txn, TXN_EVENT_COMMIT, ID, epochs[i], V2).error,
                         KAFKA_PRODUCER_FENCED);
        require(txn.state == TXN_COMPLETE_ABORT);
    }
}

static void the_last_epoch_leads_to_a_new_producer_id(void **state) {
    AUTO(txn) by_init = idle_at(TXN_EPOCH_LAST);
    require(grants(send(&by_init, TXN_EVENT_INIT, ID, TXN_EPOCH_LAST, V1), FRESH_ID, 0));
    require(grants(send(&by_init, TXN_EVENT_INIT, ID, TXN_EPOCH_LAST, V1), FRESH_ID, 0));

    AUTO(txn) by_end = open_at(TXN_EPOCH_LAST);
    require(grants(send(&by_end, TXN_EVENT_COMMIT, ID, TXN_EPOCH_LAST, V2), FRESH_ID, 0));
    require(by_end.producer.id == ID && by_end.producer.epoch == INT16_MAX);
    mark(&by_end);
    require(grants(send(&by_end, TXN_EVENT_COMMIT, ID, TXN_EPOCH_LAST, V2), FRESH_ID, 0));
    require(grants(send(&by_end, TXN_EVENT_ADD, FRESH_ID, 0, V2), FRESH_ID, 0));

    AUTO(txn) by_timeout = open_at(TXN_EPOCH_LAST);
    send(&by_timeout, TXN_EVENT_TIMEOUT, -1, -1, V1);
    require(by_timeout.producer.epoch == INT16_MAX);
    mark(&by_timeout);
    require(grants(send(&by_timeout, TXN_EVENT_INIT, ID, TXN_EPOCH_LAST, V1), FRESH_ID, 0));
}

static struct txn with_three_partitions(void) {
    struct txn txn = open_at(2);
    struct txn_partition more[] = {orders_1, audit_0, orders_1, orders_0};
    run(&txn, (struct txn_event){.kind = TXN_EVENT_ADD,
                                 .producer = txn.producer,
                                 .partitions = {more, COUNT_OF(more)},
                                 .wall_ms = 9});
    return txn;
}

static void the_timeout_runs_from_the_first_partition(void **state) {
    AUTO(txn) txn = with_three_partitions();
    require(txn.start_wall_ms == 5 && txn.update_wall_ms == 9 && txn.partitions.count == 3);
    require(txn_has_partition(&txn, audit_0) && txn_has_partition(&txn, orders_1));
    require(!txn_has_partition(&txn, (struct txn_partition){audit_0.topic, 1}));
}

static void a_stored_state_reads_back_and_damage_is_refused(void **state) {
    AUTO(txn) txn = with_three_partitions();
    send(&txn, TXN_EVENT_COMMIT, ID, 2, V2);
    AUTO(writer) out = {0};
    txn_record_write_value(&txn, &out);
    struct bytes value = writer_result(&out);

    AUTO(txn) read = {0};
    assert_ok(txn_record_read_value(value, &read, &err));
    require(read.state == TXN_PREPARE_COMMIT && read.is_v2 && read.last_epoch == 2);
    require(read.producer.id == ID && read.producer.epoch == 3 && read.start_wall_ms == 5);
    require(read.partitions.count == 3 && txn_has_partition(&read, orders_1));

    struct txn unused;
    for (size_t size = 0; size < value.size; size++) {
        assert_fails(txn_record_read_value(bytes_slice(value, 0, size), &unused, &err), ERR_DAMAGED,
                     "");
    }
    out.data[1] = 9;
    assert_fails(txn_record_read_value(value, &unused, &err), ERR_UNSUPPORTED, "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_init_raises_the_epoch),
        cmocka_unit_test(a_retried_init_gets_the_same_answer),
        cmocka_unit_test(a_producer_whose_id_expired_starts_afresh),
        cmocka_unit_test(init_aborts_an_open_transaction_and_fences_its_producer),
        cmocka_unit_test(a_fenced_producer_cannot_abort_its_successor),
        cmocka_unit_test(requests_are_held_while_markers_are_written),
        cmocka_unit_test(the_old_protocol_keeps_its_epoch),
        cmocka_unit_test(v2_raises_the_epoch_at_each_end),
        cmocka_unit_test(a_producer_can_resume_after_a_timeout),
        cmocka_unit_test(a_commit_that_a_timeout_overtook_is_fenced),
        cmocka_unit_test(the_last_epoch_leads_to_a_new_producer_id),
        cmocka_unit_test(the_timeout_runs_from_the_first_partition),
        cmocka_unit_test(a_stored_state_reads_back_and_damage_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
