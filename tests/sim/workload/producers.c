/* Plain and idempotent producers, which pipeline their requests. The idempotent ones retry until
 * all is acknowledged, and must never be told that a batch in its turn is out of order. */
#include "sim/workload/writing.h"

enum { IN_FLIGHT_COUNT_MAX = 5 };

struct window {
    struct shipment *items[IN_FLIGHT_COUNT_MAX];
    size_t count;
};

static struct window fill_window(struct actor *actor, struct sender *sender) {
    struct window window = {0};
    for (int64_t left = actor_between(actor, 1, IN_FLIGHT_COUNT_MAX); left > 0; left--) {
        struct shipment *shipment = shipment_new(actor, sender);
        if (shipment != NULL) window.items[window.count++] = shipment;
    }
    return window;
}

static void produce_plainly(struct actor *actor) {
    struct sender sender = {.version_min = 3, .version_max = INT16_MAX};
    while (actor_next_round(actor)) {
        sender_reset(&sender, -1, -1);
        struct window window = fill_window(actor, &sender);
        bool is_unanswered[IN_FLIGHT_COUNT_MAX] = {false};
        for (size_t i = 0; i < window.count; i++) {
            is_unanswered[i] = actor_chance(actor, 10);
            shipment_send(actor, &sender, window.items[i],
                          is_unanswered[i] ? DELIVER_UNANSWERED : DELIVER_NOW);
        }
        for (size_t i = 0; i < window.count; i++) {
            struct shipment *shipment = window.items[i];
            if (is_unanswered[i] || !shipment_receive(actor, shipment)) continue;
            for (size_t j = 0; j < shipment->batch_count; j++) {
                int error = shipment->batches[j].error;
                actor->progress_count +=
                    topic_accepts(actor, shipment_topic(shipment), "Produce", error);
            }
        }
    }
}

static bool get_producer_id(struct actor *actor, struct sender *sender) {
    struct init_producer_id_request request = {.producer_id = -1, .producer_epoch = -1};
    int version = actor_version(actor, API_INIT_PRODUCER_ID, 0, INT16_MAX);
    struct init_producer_id_response *reply =
        actor_call(actor, API_INIT_PRODUCER_ID, version, &request);
    if (reply == NULL || !actor_accepts(actor, "InitProducerId", reply->error_code)) return false;
    ledger_note_producer_id(actor->world->ledger, reply->producer_id, NULL);
    sender_reset(sender, reply->producer_id, reply->producer_epoch);
    return true;
}

static bool follows_a_failure(const struct window *window, size_t index,
                              const struct known_partition *partition) {
    for (size_t i = 0; i < index; i++) {
        for (size_t j = 0; j < window->items[i]->batch_count; j++) {
            const struct sent_batch *batch = &window->items[i]->batches[j];
            if (batch->partition == partition && !batch->is_acknowledged) return true;
        }
    }
    return false;
}

/* Sends the whole window, acknowledged or not. True once nothing in it needs another attempt. */
static bool attempt(struct actor *actor, const struct sender *sender, struct window *window) {
    for (size_t i = window->count; i-- > 0;) {
        if (shipment_topic(window->items[i])->life != TOPIC_IS_GONE) continue;
        ARRAY_REMOVE(window, i, 1);
    }
    /* The first decides which broker gets them all. */
    while (actor->world->plan.is_cluster && window->count > 1 &&
           shipment_is_acknowledged(window->items[0])) {
        ARRAY_REMOVE(window, 0, 1);
    }
    for (size_t i = 0; i < window->count; i++) {
        shipment_send(actor, sender, window->items[i], DELIVER_NOW);
    }
    bool is_done = true;
    for (size_t i = 0; i < window->count; i++) {
        struct shipment *shipment = window->items[i];
        shipment_receive(actor, shipment);
        is_done &= shipment_is_acknowledged(shipment);
        for (size_t j = 0; j < shipment->batch_count; j++) {
            const struct sent_batch *batch = &shipment->batches[j];
            /* A cluster never says so: librdkafka would raise its epoch, and double what it
             * retries. */
            if (batch->error == KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER &&
                !actor->world->plan.is_cluster && follows_a_failure(window, i, batch->partition)) {
                continue;
            }
            topic_accepts(actor, shipment_topic(shipment), "Produce", batch->error);
        }
    }
    return is_done;
}

static void produce_idempotently(struct actor *actor) {
    struct world *world = actor->world;
    struct sender sender = {.producer_id = -1, .version_min = 3, .version_max = INT16_MAX};
    int loss_count = 0;
    while (actor_next_round(actor)) {
        if (sender.producer_id == -1 || loss_count != world->loss_count || actor_chance(actor, 3)) {
            sender.producer_id = -1;
            loss_count = world->loss_count;
            if (!get_producer_id(actor, &sender)) continue;
        } else if (sender.stream_count == STREAM_COUNT_MAX || actor_chance(actor, 3)) {
            sender_reset(&sender, sender.producer_id, (int16_t)(sender.epoch + 1));
        }
        struct window window = fill_window(actor, &sender);
        if (window.count == 0) continue;
        if ((world->plan.faults & FAULT_NETWORK) != 0 && actor_chance(actor, 10)) {
            shipment_send(actor, &sender, window.items[0], DELIVER_LATE);
        }
        /* A repeat after success stands for a reply that was lost. */
        while ((!attempt(actor, &sender, &window) || actor_chance(actor, 10)) &&
               actor_retry(actor) && loss_count == world->loss_count) {
        }
        actor->progress_count++;
    }
}

static void start(struct world *world) {
    actor_start(world, "plain-producer", produce_plainly, NULL);
    for (int64_t left = prng_between(&world->prng, 1, 2); left > 0; left--) {
        actor_start(world, "producer", produce_idempotently, NULL);
    }
}

static bool audit(struct actor *auditor) {
    ledger_check_order(auditor->world->ledger);
    return true;
}

const struct feature producers_feature = {start, audit};
