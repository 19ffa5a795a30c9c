#include "cli/parser.h"

#include "base/nearest_name.h"
#include "cli/quantity.h"
#include "cli/terminal.h"

#include <ctype.h>

static bool parse_choice(const struct parameter *parameter, const char *text, int64_t *out,
                         struct error *err) {
    AUTO(writer) list = {0};
    struct nearest_name nearest = {.wanted = bytes_of(text)};
    for (*out = 0; parameter->choices[*out] != NULL; ++*out) {
        const char *choice = parameter->choices[*out];
        if (strcasecmp(choice, text) == 0) return true;
        nearest_name_offer(&nearest, choice);
        writer_format(&list, "%s%s", *out == 0 ? "" : ", ", choice);
    }
    writer_u8(&list, '\0');
    return error_set(err, ERR_INVALID, "%s is not one of %s. Did you mean %s?",
                     QUOTED(nearest.wanted), (const char *)list.data, nearest.name);
}

static const char *format_bound(enum value_type type, int64_t bound, struct quantity_text *out) {
    if (type == VALUE_SIZE) return size_format(bound, out);
    return type == VALUE_DURATION ? duration_format(bound, out) : count_format(bound, out);
}

static bool check_bounds(const struct argument *argument, struct error *err) {
    const struct parameter *parameter = argument->parameter;
    bool is_low = argument->number < parameter->least;
    if (!is_low && (parameter->most == 0 || argument->number <= parameter->most)) return true;
    struct quantity_text bound;
    format_bound(parameter->type, is_low ? parameter->least : parameter->most, &bound);
    return error_set(err, ERR_INVALID, "%s is too %s: the %s is %s", argument->text,
                     is_low ? "small" : "large", is_low ? "least" : "most", bound.text);
}

static bool check_text(const struct argument *argument, struct error *err) {
    enum completion kind = argument->parameter->completes;
    bool is_any_name = kind == COMPLETE_GROUP || kind == COMPLETE_TRANSACTION;
    if (argument->parameter->is_binary || is_any_name) return true;
    if (kind != COMPLETE_NOTHING && argument->text[0] == '\0') {
        return error_set(err, ERR_INVALID, "the name is empty");
    }
    if (kind == COMPLETE_FILE || kind == COMPLETE_DIRECTORY) return true;
    return terminal_is_utf8(bytes_of(argument->text)) ||
           error_set(err, ERR_INVALID, "%s is not UTF-8", QUOTED(bytes_of(argument->text)));
}

static bool parse_value(struct argument *argument, int64_t wall_ms, struct error *err) {
    const char *text = argument->text;
    int64_t *out = &argument->number;
    switch (argument->parameter->type) {
    case VALUE_TEXT: return check_text(argument, err);
    case VALUE_NUMBER: return number_parse(text, out, err) && check_bounds(argument, err);
    case VALUE_SIZE: return size_parse(text, out, err) && check_bounds(argument, err);
    case VALUE_DURATION: return duration_parse(text, out, err) && check_bounds(argument, err);
    case VALUE_TIME: return time_parse(text, wall_ms, out, err);
    case VALUE_CHOICE: return parse_choice(argument->parameter, text, out, err);
    }
    return true;
}

static bool add_argument(struct invocation *call, const struct parameter *parameter,
                         const char *text, struct error *err) {
    bool may_repeat = parameter->is_repeated || parameter_is_switch(parameter);
    if (!may_repeat && invocation_has(call, parameter->name)) {
        return error_set(err, ERR_INVALID, "%s is given twice", parameter->name);
    }
    struct argument argument = {parameter, text};
    if (!parse_value(&argument, call->wall_ms, err)) return error_wrap(err, "%s", parameter->name);
    if (parameter->type == VALUE_CHOICE) argument.text = parameter->choices[argument.number];
    *ARRAY_PUSH(&call->arguments) = argument;
    return true;
}

static bool fail_without_value(const struct parameter *flag, struct error *err) {
    return error_set(err, ERR_INVALID, "%s needs a value: %s %s", flag->name, flag->name,
                     flag->value_name);
}

/* `value` is NULL if the word held none. */
static bool take_flag(struct parser *parser, const struct parameter *flag, const char *value,
                      struct error *err) {
    if (flag->value_name == NULL) {
        if (value != NULL) return error_set(err, ERR_INVALID, "%s takes no value", flag->name);
        return add_argument(parser->call, flag, "", err);
    }
    if (value != NULL) return add_argument(parser->call, flag, value, err);
    parser->pending = flag;
    return true;
}

