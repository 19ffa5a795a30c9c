/* The journal on local files, with group commit. */
#pragma once

#include "journal/journal.h"
#include "os/host.h"

/* Receives each record that recovery finds. A failure ends the recovery. */
struct journal_reader {
    bool (*read)(struct journal_reader *reader, uint64_t seq, struct bytes record,
                 struct error *err);
};

struct file_journal_options {
    struct host host;
    const char *dir; /* Must exist. */
    uint64_t size_bytes_max;
    uint32_t secret;      /* The same at every open. */
    uint64_t first_use;   /* Above every use of an earlier run. Counts up from here. */
    bool is_often_synced; /* Then it bypasses the page cache. */
    struct journal_position position;
    struct journal_reader *reader;
    /* Asked before the journal grows. It takes its first two files whatever the answer. */
    bool (*take_space)(void *context, size_t size);
    /* Called before a commit, with the entries that are not written yet. It must clear `is_bulky`
     * on at least the first that has it, and may shorten that record as it does. May block. */
    void (*bypass)(void *context, struct list *entries);
    void *context;
};

/* Replays the records after `position`, and makes them durable. Blocks. Fails with ERR_DAMAGED,
 * naming file and position, if a frame that had been synced cannot be read. */
MUST_USE bool file_journal_open(const struct file_journal_options *options, struct journal **out,
                                struct error *err);
