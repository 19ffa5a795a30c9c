/* `varve snapshot`. */
#include "cli/change.h"
#include "cli/commands.h"
#include "cli/field.h"
#include "cli/quantity.h"
#include "cli/table.h"
#include "cli/terminal.h"

static const char *expiry_text(struct invocation *call, const json_t *snapshot) {
    if (field_is_null(snapshot, "expires_ms")) return "never";
    int64_t left_s = (field_number(snapshot, "expires_ms") - call->wall_ms + 500) / 1000;
    if (left_s <= 0) return "now";
    if (left_s >= 3600) left_s = (left_s + 30) / 60 * 60;
    return arena_format(&call->arena, "in %s", DURATION_TEXT(left_s * 1000));
}

static void show_snapshots(struct invocation *call, const json_t *snapshots) {
    AUTO(table) table =
        table_of("SNAPSHOT", "KIND", "TAKEN", "EXPIRES", ">TOPICS", ">SIZE", ">ONLY HERE");
    ITEMS_EACH(snapshot, snapshots) {
        table_text(&table, field_text(snapshot, "name"));
        table_text(&table, field_text(snapshot, "kind"));
        table_time(&table, field_number(snapshot, "created_ms"));
        table_text(&table, expiry_text(call, snapshot));
        table_number(&table, field_number(snapshot, "topic_count"));
        table_size(&table, field_number(snapshot, "size_bytes"));
        table_size(&table, field_number(snapshot, "exclusive_bytes"));
    }
    table_print_or(&table, "No snapshots were found. Take one with `varve snapshot create NAME`.");
}

static bool run_list(struct invocation *call, struct error *err) {
    const char *path =
        client_query(call, "/v1/snapshots", "contains", invocation_text(call, "TEXT"));
    path = client_query(call, path, "topic", invocation_text(call, "--topic"));
    json_t *snapshots = NULL;
    return client_list(call, path, &snapshots, err) && report(call, snapshots, show_snapshots);
}

static const struct parameter list_parameters[] = {
    PARAMETER_PART_OF_NAME,
    {"--topic", "TOPIC", "List only those that hold this topic.", 't', .completes = COMPLETE_TOPIC},
    {0},
};

static const struct command list_command = {
    "list",
    "List snapshots, newest first",
    .details =
        "ONLY HERE is what no topic and no other snapshot holds: deleting the snapshot frees it.",
    .examples = "varve snapshot list\n"
                "varve snapshot list --topic orders\n",
    .parameters = list_parameters,
    .run = run_list,
};

static void show_created(struct invocation *call, const struct outcome *outcome) {
    const json_t *snapshot = json_object_get(outcome->reply, "snapshot");
    int64_t count = field_number(snapshot, "topic_count");
    bool expires = !field_is_null(snapshot, "expires_ms");
    terminal_print("%s snapshot %s of %s topic%s (%s).%s%s%s",
                   outcome->is_plan ? "This would take" : "Took", field_text(snapshot, "name"),
                   COUNT_TEXT(count), plural(count),
                   SIZE_TEXT(field_number(snapshot, "size_bytes")), expires ? " It expires " : "",
                   expires ? expiry_text(call, snapshot) : "", expires ? "." : "");
}

static bool run_create(struct invocation *call, struct error *err) {
    json_t *body = body_new(call);
    body_add(body, "name", call, "NAME");
    body_add_list(body, "topics", call, "--topics");
    body_add(body, "expire_after_ms", call, "--expire");
    return change_run(call, &(struct change){"POST", "/v1/snapshots", body, show_created}, err);
}

static const struct parameter create_parameters[] = {
    {"NAME", .help = "The snapshot's name."},
    {"--topics", "A,B", "Only these topics. Default: all.", 't', .completes = COMPLETE_TOPIC,
     .is_repeated = true},
    {"--expire", "DURATION", "Delete it after this long. Default: never.", .type = VALUE_DURATION,
     .least = 1},
    PARAMETER_DRY_RUN,
    {0},
};

static const struct command create_command = {
    "create",
    "Take a snapshot",
    .details =
        "It holds one consistent state of the topics, with their settings and group offsets. "
        "It copies no data, but keeps records that retention or compaction would free.",
    .examples = "varve snapshot create before-deploy --expire 7d\n"
                "varve snapshot create quarter-end --topics orders,payments\n",
    .parameters = create_parameters,
    .run = run_create,
};

