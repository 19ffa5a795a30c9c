/* `varve group`. */
#include "cli/change.h"
#include "cli/commands.h"
#include "cli/field.h"
#include "cli/quantity.h"
#include "cli/table.h"
#include "cli/terminal.h"

#define PARAMETER_GROUP                                                                            \
    { "GROUP", .help = "The group's id.", .completes = COMPLETE_GROUP }

static void show_groups(struct invocation *call, const json_t *groups) {
    AUTO(table) table = table_of("GROUP", "STATE", ">MEMBERS", ">LAG", "TOPICS");
    ITEMS_EACH(group, groups) {
        table_bytes(&table, field_bytes(group, "name"));
        table_text(&table, field_text(group, "state"));
        table_number(&table, field_number(group, "member_count"));
        table_text(&table, COUNT_TEXT(field_number(group, "lag")));
        table_text(&table, field_join(group, "topics", &call->arena));
    }
    table_print_or(&table, "No groups were found.");
}

static bool run_list(struct invocation *call, struct error *err) {
    const char *path = client_query(call, "/v1/groups", "contains", invocation_text(call, "TEXT"));
    path = client_query(call, path, "topic", invocation_text(call, "--topic"));
    path = client_query(call, path, "sort", invocation_text(call, "--sort"));
    json_t *groups = NULL;
    return client_list(call, path, &groups, err) && report(call, groups, show_groups);
}

static const struct parameter list_parameters[] = {
    PARAMETER_PART_OF_NAME,
    {"--topic", "TOPIC", "Only groups with offsets in this topic, and their lag in it.", 't',
     .completes = COMPLETE_TOPIC},
    {"--sort", "ORDER", "Lag sorts largest first.", .type = VALUE_CHOICE,
     .choices = CHOICES("name", "lag")},
    {0},
};

static const struct command list_command = {
    "list",
    "List groups, with their lag",
    .examples = "varve group list --sort lag\n"
                "varve group list --topic orders\n",
    .parameters = list_parameters,
    .run = run_list,
};

static void print_offsets(const json_t *group) {
    AUTO(table) table = table_of("TOPIC", ">PARTITION", ">COMMITTED", ">END", ">LAG", "CLIENT");
    FIELD_EACH(each, group, "offsets") {
        table_text(&table, field_text(each, "topic"));
        table_number(&table, field_number(each, "partition"));
        table_number(&table, field_number(each, "offset"));
        table_number(&table, field_number(each, "end_offset"));
        table_text(&table, COUNT_TEXT(field_number(each, "lag")));
        table_bytes(&table, field_bytes(each, "client_id"));
    }
    terminal_print("%s", "");
    table_print_or(&table, "It has no offsets.");
}

static void print_members(struct invocation *call, const json_t *group) {
    AUTO(table) table = table_of("MEMBER", "CLIENT", "HOST", "PARTITIONS");
    FIELD_EACH(member, group, "members") {
        bool is_static = !field_is_null(member, "instance_id");
        table_bytes(&table, field_bytes(member, is_static ? "instance_id" : "id"));
        table_bytes(&table, field_bytes(member, "client_id"));
        table_text(&table, field_text(member, "host"));
        AUTO(writer) owned = {0};
        FIELD_EACH(each, member, "assignment") {
            writer_format(&owned, "%s%s: %s", owned.size == 0 ? "" : "; ",
                          field_text(each, "topic"), field_join(each, "partitions", &call->arena));
        }
        table_bytes(&table, writer_result(&owned));
    }
    if (table.cells.count == 0) return;
    terminal_print("%s", "");
    table_print(&table);
}

static void show_group(struct invocation *call, const json_t *group) {
    AUTO(table) facts = {0};
    table_text(&facts, "Group");
    table_bytes(&facts, field_bytes(group, "name"));
    table_fact(&facts, "State", "%s", field_text(group, "state"));
    const char *assignor = field_text(group, "assignor");
    table_fact(&facts, "Protocol", "%s%s%s", field_text(group, "type"),
               assignor[0] == '\0' ? "" : ", assignor ", assignor);
    table_fact(&facts, "Members", "%" PRId64, field_number(group, "member_count"));
    table_fact(&facts, "Lag", "%s", COUNT_TEXT(field_number(group, "lag")));
    table_print(&facts);
    print_offsets(group);
    print_members(call, group);
}

static bool run_describe(struct invocation *call, struct error *err) {
    json_t *detail = NULL;
    json_t *offsets = NULL;
    if (!client_get(call, client_path(call, "groups", "GROUP", ""), &detail, err) ||
        !client_list(call, client_path(call, "groups", "GROUP", "/offsets"), &offsets, err)) {
        return false;
    }
    json_t *group = body_new(call);
    json_object_update(group, json_object_get(detail, "group"));
    json_object_del(detail, "group");
    json_object_update(group, detail);
    json_object_set(group, "offsets", offsets);
    return report(call, group, show_group);
}

static const struct parameter describe_parameters[] = {PARAMETER_GROUP, {0}};

