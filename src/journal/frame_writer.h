/* Turns entries into frames, in whichever file it is given. One thread at a time may use it. A
 * failed write or sync halts the executor, since its outcome is unknown. */
#pragma once

#include "base/metrics.h"
#include "journal/journal.h"
#include "os/host.h"

struct frame_writer {
    struct host host;
    uint32_t secret;
    uint8_t *buffer; /* Allocated on first use. */

    struct file *file; /* NULL when it needs one. */
    uint64_t file_bytes;
    uint64_t use;
    uint64_t pos;
    uint64_t frame_count;
    uint64_t synced_count;
    bool needs_sync;

    struct list unwritten; /* The first `record_pos` bytes of the first one have been written. */
    size_t record_pos;
    struct list written;

    atomic_uint_fast64_t written_bytes; /* Any thread may read these two. */
    struct histogram sync_durations;
};

void frame_writer_deinit(struct frame_writer *writer);

/* Takes `file`. */
void frame_writer_begin_file(struct frame_writer *writer, struct file *file, uint64_t size_bytes);

/* Syncs and closes the file, if there is one, and moves on to the next use. */
void frame_writer_end_file(struct frame_writer *writer);

/* Moves entries from `unwritten` to `written`, until there are none, or a commit's worth has been
 * written, or the next is bulky, or it needs a file. Then syncs if any of them needs that. */
void frame_writer_commit(struct frame_writer *writer);
