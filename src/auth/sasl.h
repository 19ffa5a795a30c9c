/* The server's side of one SASL login: messages in, answers out. It does no I/O, and leaves the
 * verdict to users_check. One thread at a time may call. */
#pragma once

#include "auth/users.h"

struct sasl_dialog;

struct sasl_dialog *sasl_dialog_new(enum sasl_mechanism mechanism, struct users *users,
                                    struct random *random);
void sasl_dialog_free(struct sasl_dialog *dialog);

enum sasl_step {
    SASL_STEP_ANSWER,    /* Send the answer, and await another message. */
    SASL_STEP_CHECK,     /* Complete the login, pass it to users_check, then call _finish. */
    SASL_STEP_MALFORMED, /* The error may be told to the client. */
};

/* For SASL_STEP_CHECK, fills in the credential of `login`, which borrows from `message`. */
enum sasl_step sasl_dialog_take(struct sasl_dialog *dialog, struct bytes message,
                                struct login *login, struct error *err);

/* Whether the login has succeeded. Then there is a last answer. The error is for the log only. */
MUST_USE bool sasl_dialog_finish(struct sasl_dialog *dialog, const struct login *login,
                                 struct error *err);

/* Valid until the next call. It may be empty, but not null. */
struct bytes sasl_dialog_answer(struct sasl_dialog *dialog);
