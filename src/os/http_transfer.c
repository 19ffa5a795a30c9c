#include "os/http_transfer.h"

#include "base/setting.h"

#include <stdio.h>

enum {
    BUFFER_BYTES = 256 * KIB,
    HEADER_COUNT_MAX = 200,
    CALL_MS_MAX = 15 * 60 * 1000, /* Bounds a reply that trickles and so never stalls. */
};

static const char *copy_trimmed(struct arena *arena, struct bytes text) {
    return (const char *)arena_copy(arena, setting_trim(text)).data;
}

static size_t take_header(char *data, size_t one, size_t size, void *context) {
    struct http_transfer *transfer = context;
    struct http_reply *reply = &transfer->call->reply;
    transfer->moved_ms = clock_now_ms(transfer->clock);
    struct bytes line = bytes_at(data, size);
    const char *colon = memchr(data, ':', size);
    if (size > 5 && memcmp(data, "HTTP/", 5) == 0) {
        reply->headers.count = 0; /* Those of a "100 Continue", or of a proxy. */
        arena_deinit(&reply->arena);
    } else if (colon != NULL && reply->headers.count < HEADER_COUNT_MAX) {
        size_t name_bytes = (size_t)(colon - data);
        *ARRAY_PUSH(&reply->headers) =
            (struct http_header){copy_trimmed(&reply->arena, bytes_slice(line, 0, name_bytes)),
                                 copy_trimmed(&reply->arena, bytes_from(line, name_bytes + 1))};
    }
    return size;
}

static int status_of(const struct http_transfer *transfer) {
    long status = 0;
    curl.easy_getinfo(transfer->handle, CURLINFO_RESPONSE_CODE, &status);
    return (int)status;
}

static size_t take_body(char *data, size_t one, size_t size, void *context) {
    struct http_transfer *transfer = context;
    struct http_call *call = transfer->call;
    struct http_reply *reply = &call->reply;
    transfer->moved_ms = clock_now_ms(transfer->clock);
    if (call->take != NULL && status_of(transfer) / 100 == 2) {
        return call->take(call, bytes_at(data, size), &call->error) ? size : 0;
    }
    bool is_for_out = call->out.count > 0 && status_of(transfer) / 100 == 2;
    size_t bytes_max = is_for_out ? call->out_bytes : HTTP_REPLY_BYTES_MAX;
    if (reply->body_bytes + size > bytes_max) {
        error_fill(&call->error, ERR_LIMIT, "the reply is longer than %zu bytes", bytes_max);
        return 0;
    }
    if (is_for_out) {
        scatter_write(call->out, reply->body_bytes, bytes_at(data, size));
    } else {
        writer_bytes(&reply->body, bytes_at(data, size));
    }
    reply->body_bytes += size;
    return size;
}

static uint64_t body_bytes_of(const struct http_call *call) {
    return call->read != NULL ? call->streamed_bytes : call->body.size;
}

static size_t give_body(char *out, size_t one, size_t capacity, void *context) {
    struct http_transfer *transfer = context;
    struct http_call *call = transfer->call;
    uint64_t pos = call->reply.sent_bytes;
    size_t size = MIN(capacity, body_bytes_of(call) - pos);
    if (size == 0) return 0;
    if (call->read == NULL) {
        mem_copy(out, call->body.data + pos, size);
    } else if (!call->read(call, pos, (uint8_t *)out, size, &call->error)) {
        return CURL_READFUNC_ABORT;
    }
    call->reply.sent_bytes += size;
    transfer->moved_ms = clock_now_ms(transfer->clock);
    return size;
}

/* libcurl sends a call again by itself when it finds a kept connection closed. */
static int rewind_body(void *context, curl_off_t pos, int origin) {
    struct http_transfer *transfer = context;
    if (origin != SEEK_SET || pos != 0) return CURL_SEEKFUNC_CANTSEEK;
    transfer->call->reply.sent_bytes = 0;
    return CURL_SEEKFUNC_OK;
}

