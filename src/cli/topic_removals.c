/* The commands that remove records: delete, trim, rewind and cut. */
#include "cli/change.h"
#include "cli/commands.h"
#include "cli/field.h"
#include "cli/quantity.h"
#include "cli/table.h"
#include "cli/terminal.h"

enum { RANGES_SHOWN_MAX = 20 };

static void print_ranges(const json_t *reply) {
    const json_t *ranges = json_object_get(reply, "ranges");
    AUTO(table) table = table_of(">PARTITION", ">FIRST", ">LAST", ">OFFSETS");
    size_t shown_count = MIN(json_array_size(ranges), RANGES_SHOWN_MAX);
    for (size_t i = 0; i < shown_count; i++) {
        const json_t *range = json_array_get(ranges, i);
        int64_t start = field_number(range, "start_offset");
        int64_t end = field_number(range, "end_offset");
        table_number(&table, field_number(range, "partition"));
        table_number(&table, start);
        table_number(&table, end - 1);
        table_text(&table, COUNT_TEXT(end - start));
    }
    if (shown_count > 0) table_print(&table);
    if (shown_count < json_array_size(ranges)) {
        terminal_print("...and %zu more ranges, which --json lists.",
                       json_array_size(ranges) - shown_count);
    }
}

/* Such as "1,200 offsets (96 KiB)". Not every offset holds a record. */
static const char *amount_text(struct invocation *call, const json_t *reply) {
    int64_t count = field_number(reply, "offset_count");
    int64_t size = field_number(reply, "size_bytes");
    if (count <= 0) return "nothing";
    const char *text = arena_format(&call->arena, "%s offset%s", COUNT_TEXT(count), plural(count));
    return size <= 0 ? text : arena_format(&call->arena, "%s (%s)", text, SIZE_TEXT(size));
}

static void print_details(struct invocation *call, const struct outcome *outcome) {
    const json_t *reply = outcome->reply;
    if (!outcome->is_repeat) print_ranges(reply);
    if (field_number(reply, "restored_bytes") > 0) {
        terminal_print("%s back %s that had been removed since the snapshot.",
                       outcome->is_plan ? "It would bring" : "Brought",
                       SIZE_TEXT(field_number(reply, "restored_bytes")));
    }
    const char *groups = field_join(reply, "groups", &call->arena);
    if (groups[0] != '\0') {
        terminal_print("%s the offsets of: %s.", outcome->is_plan ? "It would restore" : "Restored",
                       groups);
    }
    int64_t undo_ms = field_number(reply, "undo_ms");
    if (outcome->is_plan && undo_ms > 0) {
        terminal_print("It can be undone for %s.", DURATION_TEXT(undo_ms));
    } else if (outcome->is_plan) {
        terminal_print("It cannot be undone.");
    } else if (invocation_has(call, "--purge")) {
        terminal_print("The bytes are gone from the disk and from any bucket.");
    }
}

static void show_removal(struct invocation *call, const struct outcome *outcome) {
    const json_t *reply = outcome->reply;
    const char *topic = field_text(reply, "topic");
    terminal_print("%s %s from %s.", outcome->is_plan ? "This would remove" : "Removed",
                   amount_text(call, reply), topic);
    print_details(call, outcome);
    if (!field_is_null(reply, "undo_snapshot")) {
        terminal_print("To undo: varve topic rewind %s --snapshot %s", topic,
                       field_text(reply, "undo_snapshot"));
    }
}

static void show_deletion(struct invocation *call, const struct outcome *outcome) {
    const json_t *reply = outcome->reply;
    const char *topic = field_text(reply, "topic");
    terminal_print("%s topic %s, which %s %s.", outcome->is_plan ? "This would delete" : "Deleted",
                   topic, outcome->is_plan ? "holds" : "held", amount_text(call, reply));
    print_details(call, outcome);
    if (!field_is_null(reply, "undo_snapshot")) {
        terminal_print("To undo: varve topic undelete %s", topic);
    }
}

static const char *ask_to_delete(struct invocation *call, const json_t *plan) {
    return arena_format(&call->arena, "Delete topic %s?", field_text(plan, "topic"));
}

/* It asks even if the plan removes nothing, as records may arrive before the change is made. */
static const char *ask_to_remove(struct invocation *call, const json_t *plan) {
    return "Go ahead?";
}

static bool run_delete(struct invocation *call, struct error *err) {
    INVOCATION_EACH(each, call, "TOPIC") {
        const char *path = client_path_of(call, "topics", each->text, "");
        if (invocation_has(call, "--purge")) path = client_query(call, path, "purge", "true");
        if (change_run(call, &(struct change){"DELETE", path, NULL, show_deletion, ask_to_delete},
                       err)) {
            continue;
        }
        if (err->code != ERR_NOT_FOUND || !invocation_has(call, "--if-exists")) return false;
        terminal_note("There is no topic %s.", each->text);
    }
    return true;
}

#define PARAMETER_PURGE                                                                            \
    {                                                                                              \
        "--purge", NULL,                                                                           \
            "Keep nothing for an undo, and wait until the bytes are gone from the disk and the "   \
            "bucket. Refused if a snapshot or fork holds them."                                    \
    }

static const struct parameter delete_parameters[] = {
    {"TOPIC", .help = "The topic's name.", .completes = COMPLETE_TOPIC, .is_repeated = true},
    PARAMETER_PURGE,
    {"--if-exists", NULL, "Do not fail if there is no such topic."},
    PARAMETER_DRY_RUN,
    PARAMETER_YES,
    {0},
};

