#include "admin/input.h"

#include "admin/call.h"
#include "base/base64.h"

#include <errno.h>
#include <event2/http.h>
#include <stdlib.h>

enum {
    /* A parsed value takes up to a hundred times the room of its text. */
    VALUE_COUNT_MAX = 100000,
    PARAMETER_COUNT_MAX = 64,
    SHOWN_NAME_BYTES_MAX = 128,
};

static struct bytes string_bytes(const json_t *string) {
    return bytes_at(json_string_value(string), json_string_length(string));
}

static bool add_parameter(struct admin_call *call, char *pair) {
    const char *encoded_name = strsep(&pair, "=");
    size_t name_bytes = 0;
    size_t value_bytes = 0;
    AUTO_FREE char *name = evhttp_uridecode(encoded_name, 1, &name_bytes);
    AUTO_FREE char *value = evhttp_uridecode(pair == NULL ? "true" : pair, 1, &value_bytes);
    CHECK(name != NULL && value != NULL);
    json_t *query = call->query.object;
    if (json_object_getn(query, name, name_bytes) != NULL) {
        return admin_fail(call, FAULT_INVALID, name, "parameter %s is given more than once",
                          QUOTED(bytes_at(name, name_bytes)));
    }
    if (json_object_size(query) == PARAMETER_COUNT_MAX) {
        return admin_fail(call, FAULT_INVALID, NULL, "the query has too many parameters");
    }
    CHECK(json_object_setn_new_nocheck(query, name, name_bytes,
                                       json_stringn_nocheck(value, value_bytes)) == 0);
    return true;
}

bool input_parse_query(struct admin_call *call, const char *text) {
    call->query = (struct input){.call = call, .object = json_object(), .is_query = true};
    char *rest = arena_format(&call->arena, "%s", text == NULL ? "" : text);
    for (char *pair; (pair = strsep(&rest, "&")) != NULL;) {
        if (*pair != 0 && !add_parameter(call, pair)) return false;
    }
    return true;
}

static size_t count_values(struct bytes json) {
    size_t count = 0;
    bool is_in_string = false;
    for (size_t i = 0; i < json.size; i++) {
        uint8_t byte = json.data[i];
        if (byte == '\\') i++;
        if (byte == '"') is_in_string = !is_in_string;
        count += !is_in_string && (byte == ',' || byte == '[' || byte == '{');
    }
    return count;
}

bool input_parse_body(struct admin_call *call, struct bytes body) {
    call->body = (struct input){.call = call};
    if (body.size >= 3 && memcmp(body.data, "\xef\xbb\xbf", 3) == 0) body = bytes_from(body, 3);
    if (body.size == 0) return true;
    if (count_values(body) > VALUE_COUNT_MAX) {
        return admin_fail(call, FAULT_TOO_LARGE, "body", "the body has more than %d values",
                          VALUE_COUNT_MAX);
    }
    json_error_t error;
    call->body.object =
        json_loadb((const char *)body.data, body.size,
                   JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | JSON_DECODE_ANY, &error);
    if (call->body.object == NULL) {
        return admin_fail(call, FAULT_INVALID, "body",
                          "the body is not valid JSON, at line %d, column %d: %s", error.line,
                          error.column, QUOTED(bytes_of(error.text)));
    }
    return json_is_object(call->body.object) ||
           admin_fail(call, FAULT_INVALID, "body", "the body must be a JSON object");
}

/* The field's name for a message. */
static const char *path_of(const struct input *in, const char *name) {
    return in->prefix == NULL ? name : arena_format(&in->call->arena, "%s%s", in->prefix, name);
}

static bool was_asked(const struct input *in, struct bytes name) {
    for (size_t i = 0; i < in->asked_count; i++) {
        if (bytes_equal(name, bytes_of(in->asked[i]))) return true;
    }
    return false;
}

static bool refuse_unknown(struct input *in, struct bytes name) {
    struct admin_call *call = in->call;
    struct nearest_name nearest = {name};
    for (size_t i = 0; i < in->asked_count; i++) nearest_name_offer(&nearest, in->asked[i]);
    const char *path = path_of(
        in, arena_format(&call->arena, "%.*s", SHOWN_NAME_BYTES_MAX, (const char *)name.data));
    call->failure = (struct admin_failure){0};
    if (in == &call->body && was_asked(&call->query, name)) {
        return admin_fail(call, FAULT_INVALID, path, "%s belongs in the URL's query", path);
    }
    admin_note_failure(call, FAULT_INVALID, path, "unknown %s %s",
                       in->is_query ? "parameter" : "field", QUOTED(bytes_of(path)));
    return admin_suggest(call, &nearest);
}

