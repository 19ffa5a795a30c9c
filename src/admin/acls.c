/* Listing, adding and deleting ACLs. */
#include "admin/handlers.h"
#include "admin/paging.h"
#include "admin/relay.h"
#include "os/latch.h"

enum { ADDED_COUNT_MAX = 10000 };

static json_t *acl_json(const struct acl *acl) {
    return REPLY_OBJECT({"resource_type", reply_string(acl_resource_names[acl->resource])},
                        {"resource_name", reply_text(acl->name)},
                        {"pattern_type", reply_string(acl_pattern_names[acl->pattern])},
                        {"principal", reply_text(acl->principal)}, {"host", reply_text(acl->host)},
                        {"operation", reply_string(acl_operation_names[acl->operation])},
                        {"permission", reply_string(acl_permission_names[acl->permission])});
}

/* Takes the words from the value `first` on. */
static int read_word(struct input *in, const char *name, const char *const *words, int first,
                     int fallback) {
    return first + input_choice(in, name, words + first, fallback - first);
}

static struct acl read_filter(struct input *in) {
    struct acl filter;
    filter.resource =
        read_word(in, "resource_type", acl_resource_names, ACL_TOPIC, ACL_ANY_RESOURCE);
    filter.name = input_text(in, "resource_name");
    filter.pattern = read_word(in, "pattern_type", acl_pattern_names, ACL_MATCH, ACL_ANY_PATTERN);
    filter.principal = input_text(in, "principal");
    filter.host = input_text(in, "host");
    filter.operation = read_word(in, "operation", acl_operation_names, ACL_ALL, ACL_ANY_OPERATION);
    filter.permission =
        read_word(in, "permission", acl_permission_names, ACL_DENY, ACL_ANY_PERMISSION);
    return filter;
}

static bool read_acl(struct admin_call *call, size_t index, struct acl *acl) {
    struct input in = input_item(&call->body, "acls", index);
    input_required(&in, "resource_type");
    input_required(&in, "principal");
    input_required(&in, "operation");
    *acl = read_filter(&in);
    if (acl->resource != ACL_CLUSTER) input_required(&in, "resource_name");
    if (bytes_is_null(acl->name)) acl->name = ACL_CLUSTER_NAME;
    if (acl->pattern == ACL_ANY_PATTERN) acl->pattern = ACL_LITERAL;
    if (bytes_is_null(acl->host)) acl->host = ACL_WILDCARD;
    if (acl->permission == ACL_ANY_PERMISSION) acl->permission = ACL_ALLOW;
    struct error err;
    return input_check(&in) &&
           (acl_check(acl, &err) ||
            admin_fail_with(call, arena_format(&call->arena, "acls[%zu]", index), &err));
}

static bool check_enabled(struct admin_call *call) {
    return call->services->authorizer != NULL ||
           admin_fail(call, FAULT_DISABLED, NULL,
                      "ACLs are off. Start the broker with authorizer.enable=true");
}

static json_t *describe_row(struct admin_call *call, const struct paging_row *row) {
    return acl_json(row->item);
}

/* No two rules have the same. */
static struct bytes sort_key(struct admin_call *call, const struct acl *acl) {
    AUTO(writer) key = {0};
    const struct bytes texts[] = {acl->name, acl->principal, acl->host};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        writer_bytes(&key, texts[i]);
        writer_u8(&key, 0);
    }
    writer_u8(&key, acl->pattern);
    writer_u8(&key, acl->operation);
    writer_u8(&key, acl->permission);
    return arena_copy(&call->arena, writer_result(&key));
}

bool admin_list_acls(struct admin_call *call) {
    AUTO(paging) paging = paging_read(call);
    struct acl filter = read_filter(&call->query);
    if (!admin_check_input(call) || !check_enabled(call)) return false;
    struct error err;
    if (!acl_check_filter(&filter, &err)) return admin_fail_with(call, NULL, &err);
    struct acls acls = authorizer_list(call->services->authorizer, &filter, &call->arena);
    ARRAY_EACH(acl, &acls) paging_add(&paging, acl->resource, sort_key(call, acl), acl);
    return paging_reply(&paging, describe_row);
}

static bool submit(struct admin_call *call, struct acl_changes changes) {
    if (!check_enabled(call)) return false;
    struct latch latch;
    changes.is_dry_run = call->is_dry_run;
    changes.requester = call->rights.requester;
    changes.arena = &call->arena;
    changes.done = latch_init(&latch);
    authorizer_change(call->services->authorizer, &changes);
    latch_wait(&latch);
    json_t *acls = json_array();
    admin_reply(call, REPLY_OBJECT({"dry_run", json_boolean(call->is_dry_run)}, {"acls", acls}));
    ARRAY_EACH(change, &changes) {
        if (!relay_check(call, NULL, change->error, bytes_of(change->message))) return false;
        if (changes.kind == ACLS_ADD) reply_append(acls, acl_json(&change->acl));
        ARRAY_EACH(removed, &change->removed) reply_append(acls, acl_json(removed));
    }
    return true;
}

bool admin_add_acls(struct admin_call *call) {
    size_t count = input_count(&call->body, input_required(&call->body, "acls"), ADDED_COUNT_MAX);
    struct acl_change *items = ARENA_ARRAY(&call->arena, struct acl_change, count);
    for (size_t i = 0; i < count; i++) {
        if (!read_acl(call, i, &items[i].acl)) break;
    }
    return admin_check_input(call) && submit(call, (struct acl_changes){ACLS_ADD, items, count});
}

bool admin_delete_acls(struct admin_call *call) {
    struct acl_change change = {read_filter(&call->query)};
    bool takes_all = input_flag(&call->query, "all");
    if (!admin_check_input(call)) return false;
    const struct acl *filter = &change.acl;
    bool is_narrow = filter->resource != ACL_ANY_RESOURCE || filter->pattern > ACL_MATCH ||
                     filter->operation != ACL_ANY_OPERATION ||
                     filter->permission != ACL_ANY_PERMISSION || !bytes_is_null(filter->name) ||
                     !bytes_is_null(filter->principal) || !bytes_is_null(filter->host);
    if (!is_narrow && !takes_all) {
        return admin_fail(call, FAULT_INVALID, "all", "give a filter, or all=true for every ACL");
    }
    return submit(call, (struct acl_changes){ACLS_REMOVE, &change, 1});
}
