/* `varve topic produce`. */
#include "base/setting.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/field.h"
#include "cli/input_file.h"
#include "cli/interrupt.h"
#include "cli/producer.h"
#include "cli/progress.h"
#include "cli/quantity.h"
#include "cli/terminal.h"

#include <sys/stat.h>
#include <unistd.h>

enum format { FORMAT_LINES, FORMAT_JSON, FORMAT_WHOLE };

enum { BATCH_BYTES_MAX = 1000 * 1000, BATCH_OVERHEAD_BYTES = 128 };

struct production {
    struct invocation *call;
    struct producer producer;
    enum format format;
    struct bytes separator;
    struct plain_record defaults;
    struct plain_record record;
    bool is_checking; /* Records are read, but not sent. */
    bool needs_keys;
    const char *source; /* The input that is being read. */
};

static void production_cleanup(struct production *production) {
    progress_erase();
    producer_cleanup(&production->producer);
    plain_record_cleanup(&production->defaults);
    plain_record_cleanup(&production->record);
}

static bool read_flags(struct invocation *call, struct production *out, struct error *err) {
    if (!invocation_at_most_one(call, CHOICES("FILE", "--value", "--tombstone"), err) ||
        !invocation_at_most_one(call, CHOICES("--format", "--value", "--tombstone"), err) ||
        !invocation_at_most_one(call, CHOICES("--key-separator", "--value", "--tombstone"), err) ||
        !invocation_at_most_one(call, CHOICES("--key", "--key-separator"), err)) {
        return false;
    }
    if (invocation_has(call, "--tombstone") && !invocation_has(call, "--key")) {
        return error_set(err, ERR_INVALID, "--tombstone needs --key");
    }
    const char *separator = invocation_text(call, "--key-separator");
    enum format usual = call->is_json && separator == NULL ? FORMAT_JSON : FORMAT_LINES;
    out->format = (enum format)invocation_number(call, "--format", usual);
    if (separator != NULL && (separator[0] == '\0' || out->format != FORMAT_LINES)) {
        return error_set(err, ERR_INVALID, "--key-separator needs some text, and --format lines");
    }
    out->separator =
        bytes_of(separator != NULL && strcmp(separator, "\\t") == 0 ? "\t" : separator);
    out->defaults = (struct plain_record){
        .partition = (int32_t)invocation_number(call, "--partition", -1),
        .timestamp_ms = invocation_number(call, "--timestamp", -1),
        .key = bytes_of(invocation_text(call, "--key")),
    };
    INVOCATION_EACH(each, call, "--header") {
        const char *equals = strchr(each->text, '=');
        if (equals == NULL) {
            return error_set(err, ERR_INVALID, "--header: %s is not NAME=VALUE",
                             QUOTED(bytes_of(each->text)));
        }
        *ARRAY_PUSH(&out->defaults.headers) = (struct plain_header){
            bytes_at(each->text, (size_t)(equals - each->text)), bytes_of(equals + 1)};
    }
    return true;
}

static void start_record(struct production *production, struct bytes value) {
    struct plain_record *record = &production->record;
    record->partition = production->defaults.partition;
    record->timestamp_ms = production->defaults.timestamp_ms;
    record->key = production->defaults.key;
    record->value = value;
    record->headers.count = 0;
    ARRAY_EACH(header, &production->defaults.headers) *ARRAY_PUSH(&record->headers) = *header;
}

static bool split_key(struct bytes separator, struct plain_record *record, struct error *err) {
    struct bytes line = record->value;
    const uint8_t *found = memmem(line.data, line.size, separator.data, separator.size);
    if (found == NULL) {
        return error_set(err, ERR_INVALID, "it has no %s after a key", QUOTED(separator));
    }
    record->key = bytes_slice(line, 0, (size_t)(found - line.data));
    record->value = bytes_from(line, record->key.size + separator.size);
    return true;
}

static bool check_record(const struct production *production, struct error *err) {
    if (production->needs_keys && bytes_is_null(production->record.key)) {
        return error_set(
            err, ERR_INVALID,
            "the topic is compacted, so each record needs a key. See --key and --key-separator");
    }
    return kafka_check_partition(&production->producer.kafka, production->record.partition, err);
}

static bool parse(struct production *production, struct bytes text, struct arena *arena,
                  struct error *err) {
    struct plain_record *record = &production->record;
    start_record(production, text);
    if (production->format == FORMAT_JSON && !record_json_read(text, arena, record, err)) {
        if (invocation_has(production->call, "--format")) return false;
        struct error cause = *err;
        return error_set(err, ERR_INVALID,
                         "%s\nWith --json each line describes a record. To send lines as they are, "
                         "add --format lines.",
                         cause.text);
    }
    if (production->separator.size > 0 && !split_key(production->separator, record, err)) {
        return false;
    }
    if (production->defaults.partition >= 0) record->partition = production->defaults.partition;
    return check_record(production, err);
}

