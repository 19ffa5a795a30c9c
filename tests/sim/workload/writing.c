#include "sim/workload/writing.h"

#include "base/crc32c.h"
#include "sim/workload/compaction.h"
#include "wire/batch_builder.h"

enum {
    SMALL_BATCH_BYTES = 600,
    LARGE_BATCH_BYTES = 40 * 1024,
    HUGE_BATCH_BYTES = 240 * 1024, /* More than the smallest journal, and the smallest memory. */
    ZSTD_VERSION_MIN = 7,
};

void sender_reset(struct sender *sender, int64_t producer_id, int16_t epoch) {
    sender->producer_id = producer_id;
    sender->epoch = epoch;
    sender->stream_count = 0;
}

static struct stream *find_stream(struct sender *sender, struct known_partition *partition) {
    for (size_t i = 0; i < sender->stream_count; i++) {
        if (sender->streams[i].partition == partition) return &sender->streams[i];
    }
    if (sender->stream_count == STREAM_COUNT_MAX) return NULL;
    sender->streams[sender->stream_count] = (struct stream){partition};
    return &sender->streams[sender->stream_count++];
}

static void add_record(struct actor *actor, struct known_record *record, size_t size, int64_t index,
                       struct batch_builder *builder) {
    uint8_t *value = arena_alloc_raw(&actor->arena, size);
    prng_fill(&actor->prng, value, size);
    memcpy(value, &record->number, sizeof record->number);
    record->value_bytes = (uint32_t)size;
    record->value_crc = crc32c(bytes_at(value, size));
    record->timestamp = clock_wall_ms(actor->world->sim->host.clock) - actor_between(actor, 0, 20);
    struct record sent = {index, record->timestamp, BYTES_LITERAL(RECORD_KEY),
                          bytes_at(value, size)};
    if (record->partition->topic->is_compacted) {
        compaction_choose_key(actor, record);
        sent.key = bytes_at(&record->key, sizeof record->key);
    }
    AUTO(writer) header = {0};
    if (record->is_tombstone) {
        writer_varint(&header, 0);
        writer_varint(&header, (int64_t)size);
        writer_bytes(&header, TAKE(sent.value));
        sent.header_count = 1;
        sent.headers = writer_result(&header);
    }
    batch_builder_add(builder, &sent);
}

static void fill_batch(struct actor *actor, const struct sender *sender, struct stream *stream,
                       int version, struct sent_batch *out) {
    enum codec codec_max = version >= ZSTD_VERSION_MIN ? CODEC_ZSTD : CODEC_LZ4;
    enum codec codec = actor_chance(actor, 5) ? actor_between(actor, 0, codec_max) : CODEC_NONE;
    struct batch_header header = batch_header_plain(codec);
    if (sender->producer_id != -1) {
        header.producer_id = sender->producer_id;
        header.producer_epoch = sender->epoch;
        header.base_sequence = stream->next_sequence;
    }
    if (sender->txn != NULL) header.attributes |= BATCH_TRANSACTIONAL;
    int64_t size_bytes_max = SMALL_BATCH_BYTES;
    if (actor_chance(actor, 4)) size_bytes_max = LARGE_BATCH_BYTES;
    if (sender->is_bulky || actor_between(actor, 0, 500) == 0) size_bytes_max = HUGE_BATCH_BYTES;
    int64_t count_max = actor_chance(actor, 70) ? 3 : BATCH_RECORD_COUNT_MAX;
    out->partition = stream->partition;
    out->record_count = (size_t)actor_between(actor, 1, count_max);
    AUTO(writer) encoded = {0};
    AUTO(batch_builder) builder = {0};
    batch_builder_init(&builder, &header, &encoded);
    for (size_t i = 0; i < out->record_count; i++) {
        struct known_record *record = ledger_add_record(actor->world->ledger, stream->partition);
        record->previous = stream->last;
        record->txn = sender->txn;
        stream->last = out->records[i] = record;
        int64_t size_max = size_bytes_max / (int64_t)out->record_count;
        add_record(actor, record, (size_t)actor_between(actor, 8, size_max), (int64_t)i, &builder);
    }
    batch_builder_finish(&builder);
    stream->next_sequence += (int32_t)out->record_count;
    out->bytes = arena_copy(&actor->arena, writer_result(&encoded));
    stream->partition->sent_bytes += (int64_t)out->bytes.size;
}

