/* Reads the broker's config file. */
#include "catalog/settings.h"

#include "catalog/declared_topics.h"
#include "os/text_file.h"

#include <ini.h>

struct parse {
    struct broker_settings *settings;
    struct declared_topic *topic; /* Whose section it is in, or NULL. */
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
    if (parse->topic != NULL) {
        return declared_topic_set(parse->topic, bytes_of(name), value, &parse->settings->arena,
                                  parse->err);
    }
    AUTO_FREE char *copy = mem_format("%.*s", (int)value.size, (const char *)value.data);
    return broker_settings_set(parse->settings, name, copy, parse->err);
}

/* inih would cut the name short, and tells of no section that is empty. */
static bool parse_section(struct parse *parse, const char *text, const char *origin) {
    const char *end = strchr(text, ']');
    if (end == NULL) return error_set(parse->err, ERR_INVALID, "the section's name lacks its ]");
    return declared_topics_begin(&parse->settings->declared_topics,
                                 bytes_at(text, (size_t)(end - text)), origin,
                                 &parse->settings->arena, &parse->topic, parse->err);
}

static bool parse_line(struct parse *parse, const char *line, const char *origin) {
    const char *start = line + strspn(line, " \t");
    if (*start == '[') return parse_section(parse, start + 1, origin);
    /* By default inih splits a line at 200 bytes, and finds comments inside quotes. */
    ini_use_stack = false;
    ini_initial_alloc = ini_max_line = (int)strlen(line) + 8;
    ini_allow_inline_comments = false;
    error_fill(parse->err, ERR_INVALID, "it is not KEY=VALUE"); /* Unquoted: it may be a secret. */
    return ini_parse_string(line, take_pair, parse) == 0;
}

bool broker_settings_read_text(struct broker_settings *settings, const char *path, char *text,
                               struct error *err) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    struct parse parse = {.settings = settings, .err = err};
    char *line = text;
    if (strncmp(line, byte_order_mark, strlen(byte_order_mark)) == 0) {
        line += strlen(byte_order_mark);
    }
    for (int number = 1; *line != '\0'; number++) {
        char *end = line + strcspn(line, "\r\n");
        char *next = end + (end[0] == '\r' && end[1] == '\n' ? 2 : end[0] != '\0');
        *end = '\0';
        AUTO_FREE char *origin = mem_format("%s, line %d", path, number);
        if (!parse_line(&parse, line, origin)) return error_wrap(err, "%s", origin);
        line = next;
    }
    return true;
}

bool broker_settings_read_file(struct broker_settings *settings, const char *path,
                               struct error *err) {
    AUTO_FREE char *text = NULL;
    return text_file_read(path, &text, err) && broker_settings_read_text(settings, path, text, err);
}
