#include "base/setting.h"

#include <ctype.h>
#include <float.h>
#include <stdlib.h>
#include <strings.h>

enum { NUMBER_BYTES_MAX = 63 };

union value {
    bool boolean;
    int32_t int32;
    int64_t int64;
    double real;
    unsigned bits;
    const char *text;
};

struct bytes setting_trim(struct bytes text) {
    while (text.size > 0 && isspace(text.data[0])) text = bytes_from(text, 1);
    while (text.size > 0 && isspace(text.data[text.size - 1])) text.size--;
    return text;
}

static bool starts_comment(char c) {
    return c == '#' || c == ';';
}

bool setting_unwrap(const char *text, struct bytes *out) {
    if (text[0] != '"' && text[0] != '\'') {
        size_t size = 0;
        while (text[size] != '\0' &&
               !(starts_comment(text[size]) && (size == 0 || isspace((uint8_t)text[size - 1])))) {
            size++;
        }
        *out = bytes_at(text, size);
        return true;
    }
    const char *end = strchr(text + 1, text[0]);
    const char *rest = end == NULL ? NULL : end + 1 + strspn(end + 1, " \t");
    if (rest == NULL || (*rest != '\0' && !starts_comment(*rest))) return false;
    *out = bytes_at(text + 1, (size_t)(end - text - 1));
    return true;
}

struct setting_items setting_items_of(struct bytes list) {
    list = setting_trim(list);
    return (struct setting_items){.rest = list, .has_more = list.size > 0};
}

bool setting_items_next(struct setting_items *items, struct bytes *out) {
    if (!items->has_more) return false;
    const uint8_t *comma = memchr(items->rest.data, ',', items->rest.size);
    size_t size = comma == NULL ? items->rest.size : (size_t)(comma - items->rest.data);
    *out = setting_trim(bytes_slice(items->rest, 0, size));
    items->has_more = comma != NULL;
    if (items->has_more) items->rest = bytes_from(items->rest, size + 1);
    return true;
}

static bool equals_ignoring_case(struct bytes text, const char *word) {
    return text.size == strlen(word) && strncasecmp((const char *)text.data, word, text.size) == 0;
}

static bool parse_unit(struct bytes text, int64_t *out) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        *out = (int64_t)1 << (10 * i);
        if (equals_ignoring_case(text, units[i])) return true;
    }
    return false;
}

static bool parse_whole(const struct setting *setting, struct bytes text, int64_t *out) {
    bool is_negative = text.size > 0 && text.data[0] == '-';
    size_t first = is_negative || (text.size > 0 && text.data[0] == '+') ? 1 : 0;
    size_t end = first;
    int64_t number = 0;
    for (; end < text.size && isdigit(text.data[end]); end++) {
        int digit = text.data[end] - '0';
        if (__builtin_mul_overflow(number, 10, &number) ||
            __builtin_add_overflow(number, is_negative ? -digit : digit, &number)) {
            return false;
        }
    }
    int64_t unit = 1;
    struct bytes suffix = setting_trim(bytes_from(text, end));
    if (end == first || (suffix.size > 0 && !(setting->has_units && parse_unit(suffix, &unit)))) {
        return false;
    }
    return !__builtin_mul_overflow(number, unit, out) && *out >= setting->least &&
           *out <= setting->most;
}

static bool parse_real(const struct setting *setting, struct bytes text, double *out) {
    char copy[NUMBER_BYTES_MAX + 1] = "";
    if (text.size == 0 || text.size > NUMBER_BYTES_MAX) return false;
    memcpy(copy, text.data, text.size);
    char *end = NULL;
    *out = strtod(copy, &end);
    double most = setting->most == INT64_MAX ? DBL_MAX : (double)setting->most;
    return end == copy + text.size && *out >= (double)setting->least && *out <= most;
}

static bool parse_choice(const struct setting *setting, struct bytes text, unsigned *out) {
    for (*out = 0; setting->choices[*out] != NULL; ++*out) {
        if (bytes_equal(text, bytes_of(setting->choices[*out]))) return true;
    }
    return false;
}

static bool parse_choices(const struct setting *setting, struct bytes text, unsigned *out) {
    struct setting_items items = setting_items_of(text);
    *out = 0;
    for (struct bytes item; setting_items_next(&items, &item);) {
        unsigned index = 0;
        if (!parse_choice(setting, item, &index)) return false;
        *out |= 1U << index;
    }
    return true;
}

