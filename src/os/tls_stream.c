#include "os/tls_stream.h"

#include "base/mem.h"
#include "os/openssl.h"

#include <errno.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

/* OpenSSL's own read-ahead moves all that it has buffered for every record, and keeps a large
 * buffer for each connection. So the caller reads ahead, and a BIO of ours hands the bytes over. */
struct tls_stream {
    SSL *ssl;
    int fd;
    bool is_established;
    bool is_broken;
    bool is_within_record;
    bool has_more;         /* Another record follows the one being sent. */
    struct bytes received; /* What tls_stream_decrypt has yet to hand over. */
};

static BIO_METHOD *socket_method;

static int report_transfer(BIO *bio, ssize_t result, int direction) {
    if (result < 0 && errno == EAGAIN) {
        openssl.BIO_set_flags(bio, direction | BIO_FLAGS_SHOULD_RETRY);
    }
    return (int)result;
}

static int read_bio(BIO *bio, char *out, int size) {
    struct tls_stream *stream = openssl.BIO_get_data(bio);
    openssl.BIO_clear_flags(bio, BIO_FLAGS_RWS | BIO_FLAGS_SHOULD_RETRY);
    if (!stream->is_established) {
        ssize_t result = TEMP_FAILURE_RETRY(recv(stream->fd, out, (size_t)size, 0));
        return report_transfer(bio, result, BIO_FLAGS_READ);
    }
    size_t taken = MIN((size_t)size, stream->received.size);
    if (taken == 0) {
        stream->is_within_record = size != SSL3_RT_HEADER_LENGTH;
        openssl.BIO_set_flags(bio, BIO_FLAGS_READ | BIO_FLAGS_SHOULD_RETRY);
        return -1;
    }
    memcpy(out, stream->received.data, taken);
    stream->received = bytes_from(stream->received, taken);
    return (int)taken;
}

/* MSG_MORE lets the kernel join records into large segments, without a copy of ours. */
static int write_bio(BIO *bio, const char *data, int size) {
    struct tls_stream *stream = openssl.BIO_get_data(bio);
    openssl.BIO_clear_flags(bio, BIO_FLAGS_RWS | BIO_FLAGS_SHOULD_RETRY);
    int flags = MSG_NOSIGNAL | (stream->has_more ? MSG_MORE : 0);
    ssize_t result = TEMP_FAILURE_RETRY(send(stream->fd, data, (size_t)size, flags));
    return report_transfer(bio, result, BIO_FLAGS_WRITE);
}

static long control_bio(BIO *bio, int command, long number, void *pointer) {
    return command == BIO_CTRL_FLUSH;
}

static void make_socket_method(void) {
    socket_method = openssl.BIO_meth_new(BIO_TYPE_SOURCE_SINK, "varve");
    CHECK(socket_method != NULL && openssl.BIO_meth_set_read(socket_method, read_bio) &&
          openssl.BIO_meth_set_write(socket_method, write_bio) &&
          openssl.BIO_meth_set_ctrl(socket_method, control_bio));
}

struct tls_stream *tls_stream_new(struct tls_context *context, enum tls_client_auth client_auth,
                                  int fd) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    CHECK(pthread_once(&once, make_socket_method) == 0);
    struct tls_stream *stream = MEM_NEW(struct tls_stream);
    *stream = (struct tls_stream){.ssl = tls_context_accept(context, client_auth), .fd = fd};
    BIO *bio = openssl.BIO_new(socket_method);
    CHECK(bio != NULL);
    openssl.BIO_set_data(bio, stream);
    openssl.BIO_set_init(bio, 1);
    openssl.SSL_set_bio(stream->ssl, bio, bio);
    return stream;
}

void tls_stream_free(struct tls_stream *stream) {
    if (stream == NULL) return;
    stream->has_more = false;
    if (stream->is_established && !stream->is_broken) openssl.SSL_shutdown(stream->ssl);
    tls_free(stream->ssl);
    openssl.ERR_clear_error();
    mem_free(stream);
}

