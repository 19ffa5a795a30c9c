#include "bucket/s3/call.h"

#include "base/logger.h"
#include "bucket/s3/refusal.h"

enum { TRY_COUNT_MAX = 5, FIRST_PAUSE_MS = 100 };

static void begin_try(struct http_step *step);

static void free_try(struct s3_call *call) {
    http_reply_deinit(&call->http.reply);
    ARRAY_DEINIT(&call->signed_headers);
    arena_deinit(&call->arena);
}

static void post(struct s3_call *call, void (*run)(struct http_step *step), int64_t delay_ms) {
    call->step.run = run;
    http_client_post(call->operation->client, &call->step, delay_ms);
}

/* Between half and all of a pause that doubles, so that calls that failed together part. */
static int64_t pause_ms(const struct s3_call *call) {
    uint64_t half_ms = (uint64_t)FIRST_PAUSE_MS << (call->try_count - 1) >> 1;
    return (int64_t)(half_ms + random_u64(call->operation->store->host.random) % (half_ms + 1));
}

static void end_try(struct s3_call *call, bool may_pass) {
    free_try(call);
    if (may_pass && http_client_is_stopping(call->operation->client)) {
        error_fill(&call->error, ERR_STOPPING, "the broker is stopping");
    } else if (may_pass && call->try_count < TRY_COUNT_MAX) {
        logger_debug("trying a %s to the bucket again: %s", call->http.method, call->error.text);
        post(call, begin_try, pause_ms(call));
        return;
    }
    call->ended(call);
}

static bool explain(struct s3_call *call, const struct xml *error, struct error *err) {
    const struct s3_store *store = call->operation->store;
    struct s3_refusal refusal = {
        .reply = &call->http.reply,
        .error = error,
        .address = &store->address,
        .keys = &call->waiter.keys,
        .key_source = store->key_source.name,
        .wall_ms = clock_wall_ms(store->host.clock),
    };
    return s3_refusal_explain(&refusal, &call->arena, err);
}

bool s3_call_explain(struct s3_call *call, const struct xml *error, struct error *err) {
    (void)explain(call, error, err);
    return false;
}

bool s3_call_parse(struct s3_call *call, const char *name, const struct xml **out,
                   struct error *err) {
    if (!xml_parse(writer_result(&call->http.reply.body), &call->arena, out, err)) return false;
    if (xml_is(*out, name)) return true;
    if (xml_is(*out, "Error")) return s3_call_explain(call, *out, err);
    return error_set(err, ERR_INVALID, "the reply is no %s: see bucket.endpoint", name);
}

static void explain_transport(struct s3_call *call) {
    struct error *err = &call->error;
    const struct s3_endpoint *root = &call->operation->store->address.root;
    *err = call->http.error;
    if (err->code == ERR_LIMIT && call->http.reply.status != 0) {
        err->code = ERR_INVALID;
        error_prefix(err, "the store sends more than was asked for");
    } else if (err->code == ERR_INVALID && strstr(err->text, "certificate") != NULL) {
        error_prefix(err, "cannot trust %s (see bucket.ca.file)", root->host);
    } else if (err->code == ERR_UNAVAILABLE) {
        error_prefix(err, "%s://%s", root->scheme, root->host);
    }
}

/* Sets the call's error. True if another try may do better. */
static bool judge_reply(struct s3_call *call) {
    struct error *err = &call->error;
    if (call->http.error.code != ERR_NONE) {
        explain_transport(call);
    } else if (call->status / 100 == 2 || (call->status == 416 && call->http.out.count > 0)) {
        if (call->accept == NULL || call->accept(call, err)) err->code = ERR_NONE;
    } else {
        const struct xml *root = NULL;
        bool is_s3 = xml_parse(writer_result(&call->http.reply.body), &call->arena, &root, err) &&
                     xml_is(root, "Error");
        if (explain(call, is_s3 ? root : NULL, err) && !call->has_discarded_keys) {
            call->has_discarded_keys = true;
            return keyring_discard(call->operation->store->keyring, &call->waiter.keys);
        }
    }
    return err->code == ERR_UNAVAILABLE;
}

static void take_reply(struct http_call *http) {
    struct s3_call *call = CONTAINER_OF(http, struct s3_call, http);
    struct s3_store *store = call->operation->store;
    call->status = http->reply.status;
    bool may_pass = judge_reply(call);
    request_stats_add(&store->stats, call->kind, http->reply.sent_bytes + http->reply.body_bytes,
                      clock_now_us(store->host.clock) - call->began_us, call->error.code);
    end_try(call, may_pass);
}

static const char *path_of(struct s3_call *call) {
    const struct s3_address *address = &call->operation->store->address;
    if (call->key == NULL) return address->root.path[0] == '\0' ? "/" : address->root.path;
    const char *name = arena_format(&call->arena, "%s%s", address->prefix, call->key);
    return arena_format(&call->arena, "%s/%s", address->root.path,
                        s3_encode_path(name, &call->arena));
}

static void send_request(struct http_step *step) {
    struct s3_call *call = CONTAINER_OF(step, struct s3_call, step);
    const struct s3_store *store = call->operation->store;
    const struct s3_endpoint *root = &store->address.root;
    struct sigv4_request request = {
        .method = call->http.method,
        .path = path_of(call),
        .query = call->query ?: "",
        .region = store->address.region,
        .payload = call->http.read != NULL ? call->streamed_hash : digest_sha256(call->http.body),
        .wall_ms = clock_wall_ms(store->host.clock),
    };
    *ARRAY_PUSH(&call->signed_headers) = (struct http_header){"host", root->host};
    for (size_t i = 0; i < COUNT_OF(call->headers); i++) {
        if (call->headers[i].name != NULL) *ARRAY_PUSH(&call->signed_headers) = call->headers[i];
    }
    sigv4_sign(&request, &call->waiter.keys, &call->arena, &call->signed_headers);

    call->http.url = arena_format(&call->arena, "%s://%s%s%s%s", root->scheme, root->host,
                                  request.path, call->query == NULL ? "" : "?", request.query);
    call->http.headers = &call->signed_headers;
    call->http.ended = take_reply;
    call->began_us = clock_now_us(store->host.clock);
    http_client_start(call->operation->client, &call->http);
}

static void end_without_keys(struct http_step *step) {
    struct s3_call *call = CONTAINER_OF(step, struct s3_call, step);
    end_try(call, call->error.code == ERR_UNAVAILABLE);
}

static void take_keys(struct keyring_waiter *waiter, const struct error *error) {
    struct s3_call *call = CONTAINER_OF(waiter, struct s3_call, waiter);
    if (error != NULL) call->error = *error;
    post(call, error == NULL ? send_request : end_without_keys, 0);
}

static void begin_try(struct http_step *step) {
    struct s3_call *call = CONTAINER_OF(step, struct s3_call, step);
    call->try_count++;
    call->status = 0;
    call->waiter = (struct keyring_waiter){.ready = take_keys, .arena = &call->arena};
    if (keyring_take(call->operation->store->keyring, &call->waiter)) send_request(step);
}

void s3_call_start(struct s3_call *call) {
    call->try_count = 0;
    call->has_discarded_keys = false;
    begin_try(&call->step);
}

void s3_call_finish_operation(struct s3_call *call) {
    call->operation->request->error = call->error;
    call->operation->finish(call->operation);
}
