/* Where the records of a log were first appended. A fork or a snapshot inherits those of its
 * source, and this still tells so once compaction has given each of them a copy of its own. */
#pragma once

#include "base/array.h"
#include "base/reader.h"
#include "base/writer.h"

/* The offsets from the end of the ancestor before up to `end_offset` come from this log. */
struct ancestor {
    uint64_t log_id;
    int64_t end_offset;
};

/* Their ends ascend. Later offsets are the log's own. A zeroed lineage is that of a new log. */
struct lineage {
    ARRAY_FIELDS(struct ancestor);
};

void lineage_deinit(struct lineage *lineage);
struct lineage lineage_copy(const struct lineage *lineage);

/* Makes it the lineage of a child that gets the offsets of log `id` below `end_offset`. */
void lineage_descend(struct lineage *lineage, uint64_t id, int64_t end_offset);

/* Keeps only the offsets below `end_offset`. */
void lineage_shorten(struct lineage *lineage, int64_t end_offset);

/* Below the result, an offset means the same record in both logs. */
int64_t lineage_shared_end(const struct lineage *a, uint64_t a_id, const struct lineage *b,
                           uint64_t b_id);

void lineage_encode(const struct lineage *lineage, struct writer *out);
struct lineage lineage_decode(struct reader *in); /* The caller owns it, even if `in` fails. */
