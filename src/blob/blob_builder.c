#include "blob/blob_builder.h"

enum {
    TAIL_BYTES_MAX = 512 * 1024,
    /* The disk gets the file in pieces, so the journal's syncs never queue behind all of it. */
    WRITE_BACK_BYTES = 256 * 1024,
};

void blob_builder_init(struct blob_builder *builder, struct blob_handle *blob) {
    builder->extent = extent_begin(blob, &builder->tip);
    builder->tail_bytes_max = TAIL_BYTES_MAX;
    builder->started_pos = 0;
}

void blob_builder_cleanup(struct blob_builder *builder) {
    extent_deinit(&builder->extent);
}

bool blob_builder_add(struct blob_builder *builder, struct bytes batch, int64_t wall_ms,
                      struct error *err) {
    struct blob *blob = blob_of(builder->extent.blob);
    struct batch_header header;
    if (!batch_header_parse(batch, &header, err)) return false;
    enum index_choice choice = extent_choose_index(&builder->extent, &builder->tip, wall_ms);
    struct placement placement =
        extent_grow(&builder->extent, &builder->tip, &header, wall_ms, choice);
    AUTO(chunk) *chunk = chunk_copy(blob->home->dir.tails, batch);
    blob_append(blob, &placement, chunk);
    if (blob_tail_bytes(blob) < builder->tail_bytes_max) return true;
    if (!blob_flush(blob, err)) return false;
    if (builder->extent.end_pos - builder->started_pos >= WRITE_BACK_BYTES) {
        builder->started_pos = builder->extent.end_pos;
        spool_start_sync(&blob_files(blob)->data);
    }
    return true;
}

bool blob_builder_finish(struct blob_builder *builder, struct error *err) {
    struct blob *blob = blob_of(builder->extent.blob);
    if (!blob_flush(blob, err) || !blob_sync(blob, err)) return false;
    spool_dir_sync(&blob->home->dir);
    return true;
}
