#include "base/reader.h"

bool reader_check(const struct reader *in, struct error *err) {
    if (reader_ok(in)) return true;
    return error_set(err, ERR_INVALID, "%s at byte %zu of %zu", in->failure, in->failure_pos,
                     in->size);
}

size_t reader_count(struct reader *in, size_t item_bytes) {
    size_t count = reader_u32(in);
    if (count <= reader_left(in) / item_bytes) return count;
    reader_fail(in, "a count is larger than the data");
    return 0;
}
