#include "support/test.h"
#include "wire/batch_builder.h"
#include "wire/batch_filter.h"
#include "wire/batch_marker.h"
#include "wire/batch_validate.h"

enum { LARGE_BYTES = 150000 };

static struct bytes random_field(struct prng *prng) {
    static uint8_t pool[LARGE_BYTES];
    if (prng_chance(prng, 20)) return (struct bytes){0};
    prng_fill(prng, pool, 8);
    return bytes_at(pool, prng_index(prng, prng_chance(prng, 1) ? sizeof pool : 20));
}

static void build(struct prng *prng, enum codec codec, struct writer *out) {
    struct batch_header header = batch_header_plain(codec);
    struct batch_builder builder;
    batch_builder_init(&builder, &header, out);
    int64_t count = prng_between(prng, 1, 6);
    for (int64_t offset = 0; offset < count; offset++) {
        struct record record = {.offset = offset, .timestamp = (int64_t)prng_next(prng)};
        record.timestamp >>= prng_between(prng, 0, 63);
        record.key = random_field(prng);
        record.value = random_field(prng);
        if (prng_chance(prng, 30)) {
            record.header_count = 2;
            record.headers = BYTES_LITERAL("\2k\2v\0\1");
        }
        batch_builder_add(&builder, &record);
    }
    batch_builder_finish(&builder);
}

/* Many of the changes fall near an end, where the fields of large records are. */
static void mutate(struct prng *prng, struct writer *batch) {
    for (int64_t left = prng_between(prng, 0, 2); left > 0; left--) {
        size_t pos = prng_index(prng, batch->size);
        if (prng_chance(prng, 25)) pos = MIN(BATCH_HEADER_BYTES + pos % 16, batch->size - 1);
        if (prng_chance(prng, 25)) pos = batch->size - 1 - pos % 10;
        batch->data[pos] = (uint8_t)prng_index(prng, prng_chance(prng, 50) ? 4 : 256);
    }
    if (prng_chance(prng, 5)) {
        batch->size = (size_t)prng_between(prng, BATCH_HEADER_BYTES, (int64_t)batch->size);
    }
}

/* Damages the records beneath the compression, or else the compressed bytes. */
static void build_damaged(struct prng *prng, struct writer *out) {
    enum codec codec = (enum codec)prng_between(prng, CODEC_NONE, CODEC_ZSTD);
    if (codec == CODEC_NONE || prng_chance(prng, 50)) {
        build(prng, codec, out);
        mutate(prng, out);
        return;
    }
    AUTO(writer) plain = {0};
    build(prng, CODEC_NONE, &plain);
    mutate(prng, &plain);
    writer_bytes(out, bytes_at(plain.data, BATCH_HEADER_BYTES));
    out->data[BATCH_CRC_START + 1] |= (uint8_t)codec;
    struct deflater *deflater = deflater_new(codec, out);
    deflater_write(deflater, bytes_from(writer_result(&plain), BATCH_HEADER_BYTES));
    deflater_finish(deflater);
    deflater_free(deflater);
}

static void compare_skimming_with_reading(struct bytes batch, const struct batch_header *header) {
    AUTO(record_cursor) reading = {0};
    AUTO(record_cursor) skimming = {0};
    record_cursor_init(&reading, batch, header, INFLATE_UNLIMITED);
    record_cursor_init(&skimming, batch, header, INFLATE_UNLIMITED);
    struct record a;
    struct record b;
    while (record_cursor_next(&reading, &a) && record_cursor_skim(&skimming, &b)) {
        require(a.offset == b.offset && a.timestamp == b.timestamp);
        require(bytes_is_null(a.key) == bytes_is_null(b.key));
        require(bytes_is_null(a.value) == bytes_is_null(b.value));
        require(a.header_count == b.header_count);
    }
    while (record_cursor_next(&reading, &a) || record_cursor_skim(&skimming, &b)) continue;
    struct error err;
    require(record_cursor_check(&reading, &err) == record_cursor_check(&skimming, &err));
}

