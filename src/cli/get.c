/* `varve topic get`. */
#include "base/base64.h"
#include "cli/change.h"
#include "cli/commands.h"
#include "cli/field.h"
#include "cli/printer.h"
#include "cli/terminal.h"

static struct bytes content_of(const json_t *object, const char *name, struct arena *arena) {
    const json_t *content = json_object_get(object, name);
    if (!json_is_object(content)) return (struct bytes){0};
    AUTO(writer) decoded = {0};
    if (!base64_decode(field_bytes(content, "base64"), &decoded) || decoded.size == 0) {
        return field_bytes(content, "text");
    }
    return arena_copy(arena, writer_result(&decoded));
}

static bool run_get(struct invocation *call, struct error *err) {
    AUTO(printer) printer = {0};
    if (!printer_init(call, &printer, err)) return false;
    struct bytes key = bytes_of(invocation_text(call, "KEY"));
    AUTO(writer) encoded = {0};
    if (invocation_has(call, "--base64")) {
        writer_bytes(&encoded, key);
    } else {
        base64_encode(key, &encoded);
    }
    writer_u8(&encoded, '\0');
    json_t *body =
        client_keep(call, json_pack("{s{so}}", "key", "base64",
                                    terminal_json_text(bytes_of((const char *)encoded.data))));
    body_add(body, "partition", call, "--partition");
    json_t *reply = NULL;
    const char *path = client_path(call, "topics", "TOPIC", "/lookup");
    if (!client_send(call, "POST", path, body, &reply, err)) return false;
    if (field_is_null(reply, "record")) {
        call->status = EXIT_ANSWER_IS_NO;
        return error_set(err, ERR_NOT_FOUND, "key %s %s", QUOTED(key),
                         field_is_true(reply, "deleted") ? "has been deleted" : "has no value");
    }
    const json_t *found = json_object_get(reply, "record");
    struct arena *arena = &call->arena;
    AUTO(plain_record) record = {
        invocation_text(call, "TOPIC"),  (int32_t)field_number(found, "partition"),
        field_number(found, "offset"),   field_number(found, "timestamp_ms"),
        content_of(found, "key", arena), content_of(found, "value", arena),
    };
    FIELD_EACH(header, found, "headers") {
        *ARRAY_PUSH(&record.headers) = (struct plain_header){content_of(header, "key", arena),
                                                             content_of(header, "value", arena)};
    }
    if (field_number(reply, "holder_count") > 1) {
        terminal_warn("%" PRId64 " partitions hold this key. This is the value in partition %d; "
                      "--partition chooses another.",
                      field_number(reply, "holder_count"), record.partition);
    }
    printer_add(&printer, &record);
    return printer_flush(&printer, err);
}

static const struct parameter get_parameters[] = {
    PARAMETER_TOPIC,
    {"KEY", .help = "The key.", .is_binary = true},
    {"--base64", NULL, "KEY is in base64."},
    {"--partition", "P", "Look only in this partition.", 'p', VALUE_NUMBER, .most = INT32_MAX},
    PARAMETER_TEMPLATE,
    {0},
};

const struct command topic_get_command = {
    "get",
    "Print the latest value of a key in a compacted topic",
    .details =
        "It exits with 1 if the key has no committed value, or has been deleted.\n" TEMPLATE_HELP,
    .examples = "varve topic get accounts alice\n"
                "# With its offset, timestamp and headers\n"
                "varve topic get accounts alice --json\n"
                "# The exact bytes, with no newline\n"
                "varve topic get images logo --format %v > logo.png\n",
    .parameters = get_parameters,
    .run = run_get,
};
