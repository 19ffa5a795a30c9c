#include "cli/configs.h"

#include "cli/field.h"
#include "cli/quantity.h"
#include "cli/table.h"
#include "cli/terminal.h"

static bool ends_with(const char *text, const char *end) {
    size_t size = strlen(text);
    return size >= strlen(end) && strcmp(text + size - strlen(end), end) == 0;
}

static bool read_value(const char *name, const char *text, json_t **out, struct error *err) {
    bool is_duration = ends_with(name, ".ms");
    int64_t number = 0;
    if ((!is_duration && !ends_with(name, ".bytes")) || number_parse(text, &number, err)) {
        *out = json_string(text);
        return true;
    }
    if (strcasecmp(text, "forever") == 0 || strcasecmp(text, "unlimited") == 0) {
        number = -1;
    } else if (!(is_duration ? duration_parse : size_parse)(text, &number, err)) {
        return error_wrap(err, "%s", name);
    }
    *out = json_sprintf("%" PRId64, number);
    return true;
}

bool configs_read(struct invocation *call, const char *parameter, json_t *config,
                  struct error *err) {
    INVOCATION_EACH(each, call, parameter) {
        const char *equals = strchr(each->text, '=');
        if (equals == NULL) {
            return error_set(err, ERR_INVALID, "%s is not KEY=VALUE, such as retention.ms=7d",
                             QUOTED(bytes_of(each->text)));
        }
        const char *name =
            arena_format(&call->arena, "%.*s", (int)(equals - each->text), each->text);
        if (json_object_get(config, name) != NULL) {
            return error_set(err, ERR_INVALID, "%s is given twice", QUOTED(bytes_of(name)));
        }
        json_t *value = NULL;
        if (!read_value(name, equals + 1, &value, err)) return false;
        json_object_set_new(config, name, value);
    }
    return true;
}

const char *configs_value_text(const char *name, const char *value, struct arena *arena) {
    int64_t number = 0;
    struct error ignored;
    if (!number_parse(value, &number, &ignored)) return value;
    const char *meaning = NULL;
    struct quantity_text text;
    if (ends_with(name, ".ms") && number >= 1000) meaning = duration_format(number, &text);
    if (ends_with(name, ".bytes") && number >= KIB) meaning = size_format(number, &text);
    if (number == INT64_MAX || (number == -1 && strstr(name, "retention.") != NULL)) {
        meaning = "no limit";
    }
    return meaning == NULL ? value : arena_format(arena, "%s (%s)", value, meaning);
}

void configs_print(struct invocation *call, const json_t *items) {
    AUTO(table) table = table_of("KEY", "VALUE", "SOURCE");
    ITEMS_EACH(item, items) {
        const char *name = field_text(item, "name");
        const char *value = configs_value_text(name, field_text(item, "value"), &call->arena);
        table_text(&table, name);
        table_text(&table, field_is_true(item, "secret") ? "(secret)" : value);
        table_text(&table, field_text(item, "source"));
    }
    table_print(&table);
}