static bool take_long_flag(struct parser *parser, const char *word, struct error *err) {
    struct bytes name = bytes_at(word, strcspn(word, "="));
    struct nearest_name nearest = {.wanted = name};
    for (size_t level = parser->call->depth; level-- > 0;) {
        COMMAND_EACH_PARAMETER(flag, parser->call->path[level]) {
            if (!parameter_is_flag(flag)) continue;
            if (bytes_equal(name, bytes_of(flag->name))) {
                const char *value = word[name.size] == '=' ? word + name.size + 1 : NULL;
                return take_flag(parser, flag, value, err);
            }
            nearest_name_offer(&nearest, flag->name);
        }
    }
    if (nearest.distance > name.size / 2) {
        return error_set(err, ERR_INVALID, "unknown flag %s", QUOTED(name));
    }
    return error_set(err, ERR_INVALID, "unknown flag %s. Did you mean %s?", QUOTED(name),
                     nearest.name);
}

static const struct parameter *find_letter(const struct invocation *call, char letter) {
    for (size_t level = call->depth; level-- > 0;) {
        COMMAND_EACH_PARAMETER(flag, call->path[level]) {
            if (flag->letter == letter) return flag;
        }
    }
    return NULL;
}

/* As in -f, -fy, -n 5, -n5 and -n=5. */
static bool take_letters(struct parser *parser, const char *word, struct error *err) {
    for (const char *next = word + 1; *next != '\0'; next++) {
        const struct parameter *flag = find_letter(parser->call, *next);
        if (flag == NULL) {
            return error_set(err, ERR_INVALID, "unknown flag %s", QUOTED(bytes_of(word)));
        }
        if (flag->value_name != NULL && next[1] != '\0') {
            return take_flag(parser, flag, next + (next[1] == '=' ? 2 : 1), err);
        }
        if (!take_flag(parser, flag, NULL, err)) return false;
    }
    return true;
}

static bool take_command(struct invocation *call, const char *word, struct error *err) {
    const struct command *parent = invocation_command(call);
    struct nearest_name nearest = {.wanted = bytes_of(word)};
    COMMAND_EACH_CHILD(child, parent) {
        if (strcmp((*child)->name, word) == 0) {
            CHECK(call->depth < COMMAND_DEPTH_MAX);
            call->path[call->depth++] = *child;
            return true;
        }
        nearest_name_offer(&nearest, (*child)->name);
    }
    /* Someone who types a verb first has left out its noun. */
    const char *meant = NULL;
    COMMAND_EACH_CHILD(child, parent) {
        COMMAND_EACH_CHILD(verb, *child) {
            if (meant != NULL || strcmp((*verb)->name, word) != 0) continue;
            meant = arena_format(&call->arena, "%s %s", (*child)->name, word);
        }
    }
    return error_set(err, ERR_INVALID, "unknown command %s. Did you mean `%s %s`?",
                     QUOTED(nearest.wanted), invocation_title(call),
                     meant != NULL ? meant : nearest.name);
}

const struct parameter *parser_next_operand(const struct parser *parser) {
    COMMAND_EACH_PARAMETER(each, invocation_command(parser->call)) {
        if (parameter_is_flag(each)) continue;
        if (each->is_repeated || !invocation_has(parser->call, each->name)) return each;
    }
    return NULL;
}

bool parser_take(struct parser *parser, const char *word, struct error *err) {
    bool is_long = word[0] == '-' && word[1] == '-';
    if (parser->pending != NULL) {
        const struct parameter *flag = TAKE(parser->pending);
        return is_long ? fail_without_value(flag, err)
                       : add_argument(parser->call, flag, word, err);
    }
    if (!parser->is_past_flags) {
        if (is_long && word[2] == '\0') {
            parser->is_past_flags = true;
            return true;
        }
        if (is_long) return take_long_flag(parser, word, err);
        if (word[0] == '-' && isalpha((uint8_t)word[1])) return take_letters(parser, word, err);
    }
    if (invocation_command(parser->call)->children != NULL) {
        return take_command(parser->call, word, err);
    }
    const struct parameter *operand = parser_next_operand(parser);
    if (operand == NULL) {
        return error_set(err, ERR_INVALID, "unexpected argument %s", QUOTED(bytes_of(word)));
    }
    return add_argument(parser->call, operand, word, err);
}

bool parser_finish(const struct parser *parser, struct error *err) {
    if (parser->pending != NULL) return fail_without_value(parser->pending, err);
    COMMAND_EACH_PARAMETER(each, invocation_command(parser->call)) {
        bool is_required = parameter_is_flag(each) ? each->is_required : !each->is_optional;
        if (is_required && !invocation_has(parser->call, each->name)) {
            return error_set(err, ERR_INVALID, "%s is missing", each->name);
        }
    }
    return true;
}
