/* Finds a bucket's latest restore point, and takes the bucket over. These block, on a worker. */
#pragma once

#include "history/restore_bucket.h"
#include "history/restore_state.h"

struct found_point {
    struct restore_listing listing;
    struct writer content; /* The next two borrow from it. */
    struct point_record record;
    struct restore_state state;
};

void found_point_cleanup(struct found_point *point);

/* ERR_NOT_FOUND if points are replaced faster than they can be read. */
MUST_USE bool found_point_read(struct found_point *point, const struct restore_bucket *from,
                               struct error *err);

/* Begins a new era, which locks the previous broker out, and then reads the point again. */
MUST_USE bool found_point_claim(struct found_point *point, const struct restore_bucket *bucket,
                                struct claim *out, struct error *err);

/* With ids and epochs above all that an earlier era can have used. */
MUST_USE bool found_point_choose_facts(const struct found_point *point, struct random *random,
                                       struct store_facts *out, struct error *err);

/* Says what was restored, and how old it is. */
void restore_log_outcome(const struct restore_bucket *from, int64_t point_wall_ms);
