/* The key index of a blob: an entry for each record that has a key, sorted by the key's hash and
 * then by offset, and a note on each batch that a sieve must be shown. Blocks.
 *
 * K1: It holds only what the blob's bytes say, so logs that share a blob share its index. Which
 *     records a log holds, and which of them it has aborted, is for the reader to apply.
 * K2: It is never synced, and never trusted unchecked. One that is lost or damaged is built again.
 * K3: A build adds to the index that is there, so no log takes away what another needs. Of two
 *     builds that overlap in time, though, only one counts. */
#pragma once

#include "base/envelope.h"
#include "clean/merge.h"
#include "clean/sieve.h"
#include "clean/workspace.h"

/* The file begins with a header in this envelope. docs/formats.md gives its fields. */
extern const struct envelope key_index_envelope;
enum { KEY_INDEX_HEADER_BYTES = ENVELOPE_BYTES + 44 };

/* The words of an entry. The producer is -1 unless the record is in a transaction. */
enum { KEY_HASH_HIGH, KEY_HASH_LOW, KEY_OFFSET = MERGE_OFFSET_WORD, KEY_PRODUCER };

struct key_index {
    struct run parts; /* The byte ranges of the blob that it covers. These three share one file. */
    struct run notes;
    struct run entries;
};

/* Fails with ERR_NOT_FOUND unless the extent's blob has an index that covers it. */
MUST_USE bool key_index_open(const struct extent *extent, struct pace *pace, struct key_index *out,
                             struct error *err);
void key_index_cleanup(struct key_index *index);

/* Opens whatever index the blob has. It covers the extent from its start to `*covered_pos`. */
MUST_USE bool key_index_open_any(const struct extent *extent, struct pace *pace,
                                 struct key_index *out, uint64_t *covered_pos, struct error *err);

/* Some of an extent's batches, for a scan. It borrows the extent's references. */
static inline struct extent key_index_span(const struct extent *extent, uint64_t start_pos,
                                           uint64_t end_pos) {
    struct extent span = *extent;
    span.has_holes |= start_pos > extent->start_pos; /* Its first offset is not known. */
    span.start_pos = start_pos;
    span.end_pos = end_pos;
    return span;
}

/* Fills in the two words of the hash. */
void key_index_hash(const struct store *store, struct bytes key, uint64_t *entry);

/* An item of `notes`. */
struct batch_note key_index_note(const uint64_t *item);

enum key_index_check { KEY_INDEX_CHECK_NOTES, KEY_INDEX_CHECK_ALL };

/* Sees to it that `extent` has a sound index. If it builds one, that covers each of `extents` that
 * is in the same blob, and only what was not covered is read. ERR_DAMAGED is then about the record
 * data. */
MUST_USE bool key_index_ensure(const struct extent *extent, const struct extents *extents,
                               enum key_index_check check, const struct workspace *workspace,
                               struct pace *pace, struct error *err);

MUST_USE bool key_index_remove(const struct extent *extent, struct pace *pace, struct error *err);
