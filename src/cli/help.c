#include "cli/help.h"

enum { PAGE_COLUMNS = 80, HELP_COLUMN = 28, SUMMARY_COLUMN = 17 };

static size_t column_of(const struct writer *out) {
    size_t pos = out->size;
    while (pos > 0 && out->data[pos - 1] != '\n') pos--;
    return out->size - pos;
}

/* Writes `text` from column `indent` on, breaking it between words. Each of its lines ends one. */
static void write_wrapped(const char *text, size_t indent, struct writer *out) {
    if (indent > 0 && column_of(out) + 2 > indent) writer_u8(out, '\n');
    while (*text != '\0') {
        size_t size = strcspn(text, " \n");
        if (column_of(out) > indent && column_of(out) + 1 + size > PAGE_COLUMNS) {
            writer_u8(out, '\n');
        }
        size_t column = column_of(out);
        int spaces = column > indent ? 1 : (int)(indent - column);
        writer_format(out, "%*s%.*s", spaces, "", (int)size, text);
        text += size;
        if (*text == '\n' && text[1] != '\0') writer_format(out, "\n\n");
        text += strspn(text, " \n");
    }
    writer_u8(out, '\n');
}

void help_write_usage(struct invocation *call, struct writer *out) {
    const struct command *command = invocation_command(call);
    writer_format(out, "Usage: %s", invocation_title(call));
    if (command->children != NULL) writer_format(out, " COMMAND");
    COMMAND_EACH_PARAMETER(each, command) {
        if (!parameter_is_flag(each)) {
            writer_format(out, each->is_optional ? " [%s]" : " %s", each->name);
            if (each->is_repeated) writer_format(out, "...");
        } else if (each->is_required) {
            writer_format(out, " %s %s", each->name, each->value_name);
        }
    }
    writer_format(out, " [FLAG]...");
}

static void write_parameter(const struct parameter *parameter, struct writer *out) {
    if (parameter->letter != '\0') {
        writer_format(out, "  -%c, %s", parameter->letter, parameter->name);
    } else {
        writer_format(out, parameter_is_flag(parameter) ? "      %s" : "  %s", parameter->name);
    }
    if (parameter->value_name != NULL) writer_format(out, " %s", parameter->value_name);

    AUTO(writer) help = {0};
    writer_format(&help, "%s", parameter->help == NULL ? "" : parameter->help);
    for (size_t i = 0; parameter->choices != NULL && parameter->choices[i] != NULL; i++) {
        writer_format(&help, "%s%s%s", i == 0 ? " One of: " : ", ", parameter->choices[i],
                      parameter->choices[i + 1] == NULL ? "." : "");
    }
    if (parameter->is_repeated && parameter_is_flag(parameter)) {
        writer_format(&help, " May be repeated.");
    }
    writer_u8(&help, '\0');
    write_wrapped((const char *)help.data, HELP_COLUMN, out);
}

static void write_parameters(const struct invocation *call, struct writer *out) {
    const char *heading = "\nArguments:\n";
    COMMAND_EACH_PARAMETER(each, invocation_command(call)) {
        if (parameter_is_flag(each)) continue;
        writer_bytes(out, bytes_of(TAKE(heading)));
        write_parameter(each, out);
    }
    /* The root's flags apply everywhere, and only its own page lists them. */
    heading = "\nFlags:\n";
    for (size_t level = call->depth; level-- > (call->depth == 1 ? 0 : 1);) {
        COMMAND_EACH_PARAMETER(each, call->path[level]) {
            if (!parameter_is_flag(each)) continue;
            writer_bytes(out, bytes_of(TAKE(heading)));
            write_parameter(each, out);
        }
    }
}

static void write_examples(const char *text, struct writer *out) {
    writer_format(out, "\nExamples:\n");
    for (bool is_after_command = false; *text != '\0';) {
        size_t size = strcspn(text, "\n");
        if (is_after_command && *text == '#') writer_u8(out, '\n');
        is_after_command = *text != '#';
        writer_format(out, "  %.*s\n", (int)size, text);
        text += size + (text[size] == '\n');
    }
}

void help_write(struct invocation *call, struct writer *out) {
    const struct command *command = invocation_command(call);
    writer_format(out, "%s.\n\n", command->summary);
    help_write_usage(call, out);
    writer_u8(out, '\n');
    if (command->details != NULL) {
        writer_u8(out, '\n');
        write_wrapped(command->details, 0, out);
    }
    if (command->children != NULL) writer_format(out, "\nCommands:\n");
    COMMAND_EACH_CHILD(child, command) {
        writer_format(out, "  %s", (*child)->name);
        write_wrapped((*child)->summary, SUMMARY_COLUMN, out);
    }
    write_parameters(call, out);
    if (command->examples != NULL) write_examples(command->examples, out);
    if (command->children != NULL) {
        writer_format(out, "\nSee `%s COMMAND --help` for more.\n", invocation_title(call));
    } else {
        writer_format(out, "\nSee `varve --help` for --url, --json and logins.\n");
    }
}
