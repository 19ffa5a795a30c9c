#include "wire/batch_search.h"

#include "wire/record.h"

static bool check_stored(const struct record_cursor *cursor, const struct batch_header *header,
                         struct error *err) {
    if (record_cursor_check(cursor, err)) return true;
    err->code = ERR_DAMAGED;
    return error_wrap(err, "batch at offset %" PRId64, header->base_offset);
}

static struct batch_match match_of(const struct record *record) {
    return (struct batch_match){
        .is_found = true, .offset = record->offset, .timestamp = record->timestamp};
}

bool batch_search_time(struct bytes batch, const struct batch_header *header, int64_t timestamp,
                       int64_t start_offset, struct batch_match *out, struct error *err) {
    *out = (struct batch_match){0};
    if (header->max_timestamp < timestamp) return true;
    AUTO(record_cursor) cursor = {0};
    record_cursor_init(&cursor, batch, header, INFLATE_UNLIMITED);
    for (struct record record; !out->is_found && record_cursor_skim(&cursor, &record);) {
        if (record.offset >= start_offset && record.timestamp >= timestamp)
            *out = match_of(&record);
    }
    return check_stored(&cursor, header, err);
}

bool batch_search_max_time(struct bytes batch, const struct batch_header *header,
                           int64_t start_offset, struct batch_match *out, struct error *err) {
    *out = (struct batch_match){0};
    AUTO(record_cursor) cursor = {0};
    record_cursor_init(&cursor, batch, header, INFLATE_UNLIMITED);
    for (struct record record; record_cursor_skim(&cursor, &record);) {
        if (record.offset < start_offset) continue;
        if (!out->is_found || record.timestamp > out->timestamp) *out = match_of(&record);
    }
    return check_stored(&cursor, header, err);
}
