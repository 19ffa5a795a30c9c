/* A client's bytes, plain or through TLS, on a socket that is watched for edges. */
#pragma once

#include "os/tls_stream.h"

enum {
    TRANSPORT_EXTRA_BYTES_MAX = 32 * 1024,
    TRANSPORT_WIRE_BYTES = 128 * 1024, /* Of TLS records at once: they stay in the CPU's cache. */
};

/* A loop's connections share them, so that an idle one has none. */
struct transport_buffers {
    uint8_t extra[TRANSPORT_EXTRA_BYTES_MAX + TLS_RECORD_BYTES_MAX];
    uint8_t wire[TRANSPORT_WIRE_BYTES];
};

/* The flags remember what the socket has said. Their owner sets them, and the calls clear them. */
struct transport {
    int fd;
    struct tls_stream *tls; /* Owned, or NULL. */
    bool is_readable, is_writable;
    bool has_hung_up; /* The end of the input lies behind whatever is unread. */
    bool has_ended;   /* TLS has said so, and the next receipt will. */
    int gather_bytes; /* The socket reports nothing until it holds so many. */
};

struct receipt {
    size_t wire_bytes;     /* Taken from the socket. */
    size_t in_place_bytes; /* Put in the caller's space. */
    struct bytes extra;    /* What follows them, in the buffers. */
    bool is_end;           /* Then there are no bytes. */
};

/* Reads once: into `space`, and about `extra_bytes` beyond it. TLS may add the rest of a record to
 * those. It fails only if TLS does. */
MUST_USE bool transport_receive(struct transport *transport, struct iovec space, size_t extra_bytes,
                                struct transport_buffers *buffers, struct receipt *out,
                                struct error *err);

/* At least `size` more bytes are due. Much of that may then gather before the socket reports any,
 * so whoever judges a sender's pace must read unasked while `gather_bytes` is not 0. */
void transport_expect(struct transport *transport, size_t size);

/* Sends what the socket takes. What it does not take must come first in the next call. False if the
 * client is gone. */
MUST_USE bool transport_send(struct transport *transport, struct iovec *pieces, size_t count,
                             size_t *sent_bytes);

void transport_close(struct transport *transport);