static const struct command describe_command = {
    "describe",
    "Show a group's members, and its lag in each partition",
    .details = "Lag counts the offsets from the committed one to the end. Those below the start of "
               "the log do not count.",
    .examples = "varve group describe billing\n"
                "varve group describe billing --json | jq .lag\n",
    .parameters = describe_parameters,
    .run = run_describe,
};

static void show_seek(struct invocation *call, const struct outcome *outcome) {
    AUTO(table) table = table_of("TOPIC", ">PARTITION", ">BEFORE", ">AFTER");
    FIELD_EACH(each, outcome->reply, "changes") {
        table_text(&table, field_text(each, "topic"));
        table_number(&table, field_number(each, "partition"));
        table_number(&table, field_number(each, "before"));
        table_number(&table, field_number(each, "after"));
    }
    terminal_print("%s the offsets of group %s%s", outcome->is_plan ? "This would move" : "Moved",
                   terminal_safe(bytes_of(invocation_text(call, "GROUP")), &call->arena),
                   outcome->is_repeat ? "." : ":");
    if (!outcome->is_repeat) table_print(&table);
}

static const char *ask_to_seek(struct invocation *call, const json_t *plan) {
    FIELD_EACH(each, plan, "changes") {
        if (!field_is_null(each, "before")) return "Move them?";
    }
    return NULL;
}

static bool run_seek(struct invocation *call, struct error *err) {
    if (!invocation_exactly_one(call, CHOICES("--to", "--at", "--by"), err)) return false;
    note_time(call, "--at");
    json_t *body = body_new(call);
    const char *to = invocation_text(call, "--to");
    int64_t offset = 0;
    if (to == NULL || strcmp(to, "start") == 0 || strcmp(to, "end") == 0) {
        body_add(body, "to", call, "--to");
    } else if (number_parse(to, &offset, err) && offset >= 0) {
        json_object_set_new(body, "offset", json_integer(offset));
    } else {
        return error_set(err, ERR_INVALID, "--to takes start, end or an offset, and not %s",
                         QUOTED(bytes_of(to)));
    }
    body_add(body, "timestamp_ms", call, "--at");
    body_add(body, "shift", call, "--by");
    body_add_list(body, "topics", call, "--topic");
    body_add_list(body, "partitions", call, "--partition");
    const char *path = client_path(call, "groups", "GROUP", "/seek");
    return change_run(call, &(struct change){"POST", path, body, show_seek, ask_to_seek}, err);
}

static const struct parameter seek_parameters[] = {
    PARAMETER_GROUP,
    {"--to", "start|end|N", "Move to an end of the log, or to this offset."},
    {"--at", "TIME", "Move to the first record with this timestamp or a later one.",
     .type = VALUE_TIME},
    {"--by", "N", "Move forward by N offsets, or back if N is negative.", .type = VALUE_NUMBER,
     .least = INT64_MIN},
    {"--topic", "TOPIC", "Default: those in which the group has offsets.", 't',
     .completes = COMPLETE_TOPIC, .is_repeated = true},
    PARAMETER_PARTITIONS,
    PARAMETER_DRY_RUN,
    PARAMETER_YES,
    {0},
};

static const struct command seek_command = {
    "seek",
    "Move a group's offsets",
    .details = "The group must have no members, so stop its consumers first. A position outside "
               "the log becomes the nearer end.\n" TIME_HELP,
    .examples = "# Read the last hour again\n"
                "varve group seek billing --at -1h\n"
                "# Skip one record\n"
                "varve group seek billing --topic orders --partition 2 --by 1\n"
                "# Start a new group at the end\n"
                "varve group seek audit --topic orders --to end\n",
    .parameters = seek_parameters,
    .run = run_seek,
};

static void show_deleted(struct invocation *call, const struct outcome *outcome) {
    const json_t *group = json_object_get(outcome->reply, "group");
    const char *topics = field_join(group, "topics", &call->arena);
    terminal_print("%s group %s%s%s.", outcome->is_plan ? "This would delete" : "Deleted",
                   terminal_safe(field_bytes(group, "name"), &call->arena),
                   topics[0] == '\0' ? "" : ", and its offsets in ", topics);
}

static const char *ask_to_delete(struct invocation *call, const json_t *plan) {
    return "Delete it?";
}

static bool run_delete(struct invocation *call, struct error *err) {
    INVOCATION_EACH(each, call, "GROUP") {
        const char *path = client_path_of(call, "groups", each->text, "");
        struct change change = {"DELETE", path, NULL, show_deleted, ask_to_delete};
        if (!change_run(call, &change, err)) return false;
    }
    return true;
}

static const struct parameter delete_parameters[] = {
    {"GROUP", .help = "The group's id.", .completes = COMPLETE_GROUP, .is_repeated = true},
    PARAMETER_DRY_RUN,
    PARAMETER_YES,
    {0},
};

static const struct command delete_command = {
    "delete",
    "Delete groups that have no members, with their offsets",
    .examples = "varve group delete old-billing\n",
    .parameters = delete_parameters,
    .run = run_delete,
};

const struct command group_command = {
    "group",
    "See consumer groups and their lag, and move their offsets",
    .children = COMMANDS(&list_command, &describe_command, &seek_command, &delete_command),
};
