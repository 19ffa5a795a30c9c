#include "cluster/image.h"

#include "base/envelope.h"
#include "base/sized.h"

#include <stdlib.h>

static const struct envelope PACK_ENVELOPE = {"VCPK", 1};

enum { OBJECT_BYTES = 32, PACKED_BYTES_MIN = 12 };

void image_encode(struct bytes state, const struct blob_objects *objects, struct writer *out) {
    sized_write(out, state);
    blob_objects_encode(objects, out);
}

void image_encode_version(struct bytes state, const struct version *version, struct writer *out) {
    struct blob_objects objects = {0};
    for (size_t i = 0; i < version_extent_count(version); i++) {
        const struct blob *blob = blob_of(version_extent(version, i)->blob);
        if (blob_is_uploaded(blob)) *ARRAY_PUSH(&objects) = blob_object(blob);
    }
    blob_objects_sort(&objects);
    image_encode(state, &objects, out);
    ARRAY_DEINIT(&objects);
}

static bool split(struct bytes image, struct bytes *state, struct blob_objects *out,
                  struct error *err) {
    struct reader in = reader_of(image);
    *state = sized_read(&in);
    for (size_t left = reader_count(&in, OBJECT_BYTES); left > 0; left--) {
        struct blob_object *object = ARRAY_PUSH(out);
        object->blob_id = reader_u64(&in);
        object->generation = reader_u64(&in);
        object->data_bytes = reader_u64(&in);
        object->index_bytes = reader_u64(&in);
        if (object->generation == 0 || object->index_bytes > UINT32_MAX) {
            reader_fail(&in, "an object is out of range");
        }
    }
    return envelope_close(&in, err);
}

bool image_list_objects(struct bytes image, struct blob_objects *out, struct error *err) {
    return split(image, &(struct bytes){0}, out, err);
}

struct image_resolver {
    struct blob_resolver resolver;
    struct blob_table *table;
    struct blob_objects objects;
};

static struct blob_handle *resolve(struct blob_resolver *base, uint64_t id) {
    struct image_resolver *resolver = CONTAINER_OF(base, struct image_resolver, resolver);
    return blob_table_get_foreign(resolver->table, id, blob_objects_find(&resolver->objects, id));
}

bool image_decode(struct bytes image, struct blob_table *table, struct log_state *out,
                  struct error *err) {
    struct image_resolver resolver = {{resolve}, table};
    struct bytes state;
    bool is_read = split(image, &state, &resolver.objects, err) &&
                   log_state_decode(state, &resolver.resolver, out, err);
    ARRAY_DEINIT(&resolver.objects);
    if (!is_read || out->active.blob == NULL) return is_read;
    log_state_deinit(out);
    return error_set(err, ERR_DAMAGED, "its last blob is not finished");
}

void pack_encode(const struct pack *pack, struct writer *out) {
    size_t start_pos = envelope_begin(&PACK_ENVELOPE, out);
    writer_u32(out, (uint32_t)pack->count);
    ARRAY_EACH(each, pack) {
        writer_u64(out, each->log_id);
        sized_write(out, each->image);
    }
    envelope_end(start_pos, out);
}

static int compare_ids(const void *left, const void *right) {
    uint64_t a = ((const struct packed_image *)left)->log_id;
    uint64_t b = ((const struct packed_image *)right)->log_id;
    return (a > b) - (a < b);
}

bool pack_decode(struct bytes bytes, struct pack *out, struct error *err) {
    struct reader in;
    if (!envelope_open(&PACK_ENVELOPE, bytes, &in, err)) return false;
    for (size_t left = reader_count(&in, PACKED_BYTES_MIN); left > 0; left--) {
        struct packed_image *each = ARRAY_PUSH(out);
        each->log_id = reader_u64(&in);
        each->image = sized_read(&in);
    }
    if (out->count > 1) qsort(out->items, out->count, sizeof *out->items, compare_ids);
    return envelope_close(&in, err);
}

struct bytes pack_find(const struct pack *pack, uint64_t log_id) {
    const struct packed_image *found = pack->count == 0
                                           ? NULL
                                           : bsearch(&(struct packed_image){log_id}, pack->items,
                                                     pack->count, sizeof *found, compare_ids);
    return found == NULL ? (struct bytes){0} : found->image;
}
