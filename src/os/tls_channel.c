#include "os/tls_channel.h"

#include "base/reader.h"
#include "os/network.h"
#include "os/openssl.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#define IDENTITY "varve"

enum {
    HEAD_BYTES = 12,
    READ_BYTES = 64 * KIB,
    KEPT_BUFFER_BYTES_MAX = 256 * KIB,
    SILENCE_S_MAX = 20, /* Then the kernel asks whether the other end is still there. */
};

static unsigned give_secret(SSL *ssl, uint8_t *out, unsigned capacity) {
    const struct tls_channel_key *key = openssl.SSL_get_ex_data(ssl, 0);
    if (key->secret.size > capacity) return 0;
    memcpy(out, key->secret.data, key->secret.size);
    return (unsigned)key->secret.size;
}

static unsigned give_server_secret(SSL *ssl, const char *identity, uint8_t *out,
                                   unsigned capacity) {
    return give_secret(ssl, out, capacity);
}

static unsigned give_client_secret(SSL *ssl, const char *hint, char *identity,
                                   unsigned identity_capacity, uint8_t *out, unsigned capacity) {
    (void)snprintf(identity, identity_capacity, IDENTITY);
    return give_secret(ssl, out, capacity);
}

bool tls_channel_key_open(struct tls_channel_key *key, struct bytes secret, struct error *err) {
    if (!openssl_load(err)) return false;
    SSL_CTX *context = openssl.SSL_CTX_new(openssl.TLS_method());
    CHECK(context != NULL);
    openssl.SSL_CTX_ctrl(context, SSL_CTRL_SET_MIN_PROTO_VERSION, TLS1_3_VERSION, NULL);
    openssl.SSL_CTX_ctrl(context, SSL_CTRL_MODE,
                         SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER, NULL);
    CHECK(openssl.SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") == 1);
    openssl.SSL_CTX_set_num_tickets(context, 0);
    openssl.SSL_CTX_set_psk_client_callback(context, give_client_secret);
    openssl.SSL_CTX_set_psk_server_callback(context, give_server_secret);
    *key = (struct tls_channel_key){context, bytes_copy(secret)};
    return true;
}

void tls_channel_key_close(struct tls_channel_key *key) {
    if (key->context != NULL) openssl.SSL_CTX_free(TAKE(key->context));
    bytes_free(&key->secret);
}

static void begin(struct tls_channel *channel, struct tls_channel_key *key, int fd) {
    *channel = (struct tls_channel){fd, openssl.SSL_new(key->context)};
    CHECK(channel->ssl != NULL && openssl.SSL_set_fd(channel->ssl, fd) == 1 &&
          openssl.SSL_set_ex_data(channel->ssl, 0, key) == 1);
    (void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    (void)setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    (void)setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){SILENCE_S_MAX}, sizeof(int));
}

void tls_channel_accept(struct tls_channel *channel, struct tls_channel_key *key, int fd) {
    begin(channel, key, fd);
    openssl.SSL_set_accept_state(channel->ssl);
}

bool tls_channel_connect(struct tls_channel *channel, struct tls_channel_key *key,
                         const struct addrinfo *address, struct error *err) {
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    bool has_begun = fd >= 0 && (connect(fd, address->ai_addr, address->ai_addrlen) == 0 ||
                                 errno == EINPROGRESS);
    int number = errno;
    if (!has_begun) {
        if (fd >= 0) close(fd);
        return error_errno(err, number, "connect");
    }
    begin(channel, key, fd);
    /* No authority is trusted, so a server that offers a certificate in place of the key fails. */
    openssl.SSL_set_verify(channel->ssl, SSL_VERIFY_PEER, NULL);
    openssl.SSL_set_connect_state(channel->ssl);
    return true;
}

void tls_channel_close(struct tls_channel *channel) {
    if (channel->ssl == NULL) return;
    openssl.SSL_free(TAKE(channel->ssl));
    openssl.ERR_clear_error();
    close(channel->fd);
    writer_deinit(&channel->in);
    writer_deinit(&channel->out);
}

void tls_channel_send(struct tls_channel *channel, uint64_t id, struct bytes message) {
    writer_u32(&channel->out, (uint32_t)message.size);
    writer_u64(&channel->out, id);
    writer_bytes(&channel->out, message);
}

/* For a call that did not succeed. True if it only has to wait. */
static bool may_go_on(struct tls_channel *channel, int result, struct error *err) {
    int number = errno;
    int kind = openssl.SSL_get_error(channel->ssl, result);
    channel->wants_write |= kind == SSL_ERROR_WANT_WRITE;
    if (kind == SSL_ERROR_WANT_READ || kind == SSL_ERROR_WANT_WRITE) return true;
    unsigned long code = openssl_take_error();
    const char *cause = "the connection was closed";
    if (kind == SSL_ERROR_SYSCALL && number != 0) cause = strerror(number);
    if (kind == SSL_ERROR_SSL && !channel->is_established) cause = openssl_reason(code);
    return error_set(err, ERR_UNAVAILABLE, "%s", cause);
}

/* Drops the first `*pos` bytes. */
static void compact(struct writer *buffer, size_t *pos) {
    if (*pos == 0) return;
    memmove(buffer->data, buffer->data + *pos, buffer->size - *pos);
    buffer->size -= TAKE(*pos);
    if (buffer->size == 0 && buffer->capacity > KEPT_BUFFER_BYTES_MAX) writer_deinit(buffer);
}

static bool write_some(struct tls_channel *channel, struct error *err) {
    struct writer *out = &channel->out;
    while (channel->out_pos < out->size) {
        size_t size = 0;
        if (openssl.SSL_write_ex(channel->ssl, out->data + channel->out_pos,
                                 out->size - channel->out_pos, &size) != 1) {
            return may_go_on(channel, 0, err);
        }
        channel->out_pos += size;
    }
    compact(out, &channel->out_pos);
    return true;
}

static bool read_some(struct tls_channel *channel, struct error *err) {
    struct writer *in = &channel->in;
    compact(in, &channel->in_pos);
    for (;;) {
        size_t size = 0;
        int result =
            openssl.SSL_read_ex(channel->ssl, writer_extend(in, READ_BYTES), READ_BYTES, &size);
        in->size -= READ_BYTES - size;
        if (result != 1) return may_go_on(channel, 0, err);
        if (in->size > 2 * (size_t)NETWORK_MESSAGE_BYTES_MAX) {
            return error_set(err, ERR_UNAVAILABLE, "a message is too large");
        }
    }
}

bool tls_channel_pump(struct tls_channel *channel, struct error *err) {
    channel->wants_write = false;
    openssl.ERR_clear_error();
    errno = 0;
    if (!channel->is_established) {
        int result = openssl.SSL_do_handshake(channel->ssl);
        if (result != 1) return may_go_on(channel, result, err);
        channel->is_established = true;
    }
    return write_some(channel, err) && read_some(channel, err);
}

bool tls_channel_receive(struct tls_channel *channel, uint64_t *id, struct bytes *message) {
    if (channel->in.size - channel->in_pos < HEAD_BYTES) return false;
    struct reader in = reader_of(bytes_from(writer_result(&channel->in), channel->in_pos));
    size_t size = reader_u32(&in);
    *id = reader_u64(&in);
    *message = reader_bytes(&in, size);
    if (reader_ok(&in)) channel->in_pos += in.pos;
    return reader_ok(&in);
}
