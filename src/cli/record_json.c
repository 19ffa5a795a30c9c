/* A record as one line of JSON, in both directions. */
#include "base/base64.h"
#include "base/nearest_name.h"
#include "base/setting.h"
#include "cli/plain_record.h"
#include "cli/quantity.h"
#include "cli/terminal.h"

static void write_content(const char *name, struct bytes content, struct writer *out) {
    writer_format(out, "\"%s\":", name);
    if (bytes_is_null(content)) {
        writer_bytes(out, BYTES_LITERAL("null"));
        return;
    }
    terminal_quote_json(content, out);
    if (terminal_is_utf8(content)) return;
    writer_format(out, ",\"%s_base64\":\"", name);
    base64_encode(content, out);
    writer_u8(out, '"');
}

static void write_pair(struct bytes key, struct bytes value, struct writer *out) {
    write_content("key", key, out);
    writer_u8(out, ',');
    write_content("value", value, out);
}

void record_json_write(const struct plain_record *record, struct writer *out) {
    writer_u8(out, '{');
    write_content("topic", bytes_of(record->topic), out);
    writer_format(out, ",\"partition\":%d,\"offset\":%" PRId64 ",\"timestamp_ms\":%" PRId64 ",",
                  record->partition, record->offset, record->timestamp_ms);
    write_pair(record->key, record->value, out);
    writer_bytes(out, BYTES_LITERAL(",\"headers\":["));
    ARRAY_EACH(header, &record->headers) {
        writer_bytes(out, bytes_of(header == record->headers.items ? "{" : ",{"));
        write_pair(header->key, header->value, out);
        writer_u8(out, '}');
    }
    writer_bytes(out, BYTES_LITERAL("]}\n"));
}

/* Reading. jansson parses each member, and this file only steps between them. That keeps the text
 * of a nested value, whose numbers a parse and a dump would change. */

enum field {
    TOPIC,
    OFFSET,
    PARTITION,
    TIMESTAMP,
    HEADERS,
    KEY,
    KEY_BASE64,
    VALUE,
    VALUE_BASE64,
    FIELD_COUNT
};

static const char *const field_names[] = {
    "topic", "offset",     "partition", "timestamp_ms", "headers",
    "key",   "key_base64", "value",     "value_base64",
};

struct member {
    json_t *value; /* NULL if it is absent. */
    struct bytes text;
};

struct members {
    struct member of[FIELD_COUNT];
};

static void members_cleanup(struct members *members) {
    for (size_t i = 0; i < FIELD_COUNT; i++) json_decref(members->of[i].value);
}

static bool take_mark(struct bytes *rest, char mark) {
    *rest = setting_trim(*rest);
    if (rest->size == 0 || rest->data[0] != (uint8_t)mark) return false;
    *rest = bytes_from(*rest, 1);
    return true;
}

static bool take_value(struct bytes *rest, struct member *out, struct error *err) {
    *rest = setting_trim(*rest);
    json_error_t report;
    size_t flags =
        JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL;
    out->value = json_loadb((const char *)rest->data, rest->size, flags, &report);
    if (out->value == NULL) return error_set(err, ERR_INVALID, "bad JSON: %s", report.text);
    out->text = bytes_slice(*rest, 0, (size_t)report.position);
    *rest = bytes_from(*rest, out->text.size);
    return true;
}

static struct bytes string_of(const json_t *value) {
    return bytes_at(json_string_value(value), json_string_length(value));
}

static bool find_field(struct bytes name, enum field first, enum field *out, struct error *err) {
    for (*out = first; *out < FIELD_COUNT; ++*out) {
        if (bytes_equal(name, bytes_of(field_names[*out]))) return true;
    }
    struct nearest_name nearest = {.wanted = name};
    for (enum field each = first; each < FIELD_COUNT; each++) {
        nearest_name_offer(&nearest, field_names[each]);
    }
    return error_set(err, ERR_INVALID, "unknown field %s. Did you mean %s?", QUOTED(name),
                     nearest.name);
}

/* Takes an object, whose fields must be `first` or later ones. */
static bool take_object(struct bytes *rest, enum field first, struct members *out,
                        struct error *err) {
    if (!take_mark(rest, '{')) {
        return error_set(err, ERR_INVALID,
                         "expected an object such as {\"key\": \"k\", \"value\": \"v\"}");
    }
    if (take_mark(rest, '}')) return true;
    do {
        struct member name = {0};
        if (!take_value(rest, &name, err)) return false;
        AUTO_JSON json_t *owned = name.value;
        if (!json_is_string(owned) || !take_mark(rest, ':')) {
            return error_set(err, ERR_INVALID, "bad JSON: expected a name and a colon");
        }
        enum field field;
        if (!find_field(string_of(owned), first, &field, err)) return false;
        if (out->of[field].value != NULL) {
            return error_set(err, ERR_INVALID, "%s is given twice", field_names[field]);
        }
        if (!take_value(rest, &out->of[field], err)) {
            return error_wrap(err, "%s", field_names[field]);
        }
    } while (take_mark(rest, ','));
    return take_mark(rest, '}') || error_set(err, ERR_INVALID, "bad JSON: expected a comma or }");
}

