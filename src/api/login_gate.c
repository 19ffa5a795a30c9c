#include "api/login_gate.h"

#include "auth/sasl.h"
#include "wire/apis.h"

void login_gate_deinit(struct login_gate *gate) {
    sasl_dialog_free(TAKE(gate->dialog));
    mem_free(TAKE(gate->principal));
}

bool login_gate_admit(const struct login_gate *gate, int key, int64_t now_us, struct error *err) {
    /* These two are answered in every phase, if only with ILLEGAL_SASL_STATE. */
    if (key == API_SASL_HANDSHAKE || key == API_SASL_AUTHENTICATE) return true;
    switch (gate->phase) {
    case LOGIN_NOT_ASKED: return true;
    case LOGIN_DONE:
        return gate->expiry_us == 0 || now_us < gate->expiry_us ||
               error_set(err, ERR_DENIED, "the login of %s has expired, and was not renewed",
                         QUOTED(bytes_of(gate->principal)));
    case LOGIN_AWAITS_HANDSHAKE:
        return key == API_API_VERSIONS ||
               error_set(err, ERR_DENIED,
                         "it sent %s without a login, but this listener uses SASL: check the "
                         "client's security.protocol",
                         api_type_find(key)->name);
    case LOGIN_AWAITS_REQUEST:
    case LOGIN_AWAITS_BARE_TOKEN:
    case LOGIN_REFUSED: break;
    }
    return error_set(err, ERR_DENIED, "it sent %s in the middle of a login",
                     api_type_find(key)->name);
}
