#include "tier/point_record.h"

#include "base/envelope.h"

#include <stdio.h>
#include <stdlib.h>

enum { OBJECT_ENCODED_BYTES = 32 };

static const struct envelope POINT_ENVELOPE = {"VRVP", 1};

static int compare_ids(const void *left, const void *right) {
    const struct blob_object *a = left;
    const struct blob_object *b = right;
    return (a->blob_id > b->blob_id) - (a->blob_id < b->blob_id);
}

static int compare_objects(const void *left, const void *right) {
    const struct blob_object *a = left;
    const struct blob_object *b = right;
    return compare_ids(a, b) ?: (a->generation > b->generation) - (a->generation < b->generation);
}

void blob_objects_sort(struct blob_objects *objects) {
    if (objects->count < 2) return;
    qsort(objects->items, objects->count, sizeof *objects->items, compare_objects);
    size_t count = 1;
    ARRAY_EACH(object, objects) {
        if (compare_objects(object, &objects->items[count - 1]) == 0) continue;
        objects->items[count++] = *object;
    }
    objects->count = count;
}

const struct blob_object *blob_objects_find(const struct blob_objects *objects, uint64_t blob_id) {
    struct blob_object wanted = {blob_id};
    if (objects->count == 0) return NULL;
    return bsearch(&wanted, objects->items, objects->count, sizeof wanted, compare_ids);
}

bool blob_objects_include(const struct blob_objects *objects, uint64_t blob_id,
                          uint64_t generation) {
    struct blob_object wanted = {blob_id, generation};
    return objects->count > 0 &&
           bsearch(&wanted, objects->items, objects->count, sizeof wanted, compare_objects) != NULL;
}

void blob_objects_encode(const struct blob_objects *objects, struct writer *out) {
    writer_u32(out, (uint32_t)objects->count);
    ARRAY_EACH(object, objects) {
        writer_u64(out, object->blob_id);
        writer_u64(out, object->generation);
        writer_u64(out, object->data_bytes);
        writer_u64(out, object->index_bytes);
    }
}

struct object_key point_key(uint64_t generation) {
    struct object_key key;
    (void)snprintf(key.text, sizeof key.text, POINT_FOLDER "%016" PRIx64 ".point", generation);
    return key;
}

bool point_parse_key(const char *key, uint64_t *generation) {
    if (strncmp(key, POINT_FOLDER, strlen(POINT_FOLDER)) != 0) return false;
    *generation = strtoull(key + strlen(POINT_FOLDER), NULL, 16);
    struct object_key expected = point_key(*generation);
    return *generation > 0 && strcmp(key, expected.text) == 0;
}

void point_record_encode(const struct point_record *record, struct writer *out) {
    size_t start_pos = envelope_begin(&POINT_ENVELOPE, out);
    writer_bytes(out, bytes_at(record->cluster_id.bytes, sizeof record->cluster_id.bytes));
    writer_u64(out, record->generation);
    writer_i64(out, record->wall_ms);
    writer_u32(out, record->incarnation);
    writer_i32(out, record->epoch_max);
    blob_objects_encode(&record->objects, out);
    writer_bytes(out, record->state);
    envelope_end(start_pos, out);
}

bool point_record_decode(struct bytes bytes, struct point_record *out, struct error *err) {
    *out = (struct point_record){0};
    struct reader in;
    if (!envelope_open(&POINT_ENVELOPE, bytes, &in, err)) return false;
    reader_copy(&in, out->cluster_id.bytes, sizeof out->cluster_id.bytes);
    out->generation = reader_u64(&in);
    out->wall_ms = reader_i64(&in);
    out->incarnation = reader_u32(&in);
    out->epoch_max = reader_i32(&in);
    if (uuid_is_zero(out->cluster_id) || out->wall_ms < 0 || out->epoch_max < 0) {
        reader_fail(&in, "its cluster id, time or epoch is impossible");
    }
    for (size_t left = reader_count(&in, OBJECT_ENCODED_BYTES); left > 0; left--) {
        struct blob_object *object = ARRAY_PUSH(&out->objects);
        object->blob_id = reader_u64(&in);
        object->generation = reader_u64(&in);
        object->data_bytes = reader_u64(&in);
        object->index_bytes = reader_u64(&in);
        if (object->generation == 0 || object->data_bytes > INT64_MAX / 2 ||
            object->index_bytes > UINT32_MAX) {
            reader_fail(&in, "an object is impossible");
        }
    }
    blob_objects_sort(&out->objects);
    out->state = reader_bytes(&in, reader_left(&in));
    return envelope_close(&in, err);
}

uint64_t point_record_data_bytes(const struct point_record *record) {
    uint64_t size = 0;
    ARRAY_EACH(object, &record->objects) size += object_stored_bytes(object);
    return size;
}
