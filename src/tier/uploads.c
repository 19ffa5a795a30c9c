#include "tier/uploads.h"

#include "blob/blob_table.h"
#include "store/stored_log.h"

#define WORK "uploading to the bucket"

uint64_t uploads_collect(struct uploads *uploads, const struct tier_context *context,
                         const struct claims *claims) {
    uint64_t failed_generation = 0;
    for (struct upload *upload = uploads->slots; upload < uploads->slots + UPLOAD_COUNT_MAX;
         upload++) {
        if (!call_collect(&upload->call)) continue;
        struct object_source *source = &upload->source;
        if (call_has_failed(&upload->call)) {
            failed_generation = MAX(failed_generation, source->object.generation);
            backoff_fail(&uploads->backoff, context, WORK, &upload->call.request.error);
        } else {
            blob_files(source->blob)->safe_generation = claims_next_generation(claims);
            blob_table_add_object(store_blobs(context->store), source->blob, &source->object);
            uploads->uploaded_bytes += source->source.size;
            uploads->uploaded_count++;
            backoff_succeed(&uploads->backoff, WORK);
        }
        blob_handle_unref(&TAKE(source->blob)->handle);
    }
    return failed_generation;
}

static bool is_under_way(const struct uploads *uploads, const struct blob *blob) {
    for (size_t i = 0; i < UPLOAD_COUNT_MAX; i++) {
        if (uploads->slots[i].source.blob == blob) return true;
    }
    return false;
}

/* The oldest; but any after a failure, so that a blob that cannot be read holds up no other. */
static struct blob_handle *take_next(struct uploads *uploads, const struct tier_context *context) {
    struct aged_blobs *waiting = &uploads->waiting;
    size_t index = waiting->count - 1;
    if (uploads->backoff.failure_count > 0) index = random_u64(context->random) % waiting->count;
    struct blob *blob = waiting->items[index].blob;
    ARRAY_REMOVE(waiting, index, 1);
    return &blob->handle;
}

static void begin(struct uploads *uploads, struct upload *upload,
                  const struct tier_context *context, uint64_t generation) {
    AUTO(blob_handle) *handle = take_next(uploads, context);
    struct blob *blob = blob_of(handle);
    if (blob_is_uploaded(blob) || is_under_way(uploads, blob)) return;
    struct error err;
    if (!object_source_init(&upload->source, blob, generation, &err)) {
        backoff_fail(&uploads->backoff, context, WORK, &err);
        return;
    }
    blob_handle_ref(handle);
    upload->key = object_key(store_cluster_id(context->store), handle->id, generation);
    call_begin(&upload->call, context,
               &(struct bucket_request){.verb = BUCKET_PUT,
                                        .key = upload->key.text,
                                        .put.source = &upload->source.source});
}

void uploads_begin(struct uploads *uploads, const struct tier_context *context,
                   struct claims *claims) {
    if (!claims_reach(claims, 0)) return;
    for (size_t i = 0; i < UPLOAD_COUNT_MAX; i++) {
        while (!uploads->slots[i].call.is_open && uploads->waiting.count > 0 &&
               backoff_is_due(&uploads->backoff, context)) {
            begin(uploads, &uploads->slots[i], context, claims->generation);
        }
    }
}

bool uploads_include(const struct uploads *uploads, uint64_t blob_id, uint64_t generation) {
    for (size_t i = 0; i < UPLOAD_COUNT_MAX; i++) {
        const struct blob_object *object = &uploads->slots[i].source.object;
        if (uploads->slots[i].call.is_open && object->blob_id == blob_id &&
            object->generation == generation) {
            return true;
        }
    }
    return false;
}

bool uploads_are_idle(const struct uploads *uploads) {
    for (size_t i = 0; i < UPLOAD_COUNT_MAX; i++) {
        if (uploads->slots[i].call.is_open) return false;
    }
    return true;
}
