/* Aligned columns on standard output. Cells are escaped, so they may hold users' text.
 *
 *     AUTO(table) table = table_of("TOPIC", ">SIZE");
 *     table_text(&table, name);
 *     table_size(&table, size);
 *     table_print(&table);
 */
#pragma once

#include "base/arena.h"
#include "base/array.h"

/* A zeroed table has two columns and no headings, for the facts about one thing. */
struct table {
    const char *const *headings; /* Ends with NULL. One that starts with ">" aligns right. */
    ARRAY(const char *) cells;   /* Row by row. */
    struct arena arena;
};

#define table_of(...) ((struct table){.headings = (const char *const[]){__VA_ARGS__, NULL}})

void table_deinit(struct table *table);
static inline void table_cleanup(struct table *table) {
    table_deinit(table);
}

/* Each adds the next cell. NULL, empty text and negative values show as "-". */
void table_text(struct table *table, const char *text);
void table_bytes(struct table *table, struct bytes text);
PRINTF_LIKE(2) void table_format(struct table *table, const char *format, ...);
void table_number(struct table *table, int64_t number);
void table_size(struct table *table, int64_t size);
void table_duration(struct table *table, int64_t duration_ms);
void table_time(struct table *table, int64_t wall_ms);

/* Adds a row to a table without headings. */
PRINTF_LIKE(3) void table_fact(struct table *table, const char *name, const char *format, ...);

void table_print(const struct table *table);

/* If there are no rows, it says `note` on standard error instead. */
void table_print_or(const struct table *table, const char *note);
