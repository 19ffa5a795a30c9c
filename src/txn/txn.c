#include "txn/txn.h"

#include "base/mem.h"

#include <stdlib.h>

#define FROM(state) (1U << (state))
#define FROM_IDLE (FROM(TXN_EMPTY) | FROM(TXN_COMPLETE_COMMIT) | FROM(TXN_COMPLETE_ABORT))

static const struct {
    const char *name;
    unsigned legal_sources;
} states[TXN_STATE_COUNT] = {
    [TXN_EMPTY] = {"Empty", FROM_IDLE},
    [TXN_ONGOING] = {"Ongoing", FROM_IDLE | FROM(TXN_ONGOING)},
    [TXN_PREPARE_COMMIT] = {"PrepareCommit", FROM(TXN_ONGOING)},
    [TXN_PREPARE_ABORT] = {"PrepareAbort", FROM_IDLE | FROM(TXN_ONGOING)},
    [TXN_COMPLETE_COMMIT] = {"CompleteCommit", FROM(TXN_PREPARE_COMMIT)},
    [TXN_COMPLETE_ABORT] = {"CompleteAbort", FROM(TXN_PREPARE_ABORT)},
};

const char *txn_state_name(enum txn_state state) {
    return states[state].name;
}

struct txn txn_unused(void) {
    return (struct txn){
        .producer = TXN_NO_PRODUCER,
        .last_epoch = -1,
        .previous_producer_id = -1,
        .next_producer_id = -1,
        .start_wall_ms = -1,
    };
}

struct txn txn_copy(const struct txn *txn, struct arena *arena) {
    struct txn copy = *txn;
    struct txn_partition *items = ARENA_ARRAY(arena, struct txn_partition, txn->partitions.count);
    for (size_t i = 0; i < txn->partitions.count; i++) {
        const struct txn_partition *source = &txn->partitions.items[i];
        items[i] = (struct txn_partition){arena_copy(arena, source->topic), source->index};
    }
    copy.partitions.items = items;
    return copy;
}

void txn_deinit(struct txn *txn) {
    mem_free(TAKE(txn->partitions).items);
}

void txn_adopt(struct txn *txn, const struct txn *next) {
    if (txn->partitions.items != next->partitions.items) txn_deinit(txn);
    *txn = *next;
}

void txn_discard(const struct txn *txn, const struct txn *next) {
    if (txn->partitions.items != next->partitions.items) mem_free(next->partitions.items);
}

static int compare_partitions(const void *left, const void *right) {
    const struct txn_partition *a = left;
    const struct txn_partition *b = right;
    int order = bytes_compare(a->topic, b->topic);
    return order != 0 ? order : (a->index > b->index) - (a->index < b->index);
}

bool txn_has_partition(const struct txn *txn, struct txn_partition partition) {
    return txn->partitions.count > 0 &&
           bsearch(&partition, txn->partitions.items, txn->partitions.count, sizeof partition,
                   compare_partitions) != NULL;
}

struct txn_partitions txn_partitions_union(struct txn_partitions a, struct txn_partitions b) {
    size_t total = a.count + b.count;
    if (total == 0) return (struct txn_partitions){0};
    AUTO_FREE struct txn_partition *all = mem_alloc_array(total, sizeof *all);
    mem_copy(all, a.items, a.count * sizeof *all);
    mem_copy(all + a.count, b.items, b.count * sizeof *all);
    qsort(all, total, sizeof *all, compare_partitions);

    size_t count = 0;
    size_t name_bytes = 0;
    for (size_t i = 0; i < total; i++) {
        bool is_new_topic = count == 0 || !bytes_equal(all[count - 1].topic, all[i].topic);
        if (is_new_topic) name_bytes += all[i].topic.size;
        if (is_new_topic || all[count - 1].index != all[i].index) all[count++] = all[i];
    }

    struct txn_partition *items = mem_alloc_raw(count * sizeof *items + name_bytes);
    uint8_t *names = (uint8_t *)(items + count);
    struct bytes name = {0};
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || !bytes_equal(name, all[i].topic)) {
            mem_copy(names, all[i].topic.data, all[i].topic.size);
            name = bytes_at(names, all[i].topic.size);
            names += name.size;
        }
        items[i] = (struct txn_partition){name, all[i].index};
    }
    return (struct txn_partitions){items, count};
}

size_t txn_partitions_run(struct txn_partitions partitions, size_t start) {
    size_t end = start;
    while (end < partitions.count &&
           bytes_equal(partitions.items[end].topic, partitions.items[start].topic)) {
        end++;
    }
    return end - start;
}

