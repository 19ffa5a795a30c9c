/* Finds the latest committed record of a key in one view: below its last stable offset, and in no
 * aborted transaction. It goes through the extents from the newest back, and searches each one's
 * key index. What no index covers is indexed first, or else scanned. Blocks. */
#pragma once

#include "clean/pace.h"
#include "log/view.h"
#include "wire/record.h"

struct key_search {
    struct bytes key;
    struct pace pace;
    struct arena *arena; /* For the record. */

    /* The budget for building indexes. With 0, a search that would build one, read the bucket or
     * scan much fails with ERR_WOULD_BLOCK. */
    int64_t memory_bytes;
    uint64_t luck; /* Random. Decides whether the index of a growing blob is brought up to date. */
};

struct key_match {
    bool is_found;
    struct record record;
    uint32_t wall_s; /* When it was appended. */
};

MUST_USE bool key_search_run(struct key_search *search, const struct view *view,
                             struct key_match *out, struct error *err);
