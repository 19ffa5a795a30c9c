#include "sim/workload/ledger.h"

#include "sim/workload/compaction.h"
#include "wire/batch.h"

enum { OFFSET_MAX = 10 * 1000 * 1000 };

// NOLINTBEGIN(bugprone-macro-parentheses): `partition` is declared here.
#define EACH_PARTITION(partition, topic)                                                           \
    for (struct known_partition *partition = (topic)->partitions;                                  \
         (partition) < (topic)->partitions + KNOWN_PARTITION_COUNT_MAX; (partition)++)
// NOLINTEND(bugprone-macro-parentheses)

struct ledger *ledger_new(struct world *world) {
    struct ledger *ledger = MEM_NEW(struct ledger);
    ledger->world = world;
    return ledger;
}

void ledger_free(struct ledger *ledger) {
    ARRAY_EACH(topic, &ledger->topics) {
        EACH_PARTITION(partition, *topic) ARRAY_DEINIT(&partition->slots);
    }
    ARRAY_DEINIT(&ledger->topics);
    ARRAY_DEINIT(&ledger->records);
    ARRAY_DEINIT(&ledger->producer_ids);
    mem_free(ledger);
}

struct known_topic *ledger_add_topic(struct ledger *ledger, struct bytes name) {
    struct arena *arena = &ledger->world->arena;
    struct known_topic *topic = ARENA_NEW(arena, struct known_topic);
    topic->name = arena_copy(arena, name);
    topic->retention_ms = topic->retention_bytes = -1;
    EACH_PARTITION(partition, topic) {
        partition->topic = topic;
        partition->epoch = -1;
        partition->index = (int32_t)(partition - topic->partitions);
        partition->name = arena_format(arena, "%s/%d", topic->name.data, partition->index);
    }
    *ARRAY_PUSH(&ledger->topics) = topic;
    return topic;
}

void ledger_set_life(struct ledger *ledger, struct known_topic *topic, enum topic_life life) {
    if (life <= topic->life) return;
    world_trace(ledger->world, "topic %s is in state %d", topic->name.data, life);
    topic->life = life;
    topic->changed_at = world_tick(ledger->world);
}

struct known_topic *ledger_lasting_topic(const struct ledger *ledger) {
    bool is_live = ledger->topics.count > 0 && ledger->topics.items[0]->life == TOPIC_IS_LIVE;
    return is_live ? ledger->topics.items[0] : NULL;
}

struct known_partition *ledger_pick_partition(const struct ledger *ledger, struct prng *prng) {
    struct known_topic *chosen = NULL;
    size_t live_count = 0;
    ARRAY_EACH(topic, &ledger->topics) {
        if ((*topic)->life == TOPIC_IS_LIVE && prng_index(prng, ++live_count) == 0) chosen = *topic;
    }
    if (chosen == NULL) return NULL;
    size_t index = prng_index(prng, (size_t)chosen->partition_count);
    return chosen->partitions[index].epoch == -1 ? NULL : &chosen->partitions[index];
}

bool topic_accepts(struct actor *actor, const struct known_topic *topic, const char *what,
                   int error) {
    bool is_unknown = error == KAFKA_UNKNOWN_TOPIC_OR_PARTITION || error == KAFKA_UNKNOWN_TOPIC_ID;
    if (is_unknown && topic->life >= TOPIC_MAY_BE_GONE) return false;
    if (error != KAFKA_NONE) what = arena_format(&actor->arena, "%s of %s", what, topic->name.data);
    return actor_accepts(actor, what, error);
}

struct known_record *ledger_add_record(struct ledger *ledger, struct known_partition *partition) {
    struct known_record *record = ARENA_NEW(&ledger->world->arena, struct known_record);
    *record = (struct known_record){ledger->records.count, partition, .offset = -1};
    *ARRAY_PUSH(&ledger->records) = record;
    return record;
}

struct slot *ledger_slot(struct known_partition *partition, int64_t offset) {
    CHECK(offset >= 0 && offset < OFFSET_MAX);
    while (partition->slots.count <= (size_t)offset) ARRAY_PUSH(&partition->slots);
    return &partition->slots.items[offset];
}

void ledger_note_record(struct ledger *ledger, struct known_record *record, int64_t offset) {
    struct known_partition *partition = record->partition;
    struct slot *slot = ledger_slot(partition, offset);
    EXPECT(ledger->world, !record->is_refused, "%s has a refused or lost record at %" PRId64,
           partition->name, offset);
    EXPECT(ledger->world, record->offset == -1 || record->offset == offset,
           "%s has the record of %" PRId64 " at %" PRId64, partition->name, record->offset, offset);
    EXPECT(ledger->world, !slot->is_marker && (slot->record == NULL || slot->record == record),
           "%s has changed at %" PRId64, partition->name, offset);
    slot->record = record;
    record->offset = offset;
    partition->end = MAX(partition->end, offset + 1);
}

void ledger_note_refusal(struct ledger *ledger, struct known_record *record) {
    EXPECT(ledger->world, record->offset == -1, "%s refused the record that it has at %" PRId64,
           record->partition->name, record->offset);
    record->is_refused = true;
}

void ledger_note_marker(struct ledger *ledger, struct known_partition *partition, int64_t offset) {
    struct slot *slot = ledger_slot(partition, offset);
    EXPECT(ledger->world, slot->record == NULL, "%s has a marker for its record at %" PRId64,
           partition->name, offset);
    slot->is_marker = true;
}

