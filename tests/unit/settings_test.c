#include "catalog/description.h"
#include "support/live_host.h"
#include "support/test.h"

#include <stdio.h>
#include <stdlib.h>

static bool apply(struct broker_settings *settings, const char *const *assignments,
                  struct error *err) {
    broker_settings_deinit(settings);
    broker_settings_init(settings);
    for (; *assignments != NULL; assignments++) {
        if (!broker_settings_assign(settings, *assignments, err)) return false;
    }
    return broker_settings_finish(settings, err);
}

#define APPLY(...) apply(&settings, (const char *[]){__VA_ARGS__, NULL}, &err)

static void write_file(const char *path, struct bytes content) {
    FILE *file = fopen(path, "wbe");
    require(file != NULL);
    assert_int_equal(fwrite(content.data, 1, content.size, file), content.size);
    assert_int_equal(fclose(file), 0);
}

static bool read_config(struct live_host *live, struct bytes content,
                        struct broker_settings *settings, struct error *err) {
    AUTO_FREE char *path = mem_format("%s/varve.conf", live->dir);
    write_file(path, content);
    broker_settings_deinit(settings);
    broker_settings_init(settings);
    return broker_settings_read_file(settings, path, err);
}

static void the_defaults_need_no_source(void **state) {
    AUTO(broker_settings) settings = {0};
    assert_ok(APPLY(NULL));
    assert_string_equal(settings.data_dir, "./varve-data");
    assert_int_equal(settings.memory_bytes, 256 * MIB);
    assert_int_equal(settings.durability, DURABILITY_FSYNC);
    assert_int_equal(settings.topic_defaults.cleanup_policy, CLEANUP_DELETE);
    assert_int_equal(settings.topic_defaults.compression_type, TOPIC_COMPRESSION_PRODUCER);
    assert_int_equal(settings.listeners.count, 1);
    assert_string_equal(settings.listeners.items[0].advertised.host, "127.0.0.1");
    assert_int_equal(settings.listeners.items[0].advertised.port, 9092);
    require(settings.has_admin && settings.admin.port == 9644);
}

static void the_table_has_unique_names_and_plain_defaults(void **state) {
    AUTO(arena) arena = {0};
    for (size_t i = 0; i < broker_setting_count(); i++) {
        struct setting setting = broker_setting_at(i);
        require(setting.help != NULL && strpbrk(setting.name, "_-") == NULL);
        require(setting.type != SETTING_INT || setting.most <= INT32_MAX);
        for (size_t j = 0; j < i; j++)
            assert_string_not_equal(broker_setting_at(j).name, setting.name);
        if (setting.default_text == NULL) continue;
        assert_string_equal(setting_normalize(&setting, bytes_of(setting.default_text), &arena),
                            setting.default_text);
    }
}

static void values_are_parsed_by_type(void **state) {
    AUTO(broker_settings) settings = {0};
    assert_ok(APPLY("memory.bytes=2 GiB", " log.segment.bytes = 64mib ", "durability=os",
                    "auto.create.topics.enable=FALSE", "log.cleanup.policy=compact , delete",
                    "log.cleaner.min.cleanable.ratio=0.25",
                    "log.retention.bytes=-9223372036854775808"));
    assert_int_equal(settings.memory_bytes, 2 * GIB);
    assert_int_equal(settings.topic_defaults.segment_bytes, 64 * MIB);
    assert_string_equal(broker_settings_given(&settings, "log.segment.bytes"), "67108864");
    require(settings.durability == DURABILITY_OS && !settings.can_auto_create_topics);
    assert_int_equal(settings.topic_defaults.cleanup_policy, CLEANUP_COMPACT | CLEANUP_DELETE);
    require(settings.topic_defaults.min_cleanable_dirty_ratio == 0.25);
    require(settings.topic_defaults.retention_bytes == INT64_MIN);
}

