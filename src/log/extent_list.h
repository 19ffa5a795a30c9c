/* The extents of a version. They lie in pages that versions share, so a change to a long log
 * copies a few pages and not every extent. One thread builds a list; then any may read it.
 *
 * X1: A page never changes once two lists hold it.
 * X2: A list holds only whole pages, so it pins no blob that it does not list.
 * X3: Neighbours that fit in one page are joined by the next list that is made from them. */
#pragma once

#include "base/array.h"
#include "log/extent.h"

struct listed_page {
    struct extent_page *page;
    size_t first_index;
};

struct extent_list {
    ARRAY(struct listed_page) pages;
    size_t count;
    uint64_t size_bytes;
    bool owns_last_page;
};

void extent_list_deinit(struct extent_list *list);

/* Takes the extent's references. */
void extent_list_add(struct extent_list *list, struct extent extent);

/* Adds those of `source` in [start, end). `source` must not be added to afterwards. */
void extent_list_add_from(struct extent_list *list, const struct extent_list *source, size_t start,
                          size_t end);

const struct extent *extent_list_at(const struct extent_list *list, size_t index);
