/* Numbers, sizes, durations and times, as people type and read them. Parsing fails with
 * ERR_INVALID, and says which forms are allowed. */
#pragma once

#include "base/error.h"

MUST_USE bool number_parse(const char *text, int64_t *out, struct error *err);

/* 512, 10KB, 1.5GiB or "10 mib". KB, MB, GB and TB are powers of 1,000. KiB, MiB, GiB and TiB, and
 * K, M, G and T alone, are powers of 1,024. */
MUST_USE bool size_parse(const char *text, int64_t *out, struct error *err);

/* 500ms, 30s, 15m, 1.5h, 7d, 2w, 1h30m or "2 days". Only 0 needs no unit. */
MUST_USE bool duration_parse(const char *text, int64_t *out_ms, struct error *err);

/* RFC 3339, the same with a space, a date alone, epoch milliseconds, "now", or -DURATION before
 * `wall_ms`. A time without a zone is local. */
MUST_USE bool time_parse(const char *text, int64_t wall_ms, int64_t *out_ms, struct error *err);

struct quantity_text {
    char text[40];
};

const char *count_format(int64_t count, struct quantity_text *out);          /* 1,234,567 */
const char *size_format(int64_t size, struct quantity_text *out);            /* 1.5 GiB */
const char *duration_format(int64_t duration_ms, struct quantity_text *out); /* 1h30m */
const char *time_format(int64_t wall_ms, struct quantity_text *out); /* 2030-01-31T14:05:00Z */

/* As in `terminal_print("%s", SIZE_TEXT(size))`. The text lives to the end of the block. */
#define COUNT_TEXT(count) count_format(count, &(struct quantity_text){{0}})
#define SIZE_TEXT(size) size_format(size, &(struct quantity_text){{0}})
#define DURATION_TEXT(duration_ms) duration_format(duration_ms, &(struct quantity_text){{0}})
#define TIME_TEXT(wall_ms) time_format(wall_ms, &(struct quantity_text){{0}})

/* The ending of a regular noun: `"%s record%s", COUNT_TEXT(count), plural(count)`. */
static inline const char *plural(int64_t count) {
    return count == 1 ? "" : "s";
}
