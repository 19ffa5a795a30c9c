/* A principal is the text by which ACLs and quotas know a client: "User:" and a name. The name is
 * that of a login, a token's subject or a certificate's. */
#pragma once

#define PRINCIPAL_PREFIX "User:"
#define PRINCIPAL_ANONYMOUS PRINCIPAL_PREFIX "ANONYMOUS"

enum {
    PRINCIPAL_PREFIX_BYTES = sizeof PRINCIPAL_PREFIX - 1,
    PRINCIPAL_NAME_BYTES_MAX = 1024,
};

static inline const char *principal_name(const char *principal) {
    return principal + PRINCIPAL_PREFIX_BYTES;
}
