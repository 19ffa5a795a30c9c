#include "clean/key_index.h"

#include "base/logger.h"
#include "blob/blob_table.h"
#include "blob/extent_scan.h"
#include "clean/sorter.h"
#include "store/stored_log.h"
#include "wire/record.h"

#include <stdlib.h>
#include <xxhash.h>

const struct envelope key_index_envelope = {"VRVK", 1};

enum {
    WRITE_BACK_COUNT = 8192, /* The disk gets the entries in pieces of this many. */
};

enum { PART_START_POS, PART_END_POS, PART_START_OFFSET, PART_END_OFFSET };
enum { NOTE_OFFSET, NOTE_PRODUCER, NOTE_HORIZON, NOTE_BITS };
enum { NOTE_IS_EMPTY = 1, NOTE_HAS_TOMBSTONE = 2, NOTE_HAS_NULL_KEY = 4 };

struct batch_note key_index_note(const uint64_t *item) {
    uint64_t bits = item[NOTE_BITS];
    return (struct batch_note){
        .offsets = {(int64_t)item[NOTE_OFFSET], (int64_t)(item[NOTE_OFFSET] + (bits >> 32))},
        .producer_id = (int64_t)item[NOTE_PRODUCER],
        .horizon_ms = (int64_t)item[NOTE_HORIZON],
        .attributes = (uint16_t)(bits >> 16),
        .is_empty = (bits & NOTE_IS_EMPTY) != 0,
        .has_tombstone = (bits & NOTE_HAS_TOMBSTONE) != 0,
        .has_null_key = (bits & NOTE_HAS_NULL_KEY) != 0,
    };
}

static bool write_note(struct run_writer *notes, const struct batch_note *note, struct error *err) {
    uint64_t item[RUN_WIDE_WORDS] = {
        [NOTE_OFFSET] = (uint64_t)note->offsets.start,
        [NOTE_PRODUCER] = (uint64_t)note->producer_id,
        [NOTE_HORIZON] = (uint64_t)note->horizon_ms,
        [NOTE_BITS] = (uint64_t)(note->offsets.end - note->offsets.start) << 32 |
                      (uint64_t)note->attributes << 16 | (note->is_empty ? NOTE_IS_EMPTY : 0) |
                      (note->has_tombstone ? NOTE_HAS_TOMBSTONE : 0) |
                      (note->has_null_key ? NOTE_HAS_NULL_KEY : 0),
    };
    return run_writer_add(notes, item, err);
}

/* Tells an index that was made under another seed, without giving the seed away. */
static uint64_t seed_check(const struct pace *pace) {
    return (uint32_t)XXH3_64bits_withSeed(key_index_envelope.magic, 4, store_key_seed(pace->store));
}

static struct run first_run(struct file *file, uint32_t salt) {
    return (struct run){
        .file = file, .pos = KEY_INDEX_HEADER_BYTES, .item_words = RUN_WIDE_WORDS, .salt = salt};
}

static struct run run_after(const struct run *before, uint64_t count) {
    struct run run = *before;
    run.pos = run_end_pos(before);
    run.count = count;
    return run;
}

static bool write_header(const struct key_index *index, uint64_t blob_id, struct pace *pace,
                         struct error *err) {
    uint8_t header[KEY_INDEX_HEADER_BYTES];
    struct writer out = writer_over(header, sizeof header);
    size_t start_pos = envelope_begin(&key_index_envelope, &out);
    writer_u64(&out, blob_id);
    writer_u64(&out, seed_check(pace));
    writer_u32(&out, index->parts.salt);
    writer_u64(&out, index->parts.count);
    writer_u64(&out, index->notes.count);
    writer_u64(&out, index->entries.count);
    envelope_end(start_pos, &out);
    return pace_io(pace, TRAFFIC_INDEX_WRITTEN, sizeof header, err) &&
           file_write(index->parts.file, 0, writer_result(&out), err);
}

static bool read_header(struct key_index *index, uint64_t blob_id, struct pace *pace,
                        struct error *err) {
    struct file *file = index->parts.file;
    uint8_t header[KEY_INDEX_HEADER_BYTES];
    size_t size = 0;
    if (!file_read(file, 0, header, sizeof header, &size, err)) return false;
    struct reader in;
    if (envelope_open(&key_index_envelope, bytes_at(header, size), &in, err)) {
        if (reader_u64(&in) != blob_id) reader_fail(&in, "it is of another blob");
        if (reader_u64(&in) != seed_check(pace)) reader_fail(&in, "it is of another store");
        index->parts = first_run(file, reader_u32(&in));
        index->parts.count = reader_u64(&in);
        index->notes = run_after(&index->parts, reader_u64(&in));
        index->entries = run_after(&index->notes, reader_u64(&in));
        if (envelope_close(&in, err)) return pace_io(pace, TRAFFIC_INDEX_READ, size, err);
    }
    err->code = ERR_DAMAGED; /* One of a newer format is as easily replaced. */
    return error_wrap(err, "%s", file->path);
}