bool input_check(struct input *in) {
    in->is_checked = true;
    for (void *each = json_object_iter(in->object); each != NULL;
         each = json_object_iter_next(in->object, each)) {
        struct bytes name = bytes_at(json_object_iter_key(each), json_object_iter_key_len(each));
        if (!was_asked(in, name)) return refuse_unknown(in, name);
    }
    return in->call->failure.fault == FAULT_NONE;
}

static void refuse(struct input *in, const char *name, const char *rule) {
    const char *path = path_of(in, name);
    admin_note_failure(in->call, FAULT_INVALID, path, "%s %s", path, rule);
}

json_t *input_value(struct input *in, const char *name) {
    if (!was_asked(in, bytes_of(name))) {
        CHECK(in->asked_count < INPUT_FIELD_COUNT_MAX);
        in->asked[in->asked_count++] = name;
    }
    json_t *value = json_object_get(in->object, name);
    return json_is_null(value) ? NULL : value;
}

bool input_is_null(struct input *in, const char *name) {
    return input_value(in, name) == NULL && json_object_get(in->object, name) != NULL;
}

const char *input_required(struct input *in, const char *name) {
    if (input_value(in, name) == NULL) refuse(in, name, "is missing");
    return name;
}

static const char *join(struct input *in, const char *const *words) {
    const char *text = *words++;
    for (; *words != NULL; words++) {
        text = arena_format(&in->call->arena, "%s%s%s", text, words[1] ? ", " : " or ", *words);
    }
    return text;
}

int input_at_most_one(struct input *in, const char *const *names) {
    int found = -1;
    for (int i = 0; names[i] != NULL; i++) {
        if (input_value(in, names[i]) == NULL) continue;
        if (found >= 0) {
            refuse(in, names[i], arena_format(&in->call->arena, "cannot go with %s", names[found]));
        }
        found = i;
    }
    return found;
}

int input_one_of(struct input *in, const char *const *names) {
    int found = input_at_most_one(in, names);
    if (found < 0) {
        admin_note_failure(in->call, FAULT_INVALID, path_of(in, names[0]), "give one of %s",
                           join(in, names));
    }
    return found;
}

bool input_flag(struct input *in, const char *name) {
    json_t *value = input_value(in, name);
    if (in->is_query) return input_choice(in, name, (const char *[]){"false", "true", NULL}, 0);
    if (value != NULL && !json_is_boolean(value)) refuse(in, name, "must be true or false");
    return json_is_true(value);
}

bool input_parse_integer(struct bytes text, int64_t *out) {
    const char *start = (const char *)text.data;
    if (text.size == 0 || strspn(start, "-0123456789") != text.size) return false;
    char *end = NULL;
    errno = 0;
    *out = strtoll(start, &end, 10);
    return errno == 0 && end == start + text.size;
}

int64_t input_integer(struct input *in, const char *name, int64_t least, int64_t most,
                      int64_t fallback) {
    json_t *value = input_value(in, name);
    if (value == NULL) return fallback;
    int64_t number = json_integer_value(value);
    bool is_number =
        in->is_query ? input_parse_integer(string_bytes(value), &number) : json_is_integer(value);
    if (is_number && number >= least && number <= most) return number;
    struct arena *arena = &in->call->arena;
    const char *limit = most == INT64_MAX ? "on" : arena_format(arena, "to %" PRId64, most);
    refuse(in, name,
           arena_format(arena, "must be a whole number from %" PRId64 " %s", least, limit));
    return fallback;
}

static struct bytes text_of(struct input *in, const char *name, const json_t *value) {
    struct bytes text = string_bytes(value);
    if (!json_is_string(value)) {
        refuse(in, name, "must be a string");
    } else if (text.size > INPUT_TEXT_BYTES_MAX) {
        admin_note_failure(in->call, FAULT_TOO_LARGE, path_of(in, name),
                           "%s is longer than %d bytes", path_of(in, name), INPUT_TEXT_BYTES_MAX);
    } else if (memchr(text.data, 0, text.size) != NULL) {
        refuse(in, name, "must not hold a NUL");
    } else {
        return text;
    }
    return (struct bytes){0};
}

struct bytes input_text(struct input *in, const char *name) {
    json_t *value = input_value(in, name);
    return value == NULL ? (struct bytes){0} : text_of(in, name, value);
}

