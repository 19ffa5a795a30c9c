#include "os/tls.h"

#include "base/mem.h"
#include "base/mutex.h"
#include "os/openssl.h"

#include <errno.h>
#include <string.h>
#include <time.h>

/* All have forward secrecy and authenticate what they encrypt. The fastest come first. */
static const char ciphers_of_1_2[] = "ECDHE+AES128+AESGCM:ECDHE+AESGCM:ECDHE+CHACHA20";
static const char ciphers_of_1_3[] =
    "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256";

struct tls_context {
    struct tls_options options;
    struct mutex mutex; /* RANK_LEAF. Guards the fields below. */
    SSL_CTX *current;   /* Owned reference. */
    time_t expiry;
};

static time_t time_of(const ASN1_TIME *time) {
    struct tm parts = {0};
    return openssl.ASN1_TIME_to_tm(time, &parts) == 1 ? timegm(&parts) : 0;
}

struct time_text {
    char text[32];
};

static const char *format_time(time_t time, struct time_text *out) {
    strftime(out->text, sizeof out->text, "%F %T UTC", gmtime_r(&time, &(struct tm){0}));
    return out->text;
}
#define TIME_TEXT(time) format_time(time, &(struct time_text){{0}})

static bool fail_on_file(const char *path, const char *content, struct error *err) {
    unsigned long code = openssl_take_error();
    if (ERR_SYSTEM_ERROR(code)) return error_errno(err, ERR_GET_REASON(code), "read %s", path);
    return error_set(err, ERR_INVALID, "%s has no usable %s in PEM form (%s)", path, content,
                     openssl_reason(code));
}

static bool load_certificate(SSL_CTX *context, const char *path, struct error *err) {
    if (openssl.SSL_CTX_use_certificate_chain_file(context, path) != 1) {
        return fail_on_file(path, "certificate", err);
    }
    const X509 *certificate = openssl.SSL_CTX_get0_certificate(context);
    time_t start = time_of(openssl.X509_get0_notBefore(certificate));
    time_t end = time_of(openssl.X509_get0_notAfter(certificate));
    time_t now = time(NULL);
    if (now > end) {
        return error_set(err, ERR_INVALID, "the certificate in %s expired at %s: renew it", path,
                         TIME_TEXT(end));
    }
    return now >= start ||
           error_set(err, ERR_INVALID, "the certificate in %s is not valid until %s, and it is %s",
                     path, TIME_TEXT(start), TIME_TEXT(now));
}

struct password_source {
    const char *password;
    bool was_asked;
};

/* Without this, OpenSSL would ask at the terminal. */
static int give_password(char *out, int size, int is_writing, void *context) {
    struct password_source *source = context;
    source->was_asked = true;
    size_t length = source->password == NULL ? SIZE_MAX : strlen(source->password);
    if (length > (size_t)size) return -1;
    mem_copy(out, source->password, length);
    return (int)length;
}

static bool read_key(const struct tls_options *options, EVP_PKEY **out, struct error *err) {
    FILE *file = fopen(options->key_file, "re");
    if (file == NULL) return error_errno(err, errno, "read %s", options->key_file);
    BIO *in = openssl.BIO_new_fp(file, BIO_CLOSE);
    CHECK(in != NULL);
    struct password_source source = {options->key_password};
    *out = openssl.PEM_read_bio_PrivateKey(in, NULL, give_password, &source);
    openssl.BIO_free(in);
    if (*out != NULL) return true;
    if (!source.was_asked) return fail_on_file(options->key_file, "private key", err);
    return error_set(err, ERR_INVALID, "the key in %s is encrypted, and ssl.key.password is %s",
                     options->key_file, source.password == NULL ? "not set" : "wrong");
}

static bool load_key(SSL_CTX *context, const struct tls_options *options, struct error *err) {
    EVP_PKEY *key = NULL;
    if (!read_key(options, &key, err)) return false;
    bool matches = openssl.X509_check_private_key(openssl.SSL_CTX_get0_certificate(context), key);
    bool is_used = matches && openssl.SSL_CTX_use_PrivateKey(context, key) == 1;
    openssl.EVP_PKEY_free(key);
    if (!matches) {
        return error_set(err, ERR_INVALID, "the key in %s does not match the certificate in %s",
                         options->key_file, options->certificate_file);
    }
    return is_used || fail_on_file(options->key_file, "private key", err);
}