static bool send_input(struct production *production, const char *path, struct error *err) {
    AUTO(input_file) input = {0};
    if (!input_file_open(path, PRODUCER_RECORD_BYTES_MAX, &input, err)) return false;
    production->source = input.name;
    bool is_typed = isatty(input.descriptor);
    if (is_typed) terminal_note("Type a record on each line, and end with Ctrl-D.");
    bool is_whole = production->format == FORMAT_WHOLE;
    struct progress progress = {production->is_checking ? "Checking" : "Producing", PROGRESS_BYTES,
                                input.size};
    while (!input.has_ended && !interrupt_has_come()) {
        struct bytes text;
        if (!(is_whole ? input_file_take_whole : input_file_take_line)(&input, &text, err)) {
            return false;
        }
        if (bytes_is_null(text)) {
            if (!is_typed) progress_show(&progress, input.taken_bytes);
            if (!producer_poll(&production->producer, 0, err)) return false;
            continue;
        }
        if (!is_whole &&
            (production->format == FORMAT_JSON ? setting_trim(text) : text).size == 0) {
            continue;
        }
        AUTO(arena) arena = {0};
        if (!parse(production, text, &arena, err)) {
            if (is_whole) return false;
            return error_wrap(err, "%s, line %" PRId64, input.name, input.line_number);
        }
        if (production->is_checking) continue;
        if (!producer_send(&production->producer, &production->record, input.line_number, err)) {
            return false;
        }
    }
    if (!input.has_ended && !is_typed) production->call->status = EXIT_INTERRUPTED;
    return true;
}

/* A fault in a file that can be read twice is found before any record is sent. */
static bool check_files(struct production *production, struct error *err) {
    bool can_be_bad = production->format == FORMAT_JSON || production->separator.size > 0;
    production->is_checking = true;
    INVOCATION_EACH(file, production->call, "FILE") {
        struct stat status;
        if (!can_be_bad || strcmp(file->text, "-") == 0) continue;
        if (stat(file->text, &status) != 0 || !S_ISREG(status.st_mode)) continue;
        if (!send_input(production, file->text, err)) return false;
    }
    production->is_checking = false;
    return true;
}

static bool send_all(struct production *production, struct error *err) {
    struct invocation *call = production->call;
    if (invocation_has(call, "--value") || invocation_has(call, "--tombstone")) {
        start_record(production, bytes_of(invocation_text(call, "--value")));
        return check_record(production, err) &&
               producer_send(&production->producer, &production->record, 0, err);
    }
    if (!invocation_has(call, "FILE")) return send_input(production, "-", err);
    if (!check_files(production, err)) return false;
    INVOCATION_EACH(file, call, "FILE") {
        /* The wait lets a refusal name its file. */
        if (!send_input(production, file->text, err) ||
            !producer_flush(&production->producer, err)) {
            return false;
        }
    }
    return true;
}

/* Suits the producer to the topic's settings, where the caller may see them. `absence` gets the
 * broker's words if there is no such topic yet. */
static void study_topic(struct production *production, struct error *absence) {
    struct invocation *call = production->call;
    json_t *config = NULL;
    struct error err;
    if (invocation_has(call, "--brokers")) return;
    if (!client_get(call, client_path(call, "topics", "TOPIC", "/config"), &config, &err)) {
        if (err.code == ERR_NOT_FOUND) *absence = err;
        return;
    }
    FIELD_EACH(item, config, "items") {
        const char *name = field_text(item, "name");
        const char *value = field_text(item, "value");
        int64_t size = 0;
        if (strcmp(name, "cleanup.policy") == 0) {
            production->needs_keys = strstr(value, "compact") != NULL;
        }
        if (strcmp(name, "max.message.bytes") != 0 || !number_parse(value, &size, &err)) continue;
        size = MAX(MIN(size - BATCH_OVERHEAD_BYTES, BATCH_BYTES_MAX), 1);
        kafka_set(&production->producer.kafka, "batch.size",
                  arena_format(&call->arena, "%" PRId64, size));
    }
}

static bool open_topic(struct production *production, struct error *err) {
    struct invocation *call = production->call;
    struct kafka *kafka = &production->producer.kafka;
    INVOCATION_EACH(file, call, "FILE") {
        if (strcmp(file->text, "-") == 0 || access(file->text, R_OK) == 0) continue;
        return error_set(err, ERR_INVALID,
                         "cannot read %s: %m. To send that text itself, use --value",
                         QUOTED(bytes_of(file->text)));
    }
    if (!producer_configure(call, &production->producer, err)) return false;
    struct error absence = {0};
    study_topic(production, &absence);
    const char *topic = invocation_text(call, "TOPIC");
    if (!kafka_open(call, kafka, RD_KAFKA_PRODUCER, topic, err)) {
        if (err->code == ERR_NOT_FOUND && absence.code != ERR_NONE) *err = absence;
        return false;
    }
    if (absence.code != ERR_NONE) {
        terminal_note("There was no topic %s, so the broker created it.", topic);
    }
    return kafka_check_partition(kafka, production->defaults.partition, err);
}

