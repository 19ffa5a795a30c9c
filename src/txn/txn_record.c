#include "txn/txn_record.h"

#include "wire/messages.h"

enum { KEY_VERSION = 0, VALUE_VERSION = 1 };

void txn_record_write_key(struct bytes id, struct writer *out) {
    writer_i16(out, KEY_VERSION);
    message_encode(&transaction_log_key_type, KEY_VERSION, &(struct transaction_log_key){id}, out);
}

void txn_record_write_value(const struct txn *txn, struct writer *out) {
    struct transaction_log_value value = {
        .next_producer_epoch = -1,
        .producer_id = txn->producer.id,
        .previous_producer_id = txn->previous_producer_id,
        .next_producer_id = txn->next_producer_id,
        .producer_epoch = txn->producer.epoch,
        .timeout_ms = txn->timeout_ms,
        .state = (int8_t)txn->state,
        .topics.is_null = txn->state == TXN_EMPTY,
        .update_timestamp = txn->update_wall_ms,
        .start_timestamp = txn->start_wall_ms,
        .client_transaction_version = txn->is_v2 ? 2 : 0,
        .last_producer_epoch = txn->last_epoch,
    };
    AUTO(arena) arena = {0};
    size_t count = txn->partitions.count;
    if (count > 0) value.topics.items = transaction_log_value_topic_array(&arena, count);
    for (size_t start = 0; start < count;) {
        struct transaction_log_value_topic *topic = &value.topics.items[value.topics.count++];
        topic->name = txn->partitions.items[start].topic;
        topic->partitions.count = txn_partitions_run(txn->partitions, start);
        topic->partitions.items = ARENA_ARRAY(&arena, int32_t, topic->partitions.count);
        ARRAY_EACH(index, &topic->partitions) *index = txn->partitions.items[start++].index;
    }
    writer_i16(out, VALUE_VERSION);
    message_encode(&transaction_log_value_type, VALUE_VERSION, &value, out);
}

static bool decode(const struct message_type *type, struct bytes bytes, struct arena *arena,
                   void *out, struct error *err) {
    struct reader in = reader_of(bytes);
    int16_t version = reader_i16(&in);
    if (reader_check(&in, err) && message_decode(type, version, &in, arena, out, err)) return true;
    if (err->code != ERR_UNSUPPORTED) err->code = ERR_DAMAGED;
    return false;
}

bool txn_record_read_key(struct bytes key, struct bytes *id, struct error *err) {
    AUTO(arena) arena = {0};
    struct transaction_log_key decoded;
    if (!decode(&transaction_log_key_type, key, &arena, &decoded, err)) return false;
    /* From the key itself, after its version and length: a decoded string may lie in the arena. */
    *id = bytes_slice(key, 2 * sizeof(int16_t), decoded.transactional_id.size);
    return true;
}

bool txn_record_read_value(struct bytes value, struct txn *out, struct error *err) {
    AUTO(arena) arena = {0};
    struct transaction_log_value decoded;
    if (!decode(&transaction_log_value_type, value, &arena, &decoded, err)) return false;
    if (decoded.state < 0 || decoded.state >= TXN_STATE_COUNT) {
        return error_set(err, ERR_UNSUPPORTED, "unknown transaction state %d", decoded.state);
    }
    ARRAY(struct txn_partition) all = {0};
    ARRAY_EACH(topic, &decoded.topics) {
        ARRAY_EACH(index, &topic->partitions) {
            *ARRAY_PUSH(&all) = (struct txn_partition){topic->name, *index};
        }
    }
    *out = (struct txn){
        .state = (enum txn_state)decoded.state,
        .producer = {decoded.producer_id, decoded.producer_epoch},
        .last_epoch = decoded.last_producer_epoch,
        .previous_producer_id = decoded.previous_producer_id,
        .next_producer_id = decoded.next_producer_id,
        .is_v2 = decoded.client_transaction_version >= 2,
        .timeout_ms = decoded.timeout_ms,
        .start_wall_ms = decoded.start_timestamp,
        .update_wall_ms = decoded.update_timestamp,
        .partitions = txn_partitions_union((struct txn_partitions){all.items, all.count},
                                           (struct txn_partitions){0}),
    };
    ARRAY_DEINIT(&all);
    return true;
}
