/* DeleteObjects, or DeleteObject for each key where a store lacks that. */
#include "bucket/s3/call.h"

#include "base/logger.h"

enum { CALLS_AT_ONCE = 8 };

struct deletion_call {
    struct s3_call call;
    struct deletion *deletion;
};

struct deletion {
    struct s3_operation *operation;
    size_t started_count, running_count;
    bool is_fallback;
    struct deletion_call calls[CALLS_AT_ONCE];
};

static void single_ended(struct s3_call *call);

static void start_next_single(struct deletion *deletion, struct deletion_call *slot) {
    const struct bucket_request *request = deletion->operation->request;
    const struct bucket_keys *keys = request->delete.keys;
    if (request->error.code != ERR_NONE || deletion->started_count == keys->count) return;
    slot->deletion = deletion;
    slot->call = (struct s3_call){
        .operation = deletion->operation,
        .kind = BUCKET_DELETE,
        .key = keys->items[deletion->started_count++],
        .http.method = "DELETE",
        .ended = single_ended,
    };
    deletion->running_count++;
    s3_call_start(&slot->call);
}

static void single_ended(struct s3_call *call) {
    struct deletion_call *slot = CONTAINER_OF(call, struct deletion_call, call);
    struct deletion *deletion = slot->deletion;
    struct s3_operation *operation = deletion->operation;
    struct error *err = &operation->request->error;
    if (err->code == ERR_NONE && call->error.code != ERR_NOT_FOUND) *err = call->error;
    deletion->running_count--;
    start_next_single(deletion, slot);
    if (deletion->running_count > 0) return;
    if (deletion->is_fallback && err->code == ERR_NONE && !operation->store->lacks_bulk_delete) {
        logger_info("the store refuses bulk deletes, so objects are deleted one by one");
        operation->store->lacks_bulk_delete = true;
    }
    operation->finish(operation);
}

static void delete_one_by_one(struct deletion *deletion) {
    for (size_t i = 0; i < CALLS_AT_ONCE; i++) start_next_single(deletion, &deletion->calls[i]);
}

/* The status is 200 even if no key was deleted. */
static bool accept_bulk(struct s3_call *call, struct error *err) {
    const struct xml *result = NULL;
    if (!s3_call_parse(call, "DeleteResult", &result, err)) return false;
    for (const struct xml *item = result->first_child; item != NULL; item = item->next) {
        if (!xml_is(item, "Error")) continue;
        (void)s3_call_explain(call, item, err);
        if (err->code == ERR_NOT_FOUND) continue;
        return error_wrap(err, "%s", QUOTED(bytes_of(xml_child_text(item, "Key") ?: "")));
    }
    return true;
}

/* Stores refuse it in many ways, so any lasting refusal is a reason to try the other way. */
static void bulk_ended(struct s3_call *call) {
    struct deletion *deletion = CONTAINER_OF(call, struct deletion_call, call)->deletion;
    if (call->status >= 400 &&
        (call->error.code == ERR_INVALID || call->error.code == ERR_NOT_FOUND)) {
        deletion->is_fallback = true;
        delete_one_by_one(deletion);
    } else {
        s3_call_finish_operation(call);
    }
}

static struct bytes bulk_body(struct s3_operation *operation) {
    AUTO(writer) body = {0};
    writer_format(&body, "<Delete xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">"
                         "<Quiet>true</Quiet>");
    ARRAY_EACH(key, operation->request->delete.keys) {
        AUTO_FREE char *name = mem_format("%s%s", operation->store->address.prefix, *key);
        writer_format(&body, "<Object>");
        xml_write_element(&body, "Key", name);
        writer_format(&body, "</Object>");
    }
    writer_format(&body, "</Delete>");
    return arena_copy(&operation->arena, writer_result(&body));
}

static bool start_bulk(struct deletion *deletion) {
    struct s3_operation *operation = deletion->operation;
    struct bytes body = bulk_body(operation);
    struct md5_text *md5 = ARENA_NEW(&operation->arena, struct md5_text);
    if (!digest_md5(body, md5)) return false;
    deletion->calls[0].deletion = deletion;
    deletion->calls[0].call = (struct s3_call){
        .operation = operation,
        .kind = BUCKET_DELETE,
        .query = "delete=",
        .headers = {{"content-md5", md5->text}, {"content-type", "application/xml"}},
        .http = {.method = "POST", .body = body},
        .accept = accept_bulk,
        .ended = bulk_ended,
    };
    s3_call_start(&deletion->calls[0].call);
    return true;
}

void s3_delete_start(struct s3_operation *operation) {
    size_t count = operation->request->delete.keys->count;
    CHECK(count > 0 && count <= BUCKET_PAGE_KEYS_MAX);
    struct deletion *deletion = ARENA_NEW(&operation->arena, struct deletion);
    deletion->operation = operation;
    if (count == 1 || operation->store->lacks_bulk_delete || !start_bulk(deletion)) {
        delete_one_by_one(deletion);
    }
}
