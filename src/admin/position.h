/* A place in a log, as callers name it: one of its ends, an offset or a record's timestamp. */
#pragma once

#include "admin/call.h"
#include "log/view.h"

struct position {
    enum { POSITION_START, POSITION_END, POSITION_OFFSET, POSITION_TIME } kind;
    int64_t number;
};

/* Reads `offset`, `timestamp_ms`, and the field `end_name`, which is "start" or "end". The caller
 * sees to it that at most one is present. */
struct position position_read(struct input *in, const char *end_name, struct position fallback);

/* An offset is given as it is, even outside `held`. A time after all records gives the end. */
MUST_USE bool position_find(struct admin_call *call, struct position position,
                            const struct view *view, struct offset_range held, int64_t *out);
