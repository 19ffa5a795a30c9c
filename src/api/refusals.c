#include "api/refusals.h"

#include "api/access.h"
#include "api/repeats.h"
#include "base/array.h"
#include "wire/messages.h"

static int16_t counted(struct request *request, enum kafka_error error) {
    return (int16_t)request_count_error(request, error);
}

struct bytes refusal_message(enum kafka_error error) {
    switch (error) {
    case KAFKA_SECURITY_DISABLED: return bytes_of("ACLs are off: set authorizer.enable=true");
    case KAFKA_POLICY_VIOLATION: return bytes_of("a request may make at most 10000 changes");
    default: return bytes_of(ACCESS_DENIED_MESSAGE);
    }
}

void refuse_describe_log_dirs(const struct services *services, struct request *request,
                              enum kafka_error error) {
    request_reply(request,
                  &(struct describe_log_dirs_response){.error_code = counted(request, error)});
}

void refuse_list_partition_reassignments(const struct services *services, struct request *request,
                                         enum kafka_error error) {
    request_reply(request, &(struct list_partition_reassignments_response){
                               .error_code = counted(request, error),
                               .error_message = refusal_message(error)});
}

void refuse_list_config_resources(const struct services *services, struct request *request,
                                  enum kafka_error error) {
    request_reply(request,
                  &(struct list_config_resources_response){.error_code = counted(request, error)});
}

void refuse_describe_acls(const struct services *services, struct request *request,
                          enum kafka_error error) {
    request_reply(request,
                  &(struct describe_acls_response){.error_code = counted(request, error),
                                                   .error_message = refusal_message(error)});
}

void refuse_create_acls(const struct services *services, struct request *request,
                        enum kafka_error error) {
    size_t count = ((const struct create_acls_request *)request->body)->creations.count;
    struct create_acls_response response = {
        .results = {create_acls_response_result_array(&request->arena, count), count}};
    ARRAY_EACH(result, &response.results) {
        result->error_code = counted(request, error);
        result->error_message = refusal_message(error);
    }
    request_reply(request, &response);
}

void refuse_delete_acls(const struct services *services, struct request *request,
                        enum kafka_error error) {
    size_t count = ((const struct delete_acls_request *)request->body)->filters.count;
    struct delete_acls_response response = {
        .filter_results = {delete_acls_response_filter_result_array(&request->arena, count),
                           count}};
    ARRAY_EACH(result, &response.filter_results) {
        result->error_code = counted(request, error);
        result->error_message = refusal_message(error);
    }
    request_reply(request, &response);
}

void refuse_describe_client_quotas(const struct services *services, struct request *request,
                                   enum kafka_error error) {
    request_reply(request,
                  &(struct describe_client_quotas_response){.error_code = counted(request, error),
                                                            .error_message = refusal_message(error),
                                                            .entries.is_null = true});
}

void refuse_describe_user_scram_credentials(const struct services *services,
                                            struct request *request, enum kafka_error error) {
    const struct describe_user_scram_credentials_request *body = request->body;
    struct describe_user_scram_credentials_response response = {
        .error_code = counted(request, error),
        .error_message = refusal_message(error),
        .results = {describe_user_scram_credentials_response_result_array(&request->arena,
                                                                          body->users.count)}};
    ARRAY_EACH(user, &body->users) {
        response.results.items[response.results.count++] =
            (struct describe_user_scram_credentials_response_result){
                .error_code = response.error_code}; /* Kafka names no user here. */
    }
    request_reply(request, &response);
}

void refuse_alter_user_scram_credentials(const struct services *services, struct request *request,
                                         enum kafka_error error) {
    const struct alter_user_scram_credentials_request *body = request->body;
    struct alter_user_scram_credentials_response response = {
        .results = {alter_user_scram_credentials_response_result_array(
            &request->arena, body->deletions.count + body->upsertions.count)}};
    struct alter_user_scram_credentials_response_result *results = response.results.items;
    ARRAY_EACH(each, &body->deletions) results[response.results.count++].user = each->name;
    ARRAY_EACH(each, &body->upsertions) results[response.results.count++].user = each->name;
    const enum repeat *repeats =
        REPEATS_IN(&request->arena, response.results, repeats_compare_names);
    size_t named_count = TAKE(response.results.count);
    for (size_t i = 0; i < named_count; i++) {
        if (repeats[i] == REPEAT_LATER) continue;
        results[response.results.count++] = (struct alter_user_scram_credentials_response_result){
            results[i].user, counted(request, error), refusal_message(error)};
    }
    request_reply(request, &response);
}