/* Clients are told the authorities' names, by which Java picks among its certificates. */
static bool load_authorities(SSL_CTX *context, const char *path, struct error *err) {
    if (openssl.SSL_CTX_load_verify_file(context, path) != 1) {
        return fail_on_file(path, "certificate", err);
    }
    STACK_OF(X509_NAME) *names = openssl.SSL_load_client_CA_file(path);
    if (names == NULL) return fail_on_file(path, "certificate", err);
    openssl.SSL_CTX_set_client_CA_list(context, names);
    return true;
}

static bool configure(SSL_CTX *context, const struct tls_options *options, struct error *err) {
    openssl.SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET |
                                             SSL_OP_NO_COMPRESSION | SSL_OP_IGNORE_UNEXPECTED_EOF |
                                             SSL_OP_CIPHER_SERVER_PREFERENCE |
                                             SSL_OP_PRIORITIZE_CHACHA);
    /* NO_AUTO_CHAIN: the clients' authorities are no part of the broker's own chain. */
    openssl.SSL_CTX_ctrl(context, SSL_CTRL_MODE,
                         SSL_MODE_RELEASE_BUFFERS | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                             SSL_MODE_NO_AUTO_CHAIN,
                         NULL);
    openssl.SSL_CTX_ctrl(context, SSL_CTRL_SET_SESS_CACHE_MODE, SSL_SESS_CACHE_OFF, NULL);
    openssl.SSL_CTX_set_num_tickets(context, 0);
    if (openssl.SSL_CTX_ctrl(context, SSL_CTRL_SET_MIN_PROTO_VERSION, TLS1_2_VERSION, NULL) != 1 ||
        openssl.SSL_CTX_set_cipher_list(context, ciphers_of_1_2) != 1 ||
        openssl.SSL_CTX_set_ciphersuites(context, ciphers_of_1_3) != 1) {
        return error_set(err, ERR_UNSUPPORTED, "OpenSSL refuses the ciphers: %s",
                         openssl_reason(openssl_take_error()));
    }
    if (!load_certificate(context, options->certificate_file, err)) {
        return error_wrap(err, "ssl.certificate.location");
    }
    if (!load_key(context, options, err)) return error_wrap(err, "ssl.key.location");
    return options->ca_file == NULL || load_authorities(context, options->ca_file, err) ||
           error_wrap(err, "ssl.ca.location");
}

bool tls_context_reload(struct tls_context *context, struct error *err) {
    openssl.ERR_clear_error();
    SSL_CTX *fresh = openssl.SSL_CTX_new(openssl.TLS_server_method());
    if (fresh == NULL) {
        return error_set(err, ERR_UNSUPPORTED, "start OpenSSL: %s",
                         openssl_reason(openssl_take_error()));
    }
    bool is_good = configure(fresh, &context->options, err);
    openssl.ERR_clear_error();
    SSL_CTX *unwanted = fresh;
    if (is_good) {
        time_t expiry =
            time_of(openssl.X509_get0_notAfter(openssl.SSL_CTX_get0_certificate(fresh)));
        LOCK_SCOPE(&context->mutex);
        unwanted = context->current;
        context->current = fresh;
        context->expiry = expiry;
    }
    openssl.SSL_CTX_free(unwanted);
    return is_good;
}

bool tls_context_open(const struct tls_options *options, struct tls_context **out,
                      struct error *err) {
    if (!openssl_load(err)) return false;
    struct tls_context *context = MEM_NEW(struct tls_context);
    context->options = *options;
    mutex_init(&context->mutex, RANK_LEAF);
    if (!tls_context_reload(context, err)) {
        tls_context_close(context);
        return false;
    }
    *out = context;
    return true;
}

void tls_context_close(struct tls_context *context) {
    if (context == NULL) return;
    openssl.SSL_CTX_free(context->current);
    mutex_deinit(&context->mutex);
    mem_free(context);
}

int64_t tls_context_expiry_wall_ms(struct tls_context *context) {
    LOCK_SCOPE(&context->mutex);
    return (int64_t)context->expiry * 1000;
}

