/* ListObjectsV2. */
#include "bucket/s3/call.h"

enum { EMPTY_PAGE_COUNT_MAX = 1000 };

struct listing {
    struct s3_call call;
    const char *folder, *after; /* With the bucket's prefix. `after` may be NULL. */
    const char *token;          /* To go on past a page that was empty but not the last. */
    int empty_page_count;
};

static bool take_keys(struct listing *listing, const struct xml *page, struct error *err) {
    struct bucket_request *request = listing->call.operation->request;
    size_t prefix_bytes = strlen(listing->call.operation->store->address.prefix);
    bool is_encoded = strcmp(xml_child_text(page, "EncodingType") ?: "", "url") == 0;
    const char *previous = listing->after ?: "";
    for (const struct xml *item = page->first_child; item != NULL; item = item->next) {
        if (!xml_is(item, "Contents")) continue;
        const char *name = xml_child_text(item, "Key") ?: "";
        if (is_encoded) name = s3_decode_key(name, &listing->call.arena);
        if (strncmp(name, listing->folder, strlen(listing->folder)) != 0 ||
            strcmp(name, previous) <= 0) {
            return error_set(err, ERR_INVALID, "the store lists %s out of order or out of place",
                             QUOTED(bytes_of(name)));
        }
        previous = name;
        if (strcmp(strrchr(name, '/') ?: "", "/") == 0) {
            continue; /* A console's mark for a folder. */
        }
        if (request->list.keys->count == BUCKET_PAGE_KEYS_MAX) {
            request->list.has_more = true;
            break;
        }
        *ARRAY_PUSH(request->list.keys) =
            arena_format(request->list.arena, "%s", name + prefix_bytes);
    }
    return true;
}

static bool accept_page(struct s3_call *call, struct error *err) {
    struct listing *listing = CONTAINER_OF(call, struct listing, call);
    struct bucket_request *request = call->operation->request;
    const struct xml *page = NULL;
    if (!s3_call_parse(call, "ListBucketResult", &page, err)) return false;
    request->list.has_more = strcmp(xml_child_text(page, "IsTruncated") ?: "", "true") == 0;
    if (!take_keys(listing, page, err)) {
        request->list.keys->count = 0;
        return false;
    }
    if (!request->list.has_more || request->list.keys->count > 0) return true;
    const char *token = xml_child_text(page, "NextContinuationToken");
    if (!s3_is_set(token) || ++listing->empty_page_count > EMPTY_PAGE_COUNT_MAX) {
        return error_set(err, ERR_UNAVAILABLE, "the listing makes no progress");
    }
    listing->token = s3_encode_value(token, &call->operation->arena);
    return true;
}

static void ask_for_page(struct listing *listing) {
    struct arena *arena = &listing->call.operation->arena;
    const char *token = listing->token;
    const char *after = token == NULL ? listing->after : NULL;
    listing->call.query = arena_format(
        arena, "%s%s%sencoding-type=url&list-type=2&max-keys=%d&prefix=%s%s%s",
        token == NULL ? "" : "continuation-token=", token ?: "", token == NULL ? "" : "&",
        BUCKET_PAGE_KEYS_MAX, s3_encode_value(listing->folder, arena),
        after == NULL ? "" : "&start-after=", s3_encode_value(after ?: "", arena));
    s3_call_start(&listing->call);
}

static void page_ended(struct s3_call *call) {
    const struct bucket_request *request = call->operation->request;
    if (call->error.code == ERR_NONE && request->list.has_more && request->list.keys->count == 0) {
        ask_for_page(CONTAINER_OF(call, struct listing, call));
    } else {
        s3_call_finish_operation(call);
    }
}

void s3_list_start(struct s3_operation *operation) {
    const struct bucket_request *request = operation->request;
    const char *prefix = operation->store->address.prefix;
    struct listing *listing = ARENA_NEW(&operation->arena, struct listing);
    listing->call = (struct s3_call){
        .operation = operation,
        .kind = BUCKET_LIST,
        .http.method = "GET",
        .accept = accept_page,
        .ended = page_ended,
    };
    listing->folder = arena_format(&operation->arena, "%s%s", prefix, request->key);
    if (s3_is_set(request->list.after)) {
        listing->after = arena_format(&operation->arena, "%s%s", prefix, request->list.after);
    }
    ask_for_page(listing);
}
