#include "catalog/description.h"
#include "support/test.h"

struct fixture {
    struct broker_settings settings;
    struct arena arena;
    struct config_entries entries;
    struct topic_config config;
};

static void fixture_init(struct fixture *fixture) {
    *fixture = (struct fixture){0};
    broker_settings_init(&fixture->settings);
    assert_ok(broker_settings_assign(&fixture->settings, "log.retention.minutes=1", &err));
    assert_ok(broker_settings_finish(&fixture->settings, &err));
}

static void fixture_cleanup(struct fixture *fixture) {
    broker_settings_deinit(&fixture->settings);
    arena_deinit(&fixture->arena);
}

static bool edit(struct fixture *fixture, enum config_operation operation, const char *name,
                 const char *value, struct error *err) {
    struct config_edit one = {operation, bytes_of(name), bytes_of(value)};
    return config_entries_edit(fixture->entries, (struct config_edits){&one, 1}, &fixture->settings,
                               &fixture->arena, &fixture->entries, err) &&
           topic_config_resolve(&fixture->settings.topic_defaults, fixture->entries,
                                &fixture->config, err) &&
           topic_config_check(&fixture->config, err);
}

static struct description describe(struct fixture *fixture, const char *name) {
    return describe_topic_key(topic_key_find(bytes_of(name)), fixture->entries, &fixture->settings);
}

static void every_key_takes_its_own_default(void **state) {
    AUTO(fixture) fixture;
    fixture_init(&fixture);
    for (size_t i = 0; i < topic_key_count; i++) {
        const struct setting *key = &topic_keys[i].setting;
        assert_ok(edit(&fixture, CONFIG_SET, key->name, key->default_text, &err));
    }
    assert_int_equal(fixture.entries.count, topic_key_count);
    assert_int_equal(fixture.config.retention_ms, 604800000);
}

static void a_topic_beats_the_broker_which_beats_the_default(void **state) {
    AUTO(fixture) fixture;
    fixture_init(&fixture);
    assert_ok(edit(&fixture, CONFIG_SET, "retention.ms", " +05 ", &err));
    assert_int_equal(fixture.config.retention_ms, 5);
    struct description description = describe(&fixture, "retention.ms");
    assert_int_equal(description.value_count, 3);
    assert_string_equal(description.values[0].text, "5");
    assert_int_equal(description.values[0].source, CONFIG_FROM_TOPIC);
    assert_string_equal(description.values[1].name, "log.retention.ms");
    assert_string_equal(description.values[1].text, "60000");

    assert_ok(edit(&fixture, CONFIG_DELETE, "retention.ms", NULL, &err));
    assert_int_equal(fixture.config.retention_ms, 60000);
    assert_int_equal(describe(&fixture, "retention.ms").values[0].source, CONFIG_FROM_BROKER);
    assert_int_equal(describe(&fixture, "segment.ms").values[0].source, CONFIG_FROM_DEFAULT);
    assert_ok(edit(&fixture, CONFIG_DELETE, "never.set", NULL, &err));
}

static void lists_are_appended_to_and_subtracted_from(void **state) {
    AUTO(fixture) fixture;
    fixture_init(&fixture);
    assert_ok(edit(&fixture, CONFIG_APPEND, "cleanup.policy", "compact, delete,compact", &err));
    assert_string_equal(config_entries_find(fixture.entries, "cleanup.policy"), "delete,compact");
    assert_ok(edit(&fixture, CONFIG_SUBTRACT, "cleanup.policy", "delete,other", &err));
    assert_int_equal(fixture.config.cleanup_policy, CLEANUP_COMPACT);
    assert_ok(edit(&fixture, CONFIG_SUBTRACT, "cleanup.policy", "compact", &err));
    assert_int_equal(fixture.config.cleanup_policy, 0);
    assert_ok(edit(&fixture, CONFIG_APPEND, "leader.replication.throttled.replicas", "0:1", &err));
    assert_fails(edit(&fixture, CONFIG_APPEND, "cleanup.policy", "shred", &err), ERR_INVALID,
                 "compact and delete");
    assert_fails(edit(&fixture, CONFIG_APPEND, "retention.ms", "1", &err), ERR_INVALID,
                 "not a list");
}

static void bad_values_are_refused(void **state) {
    static const char *const cases[][3] = {
        {"retention.mss", "1", "the nearest is retention.ms"},
        {"retention.ms", NULL, "has no value"},
        {"retention.ms", "-2", "from -1"},
        {"segment.bytes", "1048575", "from 1048576"},
        {"segment.bytes", "2MiB", "whole number"},
        {"compression.type", "GZIP", "zstd or producer"},
        {"compression.gzip.level", "0", "-1, or from 1"},
        {"cleanup.policy", "compact,", "compact and delete"},
        {"min.cleanable.dirty.ratio", "1.1", "up to 1"},
        {"follower.replication.throttled.replicas", "1", "PARTITION:BROKER"},
    };
    AUTO(fixture) fixture;
    fixture_init(&fixture);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_fails(edit(&fixture, CONFIG_SET, cases[i][0], cases[i][1], &err), ERR_INVALID,
                     cases[i][2]);
    }
    assert_int_equal(fixture.entries.count, 0);
}

static void values_must_agree_with_each_other(void **state) {
    AUTO(fixture) fixture;
    fixture_init(&fixture);
    assert_ok(edit(&fixture, CONFIG_SET, "local.retention.ms", "60001", &err));
    assert_fails(edit(&fixture, CONFIG_SET, "remote.storage.enable", "true", &err), ERR_INVALID,
                 "above retention.ms");
    assert_ok(edit(&fixture, CONFIG_SET, "retention.ms", "-1", &err));
    assert_ok(edit(&fixture, CONFIG_SET, "min.compaction.lag.ms", "10", &err));
    assert_fails(edit(&fixture, CONFIG_SET, "max.compaction.lag.ms", "9", &err), ERR_INVALID,
                 "above max.compaction.lag.ms");
}

static void a_repeated_key_keeps_only_its_last_value(void **state) {
    AUTO(fixture) fixture;
    fixture_init(&fixture);
    struct config_edit edits[1000];
    for (size_t i = 0; i < COUNT_OF(edits); i++) {
        const char *value = i + 1 < COUNT_OF(edits) ? "1000000" : "2";
        edits[i] = (struct config_edit){CONFIG_SET, bytes_of("segment.ms"), bytes_of(value)};
    }
    assert_ok(config_entries_edit(fixture.entries, (struct config_edits){edits, COUNT_OF(edits)},
                                  &fixture.settings, &fixture.arena, &fixture.entries, &err));
    assert_string_equal(config_entries_find(fixture.entries, "segment.ms"), "2");
    require(fixture.arena.held_bytes < 4 * KIB);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_key_takes_its_own_default),
        cmocka_unit_test(a_topic_beats_the_broker_which_beats_the_default),
        cmocka_unit_test(lists_are_appended_to_and_subtracted_from),
        cmocka_unit_test(bad_values_are_refused),
        cmocka_unit_test(values_must_agree_with_each_other),
        cmocka_unit_test(a_repeated_key_keeps_only_its_last_value),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
