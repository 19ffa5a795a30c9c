#include "etcd/gateway_json.h"

#include "base/base64.h"

#include <ctype.h>
#include <jansson.h>
#include <stdlib.h>

/* gRPC's. */
enum {
    CODE_INVALID_ARGUMENT = 3,
    CODE_NOT_FOUND = 5,
    CODE_PERMISSION_DENIED = 7,
    CODE_UNAUTHENTICATED = 16,
};

const char *gateway_path(enum etcd_verb verb) {
    static const char *const paths[] = {
        [ETCD_TXN] = "/v3/kv/txn",
        [ETCD_GRANT] = "/v3/lease/grant",
        [ETCD_KEEP_ALIVE] = "/v3/lease/keepalive",
        [ETCD_WATCH] = "/v3/watch",
        [ETCD_COMPACT] = "/v3/kv/compaction",
    };
    return paths[verb];
}

static void set(json_t *object, const char *name, json_t *value) {
    CHECK(json_object_set_new(object, name, value) == 0);
}

static json_t *wrap(const char *name, json_t *value) {
    json_t *object = json_object();
    set(object, name, value);
    return object;
}

static void set_number(json_t *object, const char *name, int64_t value) {
    set(object, name, json_sprintf("%" PRId64, value));
}

static void set_bytes(json_t *object, const char *name, struct bytes value) {
    AUTO(writer) text = {0};
    base64_encode(value, &text);
    set(object, name, json_stringn(text.size == 0 ? "" : (const char *)text.data, text.size));
}

static json_t *range_json(const char *prefix, const char *key, const char *end) {
    json_t *object = json_object();
    AUTO_FREE char *full_key = mem_format("%s%s", prefix, key);
    set_bytes(object, "key", bytes_of(full_key));
    if (end == NULL) return object;
    AUTO_FREE char *full_end = mem_format("%s%s", prefix, end);
    set_bytes(object, "range_end", bytes_of(full_end));
    return object;
}

static json_t *condition_json(const struct etcd_condition *condition, const char *prefix) {
    static const char *const forms[][2] = {
        [ETCD_EXISTS] = {"CREATE", "GREATER"}, [ETCD_IS_ABSENT] = {"CREATE", "EQUAL"},
        [ETCD_EQUALS] = {"VALUE", "EQUAL"},    [ETCD_IS_BELOW] = {"VALUE", "LESS"},
        [ETCD_WAS_PUT_AT] = {"MOD", "EQUAL"},
    };
    json_t *object = range_json(prefix, condition->key, NULL);
    set(object, "target", json_string(forms[condition->test][0]));
    set(object, "result", json_string(forms[condition->test][1]));
    if (condition->test == ETCD_WAS_PUT_AT) {
        set_number(object, "mod_revision", condition->revision);
    } else if (condition->test == ETCD_EXISTS || condition->test == ETCD_IS_ABSENT) {
        set_number(object, "create_revision", 0);
    } else {
        set_bytes(object, "value", condition->value);
    }
    return object;
}

static json_t *operation_json(const struct etcd_operation *operation, const char *prefix) {
    json_t *object = range_json(prefix, operation->key, operation->end);
    if (operation->action == ETCD_DELETE) return wrap("request_delete_range", object);
    if (operation->action == ETCD_GET) {
        set_number(object, "limit", operation->limit);
        set_number(object, "revision", operation->revision);
        return wrap("request_range", object);
    }
    set_bytes(object, "value", operation->value);
    set_number(object, "lease", operation->lease_id);
    return wrap("request_put", object);
}

static json_t *operations_json(struct etcd_operations operations, const char *prefix) {
    json_t *array = json_array();
    ARRAY_EACH(each, &operations) {
        CHECK(json_array_append_new(array, operation_json(each, prefix)) == 0);
    }
    return array;
}

static json_t *txn_json(const struct etcd_txn *txn, const char *prefix) {
    json_t *conditions = json_array();
    ARRAY_EACH(each, &txn->conditions) {
        CHECK(json_array_append_new(conditions, condition_json(each, prefix)) == 0);
    }
    json_t *object = wrap("compare", conditions);
    set(object, "success", operations_json(txn->then, prefix));
    set(object, "failure", operations_json(txn->otherwise, prefix));
    return object;
}

static int append_text(const char *text, size_t size, void *out) {
    writer_bytes(out, bytes_at(text, size));
    return 0;
}