static struct input nested(struct input *in, const char *name, json_t *value) {
    if (!json_is_object(value)) refuse(in, name, "must be an object");
    return (struct input){
        .call = in->call,
        .object = json_is_object(value) ? value : NULL,
        .prefix = arena_format(&in->call->arena, "%s.", path_of(in, name)),
    };
}

struct bytes input_bytes(struct input *in, const char *name) {
    static const char *const forms[] = {"text", "base64", NULL};
    json_t *value = input_value(in, name);
    if (value == NULL || json_is_string(value)) return string_bytes(value);
    if (!json_is_object(value)) {
        refuse(in, name, "must be a string, null, or an object with text or base64");
        return (struct bytes){0};
    }
    struct input inner = nested(in, name, value);
    int form = input_one_of(&inner, forms);
    input_value(&inner, "size_bytes");
    if (input_flag(&inner, "truncated")) refuse(in, name, "is truncated: read all of it first");
    if (!input_check(&inner) || form < 0) return (struct bytes){0};
    json_t *content = input_value(&inner, forms[form]);
    if (!json_is_string(content)) refuse(&inner, forms[form], "must be a string");
    if (form == 0) return string_bytes(content);
    AUTO(writer) decoded = {0};
    if (!base64_decode(string_bytes(content), &decoded)) refuse(&inner, "base64", "is not base64");
    return arena_copy(&in->call->arena, writer_result(&decoded));
}

int input_choice(struct input *in, const char *name, const char *const *choices, int fallback) {
    struct nearest_name nearest = {input_text(in, name)};
    if (bytes_is_null(nearest.wanted)) return fallback;
    for (int i = 0; choices[i] != NULL; i++) {
        if (bytes_equal(nearest.wanted, bytes_of(choices[i]))) return i;
        nearest_name_offer(&nearest, choices[i]);
    }
    if (in->call->failure.fault != FAULT_NONE) return fallback;
    refuse(in, name, arena_format(&in->call->arena, "must be %s", join(in, choices)));
    admin_suggest(in->call, &nearest);
    return fallback;
}

size_t input_count(struct input *in, const char *name, size_t count_max) {
    json_t *value = input_value(in, name);
    if (value == NULL) return 0;
    size_t count = json_array_size(value);
    if (count == 0) refuse(in, name, "must be a list that is not empty");
    if (count <= count_max) return count;
    admin_note_failure(in->call, FAULT_TOO_LARGE, path_of(in, name), "%s has more than %zu items",
                       path_of(in, name), count_max);
    return 0;
}

static const char *item_name(struct input *in, const char *name, size_t index) {
    return arena_format(&in->call->arena, "%s[%zu]", name, index);
}

struct input input_item(struct input *in, const char *name, size_t index) {
    return nested(in, item_name(in, name, index), json_array_get(input_value(in, name), index));
}

/* In a query, a list has commas between its items. */
static json_t *split_numbers(struct input *in, const char *name) {
    json_t *list = json_array();
    struct setting_items items = setting_items_of(input_text(in, name));
    for (struct bytes item; setting_items_next(&items, &item);) {
        int64_t number = 0;
        bool is_number = input_parse_integer(arena_copy(&in->call->arena, item), &number);
        reply_append(list, is_number ? json_integer(number) : json_null());
    }
    return list;
}

struct input_numbers input_numbers(struct input *in, const char *name) {
    if (in->is_query && input_value(in, name) != NULL) {
        reply_set(in->object, name, split_numbers(in, name));
    }
    size_t count = input_count(in, name, VALUE_COUNT_MAX);
    struct input_numbers numbers = {ARENA_ARRAY(&in->call->arena, int32_t, count), count};
    for (size_t i = 0; i < count; i++) {
        json_t *item = json_array_get(input_value(in, name), i);
        json_int_t number = json_is_integer(item) ? json_integer_value(item) : -1;
        if (number < 0 || number > INT32_MAX) {
            refuse(in, item_name(in, name, i), "must be a whole number from 0 on");
        }
        numbers.items[i] = (int32_t)number;
    }
    return numbers;
}

struct input_texts input_texts(struct input *in, const char *name) {
    size_t count = input_count(in, name, VALUE_COUNT_MAX);
    struct input_texts texts = {ARENA_ARRAY(&in->call->arena, struct bytes, count), count};
    for (size_t i = 0; i < count; i++) {
        texts.items[i] =
            text_of(in, item_name(in, name, i), json_array_get(input_value(in, name), i));
    }
    return texts;
}