bool key_index_open_any(const struct extent *extent, struct pace *pace, struct key_index *out,
                        uint64_t *covered_pos, struct error *err) {
    AUTO_FREE char *path = blob_keys_path(blob_of(extent->blob));
    AUTO(key_index) index = {0};
    if (!disk_open(store_host(pace->store).disk, path, FILE_EXISTING, &index.parts.file, err) ||
        !read_header(&index, extent->blob->id, pace, err)) {
        return false;
    }
    uint64_t block[RUN_BLOCK_WORDS];
    struct run_reader parts =
        run_reader_of(index.parts, (struct words){block, RUN_BLOCK_WORDS}, pace);
    uint64_t pos = extent->start_pos;
    for (const uint64_t *part; (part = run_reader_next(&parts, err)) != NULL;) {
        if (part[PART_START_POS] <= pos) pos = MAX(pos, part[PART_END_POS]);
    }
    if (parts.has_failed) return false;
    *covered_pos = MIN(pos, extent->end_pos);
    *out = TAKE(index);
    return true;
}

bool key_index_open(const struct extent *extent, struct pace *pace, struct key_index *out,
                    struct error *err) {
    AUTO(key_index) index = {0};
    uint64_t covered_pos = 0;
    if (!key_index_open_any(extent, pace, &index, &covered_pos, err)) return false;
    if (covered_pos < extent->end_pos) {
        return error_set(err, ERR_NOT_FOUND, "%s lacks a part of its blob", index.parts.file->path);
    }
    *out = TAKE(index);
    return true;
}

void key_index_hash(const struct store *store, struct bytes key, uint64_t *entry) {
    XXH128_hash_t hash = XXH3_128bits_withSeed(key.data, key.size, store_key_seed(store));
    entry[KEY_HASH_HIGH] = hash.high64;
    entry[KEY_HASH_LOW] = hash.low64;
}

void key_index_cleanup(struct key_index *index) {
    file_close(TAKE(index->parts.file));
}

bool key_index_remove(const struct extent *extent, struct pace *pace, struct error *err) {
    AUTO_FREE char *path = blob_keys_path(blob_of(extent->blob));
    return disk_remove(store_host(pace->store).disk, path, err);
}

struct part {
    uint64_t words[RUN_WIDE_WORDS];
};

struct parts {
    ARRAY_FIELDS(struct part);
};

static void parts_cleanup(struct parts *parts) {
    ARRAY_DEINIT(parts);
}

struct build {
    struct blob_handle *blob;
    const struct extents *extents;
    const struct workspace *workspace;
    struct pace *pace;
    struct key_index index;
    struct run_writer writer; /* Of each run in turn. */
    struct sorter sorter;

    struct key_index base; /* The index that it adds to. Zeroed for none. */
    struct parts base_parts;
    uint64_t *base_buffer;
    struct run_reader base_reader; /* Of each run in turn. */
    const uint64_t *base_item;     /* The next to be copied, or NULL. */
};

static void build_cleanup(struct build *build) {
    sorter_cleanup(&build->sorter);
    key_index_cleanup(&build->index);
    key_index_cleanup(&build->base);
    parts_cleanup(&build->base_parts);
    mem_free(build->base_buffer);
}

static bool step_base(struct build *build, struct error *err) {
    build->base_item = run_reader_next(&build->base_reader, err);
    return !build->base_reader.has_failed;
}

static bool begin_base(struct build *build, struct run run, struct error *err) {
    if (build->base.parts.file == NULL) return true;
    struct words buffer = {build->base_buffer, build->workspace->buffer_bytes / 8};
    build->base_reader = run_reader_of(run, buffer, build->pace);
    return step_base(build, err);
}

/* Copies the base's items that sort before `limit`, or all that are left if it is NULL. */
static bool copy_base(struct build *build, const uint64_t *limit, struct error *err) {
    while (build->base_item != NULL && (limit == NULL || run_is_before(build->base_item, limit))) {
        if (!run_writer_add(&build->writer, build->base_item, err)) return false;
        if (!step_base(build, err)) return false;
    }
    return true;
}

