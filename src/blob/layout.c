#include "blob/layout.h"

#include "base/crc32c.h"

enum { FORMAT_VERSION = 1, ENTRY_CRC_POS = INDEX_ENTRY_BYTES - 4 };

void blob_header_encode(uint64_t id, enum spool_kind kind, uint8_t out[SPOOL_HEADER_BYTES]) {
    struct writer header = writer_over(out, SPOOL_HEADER_BYTES);
    writer_bytes(&header, bytes_of(kind == SPOOL_DATA ? "VRVB" : "VRVI"));
    writer_u32(&header, FORMAT_VERSION);
    writer_u64(&header, id);
}

void index_entry_encode(const struct index_entry *entry, uint8_t out[INDEX_ENTRY_BYTES]) {
    struct writer fields = writer_over(out, INDEX_ENTRY_BYTES);
    writer_u64(&fields, entry->pos);
    writer_i64(&fields, entry->offset);
    writer_i64(&fields, entry->max_timestamp);
    writer_u32(&fields, entry->wall_s);
    writer_u32(&fields, crc32c(bytes_at(out, ENTRY_CRC_POS)));
}

bool index_entry_decode(const uint8_t in[INDEX_ENTRY_BYTES], struct index_entry *out) {
    struct reader fields = reader_of(bytes_at(in, INDEX_ENTRY_BYTES));
    out->pos = reader_u64(&fields);
    out->offset = reader_i64(&fields);
    out->max_timestamp = reader_i64(&fields);
    out->wall_s = reader_u32(&fields);
    return reader_u32(&fields) == crc32c(bytes_at(in, ENTRY_CRC_POS));
}
