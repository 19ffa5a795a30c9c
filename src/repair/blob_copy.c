#include "repair/blob_copy.h"

#include "base/crc32c.h"
#include "blob/layout.h"
#include "repair/internal.h"

enum {
    WINDOW_BLOCK_COUNT = 512,
    WINDOW_BYTES = WINDOW_BLOCK_COUNT * OBJECT_BLOCK_BYTES,
    STORED_WINDOW_BYTES = WINDOW_BLOCK_COUNT * OBJECT_STORED_BLOCK_BYTES,
};

bool blob_is_at(const struct image_blob *blob, enum blob_place_kind place) {
    if (blob->object.generation == 0) return place == ON_DISK;
    return place == IN_BUCKET || (blob->has_file[SPOOL_DATA] &&
                                  (blob->has_file[SPOOL_INDEX] || blob->object.index_bytes == 0));
}

static size_t object_window_count(const struct blob_copy *copy) {
    return (object_content_bytes(&copy->blob->object) + WINDOW_BYTES - 1) / WINDOW_BYTES;
}

static void open_file(struct blob_copy *copy, enum spool_kind kind) {
    const struct image_blob *blob = copy->blob;
    struct error err;
    if (blob->has_file[kind] && !(blob->is_foreign && kind == SPOOL_DATA)) {
        AUTO_FREE char *path = mem_format("%s/blobs/%016" PRIx64 "%s", copy->image->options.dir,
                                          blob->handle.id, image_spool_suffix(kind));
        if (!disk_open(copy->image->shadow.disk, path, FILE_EXISTING, &copy->files[kind], &err) ||
            !file_size(copy->files[kind], &copy->sizes[kind], &err)) {
            copy->failure = err;
        }
    }
    const struct tails *tails = &blob->tails[kind];
    if (tails->count == 0) return;
    const struct tail *last = &tails->items[tails->count - 1];
    copy->sizes[kind] = MAX(copy->sizes[kind], last->pos + last->bytes.size);
}

struct blob_copy blob_copy_open(struct image *image, struct image_blob *blob,
                                enum blob_place_kind place) {
    struct blob_copy copy = {.image = image, .blob = blob, .place = place};
    if (place == ON_DISK) {
        open_file(&copy, SPOOL_DATA);
        open_file(&copy, SPOOL_INDEX);
    } else {
        copy.sizes[SPOOL_DATA] = blob->object.data_bytes;
        copy.sizes[SPOOL_INDEX] = blob->object.index_bytes;
        copy.is_window_checked = mem_alloc_array(object_window_count(&copy), sizeof(bool));
    }
    return copy;
}

void blob_copy_cleanup(struct blob_copy *copy) {
    for (size_t i = 0; i < COUNT_OF(copy->files); i++) file_close(copy->files[i]);
    for (size_t i = 0; i < COUNT_OF(copy->windows); i++) mem_free(copy->windows[i].data);
    mem_free(copy->is_window_checked);
}

bool blob_copy_check(const struct blob_copy *copy, struct error *err) {
    if (copy->failure.code != ERR_NONE) *err = copy->failure;
    return copy->failure.code == ERR_NONE;
}

static void check_blocks(struct blob_copy *copy, uint64_t number, struct bytes stored,
                         size_t wanted_bytes) {
    if (copy->flaw.code != ERR_NONE) return;
    for (size_t pos = 0; pos < wanted_bytes; pos += OBJECT_STORED_BLOCK_BYTES) {
        size_t size = MIN(wanted_bytes - pos, OBJECT_STORED_BLOCK_BYTES);
        copy->flaw_pos = number * STORED_WINDOW_BYTES + MIN(pos, stored.size);
        const char *cause = NULL;
        struct error err;
        if (pos + size > stored.size) {
            cause = number == 0 && stored.size == 0 ? "it is missing" : "it ends early";
        } else if (!object_check_blocks(&copy->blob->object,
                                        copy->flaw_pos / OBJECT_STORED_BLOCK_BYTES,
                                        bytes_slice(stored, pos, size), &err)) {
            cause = "bad CRC of a block";
        }
        if (cause == NULL) continue;
        error_fill(&copy->flaw, ERR_DAMAGED, "%s", cause);
        return;
    }
}

