/* Removes the key indexes of the blobs that no topic holds, so that snapshots keep none on the
 * disk. One that is needed after all is built again. Blocks, and only logs a failure. */
#pragma once

#include "partition/topics.h"

void idle_keys_remove(struct disk *disk, const char *data_dir, struct topics *topics);