static void bad_values_say_what_is_allowed(void **state) {
    static const char *const cases[][2] = {
        {"num.partitions=0", "from 1 up to 2147483647"},
        {"num.partitions=", "whole number"},
        {"num.partitions=1.5", "whole number"},
        {"num.partitions=1KiB", "whole number"},
        {"num.partitions=4294967297", "whole number"},
        {"num.partitions=200000", "above max.partitions"},
        {"num.partitions", "not KEY=VALUE"},
        {"memory.bytes=256MB", "KiB, MiB"},
        {"memory.bytes=9223372036854775808", "whole number"},
        {"memory.bytes=99999999999TiB", "whole number"},
        {"journal.bytes=1MiB", "from 4194304"},
        {"durability=always", "fsync or os"},
        {"delete.topic.enable=yes", "true or false"},
        {"log.cleaner.min.cleanable.ratio=nan", "from 0 up to 1"},
        {"log.dirs=/a,/b", "one directory"},
        {"log.retention.hours=0", "use -1"},
        {"group.max.session.timeout.ms=10", "is above"},
        {"listeners=", "at least one"},
        {"listeners=9092", "not HOST:PORT"},
        {"listeners=::1:9092", "[::1]:9092"},
        {"listeners=a:65536", "up to 65535"},
        {"listeners=SASL_SSL://a:1", "ssl.certificate.location"},
        {"advertised.listeners=0.0.0.0:1", "cannot connect"},
        {"advertised.listeners=OTHER://a:1", "none named OTHER"},
        {"admin.listener=no", "admin.listener"},
    };
    AUTO(broker_settings) settings = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_fails(APPLY(cases[i][0]), ERR_INVALID, cases[i][1]);
    }
    assert_fails(APPLY("num.partition=2"), ERR_NOT_FOUND, "the nearest is num.partitions");
    assert_fails(APPLY("segment.ms=2"), ERR_NOT_FOUND, "the broker's setting is log.roll.ms");
}

static void finer_units_beat_coarser_ones(void **state) {
    AUTO(broker_settings) settings = {0};
    assert_ok(APPLY("log.retention.hours=2", "log.roll.hours=1"));
    assert_int_equal(settings.topic_defaults.retention_ms, 7200000);
    assert_int_equal(settings.topic_defaults.segment_ms, 3600000);
    assert_ok(APPLY("log.retention.minutes=1", "log.retention.hours=2"));
    assert_int_equal(settings.topic_defaults.retention_ms, 60000);
    assert_ok(APPLY("log.retention.ms=5", "log.retention.minutes=1"));
    assert_int_equal(settings.topic_defaults.retention_ms, 5);
    assert_ok(APPLY("log.retention.hours=-1"));
    require(settings.topic_defaults.retention_ms == -1);
}

static void listeners_are_advertised_by_name(void **state) {
    AUTO(broker_settings) settings = {0};
    assert_ok(APPLY("listeners=INSIDE://:1, OUTSIDE://[::1]:2", "admin.listener=off",
                    "advertised.listeners=outside://example.org:3"));
    assert_int_equal(settings.listeners.count, 2);
    const struct listener_setting *items = settings.listeners.items;
    assert_string_equal(items[0].advertised.host, "");
    assert_string_equal(items[1].bound.host, "::1");
    assert_string_equal(items[1].advertised.host, "example.org");
    require(items[1].bound.port == 2 && items[1].advertised.port == 3 && !settings.has_admin);
}

static void a_later_source_wins(void **state) {
    AUTO(broker_settings) settings = {0};
    assert_ok(read_config(*state, bytes_of("node.id=2\nnum.partitions=2\ngroup.max.size=2"),
                          &settings, &err));
    char *environment[] = {"VARVE_NUM_PARTITIONS=3", "VARVE_GROUP_MAX_SIZE=3", "NODE_ID=9",
                           "VARVE_PORT=tcp://192.0.2.1:9092", NULL};
    assert_ok(broker_settings_read_environment(&settings, environment, &err));
    assert_ok(broker_settings_set(&settings, "group.max.size", "4", &err));
    require(settings.node_id == 2 && settings.default_partition_count == 3);
    assert_int_equal(settings.group_max_size, 4);
    assert_fails(
        broker_settings_read_environment(&settings, (char *[]){"VARVE_NODE_ID=x", NULL}, &err),
        ERR_INVALID, "VARVE_NODE_ID");
}

