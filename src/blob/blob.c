#include "blob/blob.h"

#include "base/crc32c.h"

enum { ENTRY_BYTES = 32, ENTRY_CRC_POS = 28 };

_Static_assert((int)BLOB_HEADER_BYTES == (int)SPOOL_HEADER_BYTES, "a blob's data is a spool");

struct blob *blob_new(struct spool_dir *dir, uint64_t id) {
    struct blob *blob = MEM_NEW(struct blob);
    refcount_init(&blob->handle.refs);
    blob->handle.id = blob->id = id;
    spool_init(&blob->data, dir, id, SPOOL_DATA);
    spool_init(&blob->index, dir, id, SPOOL_INDEX);
    mutex_init(&blob->hint_mutex, RANK_LEAF);
    return blob;
}

void blob_free(struct blob *blob) {
    spool_deinit(&blob->data);
    spool_deinit(&blob->index);
    mutex_deinit(&blob->hint_mutex);
    mem_free(blob);
}

char *blob_keys_path(const struct blob *blob) {
    return mem_format("%s/%016" PRIx64 BLOB_KEYS_SUFFIX, blob->data.dir->path, blob->id);
}

static uint64_t entry_pos(uint64_t number) {
    return SPOOL_HEADER_BYTES + number * ENTRY_BYTES;
}

void blob_append(struct blob *blob, const struct placement *placement, struct chunk *batch) {
    spool_append(&blob->data, placement->pos, batch);
    if (placement->choice == INDEX_SKIP) return;

    uint8_t entry[ENTRY_BYTES];
    struct writer out = writer_over(entry, sizeof entry);
    writer_u64(&out, placement->entry.pos);
    writer_i64(&out, placement->entry.offset);
    writer_i64(&out, placement->entry.max_timestamp);
    writer_u32(&out, placement->entry.wall_s);
    writer_u32(&out, crc32c(bytes_at(entry, ENTRY_CRC_POS)));
    AUTO(chunk) *chunk = chunk_copy(blob->index.dir->tails, bytes_at(entry, sizeof entry));
    spool_append(&blob->index, entry_pos(placement->entry_number), chunk);
}

size_t blob_tail_bytes(const struct blob *blob) {
    return blob->data.tail_bytes + blob->index.tail_bytes;
}

bool blob_flush(struct blob *blob, struct error *err) {
    return spool_flush(&blob->data, err) && spool_flush(&blob->index, err);
}

bool blob_sync(struct blob *blob, struct error *err) {
    return spool_sync(&blob->data, err) && spool_sync(&blob->index, err);
}

bool blob_read_index(struct blob *blob, uint32_t first, size_t count, enum read_mode mode,
                     struct index_entry *out, struct error *err) {
    uint8_t entries[BLOB_INDEX_READ_COUNT_MAX * ENTRY_BYTES];
    CHECK(count <= BLOB_INDEX_READ_COUNT_MAX);
    bool is_from_file = false;
    if (!spool_read(&blob->index, entry_pos(first), entries, count * ENTRY_BYTES, mode,
                    &is_from_file, err)) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        struct reader in = reader_of(bytes_at(entries + i * ENTRY_BYTES, ENTRY_BYTES));
        out[i].pos = reader_u64(&in);
        out[i].offset = reader_i64(&in);
        out[i].max_timestamp = reader_i64(&in);
        out[i].wall_s = reader_u32(&in);
        if (reader_u32(&in) != crc32c(bytes_at(in.data, ENTRY_CRC_POS))) {
            return spool_damaged(&blob->index, entry_pos(first + i), "bad CRC", err);
        }
    }
    return true;
}

static const struct blob_place *find_hint_locked(const struct blob *blob, int64_t offset) {
    for (size_t i = 0; i < MIN(blob->hint_count, BLOB_HINT_COUNT); i++) {
        if (blob->hints[i].offset == offset) return &blob->hints[i];
    }
    return NULL;
}

void blob_add_hint(struct blob *blob, struct blob_place place) {
    LOCK_SCOPE(&blob->hint_mutex);
    if (find_hint_locked(blob, place.offset) != NULL) return;
    blob->hints[blob->hint_count++ % BLOB_HINT_COUNT] = place;
}

bool blob_find_hint(struct blob *blob, int64_t offset, struct blob_place *out) {
    LOCK_SCOPE(&blob->hint_mutex);
    const struct blob_place *hint = find_hint_locked(blob, offset);
    if (hint != NULL) *out = *hint;
    return hint != NULL;
}
