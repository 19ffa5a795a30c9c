#include "bucket/s3/key_source.h"

#include "base/setting.h"
#include "bucket/s3/address.h"
#include "bucket/s3/xml.h"
#include "os/text_file.h"

static const char container_endpoint[] = "http://169.254.170.2";
static const char instance_endpoint[] = "http://169.254.169.254";
static const char roles_path[] = "/latest/meta-data/iam/security-credentials/";

static bool set_url(struct key_source *source, const char *endpoint, const char *path,
                    struct arena *arena, struct error *err) {
    struct s3_endpoint parsed;
    if (!s3_endpoint_parse(endpoint, arena, &parsed, err)) {
        return error_wrap(err, "the endpoint of %s", source->name);
    }
    source->url = arena_format(arena, "%s://%s%s%s", parsed.scheme, parsed.host, parsed.path, path);
    return true;
}

static bool choose_container(const struct s3_options *options, struct arena *arena,
                             struct key_source *out, struct error *err) {
    out->kind = KEYS_CONTAINER;
    out->name = "the container's credentials service";
    out->path = s3_variable(options, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    const char *path = s3_variable(options, "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    const char *endpoint = options->credentials_endpoint;
    if (path != NULL) {
        if (path[0] != '/') {
            return error_set(err, ERR_INVALID,
                             "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI must start with \"/\"");
        }
        return set_url(out, s3_is_set(endpoint) ? endpoint : container_endpoint, path, arena, err);
    }
    endpoint = s3_option(options, endpoint, "AWS_CONTAINER_CREDENTIALS_FULL_URI");
    if (endpoint == NULL) {
        return error_set(err, ERR_INVALID,
                         "bucket.credentials=container needs AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"
                         " or AWS_CONTAINER_CREDENTIALS_FULL_URI, and neither is set");
    }
    const char *query = strchrnul(endpoint, '?');
    return set_url(out, arena_format(arena, "%.*s", (int)(query - endpoint), endpoint), query,
                   arena, err);
}

static bool choose_web_identity(const struct s3_options *options, const char *region,
                                struct arena *arena, struct key_source *out, struct error *err) {
    out->kind = KEYS_WEB_IDENTITY;
    out->name = "STS, for the web identity token";
    const char *endpoint =
        s3_option(options, options->credentials_endpoint, "AWS_ENDPOINT_URL_STS");
    endpoint = s3_option(options, endpoint, "AWS_ENDPOINT_URL");
    if (endpoint == NULL && s3_variable(options, "AWS_ROLE_ARN") == NULL) {
        return error_set(err, ERR_INVALID, "AWS_WEB_IDENTITY_TOKEN_FILE needs AWS_ROLE_ARN too");
    }
    return set_url(out, endpoint ?: s3_aws_endpoint("sts", region, arena), "/", arena, err);
}

static void choose_file(const struct s3_options *options, struct arena *arena,
                        struct key_source *out) {
    const char *home = s3_variable(options, "HOME") ?: "";
    const char *path = s3_variable(options, "AWS_SHARED_CREDENTIALS_FILE") ?: "~/.aws/credentials";
    out->kind = KEYS_FILE;
    out->path = strncmp(path, "~/", 2) == 0 ? arena_format(arena, "%s%s", home, path + 1) : path;
    out->name = out->path;
}

static bool choose_fixed(struct s3_keys keys, const char *name, struct arena *arena,
                         struct key_source *out, struct error *err) {
    out->kind = KEYS_FIXED;
    out->name = name;
    return s3_keys_adopt(keys, arena, &out->keys, err) || error_wrap(err, "%s", name);
}

bool key_source_choose(const struct s3_options *options, const char *region, struct arena *arena,
                       struct key_source *out, struct error *err) {
    *out = (struct key_source){.options = options};
    struct s3_keys keys = {options->access_key_id, options->secret_access_key,
                           options->session_token};
    if (s3_is_set(keys.id) || s3_is_set(keys.secret) || s3_is_set(keys.token)) {
        if (options->credentials != S3_CREDENTIALS_AUTO) {
            return error_set(err, ERR_INVALID, "set either bucket.credentials or access keys");
        }
        return choose_fixed(keys, "bucket.access.key.id and bucket.secret.access.key", arena, out,
                            err);
    }
    if (options->credentials == S3_CREDENTIALS_CONTAINER) {
        return choose_container(options, arena, out, err);
    }
    if (options->credentials == S3_CREDENTIALS_INSTANCE) {
        out->kind = KEYS_INSTANCE;
        out->name = "the instance's metadata service";
        const char *endpoint =
            s3_option(options, options->credentials_endpoint, "AWS_EC2_METADATA_SERVICE_ENDPOINT");
        return set_url(out, endpoint ?: instance_endpoint, "", arena, err);
    }
    keys = (struct s3_keys){s3_variable(options, "AWS_ACCESS_KEY_ID"),
                            s3_variable(options, "AWS_SECRET_ACCESS_KEY"),
                            s3_variable(options, "AWS_SESSION_TOKEN")};
    if (keys.id != NULL || keys.secret != NULL) {
        return choose_fixed(keys, "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", arena, out, err);
    }
    out->path = s3_variable(options, "AWS_WEB_IDENTITY_TOKEN_FILE");
    if (out->path != NULL) return choose_web_identity(options, region, arena, out, err);
    choose_file(options, arena, out);
    return true;
}

static void end(struct key_fetch *fetch, bool has_keys) {
    struct error *err = &fetch->error;
    if (has_keys) {
        err->code = ERR_NONE;
    } else if (fetch->source->kind == KEYS_FILE && err->code == ERR_NOT_FOUND) {
        error_fill(err, ERR_DENIED,
                   "no credentials: set bucket.access.key.id and bucket.secret.access.key, or the "
                   "AWS_* variables, or create %s. For a role on EC2 or ECS, set "
                   "bucket.credentials to instance or container",
                   fetch->source->path);
    } else {
        if (err->code != ERR_UNAVAILABLE && err->code != ERR_STOPPING) err->code = ERR_DENIED;
        error_prefix(err, "get credentials from %s", fetch->source->name);
    }
    fetch->ended(fetch);
}

static void explain_status(struct key_fetch *fetch, struct bytes body) {
    int status = fetch->call.reply.status;
    const struct xml *root = NULL;
    const struct xml *cause =
        xml_parse(body, &fetch->arena, &root, &fetch->error) ? xml_child(root, "Error") : NULL;
    const char *code = xml_child_text(cause, "Code") ?: "";
    bool may_pass = status >= 500 || status == 429 || strcmp(code, "Throttling") == 0 ||
                    strcmp(code, "IDPCommunicationError") == 0;
    error_fill(&fetch->error, may_pass ? ERR_UNAVAILABLE : ERR_DENIED, "HTTP %d", status);
    if (cause == NULL) return;
    const char *text =
        arena_format(&fetch->arena, "%s: %s", code, xml_child_text(cause, "Message") ?: "");
    error_fill(&fetch->error, fetch->error.code, "HTTP %d, %s", status,
               QUOTED(bytes_of(s3_redact(text, fetch->token, &fetch->arena))));
}

static void call_ended(struct http_call *call) {
    struct key_fetch *fetch = CONTAINER_OF(call, struct key_fetch, call);
    struct bytes body = writer_result(&call->reply.body);
    if (call->error.code != ERR_NONE) {
        fetch->error = call->error;
        end(fetch, false);
    } else if (call->reply.status != 200) {
        explain_status(fetch, body);
        end(fetch, false);
    } else {
        fetch->take_reply(fetch, body);
    }
}

/* A header without a value is left out. */
static void ask(struct key_fetch *fetch, const char *method, const char *path,
                struct http_header header,
                void (*take_reply)(struct key_fetch *fetch, struct bytes body)) {
    fetch->headers.count = 0;
    if (header.value != NULL) *ARRAY_PUSH(&fetch->headers) = header;
    fetch->take_reply = take_reply;
    fetch->call.method = method;
    fetch->call.url = arena_format(&fetch->arena, "%s%s", fetch->source->url, path);
    fetch->call.headers = &fetch->headers;
    fetch->call.is_direct = fetch->source->kind != KEYS_WEB_IDENTITY;
    fetch->call.ended = call_ended;
    http_client_start(fetch->client, &fetch->call);
}

static bool keep_token(struct key_fetch *fetch, struct bytes text) {
    text = setting_trim(text);
    if (text.size == 0) return error_set(&fetch->error, ERR_DENIED, "the token is empty");
    fetch->token = (const char *)arena_copy(&fetch->arena, text).data;
    return strpbrk(fetch->token, "\r\n") == NULL ||
           error_set(&fetch->error, ERR_DENIED, "the token has more than one line");
}

/* Read each time, since its issuer replaces it. */
static bool read_token(struct key_fetch *fetch) {
    AUTO_FREE char *text = NULL;
    return text_file_read(fetch->source->path, &text, &fetch->error) &&
           keep_token(fetch, bytes_of(text));
}

static void take_json(struct key_fetch *fetch, struct bytes body) {
    end(fetch, s3_lease_from_json(body, &fetch->arena, &fetch->lease, &fetch->error));
}

static void take_xml(struct key_fetch *fetch, struct bytes body) {
    end(fetch, s3_lease_from_xml(body, &fetch->arena, &fetch->lease, &fetch->error));
}

static struct http_header session_header(const struct key_fetch *fetch) {
    return (struct http_header){"x-aws-ec2-metadata-token", fetch->token};
}

static void take_role(struct key_fetch *fetch, struct bytes body) {
    struct arena *arena = &fetch->arena;
    const char *names = (const char *)arena_copy(arena, setting_trim(body)).data ?: "";
    const char *role = arena_format(arena, "%.*s", (int)strcspn(names, "\r\n"), names);
    if (role[0] == '\0' || !s3_is_token(role)) {
        end(fetch, error_set(&fetch->error, ERR_DENIED, "the instance has no role"));
        return;
    }
    ask(fetch, "GET", arena_format(arena, "%s%s", roles_path, role), session_header(fetch),
        take_json);
}

static void take_session(struct key_fetch *fetch, struct bytes body) {
    if (keep_token(fetch, body)) {
        ask(fetch, "GET", roles_path, session_header(fetch), take_role);
    } else {
        end(fetch, false);
    }
}

static void start_container(struct key_fetch *fetch) {
    const char *given = s3_variable(fetch->source->options, "AWS_CONTAINER_AUTHORIZATION_TOKEN");
    if (fetch->source->path != NULL ? read_token(fetch)
                                    : given == NULL || keep_token(fetch, bytes_of(given))) {
        ask(fetch, "GET", "", (struct http_header){"authorization", fetch->token}, take_json);
    } else {
        end(fetch, false);
    }
}

static void start_web_identity(struct key_fetch *fetch) {
    if (!read_token(fetch)) {
        end(fetch, false);
        return;
    }
    struct arena *arena = &fetch->arena;
    const char *role = s3_variable(fetch->source->options, "AWS_ROLE_ARN");
    const char *session = s3_variable(fetch->source->options, "AWS_ROLE_SESSION_NAME") ?: "varve";
    fetch->call.body = bytes_of(
        arena_format(arena,
                     "Action=AssumeRoleWithWebIdentity&Version=2011-06-15&RoleSessionName=%s"
                     "&WebIdentityToken=%s%s%s",
                     s3_encode_value(session, arena), s3_encode_value(fetch->token, arena),
                     role == NULL ? "" : "&RoleArn=", s3_encode_value(role ?: "", arena)));
    ask(fetch, "POST", "",
        (struct http_header){"content-type", "application/x-www-form-urlencoded"}, take_xml);
}

static bool read_profile(struct key_fetch *fetch) {
    const char *profile = s3_variable(fetch->source->options, "AWS_PROFILE") ?: "default";
    AUTO_FREE char *text = NULL;
    return text_file_read(fetch->source->path, &text, &fetch->error) &&
           s3_keys_from_profile(text, profile, &fetch->arena, &fetch->lease.keys, &fetch->error);
}

void key_fetch_start(struct key_fetch *fetch) {
    fetch->lease = (struct s3_lease){fetch->source->keys, INT64_MAX};
    switch (fetch->source->kind) {
    case KEYS_FIXED: end(fetch, true); break;
    case KEYS_FILE: end(fetch, read_profile(fetch)); break;
    case KEYS_WEB_IDENTITY: start_web_identity(fetch); break;
    case KEYS_CONTAINER: start_container(fetch); break;
    case KEYS_INSTANCE:
        ask(fetch, "PUT", "/latest/api/token",
            (struct http_header){"x-aws-ec2-metadata-token-ttl-seconds", "300"}, take_session);
        break;
    }
}

void key_fetch_reset(struct key_fetch *fetch) {
    http_reply_deinit(&fetch->call.reply);
    ARRAY_DEINIT(&fetch->headers);
    arena_deinit(&fetch->arena);
    *fetch = (struct key_fetch){fetch->source, fetch->client, fetch->ended};
}
