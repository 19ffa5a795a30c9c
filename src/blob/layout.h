/* The bytes of a blob's two files, apart from its batches. No I/O. */
#pragma once

#include "blob/spool.h"
#include "log/extent.h"

enum { INDEX_ENTRY_BYTES = 32 };

void blob_header_encode(uint64_t id, enum spool_kind kind, uint8_t out[SPOOL_HEADER_BYTES]);

static inline uint64_t index_entry_pos(uint64_t number) {
    return SPOOL_HEADER_BYTES + number * INDEX_ENTRY_BYTES;
}

void index_entry_encode(const struct index_entry *entry, uint8_t out[INDEX_ENTRY_BYTES]);

/* False if its CRC is wrong. */
MUST_USE bool index_entry_decode(const uint8_t in[INDEX_ENTRY_BYTES], struct index_entry *out);
