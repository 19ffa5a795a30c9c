/* The journal: one ordered stream of records, made durable in groups. This is its interface;
 * file_journal.h opens the one on local files, and cluster/stream.h the one in a bucket. Any thread
 * may call.
 *
 * N1: Records get consecutive sequence numbers, and become durable in that order.
 * N2: A submission never fails and never waits. A full journal delays completions instead.
 * N3: A record larger than the whole journal completes too, once a checkpoint covers it. */
#pragma once

#include "base/writer.h"
#include "os/chunk.h"
#include "os/job.h"

enum { JOURNAL_HEAD_BYTES_MAX = 32 };

enum journal_need {
    JOURNAL_SYNCED,
    JOURNAL_WRITTEN, /* It need only outlive the process. */
};

/* A record is its head and then its body. An entry with no head is no record: it only waits for
 * those before it. Embed it, and leave it in place until `complete` runs. */
struct journal_entry {
    uint8_t head[JOURNAL_HEAD_BYTES_MAX];
    size_t head_bytes;
    struct chunk *body; /* May be NULL. Borrowed. */
    size_t body_bytes;  /* How much of it the record has. */
    int32_t epoch;      /* Of the log that it changes. Only a cluster's journal keeps it. */
    bool is_bulky;      /* The journal may ask for its body to be stored elsewhere. */
    enum journal_need need;
    /* Runs on a worker, under no lock, in order. May free the entry. The tasks that it adds to
     * `wake` are posted once the whole group is complete. */
    void (*complete)(struct journal_entry *entry, struct list *wake);

    uint64_t seq; /* The rest is the journal's. */
    struct link link;
};

/* All records after `seq` are found from here. The other fields are the implementation's. A new
 * journal starts from zeros. */
struct journal_position {
    uint64_t seq;
    uint64_t use;
    uint64_t pos;
    uint64_t frame_count;
};

struct journal {
    const struct journal_functions *functions;
};

struct journal_functions {
    void (*start)(struct journal *journal, struct job *checkpoint);
    uint64_t (*submit)(struct journal *journal, struct journal_entry *entry);
    void (*cork)(struct journal *journal);
    void (*uncork)(struct journal *journal);
    struct journal_position (*position)(struct journal *journal);
    void (*release)(struct journal *journal, struct journal_position position);
    uint64_t (*begin_wipe)(struct journal *journal);
    bool (*has_wiped)(struct journal *journal, uint64_t ticket);
    void (*stop)(struct journal *journal, struct task *stopped);
    void (*close)(struct journal *journal);
    void (*write_metrics)(struct journal *journal, struct writer *page);
};

/* Before the first submission. The journal requests `checkpoint` when it wants room. */
static inline void journal_start(struct journal *journal, struct job *checkpoint) {
    journal->functions->start(journal, checkpoint);
}

/* Returns the record's sequence number. May be called under any lock above RANK_JOURNAL. */
static inline uint64_t journal_submit(struct journal *journal, struct journal_entry *entry) {
    return journal->functions->submit(journal, entry);
}

/* While the journal is corked, submissions do not wake its writer. Every uncork does. */
static inline void journal_cork(struct journal *journal) {
    journal->functions->cork(journal);
}

static inline void journal_uncork(struct journal *journal) {
    journal->functions->uncork(journal);
}

/* Its `seq` is that of the last record submitted, which may not be durable yet. */
static inline struct journal_position journal_position(struct journal *journal) {
    return journal->functions->position(journal);
}

/* Says that a durable checkpoint holds all that comes before `position`. */
static inline void journal_release(struct journal *journal, struct journal_position position) {
    journal->functions->release(journal, position);
}

/* Has every record that has completed overwritten, once a checkpoint covers it. The result is a
 * ticket for journal_has_wiped. */
static inline uint64_t journal_begin_wipe(struct journal *journal) {
    return journal->functions->begin_wipe(journal);
}

static inline bool journal_has_wiped(struct journal *journal, uint64_t ticket) {
    return journal->functions->has_wiped(journal, ticket);
}

/* All entries must have completed, the last of them synced. The position that the journal gives
 * after `stopped` leaves nothing to replay. */
static inline void journal_stop(struct journal *journal, struct task *stopped) {
    journal->functions->stop(journal, stopped);
}

/* Blocks. The journal must have stopped, or never started. */
static inline void journal_close(struct journal *journal) {
    if (journal != NULL) journal->functions->close(journal);
}

static inline void journal_write_metrics(struct journal *journal, struct writer *page) {
    journal->functions->write_metrics(journal, page);
}
