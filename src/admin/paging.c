#include "admin/paging.h"

#include "admin/cursor.h"

#include <ctype.h>
#include <stdlib.h>

enum { LIMIT_DEFAULT = 100, LIMIT_MAX = 10000, CURSOR_KIND = 'L' };

struct paging paging_read(struct admin_call *call) {
    struct paging paging = {.call = call};
    paging.limit = (size_t)input_integer(&call->query, "limit", 1, LIMIT_MAX, LIMIT_DEFAULT);
    paging.skip = (size_t)input_integer(&call->query, "skip", 0, INT32_MAX, 0);
    struct bytes cursor = admin_cursor_read(&call->query);
    if (bytes_is_null(cursor)) return paging;
    if (cursor.size < 1 + sizeof(int64_t) || cursor.data[0] != CURSOR_KIND) {
        admin_cursor_refuse(call);
        return paging;
    }
    struct reader in = reader_of(bytes_from(cursor, 1));
    paging.cursor.rank = reader_i64(&in);
    paging.cursor.name = bytes_from(cursor, 1 + sizeof(int64_t));
    return paging;
}

struct paging paging_read_filtered(struct admin_call *call) {
    struct paging paging = paging_read(call);
    paging.contains = input_text(&call->query, "contains");
    return paging;
}

void paging_cleanup(struct paging *paging) {
    ARRAY_DEINIT(&paging->rows);
}

bool paging_contains(struct bytes whole, struct bytes part) {
    if (part.size == 0 || part.size > whole.size) return part.size == 0;
    AUTO_FREE uint8_t *folded = mem_alloc_raw(whole.size + part.size);
    for (size_t i = 0; i < whole.size; i++) folded[i] = (uint8_t)tolower(whole.data[i]);
    for (size_t i = 0; i < part.size; i++) folded[whole.size + i] = (uint8_t)tolower(part.data[i]);
    return memmem(folded, whole.size, folded + whole.size, part.size) != NULL;
}

void paging_add(struct paging *paging, int64_t rank, struct bytes name, const void *item) {
    if (!paging_contains(name, paging->contains)) return;
    *ARRAY_PUSH(&paging->rows) = (struct paging_row){rank, name, item};
}

static int compare_rows(const void *left, const void *right) {
    const struct paging_row *a = left;
    const struct paging_row *b = right;
    if (a->rank != b->rank) return a->rank < b->rank ? -1 : 1;
    return bytes_compare(a->name, b->name);
}

static json_t *cursor_after(const struct paging_row *row) {
    AUTO(writer) content = {0};
    writer_u8(&content, CURSOR_KIND);
    writer_i64(&content, row->rank);
    writer_bytes(&content, row->name);
    return admin_cursor_json(writer_result(&content));
}

bool paging_reply(struct paging *paging,
                  json_t *(*describe)(struct admin_call *call, const struct paging_row *row)) {
    struct paging_row *rows = paging->rows.items;
    size_t count = paging->rows.count;
    if (count > 1) qsort(rows, count, sizeof *rows, compare_rows);
    size_t start = 0;
    if (!bytes_is_null(paging->cursor.name)) {
        while (start < count && compare_rows(&rows[start], &paging->cursor) <= 0) start++;
    }
    start = MIN(start + paging->skip, count);
    size_t end = MIN(start + paging->limit, count);
    json_t *items = json_array();
    for (size_t i = start; i < end; i++) reply_append(items, describe(paging->call, &rows[i]));
    json_t *next = end < count ? cursor_after(&rows[end - 1]) : json_null();
    return admin_reply(
        paging->call, REPLY_OBJECT({"items", items}, {"total", reply_size(count)}, {"next", next}));
}
