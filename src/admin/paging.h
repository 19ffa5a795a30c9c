/* Answers with one page of a list. A cursor names the last row that was sent, not its place, so
 * rows that come or go between two pages make the caller neither miss nor repeat another.
 *
 *     AUTO(paging) paging = paging_read(call);
 *     if (!admin_check_input(call)) return false;
 *     ARRAY_EACH(topic, &topics) paging_add(&paging, 0, name_of(topic), topic);
 *     return paging_reply(&paging, topic_json); */
#pragma once

#include "admin/call.h"

/* Rows ascend by rank, and then by name. */
struct paging_row {
    int64_t rank;
    struct bytes name;
    const void *item;
};

struct paging {
    struct admin_call *call;
    size_t limit, skip;
    struct paging_row cursor; /* Its name is null for the first page. */
    struct bytes contains;
    ARRAY(struct paging_row) rows;
};

/* Both read `limit`, `cursor` and `skip` from the query, and the second `contains` too. */
struct paging paging_read(struct admin_call *call);
struct paging paging_read_filtered(struct admin_call *call);
void paging_cleanup(struct paging *paging);

/* Whether `part` is in `whole`, in any case of ASCII letters. It takes linear time. */
bool paging_contains(struct bytes whole, struct bytes part);

/* Borrows `name` and `item`. Does nothing if the name does not pass the filter. */
void paging_add(struct paging *paging, int64_t rank, struct bytes name, const void *item);

/* `describe` is called only for the rows of the page. */
bool paging_reply(struct paging *paging,
                  json_t *(*describe)(struct admin_call *call, const struct paging_row *row));
