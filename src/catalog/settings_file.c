#include "catalog/settings.h"

#include <ctype.h>
#include <errno.h>
#include <ini.h>
#include <stdio.h>

enum { FILE_BYTES_MAX = 1024 * 1024 };

struct parse {
    struct broker_settings *settings;
    struct error *err;
};

static bool starts_comment(char c) {
    return c == '#' || c == ';';
}

/* Takes off the quotes, and a comment. Outside quotes, a comment starts after a space. */
static bool unwrap(const char *text, struct bytes *out, struct error *err) {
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
    if (rest == NULL || (*rest != '\0' && !starts_comment(*rest))) {
        return error_set(err, ERR_INVALID, "the quotes in %s must enclose the whole value",
                         QUOTED(bytes_of(text)));
    }
    *out = bytes_at(text + 1, (size_t)(end - text - 1));
    return true;
}

static int take_pair(void *context, __attribute__((unused)) const char *section, const char *name,
                     const char *text) {
    struct parse *parse = context;
    struct bytes value;
    if (!unwrap(text, &value, parse->err)) return 0;
    AUTO_FREE char *copy = mem_format("%.*s", (int)value.size, (const char *)value.data);
    return broker_settings_set(parse->settings, name, copy, parse->err);
}

static bool parse_line(struct broker_settings *settings, const char *line, struct error *err) {
    /* By default inih splits a line at 200 bytes, and finds comments inside quotes. */
    ini_use_stack = false;
    ini_initial_alloc = ini_max_line = (int)strlen(line) + 8;
    ini_allow_inline_comments = false;
    error_fill(err, ERR_INVALID, "%s is not KEY=VALUE", QUOTED(bytes_of(line)));
    return ini_parse_string(line, take_pair, &(struct parse){settings, err}) == 0;
}

/* `text` has room for FILE_BYTES_MAX and a NUL. */
static bool read_text(const char *path, char *text, struct error *err) {
    FILE *file = fopen(path, "rbe");
    if (file == NULL) return error_errno(err, errno, "open %s", path);
    size_t size = fread(text, 1, FILE_BYTES_MAX + 1, file);
    int failure = ferror(file) ? errno : 0;
    (void)fclose(file);
    if (failure != 0) return error_errno(err, failure, "read %s", path);
    if (size > FILE_BYTES_MAX) return error_set(err, ERR_LIMIT, "%s is larger than 1 MiB", path);
    text[size] = '\0';
    if (strlen(text) < size) {
        return error_set(err, ERR_INVALID, "%s is UTF-16 or binary: save it as UTF-8", path);
    }
    return true;
}

bool broker_settings_read_file(struct broker_settings *settings, const char *path,
                               struct error *err) {
    AUTO_FREE char *text = mem_alloc_raw(FILE_BYTES_MAX + 1);
    if (!read_text(path, text, err)) return false;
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
