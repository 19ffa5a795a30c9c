/* All but `submit` and the opening and closing runs on the HTTP client's thread. */
#include "etcd/gateway.h"

#include "base/setting.h"
#include "etcd/gateway_json.h"
#include "os/http_client.h"
#include "os/text_file.h"

enum { WATCH_BACKLOG_BYTES_MAX = 64 * MIB };

struct gateway {
    struct etcd etcd;
    struct executor *executor;
    struct etcd_options options;
    struct arena arena;
    ARRAY(const char *) urls;
    struct http_client *client;

    size_t url_index;
    char *token;               /* NULL until a login. */
    struct list login_waiters; /* Of exchanges. A login is under way if there are any. */
    struct exchange *stream;   /* The watch's, which outlives its requests. Or NULL. */
};

/* One HTTP call. */
struct exchange {
    struct gateway *gateway;
    struct etcd_request *request; /* NULL for a login, and for a stream that no one waits for. */
    struct http_step step;
    struct link link;
    struct http_call http;
    struct http_headers headers;
    struct writer body;
    struct arena arena;
    size_t url_index;
    const char *token; /* That it was sent with. */
    bool has_logged_in_again;
    int64_t revision; /* Of a stream: the events up to this one have been handed over. */
};

static struct exchange *exchange_of(struct http_call *call) {
    return CONTAINER_OF(call, struct exchange, http);
}

static void exchange_free(struct exchange *exchange) {
    if (exchange->gateway->stream == exchange) exchange->gateway->stream = NULL;
    http_reply_deinit(&exchange->http.reply);
    ARRAY_DEINIT(&exchange->headers);
    writer_deinit(&exchange->body);
    arena_deinit(&exchange->arena);
    mem_free(exchange);
}

static void finish(struct exchange *exchange, const struct error *outcome) {
    struct gateway *gateway = exchange->gateway;
    struct etcd_request *request = TAKE(exchange->request);
    if (request == NULL) return;
    request->error = *outcome;
    if (outcome->code != ERR_NONE) {
        error_prefix(&request->error, "etcd at %s", gateway->urls.items[exchange->url_index]);
    }
    executor_post(gateway->executor, request->done);
}

static void leave_endpoint(const struct exchange *exchange) {
    struct gateway *gateway = exchange->gateway;
    if (gateway->url_index != exchange->url_index) return;
    gateway->url_index = (gateway->url_index + 1) % gateway->urls.count;
}

static void send_exchange(struct exchange *exchange, const char *path) {
    struct gateway *gateway = exchange->gateway;
    exchange->url_index = gateway->url_index;
    exchange->headers.count = 0;
    /* Without this, a member that is cut off from the others would keep a watch open and silent. */
    *ARRAY_PUSH(&exchange->headers) = (struct http_header){"Grpc-Metadata-hasleader", "true"};
    *ARRAY_PUSH(&exchange->headers) = (struct http_header){"Expect", ""};
    exchange->token = arena_format(&exchange->arena, "%s", gateway->token ?: "");
    if (exchange->token[0] != '\0') {
        *ARRAY_PUSH(&exchange->headers) = (struct http_header){"Authorization", exchange->token};
    }
    exchange->http.method = "POST";
    exchange->http.url =
        arena_format(&exchange->arena, "%s%s", gateway->urls.items[exchange->url_index], path);
    exchange->http.headers = &exchange->headers;
    exchange->http.body = writer_result(&exchange->body);
    exchange->http.is_direct = true;
    http_client_start(gateway->client, &exchange->http);
}

static struct bytes body_of(struct http_call *call) {
    return writer_result(&call->reply.body);
}

static void end_login(struct http_call *call) {
    struct exchange *login = exchange_of(call);
    struct gateway *gateway = login->gateway;
    struct error err = call->error;
    bool has_token = err.code == ERR_NONE &&
                     gateway_read_login(call->reply.status, body_of(call), &gateway->token, &err);
    if (!has_token && err.code == ERR_UNAVAILABLE) leave_endpoint(login);
    if (!has_token) error_prefix(&err, "log in as %s", QUOTED(bytes_of(gateway->options.user)));
    for (struct link *link; (link = list_pop(&gateway->login_waiters)) != NULL;) {
        struct exchange *waiter = CONTAINER_OF(link, struct exchange, link);
        if (has_token) {
            send_exchange(waiter, gateway_path(waiter->request->verb));
        } else {
            waiter->url_index = login->url_index;
            finish(waiter, &err);
            exchange_free(waiter);
        }
    }
    exchange_free(login);
}

