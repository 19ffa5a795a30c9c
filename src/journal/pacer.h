/* Decides how long a commit waits for more writes to join it.
 *
 * A sync costs as much processor time as several small requests, so it pays to let independent ones
 * gather. It does not pay when the writers are all waiting for their answers. The two are told
 * apart by when writes stop arriving: the next wait ends a little after the last one did. So it
 * grows while they keep coming, and shrinks to fit when they fall silent. */
#pragma once

#include "base/check.h"

enum { PACER_WAIT_US_MAX = 2000 };

/* The writes of one commit. */
struct arrivals {
    size_t count; /* Those that came together count as one. */
    size_t size_bytes;
    int64_t last_us;
};

/* Zeroed waits for nothing. */
struct pacer {
    int64_t start_us; /* Of the last commit. */
    int64_t period_us;
};

/* A commit of `arrivals` starts now. Returns the earliest time for the next. */
int64_t pacer_note_commit(struct pacer *pacer, struct arrivals arrivals, int64_t now_us);