struct shipment *shipment_new(struct actor *actor, struct sender *sender) {
    struct known_partition *first = ledger_pick_partition(actor->world->ledger, &actor->prng);
    if (first == NULL) return NULL;
    struct shipment *shipment = ARENA_NEW(&actor->arena, struct shipment);
    shipment->version = actor_version(actor, API_PRODUCE, sender->version_min, sender->version_max);
    for (int32_t i = 0; i < first->topic->partition_count; i++) {
        if (i != first->index && actor_chance(actor, 70)) continue;
        if (first->topic->partitions[i].epoch == -1) continue;
        struct stream *stream = find_stream(sender, &first->topic->partitions[i]);
        if (stream == NULL) continue;
        struct sent_batch *batch = &shipment->batches[shipment->batch_count++];
        fill_batch(actor, sender, stream, shipment->version, batch);
    }
    return shipment->batch_count > 0 ? shipment : NULL;
}

void shipment_send(struct actor *actor, const struct sender *sender, struct shipment *shipment,
                   enum delivery delivery) {
    struct produce_request request = {
        .transactional_id = bytes_of(sender->transactional_id),
        .acks = (int16_t)(delivery == DELIVER_UNANSWERED ? 0 : -1),
        .timeout_ms = 30000,
    };
    if (request.acks != 0 && sender->producer_id == -1 && actor_chance(actor, 50)) request.acks = 1;
    struct produce_request_topic *topic = FILL(actor, request.topic_data, produce_request_topic, 1);
    topic->name = shipment_topic(shipment)->name;
    topic->topic_id = shipment_topic(shipment)->id;
    FILL(actor, topic->partition_data, produce_request_partition, shipment->batch_count);
    for (size_t i = 0; i < shipment->batch_count; i++) {
        struct sent_batch *batch = &shipment->batches[i];
        topic->partition_data.items[i].index = batch->partition->index;
        topic->partition_data.items[i].records = batch->bytes;
        batch->may_be_stored |= delivery != DELIVER_NOW;
        for (size_t j = 0; j < batch->record_count; j++) batch->records[j]->is_refused = false;
    }
    switch (delivery) {
    case DELIVER_NOW: actor_send(actor, API_PRODUCE, shipment->version, &request); break;
    case DELIVER_LATE: actor_send_late(actor, API_PRODUCE, shipment->version, &request); break;
    case DELIVER_UNANSWERED: actor_post(actor, API_PRODUCE, shipment->version, &request); break;
    }
}

static void note_answer(struct actor *actor, struct sent_batch *batch,
                        const struct produce_response_partition *answer) {
    struct world *world = actor->world;
    world_trace(world, "%s: %zu records for %s: %s at %" PRId64, actor->name, batch->record_count,
                batch->partition->name, kafka_error_name(answer->error_code), answer->base_offset);
    batch->error = answer->error_code;
    if (answer->error_code == KAFKA_NONE) {
        world->outcome.tallies.acknowledged_batches++;
        world->outcome.tallies.repeated_batches += batch->records[0]->offset != -1;
        batch->is_acknowledged = batch->may_be_stored = true;
        for (size_t i = 0; i < batch->record_count; i++) {
            ledger_note_record(world->ledger, batch->records[i], answer->base_offset + (int64_t)i);
        }
    } else if (!batch->may_be_stored) {
        world->outcome.tallies.refused_batches += answer->error_code == KAFKA_STORAGE_ERROR;
        for (size_t i = 0; i < batch->record_count; i++) {
            ledger_note_refusal(world->ledger, batch->records[i]);
        }
    }
}

bool shipment_receive(struct actor *actor, struct shipment *shipment) {
    struct produce_response *reply = actor_receive(actor, API_PRODUCE, shipment->version);
    for (size_t i = 0; i < shipment->batch_count; i++) {
        struct sent_batch *batch = &shipment->batches[i];
        batch->may_be_stored |= reply == NULL;
        batch->error = KAFKA_NONE;
        if (reply == NULL) continue;
        ARRAY_EACH(answer, &reply->responses.items[0].partition_responses) {
            if (answer->index == batch->partition->index) note_answer(actor, batch, answer);
        }
    }
    return reply != NULL;
}

bool shipment_is_acknowledged(const struct shipment *shipment) {
    for (size_t i = 0; i < shipment->batch_count; i++) {
        if (!shipment->batches[i].is_acknowledged) return false;
    }
    return true;
}