/* `field` is KEY or VALUE. Its base64 twin wins, as only that is exact. */
static bool read_content(const struct members *members, enum field field, struct arena *arena,
                         struct bytes *out, struct error *err) {
    const struct member *plain = &members->of[field];
    const json_t *encoded = members->of[field + 1].value;
    if (encoded != NULL) {
        AUTO(writer) decoded = {0};
        if (!json_is_string(encoded) || !base64_decode(string_of(encoded), &decoded)) {
            return error_set(err, ERR_INVALID, "%s is not a string of base64",
                             field_names[field + 1]);
        }
        *out = decoded.size == 0 ? BYTES_LITERAL("") : arena_copy(arena, writer_result(&decoded));
    } else if (json_is_string(plain->value) || json_is_null(plain->value)) {
        *out = arena_copy(arena, string_of(plain->value));
    } else if (plain->value != NULL) {
        *out = plain->text;
    }
    return true;
}

static bool read_number(const struct members *members, enum field field, int64_t most,
                        struct arena *arena, int64_t *out, struct error *err) {
    const struct member *member = &members->of[field];
    if (member->value == NULL || json_is_null(member->value)) return true;
    const char *text = (const char *)arena_copy(arena, member->text).data;
    return (number_parse(text, out, err) && *out >= -1 && *out <= most) ||
           error_set(err, ERR_INVALID, "%s must be a whole number from 0 to %" PRId64,
                     field_names[field], most);
}

static bool read_header_list(struct bytes rest, struct arena *arena, struct plain_record *out,
                             struct error *err) {
    if (!take_mark(&rest, '[')) {
        return error_set(err, ERR_INVALID, "expected an array or an object");
    }
    if (take_mark(&rest, ']')) return true;
    do {
        AUTO(members) members = {0};
        struct plain_header *header = ARRAY_PUSH(&out->headers);
        if (!take_object(&rest, KEY, &members, err) ||
            !read_content(&members, KEY, arena, &header->key, err) ||
            !read_content(&members, VALUE, arena, &header->value, err)) {
            return false;
        }
        if (bytes_is_null(header->key)) return error_set(err, ERR_INVALID, "one has no key");
    } while (take_mark(&rest, ','));
    return true;
}

static bool read_headers(const struct member *headers, struct arena *arena,
                         struct plain_record *out, struct error *err) {
    if (headers->value == NULL || json_is_null(headers->value)) return true;
    if (!json_is_object(headers->value)) return read_header_list(headers->text, arena, out, err);
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(headers->value, name, value) {
        if (!json_is_string(value) && !json_is_null(value)) {
            return error_set(err, ERR_INVALID, "%s must be a string or null",
                             QUOTED(bytes_of(name)));
        }
        *ARRAY_PUSH(&out->headers) = (struct plain_header){arena_copy(arena, bytes_of(name)),
                                                           arena_copy(arena, string_of(value))};
    }
    return true;
}

bool record_json_read(struct bytes line, struct arena *arena, struct plain_record *out,
                      struct error *err) {
    AUTO(members) members = {0};
    if (!take_object(&line, TOPIC, &members, err)) return false;
    if (setting_trim(line).size > 0) {
        return error_set(err, ERR_INVALID,
                         "there is more after the object. Put each on its own line");
    }
    if (members.of[VALUE].value == NULL && members.of[VALUE_BASE64].value == NULL) {
        return error_set(err, ERR_INVALID, "value is missing. For a tombstone, make it null");
    }
    int64_t partition = out->partition;
    if (!read_content(&members, KEY, arena, &out->key, err) ||
        !read_content(&members, VALUE, arena, &out->value, err) ||
        !read_number(&members, PARTITION, INT32_MAX, arena, &partition, err) ||
        !read_number(&members, TIMESTAMP, INT64_MAX, arena, &out->timestamp_ms, err)) {
        return false;
    }
    out->partition = (int32_t)partition;
    return read_headers(&members.of[HEADERS], arena, out, err) || error_wrap(err, "headers");
}
