#include "sim/workload/compaction.h"

void compaction_choose_key(struct actor *actor, struct known_record *record) {
    /* The high keys are rare, so that some old records last. */
    record->key = (uint8_t)actor_between(actor, 0, actor_between(actor, 0, KNOWN_KEY_COUNT - 1));
    record->is_tombstone = actor_chance(actor, 10);
}

static bool is_committed(const struct known_record *record) {
    return record->txn == NULL || record->txn->outcome == TXN_IS_COMMITTED;
}

/* One whose offset was never seen may be anywhere. */
static bool may_supersede(const struct known_record *later, const struct known_record *record) {
    return later->partition == record->partition && later->key == record->key &&
           !later->is_refused && (later->offset == -1 || later->offset > record->offset) &&
           (is_committed(later) ||
            (later->txn->was_commit_sent && later->txn->outcome != TXN_IS_ABORTED));
}

void compaction_note_hole(struct ledger *ledger, struct known_partition *partition,
                          int64_t offset) {
    struct world *world = ledger->world;
    const struct slot *slot = ledger_slot(partition, offset);
    const struct known_record *record = slot->record;
    if (record == NULL || slot->gone_at != 0 || !is_committed(record)) return;
    bool may_go = record->is_tombstone;
    for (size_t i = ledger->records.count; i-- > 0 && !may_go;) {
        may_go = may_supersede(ledger->records.items[i], record);
    }
    EXPECT(world, may_go, "%s has lost the latest record of key %d, at %" PRId64, partition->name,
           record->key, offset);
    world->outcome.tallies.compacted_records++;
    world->outcome.tallies.compacted_tombstones += record->is_tombstone;
    struct known_key *key = &partition->keys[record->key];
    if (offset > key->gone_offset) *key = (struct known_key){offset, world_tick(world)};
}

void compaction_check_record(struct actor *reader, const struct known_record *record) {
    const struct known_key *key = &record->partition->keys[record->key];
    EXPECT(reader->world, record->offset >= key->gone_offset || key->gone_at > reader->sent_at,
           "key %d of %s has returned to its value at %" PRId64, record->key,
           record->partition->name, record->offset);
}