/* A block with a bad CRC is kept, as the batches in it have CRCs of their own. */
static bool load_object_window(struct blob_copy *copy, struct copy_window *window,
                               struct error *err) {
    const struct blob_object *object = &copy->blob->object;
    if (window->number >= object_window_count(copy)) return true;
    uint64_t pos = window->number * STORED_WINDOW_BYTES;
    size_t wanted_bytes = MIN(object_stored_bytes(object) - pos, STORED_WINDOW_BYTES);
    AUTO_FREE uint8_t *stored = mem_alloc(wanted_bytes);
    size_t size = 0;
    if (!image_read_object(copy->image, object, pos, stored, wanted_bytes, &size, err)) {
        return false;
    }
    check_blocks(copy, window->number, bytes_at(stored, size), wanted_bytes);
    copy->is_window_checked[window->number] = true;
    if (size == 0) return true;
    window->size = MIN(object_content_bytes(object) - window->number * WINDOW_BYTES, WINDOW_BYTES);
    object_copy_content(stored, 0, window->data, window->size);
    return true;
}

static const struct copy_window *find_window(struct blob_copy *copy, size_t file, uint64_t number) {
    for (size_t i = 0; i < MIN(copy->load_count, COPY_WINDOW_COUNT); i++) {
        const struct copy_window *window = &copy->windows[i];
        if (window->file == file && window->number == number) return window;
    }
    struct copy_window *window = &copy->windows[copy->load_count++ % COPY_WINDOW_COUNT];
    uint64_t most_bytes = OBJECT_HEADER_BYTES + copy->sizes[SPOOL_DATA] + copy->sizes[SPOOL_INDEX];
    size_t capacity = MIN(most_bytes, WINDOW_BYTES);
    *window = (struct copy_window){file, number, 0, window->data ?: mem_alloc_raw(capacity)};
    if (copy->failure.code != ERR_NONE) return window;
    struct error err;
    bool is_loaded =
        copy->place == IN_BUCKET
            ? load_object_window(copy, window, &err)
            : copy->files[file] == NULL || file_read(copy->files[file], number * WINDOW_BYTES,
                                                     window->data, capacity, &window->size, &err);
    if (!is_loaded) copy->failure = err;
    return window;
}

static void copy_overlap(struct tail piece, uint64_t pos, uint8_t *out, size_t size) {
    uint64_t start = MAX(pos, piece.pos);
    uint64_t end = MIN(pos + size, piece.pos + piece.bytes.size);
    if (start < end) {
        memcpy(out + (start - pos), piece.bytes.data + (start - piece.pos), end - start);
    }
}

