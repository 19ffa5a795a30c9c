#include "catalog/settings.h"

#include "os/text_file.h"

#include <ini.h>

struct parse {
    struct broker_settings *settings;
    struct error *err;
};

static int take_pair(void *context, __attribute__((unused)) const char *section, const char *name,
                     const char *text) {
    struct parse *parse = context;
    struct bytes value;
    if (!setting_unwrap(text, &value)) {
        return error_set(parse->err, ERR_INVALID, "the quotes must enclose the whole value of %s",
                         QUOTED(bytes_of(name)));
    }
    AUTO_FREE char *copy = mem_format("%.*s", (int)value.size, (const char *)value.data);
    return broker_settings_set(parse->settings, name, copy, parse->err);
}

static bool parse_line(struct broker_settings *settings, const char *line, struct error *err) {
    /* By default inih splits a line at 200 bytes, and finds comments inside quotes. */
    ini_use_stack = false;
    ini_initial_alloc = ini_max_line = (int)strlen(line) + 8;
    ini_allow_inline_comments = false;
    error_fill(err, ERR_INVALID, "it is not KEY=VALUE"); /* Unquoted: it may hold a secret. */
    return ini_parse_string(line, take_pair, &(struct parse){settings, err}) == 0;
}

bool broker_settings_read_file(struct broker_settings *settings, const char *path,
                               struct error *err) {
    AUTO_FREE char *text = NULL;
    if (!text_file_read(path, &text, err)) return false;
    char *line = text;
    for (int number = 1; *line != '\0'; number++) {
        char *end = line + strcspn(line, "\r\n");
        char *next = end + (end[0] == '\r' && end[1] == '\n' ? 2 : end[0] != '\0');
        *end = '\0';
        if (!parse_line(settings, line, err)) return error_wrap(err, "%s, line %d", path, number);
        line = next;
    }
    return true;
}
