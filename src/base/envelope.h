/* The wrapping of a small stored record: a magic, a format version, the content, and a CRC. */
#pragma once

#include "base/reader.h"
#include "base/writer.h"

struct envelope {
    char magic[5]; /* Four letters. */
    uint32_t version;
};

enum { ENVELOPE_BYTES = 12 };

/* Write the content between these two. `start_pos` is what the first returned. */
size_t envelope_begin(const struct envelope *envelope, struct writer *out);
void envelope_end(size_t start_pos, struct writer *out);

/* Gives a reader of the content. Fails with ERR_UNSUPPORTED if a newer release wrote the record,
 * and otherwise with ERR_DAMAGED. */
MUST_USE bool envelope_open(const struct envelope *envelope, struct bytes record,
                            struct reader *content, struct error *err);

/* Fails with ERR_DAMAGED unless the content was read to its end without a failure. */
MUST_USE bool envelope_close(struct reader *content, struct error *err);