const struct command topic_delete_command = {
    "delete",
    "Delete topics",
    .details = "For a day, `varve topic undelete` brings one back, unless the disk runs short.",
    .examples = "varve topic delete orders-test\n"
                "# Erase personal data\n"
                "varve topic delete signups --purge\n",
    .parameters = delete_parameters,
    .run = run_delete,
};

static bool run_removal(struct invocation *call, const char *action, const json_t *body,
                        struct error *err) {
    const char *path = client_path(call, "topics", "TOPIC", action);
    return change_run(call, &(struct change){"POST", path, body, show_removal, ask_to_remove}, err);
}

static bool run_trim(struct invocation *call, struct error *err) {
    if (!invocation_exactly_one(call, CHOICES("--offset", "--before", "--all"), err)) return false;
    note_time(call, "--before");
    json_t *body = body_new(call);
    body_add_list(body, "partitions", call, "--partition");
    body_add(body, "offset", call, "--offset");
    body_add(body, "timestamp_ms", call, "--before");
    if (invocation_has(call, "--all")) json_object_set_new(body, "to", json_string("end"));
    return run_removal(call, "/trim", body, err);
}

static const struct parameter trim_parameters[] = {
    PARAMETER_TOPIC,
    {"--offset", "N", "The first offset to keep.", 'o', VALUE_NUMBER},
    {"--before", "TIME", "Keep from the first record with this timestamp or a later one.",
     .type = VALUE_TIME},
    {"--all", NULL, "Remove every record."},
    PARAMETER_PARTITIONS,
    PARAMETER_DRY_RUN,
    PARAMETER_YES,
    {0},
};

const struct command topic_trim_command = {
    "trim",
    "Remove a topic's oldest records",
    .details = "It moves the start of the log, as Kafka's DeleteRecords does. Only a snapshot that "
               "was taken before can bring the records back.\n" TIME_HELP,
    .examples = "varve topic trim logs --before -7d\n"
                "varve topic trim orders --partition 0 --offset 5000\n"
                "varve topic trim orders-test --all\n",
    .parameters = trim_parameters,
    .run = run_trim,
};

static bool run_rewind(struct invocation *call, struct error *err) {
    if (!invocation_exactly_one(call, CHOICES("--snapshot", "--at", "--offset"), err)) return false;
    if (invocation_has(call, "--offset") != invocation_has(call, "--partition")) {
        return error_set(err, ERR_INVALID, "--partition and --offset go together");
    }
    if (invocation_has(call, "--groups") && !invocation_has(call, "--snapshot")) {
        return error_set(err, ERR_INVALID, "--groups needs --snapshot, which holds their offsets");
    }
    note_time(call, "--at");
    json_t *body = body_new(call);
    body_add(body, "snapshot", call, "--snapshot");
    body_add(body, "groups", call, "--groups");
    body_add(body, "at_ms", call, "--at");
    body_add(body, "partition", call, "--partition");
    body_add(body, "offset", call, "--offset");
    return run_removal(call, "/rewind", body, err);
}

static const struct parameter rewind_parameters[] = {
    PARAMETER_TOPIC,
    {"--snapshot", "NAME",
     "Go back to this snapshot. Records lost since to retention or compaction return.",
     .completes = COMPLETE_SNAPSHOT},
    {"--groups", NULL,
     "With --snapshot, also restore the offsets of groups, which must have no members."},
    {"--at", "TIME", "Remove what the broker appended from this second on.", .type = VALUE_TIME},
    {"--partition", "P", "The partition for --offset.", 'p', VALUE_NUMBER, .most = INT32_MAX},
    {"--offset", "N", "The first offset to remove.", 'o', VALUE_NUMBER},
    PARAMETER_DRY_RUN,
    PARAMETER_YES,
    {0},
};

const struct command topic_rewind_command = {
    "rewind",
    "Put a topic's content back as it was",
    .details = "Offsets are not reused, so running clients carry on. What consumers have already "
               "done with the removed records is not undone. The rewind itself can be undone for a "
               "day.\n" TIME_HELP,
    .examples = "varve topic rewind orders --at -15m --dry-run\n"
                "varve topic rewind orders --snapshot before-deploy --groups\n"
                "varve topic rewind orders --partition 3 --offset 18250\n",
    .parameters = rewind_parameters,
    .run = run_rewind,
};

static bool run_cut(struct invocation *call, struct error *err) {
    if (invocation_number(call, "--to", 0) < invocation_number(call, "--from", 0)) {
        return error_set(err, ERR_INVALID, "--to is below --from");
    }
    json_t *body = body_new(call);
    body_add(body, "partition", call, "--partition");
    body_add(body, "first_offset", call, "--from");
    body_add(body, "last_offset", call, "--to");
    body_add(body, "purge", call, "--purge");
    return run_removal(call, "/cut", body, err);
}

static const struct parameter cut_parameters[] = {
    PARAMETER_TOPIC,
    {"--partition", "P", "The partition.", 'p', VALUE_NUMBER, .most = INT32_MAX,
     .is_required = true},
    {"--from", "A", "The first offset to remove.", .type = VALUE_NUMBER, .is_required = true},
    {"--to", "B", "The last offset to remove.", .type = VALUE_NUMBER, .is_required = true},
    PARAMETER_PURGE,
    PARAMETER_DRY_RUN,
    PARAMETER_YES,
    {0},
};

const struct command topic_cut_command = {
    "cut",
    "Remove a range of offsets from a partition",
    .details = "The other records keep their offsets, and running clients carry on. Without "
               "--purge, the cut can be undone for a day.",
    .examples = "# Look at a poison record, then remove it\n"
                "varve topic consume orders --partition 2 --from 4711 --to 4711\n"
                "varve topic cut orders --partition 2 --from 4711 --to 4711\n",
    .parameters = cut_parameters,
    .run = run_cut,
};
