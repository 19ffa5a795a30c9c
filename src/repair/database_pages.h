/* Reads the rows of a SQLite database straight from its pages, for one that SQLite refuses. It
 * needs no schema and no tree, so damage costs only the rows that it touches. Any bytes will do.
 * The rows of all tables come mixed, and unchecked: ours carry a CRC that tells which they are. */
#pragma once

#include "base/arena.h"
#include "base/array.h"

enum { PAGE_ROW_COLUMN_COUNT_MAX = 4 };

struct page_row {
    size_t column_count;
    struct {
        struct bytes bytes; /* Of a text or a blob, and else null. */
        int64_t number;
    } columns[PAGE_ROW_COLUMN_COUNT_MAX];
};

struct page_rows {
    ARRAY_FIELDS(struct page_row);
    struct arena arena;
};

/* `wal` is the content of the -wal file. The rows may borrow from both. */
struct page_rows database_pages_read(struct bytes database, struct bytes wal);
void page_rows_cleanup(struct page_rows *rows);

/* SQLite ends its log at the first bad frame, without a word. True, with that frame's position, if
 * a later commit shows that it had been synced. */
bool database_wal_is_damaged(struct bytes wal, uint64_t *pos);
