/* The bucket: that it is the right one, what a damaged checkpoint forgot of it, and reads. */
#include "base/envelope.h"
#include "os/latch.h"
#include "repair/internal.h"
#include "tier/claim_record.h"

static bool call(struct image *image, struct bucket_request *request, struct error *err) {
    struct latch latch;
    request->done = latch_init(&latch);
    bucket_submit(image->options.bucket, request);
    latch_wait(&latch);
    if (request->error.code == ERR_NONE) return true;
    *err = request->error;
    return error_wrap(err, "bucket %s", image->options.bucket->url);
}

static bool read_key(struct image *image, const char *key, uint64_t pos, uint8_t *out, size_t size,
                     size_t *read_bytes, struct error *err) {
    struct bucket_request request = {.verb = BUCKET_GET, .key = key, .get = {pos, size, out}};
    *read_bytes = 0;
    if (!call(image, &request, err)) return err->code == ERR_NOT_FOUND;
    *read_bytes = request.get.read_bytes;
    return true;
}

bool image_read_object(struct image *image, const struct blob_object *object, uint64_t pos,
                       uint8_t *out, size_t size, size_t *read_bytes, struct error *err) {
    *read_bytes = 0;
    if (image->options.bucket == NULL) return true;
    struct object_key key =
        object_key(image->facts.cluster_id, object->blob_id, object->generation);
    return read_key(image, key.text, pos, out, size, read_bytes, err);
}

const char *image_object_url(struct image *image, const struct blob_object *object) {
    struct object_key key =
        object_key(image->facts.cluster_id, object->blob_id, object->generation);
    const char *url =
        image->options.bucket == NULL ? image->bucket_url : image->options.bucket->url;
    return arena_format(&image->arena, "%s/%s", url ?: "bucket", key.text);
}

static void bucket_keys_cleanup(struct bucket_keys *keys) {
    ARRAY_DEINIT(keys);
}

static bool list_keys(struct image *image, const char *folder, struct bucket_keys *out,
                      struct error *err) {
    for (bool has_more = true; has_more;) {
        AUTO(bucket_keys) page = {0};
        struct bucket_request request = {
            .verb = BUCKET_LIST,
            .key = folder,
            .list = {out->count == 0 ? NULL : out->items[out->count - 1], &image->arena, &page},
        };
        if (!call(image, &request, err)) return false;
        ARRAY_EACH(key, &page) *ARRAY_PUSH(out) = *key;
        has_more = request.list.has_more;
    }
    return true;
}

/* The latest claim stands in for a record that is lost, if this cluster wrote it. */
static bool adopt_claim(struct image *image, struct claim claim, bool *is_adopted,
                        struct error *err) {
    uint8_t content[256];
    size_t size = 0;
    struct object_key key = claim_key(claim);
    if (!read_key(image, key.text, 0, content, sizeof content, &size, err)) return false;
    struct reader in = reader_of(bytes_at(content, size));
    struct uuid cluster_id;
    reader_bytes(&in, ENVELOPE_BYTES - sizeof(uint32_t) + sizeof claim);
    reader_copy(&in, cluster_id.bytes, sizeof cluster_id.bytes);
    uint32_t incarnation = reader_u32(&in);
    *is_adopted = envelope_has_good_crc(bytes_at(content, size)) &&
                  uuid_equal(cluster_id, image->facts.cluster_id);
    if (!*is_adopted) return true;
    image->incarnation = MAX(image->incarnation, incarnation);
    AUTO(writer) out = {0};
    claim_record_encode(&(struct claim_record){.url = (char *)image->options.bucket->url,
                                               .drawn = claim.generation,
                                               .won = claim},
                        &out);
    image->claims = arena_copy(&image->arena, writer_result(&out));
    return true;
}

/* In another bucket every object would seem to be missing. */
static bool check_claim(struct image *image, const struct claim_record *record, struct error *err) {
    AUTO(bucket_keys) keys = {0};
    if (!list_keys(image, CLAIM_FOLDER, &keys, err)) return false;
    struct claim latest = {0};
    ARRAY_EACH(key, &keys) {
        struct claim claim;
        if (!claim_parse_key(*key, &claim)) continue;
        if (claim_record_knows(record, claim)) return true;
        if (claim.generation > latest.generation) latest = claim;
    }
    bool is_ours = false;
    if (image->is_checkpoint_damaged && latest.generation > 0 &&
        !adopt_claim(image, latest, &is_ours, err)) {
        return false;
    }
    bool has_objects = false;
    MAP_EACH(blob, image->blobs) has_objects |= blob->object.generation != 0;
    if (is_ours || !has_objects) return true;
    return error_set(err, ERR_INVALID,
                     "bucket %s lacks the claim of this data directory, whose bucket was %s. Check "
                     "the bucket's settings, or pass --bucket-lost if it is gone for good",
                     image->options.bucket->url, image->bucket_url ?: "not recorded");
}

static bool adopt_object(struct image *image, struct blob_object object, struct error *err) {
    uint8_t header[OBJECT_HEADER_BYTES];
    size_t size = 0;
    if (!image_read_object(image, &object, 0, header, sizeof header, &size, err)) return false;
    struct reader in = reader_of(bytes_at(header, size));
    reader_bytes(&in, OBJECT_HEADER_BYTES - 2 * sizeof(uint64_t));
    object.data_bytes = reader_u64(&in);
    object.index_bytes = reader_u64(&in);
    if (reader_ok(&in) && object.data_bytes <= UINT32_MAX && object.index_bytes <= UINT32_MAX) {
        image_blob(image, object.blob_id)->object = object;
    }
    return true;
}

static bool adopt_objects(struct image *image, struct error *err) {
    AUTO(bucket_keys) keys = {0};
    struct object_key folder = object_folder(image->facts.cluster_id);
    if (!list_keys(image, folder.text, &keys, err)) return false;
    for (size_t i = keys.count; i-- > 0;) { /* The latest generation first. */
        struct blob_object object = {0};
        if (!object_parse_key(image->facts.cluster_id, keys.items[i], &object.blob_id,
                              &object.generation)) {
            continue;
        }
        bool is_known = image_blob(image, object.blob_id)->object.generation != 0;
        if (!is_known && !adopt_object(image, object, err)) return false;
    }
    return true;
}

bool image_meet_bucket(struct image *image, struct error *err) {
    struct claim_record record;
    bool is_met = claim_record_decode(image->claims, &record, err);
    if (record.url != NULL) image->bucket_url = arena_format(&image->arena, "%s", record.url);
    if (is_met && image->options.bucket != NULL) {
        is_met = check_claim(image, &record, err) &&
                 (!image->is_checkpoint_damaged || adopt_objects(image, err));
    }
    claim_record_deinit(&record);
    return is_met;
}
