/* Parsers of what clients send in SASL: PLAIN (RFC 4616), SCRAM (RFC 5802) and OAUTHBEARER (RFC
 * 7628). They do no I/O, and take any bytes. Results point into the message or the arena. A failure
 * is ERR_INVALID, and its text has none of the message in it. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

enum { SCRAM_MESSAGE_BYTES_MAX = 4096 };

struct plain_message {
    struct bytes name, password;
};

MUST_USE bool sasl_parse_plain(struct bytes message, struct plain_message *out, struct error *err);

struct scram_first {
    struct bytes header; /* What the final message must repeat as its binding. */
    struct bytes bare;   /* The rest, which begins the transcript. */
    struct bytes name, nonce;
};

MUST_USE bool sasl_parse_scram_first(struct bytes message, struct arena *arena,
                                     struct scram_first *out, struct error *err);

struct scram_final {
    struct bytes binding, nonce, proof;
    struct bytes unproved; /* All before the proof, which ends the transcript. */
};

MUST_USE bool sasl_parse_scram_final(struct bytes message, struct arena *arena,
                                     struct scram_final *out, struct error *err);

struct bearer_message {
    struct bytes name; /* Whom the client means to be. Empty if it leaves that to the token. */
    struct bytes token;
};

MUST_USE bool sasl_parse_bearer(struct bytes message, struct arena *arena,
                                struct bearer_message *out, struct error *err);
