/* A frame of a stream: the records of one commit, as one object. No I/O. */
#pragma once

#include "base/reader.h"
#include "cluster/keys.h"
#include "journal/journal.h"

/* `entries` are linked by their `link`, and those that are records have consecutive numbers. */
void stream_frame_encode(struct object_name name, const struct list *entries, struct writer *out);

struct stream_record {
    uint64_t seq;
    int32_t epoch;
    struct bytes bytes; /* Borrowed from the frame. */
};

struct stream_frame {
    struct reader in;
    uint64_t next_seq;
};

/* Fails with ERR_DAMAGED or ERR_UNSUPPORTED, also if it is another frame than `name`. */
MUST_USE bool stream_frame_open(struct bytes content, struct object_name name,
                                struct stream_frame *out, struct error *err);

/* False at the end. Then close it, which tells whether all was read. */
bool stream_frame_next(struct stream_frame *frame, struct stream_record *out);
MUST_USE bool stream_frame_close(struct stream_frame *frame, struct error *err);
