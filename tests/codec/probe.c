/* Lets the Python tests drive the codecs. Each line of input is a command, and gets a line of JSON:
 *
 *     types                        The name and range of versions of each message.
 *     apis                         The key, name and header versions of each version of each API.
 *     errors                       The name of each error code.
 *     message NAME VERSION HEX     The decoded values, and their encoding.
 *     read HEX                     The records of a batch.
 *     produce CODEC HEX            The batch as stored with that compression.type.
 *     thin STEP HORIZON HEX        The batch with every STEP-th record, or none for 0.
 *     marker KIND                  A marker of producer 7, epoch 3, coordinator epoch 5, time 1000.
 */
#include "codec/printers.h"
#include "wire/apis.h"
#include "wire/batch_filter.h"
#include "wire/batch_marker.h"
#include "wire/batch_validate.h"

#include <stdlib.h>

void print_bool(FILE *out, bool value) {
    fputs(value ? "true" : "false", out);
}

void print_int64(FILE *out, int64_t value) {
    fprintf(out, "%" PRId64, value);
}

void print_float64(FILE *out, double value) {
    fprintf(out, "%.17e", value);
}

void print_uuid(FILE *out, struct uuid value) {
    print_bytes(out, bytes_at(value.bytes, sizeof value.bytes));
}

static const char hex_digits[] = "0123456789abcdef";

void print_bytes(FILE *out, struct bytes value) {
    if (bytes_is_null(value)) {
        fputs("null", out);
        return;
    }
    fputc('"', out);
    for (size_t i = 0; i < value.size; i++) {
        fputc_unlocked(hex_digits[value.data[i] >> 4], out);
        fputc_unlocked(hex_digits[value.data[i] & 15], out);
    }
    fputc('"', out);
}

static const char *take_word(char **line) {
    const char *word = strsep(line, " \n");
    CHECK(word != NULL);
    return word;
}

static int64_t take_number(char **line) {
    return strtoll(take_word(line), NULL, 10);
}

static int hex_value(char digit) {
    return digit <= '9' ? digit - '0' : digit - 'a' + 10;
}

static struct bytes take_hex(char **line, struct arena *arena) {
    const char *text = take_word(line);
    size_t size = strlen(text) / 2;
    uint8_t *data = arena_alloc_raw(arena, size);
    for (size_t i = 0; i < size; i++) {
        data[i] = (uint8_t)(hex_value(text[2 * i]) * 16 + hex_value(text[2 * i + 1]));
    }
    return bytes_at(data, size);
}

static bool run_types(char *line, struct arena *arena, struct error *err) {
    for (size_t i = 0; i < printer_count; i++) {
        const struct message_type *type = printers[i].type;
        printf("%c[\"%s\",%d,%d]", i ? ',' : '[', type->name, type->version_min, type->version_max);
    }
    putchar(']');
    return true;
}

static bool run_apis(char *line, struct arena *arena, struct error *err) {
    char separator = '[';
    for (int key = 0; key < API_KEY_END; key++) {
        const struct api_type *api = api_type_find(key);
        if (api == NULL) continue;
        for (int version = api->version_min; version <= api->version_max; version++) {
            printf("%c[%d,%d,\"%s\",%d,%d]", separator, key, version, api->name,
                   api_request_header_version(api, version),
                   api_response_header_version(api, version));
            separator = ',';
        }
    }
    putchar(']');
    return true;
}

static bool run_errors(char *line, struct arena *arena, struct error *err) {
    for (int code = -1; strcmp(kafka_error_name(code), "UNKNOWN") != 0; code++) {
        printf("%c\"%d\":\"%s\"", code < 0 ? '{' : ',', code, kafka_error_name(code));
    }
    putchar('}');
    return true;
}

static bool run_message(char *line, struct arena *arena, struct error *err) {
    const char *name = take_word(&line);
    const struct printer *printer = printers;
    while (strcmp(printer->type->name, name) != 0) CHECK(++printer < printers + printer_count);
    int version = (int)take_number(&line);
    struct reader in = reader_of(take_hex(&line, arena));
    void *message = arena_alloc_raw(arena, printer->type->size);
    if (!message_decode(printer->type, version, &in, arena, message, err)) return false;
    if (reader_left(&in) > 0) return error_set(err, ERR_INVALID, "bytes are left over");
    AUTO(writer) encoded = {0};
    message_encode(printer->type, version, message, &encoded);
    fputs("{\"values\":", stdout);
    printer->print(stdout, message);
    fputs(",\"encoded\":", stdout);
    print_bytes(stdout, writer_result(&encoded));
    putchar('}');
    return true;
}