static struct txn_step verdict(enum txn_verdict kind) {
    return (struct txn_step){.verdict = kind, .producer = TXN_NO_PRODUCER};
}

static struct txn_step refuse(enum kafka_error error) {
    return (struct txn_step){.error = error, .producer = TXN_NO_PRODUCER};
}

static struct txn_step confirm(const struct txn *txn) {
    return (struct txn_step){.producer = txn->producer};
}

static struct txn_step move_to(const struct txn *txn, enum txn_state state,
                               const struct txn_event *event) {
    CHECK(states[state].legal_sources & FROM(txn->state));
    struct txn_step step = {.producer = txn->producer, .is_changed = true, .next = *txn};
    step.next.state = state;
    step.next.update_wall_ms = event->wall_ms;
    return step;
}

static enum kafka_error check_producer(const struct txn *txn, struct txn_producer producer) {
    if (txn->producer.id < 0 || producer.id != txn->producer.id) {
        return KAFKA_INVALID_PRODUCER_ID_MAPPING;
    }
    return producer.epoch == txn->producer.epoch ? KAFKA_NONE : KAFKA_PRODUCER_FENCED;
}

/* Whether `producer` used up its epochs, and the present id has not moved since it took over. */
static bool was_just_replaced(const struct txn *txn, struct txn_producer producer) {
    return producer.id >= 0 && producer.id == txn->previous_producer_id &&
           producer.epoch == TXN_EPOCH_LAST && txn->producer.epoch == 0;
}

/* Decides at a higher epoch, so that the markers shut out every late batch of the present one. */
static struct txn_step decide_and_raise(const struct txn *txn, enum txn_state decision,
                                        const struct txn_event *event) {
    bool is_exhausted = txn->producer.epoch >= TXN_EPOCH_LAST;
    if (is_exhausted && event->fresh_producer_id < 0) return verdict(TXN_NEED_PRODUCER_ID);
    struct txn_step step = move_to(txn, decision, event);
    step.next.last_epoch = txn->producer.epoch;
    step.next.producer.epoch = (int16_t)MIN(txn->producer.epoch + 1, INT16_MAX);
    step.next.is_v2 = true;
    if (txn->state != TXN_ONGOING) step.next.start_wall_ms = event->wall_ms;
    step.producer = step.next.producer;
    if (is_exhausted) {
        step.next.next_producer_id = event->fresh_producer_id;
        step.producer = (struct txn_producer){event->fresh_producer_id, 0};
    }
    return step;
}

static struct txn_step init(const struct txn *txn, const struct txn_event *event) {
    struct txn_producer sent = event->producer;
    bool is_first = txn->producer.id < 0; /* Also for a client whose state has expired. */
    bool is_resuming = !is_first && sent.id >= 0;
    bool is_retry = false;
    if (is_resuming && check_producer(txn, sent) != KAFKA_NONE) {
        is_retry = txn->state != TXN_ONGOING && txn->last_epoch >= 0 &&
                   sent.epoch == txn->last_epoch &&
                   (sent.id == txn->producer.id || was_just_replaced(txn, sent));
        if (!is_retry) return refuse(KAFKA_PRODUCER_FENCED);
    }
    if (txn->state == TXN_ONGOING) {
        struct txn_step step = decide_and_raise(txn, TXN_PREPARE_ABORT, event);
        if (step.is_changed) step.verdict = TXN_HOLD;
        return step;
    }

    bool needs_id = is_first || (!is_retry && txn->producer.epoch >= TXN_EPOCH_LAST);
    if (needs_id && event->fresh_producer_id < 0) return verdict(TXN_NEED_PRODUCER_ID);
    struct txn_step step = move_to(txn, TXN_EMPTY, event);
    step.next.timeout_ms = event->timeout_ms;
    step.next.start_wall_ms = -1;
    if (needs_id) {
        step.next.previous_producer_id = txn->producer.id;
        step.next.producer = (struct txn_producer){event->fresh_producer_id, 0};
    } else if (!is_retry) {
        step.next.producer.epoch++;
    }
    if (!is_retry) step.next.last_epoch = (int16_t)(is_resuming ? txn->producer.epoch : -1);
    step.producer = step.next.producer;
    return step;
}

static bool is_open_in_all(const struct txn *txn, struct txn_partitions partitions) {
    for (size_t i = 0; i < partitions.count; i++) {
        if (!txn_has_partition(txn, partitions.items[i])) return false;
    }
    return txn->state == TXN_ONGOING;
}

