#include "log/version.h"

#include "log/extent_list.h"

enum { EPOCH_ENCODED_BYTES = 12 };

struct version {
    struct refcount refs;
    uint64_t number;
    struct compaction_mark mark;
    struct extent_list extents;
    ARRAY(struct epoch_start) epochs;
};

void extents_deinit(struct extents *extents) {
    ARRAY_EACH(extent, extents) extent_deinit(extent);
    ARRAY_DEINIT(extents);
}

void edit_deinit(struct edit *edit) {
    extents_deinit(&edit->inputs);
    extents_deinit(&edit->outputs);
}

static bool extent_follows(const struct extent *extent, int64_t end) {
    return extent_size_bytes(extent) > 0 && end <= extent->offsets.start &&
           extent->offsets.start < extent->offsets.end;
}

static bool extents_ascend(const struct extents *extents) {
    int64_t end = 0;
    ARRAY_EACH(extent, extents) {
        if (!extent_follows(extent, end)) return false;
        end = extent->offsets.end;
    }
    return true;
}

static struct version *version_alloc(uint64_t number) {
    struct version *version = MEM_NEW(struct version);
    refcount_init(&version->refs);
    version->number = number;
    return version;
}

/* A successor with the same epochs, and the extents in [start, end). */
static struct version *version_next(const struct version *base, size_t start, size_t end) {
    struct version *version = version_alloc(base->number + 1);
    version->mark = base->mark;
    ARRAY_EACH(epoch, &base->epochs) *ARRAY_PUSH(&version->epochs) = *epoch;
    extent_list_add_from(&version->extents, &base->extents, start, end);
    return version;
}

struct version *version_new(int32_t epoch) {
    struct version *version = version_alloc(1);
    version->mark.due_wall_ms = INT64_MAX;
    *ARRAY_PUSH(&version->epochs) = (struct epoch_start){.epoch = epoch};
    return version;
}

struct version *version_ref(struct version *version) {
    refcount_add(&version->refs);
    return version;
}

void version_unref(struct version *version) {
    if (version == NULL || !refcount_drop(&version->refs)) return;
    extent_list_deinit(&version->extents);
    ARRAY_DEINIT(&version->epochs);
    mem_free(version);
}

uint64_t version_number(const struct version *version) {
    return version->number;
}

uint64_t version_size_bytes(const struct version *version) {
    return version->extents.size_bytes;
}

struct compaction_mark version_compaction(const struct version *version) {
    return version->mark;
}

size_t version_extent_count(const struct version *version) {
    return version->extents.count;
}

const struct extent *version_extent(const struct version *version, size_t index) {
    return extent_list_at(&version->extents, index);
}

