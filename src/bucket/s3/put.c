/* PutObject, or for a large object a multipart upload. Each body is read twice: the signature
 * covers its SHA-256, so the store refuses bytes that were changed on their way. */
#include "bucket/s3/call.h"

#include "base/logger.h"

enum { PART_COUNT_MAX = 10000, PARTS_AT_ONCE = 4, HASH_BUFFER_BYTES = 256 * KIB };

struct part {
    struct s3_call call;
    struct upload *upload;
    size_t index;
};

struct upload {
    struct s3_operation *operation;
    struct s3_call control; /* Creates, and then completes or aborts. */
    const char *id_query;
    uint64_t part_bytes;
    size_t part_count, started_count, running_count;
    const char **etags;
    struct part parts[PARTS_AT_ONCE];
};

static bool read_part(struct http_call *http, uint64_t pos, uint8_t *out, size_t size,
                      struct error *err) {
    struct part *part = CONTAINER_OF(http, struct part, call.http);
    struct bucket_source *source = part->call.operation->request->put.source;
    return source->read(source, part->index * part->upload->part_bytes + pos, out, size, err);
}

static bool hash_part(struct part *part, struct error *err) {
    struct http_call *http = &part->call.http;
    AUTO_FREE uint8_t *buffer = mem_alloc_raw(HASH_BUFFER_BYTES);
    AUTO(hasher) *hasher = hasher_new();
    for (uint64_t pos = 0; pos < http->streamed_bytes; pos += HASH_BUFFER_BYTES) {
        if (http_client_is_stopping(part->call.operation->client)) {
            return error_set(err, ERR_STOPPING, "the broker is stopping");
        }
        size_t size = MIN(HASH_BUFFER_BYTES, http->streamed_bytes - pos);
        if (!read_part(http, pos, buffer, size, err)) return false;
        hasher_add(hasher, bytes_at(buffer, size));
    }
    part->call.streamed_hash = hasher_finish(hasher);
    return true;
}

/* A server that is not S3 may answer 200 to anything, and the local copy would then be evicted. */
static bool accept_part(struct s3_call *call, struct error *err) {
    struct part *part = CONTAINER_OF(call, struct part, call);
    const char *etag = http_reply_header(&call->http.reply, "etag");
    if (!s3_is_set(etag) || call->http.reply.sent_bytes != call->http.streamed_bytes) {
        return error_set(err, ERR_INVALID, "the reply confirms no object: see bucket.endpoint");
    }
    part->upload->etags[part->index] = arena_format(&call->operation->arena, "%s", etag);
    return true;
}

static bool prepare_part(struct upload *upload, struct part *part, struct error *err) {
    const struct bucket_request *request = upload->operation->request;
    part->upload = upload;
    part->index = upload->started_count++;
    uint64_t left_bytes = request->put.source->size - part->index * upload->part_bytes;
    part->call = (struct s3_call){
        .operation = upload->operation,
        .kind = BUCKET_PUT,
        .key = request->key,
        .http = {"PUT", .streamed_bytes = MIN(left_bytes, upload->part_bytes), .read = read_part},
        .accept = accept_part,
    };
    return hash_part(part, err);
}

static void ask_for_encryption(struct s3_call *call) {
    const struct s3_options *options = &call->operation->store->options;
    if (options->encryption == S3_ENCRYPTION_DEFAULT) return;
    call->headers[0] =
        (struct http_header){"x-amz-server-side-encryption",
                             options->encryption == S3_ENCRYPTION_KMS ? "aws:kms" : "AES256"};
    if (s3_is_set(options->encryption_key_id)) {
        call->headers[1] = (struct http_header){"x-amz-server-side-encryption-aws-kms-key-id",
                                                options->encryption_key_id};
    }
}

static struct s3_call *prepare_control(struct upload *upload, const char *method,
                                       void (*ended)(struct s3_call *call)) {
    upload->control = (struct s3_call){
        .operation = upload->operation,
        .kind = BUCKET_PUT,
        .key = upload->operation->request->key,
        .query = upload->id_query ?: "uploads=",
        .http.method = method,
        .ended = ended,
    };
    return &upload->control;
}

static void abort_ended(struct s3_call *call) {
    if (call->error.code != ERR_NONE && call->status != 404) {
        logger_warn("the parts of %s stay in the bucket until a lifecycle rule removes them: %s",
                    call->key, call->error.text);
    }
    call->operation->finish(call->operation);
}

