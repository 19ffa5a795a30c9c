#include "cli/field.h"

#include "cli/terminal.h"

struct bytes field_bytes(const json_t *object, const char *name) {
    const json_t *value = json_object_get(object, name);
    if (!json_is_string(value)) return BYTES_LITERAL("");
    return bytes_at(json_string_value(value), json_string_length(value));
}

const char *field_text(const json_t *object, const char *name) {
    return (const char *)field_bytes(object, name).data;
}

int64_t field_number(const json_t *object, const char *name) {
    const json_t *value = json_object_get(object, name);
    if (json_is_real(value)) return (int64_t)MAX(-1, MIN(json_real_value(value), 0x1p62));
    return json_is_integer(value) ? json_integer_value(value) : -1;
}

bool field_is_true(const json_t *object, const char *name) {
    return json_is_true(json_object_get(object, name));
}

bool field_is_null(const json_t *object, const char *name) {
    const json_t *value = json_object_get(object, name);
    return value == NULL || json_is_null(value);
}

static bool is_followed_by_next_number(const json_t *array, size_t index) {
    const json_t *next = json_array_get(array, index + 1);
    int64_t number = json_integer_value(json_array_get(array, index));
    return json_is_integer(next) && number < INT64_MAX && json_integer_value(next) == number + 1;
}

const char *field_join(const json_t *object, const char *name, struct arena *arena) {
    const json_t *array = json_object_get(object, name);
    AUTO(writer) text = {0};
    for (size_t i = 0; i < json_array_size(array); i++) {
        const json_t *item = json_array_get(array, i);
        if (i > 0) writer_format(&text, ", ");
        if (!json_is_integer(item)) {
            terminal_escape(bytes_at(json_string_value(item), json_string_length(item)), &text);
            continue;
        }
        writer_format(&text, "%lld", json_integer_value(item));
        if (!is_followed_by_next_number(array, i)) continue;
        while (is_followed_by_next_number(array, i)) i++;
        writer_format(&text, "-%lld", json_integer_value(json_array_get(array, i)));
    }
    return terminal_safe(writer_result(&text), arena);
}
