/* The settings of an s3:// bucket. A text that is NULL or empty is not set. */
#pragma once

#include "base/check.h"

enum s3_addressing { S3_ADDRESSING_AUTO, S3_ADDRESSING_PATH, S3_ADDRESSING_VIRTUAL };
enum s3_credentials { S3_CREDENTIALS_AUTO, S3_CREDENTIALS_CONTAINER, S3_CREDENTIALS_INSTANCE };
enum s3_encryption { S3_ENCRYPTION_DEFAULT, S3_ENCRYPTION_S3, S3_ENCRYPTION_KMS };

struct s3_options {
    const char *endpoint;
    const char *region;
    enum s3_addressing addressing;
    const char *ca_file;
    int32_t timeout_ms;
    int64_t part_bytes;
    enum s3_encryption encryption;
    const char *encryption_key_id;

    enum s3_credentials credentials;
    const char *credentials_endpoint;
    const char *access_key_id;
    const char *secret_access_key;
    const char *session_token;

    bool is_urgent; /* Clients wait for its PUTs, so they do not give way to other work. */
    char *const *environment; /* Laid out as `environ` is, or NULL. */
};

/* `setting` if that is set, or else the variable's value if that is, or else NULL. */
const char *s3_option(const struct s3_options *options, const char *setting, const char *variable);

static inline const char *s3_variable(const struct s3_options *options, const char *variable) {
    return s3_option(options, NULL, variable);
}

static inline bool s3_is_set(const char *text) {
    return text != NULL && text[0] != '\0';
}

/* Whether text can stand in a header: printable ASCII, without spaces. */
bool s3_is_token(const char *text);
