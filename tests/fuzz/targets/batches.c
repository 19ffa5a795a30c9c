/* Record batches as a producer sends them, and the records that the coordinators store in them. */
#include "fuzz/targets/target.h"
#include "group/shard.h"
#include "txn/txn_record.h"
#include "wire/batch_builder.h"
#include "wire/batch_filter.h"
#include "wire/batch_validate.h"
#include "wire/messages.h"

static enum record_choice keep_some(void *context, const struct record *record) {
    struct reader in = reader_of(record->headers);
    for (int32_t i = 0; i < record->header_count && reader_ok(&in); i++) record_header_read(&in);
    return (enum record_choice)((uint64_t)record->offset % 3);
}

static bool use_as_stored(struct bytes batch, const struct batch_header *header) {
    struct error err;
    AUTO(record_cursor) cursor = {0};
    record_cursor_init(&cursor, batch, header, INFLATE_UNLIMITED);
    for (struct record record; record_cursor_skim(&cursor, &record);) continue;
    struct batch_filter filter = {.choose = keep_some, .keeps_empty = true};
    struct batch_filter_result result;
    AUTO(writer) out = {0};
    return record_cursor_check(&cursor, &err) &&
           batch_filter(batch, header, &filter, &out, &result, &err);
}

/* What is accepted must be readable by all that works on stored batches. */
static void run_batch(struct bytes input) {
    unsigned tag = fuzz_take_tag(&input, 256);
    AUTO(bytes) batch = fuzz_copy(input);
    struct batch_header header;
    struct error err;
    if (batch_header_parse(batch, &header, &err) && tag % 2 == 0) {
        header.size = batch.size;
        batch_seal((uint8_t *)batch.data, &header);
        struct marker marker;
        (void)!batch_marker_read(batch, &header, &marker, &err);
        if ((header.attributes & BATCH_CODEC_MASK) == CODEC_NONE) use_as_stored(batch, &header);
    }
    struct batch_rules rules = {
        .produce_version = 9,
        .batch_bytes_max = MIB,
        .segment_bytes = GIB,
        .limits = {MIB, MIB / 2},
        .timestamp_before_ms_max = INT64_MAX,
        .timestamp_after_ms_max = tag & 2 ? 1000 : INT64_MAX,
        .is_log_append_time = tag & 4,
        .is_compacted = tag & 8,
        .has_codec = tag >> 4 > 0 && tag >> 4 <= CODEC_ZSTD + 1,
        .codec = (enum codec)((tag >> 4) % (CODEC_ZSTD + 1)),
    };
    AUTO(arena) arena = {0};
    struct batch_verdict verdict;
    if (batch_validate(batch, &rules, &arena, &verdict) != KAFKA_NONE) return;
    CHECK(batch_crc_matches(verdict.batch, &verdict.header));
    CHECK(use_as_stored(verdict.batch, &verdict.header));
}

static void write_batch_seeds(struct seeds *seeds) {
    for (enum codec codec = CODEC_NONE; codec <= CODEC_ZSTD; codec++) {
        AUTO(writer) out = {0};
        AUTO(batch_builder) builder = {0};
        struct batch_header header = batch_header_plain(codec);
        batch_builder_init(&builder, &header, &out);
        batch_builder_add(&builder,
                          &(struct record){0, 5, bytes_of("key"), bytes_of("valuevaluevalue"), 2,
                                           BYTES_LITERAL("\2k\2v\0\1")});
        batch_builder_append(&builder, 7, bytes_of("key"), (struct bytes){0});
        batch_builder_finish(&builder);
        seeds_add_tagged(seeds, 0, writer_result(&out));
    }
    AUTO(writer) marker = {0};
    batch_marker_write(&(struct marker){.kind = MARKER_COMMIT}, &marker);
    seeds_add_tagged(seeds, 0, writer_result(&marker));
}

const struct fuzz_target batch_target = {"batch", run_batch, write_batch_seeds};

static const struct topic_facts only_topic = {{(const uint8_t *)"t", 1}, {{1}}, 4};

