/* Writes bulk data once. If a commit adds `bypass_bytes` to a blob, that blob's file is written and
 * synced first, and the journal gets only the batches' headers. Whatever keeps a file from being
 * synced leaves its batches to the journal.
 *
 * Y1: When a reference is written, its blob's file is durable up to the batch's end. */
#pragma once

#include "log/change.h"
#include "store/store.h"

/* Whether to submit it as bulky. */
bool bypass_is_candidate(const struct store *store, const struct change *change);

/* Settles a commit's worth of the bulky entries, which are those of a struct log_entry. Blocks. */
void bypass_entries(struct store *store, struct list *entries);
