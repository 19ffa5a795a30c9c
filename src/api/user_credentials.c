/* DescribeUserScramCredentials and AlterUserScramCredentials. */
#include "api/access.h"
#include "api/login_handlers.h"
#include "api/repeats.h"
#include "auth/users.h"
#include "wire/messages.h"

#include <stdlib.h>

/* The protocol numbers the mechanisms from 1. */
enum { FIRST_MECHANISM = 1 };

static void describe(struct request *request, const struct user_info *user,
                     struct describe_user_scram_credentials_response_result *out) {
    out->credential_infos.items = describe_user_scram_credentials_response_credential_info_array(
        &request->arena, SCRAM_HASH_COUNT);
    for (enum scram_hash hash = 0; hash < SCRAM_HASH_COUNT; hash++) {
        if (user->iterations[hash] == 0) continue;
        out->credential_infos.items[out->credential_infos.count++] =
            (struct describe_user_scram_credentials_response_credential_info){
                (int8_t)(FIRST_MECHANISM + hash), user->iterations[hash]};
    }
}

void handle_describe_user_scram_credentials(const struct services *services,
                                            struct request *request) {
    const struct describe_user_scram_credentials_request *body = request->body;
    struct arena *arena = &request->arena;
    struct user_infos all = {0};
    if (body->users.count == 0) all = users_list(services->users, arena);
    struct describe_user_scram_credentials_response response;
    describe_user_scram_credentials_response_init(&response);
    response.results.items =
        describe_user_scram_credentials_response_result_array(arena, all.count + body->users.count);
    ARRAY_EACH(user, &all) {
        response.results.items[response.results.count].user = bytes_of(user->name);
        describe(request, user, &response.results.items[response.results.count++]);
    }
    const enum repeat *repeats = REPEATS_IN(arena, body->users, repeats_compare_names);
    for (size_t i = 0; i < body->users.count; i++) {
        if (repeats[i] == REPEAT_LATER) continue;
        struct describe_user_scram_credentials_response_result *result =
            &response.results.items[response.results.count++];
        result->user = body->users.items[i].name;
        struct user_info user;
        if (repeats[i] == REPEAT_FIRST) {
            result->error_code = (int16_t)request_count_error(request, KAFKA_DUPLICATE_RESOURCE);
            result->error_message = BYTES_LITERAL("the request names this user twice");
        } else if (users_find(services->users, result->user, arena, &user)) {
            describe(request, &user, result);
        } else {
            result->error_code = (int16_t)request_count_error(request, KAFKA_RESOURCE_NOT_FOUND);
            result->error_message = BYTES_LITERAL("there is no such user");
        }
    }
    request_reply(request, &response);
}

/* A deletion or an upsertion. */
struct item {
    struct bytes name;
    int8_t mechanism;
    struct verifier_change change;
};

/* The users are edited one after another, each with all of its items or none. */
struct alteration {
    const struct services *services;
    struct request *request;
    struct item *items; /* By name. */
    size_t item_count, next_index;
    struct user_edit edit;
    struct task edited;
    struct alter_user_scram_credentials_response response;
};

static void add_result(struct alteration *alteration, enum kafka_error code, const char *message) {
    struct request *request = alteration->request;
    alteration->response.results.items[alteration->response.results.count++] =
        (struct alter_user_scram_credentials_response_result){
            alteration->edit.name, (int16_t)request_count_error(request, code),
            arena_copy(&request->arena, bytes_of(message))};
}

