#include "cli/table.h"

#include "cli/quantity.h"
#include "cli/terminal.h"

#include <stdarg.h>
#include <stdio.h>

/* A longer cell pushes the rest of its own row aside, and not every row. */
enum { COLUMN_WIDTH_MAX = 64, COLUMN_GAP = 2 };

void table_deinit(struct table *table) {
    ARRAY_DEINIT(&table->cells);
    arena_deinit(&table->arena);
}

void table_bytes(struct table *table, struct bytes text) {
    const char *cell = text.size == 0 ? "-" : terminal_safe(text, &table->arena);
    *ARRAY_PUSH(&table->cells) = cell;
}

void table_text(struct table *table, const char *text) {
    table_bytes(table, bytes_of(text));
}

__attribute__((format(printf, 2, 0))) static void
add_formatted(struct table *table, const char *format, va_list arguments) {
    AUTO_FREE char *text = NULL;
    CHECK(vasprintf(&text, format, arguments) >= 0);
    table_text(table, text);
}

void table_format(struct table *table, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    add_formatted(table, format, arguments);
    va_end(arguments);
}

void table_fact(struct table *table, const char *name, const char *format, ...) {
    table_text(table, name);
    va_list arguments;
    va_start(arguments, format);
    add_formatted(table, format, arguments);
    va_end(arguments);
}

void table_number(struct table *table, int64_t number) {
    if (number < 0) {
        table_text(table, NULL);
    } else {
        table_format(table, "%" PRId64, number);
    }
}

void table_size(struct table *table, int64_t size) {
    table_text(table, size < 0 ? NULL : SIZE_TEXT(size));
}

void table_duration(struct table *table, int64_t duration_ms) {
    table_text(table, duration_ms < 0 ? NULL : DURATION_TEXT(duration_ms));
}

void table_time(struct table *table, int64_t wall_ms) {
    table_text(table, wall_ms < 0 ? NULL : TIME_TEXT(wall_ms));
}

struct column {
    size_t width;
    bool is_right;
};

static void print_row(const char *const *cells, const struct column *columns, size_t count) {
    AUTO(writer) line = {0};
    for (size_t i = 0; i < count; i++) {
        size_t width = terminal_width(cells[i]);
        int padding = (int)(columns[i].width - MIN(width, columns[i].width));
        int before = columns[i].is_right ? padding : 0;
        int after = i + 1 == count ? 0 : padding - before + COLUMN_GAP;
        writer_format(&line, "%*s%s%*s", before, "", cells[i], after, "");
    }
    terminal_print("%.*s", (int)line.size, (const char *)line.data);
}

void table_print(const struct table *table) {
    size_t count = table->headings == NULL ? 2 : 0;
    while (table->headings != NULL && table->headings[count] != NULL) count++;
    CHECK(count > 0 && table->cells.count % count == 0);

    AUTO_FREE struct column *columns = mem_alloc_array(count, sizeof *columns);
    AUTO_FREE const char **headings = mem_alloc_array(count, sizeof *headings);
    for (size_t i = 0; table->headings != NULL && i < count; i++) {
        columns[i].is_right = table->headings[i][0] == '>';
        headings[i] = table->headings[i] + columns[i].is_right;
        columns[i].width = strlen(headings[i]);
    }
    for (size_t i = 0; i < table->cells.count; i++) {
        size_t width = terminal_width(table->cells.items[i]);
        struct column *column = &columns[i % count];
        if (width <= COLUMN_WIDTH_MAX) column->width = MAX(column->width, width);
    }
    if (table->headings != NULL) print_row(headings, columns, count);
    for (size_t i = 0; i < table->cells.count; i += count) {
        print_row(&table->cells.items[i], columns, count);
    }
}

void table_print_or(const struct table *table, const char *note) {
    if (table->cells.count == 0) {
        terminal_note("%s", note);
    } else {
        table_print(table);
    }
}