static bool add_records(struct build *build, const struct extent_scan *scan,
                        struct batch_note *note, struct error *err) {
    int64_t producer_id = note->attributes & BATCH_TRANSACTIONAL ? note->producer_id : -1;
    int64_t next_offset = note->offsets.start;
    AUTO(record_cursor) cursor = {0};
    record_cursor_init(&cursor, scan->batch, &scan->header, INFLATE_UNLIMITED);
    for (struct record record; record_cursor_next(&cursor, &record);) {
        if (record.offset < next_offset || record.offset >= note->offsets.end) {
            error_fill(err, ERR_DAMAGED, "a record has an offset out of order");
            return extent_scan_damaged(scan, err);
        }
        next_offset = record.offset + 1;
        note->has_null_key |= bytes_is_null(record.key);
        if (bytes_is_null(record.key)) continue;
        note->has_tombstone |= bytes_is_null(record.value);
        uint64_t entry[RUN_WIDE_WORDS] = {
            [KEY_OFFSET] = (uint64_t)record.offset,
            [KEY_PRODUCER] = (uint64_t)producer_id,
        };
        key_index_hash(build->pace->store, record.key, entry);
        if (!sorter_add(&build->sorter, entry, err)) return false;
    }
    return record_cursor_check(&cursor, err) || extent_scan_damaged(scan, err);
}

static bool add_batches(struct build *build, const struct extent *extent, struct error *err) {
    AUTO(extent_scan) scan = extent_scan_of(extent, build->workspace->buffer_bytes);
    while (extent_scan_next(&scan, err)) {
        if (!pace_io(build->pace, TRAFFIC_DATA_READ, scan.batch.size, err)) return false;
        struct batch_note note = batch_note_of(&scan.header);
        if (!(note.attributes & BATCH_CONTROL) && !add_records(build, &scan, &note, err)) {
            return false;
        }
        if (!batch_note_matters(&note)) continue;
        const uint64_t limit[RUN_WIDE_WORDS] = {[NOTE_OFFSET] = (uint64_t)note.offsets.start};
        if (!copy_base(build, limit, err) || !write_note(&build->writer, &note, err)) return false;
    }
    return !scan.has_failed;
}

/* Those of the extent that the base does not cover. */
static bool add_new_batches(struct build *build, const struct extent *extent, struct error *err) {
    uint64_t pos = extent->start_pos;
    ARRAY_EACH(part, &build->base_parts) {
        uint64_t start_pos = part->words[PART_START_POS];
        if (start_pos >= extent->end_pos) break;
        struct extent before = key_index_span(extent, pos, start_pos);
        if (pos < start_pos && !add_batches(build, &before, err)) return false;
        pos = MAX(pos, part->words[PART_END_POS]);
    }
    struct extent rest = key_index_span(extent, pos, extent->end_pos);
    return pos >= extent->end_pos || add_batches(build, &rest, err);
}

static int compare_parts(const void *left, const void *right) {
    return run_is_before(right, left) - run_is_before(left, right);
}

/* Parts that touch become one. */
static bool write_parts(struct build *build, struct error *err) {
    AUTO(parts) parts = {0};
    ARRAY_EACH(part, &build->base_parts) *ARRAY_PUSH(&parts) = *part;
    ARRAY_EACH(extent, build->extents) {
        if (extent->blob != build->blob) continue;
        *ARRAY_PUSH(&parts) = (struct part){{
            [PART_START_POS] = extent->start_pos,
            [PART_END_POS] = extent->end_pos,
            [PART_START_OFFSET] = (uint64_t)extent->offsets.start,
            [PART_END_OFFSET] = (uint64_t)extent->offsets.end,
        }};
    }
    if (parts.count > 1) qsort(parts.items, parts.count, sizeof *parts.items, compare_parts);
    build->writer = run_writer_of(build->index.parts, build->workspace->block, build->pace);
    for (size_t i = 0; i < parts.count;) {
        uint64_t *whole = parts.items[i++].words;
        for (; i < parts.count && parts.items[i].words[PART_START_POS] <= whole[PART_END_POS];
             i++) {
            const uint64_t *next = parts.items[i].words;
            whole[PART_END_POS] = MAX(whole[PART_END_POS], next[PART_END_POS]);
            whole[PART_END_OFFSET] = MAX(whole[PART_END_OFFSET], next[PART_END_OFFSET]);
        }
        if (!run_writer_add(&build->writer, whole, err)) return false;
    }
    build->index.parts = build->writer.run;
    return run_writer_finish(&build->writer, err);
}

static bool write_notes(struct build *build, struct error *err) {
    build->writer =
        run_writer_of(run_after(&build->index.parts, 0), build->workspace->block, build->pace);
    if (!begin_base(build, build->base.notes, err)) return false;
    ARRAY_EACH(extent, build->extents) {
        if (extent->blob == build->blob && !add_new_batches(build, extent, err)) return false;
    }
    if (!copy_base(build, NULL, err)) return false;
    build->index.notes = build->writer.run;
    return run_writer_finish(&build->writer, err);
}

