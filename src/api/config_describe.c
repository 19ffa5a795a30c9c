/* DescribeConfigs and ListConfigResources. */
#include "api/access.h"
#include "api/repeats.h"
#include "api/topic_handlers.h"
#include "catalog/description.h"
#include "wire/messages.h"

/* One resource, while it is being described. */
struct listing {
    const struct services *services;
    struct request *request;
    const struct describe_configs_request_resource *asked;
    struct describe_configs_response_result *out;
};

static int8_t kafka_type_of(const struct setting *setting) {
    enum { PASSWORD = 9 };
    static const int8_t types[] = {
        [SETTING_BOOLEAN] = 1, [SETTING_STRING] = 2, [SETTING_CHOICE] = 2,  [SETTING_INT] = 3,
        [SETTING_LONG] = 5,    [SETTING_DOUBLE] = 6, [SETTING_CHOICES] = 7, [SETTING_LIST] = 7,
    };
    return (int8_t)(setting->is_secret ? PASSWORD : types[setting->type]);
}

static bool is_wanted(const struct listing *listing, struct bytes name) {
    ARRAY_EACH(key, &listing->asked->configuration_keys) {
        if (bytes_equal(*key, name)) return true;
    }
    return listing->asked->configuration_keys.count == 0;
}

static void make_room(struct listing *listing, size_t count) {
    size_t key_count = listing->asked->configuration_keys.count;
    listing->out->configs.items = describe_configs_response_config_array(
        &listing->request->arena, key_count == 0 ? count : MIN(count, key_count));
}

static void add_config(struct listing *listing, const struct description *description) {
    if (!is_wanted(listing, bytes_of(description->setting.name))) return;
    const struct describe_configs_request *body = listing->request->body;
    struct describe_configs_response_config *out =
        &listing->out->configs.items[listing->out->configs.count++];
    out->name = bytes_of(description->setting.name);
    out->value = bytes_of(description->values[0].text);
    out->read_only = listing->asked->resource_type != RESOURCE_TOPIC;
    out->is_default = description->values[0].source == CONFIG_FROM_DEFAULT;
    out->config_source = (int8_t)description->values[0].source;
    out->is_sensitive = description->setting.is_secret;
    out->config_type = kafka_type_of(&description->setting);
    out->documentation = bytes_of(body->include_documentation ? description->setting.help : NULL);
    if (!body->include_synonyms) return;
    out->synonyms.items =
        describe_configs_response_synonym_array(&listing->request->arena, description->value_count);
    for (size_t i = 0; i < description->value_count; i++) {
        struct config_value value = description->values[i];
        if (value.text == NULL) continue;
        out->synonyms.items[out->synonyms.count++] = (struct describe_configs_response_synonym){
            bytes_of(value.name), bytes_of(value.text), (int8_t)value.source};
    }
}

static void refuse(struct listing *listing, enum kafka_error code, const char *message) {
    listing->out->error_code = (int16_t)request_count_error(listing->request, code);
    listing->out->error_message = bytes_of(message);
}

static void list_topic(struct listing *listing) {
    struct bytes name = listing->asked->resource_name;
    struct error err;
    if (!topic_name_check(name, &err)) {
        refuse(listing, KAFKA_INVALID_TOPIC_EXCEPTION,
               arena_format(&listing->request->arena, "%s", err.text));
        return;
    }
    const struct topic *topic = access_topic(listing->services, listing->request, name).topic;
    if (topic == NULL) {
        refuse(listing, KAFKA_UNKNOWN_TOPIC_OR_PARTITION, "the topic does not exist");
        return;
    }
    make_room(listing, topic_key_count);
    for (size_t i = 0; i < topic_key_count; i++) {
        struct description description =
            describe_topic_key(&topic_keys[i], topic->entries, listing->services->settings);
        add_config(listing, &description);
    }
}

static struct bytes node_name(const struct services *services, struct request *request) {
    return bytes_of(arena_format(&request->arena, "%" PRId32, services->settings->node_id));
}

static void list_broker(struct listing *listing) {
    bool is_logger = listing->asked->resource_type == RESOURCE_BROKER_LOGGER;
    /* No name means the defaults that were set for all brokers at run time. There are none. */
    if (!is_logger && listing->asked->resource_name.size == 0) return;
    if (!bytes_equal(listing->asked->resource_name,
                     node_name(listing->services, listing->request))) {
        refuse(listing, KAFKA_INVALID_REQUEST, "the name must be this broker's node.id");
        return;
    }
    size_t count = broker_setting_count();
    make_room(listing, count);
    for (size_t i = 0; i < count; i++) {
        struct description description = describe_broker_setting(i, listing->services->settings);
        if (is_logger && strcmp(description.setting.name, "log.level") != 0) continue;
        add_config(listing, &description);
    }
}

