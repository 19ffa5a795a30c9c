#include "api/api_versions.h"

#include "api/routes.h"
#include "wire/api_keys.h"
#include "wire/messages.h"

#include <ctype.h>

/* A feature is always finalized at the highest level that is supported. */
struct feature {
    const char *name;
    int16_t level_min, level;
};

static const struct feature features[] = {
    /* Kafka's tools expect this one. The level is that of Kafka 4.0. */
    {"metadata.version", 7, 25},
    {"transaction.version", 0, 2},
    /* Tells operators and clients that the consumer protocol is on. */
    {"group.version", 0, 1},
};

static void list_apis(struct api_versions_response *response, struct arena *arena) {
    struct routes routes = routes_all();
    response->api_keys.items = api_versions_response_api_key_array(arena, routes.count);
    for (int key = 0; key < API_KEY_END; key++) {
        ARRAY_EACH(route, &routes) {
            bool is_wanted = response->error_code == KAFKA_NONE || key == API_API_VERSIONS;
            if (route->key != key || !is_wanted) continue;
            struct api_versions_response_api_key *entry =
                &response->api_keys.items[response->api_keys.count++];
            entry->api_key = route->key;
            entry->min_version = route->version_min;
            entry->max_version = route->version_max;
            /* As in Kafka. Without it, older librdkafka turns compression off. */
            if (key == API_PRODUCE) entry->min_version = 0;
        }
    }
}

static void list_features(struct api_versions_response *response, struct request *request) {
    response->supported_features.items =
        api_versions_response_supported_feature_array(&request->arena, COUNT_OF(features));
    response->finalized_features.items =
        api_versions_response_finalized_feature_array(&request->arena, COUNT_OF(features));
    response->finalized_features_epoch = 0;
    for (size_t i = 0; i < COUNT_OF(features); i++) {
        const struct feature *feature = &features[i];
        struct bytes name = bytes_of(feature->name);
        response->finalized_features.items[response->finalized_features.count++] =
            (struct api_versions_response_finalized_feature){name, feature->level, feature->level};
        /* Clients that ask below version 4 fail on a range that starts at 0. */
        if (feature->level_min == 0 && request->version < 4) continue;
        response->supported_features.items[response->supported_features.count++] =
            (struct api_versions_response_supported_feature){name, feature->level_min,
                                                             feature->level};
    }
}

/* Letters and digits, with dots and hyphens only between them. */
static bool is_software_text(struct bytes text) {
    for (size_t i = 0; i < text.size; i++) {
        bool is_inner = i > 0 && i + 1 < text.size;
        uint8_t byte = text.data[i];
        if (!isalnum(byte) && !(is_inner && (byte == '.' || byte == '-'))) return false;
    }
    return text.size > 0;
}

static enum kafka_error check(const struct services *services, const struct request *request) {
    const struct api_versions_request *body = request->body;
    if (body == NULL) return KAFKA_UNSUPPORTED_VERSION;
    if (request->version >= 3 && (!is_software_text(body->client_software_name) ||
                                  !is_software_text(body->client_software_version))) {
        return KAFKA_INVALID_REQUEST;
    }
    bool names_cluster = !bytes_is_null(body->cluster_id);
    if (names_cluster != (body->node_id != -1)) return KAFKA_INVALID_REQUEST;
    if (!names_cluster) return KAFKA_NONE;
    bool is_this_broker = body->node_id == services->settings->node_id &&
                          bytes_equal(body->cluster_id, bytes_of(UUID_TEXT(services->cluster_id)));
    return is_this_broker ? KAFKA_NONE : KAFKA_REBOOTSTRAP_REQUIRED;
}

void handle_api_versions(const struct services *services, struct request *request) {
    struct api_versions_response response;
    api_versions_response_init(&response);
    enum kafka_error error = request_count_error(request, check(services, request));
    response.error_code = (int16_t)error;
    if (error == KAFKA_NONE || error == KAFKA_UNSUPPORTED_VERSION) {
        list_apis(&response, &request->arena);
    }
    if (error == KAFKA_NONE) list_features(&response, request);
    /* The one layout that a client of any version can read. */
    if (error == KAFKA_UNSUPPORTED_VERSION) request->version = 0;
    request_reply(request, &response);
}
