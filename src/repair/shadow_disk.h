/* A disk that reads through to another and never changes it: what is written stays in memory. So
 * SQLite and the journal's replay, which both write when they open, leave the evidence alone.
 *
 * A block that cannot be read gives zeros, for the checksums above to find. A file that cannot be
 * opened is still an error. One thread at a time may use it. */
#pragma once

#include "os/disk.h"

struct disk *shadow_disk_new(struct disk *real);
void shadow_disk_free(struct disk *disk); /* Its files must be closed. */

/* A copy of a whole file in `arena`, or null if it is missing. From then on the file is used
 * without I/O, so any failure is one of its content. */
MUST_USE bool shadow_disk_load(struct disk *disk, const char *path, struct arena *arena,
                               struct bytes *out, struct error *err);

/* Frees what is held of the files, which must be closed, and forgets what was written. */
void shadow_disk_reset(struct disk *disk);