/* Takes the next user's items into the edit. False if they are refused as they stand. */
static bool gather_edit(struct alteration *alteration) {
    struct user_edit *edit = &alteration->edit;
    *edit =
        (struct user_edit){USER_CHANGE_VERIFIERS, alteration->items[alteration->next_index].name,
                           .done = &alteration->edited};
    bool is_unknown = false;
    bool is_repeated = false;
    for (; alteration->next_index < alteration->item_count; alteration->next_index++) {
        const struct item *item = &alteration->items[alteration->next_index];
        if (!bytes_equal(item->name, edit->name)) break;
        int hash = item->mechanism - FIRST_MECHANISM;
        if (hash < 0 || hash >= SCRAM_HASH_COUNT) {
            is_unknown = true;
            continue;
        }
        is_repeated |= edit->verifiers[hash].action != VERIFIER_KEEP;
        edit->verifiers[hash] = item->change;
    }
    if (is_unknown) {
        add_result(alteration, KAFKA_UNSUPPORTED_SASL_MECHANISM, "the SCRAM mechanism is unknown");
    } else if (is_repeated) {
        add_result(alteration, KAFKA_DUPLICATE_RESOURCE, "the request alters a credential twice");
    }
    return !is_unknown && !is_repeated;
}

static void edit_next_user(struct alteration *alteration) {
    struct request *request = alteration->request;
    while (alteration->next_index < alteration->item_count) {
        if (!gather_edit(alteration)) continue;
        if (request_is_cancelled(request)) {
            add_result(alteration, KAFKA_REQUEST_TIMED_OUT, "the connection is closing");
            continue;
        }
        users_edit(alteration->services->users, &alteration->edit);
        return;
    }
    request_reply(request, &alteration->response);
}

static void audit_edit(const struct alteration *alteration) {
    static const char *const verbs[] = {
        [VERIFIER_KEEP] = "kept", [VERIFIER_SET] = "set", [VERIFIER_DROP] = "deleted"};
    const struct user_edit *edit = &alteration->edit;
    AUTO_FREE char *detail = mem_format(
        "%s %s, %s %s", scram_mechanism_name(SCRAM_SHA_256), verbs[edit->verifiers[0].action],
        scram_mechanism_name(SCRAM_SHA_512), verbs[edit->verifiers[1].action]);
    access_audit(alteration->services, alteration->request,
                 (struct audit_event){ACL_USER, edit->name, .detail = detail});
}

static void on_edited(struct task *task) {
    struct alteration *alteration = CONTAINER_OF(task, struct alteration, edited);
    const struct error *err = &alteration->edit.error;
    if (err->code == ERR_NONE) {
        audit_edit(alteration);
        add_result(alteration, KAFKA_NONE, NULL);
    } else if (err->code == ERR_INVALID) {
        add_result(alteration, KAFKA_UNACCEPTABLE_CREDENTIAL, err->text);
    } else if (err->code == ERR_NOT_FOUND) {
        add_result(alteration, KAFKA_RESOURCE_NOT_FOUND, err->text);
    } else {
        add_result(alteration, kafka_error_of(err), err->text);
    }
    edit_next_user(alteration);
}

void handle_alter_user_scram_credentials(const struct services *services, struct request *request) {
    const struct alter_user_scram_credentials_request *body = request->body;
    size_t count = body->deletions.count + body->upsertions.count;
    struct alteration *alteration = ARENA_NEW(&request->arena, struct alteration);
    *alteration =
        (struct alteration){services, request, ARENA_ARRAY(&request->arena, struct item, count),
                            .edited = task_on(request->loop, on_edited)};
    ARRAY_EACH(each, &body->deletions) {
        alteration->items[alteration->item_count++] =
            (struct item){each->name, each->mechanism, {VERIFIER_DROP}};
    }
    ARRAY_EACH(each, &body->upsertions) {
        alteration->items[alteration->item_count++] = (struct item){
            each->name,
            each->mechanism,
            {VERIFIER_SET, each->iterations, each->salt, each->salted_password},
        };
    }
    qsort(alteration->items, count, sizeof *alteration->items, repeats_compare_names);
    alter_user_scram_credentials_response_init(&alteration->response);
    alteration->response.results.items =
        alter_user_scram_credentials_response_result_array(&request->arena, count);
    edit_next_user(alteration);
}
