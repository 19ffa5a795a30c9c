/* SaslHandshake and SaslAuthenticate. */
#include "api/login_handlers.h"

#include "api/login_gate.h"
#include "auth/audit.h"
#include "auth/sasl.h"
#include "os/socket.h"
#include "wire/messages.h"

/* `name` is whom the client claimed to be, or null. The reason is never told to it. */
static void refuse(const struct services *services, struct request *request, struct bytes name,
                   const char *reason) {
    const struct peer *peer = request->peer;
    request_login_gate(request)->phase = LOGIN_REFUSED;
    logger_warn("refused a login from %s: %s", SOCKET_TEXT(peer->host, peer->port), reason);
    struct requester requester = {peer->principal, peer->host, request->client_id, "login"};
    audit_denial(services->audit, &requester,
                 (struct audit_event){ACL_USER, name, .detail = reason});
}

static bool find_mechanism(unsigned enabled, struct bytes name, enum sasl_mechanism *out) {
    for (*out = 0; *out < SASL_MECHANISM_COUNT; ++*out) {
        if (bytes_equal(name, bytes_of(sasl_mechanism_names[*out]))) return enabled & (1U << *out);
    }
    return false;
}

static enum kafka_error begin_login(const struct services *services, struct request *request,
                                    struct error *err) {
    const struct sasl_handshake_request *body = request->body;
    struct login_gate *gate = request_login_gate(request);
    bool is_renewal = gate->phase == LOGIN_DONE;
    if ((!is_renewal && gate->phase != LOGIN_AWAITS_HANDSHAKE) ||
        (is_renewal && request->version == 0)) {
        error_fill(err, ERR_INVALID, "it sent SaslHandshake out of turn");
        return KAFKA_ILLEGAL_SASL_STATE;
    }
    enum sasl_mechanism mechanism = SASL_PLAIN;
    if (!find_mechanism(services->settings->sasl_mechanisms, body->mechanism, &mechanism)) {
        error_fill(err, ERR_INVALID, "its mechanism %s is not in sasl.enabled.mechanisms",
                   QUOTED(body->mechanism));
        return KAFKA_UNSUPPORTED_SASL_MECHANISM;
    }
    if (is_renewal && mechanism != gate->mechanism) {
        error_fill(err, ERR_INVALID, "it renewed its login with another mechanism");
        return KAFKA_ILLEGAL_SASL_STATE;
    }
    gate->mechanism = mechanism;
    gate->dialog = sasl_dialog_new(mechanism, services->users, services->host.random);
    gate->phase = request->version == 0 ? LOGIN_AWAITS_BARE_TOKEN : LOGIN_AWAITS_REQUEST;
    return KAFKA_NONE;
}

void handle_sasl_handshake(const struct services *services, struct request *request) {
    struct sasl_handshake_response response;
    sasl_handshake_response_init(&response);
    const struct login_gate *gate = request_login_gate(request);
    struct bytes names[SASL_MECHANISM_COUNT];
    response.mechanisms.items = names;
    enum kafka_error code = KAFKA_ILLEGAL_SASL_STATE;
    if (gate->phase != LOGIN_NOT_ASKED && (gate->phase != LOGIN_DONE || gate->expiry_us != 0)) {
        for (enum sasl_mechanism each = 0; each < SASL_MECHANISM_COUNT; each++) {
            if ((services->settings->sasl_mechanisms & (1U << each)) == 0) continue;
            names[response.mechanisms.count++] = bytes_of(sasl_mechanism_names[each]);
        }
        struct error err;
        code = begin_login(services, request, &err);
        if (code != KAFKA_NONE) refuse(services, request, (struct bytes){0}, err.text);
    }
    response.error_code = (int16_t)request_count_error(request, code);
    request_reply(request, &response);
}

/* One message of a login, in its request's arena. */
struct attempt {
    const struct services *services;
    struct request *request;
    struct login login;
    struct task checked;
};

/* The frame's memory is used again, so the password or token must not stay in it. */
static void reply(struct request *request, struct sasl_authenticate_response *response) {
    explicit_bzero(request->frame->data, request->frame->size);
    request->client_id = BYTES_LITERAL("");
    request_reply(request, response);
}

static void reply_with_error(struct request *request, enum kafka_error code, const char *message) {
    struct sasl_authenticate_response response;
    sasl_authenticate_response_init(&response);
    response.error_code = (int16_t)request_count_error(request, code);
    response.error_message = bytes_of(message);
    reply(request, &response);
}

