/* A stopped broker's data directory, as the next start would recover it, and what is wrong with it.
 * Where a start would refuse, the image goes on with what can be salvaged. The order is: open,
 * verify, and perhaps repair. All of it blocks, and one thread at a time may use it.
 *
 * R1: Only image_repair changes the directory. Nothing here changes the bucket.
 * R2: A repair deletes nothing, and overwrites no byte that a log refers to. What it replaces stays
 *     beside the replacement, as NAME.kept-N.
 * R3: Whenever a repair is interrupted, either the directory is as it was, or the broker refuses it
 *     until image_finish_repair has run.
 * R4: No lost offset is used again, unless the end of a log is lost. Then leader epochs rise. */
#pragma once

#include "base/map.h"
#include "blob/spool.h"
#include "bucket/bucket.h"
#include "catalog/catalog.h"
#include "journal/salvage.h"
#include "log/log_state.h"
#include "store/checkpoints.h"

struct image_log {
    struct log_state state;
    const char *topic;    /* NULL if nothing binds it. */
    const char *snapshot; /* NULL unless it is a snapshot's. */
    int32_t partition;

    uint64_t id;

    UT_hash_handle hh; /* The rest is private to this folder. */
    bool is_rebuilt;   /* The checkpoint should have had it. */
    bool is_stray;     /* It is made of a blob that nothing refers to. */
    bool may_lack_end, may_lack_markers;
    uint64_t append_seq;  /* Of its last append in the journal. */
    uint64_t diverted_id; /* Appends that name this blob go to the active one. */
};

struct blob_use {
    struct image_log *log;
    struct extent extent; /* An owned copy. The active one may be empty. */
};

enum blob_place_kind { ON_DISK, IN_BUCKET, PLACE_KIND_COUNT };

/* Sound batches that follow each other. */
struct batch_run {
    enum blob_place_kind place;
    uint64_t start_pos, end_pos;
    struct offset_range offsets;
};

/* Bytes of a blob's file that the journal holds, and the file may not. */
struct tail {
    uint64_t pos;
    struct bytes bytes;
};

struct tails {
    ARRAY_FIELDS(struct tail);
};

enum blob_state { BLOB_ABSENT, BLOB_UNCHECKED, BLOB_SOUND, BLOB_DAMAGED };

struct image_blob {
    struct blob_handle handle;
    struct blob_object object; /* Its generation is 0 if there is none. */
    bool has_file[2];          /* By enum spool_kind. */
    bool has_keys;
    struct tails tails[2];       /* Likewise. Each is in order. */
    ARRAY(struct blob_use) uses; /* By position, the longest first. */

    enum blob_state states[PLACE_KIND_COUNT]; /* These come from its check. */
    ARRAY(struct batch_run) runs;             /* By position. They may overlap. */
    bool has_damaged_keys;
    bool is_foreign; /* Its data file is another blob's. */

    bool was_used;  /* The rest is private to this folder. */
    bool has_grown; /* Since the checkpoint, so its files may be unsynced. */
    UT_hash_handle hh;
};

struct damage {
    const char *place; /* A file's path within the directory, or an object's URL. */
    int64_t pos;       /* Or -1. */
    const char *cause;
};

/* The end is INT64_MAX where it is not known whether any record followed the start. */
struct loss {
    const struct image_log *log;
    struct offset_range offsets;
};

struct image_options {
    struct host host;
    const char *dir;
    /* NULL leaves objects unchecked. A bucket needs a real host. */
    struct bucket *bucket;
    bool is_bucket_lost; /* Takes every object for missing. */
    void (*on_progress)(void *context, uint64_t done_bytes, uint64_t total_bytes); /* Or NULL. */
    void *context;
};

struct image {
    struct image_options options;
    struct store_facts facts;
    struct catalog_content catalog;
    struct image_log *logs;          /* Those that are bound: by topic, snapshot and partition. */
    struct image_blob *blobs;        /* By id. */
    struct salvaged_records records; /* Those of the journal that were replayed. */
    struct blob_resolver resolver;
    const char *bucket_url;     /* Of the last run that had one, or NULL. */
    bool has_unfinished_repair; /* Then nothing else has been read. */

    ARRAY(struct damage) damages;
    ARRAY(struct loss) losses; /* Complete after image_verify, and in the order of the logs. */
    ARRAY(const char *) notes; /* What else a repair would cost or do, as sentences. */
    uint64_t checked_bytes;
    size_t checked_blob_count, unchecked_object_count;

    struct arena arena; /* The rest is private to this folder. */
    struct file *lock;
    struct host shadow; /* Its disk only reads. */
    struct bytes claims;
    uint32_t incarnation; /* The highest that has left a trace. */
    uint64_t new_id_count, total_bytes;
    bool has_facts, is_checkpoint_damaged, is_catalog_damaged, is_catalog_changed;
    bool may_lack_ends; /* Of some logs. */
};

/* Takes the directory's lock, and reads all but the blobs. Damage is no failure. Fails with
 * ERR_BUSY while a broker runs, with ERR_NOT_FOUND if it is no data directory, and with
 * ERR_UNSUPPORTED if a newer release wrote it. */
MUST_USE bool image_open(const struct image_options *options, struct image **out,
                         struct error *err);
void image_close(struct image *image);
static inline void image_cleanup(struct image **image) {
    image_close(*image);
}

/* Both may give NULL. */
struct image_log *image_find_log(const struct image *image, uint64_t id);
struct image_blob *image_find_blob(const struct image *image, uint64_t id);

/* The journal's frames since the checkpoint. */
MUST_USE bool image_find_frames(struct image *image, struct found_frames *out, struct error *err);

/* Such as "orders-3". It lives as long as the image. */
const char *image_log_name(struct image *image, const struct image_log *log);

/* Each reads all that a log refers to, of one blob or of all. Call one of them, once. */
MUST_USE bool image_verify_blob(struct image *image, struct image_blob *blob, struct error *err);
MUST_USE bool image_verify(struct image *image, struct error *err);

/* After image_verify. Fails with ERR_INVALID if a repair might give up what the bucket has. */
MUST_USE bool image_check_repairable(const struct image *image, struct error *err);

/* After image_verify has found damage. `report` is stored as repair-N.txt, and `*number` is N.
 * Afterwards the image may only be closed. */
MUST_USE bool image_repair(struct image *image, struct bytes report, uint32_t *number,
                           struct error *err);

/* For an image that has an unfinished repair. Afterwards it may only be closed. */
MUST_USE bool image_finish_repair(struct image *image, uint32_t *number, struct error *err);