size_t version_find(const struct version *version, int64_t offset) {
    size_t low = 0;
    for (size_t high = version->extents.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (version_extent(version, middle)->offsets.end > offset) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    return low;
}

size_t version_epoch_count(const struct version *version) {
    return version->epochs.count;
}

struct epoch_start version_epoch(const struct version *version, size_t index) {
    CHECK(index < version->epochs.count);
    return version->epochs.items[index];
}

struct version *version_add_extent(const struct version *base, const struct extent *extent) {
    size_t count = base->extents.count;
    CHECK(extent_follows(extent, count == 0 ? 0 : version_extent(base, count - 1)->offsets.end));
    struct version *version = version_next(base, 0, base->extents.count);
    extent_list_add(&version->extents, extent_copy(extent));
    return version;
}

struct version *version_add_epoch(const struct version *base, struct epoch_start start) {
    struct epoch_start last = version_epoch(base, base->epochs.count - 1);
    CHECK(start.epoch > last.epoch && start.offset >= last.offset);
    struct version *version = version_next(base, 0, base->extents.count);
    if (start.offset == last.offset) version->epochs.count--; /* It holds nothing. */
    *ARRAY_PUSH(&version->epochs) = start;
    return version;
}

struct version *version_trim(const struct version *base, int64_t offset) {
    struct version *version = version_next(base, version_find(base, offset), base->extents.count);
    while (version->epochs.count > 1 && version_epoch(version, 1).offset <= offset) {
        ARRAY_REMOVE(&version->epochs, 0, 1);
    }
    return version;
}

static bool is_in_order(const struct version *version) {
    int64_t end = 0;
    for (size_t i = 0; i < version->extents.count; i++) {
        const struct extent *extent = version_extent(version, i);
        if (!extent_follows(extent, end)) return false;
        end = extent->offsets.end;
    }
    return true;
}

struct version *version_splice(const struct version *base, size_t first, size_t end,
                               const struct extents *outputs) {
    struct version *version = version_next(base, 0, first);
    ARRAY_EACH(output, outputs) extent_list_add(&version->extents, extent_copy(output));
    extent_list_add_from(&version->extents, &base->extents, end, base->extents.count);
    CHECK_SLOW(is_in_order(version));
    return version;
}

struct version *version_replace_head(const struct version *base, int64_t offset,
                                     const struct version *head) {
    struct version *version = version_next(base, 0, 0);
    extent_list_add_from(&version->extents, &head->extents, 0, head->extents.count);
    extent_list_add_from(&version->extents, &base->extents, version_find(base, offset),
                         base->extents.count);
    CHECK_SLOW(is_in_order(version));
    version->mark = head->mark;
    version->mark.cut_count = base->mark.cut_count + 1;
    return version;
}

struct version *version_end_at(const struct version *base, int64_t offset) {
    struct version *version = version_next(base, 0, base->extents.count);
    version->mark.offset = MIN(version->mark.offset, offset);
    struct epoch_start *epochs = version->epochs.items;
    CHECK(epochs != NULL);
    while (version->epochs.count > 1 && epochs[version->epochs.count - 1].offset > offset) {
        version->epochs.count--;
    }
    epochs[0].offset = MIN(epochs[0].offset, offset);
    return version;
}

static bool holds_inputs(const struct version *base, size_t first, const struct extents *inputs) {
    if (inputs->count > base->extents.count - first) return false;
    for (size_t i = 0; i < inputs->count; i++) {
        const struct extent *held = version_extent(base, first + i);
        const struct extent *input = &inputs->items[i];
        if (held->blob != input->blob || held->start_pos != input->start_pos) return false;
        if (held->end_pos != input->end_pos) return false;
    }
    return true;
}

static struct offset_range offsets_of(const struct extents *extents) {
    return (struct offset_range){extents->items[0].offsets.start,
                                 extents->items[extents->count - 1].offsets.end};
}

static bool replace_extents(const struct version *base, const struct edit *edit,
                            struct version **out, struct error *err) {
    if (edit->inputs.count == 0) return error_set(err, ERR_INVALID, "the edit has no inputs");
    size_t first = version_find(base, edit->inputs.items[0].offsets.start);
    if (!holds_inputs(base, first, &edit->inputs)) {
        return error_set(err, ERR_CONFLICT, "the edit's inputs are not in version %" PRIu64,
                         base->number);
    }
    size_t after = first + edit->inputs.count;
    if (edit->outputs.count > 0) {
        struct offset_range made = offsets_of(&edit->outputs);
        if (!extents_ascend(&edit->outputs) ||
            made.start < version_extent(base, first)->offsets.start ||
            made.end > version_extent(base, after - 1)->offsets.end) {
            return error_set(err, ERR_INVALID, "the edit's outputs do not fit its inputs");
        }
    }
    *out = version_splice(base, first, after, &edit->outputs);
    return true;
}

bool version_apply(const struct version *base, const struct edit *edit, struct version **out,
                   struct error *err) {
    if (!edit->is_compaction) {
        if (!replace_extents(base, edit, out, err)) return false;
        (*out)->mark.cut_count++;
        return true;
    }
    if (edit->mark.cut_count != base->mark.cut_count) {
        return error_set(err, ERR_CONFLICT, "the log was cut after the compaction was planned");
    }
    if (edit->inputs.count == 0 && edit->outputs.count == 0) {
        *out = version_next(base, 0, base->extents.count);
    } else if (!replace_extents(base, edit, out, err)) {
        return false;
    }
    if (edit->mark.offset >= base->mark.offset) (*out)->mark = edit->mark;
    return true;
}

static void encode_mark(const struct compaction_mark *mark, struct writer *out) {
    writer_i64(out, mark->offset);
    writer_i64(out, mark->due_wall_ms);
    writer_u64(out, mark->cut_count);
}

static struct compaction_mark decode_mark(struct reader *in) {
    struct compaction_mark mark;
    mark.offset = reader_i64(in);
    mark.due_wall_ms = reader_i64(in);
    mark.cut_count = reader_u64(in);
    return mark;
}

static void encode_extents(const struct extents *extents, struct writer *out) {
    writer_u32(out, (uint32_t)extents->count);
    ARRAY_EACH(extent, extents) extent_encode(extent, out);
}

static struct extents decode_extents(struct reader *in, struct blob_resolver *blobs) {
    struct extents extents = {0};
    for (size_t left = reader_count(in, EXTENT_ENCODED_BYTES_MIN); left > 0; left--) {
        *ARRAY_PUSH(&extents) = extent_decode(in, blobs);
    }
    if (!extents_ascend(&extents)) reader_fail(in, "extents are out of order");
    return extents;
}

void version_encode(const struct version *version, struct writer *out) {
    writer_u64(out, version->number);
    encode_mark(&version->mark, out);
    writer_u32(out, (uint32_t)version->extents.count);
    for (size_t i = 0; i < version->extents.count; i++) {
        extent_encode(version_extent(version, i), out);
    }
    writer_u32(out, (uint32_t)version->epochs.count);
    ARRAY_EACH(start, &version->epochs) {
        writer_i32(out, start->epoch);
        writer_i64(out, start->offset);
    }
}

struct version *version_decode(struct reader *in, struct blob_resolver *blobs) {
    struct version *version = version_alloc(reader_u64(in));
    version->mark = decode_mark(in);
    int64_t end = 0;
    for (size_t left = reader_count(in, EXTENT_ENCODED_BYTES_MIN); left > 0; left--) {
        struct extent extent = extent_decode(in, blobs);
        if (!extent_follows(&extent, end)) reader_fail(in, "extents are out of order");
        end = extent.offsets.end;
        extent_list_add(&version->extents, extent);
    }
    struct epoch_start last = {-1, -1};
    for (size_t left = reader_count(in, EPOCH_ENCODED_BYTES); left > 0; left--) {
        struct epoch_start start;
        start.epoch = reader_i32(in);
        start.offset = reader_i64(in);
        if (start.epoch <= last.epoch || start.offset <= last.offset) {
            reader_fail(in, "epochs are out of order");
        }
        *ARRAY_PUSH(&version->epochs) = last = start;
    }
    if (version->epochs.count == 0) reader_fail(in, "there is no epoch");
    return version;
}

void edit_encode(const struct edit *edit, struct writer *out) {
    encode_extents(&edit->inputs, out);
    encode_extents(&edit->outputs, out);
    writer_u8(out, edit->is_compaction);
    if (edit->is_compaction) encode_mark(&edit->mark, out);
}

struct edit edit_decode(struct reader *in, struct blob_resolver *blobs) {
    struct edit edit = {0};
    edit.inputs = decode_extents(in, blobs);
    edit.outputs = decode_extents(in, blobs);
    edit.is_compaction = reader_u8(in) != 0;
    if (edit.is_compaction) edit.mark = decode_mark(in);
    return edit;
}
