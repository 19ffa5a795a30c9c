#include "bucket/s3/s3_bucket.h"

#include "bucket/s3/call.h"
#include "os/text_file.h"

enum { GETS_AT_ONCE = 32, OTHERS_AT_ONCE = 8 };

/* GETs have a lane to themselves, since the other's thread hashes and waits for the disk. */
struct lane {
    struct http_client *client;
    size_t running_count_max;
    size_t running_count; /* This and `waiting` are for the client's thread. */
    struct list waiting;
};

struct s3_bucket {
    struct bucket bucket;
    struct arena arena;
    struct s3_store store;
    struct lane gets, others;
};

struct queued_operation {
    struct s3_operation operation;
    struct s3_bucket *s3;
    struct lane *lane;
    struct http_step step;
    struct link link;
};

static struct s3_bucket *s3_of(struct bucket *bucket) {
    return CONTAINER_OF(bucket, struct s3_bucket, bucket);
}

static void start(struct http_step *step) {
    struct s3_operation *operation = &CONTAINER_OF(step, struct queued_operation, step)->operation;
    if (http_client_is_stopping(operation->client)) {
        error_fill(&operation->request->error, ERR_STOPPING, "the broker is stopping");
        operation->finish(operation);
        return;
    }
    switch (operation->request->verb) {
    case BUCKET_PUT: s3_put_start(operation); break;
    case BUCKET_GET: s3_get_start(operation); break;
    case BUCKET_LIST: s3_list_start(operation); break;
    case BUCKET_DELETE: s3_delete_start(operation); break;
    }
}

static void admit(struct http_step *step) {
    struct queued_operation *queued = CONTAINER_OF(step, struct queued_operation, step);
    struct lane *lane = queued->lane;
    if (lane->running_count == lane->running_count_max) {
        list_append(&lane->waiting, &queued->link);
        return;
    }
    lane->running_count++;
    start(step);
}

static void name_request(const struct s3_bucket *s3, struct bucket_request *request) {
    static const char *const verbs[] = {[BUCKET_PUT] = "write",
                                        [BUCKET_GET] = "read",
                                        [BUCKET_LIST] = "list",
                                        [BUCKET_DELETE] = "delete from"};
    error_prefix(&request->error, "%s %s/%s", verbs[request->verb], s3->bucket.url,
                 request->verb == BUCKET_DELETE ? "" : request->key);
}

static void finish(struct s3_operation *operation) {
    struct queued_operation *queued = CONTAINER_OF(operation, struct queued_operation, operation);
    struct bucket_request *request = operation->request;
    struct executor *executor = operation->store->host.executor;
    struct lane *lane = queued->lane;
    if (request->error.code != ERR_NONE) name_request(queued->s3, request);
    arena_deinit(&operation->arena);
    mem_free(queued);
    if (lane->waiting.count == 0) {
        lane->running_count--;
    } else {
        queued = CONTAINER_OF(list_pop(&lane->waiting), struct queued_operation, link);
        queued->step.run = start;
        http_client_post(lane->client, &queued->step, 0);
    }
    executor_post(executor, request->done);
}

static void submit(struct bucket *bucket, struct bucket_request *request) {
    struct s3_bucket *s3 = s3_of(bucket);
    struct lane *lane = request->verb == BUCKET_GET ? &s3->gets : &s3->others;
    request->error = (struct error){0};
    struct queued_operation *queued = MEM_NEW(struct queued_operation);
    *queued = (struct queued_operation){
        .operation = {&s3->store, lane->client, request, .finish = finish},
        .s3 = s3,
        .lane = lane,
        .step.run = admit,
    };
    http_client_post(lane->client, &queued->step, 0);
}

static void cancel_all(struct bucket *bucket) {
    struct s3_bucket *s3 = s3_of(bucket);
    http_client_stop(s3->gets.client);
    http_client_stop(s3->others.client);
    keyring_stop(s3->store.keyring);
}

static void write_metrics(struct bucket *bucket, struct writer *page) {
    request_stats_write(&s3_of(bucket)->store.stats, page);
}

static void close_bucket(struct bucket *bucket) {
    struct s3_bucket *s3 = s3_of(bucket);
    keyring_close(s3->store.keyring);
    http_client_close(s3->gets.client);
    http_client_close(s3->others.client);
    arena_deinit(&s3->arena);
    mem_free(s3);
}

static const struct bucket_functions functions = {submit, cancel_all, write_metrics, close_bucket};

static bool check_encryption(const struct s3_options *options, struct error *err) {
    if (!s3_is_set(options->encryption_key_id)) return true;
    if (options->encryption != S3_ENCRYPTION_KMS) {
        return error_set(err, ERR_INVALID,
                         "bucket.encryption.key.id needs bucket.encryption=sse-kms");
    }
    return s3_is_token(options->encryption_key_id) ||
           error_set(err, ERR_INVALID, "bucket.encryption.key.id must be ASCII, without spaces");
}

static bool check_ca_file(const char *path, struct error *err) {
    AUTO_FREE char *text = NULL;
    if (path == NULL) return true;
    if (!text_file_read(path, &text, err)) return error_wrap(err, "bucket.ca.file");
    return strstr(text, "CERTIFICATE-----") != NULL ||
           error_set(err, ERR_INVALID, "bucket.ca.file: %s holds no PEM certificate", path);
}

static bool open_parts(struct s3_bucket *s3, const char *url, struct error *err) {
    struct s3_store *store = &s3->store;
    const struct s3_options *options = &store->options;
    struct http_client_options http = {
        .name = "s3-keys",
        .clock = store->host.clock,
        .ca_file = s3_option(options, options->ca_file, "AWS_CA_BUNDLE"),
        .stall_ms = options->timeout_ms,
    };
    if (!s3_address_parse(url, options, &s3->arena, &store->address, err) ||
        !check_encryption(options, err) || !check_ca_file(http.ca_file, err) ||
        !key_source_choose(options, store->address.region, &s3->arena, &store->key_source, err) ||
        !digest_load(err) || !keyring_open(&store->key_source, &http, &store->keyring, err)) {
        return false;
    }
    char *plain_url =
        arena_format(&s3->arena, "s3://%s/%s", store->address.bucket, store->address.prefix);
    plain_url[strlen(plain_url) - 1] = '\0';
    s3->bucket.url = plain_url;
    http.name = "s3-get";
    if (!http_client_open(&http, &s3->gets.client, err)) return false;
    http.name = "s3-put";
    http.is_background = !options->is_urgent;
    return http_client_open(&http, &s3->others.client, err);
}

bool s3_bucket_open(struct host host, const char *url, const struct s3_options *options,
                    struct bucket **out, struct error *err) {
    struct s3_bucket *s3 = MEM_NEW(struct s3_bucket);
    s3->bucket.functions = &functions;
    s3->store.host = host;
    s3->store.options = *options;
    s3->gets.running_count_max = GETS_AT_ONCE;
    s3->others.running_count_max = OTHERS_AT_ONCE;
    if (!open_parts(s3, url, err)) {
        close_bucket(&s3->bucket);
        return false;
    }
    *out = &s3->bucket;
    return true;
}
