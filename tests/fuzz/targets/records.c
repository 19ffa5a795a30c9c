/* The small stored records: the databases' rows, snapshots, restore points and claims. And a whole
 * data directory, for the start and for repair. */
#include "auth/acl_record.h"
#include "auth/quota_table.h"
#include "auth/user_record.h"
#include "base/crc32c.h"
#include "catalog/local_catalog.h"
#include "fuzz/targets/target.h"
#include "history/restore_state.h"
#include "partition/snapshot.h"
#include "repair/database_pages.h"
#include "repair/image.h"
#include "store/sqlite_checkpoints.h"
#include "support/sample_broker.h"
#include "tier/claim_record.h"
#include "tier/point_record.h"

/* The image of the sample directory, which has real examples of most records. */
struct example {
    struct sample_broker *sample;
    struct image *image;
};

static struct example example_open(void) {
    struct example example = {sample_broker_new(1, fuzz_sample_volume())};
    assert_ok(image_open(&(struct image_options){example.sample->sim->host, SAMPLE_DIR},
                         &example.image, &err));
    return example;
}

static void example_cleanup(struct example *example) {
    image_close(example->image);
    sample_broker_cleanup(&example->sample);
}

enum { TAG_PAGES, TAG_ROWS, TAG_TOPIC, TAG_ACCESS, CATALOG_TAG_COUNT };

static void decode_access(struct bytes input) {
    AUTO(bytes) key = bytes_copy(fuzz_take_part(&input));
    AUTO(bytes) value = fuzz_seal(input);
    struct error err;
    struct acl acl;
    struct quota quota;
    struct user user;
    (void)!acl_record_decode(&(struct catalog_record){ACL_RECORD_KIND, key, value}, &acl, &err);
    (void)!quota_record_decode(&(struct catalog_record){QUOTA_RECORD_KIND, key, value}, &quota,
                               &err);
    (void)!user_decode(key, value, &user, &err);
}

static void run_catalog(struct bytes input) {
    unsigned tag = fuzz_take_tag(&input, CATALOG_TAG_COUNT);
    AUTO(arena) arena = {0};
    struct error err;
    if (tag == TAG_PAGES) {
        AUTO(bytes) database = fuzz_copy(fuzz_take_part(&input));
        AUTO(page_rows) rows = database_pages_read(database, input);
        ARRAY_EACH(row, &rows) CHECK(row->column_count <= PAGE_ROW_COLUMN_COUNT_MAX);
        uint64_t pos = 0;
        database_wal_is_damaged(input, &pos);
    } else if (tag == TAG_ROWS) {
        AUTO(bytes) row = fuzz_seal(input);
        (void)!sqlite_checkpoints_decode_facts(row, &(struct store_facts){0}, &err);
        (void)!sqlite_checkpoints_decode_object(row, &(struct blob_object){0}, &err);
    } else if (tag == TAG_TOPIC) {
        uint32_t crc = crc32c_extend(crc32c(bytes_of("t")), input);
        (void)!local_catalog_decode_topic(bytes_of("t"), input, crc, &arena,
                                          &(struct catalog_topic){0});
    } else {
        decode_access(input);
    }
}

static void add_access_seed(struct seeds *seeds, struct catalog_record record) {
    AUTO(writer) out = {0};
    fuzz_put_part(&out, record.key);
    writer_bytes(&out, record.value);
    seeds_add_envelope(seeds, TAG_ACCESS, writer_result(&out));
}

static struct bytes read_sample_file(const char *path, size_t size_max, struct arena *arena) {
    uint8_t *bytes = arena_alloc_raw(arena, size_max);
    return bytes_at(bytes, sim_content_read(&sim_volume_find(fuzz_sample_volume(), path)->content,
                                            0, bytes, size_max));
}

static void write_catalog_seeds(struct seeds *seeds) {
    AUTO(arena) arena = {0};
    static const char *const paths[] = {SAMPLE_DIR "/catalog.db", SAMPLE_DIR "/checkpoint.db"};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        struct bytes database = read_sample_file(paths[i], 8 * DISK_BLOCK_BYTES, &arena);
        AUTO(writer) out = {0};
        fuzz_put_part(&out, database);
        writer_bytes(&out, read_sample_file(arena_format(&arena, "%s-wal", paths[i]),
                                            4 * DISK_BLOCK_BYTES, &arena));
        seeds_add_tagged(seeds, TAG_PAGES, writer_result(&out));
        AUTO(page_rows) rows = database_pages_read(database, (struct bytes){0});
        ARRAY_EACH(row, &rows) {
            struct bytes body = row->columns[1].bytes;
            if (row->column_count == 3) seeds_add_tagged(seeds, TAG_TOPIC, body);
            if (row->column_count == 2 && body.size < 100)
                seeds_add_envelope(seeds, TAG_ROWS, body);
        }
    }
    add_access_seed(
        seeds, acl_record_encode(&(struct acl){ACL_TOPIC, ACL_LITERAL, bytes_of("t"), ACL_EVERYONE,
                                               bytes_of("10.0.0.0/8"), ACL_READ, ACL_ALLOW},
                                 &arena));
    add_access_seed(seeds, quota_record_encode(&(struct quota){.rates = {1000, 2000}}, &arena));
    struct user user = {"alice", .verifiers = {{SCRAM_ITERATIONS_MIN, .salt_bytes = 16,
                                                .stored_key.size = 32, .server_key.size = 32}}};
    AUTO(writer) value = {0};
    user_encode(&user, &value);
    add_access_seed(seeds,
                    (struct catalog_record){"user", bytes_of(user.name), writer_result(&value)});
}

