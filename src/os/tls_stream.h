/* TLS on one non-blocking socket. One thread at a time may call.
 *
 * S1: It holds at most a part of one record in each direction, and no buffer in between. So the
 *     socket's readiness is the stream's: no input waits inside it. */
#pragma once

#include "base/bytes.h"
#include "os/tls.h"

#include <sys/uio.h>

enum { TLS_RECORD_BYTES_MAX = 16384 }; /* Of plain text. */

enum tls_result {
    TLS_DONE,
    TLS_BLOCKED, /* Call again when the socket is ready. */
    TLS_ENDED,   /* The client is gone, or will send no more. */
    TLS_FAILED,  /* See the error. */
};

struct tls_stream;

/* Borrows `fd`. */
struct tls_stream *tls_stream_new(struct tls_context *context, enum tls_client_auth client_auth,
                                  int fd);

/* Says goodbye, if the socket takes that at once. */
void tls_stream_free(struct tls_stream *stream);

/* Reads and writes the socket. It may compute for milliseconds, so it is for workers. */
enum tls_result tls_stream_handshake(struct tls_stream *stream, struct error *err);

char *tls_stream_client_subject(const struct tls_stream *stream); /* See tls_client_subject. */

/* Takes all of `received`, which the caller has read from the socket, and fills `pieces` in order.
 * They must have room for TLS_RECORD_BYTES_MAX more than it. `*size` is set whatever the result,
 * which is never TLS_BLOCKED. */
enum tls_result tls_stream_decrypt(struct tls_stream *stream, struct bytes received,
                                   const struct iovec *pieces, size_t count, size_t *size,
                                   struct error *err);

/* True if the bytes so far end within a record. It misses one that lacks exactly five. */
bool tls_stream_is_within_record(const struct tls_stream *stream);

/* Sends in full records, as far as the socket takes them, and sets `*size`. After TLS_BLOCKED the
 * next call must begin with the rest of these bytes. Never gives TLS_FAILED. */
enum tls_result tls_stream_send(struct tls_stream *stream, const struct iovec *pieces, size_t count,
                                size_t *size);
