/* Listing and setting quotas, and holding callers to theirs. */
#include "admin/quotas.h"

#include "admin/handlers.h"
#include "admin/paging.h"
#include "admin/relay.h"
#include "os/latch.h"

#define DEFAULT_NAME BYTES_LITERAL("<default>")

static struct quota_verdict charge(const struct admin_call *call, enum quota_kind kind,
                                   size_t size_bytes) {
    return quotas_charge(call->services->quotas, kind, call->rights.requester.principal,
                         ADMIN_CLIENT_ID, size_bytes);
}

bool admin_check_quota(struct admin_call *call, enum quota_kind kind) {
    int32_t wait_ms = charge(call, kind, 0).throttle_ms;
    return wait_ms == 0 ||
           admin_fail(call, FAULT_THROTTLED, NULL, "the caller is over its %s: try again in %d ms",
                      quota_kind_names[kind], wait_ms);
}

void admin_charge_reading(const struct admin_call *call, size_t size_bytes) {
    charge(call, QUOTA_FETCH, size_bytes);
}

static json_t *name_json(struct quota_name name) {
    if (name.form == QUOTA_ABSENT) return json_null();
    return reply_text(name.form == QUOTA_DEFAULT ? DEFAULT_NAME : name.text);
}

static json_t *quota_json(const struct quota_entity *entity, const double *rates) {
    json_t *quota = REPLY_OBJECT({"user", name_json(entity->user)},
                                 {"client_id", name_json(entity->client_id)});
    for (int kind = 0; kind < QUOTA_KIND_COUNT; kind++) {
        int64_t rate = rates[kind] < 0x1p63 ? (int64_t)rates[kind] : INT64_MAX;
        reply_set(quota, quota_kind_names[kind], reply_if_known(rate ?: -1));
    }
    return quota;
}

static json_t *describe_row(struct admin_call *call, const struct paging_row *row) {
    const struct quota *quota = row->item;
    return quota_json(&quota->entity, quota->rates);
}

bool admin_list_quotas(struct admin_call *call) {
    AUTO(paging) paging = paging_read(call);
    if (!admin_check_input(call)) return false;
    struct quota_list quotas = quotas_list(call->services->quotas, &call->arena);
    ARRAY_EACH(quota, &quotas) {
        AUTO(writer) key = {0};
        writer_bytes(&key, quota->entity.user.text);
        writer_u8(&key, 0);
        writer_u8(&key, quota->entity.client_id.form);
        writer_bytes(&key, quota->entity.client_id.text);
        paging_add(&paging, quota->entity.user.form, arena_copy(&call->arena, writer_result(&key)),
                   quota);
    }
    return paging_reply(&paging, describe_row);
}

static struct quota_name read_name(struct input *in, const char *name) {
    struct bytes text = input_text(in, name);
    if (bytes_is_null(text)) return (struct quota_name){QUOTA_ABSENT};
    if (bytes_equal(text, DEFAULT_NAME)) return (struct quota_name){QUOTA_DEFAULT};
    return (struct quota_name){QUOTA_NAMED, text};
}

static struct quota_change read_change(struct admin_call *call) {
    struct input *body = &call->body;
    struct quota_change change = {0};
    change.entity.user = read_name(body, "user");
    change.entity.client_id = read_name(body, "client_id");
    if (change.entity.user.form == QUOTA_ABSENT && change.entity.client_id.form == QUOTA_ABSENT) {
        admin_note_failure(call, FAULT_INVALID, "user", "give user, client_id or both");
    }
    bool has_edit = false;
    for (int kind = 0; kind < QUOTA_KIND_COUNT; kind++) {
        const char *name = quota_kind_names[kind];
        change.edits[kind].rate = (double)input_integer(body, name, 1, INT64_MAX, 0);
        if (change.edits[kind].rate > 0) change.edits[kind].action = QUOTA_SET;
        if (input_is_null(body, name)) change.edits[kind].action = QUOTA_REMOVE;
        has_edit |= change.edits[kind].action != QUOTA_KEEP;
    }
    if (!has_edit) {
        admin_note_failure(call, FAULT_INVALID, quota_kind_names[QUOTA_PRODUCE],
                           "give %s, %s or both", quota_kind_names[QUOTA_PRODUCE],
                           quota_kind_names[QUOTA_FETCH]);
    }
    return change;
}

bool admin_alter_quota(struct admin_call *call) {
    struct quota_change change = read_change(call);
    if (!admin_check_input(call)) return false;
    struct latch latch;
    struct quota_changes changes = {&change, 1, call->is_dry_run, call->rights.requester,
                                    latch_init(&latch)};
    quotas_change(call->services->quotas, &changes);
    latch_wait(&latch);
    return relay_check(call, NULL, change.error, bytes_of(change.message)) &&
           admin_reply(call, REPLY_OBJECT({"dry_run", json_boolean(call->is_dry_run)},
                                          {"quota", quota_json(&change.entity, change.rates)}));
}