const struct fuzz_target catalog_target = {"catalog", run_catalog, write_catalog_seeds};

enum { TAG_SNAPSHOT, TAG_POINT, TAG_STATE, TAG_CLAIMS, TAG_KEY, HISTORY_TAG_COUNT };

static void run_history(struct bytes input) {
    unsigned tag = fuzz_take_tag(&input, HISTORY_TAG_COUNT);
    AUTO(bytes) sealed = fuzz_seal(input);
    AUTO(arena) arena = {0};
    struct error err;
    if (tag == TAG_SNAPSHOT) {
        (void)!snapshot_decode(sealed, &arena, &(struct stored_snapshot){0}, &err);
    } else if (tag == TAG_POINT) {
        AUTO(point_record) point = {0};
        if (point_record_decode(sealed, &point, &err)) point_record_data_bytes(&point);
    } else if (tag == TAG_STATE) {
        AUTO(restore_state) state = {0};
        (void)!restore_state_decode(input, &state, &err);
    } else if (tag == TAG_CLAIMS) {
        struct claim_record claims;
        (void)!claim_record_decode(sealed, &claims, &err);
        claim_record_deinit(&claims);
    } else {
        AUTO_FREE char *key =
            mem_format("%.*s", (int)input.size, input.size > 0 ? (const char *)input.data : "");
        uint64_t numbers[2];
        claim_parse_key(key, &(struct claim){0});
        point_parse_key(key, &numbers[0]);
        object_parse_key((struct uuid){{0}}, key, &numbers[0], &numbers[1]);
    }
}

static void write_history_seeds(struct seeds *seeds) {
    AUTO(example) example = example_open();
    struct catalog_content *catalog = &example.image->catalog;
    ARRAY_EACH(record, &catalog->records) seeds_add_envelope(seeds, TAG_SNAPSHOT, record->value);

    AUTO(writer) log = {0};
    AUTO(writer) state = {0};
    log_state_encode(&example.image->logs->state, &log);
    restore_state_encode(&(struct restore_state){*catalog,
                                                 {&(struct log_row){1, writer_result(&log)}, 1},
                                                 {&(uint64_t){2}, 1}},
                         &state);
    seeds_add_tagged(seeds, TAG_STATE, writer_result(&state));

    AUTO(writer) out = {0};
    point_record_encode(&(struct point_record){catalog->cluster_id, 3, 1000, 1,
                                               .objects = {&(struct blob_object){2, 1, 100, 48}, 1},
                                               .state = bytes_of("state")},
                        &out);
    seeds_add_envelope(seeds, TAG_POINT, writer_result(&out));
    writer_clear(&out);
    struct claim claim = {3, 4};
    claim_record_encode(&(struct claim_record){(char *)"file:///b", 3, claim, {&claim, 1}}, &out);
    seeds_add_envelope(seeds, TAG_CLAIMS, writer_result(&out));
    const struct object_key keys[] = {claim_key(claim), point_key(3),
                                      object_key((struct uuid){{0}}, 2, 1)};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        seeds_add_tagged(seeds, TAG_KEY, bytes_of(keys[i].text));
}

const struct fuzz_target history_target = {"history", run_history, write_history_seeds};

enum { DAMAGE_COUNT_MAX = 4 };

/* Each 8 bytes damage a file. A start may refuse the directory, but after a repair it must serve.
 */
static void run_directory(struct bytes input) {
    AUTO(sample_broker) *sample = sample_broker_new(1, fuzz_sample_volume());
    bool starts_first = fuzz_take_tag(&input, 2);
    struct reader in = reader_of(input);
    for (int i = 0; i < DAMAGE_COUNT_MAX && reader_left(&in) > 0; i++) {
        uint8_t file_index = reader_u8(&in);
        uint8_t kind = reader_u8(&in);
        uint32_t pos = reader_u32(&in);
        sample_broker_damage(sample, file_index, kind, pos, reader_u16(&in));
    }
    struct error refusal;
    AUTO(sample_logs) logs = {0};
    if (starts_first && sample_broker_start(sample, &refusal)) {
        (void)!sample_broker_read(sample, &logs, &refusal);
        sample_broker_stop(sample);
    }
    AUTO(image) *image = NULL;
    if (!image_open(&(struct image_options){sample->sim->host, SAMPLE_DIR}, &image, &refusal)) {
        if (refusal.code != ERR_UNSUPPORTED) test_fail("%s", refusal.text);
        return;
    }
    uint32_t number = 0;
    assert_ok(image_verify(image, &err));
    assert_ok(image->damages.count == 0 || image_repair(image, bytes_of("report"), &number, &err));
    image_close(TAKE(image));
    assert_ok(sample_broker_start(sample, &err));
    assert_ok(sample_broker_read(sample, &logs, &err));
}

static void write_directory_seeds(struct seeds *seeds) {
    AUTO(sample_broker) *sample = sample_broker_new(1, fuzz_sample_volume());
    size_t file_count = sim_disk_file_count(&sample->sim->disk, SAMPLE_DIR "/");
    for (size_t i = 0; i < file_count; i += 2) {
        uint8_t damage[8] = {i, i / 2, 0, 0, 16, 8};
        seeds_add_tagged(seeds, i / 2 % 2, bytes_at(damage, sizeof damage));
    }
}

const struct fuzz_target directory_target = {"directory", run_directory, write_directory_seeds};
