/* What lending.c and borrowing.c share. */
#pragma once

#include "cluster/lending.h"

enum showing { SHOW_SUMMARY, SHOW_COPY, SHOW_FROZEN };

enum { READ_BYTES_MAX = 4 * MIB, MIRROR_MS = 10000 };

/* A blob of a frozen copy, which is kept until the one who has the copy asks for its upload. */
struct loan {
    struct blob_handle *blob;
    int64_t end_ms;
};

/* Of a log that this broker leads. Does not block. */
MUST_USE bool lending_copy_own(struct partition *partition, enum copy_mode mode,
                               struct log_state *out, struct error *err);

MUST_USE bool lending_upload(struct lending *lending, struct blob_list blobs, struct bucket *bucket,
                             struct error *err);
MUST_USE bool lending_read(struct blob_lender *lender, uint64_t id, enum spool_kind kind,
                           uint64_t pos, uint8_t *out, size_t size, struct error *err);