static void send_logged_in(struct exchange *exchange) {
    struct gateway *gateway = exchange->gateway;
    if (gateway->options.user == NULL || gateway->token != NULL) {
        send_exchange(exchange, gateway_path(exchange->request->verb));
        return;
    }
    list_append(&gateway->login_waiters, &exchange->link);
    if (gateway->login_waiters.count > 1) return;
    struct exchange *login = MEM_NEW(struct exchange);
    login->gateway = gateway;
    login->http.ended = end_login;
    gateway_write_login(gateway->options.user, gateway->options.password ?: "", &login->body);
    send_exchange(login, "/v3/auth/authenticate");
}

/* Ends the exchange. A request that was refused for its token took no effect, so it goes again. */
static void conclude(struct exchange *exchange, const struct error *outcome) {
    struct gateway *gateway = exchange->gateway;
    if (outcome->code == ERR_UNAVAILABLE) leave_endpoint(exchange);
    if (outcome->code == ERR_DENIED && gateway->options.user != NULL && exchange->request != NULL &&
        !exchange->has_logged_in_again) {
        exchange->has_logged_in_again = true;
        if (gateway->token != NULL && strcmp(gateway->token, exchange->token) == 0) {
            mem_free(TAKE(gateway->token));
        }
        send_logged_in(exchange);
        return;
    }
    finish(exchange, outcome);
    exchange_free(exchange);
}

static void end_call(struct http_call *call) {
    struct exchange *exchange = exchange_of(call);
    struct error err = call->error;
    if (err.code == ERR_NONE &&
        gateway_read_reply(exchange->request, exchange->gateway->options.prefix, call->reply.status,
                           body_of(call), &err)) {
        err.code = ERR_NONE;
    }
    conclude(exchange, &err);
}

/* Reads whole lines until one has events, which end the request that waits. */
static bool hand_over_events(struct exchange *stream, struct error *err) {
    struct writer *backlog = &stream->http.reply.body;
    while (stream->request != NULL && backlog->size > 0) {
        const uint8_t *end = memchr(backlog->data, '\n', backlog->size);
        if (end == NULL) break;
        size_t size = (size_t)(end - backlog->data) + 1;
        struct etcd_request *request = stream->request;
        if (!gateway_read_reply(request, stream->gateway->options.prefix, 200,
                                bytes_at(backlog->data, size), err)) {
            return false;
        }
        memmove(backlog->data, backlog->data + size, backlog->size - size);
        backlog->size -= size;
        if (request->events.count == 0) continue;
        stream->revision = request->events.items[request->events.count - 1].revision;
        finish(stream, &(struct error){0});
    }
    return true;
}

static bool take_stream_bytes(struct http_call *call, struct bytes bytes, struct error *err) {
    writer_bytes(&call->reply.body, bytes);
    if (call->reply.body.size > WATCH_BACKLOG_BYTES_MAX) {
        return error_set(err, ERR_CONFLICT, "the watch has fallen too far behind");
    }
    return hand_over_events(exchange_of(call), err);
}

/* A stream that has worked and then falls silent or closes is no failure: the next request opens
 * another, and so finds out whether the endpoint still lives. */
static void end_stream(struct http_call *call) {
    struct exchange *stream = exchange_of(call);
    struct error err = call->error;
    if (call->reply.status == 200) {
        if (err.code == ERR_UNAVAILABLE) err.code = ERR_NONE;
    } else if (err.code == ERR_NONE && stream->request != NULL &&
               gateway_read_reply(stream->request, "", call->reply.status, body_of(call), &err)) {
        err.code = ERR_NONE;
    }
    conclude(stream, &err);
}

/* True if the open stream goes on where the request begins, and so has taken it. */
static bool join_stream(struct gateway *gateway, struct etcd_request *request) {
    struct exchange *stream = gateway->stream;
    if (stream == NULL) return false;
    struct error err = {ERR_STOPPING};
    if (stream->revision == request->revision) {
        stream->request = request;
        if (hand_over_events(stream, &err)) return true;
        stream->request = NULL; /* A new stream meets the same error, and reports it. */
    }
    http_client_abort(gateway->client, &stream->http);
    return false;
}