/* For a call that did not succeed. The thread's queue of errors must have been empty before it. */
static enum tls_result classify(struct tls_stream *stream, int result, struct error *err) {
    int kind = openssl.SSL_get_error(stream->ssl, result);
    if (kind == SSL_ERROR_WANT_READ || kind == SSL_ERROR_WANT_WRITE) return TLS_BLOCKED;
    unsigned long code = openssl_take_error();
    stream->is_broken = kind != SSL_ERROR_ZERO_RETURN;
    if (kind != SSL_ERROR_SSL) return TLS_ENDED;
    tls_explain(stream->ssl, code, err);
    return TLS_FAILED;
}

enum tls_result tls_stream_handshake(struct tls_stream *stream, struct error *err) {
    openssl.ERR_clear_error();
    int result = openssl.SSL_do_handshake(stream->ssl);
    stream->is_established = result == 1;
    return stream->is_established ? TLS_DONE : classify(stream, result, err);
}

char *tls_stream_client_subject(const struct tls_stream *stream) {
    return tls_client_subject(stream->ssl);
}

/* A place in a list of pieces. */
struct cursor {
    const struct iovec *piece, *end;
    size_t pos;
};

/* The rest of the piece, which is empty only at the end of the list. */
static struct iovec cursor_peek(struct cursor *cursor) {
    while (cursor->piece < cursor->end && cursor->pos == cursor->piece->iov_len) {
        cursor->piece++;
        cursor->pos = 0;
    }
    if (cursor->piece == cursor->end) return (struct iovec){0};
    return (struct iovec){(uint8_t *)cursor->piece->iov_base + cursor->pos,
                          cursor->piece->iov_len - cursor->pos};
}

enum tls_result tls_stream_decrypt(struct tls_stream *stream, struct bytes received,
                                   const struct iovec *pieces, size_t count, size_t *size,
                                   struct error *err) {
    struct cursor cursor = {pieces, pieces + count};
    stream->received = received;
    *size = 0;
    openssl.ERR_clear_error();
    for (;;) {
        struct iovec space = cursor_peek(&cursor);
        CHECK(space.iov_len > 0);
        size_t read = 0;
        if (openssl.SSL_read_ex(stream->ssl, space.iov_base, space.iov_len, &read) != 1) break;
        cursor.pos += read;
        *size += read;
    }
    enum tls_result result = classify(stream, 0, err);
    bool has_rest = TAKE(stream->received).size > 0;
    if (result != TLS_BLOCKED) return result;
    if (!has_rest) return TLS_DONE;
    stream->is_broken = true;
    error_fill(err, ERR_INVALID, "it sends TLS messages that need an answer, and does not read");
    return TLS_FAILED;
}

bool tls_stream_is_within_record(const struct tls_stream *stream) {
    return stream->is_within_record;
}

/* A whole record's worth in place if a piece has it, or else joined in `spare`. */
static struct bytes next_record(struct cursor *cursor, uint8_t spare[TLS_RECORD_BYTES_MAX]) {
    struct iovec piece = cursor_peek(cursor);
    if (piece.iov_len >= TLS_RECORD_BYTES_MAX) {
        cursor->pos += TLS_RECORD_BYTES_MAX;
        return bytes_at(piece.iov_base, TLS_RECORD_BYTES_MAX);
    }
    size_t size = 0;
    for (; piece.iov_len > 0 && size < TLS_RECORD_BYTES_MAX; piece = cursor_peek(cursor)) {
        size_t part = MIN(piece.iov_len, TLS_RECORD_BYTES_MAX - size);
        memcpy(spare + size, piece.iov_base, part);
        cursor->pos += part;
        size += part;
    }
    return bytes_at(spare, size);
}

enum tls_result tls_stream_send(struct tls_stream *stream, const struct iovec *pieces, size_t count,
                                size_t *size) {
    struct cursor cursor = {pieces, pieces + count};
    uint8_t spare[TLS_RECORD_BYTES_MAX];
    *size = 0;
    if (stream->is_broken) return TLS_ENDED;
    openssl.ERR_clear_error();
    while (cursor_peek(&cursor).iov_len > 0) {
        struct bytes record = next_record(&cursor, spare);
        stream->has_more = cursor_peek(&cursor).iov_len > 0;
        size_t written = 0;
        if (openssl.SSL_write_ex(stream->ssl, record.data, record.size, &written) != 1) {
            struct error err;
            return classify(stream, 0, &err) == TLS_BLOCKED ? TLS_BLOCKED : TLS_ENDED;
        }
        *size += written;
    }
    return TLS_DONE;
}