static void lay_tails_over(const struct tails *tails, uint64_t pos, uint8_t *out, size_t size) {
    size_t low = 0;
    for (size_t high = tails->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (tails->items[middle].pos + tails->items[middle].bytes.size > pos) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    for (; low < tails->count && tails->items[low].pos < pos + size; low++) {
        copy_overlap(tails->items[low], pos, out, size);
    }
}

void blob_copy_read(struct blob_copy *copy, enum spool_kind kind, uint64_t pos, uint8_t *out,
                    size_t size) {
    memset(out, 0, size);
    size = MIN(size, copy->sizes[kind] - MIN(pos, copy->sizes[kind]));
    size_t file = copy->place == ON_DISK ? kind : 0;
    uint64_t start = pos;
    if (copy->place == IN_BUCKET) {
        start += OBJECT_HEADER_BYTES + (kind == SPOOL_INDEX ? copy->sizes[SPOOL_DATA] : 0);
    }
    for (uint64_t number = start / WINDOW_BYTES; size > 0 && number * WINDOW_BYTES < start + size;
         number++) {
        const struct copy_window *window = find_window(copy, file, number);
        struct tail piece = {number * WINDOW_BYTES, bytes_at(window->data, window->size)};
        copy_overlap(piece, start, out, size);
    }
    if (copy->place == ON_DISK) lay_tails_over(&copy->blob->tails[kind], pos, out, size);
}

void blob_copy_read_rest(struct blob_copy *copy) {
    for (size_t i = 0; copy->place == IN_BUCKET && i < object_window_count(copy); i++) {
        if (!copy->is_window_checked[i] && copy->flaw.code == ERR_NONE) find_window(copy, 0, i);
    }
}

bool blob_copy_read_entry(struct blob_copy *copy, uint32_t number, struct index_entry *out) {
    uint8_t entry[INDEX_ENTRY_BYTES];
    blob_copy_read(copy, SPOOL_INDEX, index_entry_pos(number), entry, sizeof entry);
    return index_entry_decode(entry, out);
}

bool blob_copy_read_header(struct blob_copy *copy, uint64_t pos, uint64_t end_pos,
                           struct batch_header *out) {
    uint8_t header[BATCH_HEADER_BYTES];
    struct error err;
    blob_copy_read(copy, SPOOL_DATA, pos, header, sizeof header);
    end_pos = MIN(end_pos, copy->sizes[SPOOL_DATA]);
    return batch_header_parse(bytes_at(header, sizeof header), out, &err) && pos < end_pos &&
           out->size <= end_pos - pos;
}

/* In pieces, as a damaged length may be huge. */
bool blob_copy_crc_matches(struct blob_copy *copy, uint64_t pos,
                           const struct batch_header *header) {
    uint8_t piece[32 * 1024];
    uint32_t crc = 0;
    for (size_t done = BATCH_CRC_START; done < header->size; done += sizeof piece) {
        size_t size = MIN(header->size - done, sizeof piece);
        blob_copy_read(copy, SPOOL_DATA, pos + done, piece, size);
        crc = crc32c_extend(crc, bytes_at(piece, size));
    }
    return crc == header->crc;
}

struct salvage_scan salvage_scan_open(struct image *image, struct image_blob *blob) {
    return (struct salvage_scan){
        .copies = {blob_copy_open(image, blob, ON_DISK), blob_copy_open(image, blob, IN_BUCKET)}};
}

void salvage_scan_cleanup(struct salvage_scan *scan) {
    for (size_t i = 0; i < COUNT_OF(scan->copies); i++) blob_copy_cleanup(&scan->copies[i]);
}

bool salvage_scan_next(struct salvage_scan *scan) {
    const struct image_blob *blob = scan->copies[ON_DISK].blob;
    scan->pos += TAKE(scan->header.size);
    for (; scan->run_index < blob->runs.count; scan->run_index++) {
        const struct batch_run *run = &blob->runs.items[scan->run_index];
        if (run->end_pos <= scan->pos) continue;
        scan->pos = MAX(scan->pos, run->start_pos);
        scan->copy = &scan->copies[run->place];
        if (blob_copy_read_header(scan->copy, scan->pos, run->end_pos, &scan->header) &&
            blob_copy_crc_matches(scan->copy, scan->pos, &scan->header)) {
            return true;
        }
        if (scan->copy->failure.code == ERR_NONE) {
            error_fill(&scan->copy->failure, ERR_IO,
                       "blob %016" PRIx64 " reads differently each time: copy the directory to a "
                       "sound disk first",
                       blob->handle.id);
        }
        break;
    }
    return false;
}

bool salvage_scan_check(const struct salvage_scan *scan, struct error *err) {
    return blob_copy_check(&scan->copies[ON_DISK], err) &&
           blob_copy_check(&scan->copies[IN_BUCKET], err);
}