static SSL_CTX *ref_current(struct tls_context *context) {
    LOCK_SCOPE(&context->mutex);
    CHECK(openssl.SSL_CTX_up_ref(context->current) == 1);
    return context->current;
}

SSL *tls_context_accept(struct tls_context *context, enum tls_client_auth client_auth) {
    static const int modes[] = {
        [TLS_CLIENT_AUTH_NONE] = SSL_VERIFY_NONE,
        [TLS_CLIENT_AUTH_REQUESTED] = SSL_VERIFY_PEER,
        [TLS_CLIENT_AUTH_REQUIRED] = SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT,
    };
    SSL_CTX *current = ref_current(context);
    SSL *ssl = openssl.SSL_new(current);
    openssl.SSL_CTX_free(current);
    CHECK(ssl != NULL);
    openssl.SSL_set_verify(ssl, modes[client_auth], NULL);
    openssl.SSL_set_accept_state(ssl);
    return ssl;
}

void tls_free(SSL *ssl) {
    if (ssl != NULL) openssl.SSL_free(ssl);
}

char *tls_client_subject(const SSL *ssl) {
    const X509 *certificate = openssl.SSL_get0_peer_certificate(ssl);
    if (certificate == NULL || openssl.SSL_get_verify_result(ssl) != X509_V_OK) return NULL;
    BIO *out = openssl.BIO_new(openssl.BIO_s_mem());
    CHECK(out != NULL);
    /* Like Java, it leaves letters beyond ASCII as they are. Control characters are escaped. */
    int size = openssl.X509_NAME_print_ex(out, openssl.X509_get_subject_name(certificate), 0,
                                          XN_FLAG_RFC2253 & ~ASN1_STRFLGS_ESC_MSB);
    char *text = NULL;
    openssl.BIO_ctrl(out, BIO_CTRL_INFO, 0, &text);
    char *subject = size <= 0 ? mem_strdup("") : mem_format("%.*s", size, text);
    openssl.BIO_free(out);
    return subject;
}

static const char *words_for(int reason) {
    switch (reason) {
    case SSL_R_HTTP_REQUEST:
    case SSL_R_HTTPS_PROXY_REQUEST: return "it sent plain HTTP to a TLS port";
    case SSL_R_WRONG_VERSION_NUMBER: return "it sent plain text to a TLS port";
    case SSL_R_UNSUPPORTED_PROTOCOL:
    case SSL_R_VERSION_TOO_LOW: return "it offers neither TLS 1.2 nor 1.3";
    case SSL_R_NO_SHARED_CIPHER: return "it offers no cipher with ECDHE and AES-GCM or ChaCha20";
    case SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE:
        return "it sent no certificate, and ssl.client.auth requires one";
    case SSL_R_TLSV1_ALERT_UNKNOWN_CA:
        return "it does not trust the authority of the broker's certificate";
    case SSL_R_SSLV3_ALERT_CERTIFICATE_EXPIRED:
        return "it says that the broker's certificate has expired";
    case SSL_R_SSLV3_ALERT_BAD_CERTIFICATE:
    case SSL_R_SSLV3_ALERT_CERTIFICATE_UNKNOWN:
        return "it refuses the broker's certificate: check that it trusts the authority, and that "
               "the certificate names the advertised host";
    default: return NULL;
    }
}

void tls_explain(const SSL *ssl, unsigned long code, struct error *out) {
    long verdict = openssl.SSL_get_verify_result(ssl);
    const X509 *own = openssl.SSL_get_certificate(ssl);
    time_t expiry = own == NULL ? INT64_MAX : time_of(openssl.X509_get0_notAfter(own));
    int reason = ERR_GET_LIB(code) == ERR_LIB_SSL ? ERR_GET_REASON(code) : 0;
    bool is_alert = reason >= SSL_AD_REASON_OFFSET;
    if (verdict != X509_V_OK) {
        error_fill(out, ERR_DENIED, "its certificate is refused by ssl.ca.location: %s",
                   openssl.X509_verify_cert_error_string(verdict));
    } else if (is_alert && time(NULL) > expiry) {
        error_fill(out, ERR_DENIED,
                   "the broker's certificate expired at %s: renew it, and send SIGHUP",
                   TIME_TEXT(expiry));
    } else {
        error_fill(out, ERR_INVALID, "%s", words_for(reason) ?: openssl_reason(code));
    }
}