void ledger_note_hole(struct ledger *ledger, struct known_partition *partition, int64_t offset) {
    struct slot *slot = ledger_slot(partition, offset);
    if (slot->cut_count == 0 && partition->topic->is_compacted) {
        compaction_note_hole(ledger, partition, offset);
    } else {
        EXPECT(ledger->world, slot->cut_count > 0, "%s has lost offset %" PRId64, partition->name,
               offset);
    }
    if (slot->gone_at == 0) slot->gone_at = world_tick(ledger->world);
}

/* Sizes are only bounded, since batches may be compressed and their outcomes unknown. */
static bool has_expired_before(const struct world *world, struct known_partition *partition,
                               int64_t start) {
    const struct known_topic *topic = partition->topic;
    int64_t wall_ms = MAX(world->wall_ms_max, clock_wall_ms(world->sim->host.clock));
    int64_t kept_bytes_max = partition->sent_bytes + 2 * BATCH_HEADER_BYTES * (partition->end + 1);
    bool are_all_old = topic->retention_ms >= 0;
    for (int64_t offset = 0; offset < start; offset++) {
        const struct slot *slot = ledger_slot(partition, offset);
        if (slot->record == NULL) continue;
        kept_bytes_max -= slot->record->value_bytes;
        if (offset < MAX(partition->start, partition->start_max) || slot->cut_count > 0) continue;
        if (topic->is_compacted) continue; /* It may have gone before its extent expired. */
        are_all_old &= slot->record->timestamp + topic->retention_ms <= wall_ms;
    }
    return are_all_old || (topic->retention_bytes >= 0 && kept_bytes_max >= topic->retention_bytes);
}

void ledger_note_start(struct ledger *ledger, struct known_partition *partition, int64_t start) {
    if (start <= partition->start) return;
    if (start > partition->start_max) {
        EXPECT(ledger->world, has_expired_before(ledger->world, partition, start),
               "%s has lost the records from %" PRId64 " to %" PRId64, partition->name,
               MAX(partition->start, partition->start_max), start);
        ledger->world->outcome.tallies.expiries++;
    }
    partition->start = start;
}

void ledger_note_outcome(struct ledger *ledger, struct known_txn *txn, enum txn_outcome outcome) {
    struct world *world = ledger->world;
    if (outcome == TXN_IS_COMMITTED) {
        EXPECT(world, txn->was_commit_sent, "transaction %" PRIu64 " shows without a commit",
               txn->number);
        EXPECT(world, !txn->has_lost_a_record, "transaction %" PRIu64 " is torn", txn->number);
    }
    EXPECT(world, txn->outcome < TXN_IS_COMMITTED || txn->outcome == outcome,
           "transaction %" PRIu64 " was %s, and now is not", txn->number,
           outcome == TXN_IS_ABORTED ? "committed" : "aborted");
    txn->outcome = outcome;
}

void ledger_note_producer_id(struct ledger *ledger, int64_t id, const char *transactional_id) {
    ARRAY_EACH(grant, &ledger->producer_ids) {
        if (grant->id != id) continue;
        EXPECT(ledger->world,
               transactional_id != NULL && grant->transactional_id == transactional_id,
               "producer id %" PRId64 " was issued twice", id);
        return;
    }
    *ARRAY_PUSH(&ledger->producer_ids) = (struct producer_id_grant){id, transactional_id};
}

void ledger_check_order(struct ledger *ledger) {
    ARRAY_EACH(each, &ledger->records) {
        const struct known_record *record = *each;
        if (record->offset == -1) continue;
        const struct known_record *before = record->previous;
        while (before != NULL && before->offset == -1) before = before->previous;
        EXPECT(ledger->world, before == NULL || before->offset < record->offset,
               "%s is out of order at %" PRId64, record->partition->name, record->offset);
    }
}

void ledger_note_sync(struct ledger *ledger) {
    ARRAY_EACH(topic, &ledger->topics) {
        EACH_PARTITION(partition, *topic) {
            if (!partition->is_end_in_doubt) partition->durable_end = partition->end;
        }
    }
}

void ledger_note_loss(struct ledger *ledger) {
    ARRAY_EACH(topic, &ledger->topics) {
        EACH_PARTITION(partition, *topic) {
            if (partition->is_end_in_doubt || partition->end == 0) continue;
            partition->is_end_in_doubt = true;
            partition->doubted_epoch = partition->epoch;
        }
    }
    ARRAY_EACH(record, &ledger->records) {
        struct known_txn *txn = (*record)->txn;
        if (txn != NULL && txn->was_commit_sent) txn->outcome = TXN_MAY_COMMIT;
    }
}

void ledger_note_surviving_end(struct ledger *ledger, struct known_partition *partition,
                               int64_t end) {
    partition->is_end_in_doubt = false;
    if (end >= partition->end) return;
    struct world *world = ledger->world;
    world->outcome.tallies.lost_ends++;
    EXPECT(world, end >= MAX(partition->durable_end, partition->start),
           "%s has lost synced records from %" PRId64, partition->name, end);
    EXPECT(world, partition->epoch > partition->doubted_epoch,
           "%s has lost its end under the same leader epoch", partition->name);
    for (int64_t offset = end; offset < partition->end; offset++) {
        struct slot *slot = ledger_slot(partition, offset);
        if (slot->record != NULL) {
            slot->record->offset = -1;
            slot->record->is_refused = true;
            if (slot->record->txn != NULL) slot->record->txn->has_lost_a_record = true;
        }
        *slot = (struct slot){0};
    }
    partition->end = end;
    partition->start_max = MIN(partition->start_max, end);
}
