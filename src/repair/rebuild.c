/* A damaged blob becomes a new one with its sound batches and a new index. Logs that shared the old
 * share the new. Two kinds of lost batch get a stand-in: the last of an extent, since a consumer
 * must reach a log's end, and an abort marker, without which it would drop later transactions. */
#include "blob/layout.h"
#include "repair/blob_copy.h"
#include "repair/internal.h"
#include "repair/swap.h"
#include "wire/batch_builder.h"

#include <stdlib.h>

enum { BUFFER_BYTES = 1024 * 1024 };

struct stand_in {
    int64_t offset;
    int64_t producer_id; /* Of the marker, or -1 for an empty batch. */
    const struct blob_use *use;
};

struct output {
    struct file *file;
    uint64_t pos;
    struct writer buffer;
};

struct rebuild {
    struct image *image;
    struct image_blob *old;
    struct salvage_scan scan;
    ARRAY(struct stand_in) stand_ins; /* By offset. */
    size_t stand_in_index;
    uint32_t entry_number; /* In the old index. */
    int64_t wall_ms;

    struct extent whole;
    struct index_tip tip;
    struct extent *parts; /* For each use, without references. */
    struct output outputs[2];
    struct writer batch;
};

static void rebuild_cleanup(struct rebuild *rebuild) {
    salvage_scan_cleanup(&rebuild->scan);
    ARRAY_DEINIT(&rebuild->stand_ins);
    extent_deinit(&rebuild->whole);
    mem_free(rebuild->parts);
    for (size_t i = 0; i < COUNT_OF(rebuild->outputs); i++) {
        file_close(rebuild->outputs[i].file);
        writer_deinit(&rebuild->outputs[i].buffer);
    }
    writer_deinit(&rebuild->batch);
}

static int compare_stand_ins(const void *left, const void *right) {
    const struct stand_in *a = left;
    const struct stand_in *b = right;
    if (a->offset != b->offset) return a->offset < b->offset ? -1 : 1;
    return (a->producer_id < b->producer_id) - (a->producer_id > b->producer_id);
}

static void list_stand_ins(struct rebuild *rebuild) {
    ARRAY_EACH(use, &rebuild->old->uses) {
        const struct extent *extent = &use->extent;
        if (extent_size_bytes(extent) == 0) continue;
        *ARRAY_PUSH(&rebuild->stand_ins) = (struct stand_in){extent->offsets.end - 1, -1, use};
        for (uint32_t i = 0; i < extent->aborted_count; i++) {
            const struct aborted_range *range = &extent_aborted(extent)[i];
            *ARRAY_PUSH(&rebuild->stand_ins) =
                (struct stand_in){range->marker_offset, range->producer_id, use};
        }
    }
    if (rebuild->stand_ins.count < 2) return;
    qsort(rebuild->stand_ins.items, rebuild->stand_ins.count, sizeof(struct stand_in),
          compare_stand_ins);
}

static bool flush(struct rebuild *rebuild, enum spool_kind kind, struct error *err) {
    struct output *output = &rebuild->outputs[kind];
    struct image *image = rebuild->image;
    if (output->buffer.size == 0) return true;
    if (output->file == NULL) {
        AUTO_FREE char *suffix = mem_format("%s" STAGED_SUFFIX, image_spool_suffix(kind));
        const char *name = image_blob_name(image, image_blob_of(rebuild->whole.blob), suffix);
        uint8_t header[SPOOL_HEADER_BYTES];
        blob_header_encode(rebuild->whole.blob->id, kind, header);
        output->pos = sizeof header;
        if (!disk_open(image->options.host.disk, image_path(image, name), FILE_CREATE,
                       &output->file, err) ||
            !file_write(output->file, 0, bytes_at(header, sizeof header), err)) {
            return false;
        }
    }
    if (!file_write(output->file, output->pos, writer_result(&output->buffer), err)) return false;
    output->pos += output->buffer.size;
    writer_clear(&output->buffer);
    return true;
}

static void grow_parts(struct rebuild *rebuild, uint64_t pos, const struct batch_header *header) {
    for (size_t i = 0; i < rebuild->old->uses.count; i++) {
        struct offset_range offsets = rebuild->old->uses.items[i].extent.offsets;
        if (header->base_offset < offsets.start || header->base_offset >= offsets.end) continue;
        struct extent *part = &rebuild->parts[i];
        if (part->end_pos == 0) {
            *part = (struct extent){
                .start_pos = pos, .offsets.start = header->base_offset, .max_timestamp = -1};
        } else {
            part->has_holes |= header->base_offset != part->offsets.end;
        }
        part->end_pos = pos + header->size;
        part->offsets.end = batch_end_offset(header);
        if (header->record_count == 0) continue;
        part->max_timestamp = MAX(part->max_timestamp, header->max_timestamp);
    }
}

/* Adds `rebuild->batch`. */
static bool add_batch(struct rebuild *rebuild, struct error *err) {
    struct bytes batch = writer_result(&rebuild->batch);
    struct batch_header header;
    if (!batch_header_parse(batch, &header, err)) return false;
    if (extent_size_bytes(&rebuild->whole) > 0 && header.base_offset < rebuild->whole.offsets.end) {
        return error_set(err, ERR_IO, "the logs disagree about the offsets in blob %016" PRIx64,
                         rebuild->old->handle.id);
    }
    enum index_choice choice =
        extent_choose_index(&rebuild->whole, &rebuild->tip, rebuild->wall_ms);
    struct placement placement =
        extent_grow(&rebuild->whole, &rebuild->tip, &header, rebuild->wall_ms, choice);
    grow_parts(rebuild, placement.pos, &header);
    if (choice == INDEX_ADD) {
        index_entry_encode(&placement.entry,
                           writer_extend(&rebuild->outputs[SPOOL_INDEX].buffer, INDEX_ENTRY_BYTES));
    }
    writer_bytes(&rebuild->outputs[SPOOL_DATA].buffer, batch);
    return rebuild->outputs[SPOOL_DATA].buffer.size < BUFFER_BYTES ||
           flush(rebuild, SPOOL_DATA, err);
}