static void print_pair(struct bytes key, struct bytes value) {
    print_bytes(stdout, key);
    putchar(',');
    print_bytes(stdout, value);
}

static bool run_read(char *line, struct arena *arena, struct error *err) {
    struct bytes batch = take_hex(&line, arena);
    struct batch_header header;
    if (!batch_header_parse(batch, &header, err)) return false;
    AUTO(record_cursor) cursor = {0};
    record_cursor_init(&cursor, batch, &header, INFLATE_UNLIMITED);
    putchar('[');
    struct record record;
    for (int index = 0; record_cursor_next(&cursor, &record); index++) {
        printf("%s[%" PRId64 ",%" PRId64 ",", index ? "," : "", record.offset, record.timestamp);
        print_pair(record.key, record.value);
        fputs(",[", stdout);
        struct reader in = reader_of(record.headers);
        for (int i = 0; i < record.header_count; i++) {
            struct record_header each = record_header_read(&in);
            fputs(i ? ",[" : "[", stdout);
            print_pair(each.key, each.value);
            putchar(']');
        }
        fputs("]]", stdout);
    }
    putchar(']');
    return record_cursor_check(&cursor, err);
}

static bool run_produce(char *line, struct arena *arena, struct error *err) {
    struct batch_rules rules = {
        .produce_version = 9,
        .batch_bytes_max = SIZE_MAX,
        .segment_bytes = SIZE_MAX,
        .limits = INFLATE_UNLIMITED,
        .timestamp_before_ms_max = INT64_MAX,
        .timestamp_after_ms_max = INT64_MAX,
        .has_codec = true,
        .codec = (enum codec)take_number(&line),
    };
    struct batch_verdict verdict;
    if (batch_validate(take_hex(&line, arena), &rules, arena, &verdict) != KAFKA_NONE) {
        return error_set(err, ERR_INVALID, "%s", verdict.message);
    }
    print_bytes(stdout, verdict.batch);
    return true;
}

static enum record_choice choose_every(void *context, const struct record *record) {
    const int64_t *step = context;
    return *step > 0 && record->offset % *step == 0 ? RECORD_KEEP_UNTIL_HORIZON : RECORD_DROP;
}

static bool run_thin(char *line, struct arena *arena, struct error *err) {
    int64_t step = take_number(&line);
    struct batch_filter filter = {.choose = choose_every, .context = &step, .keeps_empty = true};
    filter.delete_horizon_ms = take_number(&line);
    struct bytes batch = take_hex(&line, arena);
    struct batch_header header;
    struct batch_filter_result result;
    AUTO(writer) out = {0};
    if (!batch_header_parse(batch, &header, err)) return false;
    if (!batch_filter(batch, &header, &filter, &out, &result, err)) return false;
    print_bytes(stdout, writer_result(&out));
    return true;
}

static bool run_marker(char *line, struct arena *arena, struct error *err) {
    struct marker marker = {
        .kind = (enum marker_kind)take_number(&line),
        .producer_id = 7,
        .producer_epoch = 3,
        .coordinator_epoch = 5,
        .timestamp = 1000,
    };
    AUTO(writer) out = {0};
    batch_marker_write(&marker, &out);
    print_bytes(stdout, writer_result(&out));
    return true;
}

static const struct command {
    const char *name;
    bool (*run)(char *line, struct arena *arena, struct error *err);
} commands[] = {
    {"types", run_types},     {"apis", run_apis},     {"errors", run_errors},
    {"message", run_message}, {"read", run_read},     {"produce", run_produce},
    {"thin", run_thin},       {"marker", run_marker},
};

int main(void) {
    AUTO_FREE char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0; putchar('\n')) {
        char *rest = line;
        const char *name = take_word(&rest);
        const struct command *command = commands;
        while (strcmp(command->name, name) != 0) CHECK(++command < commands + COUNT_OF(commands));
        AUTO(arena) arena = {0};
        struct error err;
        if (!command->run(rest, &arena, &err)) printf("{\"error\":\"%s\"}", err.text);
    }
    return 0;
}
