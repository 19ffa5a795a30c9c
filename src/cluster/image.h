/* A log's image: its state, and the objects of its blobs. A manifest is an image that names an
 * object for every blob. A pack is an object that holds several manifests. No I/O. */
#pragma once

#include "blob/blob_table.h"
#include "log/log_state.h"
#include "tier/point_record.h"

/* `state` is encoded, and `objects` are sorted. */
void image_encode(struct bytes state, const struct blob_objects *objects, struct writer *out);

/* The same with the objects that the version's blobs have by now. */
void image_encode_version(struct bytes state, const struct version *version, struct writer *out);

/* The result's blobs are foreign to the table, unless they are in use there. */
MUST_USE bool image_decode(struct bytes image, struct blob_table *table, struct log_state *out,
                           struct error *err);

/* Adds the objects to `out`. */
MUST_USE bool image_list_objects(struct bytes image, struct blob_objects *out, struct error *err);

struct packed_image {
    uint64_t log_id;
    struct bytes image;
};

struct pack {
    ARRAY_FIELDS(struct packed_image);
};

static inline void pack_cleanup(struct pack *pack) {
    ARRAY_DEINIT(pack);
}

void pack_encode(const struct pack *pack, struct writer *out);

/* The result borrows `bytes`, and is in order of id. Release it even after a failure. */
MUST_USE bool pack_decode(struct bytes bytes, struct pack *out, struct error *err);

/* Null if a decoded pack lacks the log. */
struct bytes pack_find(const struct pack *pack, uint64_t log_id);