/* Those before `offset` that no sound batch has made needless. */
static bool add_stand_ins(struct rebuild *rebuild, int64_t offset, struct error *err) {
    for (; rebuild->stand_in_index < rebuild->stand_ins.count; rebuild->stand_in_index++) {
        const struct stand_in *stand_in = &rebuild->stand_ins.items[rebuild->stand_in_index];
        if (stand_in->offset >= offset) break;
        if (stand_in->offset < rebuild->whole.offsets.end) continue;
        int64_t timestamp = stand_in->use->extent.max_timestamp;
        writer_clear(&rebuild->batch);
        if (stand_in->producer_id >= 0) {
            batch_marker_write(
                &(struct marker){MARKER_ABORT, stand_in->producer_id, .timestamp = timestamp},
                &rebuild->batch);
        } else {
            struct batch_header header = batch_header_plain(CODEC_NONE);
            header.max_timestamp = timestamp;
            batch_write_empty(&header, &rebuild->batch);
        }
        int32_t epoch = INT32_MAX;
        ARRAY_EACH(use, &rebuild->old->uses) {
            AUTO(view) view = log_state_view(&use->log->state);
            epoch = MIN(epoch, view_epoch_at(&view, stand_in->offset));
        }
        batch_stamp(rebuild->batch.data, stand_in->offset, epoch);
        if (!add_batch(rebuild, err)) return false;
    }
    return true;
}

/* The time of an append is in the old index. Where that is damaged, the last known time holds. */
static void follow_index(struct rebuild *rebuild) {
    struct blob_copy *copy = rebuild->scan.copy;
    for (; index_entry_pos(rebuild->entry_number) < copy->sizes[SPOOL_INDEX];
         rebuild->entry_number++) {
        struct index_entry entry;
        if (!blob_copy_read_entry(copy, rebuild->entry_number, &entry)) continue;
        if (entry.pos > rebuild->scan.pos) break;
        rebuild->wall_ms = (int64_t)entry.wall_s * 1000;
    }
}

static bool write_batches(struct rebuild *rebuild, struct error *err) {
    struct salvage_scan *scan = &rebuild->scan;
    while (salvage_scan_next(scan)) {
        if (!add_stand_ins(rebuild, scan->header.base_offset, err)) return false;
        follow_index(rebuild);
        writer_clear(&rebuild->batch);
        blob_copy_read(scan->copy, SPOOL_DATA, scan->pos,
                       writer_extend(&rebuild->batch, scan->header.size), scan->header.size);
        if (!salvage_scan_check(scan, err) || !add_batch(rebuild, err)) return false;
    }
    if (!salvage_scan_check(scan, err) || !add_stand_ins(rebuild, INT64_MAX, err)) return false;
    for (enum spool_kind kind = SPOOL_DATA; kind <= SPOOL_INDEX; kind++) {
        if (!flush(rebuild, kind, err)) return false;
        struct file *file = rebuild->outputs[kind].file;
        if (file != NULL && !file_sync(file, err)) return false;
    }
    return true;
}

static bool move_use(struct rebuild *rebuild, const struct blob_use *use, const struct extent *part,
                     struct error *err) {
    struct log_state *state = &use->log->state;
    if (state->active.blob == &rebuild->old->handle) {
        image_apply(use->log, &(struct change){.kind = CHANGE_ROLL});
    }
    if (extent_size_bytes(&use->extent) == 0) return true;
    AUTO(change) change = {.kind = CHANGE_EDIT};
    *ARRAY_PUSH(&change.edit.inputs) = extent_copy(&use->extent);
    struct extent *moved = ARRAY_PUSH(&change.edit.outputs);
    *moved = extent_copy(&use->extent);
    blob_handle_unref(moved->blob);
    moved->blob = blob_handle_ref(rebuild->whole.blob);
    moved->start_pos = part->start_pos;
    moved->end_pos = part->end_pos;
    moved->offsets = part->offsets;
    moved->max_timestamp = part->max_timestamp;
    moved->has_holes = part->has_holes;
    moved->index_count = rebuild->whole.index_count;
    if (!log_state_check(state, &change, err)) {
        return error_wrap(err, "%s", image_log_name(rebuild->image, use->log));
    }
    image_apply(use->log, &change);
    return true;
}

bool image_rebuild_blob(struct image *image, struct image_blob *blob, struct error *err) {
    AUTO(rebuild) rebuild = {
        .image = image,
        .old = blob,
        .scan = salvage_scan_open(image, blob),
        .wall_ms = blob->uses.items[0].extent.first_wall_ms,
        .parts = mem_alloc_array(blob->uses.count, sizeof(struct extent)),
    };
    struct image_blob *fresh = image_blob(image, image_new_id(image));
    rebuild.whole = extent_begin(blob_handle_ref(&fresh->handle), &rebuild.tip);
    list_stand_ins(&rebuild);
    if (!write_batches(&rebuild, err)) return false;
    for (size_t i = 0; i < blob->uses.count; i++) {
        if (!move_use(&rebuild, &blob->uses.items[i], &rebuild.parts[i], err)) return false;
    }
    return true;
}