static void begin(struct http_step *step) {
    struct exchange *exchange = CONTAINER_OF(step, struct exchange, step);
    struct gateway *gateway = exchange->gateway;
    struct etcd_request *request = exchange->request;
    exchange->http.ended = end_call;
    if (request->verb == ETCD_WATCH) {
        if (join_stream(gateway, request)) {
            exchange_free(exchange);
            return;
        }
        gateway->stream = exchange;
        exchange->revision = request->revision;
        exchange->http.take = take_stream_bytes;
        exchange->http.ended = end_stream;
    }
    gateway_write_request(request, gateway->options.prefix, &exchange->body);
    send_logged_in(exchange);
}

static struct gateway *gateway_of(struct etcd *etcd) {
    return CONTAINER_OF(etcd, struct gateway, etcd);
}

static void submit(struct etcd *etcd, struct etcd_request *request) {
    struct exchange *exchange = MEM_NEW(struct exchange);
    *exchange = (struct exchange){gateway_of(etcd), request, {begin}};
    request->events = (struct etcd_pairs){0};
    http_client_post(exchange->gateway->client, &exchange->step, 0);
}

static void cancel_all(struct etcd *etcd) {
    http_client_stop(gateway_of(etcd)->client);
}

static void close_gateway(struct etcd *etcd) {
    struct gateway *gateway = gateway_of(etcd);
    http_client_close(gateway->client);
    mem_free(gateway->token);
    ARRAY_DEINIT(&gateway->urls);
    arena_deinit(&gateway->arena);
    mem_free(gateway);
}

static bool add_url(struct gateway *gateway, struct bytes text, struct error *err) {
    while (text.size > 0 && text.data[text.size - 1] == '/') text.size--;
    const char *url = (const char *)arena_copy(&gateway->arena, text).data;
    if (strchr(url, '@') != NULL) {
        return error_set(err, ERR_INVALID,
                         "a URL may not hold a login: use cluster.etcd.user and .password");
    }
    bool has_scheme = strncmp(url, "http://", 7) == 0 || strncmp(url, "https://", 8) == 0;
    if (!has_scheme || strpbrk(url, " \t?#") != NULL) {
        return error_set(err, ERR_INVALID, "%s is not a URL such as http://127.0.0.1:2379",
                         QUOTED(text));
    }
    *ARRAY_PUSH(&gateway->urls) = url;
    return true;
}

static bool check_file(const char *setting, const char *path, struct error *err) {
    AUTO_FREE char *text = NULL;
    if (path == NULL) return true;
    if (!text_file_read(path, &text, err)) return error_wrap(err, "%s", setting);
    return strstr(text, "-----BEGIN") != NULL ||
           error_set(err, ERR_INVALID, "%s: %s is not a PEM file", setting, path);
}

static bool read_options(struct gateway *gateway, struct error *err) {
    const struct etcd_options *options = &gateway->options;
    struct setting_items items = setting_items_of(bytes_of(options->urls));
    for (struct bytes item; setting_items_next(&items, &item);) {
        if (!add_url(gateway, item, err)) return error_wrap(err, "cluster.etcd");
    }
    if (gateway->urls.count == 0) return error_set(err, ERR_INVALID, "cluster.etcd names no URL");
    if ((options->certificate_file == NULL) != (options->key_file == NULL)) {
        return error_set(err, ERR_INVALID,
                         "cluster.etcd.certificate.file and cluster.etcd.key.file go together");
    }
    return check_file("cluster.etcd.ca.file", options->ca_file, err) &&
           check_file("cluster.etcd.certificate.file", options->certificate_file, err) &&
           check_file("cluster.etcd.key.file", options->key_file, err);
}

bool etcd_gateway_open(struct host host, const struct etcd_options *options, int64_t stall_ms,
                       struct etcd **out, struct error *err) {
    static const struct etcd_functions functions = {submit, cancel_all, close_gateway};
    struct gateway *gateway = MEM_NEW(struct gateway);
    *gateway = (struct gateway){{&functions, options->urls}, host.executor, *options};
    struct http_client_options http = {
        .name = "etcd",
        .clock = host.clock,
        .ca_file = options->ca_file,
        .certificate_file = options->certificate_file,
        .key_file = options->key_file,
        .stall_ms = stall_ms,
    };
    if (!read_options(gateway, err) || !http_client_open(&http, &gateway->client, err)) {
        close_gateway(&gateway->etcd);
        return false;
    }
    *out = &gateway->etcd;
    return true;
}