static void show_snapshot(struct invocation *call, const json_t *snapshot) {
    AUTO(table) facts = {0};
    table_fact(&facts, "Snapshot", "%s", field_text(snapshot, "name"));
    table_fact(&facts, "Kind", "%s", field_text(snapshot, "kind"));
    if (!field_is_null(snapshot, "reason")) {
        table_fact(&facts, "Reason", "%s", field_text(snapshot, "reason"));
    }
    table_fact(&facts, "Taken", "%s", TIME_TEXT(field_number(snapshot, "created_ms")));
    table_fact(&facts, "Expires", "%s", expiry_text(call, snapshot));
    table_fact(&facts, "Size", "%s", SIZE_TEXT(field_number(snapshot, "size_bytes")));
    table_fact(&facts, "Only here", "%s", SIZE_TEXT(field_number(snapshot, "exclusive_bytes")));
    table_print(&facts);
    terminal_print("%s", "");

    AUTO(table) table = table_of("TOPIC", ">PARTITIONS", ">RECORDS", ">SIZE");
    FIELD_EACH(topic, snapshot, "topics") {
        table_text(&table, field_text(topic, "name"));
        table_number(&table, field_number(topic, "partition_count"));
        table_text(&table, COUNT_TEXT(field_number(topic, "record_count")));
        table_size(&table, field_number(topic, "size_bytes"));
    }
    table_print_or(&table, "It holds no topics.");
}

static bool run_describe(struct invocation *call, struct error *err) {
    json_t *snapshot = NULL;
    json_t *topics = NULL;
    if (!client_get(call, client_path(call, "snapshots", "NAME", ""), &snapshot, err) ||
        !client_list(call, client_path(call, "snapshots", "NAME", "/topics"), &topics, err)) {
        return false;
    }
    json_object_set(snapshot, "topics", topics);
    return report(call, snapshot, show_snapshot);
}

static const struct parameter describe_parameters[] = {
    {"NAME", .help = "The snapshot's name.", .completes = COMPLETE_SNAPSHOT},
    {0},
};

static const struct command describe_command = {
    "describe",
    "Show a snapshot's topics, and the bytes that only it holds",
    .examples = "varve snapshot describe before-deploy\n",
    .parameters = describe_parameters,
    .run = run_describe,
};

static void show_deleted(struct invocation *call, const struct outcome *outcome) {
    const json_t *snapshot = json_object_get(outcome->reply, "snapshot");
    terminal_print("%s snapshot %s of %s, and %s that only it %s.",
                   outcome->is_plan ? "This would delete" : "Deleted", field_text(snapshot, "name"),
                   TIME_TEXT(field_number(snapshot, "created_ms")),
                   SIZE_TEXT(field_number(snapshot, "exclusive_bytes")),
                   outcome->is_plan ? "holds" : "held");
}

static const char *ask_to_delete(struct invocation *call, const json_t *plan) {
    return "This cannot be undone. Delete it?";
}

static bool run_delete(struct invocation *call, struct error *err) {
    INVOCATION_EACH(each, call, "NAME") {
        const char *path = client_path_of(call, "snapshots", each->text, "");
        struct change change = {"DELETE", path, NULL, show_deleted, ask_to_delete};
        if (!change_run(call, &change, err)) return false;
    }
    return true;
}

static const struct parameter delete_parameters[] = {
    {"NAME", .help = "The snapshot's name.", .completes = COMPLETE_SNAPSHOT, .is_repeated = true},
    PARAMETER_DRY_RUN,
    PARAMETER_YES,
    {0},
};

static const struct command delete_command = {
    "delete",
    "Delete snapshots",
    .details = "Topics and forks keep all their records.",
    .examples = "varve snapshot delete before-deploy\n",
    .parameters = delete_parameters,
    .run = run_delete,
};

const struct command snapshot_command = {
    "snapshot",
    "Keep states of topics, to fork from or rewind to",
    .children = COMMANDS(&list_command, &create_command, &describe_command, &delete_command),
};
