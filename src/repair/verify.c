/* Checks each copy of each blob against the extents that refer to it. */
#include "blob/blob.h"
#include "blob/layout.h"
#include "repair/blob_copy.h"
#include "repair/internal.h"

#include <stdlib.h>

enum {
    MAGIC_POS = 16, /* In a batch. */
    SEARCH_BYTES = 4096,
    FAULT_COUNT_MAX = 10, /* Of one copy, that are listed. */
};

struct check {
    struct blob_copy copy;
    size_t fault_count;
    const struct blob_use *use; /* That is being walked. */
    int64_t max_timestamp;
    int32_t common_epoch; /* The highest that all of the blob's logs know. */
};

static void check_cleanup(struct check *check) {
    blob_copy_cleanup(&check->copy);
}

/* An object's own flaw is the cause of whatever else is wrong with it. */
static void add_fault(struct check *check, enum spool_kind kind, uint64_t pos, const char *cause) {
    struct blob_copy *copy = &check->copy;
    if (++check->fault_count > FAULT_COUNT_MAX || copy->flaw.code != ERR_NONE) return;
    const char *part = image_spool_suffix(kind);
    if (copy->place == IN_BUCKET) {
        image_add_damage(copy->image, image_object_url(copy->image, &copy->blob->object), -1,
                         "at pos %" PRIu64 " of its %s: %s", pos, part + 1, cause);
    } else {
        image_add_damage(copy->image, image_blob_name(copy->image, copy->blob, part),
                         copy->blob->has_file[kind] ? (int64_t)pos : -1, "%s",
                         copy->blob->has_file[kind] ? cause : "it is missing");
        if (!copy->blob->has_file[kind]) check->fault_count += FAULT_COUNT_MAX;
    }
}

static bool has_offsets_within(const struct batch_header *header, int64_t start, int64_t end) {
    return header->base_offset >= start && header->base_offset < end &&
           header->last_offset_delta < end - header->base_offset;
}

static int32_t find_common_epoch(const struct image_blob *blob) {
    int32_t lowest = INT32_MAX;
    ARRAY_EACH(use, &blob->uses) lowest = MIN(lowest, log_state_epoch(&use->log->state));
    return lowest;
}

/* To every log that holds the batch. A snapshot may know fewer epochs than its topic, so above the
 * common epoch it matters which logs those are. */
static bool is_epoch_known(const struct check *check, uint64_t pos, int32_t epoch) {
    if (epoch <= check->common_epoch) return epoch >= 0;
    ARRAY_EACH(use, &check->copy.blob->uses) {
        bool holds_it = use->extent.start_pos <= pos && pos < use->extent.end_pos;
        if (holds_it && epoch > log_state_epoch(&use->log->state)) return false;
    }
    return true;
}

/* What the broker would refuse the batch for, or NULL. */
static const char *judge(struct check *check, struct blob_place place, bool may_skip,
                         struct batch_header *header) {
    const struct extent *extent = &check->use->extent;
    if (!blob_copy_read_header(&check->copy, place.pos, extent->end_pos, header)) {
        header->size = 0;
        return check->copy.sizes[SPOOL_DATA] < extent->end_pos ? "it ends early, or a header is bad"
                                                               : "a batch has a bad header";
    }
    bool is_last = place.pos + header->size == extent->end_pos;
    if (!has_offsets_within(header, place.offset, extent->offsets.end) ||
        (!may_skip && header->base_offset != place.offset) ||
        is_last != (batch_end_offset(header) == extent->offsets.end)) {
        return "a batch has the wrong offsets";
    }
    if (!is_epoch_known(check, place.pos, header->leader_epoch)) {
        return "a batch has an unknown epoch";
    }
    return blob_copy_crc_matches(&check->copy, place.pos, header) ? NULL : "a batch has a bad CRC";
}

/* No CRC covers a batch's offset, and a record's value may look like a batch. So one that is found
 * past damage counts only if what follows agrees with it. */
static bool is_confirmed(struct check *check, struct blob_place place) {
    const struct extent *extent = &check->use->extent;
    struct batch_header header;
    if (judge(check, place, true, &header) != NULL) return false;
    uint64_t next_pos = place.pos + header.size;
    if (next_pos + sizeof(int64_t) > MIN(extent->end_pos, check->copy.sizes[SPOOL_DATA])) {
        return true;
    }
    uint8_t field[sizeof(int64_t)];
    blob_copy_read(&check->copy, SPOOL_DATA, next_pos, field, sizeof field);
    struct reader in = reader_of(bytes_at(field, sizeof field));
    int64_t next_offset = reader_i64(&in);
    int64_t end = batch_end_offset(&header);
    return next_offset == end ||
           (extent->has_holes && next_offset > end && next_offset < extent->offsets.end);
}