static void an_untidy_file_reads_like_a_clean_one(void **state) {
    AUTO_FREE char *long_lines =
        mem_format("#%0500d node.id=1\nnode.id=%500d\nlog.dirs=/my data#1\n", 0, 7);
    const char *const files[] = {
        "node.id=7\nlog.dirs=/my data#1\n",
        "\xef\xbb\xbfnode.id=7\r\nlog.dirs=/my data#1\r\n\r\n",
        "node.id=7\rlog.dirs=/my data#1",
        "# One\n; Two\n[varve]\n\tnode.id : 7 # Three\n    log.dirs = /my data#1   ; Four\n",
        "node.id=1\nnode.id='7'\nlog.dirs=\"/my data#1\" # It's \"quoted\"\n",
        long_lines,
    };
    AUTO(broker_settings) settings = {0};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        assert_ok(read_config(*state, bytes_of(files[i]), &settings, &err));
        assert_int_equal(settings.node_id, 7);
        assert_string_equal(settings.data_dir, "/my data#1");
    }
}

static void a_bad_file_is_refused_with_its_line(void **state) {
    AUTO(broker_settings) settings = {0};
    assert_fails(read_config(*state, bytes_of("\r\n\r\nnode.ids=1"), &settings, &err),
                 ERR_NOT_FOUND,
                 "varve.conf, line 3: unknown setting \"node.ids\": the nearest is node.id");
    assert_fails(read_config(*state, bytes_of("node.id 1"), &settings, &err), ERR_INVALID,
                 "line 1: it is not KEY=VALUE");
    assert_fails(read_config(*state, bytes_of("log.dirs=\"/a"), &settings, &err), ERR_INVALID,
                 "quotes");
    assert_fails(read_config(*state, BYTES_LITERAL("\xff\xfen\0o\0"), &settings, &err), ERR_INVALID,
                 "save it as UTF-8");
    AUTO_FREE char *missing = mem_format("%s/missing", ((struct live_host *)*state)->dir);
    assert_fails(broker_settings_read_file(&settings, missing, &err), ERR_NOT_FOUND, missing);
}

static void the_help_lists_every_setting(void **state) {
    AUTO(writer) help = {0};
    broker_settings_write_help(&help);
    for (size_t i = 0; i < broker_setting_count(); i++) {
        AUTO_FREE char *start = mem_format("  %s=", broker_setting_at(i).name);
        require(memmem(help.data, help.size, start, strlen(start)) != NULL);
    }
}

static void the_reference_page_is_current(void **state) {
    static const char path[] = SOURCE_DIR "/docs/settings.md";
    AUTO(writer) page = {0};
    broker_settings_write_reference(&page);
    if (getenv("UPDATE_DOCS") != NULL) write_file(path, writer_result(&page));
    FILE *file = fopen(path, "rbe");
    require(file != NULL);
    AUTO_FREE char *stored = mem_alloc(page.size + 1);
    size_t size = fread(stored, 1, page.size + 1, file);
    assert_int_equal(fclose(file), 0);
    if (!bytes_equal(bytes_at(stored, size), writer_result(&page))) {
        test_fail("%s is out of date: run this test with UPDATE_DOCS=1", path);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_defaults_need_no_source),
        cmocka_unit_test(the_table_has_unique_names_and_plain_defaults),
        cmocka_unit_test(values_are_parsed_by_type),
        cmocka_unit_test(bad_values_say_what_is_allowed),
        cmocka_unit_test(finer_units_beat_coarser_ones),
        cmocka_unit_test(listeners_are_advertised_by_name),
        live_host_test(a_later_source_wins),
        live_host_test(an_untidy_file_reads_like_a_clean_one),
        live_host_test(a_bad_file_is_refused_with_its_line),
        cmocka_unit_test(the_help_lists_every_setting),
        cmocka_unit_test(the_reference_page_is_current),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