/* Takes `json`. */
static void dump(json_t *json, struct writer *out) {
    CHECK(json_dump_callback(json, append_text, out, JSON_COMPACT) == 0);
    json_decref(json);
}

void gateway_write_request(const struct etcd_request *request, const char *prefix,
                           struct writer *out) {
    if (request->verb == ETCD_TXN) {
        dump(txn_json(request->txn, prefix), out);
    } else if (request->verb == ETCD_WATCH) {
        json_t *range = range_json(prefix, request->key, request->end);
        set_number(range, "start_revision", request->revision + 1);
        dump(wrap("create_request", range), out);
    } else if (request->verb == ETCD_GRANT) {
        writer_format(out, "{\"TTL\":\"%" PRId64 "\"}", request->lease_s);
    } else if (request->verb == ETCD_KEEP_ALIVE) {
        writer_format(out, "{\"ID\":\"%" PRId64 "\"}", request->lease_id);
    } else {
        writer_format(out, "{\"revision\":\"%" PRId64 "\"}", request->revision);
    }
}

void gateway_write_login(const char *user, const char *password, struct writer *out) {
    json_t *object = wrap("name", json_string_nocheck(user));
    set(object, "password", json_string_nocheck(password));
    if (json_dump_callback(object, append_text, out, JSON_COMPACT) != 0) writer_clear(out);
    json_decref(object);
}

static int64_t number_in(const json_t *object, const char *name) {
    const json_t *value = json_object_get(object, name);
    return json_is_string(value) ? strtoll(json_string_value(value), NULL, 10)
                                 : json_integer_value(value);
}

static bool read_bytes(const json_t *object, const char *name, struct arena *arena,
                       struct bytes *out) {
    AUTO(writer) decoded = {0};
    if (!base64_decode(bytes_of(json_string_value(json_object_get(object, name)) ?: ""),
                       &decoded)) {
        return false;
    }
    *out = arena_copy(arena, decoded.size > 0 ? writer_result(&decoded) : BYTES_LITERAL(""));
    return true;
}

static bool fail_malformed(struct error *err) {
    return error_set(err, ERR_UNAVAILABLE, "its reply is not that of etcd 3.4 or later");
}

static bool read_pair(const json_t *json, const char *prefix, struct arena *arena,
                      struct etcd_pair *out, struct error *err) {
    struct bytes key;
    if (!read_bytes(json, "key", arena, &key) || !read_bytes(json, "value", arena, &out->value) ||
        strncmp((const char *)key.data, prefix, strlen(prefix)) != 0) {
        return fail_malformed(err);
    }
    out->key = (const char *)key.data + strlen(prefix);
    out->revision = number_in(json, "mod_revision");
    return true;
}

static bool read_txn(struct etcd_request *request, const char *prefix, const json_t *reply,
                     struct error *err) {
    struct etcd_txn *txn = request->txn;
    txn->has_succeeded = json_is_true(json_object_get(reply, "succeeded"));
    request->revision = number_in(json_object_get(reply, "header"), "revision");
    struct etcd_operations done = txn->has_succeeded ? txn->then : txn->otherwise;
    const json_t *responses = json_object_get(reply, "responses");
    if (request->revision <= 0 || json_array_size(responses) != done.count) {
        return fail_malformed(err);
    }
    for (size_t i = 0; i < done.count; i++) {
        struct etcd_operation *operation = &done.items[i];
        if (operation->action != ETCD_GET) continue;
        const json_t *range = json_object_get(json_array_get(responses, i), "response_range");
        const json_t *pairs = json_object_get(range, "kvs");
        if (range == NULL) return fail_malformed(err);
        operation->has_more = json_is_true(json_object_get(range, "more"));
        size_t count = json_array_size(pairs);
        operation->pairs =
            (struct etcd_pairs){ARENA_ARRAY(request->arena, struct etcd_pair, count), count};
        for (size_t j = 0; j < count; j++) {
            if (!read_pair(json_array_get(pairs, j), prefix, request->arena,
                           &operation->pairs.items[j], err)) {
                return false;
            }
        }
    }
    return true;
}

static enum error_code classify(int64_t code, const char *message) {
    if (strstr(message, "has been compacted") != NULL) return ERR_CONFLICT;
    if (code == CODE_NOT_FOUND && strstr(message, "lease") != NULL) return ERR_NOT_FOUND;
    if (code == CODE_PERMISSION_DENIED || code == CODE_UNAUTHENTICATED ||
        strstr(message, "auth") != NULL || strstr(message, "user name") != NULL ||
        strstr(message, "permission denied") != NULL) {
        return ERR_DENIED;
    }
    return code == CODE_INVALID_ARGUMENT ? ERR_INVALID : ERR_UNAVAILABLE;
}