static bool find(struct topic_directory *directory, struct bytes name, struct topic_facts *out) {
    *out = only_topic;
    return bytes_equal(name, only_topic.name);
}

static bool find_id(struct topic_directory *directory, struct uuid id, struct arena *arena,
                    struct topic_facts *out) {
    *out = only_topic;
    return uuid_equal(id, only_topic.id);
}

static struct topic_facts_list list(struct topic_directory *directory, struct arena *arena) {
    struct topic_facts_list topics = {ARENA_NEW(arena, struct topic_facts), 1};
    topics.items[0] = only_topic;
    return topics;
}

static bool replay_record(struct shard *shard, struct bytes key, struct bytes value) {
    AUTO(writer) out = {0};
    AUTO(batch_builder) builder = {0};
    struct batch_header header = batch_header_plain(CODEC_NONE);
    batch_builder_init(&builder, &header, &out);
    batch_builder_append(&builder, 1000, key, value.size == 0 ? (struct bytes){0} : value);
    header = batch_builder_finish(&builder);
    struct error err;
    return shard_replay(shard, writer_result(&out), &header, &err);
}

/* Keys and values in turn. A shard that has loaded them must get through its timers. */
static void run_coordinator(struct bytes input) {
    struct group_config config = {.retention_ms = 1000,
                                  .sweep_interval_ms = 1000,
                                  .consumer_session_timeout_ms = 1000,
                                  .group_count_max = 100};
    struct topic_directory directory = {find, find_id, list};
    struct shard *shard = shard_new(&config, &directory);
    bool is_loaded = true;
    while (input.size > 0) {
        AUTO(bytes) key = fuzz_copy(fuzz_take_part(&input));
        AUTO(bytes) value = fuzz_copy(fuzz_take_part(&input));
        struct bytes id;
        struct txn txn;
        struct error err;
        (void)!txn_record_read_key(key, &id, &err);
        if (txn_record_read_value(value, &txn, &err)) txn_deinit(&txn);
        is_loaded = is_loaded && replay_record(shard, key, value);
    }
    for (int64_t step = 0; is_loaded && step < 3; step++) {
        struct group_event event = {step == 0 ? GROUP_EVENT_LOADED : GROUP_EVENT_TIMER,
                                    1 + step * 60000, 2000 + step * 60000};
        struct group_actions actions = {0};
        shard_step(shard, &event, &actions);
        writer_deinit(&actions.batches);
    }
    shard_free(shard);
}

/* A key's version is also its kind. */
static void put_defaults(struct writer *out, const struct message_type *type, int version) {
    AUTO(writer) part = {0};
    AUTO_FREE void *message = mem_alloc_raw(type->size);
    type->init(message);
    writer_i16(&part, (int16_t)version);
    message_encode(type, MAX(MIN(version, type->version_max), type->version_min), message, &part);
    fuzz_put_part(out, writer_result(&part));
}

static void write_coordinator_seeds(struct seeds *seeds) {
    static const struct {
        int kind;
        const struct message_type *key, *value;
    } records[] = {
        {0, &transaction_log_key_type, &transaction_log_value_type},
        {1, &offset_commit_key_type, &offset_commit_value_type},
        {2, &group_metadata_key_type, &group_metadata_value_type},
        {3, &group_metadata_key_type, &consumer_epoch_value_type},
        {5, &consumer_member_key_type, &consumer_member_value_type},
        {6, &group_metadata_key_type, &consumer_target_epoch_value_type},
        {7, &consumer_member_key_type, &consumer_target_value_type},
        {8, &consumer_member_key_type, &consumer_current_value_type},
    };
    AUTO(writer) all = {0};
    for (size_t i = 0; i < COUNT_OF(records); i++) {
        AUTO(writer) out = {0};
        put_defaults(&out, records[i].key, records[i].kind);
        put_defaults(&out, records[i].value, records[i].value->version_max);
        seeds_add(seeds, writer_result(&out));
        if (i > 2) writer_bytes(&all, writer_result(&out));
    }
    seeds_add(seeds, writer_result(&all));
}

const struct fuzz_target coordinator_target = {"coordinator", run_coordinator,
                                               write_coordinator_seeds};
