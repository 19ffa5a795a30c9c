/* The data directory of a restore. All of this blocks, and runs before the store is opened.
 *
 * I1: The file `restoring` is there before anything else is written, and goes only when the broker
 *     is about to serve. So a directory that has it holds nothing of value. */
#pragma once

#include "history/restore_state.h"
#include "os/host.h"

enum restore_dir_kind { RESTORE_DIR_EMPTY, RESTORE_DIR_UNFINISHED, RESTORE_DIR_USED };

/* Creates nothing. Files that no broker would have written do not count. */
MUST_USE bool restore_dir_inspect(struct disk *disk, const char *dir, enum restore_dir_kind *out,
                                  struct error *err);

/* Takes the directory's lock, marks it, and removes what an unfinished restore has left. */
MUST_USE bool restore_dir_begin(struct disk *disk, const char *dir, struct file **lock,
                                struct error *err);

/* Writes the checkpoint and the catalog. */
MUST_USE bool restore_dir_fill(struct host host, const char *dir, const struct store_facts *facts,
                               const struct restore_state *state,
                               const struct bucket_rows *bucket_rows, struct error *err);

MUST_USE bool restore_dir_end(struct disk *disk, const char *dir, struct error *err);
