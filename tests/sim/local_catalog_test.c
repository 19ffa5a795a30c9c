#include "catalog/local_catalog.h"

#include "os/database.h"
#include "sim/host.h"
#include "support/test.h"

#define PATH "/data/catalog.db"

static const struct uuid cluster_id = {{1, 2, 3}};

static bool load(struct sim_host *sim, struct arena *arena, struct catalog_content *out,
                 struct error *err) {
    AUTO(catalog) *catalog = NULL;
    return local_catalog_open(&(struct local_catalog_options){&sim->host, "/data"}, &catalog,
                              err) &&
           catalog_load(catalog, arena, out, err);
}

static struct catalog_write record_write(enum catalog_write_kind write_kind, const char *kind,
                                         const char *key, const char *value) {
    return (struct catalog_write){write_kind, .record = {kind, bytes_of(key), bytes_of(value)}};
}

static struct sim_host *new_filled_host(void) {
    struct sim_host *sim = sim_host_new(test_seed(), 1);
    assert_ok(disk_make_dir(sim->host.disk, "/data", &err));
    AUTO(catalog) *catalog = NULL;
    struct local_catalog_options options = {&sim->host, "/data", cluster_id};
    assert_ok(local_catalog_open(&options, &catalog, &err));
    struct config_entry entries[] = {{"cleanup.policy", ""}, {"retention.ms", "5"}};
    const struct catalog_write writes[] = {
        {CATALOG_ADD, {"kept", {{7}}, {0}, (uint64_t[]){1}, 1}},
        {CATALOG_ADD, {"gone", {{8}}, {0}, (uint64_t[]){9}, 1}},
        {CATALOG_REPLACE, {"kept", {{7}}, {entries, 2}, (uint64_t[]){1, 3}, 2}},
        {CATALOG_REMOVE, {"gone"}},
        record_write(CATALOG_PUT_RECORD, "user", "b", "old"),
        record_write(CATALOG_PUT_RECORD, "user", "gone", ""),
        record_write(CATALOG_PUT_RECORD, "acl", "b", ""),
        record_write(CATALOG_PUT_RECORD, "user", "b", "new"),
        record_write(CATALOG_DROP_RECORD, "user", "gone", NULL),
        record_write(CATALOG_DROP_RECORD, "user", "never", NULL),
    };
    assert_ok(catalog_commit(catalog, writes, COUNT_OF(writes), &err));
    const struct catalog_write clash[] = {writes[1], writes[5], writes[0]};
    assert_fails(catalog_commit(catalog, clash, COUNT_OF(clash), &err), ERR_EXISTS, PATH);
    return sim;
}

static void check_topics(const struct catalog_content *content) {
    assert_int_equal(content->topics.count, 1);
    const struct catalog_topic *topic = content->topics.items;
    assert_string_equal(topic->name, "kept");
    require(uuid_equal(topic->id, (struct uuid){{7}}));
    require(topic->partition_count == 2 && topic->log_ids[0] == 1 && topic->log_ids[1] == 3);
    assert_string_equal(config_entries_find(topic->entries, "cleanup.policy"), "");
    assert_string_equal(config_entries_find(topic->entries, "retention.ms"), "5");

    assert_int_equal(content->records.count, 2);
    const struct catalog_record *records = content->records.items;
    require(strcmp(records[0].kind, "acl") == 0 && records[0].value.size == 0);
    require(strcmp(records[1].kind, "user") == 0 && bytes_equal(records[1].key, bytes_of("b")));
    require(bytes_equal(records[1].value, bytes_of("new")));
}

static void a_load_gives_what_was_committed(void **state) {
    AUTO(sim_host) *sim = new_filled_host();
    AUTO(arena) arena = {0};
    struct catalog_content content = {0};
    assert_ok(load(sim, &arena, &content, &err));
    require(uuid_equal(content.cluster_id, cluster_id));
    assert_int_equal(content.log_id_max, 9);
    check_topics(&content);
}

static void the_first_record_upgrades_a_catalog_of_format_1(void **state) {
    AUTO(sim_host) *sim = sim_host_new(test_seed(), 1);
    assert_ok(disk_make_dir(sim->host.disk, "/data", &err));
    struct database_options old = {
        sim->host.disk,
        sim->host.executor,
        PATH,
        .magic = 0x56727643,
        .format_version = 1,
        .schema = "CREATE TABLE cluster (id BLOB, topic_count INTEGER, log_id_max INTEGER);"
                  "CREATE TABLE topics (name TEXT PRIMARY KEY, body BLOB, crc INTEGER);"
                  "INSERT INTO cluster VALUES (zeroblob(16), 0, 0);"};
    struct database *database = NULL;
    assert_ok(database_open(&old, &database, &err));
    database_close(TAKE(database));

    AUTO(arena) arena = {0};
    struct catalog_records records;
    struct catalog *catalog = NULL;
    struct local_catalog_options options = {&sim->host, "/data"};
    assert_ok(local_catalog_open(&options, &catalog, &err));
    const struct catalog_write topic = {CATALOG_ADD, {"t", {{7}}, {0}, (uint64_t[]){1}, 1}};
    const struct catalog_write writes[] = {record_write(CATALOG_PUT_RECORD, "acl", "a", "1"),
                                           record_write(CATALOG_PUT_RECORD, "user", "a", "2"),
                                           topic, topic};
    assert_fails(catalog_commit(catalog, writes, 4, &err), ERR_EXISTS, PATH);
    assert_ok(catalog_load_records(catalog, "user", &arena, &records, &err));
    assert_int_equal(records.count, 0);
    assert_ok(catalog_commit(catalog, writes, 3, &err));
    assert_ok(catalog_commit(catalog, writes, 2, &err));
    assert_ok(catalog_load_records(catalog, "user", &arena, &records, &err));
    require(records.count == 1 && bytes_equal(records.items[0].value, bytes_of("2")));
    catalog_close(catalog);
    assert_fails(database_open(&old, &database, &err), ERR_UNSUPPORTED, "has format 2");
}

/* A page has its header at its start and its rows at its end. */
static void no_damaged_byte_changes_a_topic_unnoticed(void **state) {
    AUTO(sim_host) *sim = new_filled_host();
    int refusal_count = 0;
    for (uint64_t pos = 0; pos < sim_disk_file_bytes(&sim->disk, PATH); pos++) {
        if (pos % 4096 >= 120 && pos % 4096 < 4096 - 330) continue;
        AUTO(arena) arena = {0};
        struct catalog_content content = {0};
        struct error err;
        sim_disk_flip_byte(&sim->disk, PATH, pos);
        if (load(sim, &arena, &content, &err)) {
            check_topics(&content);
        } else {
            require(strstr(err.text, PATH) != NULL);
            refusal_count++;
        }
        sim_disk_flip_byte(&sim->disk, PATH, pos);
    }
    require(refusal_count > 100);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_load_gives_what_was_committed),
        cmocka_unit_test(the_first_record_upgrades_a_catalog_of_format_1),
        cmocka_unit_test(no_damaged_byte_changes_a_topic_unnoticed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
