/* `varve topic`, and its commands that only look. */
#include "cli/change.h"
#include "cli/commands.h"
#include "cli/configs.h"
#include "cli/field.h"
#include "cli/quantity.h"
#include "cli/table.h"
#include "cli/terminal.h"

static const char *retention_text(const json_t *topic, struct arena *arena) {
    int64_t duration_ms = field_number(topic, "retention_ms");
    int64_t size = field_number(topic, "retention_bytes");
    bool deletes = strstr(field_text(topic, "cleanup_policy"), "delete") != NULL;
    if (!deletes || (duration_ms < 0 && size < 0)) return "forever";
    return arena_format(arena, "%s%s%s", duration_ms < 0 ? "" : DURATION_TEXT(duration_ms),
                        duration_ms < 0 || size < 0 ? "" : " or ", size < 0 ? "" : SIZE_TEXT(size));
}

static void show_topics(struct invocation *call, const json_t *topics) {
    AUTO(table) table =
        table_of("TOPIC", ">PARTITIONS", ">RECORDS", ">SIZE", "CLEANUP", "RETENTION");
    ITEMS_EACH(topic, topics) {
        table_text(&table, field_text(topic, "name"));
        table_number(&table, field_number(topic, "partition_count"));
        table_text(&table, COUNT_TEXT(field_number(topic, "record_count")));
        table_size(&table, field_number(topic, "size_bytes"));
        table_text(&table, field_text(topic, "cleanup_policy"));
        table_text(&table, retention_text(topic, &call->arena));
    }
    table_print_or(&table, invocation_has(call, "TEXT")
                               ? "No topic has that in its name."
                               : "There are no topics. Make one with `varve topic create NAME`.");
}

static void show_deleted(struct invocation *call, const json_t *topics) {
    AUTO(table) table = table_of("TOPIC", ">PARTITIONS", ">SIZE", "DELETED", "KEPT UNTIL");
    ITEMS_EACH(topic, topics) {
        table_text(&table, field_text(topic, "name"));
        table_number(&table, field_number(topic, "partition_count"));
        table_size(&table, field_number(topic, "size_bytes"));
        table_time(&table, field_number(topic, "deleted_ms"));
        table_time(&table, field_number(topic, "expires_ms"));
    }
    table_print_or(&table, "There is no deleted topic to bring back.");
}

static bool run_list(struct invocation *call, struct error *err) {
    if (!invocation_at_most_one(call, CHOICES("--deleted", "--internal"), err) ||
        !invocation_at_most_one(call, CHOICES("--deleted", "--sort"), err)) {
        return false;
    }
    bool is_deleted = invocation_has(call, "--deleted");
    const char *path = is_deleted ? "/v1/deleted-topics" : "/v1/topics";
    path = client_query(call, path, "contains", invocation_text(call, "TEXT"));
    path = client_query(call, path, "sort", invocation_text(call, "--sort"));
    if (invocation_has(call, "--internal")) path = client_query(call, path, "internal", "true");
    json_t *topics = NULL;
    return client_list(call, path, &topics, err) &&
           report(call, topics, is_deleted ? show_deleted : show_topics);
}

static const struct parameter list_parameters[] = {
    PARAMETER_PART_OF_NAME,
    {"--sort", "ORDER", "Numbers sort largest first.", .type = VALUE_CHOICE,
     .choices = CHOICES("name", "size", "records", "partitions")},
    {"--internal", NULL, "Include the broker's own topics."},
    {"--deleted", NULL, "List the topics that `varve topic undelete` can bring back."},
    {0},
};

static const struct command list_command = {
    "list",
    "List topics",
    .details = "RECORDS counts offsets, so it is an upper bound after compaction or transactions.",
    .examples = "varve topic list\n"
                "# The largest first\n"
                "varve topic list --sort size\n"
                "# Only the names\n"
                "varve topic list --json | jq -r '.[].name'\n",
    .parameters = list_parameters,
    .run = run_list,
};

static void print_partitions(const json_t *topic) {
    AUTO(table) table =
        table_of(">PARTITION", ">START", ">STABLE", ">END", ">RECORDS", ">SIZE", ">LEADER");
    FIELD_EACH(partition, topic, "partitions") {
        table_number(&table, field_number(partition, "partition"));
        table_number(&table, field_number(partition, "start_offset"));
        table_number(&table, field_number(partition, "stable_offset"));
        table_number(&table, field_number(partition, "end_offset"));
        table_text(&table, COUNT_TEXT(field_number(partition, "record_count")));
        table_size(&table, field_number(partition, "size_bytes"));
        table_number(&table, field_number(partition, "leader"));
    }
    table_print(&table);
}

static void print_readers(const json_t *topic) {
    AUTO(table) table = table_of("GROUP", "STATE", ">LAG");
    FIELD_EACH(group, topic, "groups") {
        table_bytes(&table, field_bytes(group, "name"));
        table_text(&table, field_text(group, "state"));
        table_text(&table, COUNT_TEXT(field_number(group, "lag")));
    }
    if (table.cells.count == 0) return;
    terminal_print("%s", "");
    table_print(&table);
}

