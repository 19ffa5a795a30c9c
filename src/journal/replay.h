/* Recovery's reading of the journal files. */
#pragma once

#include "journal/file_journal.h"
#include "journal/pool.h"

/* Fills in each file's use, passes the records after `*position` to `reader`, and syncs the files
 * that held them. Moves `*position` to the end of the journal. */
MUST_USE bool journal_replay(struct pool *pool, uint32_t secret, struct journal_reader *reader,
                             struct journal_position *position, struct error *err);
