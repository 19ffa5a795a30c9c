/* Turns the stream of a sealed session into manifests, and then removes the session, which leaves
 * its logs to nobody. It may be run again after a failure, by any controller. Blocks.
 *
 * Y1: A record counts if it is of the epoch under which the session owns its log, and the manifest
 *     does not have it already.
 * Y2: Edits and replacements do not count, since their blobs were only on that broker's disk. A
 *     compaction is then done again, and a rewind or cut is answered only after a checkpoint.
 * Y3: A blob that a record names first is taken to be new, and is rebuilt and uploaded. So no
 *     record is decoded before its log's manifest is, nor at all if the manifest has it. */
#pragma once

#include "cluster/session.h"

#define REPLAY_FOLDER "replay"

/* Rebuilds the blobs in the data directory, with their tails counted against `tails`. */
MUST_USE bool replay_session(struct session *session, uint32_t sealed, struct budget *tails,
                             struct error *err);