/* The position of the next sound batch after the bad one at `place`, or the extent's end. */
static uint64_t find_next(struct check *check, struct blob_place place, size_t claimed_bytes) {
    const struct extent *extent = &check->use->extent;
    place.offset++;
    if (claimed_bytes > 0) {
        struct blob_place next = {place.pos + claimed_bytes, place.offset};
        struct batch_header bad;
        struct batch_header header;
        bool adjoins = blob_copy_read_header(&check->copy, place.pos, extent->end_pos, &bad) &&
                       judge(check, next, true, &header) == NULL &&
                       header.base_offset - bad.last_offset_delta == place.offset;
        if (adjoins) return next.pos;
    }
    uint64_t end_pos = MIN(extent->end_pos, check->copy.sizes[SPOOL_DATA]);
    for (uint64_t pos = place.pos + BATCH_HEADER_BYTES; pos < end_pos; pos += SEARCH_BYTES) {
        uint8_t magics[SEARCH_BYTES];
        blob_copy_read(&check->copy, SPOOL_DATA, pos + MAGIC_POS, magics, sizeof magics);
        for (size_t i = 0; i < sizeof magics; i++) {
            place.pos = pos + i;
            if (magics[i] == BATCH_MAGIC && is_confirmed(check, place)) return place.pos;
        }
    }
    return extent->end_pos;
}

/* Between holes, two batches that overlap do not show which of them has the wrong offset. */
static size_t overlapping_bytes(struct check *check, struct blob_place place,
                                const struct batch_header *header) {
    const struct extent *extent = &check->use->extent;
    struct batch_header next;
    if (!extent->has_holes || header->base_offset == place.offset ||
        !blob_copy_read_header(&check->copy, place.pos + header->size, extent->end_pos, &next)) {
        return 0;
    }
    bool overlaps = next.base_offset > place.offset && next.base_offset < batch_end_offset(header);
    return overlaps ? header->size : 0;
}

static void add_to_runs(struct check *check, uint64_t pos, const struct batch_header *header) {
    struct image_blob *blob = check->copy.blob;
    struct batch_run *run = blob->runs.count == 0 ? NULL : &blob->runs.items[blob->runs.count - 1];
    if (run == NULL || run->place != check->copy.place || run->end_pos != pos) {
        run = ARRAY_PUSH(&blob->runs);
        *run = (struct batch_run){check->copy.place, pos, .offsets.start = header->base_offset};
    }
    run->end_pos = pos + header->size;
    run->offsets.end = batch_end_offset(header);
    if (header->record_count > 0) {
        check->max_timestamp = MAX(check->max_timestamp, header->max_timestamp);
    }
}

static void count_progress(struct image *image, uint64_t size) {
    image->checked_bytes += size;
    if (image->options.on_progress == NULL) return;
    image->options.on_progress(image->options.context, image->checked_bytes, image->total_bytes);
}

static void walk_extent(struct check *check) {
    const struct extent *extent = &check->use->extent;
    struct blob_place place = {extent->start_pos, extent->offsets.start};
    for (bool may_skip = extent->has_holes; place.pos < extent->end_pos;) {
        uint64_t pos = place.pos;
        struct batch_header header;
        const char *cause = judge(check, place, may_skip, &header);
        size_t doubtful_bytes = cause == NULL ? overlapping_bytes(check, place, &header) : 0;
        if (doubtful_bytes > 0) {
            add_fault(check, SPOOL_DATA, pos, "two batches have the same offsets");
            place.pos =
                find_next(check, (struct blob_place){pos + doubtful_bytes, place.offset}, 0);
        } else if (cause != NULL) {
            add_fault(check, SPOOL_DATA, pos, cause);
            place.pos = find_next(check, place, header.size);
        } else {
            add_to_runs(check, pos, &header);
            place = (struct blob_place){pos + header.size, batch_end_offset(&header)};
        }
        may_skip = extent->has_holes || cause != NULL;
        count_progress(check->copy.image, place.pos - pos);
    }
}

/* Snapshots and forks mostly hold parts of what another log holds, and those are read once. */
static const struct blob_use *next_widest(const struct image_blob *blob,
                                          const struct blob_use *last) {
    size_t index = last == NULL ? 0 : (size_t)(last - blob->uses.items) + 1;
    for (; index < blob->uses.count; index++) {
        const struct blob_use *use = &blob->uses.items[index];
        if (last == NULL || use->extent.end_pos > last->extent.end_pos) return use;
    }
    return NULL;
}

/* False if the header is sound but for its id. */
static bool check_header(struct check *check, enum spool_kind kind) {
    uint8_t found[SPOOL_HEADER_BYTES];
    uint8_t expected[SPOOL_HEADER_BYTES];
    blob_copy_read(&check->copy, kind, 0, found, sizeof found);
    blob_header_encode(check->copy.blob->handle.id, kind, expected);
    if (memcmp(found, expected, sizeof found) == 0) return true;
    add_fault(check, kind, 0,
              check->copy.sizes[kind] < sizeof found
                  ? "it ends early"
                  : "the header has the wrong magic, version or id");
    return memcmp(found, expected, sizeof found - sizeof(uint64_t)) != 0;
}