static bool read_events(struct etcd_request *request, const char *prefix, const json_t *result,
                        struct error *err) {
    if (number_in(result, "compact_revision") > 0) {
        return error_set(err, ERR_CONFLICT, "the revision has been compacted");
    }
    if (json_is_true(json_object_get(result, "canceled"))) {
        const char *reason = json_string_value(json_object_get(result, "cancel_reason")) ?: "";
        return error_set(err, classify(0, reason), "the watch was cancelled: %s",
                         QUOTED(bytes_of(reason)));
    }
    const json_t *events = json_object_get(result, "events");
    size_t count = json_array_size(events);
    struct etcd_pairs pairs = {ARENA_ARRAY(request->arena, struct etcd_pair, count), count};
    for (size_t i = 0; i < count; i++) {
        const json_t *event = json_array_get(events, i);
        if (!read_pair(json_object_get(event, "kv"), prefix, request->arena, &pairs.items[i],
                       err)) {
            return false;
        }
        const char *type = json_string_value(json_object_get(event, "type"));
        if (type != NULL && strcmp(type, "DELETE") == 0) pairs.items[i].value = (struct bytes){0};
    }
    request->events = pairs;
    return true;
}

/* A stream puts its error in an object of its own, under names that differ between releases. */
static bool check_no_error(int status, const json_t *reply, struct bytes body, struct error *err) {
    const json_t *inner = json_object_get(reply, "error");
    if (status == 200 && json_is_object(reply) && inner == NULL) return true;
    const json_t *holder = json_is_object(inner) ? inner : reply;
    const char *message = json_string_value(json_object_get(holder, "message"));
    if (message == NULL) {
        return error_set(err, status >= 500 || status == 200 ? ERR_UNAVAILABLE : ERR_INVALID,
                         "it answers with status %d and %s, which is not etcd's JSON gateway",
                         status, QUOTED(bytes_slice(body, 0, MIN(body.size, 160))));
    }
    int64_t code = number_in(holder, "code") ?: number_in(holder, "grpc_code");
    return error_set(err, classify(code, message), "%s", QUOTED(bytes_of(message)));
}

static json_t *parse(struct bytes body) {
    return body.size == 0
               ? NULL
               : json_loadb((const char *)body.data, body.size, JSON_DISABLE_EOF_CHECK, NULL);
}

static bool read_result(struct etcd_request *request, const char *prefix, const json_t *reply,
                        struct error *err) {
    const json_t *result = json_object_get(reply, "result");
    switch (request->verb) {
    case ETCD_TXN: return read_txn(request, prefix, reply, err);
    case ETCD_WATCH:
        return result == NULL ? fail_malformed(err) : read_events(request, prefix, result, err);
    case ETCD_GRANT:
        request->lease_id = number_in(reply, "ID");
        request->lease_s = number_in(reply, "TTL");
        return (request->lease_id != 0 && request->lease_s > 0) || fail_malformed(err);
    case ETCD_KEEP_ALIVE:
        if (result == NULL) return fail_malformed(err);
        return number_in(result, "TTL") > 0 || error_set(err, ERR_NOT_FOUND, "the lease expired");
    case ETCD_COMPACT: break;
    }
    return true;
}

bool gateway_read_reply(struct etcd_request *request, const char *prefix, int status,
                        struct bytes body, struct error *err) {
    json_t *reply = parse(body);
    bool is_read =
        check_no_error(status, reply, body, err) && read_result(request, prefix, reply, err);
    json_decref(reply);
    return is_read;
}

static bool is_header_value(const char *text) {
    for (; text != NULL && *text != '\0'; text++) {
        if (!isgraph((uint8_t)*text)) return false;
    }
    return text != NULL;
}

bool gateway_read_login(int status, struct bytes body, char **token, struct error *err) {
    json_t *reply = parse(body);
    const char *text = json_string_value(json_object_get(reply, "token"));
    bool is_read = check_no_error(status, reply, body, err);
    if (!is_read && strstr(err->text, "authentication is not enabled") != NULL) {
        text = "";
        is_read = true;
    }
    is_read = is_read && (is_header_value(text) || fail_malformed(err));
    if (is_read) *token = mem_strdup(text);
    json_decref(reply);
    return is_read;
}
