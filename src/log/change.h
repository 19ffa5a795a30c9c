/* One change to a log, and its form in the journal. It carries every choice that was made for it,
 * such as the time and the blob, so that a replay has the same effect. */
#pragma once

#include "log/version.h"
#include "wire/batch_marker.h"

/* The numbers are stored. */
enum change_kind {
    CHANGE_CREATE = 1,
    CHANGE_APPEND = 2,
    CHANGE_TRIM = 3,
    CHANGE_SEAL = 4,
    CHANGE_EDIT = 5,
    CHANGE_EXPIRE_PRODUCERS = 6,
    CHANGE_ROLL = 7,
    CHANGE_INSTALL = 8, /* Creates a log that has a state from the start. */
    CHANGE_REPLACE = 9,
};

/* Stored in place of CHANGE_APPEND if the record has only the batch's header. The blob's file was
 * synced up to the batch's end before the record was written. */
enum { CHANGE_APPEND_BY_REFERENCE = 10 };

/* Each kind uses a few of the fields. */
struct change {
    enum change_kind kind;
    uint64_t log_id;
    int32_t epoch;   /* CREATE. */
    int64_t offset;  /* TRIM and REPLACE: the new start. For REPLACE, -1 keeps it. */
    int64_t wall_ms; /* APPEND: the time. EXPIRE_PRODUCERS: those idle since before it go. */
    struct edit edit;
    struct bytes state;   /* INSTALL: an encoded log_state. */
    struct version *head; /* REPLACE: takes the place of the extents below `head_end`. */
    int64_t head_end;

    struct blob_handle *blob; /* APPEND, as is the rest. If it is not the active blob, it is new. */
    enum index_choice index_choice;
    struct bytes batch; /* Null if it was stored by reference. */
    struct batch_header header;
    struct marker marker; /* Of a control batch. */
};

enum { CHANGE_HEAD_BYTES_MAX = 32 };

/* A change is stored as a short head, and then its batch, edit, state or version. */
void change_encode_head(const struct change *change, struct writer *out);

/* Turns the head of an append that is no marker into one by reference. Returns how many bytes of
 * the batch must follow it. */
size_t change_make_reference(uint8_t head[CHANGE_HEAD_BYTES_MAX]);

/* Sets the batch, and the header and marker that are read from it. */
MUST_USE bool change_set_batch(struct change *change, struct bytes batch, struct error *err);

/* The result borrows `record`. Release it with change_deinit, even after a failure. */
MUST_USE bool change_decode(struct bytes record, struct blob_resolver *blobs, struct change *out,
                            struct error *err);

/* Only for a change that owns its blob, edit and version, as a decoded one does. */
void change_deinit(struct change *change);
static inline void change_cleanup(struct change *change) {
    change_deinit(change);
}

/* The log of an encoded change, without resolving its blobs. 0 if it is too short. */
uint64_t change_peek_log_id(struct bytes record);