enum kafka_error config_check_access(const struct request *request, int8_t type,
                                     struct bytes name) {
    switch (type) {
    case RESOURCE_TOPIC: return access_check(request, ACL_TOPIC, name);
    case RESOURCE_GROUP: return access_check(request, ACL_GROUP, name);
    case RESOURCE_BROKER:
    case RESOURCE_BROKER_LOGGER:
    case RESOURCE_CLIENT_METRICS: return access_check(request, ACL_CLUSTER, ACL_CLUSTER_NAME);
    default: return KAFKA_NONE;
    }
}

static void list_resource(struct listing *listing) {
    enum kafka_error error = config_check_access(listing->request, listing->asked->resource_type,
                                                 listing->asked->resource_name);
    if (error != KAFKA_NONE) {
        refuse(listing, error, ACCESS_DENIED_MESSAGE);
        return;
    }
    switch (listing->asked->resource_type) {
    case RESOURCE_TOPIC: list_topic(listing); break;
    case RESOURCE_BROKER:
    case RESOURCE_BROKER_LOGGER: list_broker(listing); break;
    case RESOURCE_CLIENT_METRICS:
    case RESOURCE_GROUP: /* These have no configs here. */
        if (listing->asked->resource_name.size == 0) {
            refuse(listing, KAFKA_INVALID_REQUEST, "the name is empty");
        }
        break;
    default: refuse(listing, KAFKA_INVALID_REQUEST, "unknown type of resource"); break;
    }
}

static int compare_resources(const void *left, const void *right) {
    const struct describe_configs_request_resource *a = left;
    const struct describe_configs_request_resource *b = right;
    return (a->resource_type - b->resource_type)
               ?: bytes_compare(a->resource_name, b->resource_name);
}

void handle_describe_configs(const struct services *services, struct request *request) {
    const struct describe_configs_request *body = request->body;
    struct describe_configs_response response;
    describe_configs_response_init(&response);
    response.results.items =
        describe_configs_response_result_array(&request->arena, body->resources.count);
    const enum repeat *repeats = REPEATS_IN(&request->arena, body->resources, compare_resources);
    for (size_t i = 0; i < body->resources.count; i++) {
        if (repeats[i] == REPEAT_LATER) continue;
        struct listing listing = {services, request, &body->resources.items[i],
                                  &response.results.items[response.results.count++]};
        listing.out->resource_type = listing.asked->resource_type;
        listing.out->resource_name = listing.asked->resource_name;
        list_resource(&listing);
    }
    request_reply(request, &response);
}

/* The kinds are powers of two, so a set of them is their sum. Gives -1 for an unknown kind. */
static int wanted_kinds(const struct request *request) {
    const int all = RESOURCE_TOPIC | RESOURCE_BROKER | RESOURCE_BROKER_LOGGER |
                    RESOURCE_CLIENT_METRICS | RESOURCE_GROUP;
    const struct list_config_resources_request *body = request->body;
    if (request->version == 0) return RESOURCE_CLIENT_METRICS;
    int kinds = 0;
    ARRAY_EACH(type, &body->resource_types) {
        uint8_t kind = (uint8_t)*type;
        if ((kind & all) == 0 || __builtin_popcount(kind) != 1) return -1;
        kinds |= kind;
    }
    return kinds == 0 ? all : kinds;
}

void handle_list_config_resources(const struct services *services, struct request *request) {
    struct list_config_resources_response response;
    list_config_resources_response_init(&response);
    int kinds = wanted_kinds(request);
    if (kinds < 0) {
        response.error_code = (int16_t)request_count_error(request, KAFKA_UNSUPPORTED_VERSION);
        kinds = 0;
    }
    AUTO(topic_list) all = {0};
    if (kinds & RESOURCE_TOPIC) all = access_topics(services, request);
    struct list_config_resources_response_config_resource *items =
        list_config_resources_response_config_resource_array(&request->arena, all.count + 2);
    size_t count = 0;
    for (int kind = RESOURCE_BROKER; kind <= RESOURCE_BROKER_LOGGER; kind *= 2) {
        if ((kinds & kind) == 0) continue;
        items[count].resource_name = node_name(services, request);
        items[count++].resource_type = (int8_t)kind;
    }
    ARRAY_EACH(topic, &all) {
        items[count].resource_name = bytes_of((*topic)->name);
        items[count++].resource_type = RESOURCE_TOPIC;
    }
    response.config_resources.items = items;
    response.config_resources.count = count;
    request_reply(request, &response);
}
