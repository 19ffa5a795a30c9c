/* Some topics are compacted, as are the internal ones, while every other actor goes on. These say
 * which records may go, and which must not come back. */
#pragma once

#include "sim/workload/ledger.h"

/* Gives a record of a compacted topic one of a few keys. Some become tombstones. */
void compaction_choose_key(struct actor *actor, struct known_record *record);

/* A reader has passed over a record that no cut explains. */
void compaction_note_hole(struct ledger *ledger, struct known_partition *partition, int64_t offset);

/* A reader was given `record`. */
void compaction_check_record(struct actor *reader, const struct known_record *record);
