/* The ACL requests, answered as by a Kafka broker that has no authorizer. */
#include "api/topic_handlers.h"
#include "base/array.h"
#include "wire/messages.h"

#define NO_AUTHORIZER BYTES_LITERAL("this broker has no ACLs: every client may do everything")

static int16_t refusal(struct request *request) {
    return (int16_t)request_count_error(request, KAFKA_SECURITY_DISABLED);
}

void handle_describe_acls(const struct services *services, struct request *request) {
    struct describe_acls_response response;
    describe_acls_response_init(&response);
    response.error_code = refusal(request);
    response.error_message = NO_AUTHORIZER;
    request_reply(request, &response);
}

void handle_create_acls(const struct services *services, struct request *request) {
    const struct create_acls_request *body = request->body;
    struct create_acls_response response;
    create_acls_response_init(&response);
    response.results.count = body->creations.count;
    response.results.items =
        create_acls_response_result_array(&request->arena, response.results.count);
    ARRAY_EACH(result, &response.results) {
        result->error_code = refusal(request);
        result->error_message = NO_AUTHORIZER;
    }
    request_reply(request, &response);
}

void handle_delete_acls(const struct services *services, struct request *request) {
    const struct delete_acls_request *body = request->body;
    struct delete_acls_response response;
    delete_acls_response_init(&response);
    response.filter_results.count = body->filters.count;
    response.filter_results.items =
        delete_acls_response_filter_result_array(&request->arena, response.filter_results.count);
    ARRAY_EACH(result, &response.filter_results) {
        result->error_code = refusal(request);
        result->error_message = NO_AUTHORIZER;
    }
    request_reply(request, &response);
}