static enum record_choice choose_at_random(void *context, const struct record *record) {
    return (enum record_choice)prng_between(context, RECORD_DROP, RECORD_KEEP_UNTIL_HORIZON);
}

/* As a search by time reads it. */
static bool can_skim(struct bytes batch, const struct batch_header *header) {
    AUTO(record_cursor) cursor = {0};
    record_cursor_init(&cursor, batch, header, INFLATE_UNLIMITED);
    for (struct record record; record_cursor_skim(&cursor, &record);) continue;
    struct error err;
    return record_cursor_check(&cursor, &err);
}

/* Returns whether everything that works on stored batches could read it. */
static bool use_as_stored(struct prng *prng, struct bytes batch,
                          const struct batch_header *header) {
    struct error err;
    struct marker marker;
    if (batch_marker_read(batch, header, &marker, &err)) require(marker.kind <= MARKER_COMMIT);
    bool is_good = can_skim(batch, header);
    struct batch_filter filter = {.choose = choose_at_random, .context = prng, .keeps_empty = true};
    struct batch_filter_result result;
    AUTO(writer) out = {0};
    if (!batch_filter(batch, header, &filter, &out, &result, &err)) {
        require(err.code == ERR_DAMAGED && out.size == 0);
        return false;
    }
    struct batch_header filtered;
    require(batch_header_parse(writer_result(&out), &filtered, &err));
    require(can_skim(writer_result(&out), &filtered));
    require(filtered.record_count == result.kept_count);
    return is_good;
}

/* Returns whether it was accepted. */
static bool produce(struct prng *prng, struct bytes batch) {
    struct batch_rules rules = {
        .produce_version = 9,
        .batch_bytes_max = 4 * MIB,
        .segment_bytes = GIB,
        .limits = {4 * MIB, MIB},
        .timestamp_before_ms_max = INT64_MAX,
        .timestamp_after_ms_max = INT64_MAX,
    };
    rules.has_codec = prng_chance(prng, 30);
    rules.codec = (enum codec)prng_between(prng, CODEC_NONE, CODEC_ZSTD);
    rules.is_compacted = prng_chance(prng, 10);
    AUTO(arena) arena = {0};
    struct batch_verdict first;
    if (batch_validate(batch, &rules, &arena, &first) != KAFKA_NONE) {
        require(first.message != NULL);
        return false;
    }
    struct batch_verdict second;
    assert_int_equal(batch_validate(first.batch, &rules, &arena, &second), KAFKA_NONE);
    assert_ptr_equal(second.batch.data, first.batch.data);
    require(use_as_stored(prng, first.batch, &first.header));
    return true;
}

static void a_damaged_batch_is_refused_or_stored_in_a_readable_form(void **state) {
    struct prng prng = {test_seed()};
    int round_count = test_size(2000, 30000);
    int accepted_count = 0;
    for (int round = 0; round < round_count; round++) {
        AUTO(writer) built = {0};
        if (prng_chance(&prng, 5)) {
            batch_marker_write(&(struct marker){.kind = MARKER_COMMIT}, &built);
            mutate(&prng, &built);
        } else {
            build_damaged(&prng, &built);
        }
        /* Memory of the exact size lets the sanitizer see any overrun. */
        AUTO_FREE uint8_t *exact = mem_alloc_raw(built.size);
        mem_copy(exact, built.data, built.size);
        struct bytes batch = bytes_at(exact, built.size);
        struct batch_header header;
        struct error err;
        if (batch_header_parse(batch, &header, &err)) {
            header.size = batch.size;
            batch_seal(exact, &header); /* Otherwise the CRC would stop nearly every input. */
            compare_skimming_with_reading(batch, &header);
            use_as_stored(&prng, batch, &header);
        }
        accepted_count += produce(&prng, batch);
    }
    assert_in_range(accepted_count, round_count / 10, round_count - round_count / 10);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_damaged_batch_is_refused_or_stored_in_a_readable_form),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
