/* An append-only file whose newest bytes, its tail, are still in memory. A blob is two of these.
 * Any thread may call. Appends do no I/O and may be made under a partition's lock.
 *
 * O1: Bytes that were appended read the same for ever, from the tail or from the file.
 * O2: Flushes may overlap, since both write the same bytes to the same place.
 * O3: Syncs of one file never overlap. Only one of two would hear of a failed write. */
#pragma once

#include "base/array.h"
#include "blob/file_cache.h"
#include "blob/read_mode.h"
#include "os/chunk.h"
#include "os/clock.h"

/* What the spools of one directory share. */
struct spool_dir {
    const char *path;
    struct executor *executor;
    struct clock *clock;
    struct budget *tails;
    struct file_cache files;
    atomic_size_t tail_bytes; /* By chunk_cost_bytes. */
    atomic_uint_fast64_t written_bytes;
};

enum spool_kind { SPOOL_DATA, SPOOL_INDEX };
enum { SPOOL_HEADER_BYTES = 16 };

struct tail_piece {
    uint64_t pos;
    struct chunk *chunk;
};

struct tail_pieces {
    ARRAY_FIELDS(struct tail_piece);
};

struct spool {
    struct spool_dir *dir;
    uint64_t id;
    enum spool_kind kind;
    struct file_slot slot;
    atomic_bool is_header_checked;
    atomic_bool is_unsynced; /* The file has been written to since its last sync began. */
    atomic_bool is_syncing;
    atomic_size_t tail_bytes;
    struct mutex mutex; /* RANK_BLOB. Guards the tail. */
    struct tail_pieces tail;
};

void spool_init(struct spool *spool, struct spool_dir *dir, uint64_t id, enum spool_kind kind);
void spool_drop_tail(struct spool *spool);
void spool_deinit(struct spool *spool); /* Blocks. */

/* To be freed. */
char *spool_path(const struct spool_dir *dir, uint64_t id, enum spool_kind kind);

/* False unless `name` is that of a spool's file. */
bool spool_parse_name(const char *name, uint64_t *id, enum spool_kind *kind);

/* `pos` is where the last append ended, or SPOOL_HEADER_BYTES for the first. */
void spool_append(struct spool *spool, uint64_t pos, struct chunk *chunk);

/* Sets `*is_from_file` if any of it was, and else leaves it alone. */
MUST_USE bool spool_read(struct spool *spool, uint64_t pos, uint8_t *out, size_t size,
                         struct read_mode mode, bool *is_from_file, struct error *err);

/* Writes the tail to the file, and lets the disk begin on it if it is large. */
MUST_USE bool spool_flush(struct spool *spool, struct error *err);

/* The size of the file, or 0 if there is none. */
MUST_USE bool spool_measure(struct spool *spool, uint64_t *out, struct error *err);

/* These act on what has been flushed. The last fails with ERR_BUSY while another sync runs. */
void spool_start_sync(struct spool *spool);
MUST_USE bool spool_sync(struct spool *spool, struct error *err);
MUST_USE bool spool_try_sync(struct spool *spool, struct error *err);

/* Makes the names of the directory's files durable. */
void spool_dir_sync(struct spool_dir *dir);

/* Fails with ERR_DAMAGED, naming the file and `pos`. */
MUST_USE bool spool_damaged(const struct spool *spool, uint64_t pos, const char *cause,
                            struct error *err);
