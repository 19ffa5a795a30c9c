/* Where the broker is and how to log in, from the flags, else from VARVE_ variables. A secret never
 * comes from a flag, which any user of the machine could read. */
#pragma once

#include "cli/command.h"

/* Each is NULL if it was not given. The text is in the invocation's arena. */
struct access {
    const char *url; /* Always set: with a scheme, and without a last slash. */
    const char *host;
    const char *user, *password;
    const char *token;
    const char *ca_file, *cert_file, *key_file;
};

/* Reads the files that hold secrets. It does not ask for a password that is missing. */
MUST_USE bool access_read(struct invocation *call, struct access *out, struct error *err);

/* Asks at the terminal if there is a user with no password. */
MUST_USE bool access_ask_password(struct invocation *call, struct access *access,
                                  struct error *err);

/* The one line of the file that `flag` names, else the value of `variable`, else NULL. */
MUST_USE bool access_read_secret(struct invocation *call, const char *flag, const char *variable,
                                 const char **out, struct error *err);

bool access_is_loopback(const char *host);