static void reply_with_answer(struct request *request, int64_t lifetime_ms) {
    struct sasl_authenticate_response response;
    sasl_authenticate_response_init(&response);
    response.error_message = BYTES_LITERAL("");
    response.auth_bytes = sasl_dialog_answer(request_login_gate(request)->dialog);
    response.session_lifetime_ms = lifetime_ms;
    reply(request, &response);
}

/* 0 for no limit. */
static int64_t lifetime_ms_of(const struct attempt *attempt) {
    int64_t most_ms = attempt->services->settings->session_ms_max;
    if (attempt->login.expiry_wall_ms == 0) return most_ms;
    int64_t left_ms = attempt->login.expiry_wall_ms - clock_wall_ms(attempt->services->host.clock);
    left_ms = MAX(left_ms, 1);
    return most_ms == 0 ? left_ms : MIN(left_ms, most_ms);
}

static bool check_same_principal(const struct login_gate *gate, const struct login *login,
                                 struct error *err) {
    return gate->principal == NULL || strcmp(gate->principal, login->principal) == 0 ||
           error_set(err, ERR_DENIED, "it renewed the login of %s as %s",
                     QUOTED(bytes_of(gate->principal)), QUOTED(bytes_of(login->principal)));
}

static void on_checked(struct task *task) {
    struct attempt *attempt = CONTAINER_OF(task, struct attempt, checked);
    struct request *request = attempt->request;
    struct login_gate *gate = request_login_gate(request);
    const struct login *login = &attempt->login;
    struct error err;
    if (!sasl_dialog_finish(gate->dialog, login, &err) ||
        !check_same_principal(gate, login, &err)) {
        error_prefix(&err, "%s", sasl_mechanism_names[gate->mechanism]);
        refuse(attempt->services, request, login->name, err.text);
        reply_with_error(request, KAFKA_SASL_AUTHENTICATION_FAILED,
                         login->kind == CREDENTIAL_TOKEN
                             ? "Authentication failed: Invalid token. The broker's log says why"
                             : "Authentication failed: Invalid username or password");
        return;
    }
    if (gate->principal == NULL) gate->principal = mem_strdup(login->principal);
    gate->peer->principal = gate->principal;
    gate->phase = LOGIN_DONE;
    int64_t lifetime_ms = lifetime_ms_of(attempt);
    gate->expiry_us =
        lifetime_ms == 0 ? 0 : clock_now_us(attempt->services->host.clock) + lifetime_ms * 1000;
    logger_debug("%s logged in from %s", QUOTED(bytes_of(gate->principal)),
                 SOCKET_TEXT(gate->peer->host, gate->peer->port));
    reply_with_answer(request, lifetime_ms);
    sasl_dialog_free(TAKE(gate->dialog));
}

static void cancel_check(void *login) {
    users_cancel_check(login);
}

void handle_sasl_authenticate(const struct services *services, struct request *request) {
    const struct sasl_authenticate_request *body = request->body;
    struct login_gate *gate = request_login_gate(request);
    if (gate->dialog == NULL) {
        const char *reason = "SaslAuthenticate needs a SaslHandshake, on a listener with SASL";
        if (!login_gate_is_passed(gate)) refuse(services, request, (struct bytes){0}, reason);
        reply_with_error(request, KAFKA_ILLEGAL_SASL_STATE, reason);
        return;
    }
    struct attempt *attempt = ARENA_NEW(&request->arena, struct attempt);
    *attempt = (struct attempt){services, request, .checked = task_on(request->loop, on_checked)};
    struct error err;
    switch (sasl_dialog_take(gate->dialog, body->auth_bytes, &attempt->login, &err)) {
    case SASL_STEP_ANSWER: reply_with_answer(request, 0); break;
    case SASL_STEP_MALFORMED:
        refuse(services, request, (struct bytes){0}, err.text);
        error_prefix(&err, "Authentication failed");
        reply_with_error(request, KAFKA_SASL_AUTHENTICATION_FAILED, err.text);
        break;
    case SASL_STEP_CHECK:
        attempt->login.host = request->peer->host;
        attempt->login.done = &attempt->checked;
        users_check(services->users, &attempt->login);
        request_on_cancel(request, cancel_check, &attempt->login);
        break;
    }
}