static void show_topic(struct invocation *call, const json_t *topic) {
    AUTO(table) facts = {0};
    table_fact(&facts, "Topic", "%s", field_text(topic, "name"));
    table_fact(&facts, "Id", "%s", field_text(topic, "id"));
    table_fact(&facts, "Records", "%s", COUNT_TEXT(field_number(topic, "record_count")));
    table_fact(&facts, "Size", "%s", SIZE_TEXT(field_number(topic, "size_bytes")));
    if (field_is_true(topic, "tiered")) {
        table_fact(&facts, "On disk", "%s", SIZE_TEXT(field_number(topic, "local_bytes")));
        table_fact(&facts, "In the bucket", "%s", SIZE_TEXT(field_number(topic, "bucket_bytes")));
    }
    table_fact(&facts, "Cleanup", "%s", field_text(topic, "cleanup_policy"));
    table_fact(&facts, "Retention", "%s", retention_text(topic, &call->arena));
    table_print(&facts);
    terminal_print("%s", "");
    print_partitions(topic);
    print_readers(topic);

    AUTO_JSON json_t *shown = json_array();
    FIELD_EACH(item, topic, "config") {
        bool is_own = strcmp(field_text(item, "source"), "topic") == 0;
        if (is_own || invocation_has(call, "--all")) json_array_append(shown, item);
    }
    if (json_array_size(shown) == 0) return;
    terminal_print("%s", "");
    configs_print(call, shown);
}

static void show_log(struct invocation *call, const json_t *log) {
    const json_t *partition = json_object_get(log, "partition");
    AUTO(table) facts = {0};
    table_fact(&facts, "Start", "%" PRId64, field_number(partition, "start_offset"));
    table_fact(&facts, "End", "%" PRId64, field_number(partition, "end_offset"));
    table_fact(&facts, "Size", "%s", SIZE_TEXT(field_number(partition, "size_bytes")));
    if (field_number(log, "compacted_offset") > 0) {
        table_fact(&facts, "Compacted below", "%" PRId64, field_number(log, "compacted_offset"));
    }
    table_print(&facts);
    terminal_print("%s", "");

    AUTO(table) table =
        table_of(">FIRST", ">LAST", ">SIZE", "PLACE", "FIRST APPEND", "LAST APPEND");
    FIELD_EACH(span, log, "spans") {
        if (field_number(span, "end_offset") <= field_number(span, "start_offset")) continue;
        table_number(&table, field_number(span, "start_offset"));
        table_number(&table, field_number(span, "end_offset") - 1);
        table_size(&table, field_number(span, "size_bytes"));
        table_text(&table, field_text(span, "place"));
        table_time(&table, field_number(span, "first_append_ms"));
        table_time(&table, field_number(span, "last_append_ms"));
    }
    table_print_or(&table, "The partition holds no records.");
}

static bool run_describe(struct invocation *call, struct error *err) {
    const char *path = client_path(call, "topics", "TOPIC", "");
    struct arena *arena = &call->arena;
    if (invocation_has(call, "--partition")) {
        json_t *log = NULL;
        path = arena_format(arena, "%s/partitions/%" PRId64 "/log", path,
                            invocation_number(call, "--partition", 0));
        return client_get(call, path, &log, err) && report(call, log, show_log);
    }
    json_t *topic = NULL;
    json_t *partitions = NULL;
    json_t *groups = NULL;
    json_t *config = NULL;
    const char *readers = client_query(call, "/v1/groups", "topic", invocation_text(call, "TOPIC"));
    if (!client_get(call, path, &topic, err) ||
        !client_list(call, arena_format(arena, "%s/partitions", path), &partitions, err) ||
        !client_list(call, readers, &groups, err)) {
        return false;
    }
    /* Settings need a permission of their own. */
    bool has_config = client_get(call, arena_format(arena, "%s/config", path), &config, err);
    if (!has_config && err->code != ERR_DENIED) return false;
    json_object_set(topic, "partitions", partitions);
    json_object_set(topic, "groups", groups);
    json_object_set(topic, "config", has_config ? json_object_get(config, "items") : json_null());
    return report(call, topic, show_topic);
}

static const struct parameter describe_parameters[] = {
    PARAMETER_TOPIC,
    {"--all", NULL, "Show every setting, and not only the topic's own.", 'a'},
    {"--partition", "P", "Show the extents of this partition instead.", 'p', VALUE_NUMBER,
     .most = INT32_MAX},
    {0},
};

static const struct command describe_command = {
    "describe",
    "Show a topic's partitions, groups and settings",
    .details = "END is the offset that the next record gets. STABLE is below it while a "
               "transaction is open.",
    .examples = "varve topic describe orders\n"
                "# What is on disk and what is in the bucket\n"
                "varve topic describe orders --partition 0\n",
    .parameters = describe_parameters,
    .run = run_describe,
};

const struct command topic_command = {
    "topic",
    "Manage topics, and produce and consume their records",
    .children =
        COMMANDS(&list_command, &topic_create_command, &describe_command, &topic_alter_command,
                 &topic_delete_command, &topic_trim_command, &topic_produce_command,
                 &topic_consume_command, &topic_get_command, &topic_fork_command,
                 &topic_rewind_command, &topic_cut_command, &topic_undelete_command),
};
