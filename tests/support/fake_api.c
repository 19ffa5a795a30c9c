#include "support/fake_api.h"

#include "wire/messages.h"

enum { VERSION = 4 };

void fake_api_init(struct fake_api *api, struct host host, size_t memory_bytes,
                   void (*handle)(const struct services *services, struct request *request)) {
    *api = (struct fake_api){
        .services = {.host = host, .settings = &api->settings},
        .routes = {{API_PRODUCE, VERSION, VERSION, PERMIT_ANYONE, handle},
                   {API_FETCH, VERSION, VERSION, PERMIT_ANYONE, handle},
                   {API_HEARTBEAT, VERSION, VERSION, PERMIT_ANYONE, handle}},
    };
    broker_settings_init(&api->settings);
    memory_pools_init(&api->pools, host.executor, memory_bytes);
    dispatcher_init(&api->dispatcher, (struct routes){api->routes, COUNT_OF(api->routes)},
                    &api->services, &api->pools);
}

void fake_api_deinit(struct fake_api *api) {
    dispatcher_deinit(&api->dispatcher);
    memory_pools_deinit(&api->pools);
    broker_settings_deinit(&api->settings);
}

void fake_api_write_request(struct writer *out, enum api_key key, int32_t correlation_id,
                            size_t padding_bytes) {
    const struct api_type *type = api_type_find(key);
    size_t start = out->size;
    writer_u32(out, 0);
    struct request_header header = {(int16_t)key, VERSION, correlation_id, BYTES_LITERAL("test")};
    message_encode(&request_header_type, api_request_header_version(type, VERSION), &header, out);
    AUTO_FREE void *body = mem_alloc(type->request->size);
    type->request->init(body);
    message_encode(type->request, VERSION, body, out);
    memset(writer_extend(out, padding_bytes), 0, padding_bytes);
    writer_patch_u32(out, start, (uint32_t)(out->size - start - sizeof(uint32_t)));
}

void fake_api_reply(struct request *request) {
    const struct message_type *type = api_type_find(request->key)->response;
    void *response = arena_alloc(&request->arena, 1, type->size);
    type->init(response);
    request_reply(request, response);
}

void fake_api_reply_with_records(struct fake_api *api, struct request *request, size_t size) {
    budget_charge(&api->pools.replies, size);
    request_hold_bytes(request, &api->pools.replies, size);
    uint8_t *records = arena_alloc_raw(&request->arena, size);
    for (size_t i = 0; i < size; i++) records[i] = (uint8_t)(i % 251);

    struct fetch_response_partition *partition = fetch_response_partition_array(&request->arena, 1);
    partition->records = bytes_at(records, size);
    struct fetch_response_topic *topic = fetch_response_topic_array(&request->arena, 1);
    topic->partitions.items = partition;
    topic->partitions.count = 1;
    struct fetch_response response;
    fetch_response_init(&response);
    response.responses.items = topic;
    response.responses.count = 1;
    request_reply(request, &response);
}
