/* Where a connection stands in SASL, and which requests it may therefore make. It belongs to the
 * connection's pipeline. The handlers in login_handlers.c move it on.
 *
 * G1: Before a login, only ApiVersions and the SASL requests begin, one at a time.
 * G2: A connection's principal is set once. A renewed login must be of the same one. */
#pragma once

#include "api/request.h"
#include "catalog/settings.h"

enum login_phase {
    LOGIN_NOT_ASKED, /* The listener has no SASL. */
    LOGIN_AWAITS_HANDSHAKE,
    LOGIN_AWAITS_REQUEST,    /* A SaslAuthenticate. */
    LOGIN_AWAITS_BARE_TOKEN, /* After version 0 of the handshake: a frame without a header. */
    LOGIN_DONE,
    LOGIN_REFUSED, /* The connection closes once the answer is sent. */
};

struct login_gate {
    enum login_phase phase;
    enum sasl_mechanism mechanism;
    struct peer *peer;
    char *principal;            /* Owned. NULL before the first login. */
    int64_t expiry_us;          /* 0 for never. */
    struct sasl_dialog *dialog; /* Owned. NULL unless a login is under way. */
};

void login_gate_deinit(struct login_gate *gate);

/* True once the client is known, and on a listener without SASL. */
static inline bool login_gate_is_passed(const struct login_gate *gate) {
    return gate->phase == LOGIN_NOT_ASKED || gate->principal != NULL;
}

/* Fails with ERR_DENIED unless a request with this key may begin now. */
MUST_USE bool login_gate_admit(const struct login_gate *gate, int key, int64_t now_us,
                               struct error *err);

struct login_gate *request_login_gate(struct request *request);
