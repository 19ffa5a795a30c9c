/* Where access keys come from, and one attempt to get them. */
#pragma once

#include "bucket/s3/key_formats.h"
#include "bucket/s3/options.h"

enum key_source_kind { KEYS_FIXED, KEYS_FILE, KEYS_WEB_IDENTITY, KEYS_CONTAINER, KEYS_INSTANCE };

struct key_source {
    enum key_source_kind kind;
    const char *name; /* For messages. */
    const struct s3_options *options;
    struct s3_keys keys; /* KEYS_FIXED's. */
    const char *path;    /* Of the credentials file, or of a token. */
    const char *url;
};

/* Takes the first that is given of: settings, AWS_ACCESS_KEY_ID, a web identity token, and the
 * shared credentials file. It takes a container's or instance's service only if the options ask.
 * Does no I/O. */
MUST_USE bool key_source_choose(const struct s3_options *options, const char *region,
                                struct arena *arena, struct key_source *out, struct error *err);

/* Zero it, and fill in the first three. All of it is for the client's thread. */
struct key_fetch {
    const struct key_source *source;
    struct http_client *client;
    void (*ended)(struct key_fetch *fetch); /* May run in place. */

    struct error error; /* Out. */
    struct s3_lease lease;

    struct arena arena;
    struct http_call call;
    struct http_headers headers;
    const char *token; /* Sent to get the keys. */
    void (*take_reply)(struct key_fetch *fetch, struct bytes body);
};

void key_fetch_start(struct key_fetch *fetch);

/* Frees the lease. The fetch may then be started again. */
void key_fetch_reset(struct key_fetch *fetch);
