/* GetObject, for a range. */
#include "bucket/s3/call.h"

#include <stdlib.h>

/* Reads a number and the one character `after` it. */
static bool take_number(const char **text, char after, uint64_t *out) {
    char *end = NULL;
    *out = strtoull(*text, &end, 10);
    if (end == *text || *end != after) return false;
    *text = end + 1;
    return true;
}

/* A short read tells the caller that the object ends there, so the reply must prove that. */
static bool is_asked_range(const struct bucket_request *request, const struct http_reply *reply) {
    if (reply->status == 200) { /* The whole object. */
        const char *length = http_reply_header(reply, "content-length");
        return length != NULL && (request->get.pos == 0 || reply->body_bytes == 0);
    }
    const char *range = http_reply_header(reply, "content-range");
    if (range == NULL || strncmp(range, "bytes ", 6) != 0) return false;
    range += 6;
    uint64_t first = 0;
    uint64_t last = 0;
    uint64_t total = 0;
    if (!take_number(&range, '-', &first) || !take_number(&range, '/', &last) ||
        first != request->get.pos || last + 1 != first + reply->body_bytes) {
        return false;
    }
    return reply->body_bytes == request->get.size ||
           (take_number(&range, '\0', &total) && last + 1 == total);
}

static bool accept_range(struct s3_call *call, struct error *err) {
    struct bucket_request *request = call->operation->request;
    if (call->status == 416) return true; /* It starts past the end. */
    if (!is_asked_range(request, &call->http.reply)) {
        return error_set(err, ERR_UNAVAILABLE, "the reply is not the range that was asked for");
    }
    request->get.read_bytes = call->http.reply.body_bytes;
    return true;
}

void s3_get_start(struct s3_operation *operation) {
    struct bucket_request *request = operation->request;
    request->get.read_bytes = 0;
    const char *range = arena_format(&operation->arena, "bytes=%" PRIu64 "-%" PRIu64,
                                     request->get.pos, request->get.pos + request->get.size - 1);
    struct s3_call *call = ARENA_NEW(&operation->arena, struct s3_call);
    struct scatter target =
        bucket_get_target(request, ARENA_NEW(&operation->arena, struct scatter_piece));
    *call = (struct s3_call){
        .operation = operation,
        .kind = BUCKET_GET,
        .key = request->key,
        .headers = {{"range", range}},
        .http = {.method = "GET", .out = target, .out_bytes = request->get.size},
        .accept = accept_range,
        .ended = s3_call_finish_operation,
    };
    s3_call_start(call);
}