static bool write_entries(struct build *build, struct error *err) {
    if (!sorter_finish(&build->sorter, err)) return false;
    size_t buffer_bytes = build->workspace->buffer_bytes;
    AUTO_FREE uint64_t *buffer = mem_alloc_raw(buffer_bytes);
    build->writer = run_writer_of(run_after(&build->index.notes, 0),
                                  (struct words){buffer, buffer_bytes / 8}, build->pace);
    if (!begin_base(build, build->base.entries, err)) return false;
    for (const uint64_t *entry; (entry = sorter_next(&build->sorter, err)) != NULL;) {
        if (!copy_base(build, entry, err) || !run_writer_add(&build->writer, entry, err)) {
            return false;
        }
        if (build->writer.run.count % WRITE_BACK_COUNT == 0) {
            file_start_sync(build->index.parts.file);
        }
    }
    if (build->sorter.has_failed || !copy_base(build, NULL, err)) return false;
    build->index.entries = build->writer.run;
    return run_writer_finish(&build->writer, err);
}

static bool build_at(struct build *build, const char *path, struct error *err) {
    struct host host = store_host(build->pace->store);
    struct file *file = NULL;
    if (!disk_open(host.disk, path, FILE_CREATE, &file, err)) return false;
    build->index.parts = first_run(file, (uint32_t)random_u64(host.random));
    AUTO_FREE char *final_path = blob_keys_path(blob_of(build->blob));
    return write_parts(build, err) && write_notes(build, err) && write_entries(build, err) &&
           write_header(&build->index, build->blob->id, build->pace, err) &&
           disk_rename(host.disk, path, final_path, err);
}

static bool check_run(struct run run, const struct workspace *workspace, struct pace *pace,
                      struct error *err) {
    struct run_reader reader = run_reader_of(run, workspace->sorting, pace);
    while (run_reader_next(&reader, err) != NULL) continue;
    return !reader.has_failed;
}

static bool check_index(const struct extent *extent, enum key_index_check check,
                        const struct workspace *workspace, struct pace *pace, struct error *err) {
    AUTO(key_index) index = {0};
    return key_index_open(extent, pace, &index, err) &&
           check_run(index.notes, workspace, pace, err) &&
           (check == KEY_INDEX_CHECK_NOTES || check_run(index.entries, workspace, pace, err));
}

/* It is checked whole first, so that damage that the build meets is the record data's. */
static bool open_base(struct build *build, const struct extent *extent, struct error *err) {
    AUTO(key_index) base = {0};
    uint64_t covered_pos = 0;
    if (!key_index_open_any(extent, build->pace, &base, &covered_pos, err) ||
        !check_run(base.notes, build->workspace, build->pace, err) ||
        !check_run(base.entries, build->workspace, build->pace, err)) {
        return err->code == ERR_NOT_FOUND || err->code == ERR_DAMAGED;
    }
    struct run_reader parts = run_reader_of(base.parts, build->workspace->block, build->pace);
    for (const uint64_t *part; (part = run_reader_next(&parts, err)) != NULL;) {
        memcpy(ARRAY_PUSH(&build->base_parts)->words, part, sizeof(struct part));
    }
    build->base = TAKE(base);
    build->base_buffer = mem_alloc_raw(build->workspace->buffer_bytes);
    return !parts.has_failed;
}

bool key_index_ensure(const struct extent *extent, const struct extents *extents,
                      enum key_index_check check, const struct workspace *workspace,
                      struct pace *pace, struct error *err) {
    if (check_index(extent, check, workspace, pace, err)) return true;
    if (err->code == ERR_DAMAGED) {
        logger_warn("a key index is damaged, and is built again: %s", err->text);
        pace->totals->rebuilt_index_count++;
    } else if (err->code != ERR_NOT_FOUND) {
        return false;
    }
    AUTO_FREE char *path = blob_table_scratch_path(store_blobs(pace->store));
    AUTO(build) build = {
        .blob = extent->blob,
        .extents = extents,
        .workspace = workspace,
        .pace = pace,
        .sorter = sorter_of(RUN_WIDE_WORDS, workspace->sorting, pace),
    };
    if (err->code == ERR_NOT_FOUND && !open_base(&build, extent, err)) return false;
    if (build_at(&build, path, err)) return true;
    struct error removal;
    if (!disk_remove(store_host(pace->store).disk, path, &removal)) logger_warn("%s", removal.text);
    return false;
}
