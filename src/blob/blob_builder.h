/* Writes a new blob outside the journal, for an edit to refer to. Blocks. */
#pragma once

#include "blob/blob.h"

struct blob_builder {
    struct extent extent; /* All that has been added. Aborted ranges may be added to it. */
    struct index_tip tip;
    size_t tail_bytes_max; /* It is written out at this size. May be changed. */
    uint64_t started_pos;  /* The disk has been told to begin on what lies before. */
};

/* Takes a reference to a blob with no content. */
void blob_builder_init(struct blob_builder *builder, struct blob_handle *blob);
void blob_builder_cleanup(struct blob_builder *builder);

/* `batch` is whole and valid, and follows the last by offset. `wall_ms` is when it was appended. */
MUST_USE bool blob_builder_add(struct blob_builder *builder, struct bytes batch, int64_t wall_ms,
                               struct error *err);

/* Makes the blob durable. */
MUST_USE bool blob_builder_finish(struct blob_builder *builder, struct error *err);
