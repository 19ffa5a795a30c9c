#include "wire/batch_filter.h"

#include "wire/batch_builder.h"

/* Records are chosen in one pass and written in another, so that a batch that stays the same is
 * never compressed again, and a horizon is known before the first timestamp delta is written. */
struct selection {
    struct writer kept; /* One bit a record. */
    int32_t kept_count;
    bool wants_horizon;
};

static void selection_cleanup(struct selection *selection) {
    writer_deinit(&selection->kept);
}

static bool is_kept(const struct selection *selection, size_t index) {
    return selection->kept.data[index / 8] & (1U << index % 8);
}

static enum record_choice choose(const struct batch_filter *filter, const struct record *record) {
    if (filter->has_end_offset && record->offset >= filter->end_offset) return RECORD_DROP;
    return filter->choose == NULL ? RECORD_KEEP : filter->choose(filter->context, record);
}

static bool select_records(struct bytes batch, const struct batch_header *header,
                           const struct batch_filter *filter, struct selection *out,
                           struct error *err) {
    if (!batch_crc_matches(batch, header)) return error_set(err, ERR_DAMAGED, "bad CRC");
    AUTO(record_cursor) cursor = {0};
    record_cursor_init(&cursor, batch, header, INFLATE_UNLIMITED);
    uint64_t next_delta = 0;
    struct record record;
    for (size_t index = 0; record_cursor_next(&cursor, &record); index++) {
        uint64_t delta = (uint64_t)record.offset - (uint64_t)header->base_offset;
        if (delta < next_delta || delta > (uint64_t)header->last_offset_delta) {
            return error_set(err, ERR_DAMAGED, "record %zu has an offset out of order", index);
        }
        next_delta = delta + 1;
        if (index % 8 == 0) writer_u8(&out->kept, 0);
        enum record_choice choice = choose(filter, &record);
        if (choice == RECORD_DROP) continue;
        out->kept.data[index / 8] |= (uint8_t)(1U << index % 8);
        out->kept_count++;
        out->wants_horizon |= choice == RECORD_KEEP_UNTIL_HORIZON;
    }
    return record_cursor_check(&cursor, err);
}

static void write_selection(struct bytes batch, const struct batch_header *header,
                            const struct selection *selection,
                            const struct batch_header *new_header, struct writer *out) {
    AUTO(record_cursor) cursor = {0};
    record_cursor_init(&cursor, batch, header, INFLATE_UNLIMITED);
    struct batch_builder builder;
    batch_builder_init(&builder, new_header, out);
    int32_t left = selection->kept_count;
    for (size_t index = 0; left > 0; index++) {
        struct record record;
        CHECK(record_cursor_next(&cursor, &record)); /* The first pass has read it. */
        if (!is_kept(selection, index)) continue;
        batch_builder_add(&builder, &record);
        left--;
    }
    batch_builder_finish(&builder);
}

bool batch_filter(struct bytes batch, const struct batch_header *header,
                  const struct batch_filter *filter, struct writer *out,
                  struct batch_filter_result *result, struct error *err) {
    CHECK(!filter->has_end_offset || filter->end_offset > header->base_offset);
    AUTO(selection) selection = {0};
    if (!select_records(batch, header, filter, &selection, err)) {
        err->code = ERR_DAMAGED;
        return error_wrap(err, "batch at offset %" PRId64, header->base_offset);
    }
    struct batch_header new_header = *header;
    if (filter->has_end_offset && filter->end_offset < batch_end_offset(header)) {
        new_header.last_offset_delta = (int32_t)(filter->end_offset - header->base_offset - 1);
    }
    if (selection.wants_horizon && !(header->attributes & BATCH_DELETE_HORIZON)) {
        new_header.attributes |= BATCH_DELETE_HORIZON;
        new_header.base_timestamp = filter->delete_horizon_ms;
    }
    bool is_dropped = selection.kept_count == 0 && !filter->keeps_empty;
    *result = (struct batch_filter_result){
        .kept_count = selection.kept_count,
        .is_changed = is_dropped || selection.kept_count != header->record_count ||
                      new_header.attributes != header->attributes ||
                      new_header.last_offset_delta != header->last_offset_delta,
    };
    if (!result->is_changed) {
        writer_bytes(out, batch);
    } else if (!is_dropped) {
        write_selection(batch, header, &selection, &new_header, out);
    }
    return true;
}
