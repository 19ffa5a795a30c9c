/* One line on standard error that shows how far long work has come. It appears after half a second,
 * and only on a terminal. Whatever terminal.h prints erases it first.
 *
 *     AUTO(progress) progress = {.label = "Checking", .unit = PROGRESS_BYTES, .total = size};
 *     progress_show(&progress, done);
 */
#pragma once

#include "base/check.h"

enum progress_unit {
    PROGRESS_TIME, /* Nothing can be counted, so it shows how long the work has taken. */
    PROGRESS_BYTES,
    PROGRESS_RECORDS,
};

struct progress {
    const char *label;
    enum progress_unit unit;
    int64_t total; /* 0 if it is not known. */
    int64_t began_us, drawn_us;
};

/* Cheap enough to call for each record. */
void progress_show(struct progress *progress, int64_t done);

/* Erases the line, if there is one. */
void progress_erase(void);
static inline void progress_cleanup(struct progress *progress) {
    progress_erase();
}

/* The monotonic clock. */
int64_t progress_now_us(void);