static void set_request(struct http_transfer *transfer) {
    const struct http_call *call = transfer->call;
    CURL *handle = transfer->handle;
    for (size_t i = 0; call->headers != NULL && i < call->headers->count; i++) {
        const struct http_header *header = &call->headers->items[i];
        CHECK(strpbrk(header->value, "\r\n") == NULL);
        AUTO_FREE char *line =
            mem_format("%s:%s%s", header->name, header->value[0] == '\0' ? "" : " ", header->value);
        transfer->header_lines = curl.slist_append(transfer->header_lines, line);
        CHECK(transfer->header_lines != NULL);
    }
    curl.easy_setopt(handle, CURLOPT_HTTPHEADER, transfer->header_lines);
    curl.easy_setopt(handle, CURLOPT_URL, call->url);
    curl.easy_setopt(handle, CURLOPT_CUSTOMREQUEST, call->method);
    if (call->is_direct) curl.easy_setopt(handle, CURLOPT_PROXY, "");
    if (call->out.count > 0) curl.easy_setopt(handle, CURLOPT_BUFFERSIZE, (long)BUFFER_BYTES);
    if (strcmp(call->method, "PUT") != 0 && strcmp(call->method, "POST") != 0) return;
    curl.easy_setopt(handle, CURLOPT_UPLOAD, 1L);
    curl.easy_setopt(handle, CURLOPT_INFILESIZE_LARGE, (curl_off_t)body_bytes_of(call));
    curl.easy_setopt(handle, CURLOPT_UPLOAD_BUFFERSIZE, (long)BUFFER_BYTES);
    curl.easy_setopt(handle, CURLOPT_READFUNCTION, give_body);
    curl.easy_setopt(handle, CURLOPT_READDATA, transfer);
    curl.easy_setopt(handle, CURLOPT_SEEKFUNCTION, rewind_body);
    curl.easy_setopt(handle, CURLOPT_SEEKDATA, transfer);
}

struct http_transfer *http_transfer_new(const struct http_client_options *options,
                                        struct http_call *call) {
    http_reply_deinit(&call->reply);
    call->error.code = ERR_NONE;
    CURL *handle = curl.easy_init();
    CHECK(handle != NULL);
    struct http_transfer *transfer = MEM_NEW(struct http_transfer);
    transfer->call = call;
    transfer->clock = options->clock;
    transfer->handle = handle;
    transfer->moved_ms = clock_now_ms(options->clock);

    curl.easy_setopt(handle, CURLOPT_PRIVATE, transfer);
    curl.easy_setopt(handle, CURLOPT_ERRORBUFFER, transfer->cause);
    curl.easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl.easy_setopt(handle, CURLOPT_USERAGENT, "varve/" VARVE_VERSION);
    curl.easy_setopt(handle, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl.easy_setopt(handle, CURLOPT_PATH_AS_IS, 1L);
    curl.easy_setopt(handle, CURLOPT_TIMEOUT_MS, (long)CALL_MS_MAX);
#if LIBCURL_VERSION_NUM >= 0x075700
    curl.easy_setopt(handle, CURLOPT_QUICK_EXIT, 1L); /* Never waits for a name look-up to end. */
#endif
    if (options->ca_file != NULL) {
        curl.easy_setopt(handle, CURLOPT_CAINFO, options->ca_file);
        curl.easy_setopt(handle, CURLOPT_CAPATH, (const char *)NULL);
    }
    if (options->certificate_file != NULL) {
        curl.easy_setopt(handle, CURLOPT_SSLCERT, options->certificate_file);
        curl.easy_setopt(handle, CURLOPT_SSLKEY, options->key_file);
    }
    curl.easy_setopt(handle, CURLOPT_HEADERFUNCTION, take_header);
    curl.easy_setopt(handle, CURLOPT_HEADERDATA, transfer);
    curl.easy_setopt(handle, CURLOPT_WRITEFUNCTION, take_body);
    curl.easy_setopt(handle, CURLOPT_WRITEDATA, transfer);
    set_request(transfer);
    return transfer;
}

static enum error_code code_of(CURLcode result) {
    switch (result) {
    case CURLE_OK: return ERR_NONE;
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
    case CURLE_SSL_CERTPROBLEM:
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_URL_MALFORMAT: return ERR_INVALID;
    default: return ERR_UNAVAILABLE;
    }
}

void http_transfer_end(struct http_transfer *transfer, CURLcode result) {
    struct http_call *call = transfer->call;
    call->reply.status = status_of(transfer);
    if (call->error.code == ERR_NONE && result != CURLE_OK) {
        error_fill(&call->error, code_of(result), "%s",
                   transfer->cause[0] != '\0' ? transfer->cause : curl.easy_strerror(result));
    }
    curl.easy_cleanup(transfer->handle);
    curl.slist_free_all(transfer->header_lines);
    mem_free(transfer);
}