static struct txn_step add_or_verify(const struct txn *txn, const struct txn_event *event) {
    enum kafka_error error = check_producer(txn, event->producer);
    if (error != KAFKA_NONE) return refuse(error);
    if (is_open_in_all(txn, event->partitions)) return confirm(txn);
    if (event->kind == TXN_EVENT_VERIFY) return refuse(KAFKA_TRANSACTION_ABORTABLE);
    struct txn_step step = move_to(txn, TXN_ONGOING, event);
    if (txn->state != TXN_ONGOING) step.next.start_wall_ms = event->wall_ms;
    step.next.is_v2 = event->is_v2;
    step.next.partitions = txn_partitions_union(txn->partitions, event->partitions);
    return step;
}

static enum txn_state decision_of(const struct txn_event *event) {
    return event->kind == TXN_EVENT_COMMIT ? TXN_PREPARE_COMMIT : TXN_PREPARE_ABORT;
}

static struct txn_step repeat_end(const struct txn *txn, const struct txn_event *event) {
    enum txn_state same =
        event->kind == TXN_EVENT_COMMIT ? TXN_COMPLETE_COMMIT : TXN_COMPLETE_ABORT;
    return txn->state == same ? confirm(txn) : refuse(KAFKA_INVALID_TXN_STATE);
}

static struct txn_step end_v1(const struct txn *txn, const struct txn_event *event) {
    enum kafka_error error = check_producer(txn, event->producer);
    if (error != KAFKA_NONE) return refuse(error);
    if (txn->state != TXN_ONGOING) return repeat_end(txn, event);
    struct txn_step step = move_to(txn, decision_of(event), event);
    step.next.is_v2 = false;
    return step;
}

static struct txn_step end_v2(const struct txn *txn, const struct txn_event *event) {
    struct txn_producer sent = event->producer;
    bool is_complete = txn->state == TXN_COMPLETE_COMMIT || txn->state == TXN_COMPLETE_ABORT;
    bool is_previous = was_just_replaced(txn, sent) ||
                       (sent.id == txn->producer.id && sent.epoch + 1 == txn->producer.epoch);
    if (is_previous && txn->producer.id >= 0) {
        /* A commit that a timeout overtook. A client can start afresh once it is fenced, but
         * takes INVALID_TXN_STATE as fatal. */
        bool is_overtaken = txn->state == TXN_COMPLETE_ABORT && event->kind == TXN_EVENT_COMMIT;
        if (!is_complete || is_overtaken) return refuse(KAFKA_PRODUCER_FENCED);
        return repeat_end(txn, event);
    }
    enum kafka_error error = check_producer(txn, sent);
    if (error != KAFKA_NONE) return refuse(error);
    if (txn->state != TXN_ONGOING && event->kind == TXN_EVENT_COMMIT) {
        return refuse(KAFKA_INVALID_TXN_STATE);
    }
    return decide_and_raise(txn, decision_of(event), event);
}

static struct txn_step complete(const struct txn *txn, const struct txn_event *event) {
    bool is_commit = txn->state == TXN_PREPARE_COMMIT;
    struct txn_step step =
        move_to(txn, is_commit ? TXN_COMPLETE_COMMIT : TXN_COMPLETE_ABORT, event);
    step.next.partitions = (struct txn_partitions){0};
    if (txn->next_producer_id >= 0) {
        step.next.previous_producer_id = txn->producer.id;
        step.next.producer = (struct txn_producer){txn->next_producer_id, 0};
        step.next.next_producer_id = -1;
    }
    step.producer = step.next.producer;
    return step;
}

struct txn_step txn_step(const struct txn *txn, const struct txn_event *event) {
    if (txn_is_decided(txn) && event->kind != TXN_EVENT_MARKED) return verdict(TXN_HOLD);
    switch (event->kind) {
    case TXN_EVENT_INIT: return init(txn, event);
    case TXN_EVENT_ADD:
    case TXN_EVENT_VERIFY: return add_or_verify(txn, event);
    case TXN_EVENT_COMMIT:
    case TXN_EVENT_ABORT: return event->is_v2 ? end_v2(txn, event) : end_v1(txn, event);
    case TXN_EVENT_TIMEOUT:
        if (txn->state != TXN_ONGOING) return confirm(txn);
        return decide_and_raise(txn, TXN_PREPARE_ABORT, event);
    case TXN_EVENT_MARKED: break;
    }
    return complete(txn, event);
}
