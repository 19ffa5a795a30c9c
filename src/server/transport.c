#include "server/transport.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

enum { GATHER_BYTES_MIN = 32 * 1024, GATHER_BYTES_MAX = 256 * 1024 };

/* Fills in `wire_bytes` and `is_end`. */
static void read_socket(struct transport *transport, struct iovec pieces[2], struct receipt *out) {
    struct msghdr message = {.msg_iov = pieces, .msg_iovlen = 2};
    ssize_t result = pieces[0].iov_len == 0
                         ? recv(transport->fd, pieces[1].iov_base, pieces[1].iov_len, 0)
                         : recvmsg(transport->fd, &message, 0);
    if (result < 0 && (errno == EAGAIN || errno == EINTR)) {
        transport->is_readable = errno == EINTR;
    } else if (result <= 0) {
        out->is_end = true;
    } else {
        /* A short read has emptied the socket, which saves the call that would say so. */
        out->wire_bytes = (size_t)result;
        transport->is_readable =
            out->wire_bytes == pieces[0].iov_len + pieces[1].iov_len || transport->has_hung_up;
    }
}

bool transport_receive(struct transport *transport, struct iovec space, size_t extra_bytes,
                       struct transport_buffers *buffers, struct receipt *out, struct error *err) {
    CHECK(extra_bytes <= TRANSPORT_EXTRA_BYTES_MAX);
    *out = (struct receipt){.is_end = transport->has_ended};
    if (out->is_end) return true;
    size_t size = 0;
    if (transport->tls == NULL) {
        read_socket(transport, (struct iovec[]){space, {buffers->extra, extra_bytes}}, out);
        size = out->wire_bytes;
    } else {
        size_t wanted = MIN(space.iov_len + extra_bytes, sizeof buffers->wire);
        read_socket(transport, (struct iovec[]){{0}, {buffers->wire, wanted}}, out);
        if (out->wire_bytes == 0) return true;
        struct iovec pieces[] = {space, {buffers->extra, sizeof buffers->extra}};
        enum tls_result result =
            tls_stream_decrypt(transport->tls, bytes_at(buffers->wire, out->wire_bytes), pieces,
                               COUNT_OF(pieces), &size, err);
        if (result == TLS_FAILED) return error_wrap(err, "TLS failed");
        transport->has_ended = result == TLS_ENDED;
        transport->is_readable |= transport->has_ended;
    }
    out->in_place_bytes = MIN(size, space.iov_len);
    out->extra = bytes_at(buffers->extra, size - out->in_place_bytes);
    return true;
}

/* A wake-up for each packet or TLS record would cost more than its bytes do. */
void transport_expect(struct transport *transport, size_t size) {
    size_t held_bytes_max = transport->tls == NULL ? 0 : TLS_RECORD_BYTES_MAX;
    int gather_bytes = size < held_bytes_max + GATHER_BYTES_MIN
                           ? 0
                           : (int)MIN(size - held_bytes_max, (size_t)GATHER_BYTES_MAX);
    if (gather_bytes == transport->gather_bytes) return;
    transport->gather_bytes = gather_bytes;
    (void)setsockopt(transport->fd, SOL_SOCKET, SO_RCVLOWAT, &gather_bytes, sizeof gather_bytes);
}

bool transport_send(struct transport *transport, struct iovec *pieces, size_t count,
                    size_t *sent_bytes) {
    if (transport->tls != NULL) {
        enum tls_result result = tls_stream_send(transport->tls, pieces, count, sent_bytes);
        transport->is_writable = result == TLS_DONE;
        return result != TLS_ENDED;
    }
    size_t size = 0;
    for (size_t i = 0; i < count; i++) size += pieces[i].iov_len;
    struct msghdr message = {.msg_iov = pieces, .msg_iovlen = count};
    ssize_t result =
        TEMP_FAILURE_RETRY(count == 1 ? send(transport->fd, pieces[0].iov_base, size, MSG_NOSIGNAL)
                                      : sendmsg(transport->fd, &message, MSG_NOSIGNAL));
    *sent_bytes = (size_t)MAX(result, 0);
    transport->is_writable = *sent_bytes == size;
    return result >= 0 || errno == EAGAIN;
}

void transport_close(struct transport *transport) {
    tls_stream_free(TAKE(transport->tls));
    close(transport->fd);
}
