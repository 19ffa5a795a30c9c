#include "log/lineage.h"

enum { ANCESTOR_ENCODED_BYTES = 16 };

void lineage_deinit(struct lineage *lineage) {
    ARRAY_DEINIT(lineage);
}

struct lineage lineage_copy(const struct lineage *lineage) {
    struct lineage copy = {0};
    ARRAY_EACH(ancestor, lineage) *ARRAY_PUSH(&copy) = *ancestor;
    return copy;
}

static int64_t inherited_end(const struct lineage *lineage, size_t count) {
    return count == 0 ? 0 : lineage->items[count - 1].end_offset;
}

void lineage_descend(struct lineage *lineage, uint64_t id, int64_t end_offset) {
    lineage_shorten(lineage, end_offset);
    if (end_offset > inherited_end(lineage, lineage->count)) {
        *ARRAY_PUSH(lineage) = (struct ancestor){id, end_offset};
    }
}

void lineage_shorten(struct lineage *lineage, int64_t end_offset) {
    while (lineage->count > 0 && inherited_end(lineage, lineage->count - 1) >= end_offset) {
        lineage->count--;
    }
    if (inherited_end(lineage, lineage->count) > end_offset) {
        lineage->items[lineage->count - 1].end_offset = end_offset;
    }
}

static struct ancestor ancestor_at(const struct lineage *lineage, uint64_t id, size_t index) {
    return index < lineage->count ? lineage->items[index] : (struct ancestor){id, INT64_MAX};
}

int64_t lineage_shared_end(const struct lineage *a, uint64_t a_id, const struct lineage *b,
                           uint64_t b_id) {
    int64_t shared_end = 0;
    for (size_t i = 0; shared_end < INT64_MAX; i++) {
        struct ancestor left = ancestor_at(a, a_id, i);
        struct ancestor right = ancestor_at(b, b_id, i);
        if (left.log_id != right.log_id) break;
        shared_end = MIN(left.end_offset, right.end_offset);
        if (left.end_offset != right.end_offset) break;
    }
    return shared_end;
}

void lineage_encode(const struct lineage *lineage, struct writer *out) {
    writer_u32(out, (uint32_t)lineage->count);
    ARRAY_EACH(ancestor, lineage) {
        writer_u64(out, ancestor->log_id);
        writer_i64(out, ancestor->end_offset);
    }
}

struct lineage lineage_decode(struct reader *in) {
    struct lineage lineage = {0};
    for (size_t left = reader_count(in, ANCESTOR_ENCODED_BYTES); left > 0; left--) {
        struct ancestor ancestor;
        ancestor.log_id = reader_u64(in);
        ancestor.end_offset = reader_i64(in);
        if (ancestor.end_offset <= inherited_end(&lineage, lineage.count)) {
            reader_fail(in, "ancestors are out of order");
        }
        *ARRAY_PUSH(&lineage) = ancestor;
    }
    return lineage;
}