/* The store bills for the parts until then. */
static void abort_upload(struct upload *upload) {
    struct s3_call *call = prepare_control(upload, "DELETE", abort_ended);
    call->kind = BUCKET_DELETE;
    call->http.outlives_stop = true;
    s3_call_start(call);
}

static bool accept_completion(struct s3_call *call, struct error *err) {
    const struct xml *result = NULL;
    return s3_call_parse(call, "CompleteMultipartUploadResult", &result, err);
}

static void completion_ended(struct s3_call *call) {
    call->operation->request->error = call->error;
    if (call->error.code == ERR_NONE) {
        call->operation->finish(call->operation);
    } else {
        abort_upload(CONTAINER_OF(call, struct upload, control));
    }
}

static void complete_upload(struct upload *upload) {
    AUTO(writer) body = {0};
    writer_format(&body,
                  "<CompleteMultipartUpload xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">");
    for (size_t i = 0; i < upload->part_count; i++) {
        writer_format(&body, "<Part><PartNumber>%zu</PartNumber>", i + 1);
        xml_write_element(&body, "ETag", upload->etags[i]);
        writer_format(&body, "</Part>");
    }
    writer_format(&body, "</CompleteMultipartUpload>");
    struct s3_call *call = prepare_control(upload, "POST", completion_ended);
    call->headers[0] = (struct http_header){"content-type", "application/xml"};
    call->http.body = arena_copy(&upload->operation->arena, writer_result(&body));
    call->accept = accept_completion;
    s3_call_start(call);
}

static void part_ended(struct s3_call *call);

static void start_next_part(struct upload *upload, struct part *part) {
    struct error *err = &upload->operation->request->error;
    if (err->code != ERR_NONE || upload->started_count == upload->part_count) return;
    if (!prepare_part(upload, part, err)) return;
    part->call.query = arena_format(&upload->operation->arena, "partNumber=%zu&%s", part->index + 1,
                                    upload->id_query);
    part->call.ended = part_ended;
    upload->running_count++;
    s3_call_start(&part->call);
}

/* An abort waits for the other parts too, since one in flight could outlast it. */
static void conclude_if_idle(struct upload *upload) {
    if (upload->running_count > 0) return;
    if (upload->operation->request->error.code == ERR_NONE) {
        complete_upload(upload);
    } else {
        abort_upload(upload);
    }
}

static void part_ended(struct s3_call *call) {
    struct part *part = CONTAINER_OF(call, struct part, call);
    struct error *err = &call->operation->request->error;
    if (err->code == ERR_NONE) *err = call->error;
    part->upload->running_count--;
    start_next_part(part->upload, part);
    conclude_if_idle(part->upload);
}

static bool accept_creation(struct s3_call *call, struct error *err) {
    const struct xml *result = NULL;
    if (!s3_call_parse(call, "InitiateMultipartUploadResult", &result, err)) return false;
    const char *id = xml_child_text(result, "UploadId");
    if (!s3_is_set(id)) return error_set(err, ERR_UNAVAILABLE, "the reply has no UploadId");
    CONTAINER_OF(call, struct upload, control)->id_query =
        arena_format(&call->operation->arena, "uploadId=%s", s3_encode_value(id, &call->arena));
    return true;
}

static void creation_ended(struct s3_call *call) {
    if (call->error.code != ERR_NONE) {
        s3_call_finish_operation(call);
        return;
    }
    struct upload *upload = CONTAINER_OF(call, struct upload, control);
    for (size_t i = 0; i < PARTS_AT_ONCE; i++) start_next_part(upload, &upload->parts[i]);
    conclude_if_idle(upload);
}

void s3_put_start(struct s3_operation *operation) {
    uint64_t size = operation->request->put.source->size;
    struct upload *upload = ARENA_NEW(&operation->arena, struct upload);
    upload->operation = operation;
    upload->part_bytes =
        MAX((uint64_t)operation->store->options.part_bytes, size / PART_COUNT_MAX + 1);
    upload->part_count = (size + upload->part_bytes - 1) / upload->part_bytes;
    upload->etags = ARENA_ARRAY(&operation->arena, const char *, upload->part_count + 1);

    struct s3_call *call = &upload->parts[0].call;
    if (upload->part_count > 1) {
        call = prepare_control(upload, "POST", creation_ended);
        call->accept = accept_creation;
        call->http.outlives_stop = true; /* Without its reply, the upload cannot be aborted. */
    } else if (prepare_part(upload, &upload->parts[0], &operation->request->error)) {
        call->ended = s3_call_finish_operation;
    } else {
        operation->finish(operation);
        return;
    }
    ask_for_encryption(call);
    s3_call_start(call);
}
