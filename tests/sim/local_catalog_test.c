#include "catalog/local_catalog.h"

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
    };
    assert_ok(catalog_commit(catalog, writes, COUNT_OF(writes), &err));
    const struct catalog_write clash[] = {writes[1], writes[0]};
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
        cmocka_unit_test(no_damaged_byte_changes_a_topic_unnoticed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