static void check_index(struct check *check) {
    uint32_t count = 0;
    ARRAY_EACH(use, &check->copy.blob->uses) count = MAX(count, use->extent.index_count);
    if (count == 0) return;
    check_header(check, SPOOL_INDEX);
    struct index_entry last = {.offset = -1};
    for (uint32_t number = 0; number < count; number++) {
        struct index_entry entry;
        uint64_t pos = index_entry_pos(number);
        if (pos + INDEX_ENTRY_BYTES > check->copy.sizes[SPOOL_INDEX]) {
            add_fault(check, SPOOL_INDEX, check->copy.sizes[SPOOL_INDEX], "it ends early");
            return;
        }
        if (!blob_copy_read_entry(&check->copy, number, &entry)) {
            add_fault(check, SPOOL_INDEX, pos, "an entry has a bad CRC");
        } else if (entry.pos <= last.pos || entry.offset <= last.offset) {
            add_fault(check, SPOOL_INDEX, pos, "an entry is out of order");
        } else {
            last = entry;
        }
    }
}

/* False if the file seems to be another blob's: its header says so, and its batches differ. */
static bool check_data(struct check *check) {
    const struct image_blob *blob = check->copy.blob;
    bool has_own_id = blob->is_foreign || check_header(check, SPOOL_DATA);
    size_t fault_count = check->fault_count;
    bool is_alike = true;
    check->common_epoch = find_common_epoch(blob);
    for (check->use = next_widest(blob, NULL); check->use != NULL;
         check->use = next_widest(blob, check->use)) {
        check->max_timestamp = -1;
        walk_extent(check);
        is_alike &= check->max_timestamp == check->use->extent.max_timestamp;
    }
    return has_own_id || check->copy.place == IN_BUCKET ||
           (is_alike && check->fault_count == fault_count);
}

static bool check_copy(struct image *image, struct image_blob *blob, enum blob_place_kind place,
                       struct error *err) {
    AUTO(check) check = {.copy = blob_copy_open(image, blob, place)};
    if (!check_data(&check)) {
        blob->is_foreign = true;
        blob->runs.count = 0;
        AUTO(check) tails = {blob_copy_open(image, blob, place), FAULT_COUNT_MAX};
        check_data(&tails);
    }
    check_index(&check);
    blob_copy_read_rest(&check.copy);
    if (!blob_copy_check(&check.copy, err)) return false;
    if (check.copy.flaw.code != ERR_NONE) {
        check.fault_count++;
        image_add_damage(image, image_object_url(image, &blob->object),
                         check.copy.flaw_pos == 0 ? -1 : (int64_t)check.copy.flaw_pos, "%s",
                         check.copy.flaw.text);
    }
    blob->states[place] = check.fault_count > 0 ? BLOB_DAMAGED : BLOB_SOUND;
    return true;
}

static int compare_runs(const void *left, const void *right) {
    const struct batch_run *a = left;
    const struct batch_run *b = right;
    if (a->start_pos != b->start_pos) return a->start_pos < b->start_pos ? -1 : 1;
    return (int)a->place - (int)b->place;
}

static bool is_checkable(const struct image *image, const struct image_blob *blob,
                         enum blob_place_kind place) {
    return blob_is_at(blob, place) &&
           (place == ON_DISK || image->options.bucket != NULL || image->options.is_bucket_lost);
}

bool image_verify_blob(struct image *image, struct image_blob *blob, struct error *err) {
    for (enum blob_place_kind place = ON_DISK; place < PLACE_KIND_COUNT; place++) {
        blob->states[place] = blob_is_at(blob, place) ? BLOB_UNCHECKED : BLOB_ABSENT;
        if (is_checkable(image, blob, place) && !check_copy(image, blob, place, err)) return false;
    }
    if (blob->has_keys && !image_check_keys(image, blob, err)) return false;
    if (blob->runs.count > 1) {
        qsort(blob->runs.items, blob->runs.count, sizeof *blob->runs.items, compare_runs);
    }
    image->checked_blob_count +=
        blob->states[ON_DISK] != BLOB_ABSENT || blob->states[IN_BUCKET] != BLOB_UNCHECKED;
    image->unchecked_object_count += blob->states[IN_BUCKET] == BLOB_UNCHECKED;
    if (blob->states[ON_DISK] == BLOB_ABSENT && blob->states[IN_BUCKET] == BLOB_UNCHECKED) {
        return true;
    }
    ARRAY_EACH(use, &blob->uses) image_add_losses_of(image, blob, use);
    return true;
}

bool image_verify(struct image *image, struct error *err) {
    MAP_EACH(blob, image->blobs) {
        size_t copy_count =
            is_checkable(image, blob, ON_DISK) + is_checkable(image, blob, IN_BUCKET);
        for (const struct blob_use *use = NULL; (use = next_widest(blob, use)) != NULL;) {
            image->total_bytes += copy_count * extent_size_bytes(&use->extent);
        }
    }
    MAP_EACH(blob, image->blobs) {
        if (blob->uses.count > 0 && !image_verify_blob(image, blob, err)) return false;
    }
    image_settle_losses(image);
    return true;
}