static void print_result(const struct production *production) {
    const struct producer *producer = &production->producer;
    const char *topic = producer->kafka.topic_name;
    if (production->call->is_json) {
        AUTO_JSON json_t *result = json_pack("{ss sI sI}", "topic", topic, "record_count",
                                             (json_int_t)producer->delivered_count, "size_bytes",
                                             (json_int_t)producer->delivered_bytes);
        terminal_print_json(result);
    } else if (producer->delivered_count == 1) {
        terminal_print("Produced 1 record to %s, at offset %" PRId64 " of partition %d.", topic,
                       producer->last_offset, producer->last_partition);
    } else {
        terminal_print("Produced %s records (%s) to %s.", COUNT_TEXT(producer->delivered_count),
                       SIZE_TEXT(producer->delivered_bytes), topic);
    }
}

static bool fail_with_counts(const struct production *production, struct error *err) {
    const struct producer *producer = &production->producer;
    if (producer->refusal.code != ERR_NONE) {
        *err = producer->refusal;
        if (producer->refused_label > 0) {
            error_prefix(err, "%s, line %" PRId64, production->source, producer->refused_label);
        } else {
            error_prefix(err, "%s", production->source == NULL ? "the record" : production->source);
        }
    }
    terminal_note("varve: %s", err->text);
    int64_t count = producer->delivered_count;
    int64_t refused_count = producer->sent_count - count - producer->unsure_count;
    terminal_note("%s record%s produced%s%s.", count == 0 ? "No" : COUNT_TEXT(count),
                  count == 1 ? " was" : "s were",
                  refused_count == 0 ? ""
                                     : arena_format(&production->call->arena, ", and %s failed",
                                                    COUNT_TEXT(refused_count)),
                  producer->unsure_count == 0
                      ? ""
                      : arena_format(&production->call->arena, ". %s more may have been",
                                     COUNT_TEXT(producer->unsure_count)));
    err->text[0] = '\0';
    return false;
}

static bool run_produce(struct invocation *call, struct error *err) {
    AUTO(production) production = {call};
    if (!read_flags(call, &production, err) || !open_topic(&production, err)) return false;
    interrupt_watch();
    bool is_sent = send_all(&production, err);
    struct error later;
    bool is_flushed = producer_flush(&production.producer, is_sent ? err : &later);
    if (!is_sent || !is_flushed) return fail_with_counts(&production, err);
    print_result(&production);
    return true;
}

static const struct parameter parameters[] = {
    PARAMETER_TOPIC,
    {"FILE", .help = "What to read. Default: standard input.", .completes = COMPLETE_FILE,
     .is_optional = true, .is_repeated = true},
    {"--format", "FORMAT", "A record is a line, a line of JSON, or a whole file.",
     .type = VALUE_CHOICE, .choices = CHOICES("lines", "json", "whole")},
    {"--key", "KEY", "The key of each record.", 'k', .is_binary = true},
    {"--key-separator", "TEXT", "Each line is a key, this text and a value. \\t is a tab.", 'K',
     .is_binary = true},
    {"--header", "NAME=VALUE", "A header of each record.", 'H', .is_binary = true,
     .is_repeated = true},
    {"--value", "TEXT", "Send one record with this value, and read nothing.", 'v',
     .is_binary = true},
    {"--tombstone", NULL, "Send one record without a value, which deletes --key."},
    {"--partition", "P", "Default: by the key, as Java's producer does.", 'p', VALUE_NUMBER,
     .most = INT32_MAX},
    {"--timestamp", "TIME", "The timestamp of each record. Default: now.", .type = VALUE_TIME},
    PARAMETER_COMPRESSION,
    PARAMETER_LISTENER,
    PARAMETER_BROKERS,
    PARAMETER_PROPERTY,
    {0},
};

const struct command topic_produce_command = {
    "produce",
    "Send records to a topic",
    .details =
        "Each line that is not empty becomes a record. It succeeds only once the broker has "
        "acknowledged them all.\n"
        "With --json or --format json, each line is an object with \"value\", and perhaps "
        "\"key\", \"headers\", \"partition\" and \"timestamp_ms\". That is what `varve topic "
        "consume --json` prints.",
    .examples = "echo hello | varve topic produce greetings\n"
                "varve topic produce accounts --key alice --value '{\"balance\": 5}'\n"
                "varve topic produce orders orders.tsv -K '\\t' -H source=import\n"
                "varve topic produce images --format whole logo.png\n"
                "# Copy records, with their keys, headers and timestamps\n"
                "varve topic consume orders --json | varve topic produce copy --json\n",
    .parameters = parameters,
    .run = run_produce,
};
