/* The documents that carry access keys. No error ever quotes a key. */
#pragma once

#include "bucket/s3/sigv4.h"

struct s3_lease {
    struct s3_keys keys;
    int64_t expiry_wall_ms; /* INT64_MAX for never. */
};

/* Trims and copies the keys. Fails with ERR_DENIED if one is missing or cannot go in a header. */
MUST_USE bool s3_keys_adopt(struct s3_keys given, struct arena *arena, struct s3_keys *out,
                            struct error *err);

/* The shared credentials file. Changes inih's global options, so only one thread may call. */
MUST_USE bool s3_keys_from_profile(const char *text, const char *profile, struct arena *arena,
                                   struct s3_keys *out, struct error *err);

/* The reply to AssumeRoleWithWebIdentity, and that of a container's or instance's service. */
MUST_USE bool s3_lease_from_xml(struct bytes document, struct arena *arena, struct s3_lease *out,
                                struct error *err);
MUST_USE bool s3_lease_from_json(struct bytes document, struct arena *arena, struct s3_lease *out,
                                 struct error *err);

/* A copy of another system's message with each `secret`, which may be NULL, blotted out. */
const char *s3_redact(const char *text, const char *secret, struct arena *arena);
