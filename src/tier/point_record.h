/* The root of a restore point: its name in the bucket, and its content. No I/O. */
#pragma once

#include "base/array.h"
#include "blob/object.h"

#define POINT_FOLDER "points/"

struct blob_objects {
    ARRAY_FIELDS(struct blob_object);
};

/* Sorts by id and generation, and drops repeats. */
void blob_objects_sort(struct blob_objects *objects);

/* Both need a sorted list. The first gives any object of the blob, or NULL. */
const struct blob_object *blob_objects_find(const struct blob_objects *objects, uint64_t blob_id);
bool blob_objects_include(const struct blob_objects *objects, uint64_t blob_id,
                          uint64_t generation);

void blob_objects_encode(const struct blob_objects *objects, struct writer *out);

struct point_record {
    struct uuid cluster_id;
    uint64_t generation; /* No two points have the same. The highest is the latest. */
    int64_t wall_ms;
    uint32_t incarnation;
    int32_t epoch_max;
    struct blob_objects objects; /* Owned and sorted. All that the state refers to. */
    struct bytes state;          /* Borrowed. The tier does not look into it. */
};

struct object_key point_key(uint64_t generation);
bool point_parse_key(const char *key, uint64_t *generation); /* False unless point_key gives it. */

void point_record_encode(const struct point_record *record, struct writer *out);

/* Fails with ERR_DAMAGED or ERR_UNSUPPORTED. Release the record even then. */
MUST_USE bool point_record_decode(struct bytes bytes, struct point_record *out, struct error *err);

static inline void point_record_cleanup(struct point_record *record) {
    ARRAY_DEINIT(&record->objects);
}

uint64_t point_record_data_bytes(const struct point_record *record);
