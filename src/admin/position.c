#include "admin/position.h"

#include "blob/log_search.h"

struct position position_read(struct input *in, const char *end_name, struct position fallback) {
    int end = input_choice(in, end_name, (const char *[]){"start", "end", NULL}, -1);
    int64_t offset = input_integer(in, "offset", 0, INT64_MAX, -1);
    int64_t timestamp = input_integer(in, "timestamp_ms", 0, INT64_MAX, -1);
    if (offset >= 0) return (struct position){POSITION_OFFSET, offset};
    if (timestamp >= 0) return (struct position){POSITION_TIME, timestamp};
    if (end >= 0) return (struct position){end == 0 ? POSITION_START : POSITION_END};
    return fallback;
}

bool position_find(struct admin_call *call, struct position position, const struct view *view,
                   struct offset_range held, int64_t *out) {
    switch (position.kind) {
    case POSITION_START: *out = held.start; return true;
    case POSITION_END: *out = held.end; return true;
    case POSITION_OFFSET: *out = position.number; return true;
    case POSITION_TIME: break;
    }
    struct found_record found;
    struct error err;
    if (!admin_check_running(call)) return false;
    if (!log_search_time(view, held, position.number, READ_BLOCKING, &found, &err)) {
        return admin_fail_with(call, NULL, &err);
    }
    *out = found.offset < 0 ? held.end : found.offset;
    return true;
}