/* Gives the size of the value's field, or 0 if the text is not allowed. */
static size_t parse_value(const struct setting *setting, struct bytes text, union value *out) {
    int64_t number = 0;
    switch (setting->type) {
    case SETTING_BOOLEAN:
        out->boolean = equals_ignoring_case(text, "true");
        return out->boolean || equals_ignoring_case(text, "false") ? sizeof out->boolean : 0;
    case SETTING_INT:
        if (!parse_whole(setting, text, &number)) return 0;
        out->int32 = (int32_t)number;
        return sizeof out->int32;
    case SETTING_LONG: return parse_whole(setting, text, &out->int64) ? sizeof out->int64 : 0;
    case SETTING_DOUBLE: return parse_real(setting, text, &out->real) ? sizeof out->real : 0;
    case SETTING_CHOICE: return parse_choice(setting, text, &out->bits) ? sizeof out->bits : 0;
    case SETTING_CHOICES: return parse_choices(setting, text, &out->bits) ? sizeof out->bits : 0;
    case SETTING_STRING:
    case SETTING_LIST:
        return text.size == 0 || memchr(text.data, 0, text.size) == NULL ? sizeof out->text : 0;
    }
    return 0;
}

bool setting_parse(const struct setting *setting, struct bytes text, struct arena *arena,
                   void *target, struct error *err) {
    if (bytes_is_null(text)) return error_set(err, ERR_INVALID, "%s has no value", setting->name);
    if (text.size > SETTING_TEXT_BYTES_MAX) {
        return error_set(err, ERR_INVALID, "the value of %s is longer than %d bytes", setting->name,
                         SETTING_TEXT_BYTES_MAX);
    }
    text = setting_trim(text);
    union value value = {0};
    size_t size = parse_value(setting, text, &value);
    if (size == 0) {
        AUTO(writer) allowed = {0};
        setting_write_allowed(setting, &allowed);
        return error_set(err, ERR_INVALID, "%s cannot be %s: it must be %.*s", setting->name,
                         setting->is_secret ? "that" : QUOTED(text), (int)allowed.size,
                         (const char *)allowed.data);
    }
    if (setting->check != NULL && !setting->check(text, err)) {
        return error_wrap(err, "%s cannot be %s", setting->name, QUOTED(text));
    }
    if (target == NULL || setting->pos == SETTING_NO_FIELD) return true;
    if (setting->type == SETTING_STRING || setting->type == SETTING_LIST) {
        value.text = (const char *)arena_copy(arena, text).data;
    }
    memcpy((char *)target + setting->pos, &value, size);
    return true;
}

static const char *normalize_list(struct bytes text, struct arena *arena) {
    AUTO(writer) out = {0};
    struct setting_items items = setting_items_of(text);
    for (struct bytes item; setting_items_next(&items, &item);) {
        writer_bytes(&out, item);
        if (items.has_more) writer_u8(&out, ',');
    }
    return out.size == 0 ? "" : (const char *)arena_copy(arena, writer_result(&out)).data;
}

const char *setting_normalize(const struct setting *setting, struct bytes text,
                              struct arena *arena) {
    text = setting_trim(text);
    union value value = {0};
    CHECK(parse_value(setting, text, &value) > 0);
    switch (setting->type) {
    case SETTING_BOOLEAN: return value.boolean ? "true" : "false";
    case SETTING_INT: return arena_format(arena, "%" PRId32, value.int32);
    case SETTING_LONG: return arena_format(arena, "%" PRId64, value.int64);
    case SETTING_CHOICES:
    case SETTING_LIST: return normalize_list(text, arena);
    case SETTING_DOUBLE: /* Kafka writes a small whole number with a point. */
        if (value.real >= 0 && value.real < 1e7 && value.real == (int32_t)value.real) {
            return arena_format(arena, "%" PRId32 ".0", (int32_t)value.real);
        }
        break;
    case SETTING_STRING:
    case SETTING_CHOICE: break;
    }
    return (const char *)arena_copy(arena, text).data;
}

static void write_range(const struct setting *setting, struct writer *out) {
    bool is_int = setting->type == SETTING_INT;
    if (setting->least > (is_int ? INT32_MIN : INT64_MIN)) {
        writer_format(out, " from %" PRId64, setting->least);
    }
    if (setting->most < INT64_MAX) writer_format(out, " up to %" PRId64, setting->most);
    if (setting->has_units) writer_format(out, " (KiB, MiB, GiB or TiB may follow)");
}

static void write_choices(const struct setting *setting, const char *last_word,
                          struct writer *out) {
    for (const char *const *choice = setting->choices; *choice != NULL; choice++) {
        if (choice != setting->choices) writer_format(out, "%s", choice[1] ? ", " : last_word);
        writer_format(out, "%s", *choice);
    }
}

void setting_write_allowed(const struct setting *setting, struct writer *out) {
    switch (setting->type) {
    case SETTING_BOOLEAN: writer_format(out, "true or false"); break;
    case SETTING_INT:
    case SETTING_LONG:
    case SETTING_DOUBLE:
        writer_format(out, "a %snumber", setting->type == SETTING_DOUBLE ? "" : "whole ");
        write_range(setting, out);
        break;
    case SETTING_STRING: writer_format(out, "text"); break;
    case SETTING_LIST: writer_format(out, "a list"); break;
    case SETTING_CHOICE: write_choices(setting, " or ", out); break;
    case SETTING_CHOICES:
        writer_format(out, "a list of any of ");
        write_choices(setting, " and ", out);
        break;
    }
}
