#include "api/access.h"

#include "wire/apis.h"

struct request_screen {
    struct topic_screen base;
    const struct request *request;
};

static const struct need *need_of(const struct request *request, enum acl_resource resource) {
    const struct permission *permission = &request->route->permission;
    switch (resource) {
    case ACL_TOPIC: return &permission->topic;
    case ACL_GROUP: return &permission->group;
    case ACL_TRANSACTIONAL_ID: return &permission->txn;
    default: CHECK(resource == ACL_CLUSTER); return &permission->cluster;
    }
}

static enum kafka_error denial_of(enum acl_resource resource) {
    switch (resource) {
    case ACL_TOPIC: return KAFKA_TOPIC_AUTHORIZATION_FAILED;
    case ACL_GROUP: return KAFKA_GROUP_AUTHORIZATION_FAILED;
    case ACL_TRANSACTIONAL_ID: return KAFKA_TRANSACTIONAL_ID_AUTHORIZATION_FAILED;
    default: return KAFKA_CLUSTER_AUTHORIZATION_FAILED;
    }
}

/* rights_require or rights_allow. */
typedef bool judge_function(const struct rights *rights, enum acl_operation operation,
                            enum acl_resource resource, struct bytes name);

static enum override override_of(const struct request *request, const struct need *need) {
    bool has_one = request->rights != NULL && need->override != NULL;
    return has_one ? need->override(request) : OVERRIDE_NONE;
}

static bool meets(const struct request *request, const struct need *need, judge_function *judge,
                  enum acl_resource resource, struct bytes name) {
    if (need->operation == ACL_NO_OPERATION) return false;
    if (request->rights == NULL) return true;
    enum override override = override_of(request, need);
    if (override != OVERRIDE_NONE) return override == OVERRIDE_ALLOW;
    return judge(request->rights, need->operation, resource, name);
}

enum kafka_error access_check(const struct request *request, enum acl_resource resource,
                              struct bytes name) {
    bool is_met = meets(request, need_of(request, resource), rights_require, resource, name);
    return is_met ? KAFKA_NONE : denial_of(resource);
}

bool access_shows(const struct request *request, enum acl_resource resource, struct bytes name) {
    return meets(request, need_of(request, resource), rights_allow, resource, name);
}

bool access_allows(const struct request *request, enum acl_operation operation,
                   enum acl_resource resource, struct bytes name) {
    return request->rights == NULL || rights_allow(request->rights, operation, resource, name);
}

int32_t access_operations(const struct request *request, enum acl_resource resource,
                          struct bytes name) {
    static const struct rights total;
    if (resource == ACL_CLUSTER && !access_allows(request, ACL_DESCRIBE, resource, name)) return 0;
    return rights_operations(request->rights ?: &total, resource, name);
}

uint64_t access_stamp(const struct request *request) {
    if (request->rights == NULL) return 0;
    enum override override = override_of(request, need_of(request, ACL_TOPIC));
    return rights_stamp(request->rights) ^ (uint64_t) override << 1;
}

struct requester access_requester(const struct request *request) {
    return (struct requester){request->peer->principal, request->peer->host, request->client_id,
                              api_type_find(request->key)->name};
}

static void release_rights(void *rights) {
    rights_cleanup(rights);
}

static enum kafka_error check_whole(const struct services *services, struct request *request) {
    struct requester requester = access_requester(request);
    struct rights rights = rights_of(services->authorizer, &requester);
    if (rights_are_total(&rights)) return KAFKA_NONE;
    struct rights *held = ARENA_NEW(&request->arena, struct rights);
    *held = rights;
    request_hold(request, release_rights, held);
    request->rights = held;

    static const enum acl_resource order[] = {ACL_CLUSTER, ACL_TRANSACTIONAL_ID, ACL_GROUP,
                                              ACL_TOPIC};
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        const struct need *need = need_of(request, order[i]);
        struct bytes name = need->name_in == NULL ? bytes_of(NULL) : need->name_in(request);
        if (bytes_is_null(name)) continue;
        enum kafka_error error = access_check(request, order[i], name);
        if (error != KAFKA_NONE) return error;
    }
    return KAFKA_NONE;
}

void access_serve(const struct services *services, struct request *request) {
    enum kafka_error error = services->authorizer ? check_whole(services, request) : KAFKA_NONE;
    if (error == KAFKA_NONE) {
        request->route->handle(services, request);
    } else {
        request->route->refuse(services, request, error);
    }
}

static void release_topic(void *topic) {
    topic_unref(topic);
}

struct found_topic access_topic(const struct services *services, struct request *request,
                                struct bytes name) {
    enum kafka_error error = access_check(request, ACL_TOPIC, name);
    if (error != KAFKA_NONE) return (struct found_topic){.error = error};
    struct topic *topic = topics_find(services->topics, name);
    if (topic == NULL) return (struct found_topic){.error = KAFKA_UNKNOWN_TOPIC_OR_PARTITION};
    request_hold(request, release_topic, topic);
    return (struct found_topic){topic};
}

struct found_topic access_topic_id(const struct services *services, struct request *request,
                                   struct uuid id) {
    AUTO(topic) *topic = topics_find_id(services->topics, id);
    if (topic == NULL) {
        bool is_denied = override_of(request, need_of(request, ACL_TOPIC)) == OVERRIDE_DENY;
        return (struct found_topic){.error = is_denied ? KAFKA_TOPIC_AUTHORIZATION_FAILED
                                                       : KAFKA_UNKNOWN_TOPIC_ID};
    }
    enum kafka_error error = access_check(request, ACL_TOPIC, bytes_of(topic->name));
    if (error != KAFKA_NONE) return (struct found_topic){.error = error};
    request_hold(request, release_topic, topic);
    return (struct found_topic){TAKE(topic)};
}

struct topic_list access_topics(const struct services *services, const struct request *request) {
    struct topic_list list = topics_list(services->topics);
    size_t kept_count = 0;
    ARRAY_EACH(topic, &list) {
        if (access_shows(request, ACL_TOPIC, bytes_of((*topic)->name))) {
            list.items[kept_count++] = *topic;
        } else {
            topic_unref(*topic);
        }
    }
    list.count = kept_count;
    return list;
}

static void refuse_change(struct topic_change *change) {
    change->error = KAFKA_TOPIC_AUTHORIZATION_FAILED;
    change->message = ACCESS_DENIED_MESSAGE;
}

static void screen_deletion(const struct services *services, struct request *request,
                            struct topic_change *change) {
    bool is_by_id = bytes_is_null(change->name);
    AUTO(topic) *topic = is_by_id ? topics_find_id(services->topics, change->id)
                                  : topics_find(services->topics, change->name);
    if (is_by_id && topic == NULL) {
        change->error = KAFKA_UNKNOWN_TOPIC_ID;
        change->message = "no topic has this id";
        return;
    }
    struct bytes name = is_by_id ? bytes_of(topic->name) : change->name;
    bool is_known =
        access_allows(request, ACL_DELETE, ACL_CLUSTER, ACL_CLUSTER_NAME) ||
        (is_by_id ? rights_allow : rights_require)(request->rights, ACL_DESCRIBE, ACL_TOPIC, name);
    if (is_known && topic == NULL) {
        change->error = KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
        change->message = "the topic does not exist";
    } else if ((!is_known && !is_by_id) || access_check(request, ACL_TOPIC, name) != KAFKA_NONE) {
        refuse_change(change);
        if (is_known) change->name = arena_copy(&request->arena, name);
    }
}

void access_screen_changes(const struct services *services, struct request *request,
                           struct topic_changes *changes) {
    const struct permission *permission = &request->route->permission;
    ARRAY_EACH(change, changes) {
        if (change->error != KAFKA_NONE) continue;
        bool is_new = change->kind == TOPIC_CREATE || change->kind == TOPIC_ENSURE;
        const struct need *need = is_new ? &permission->new_topic : &permission->topic;
        if (change->kind == TOPIC_DELETE && request->rights != NULL) {
            /* If no topic can be deleted, the registry says just that. */
            if (services->settings->can_delete_topics) screen_deletion(services, request, change);
        } else if (!meets(request, need, rights_require, ACL_TOPIC, change->name)) {
            refuse_change(change);
        }
    }
}

static const struct request *request_of(const struct topic_screen *screen) {
    return CONTAINER_OF(screen, struct request_screen, base)->request;
}

static bool screen_permits_topic(const struct topic_screen *screen, struct bytes name) {
    return access_check(request_of(screen), ACL_TOPIC, name) == KAFKA_NONE;
}

static bool screen_shows_topic(const struct topic_screen *screen, struct bytes name) {
    return access_shows(request_of(screen), ACL_TOPIC, name);
}

const struct topic_screen *access_topic_screen(struct request *request) {
    if (request->rights == NULL) return NULL;
    struct request_screen *screen = ARENA_NEW(&request->arena, struct request_screen);
    *screen = (struct request_screen){
        {screen_permits_topic, screen_shows_topic, access_stamp(request)}, request};
    return &screen->base;
}

void access_audit(const struct services *services, const struct request *request,
                  struct audit_event event) {
    struct requester requester = access_requester(request);
    audit_change(services->audit, &requester, event);
}

void access_audit_changes(const struct services *services, const struct request *request,
                          const struct topic_changes *changes) {
    if (changes->is_dry_run) return;
    ARRAY_EACH(change, changes) {
        if (change->error != KAFKA_NONE) continue;
        const struct topic *topic = change->topic;
        AUTO(writer) detail = {0};
        if (change->kind == TOPIC_DELETE) {
            writer_format(&detail, "deleted, with id %s", UUID_TEXT(topic->id));
        } else if (change->kind == TOPIC_EDIT_CONFIG || change->kind == TOPIC_REPLACE_CONFIG) {
            writer_format(&detail, "its own configs are now:%s",
                          topic->entries.count ? "" : " none");
            ARRAY_EACH(entry, &topic->entries) {
                writer_format(&detail, " %s=%s", entry->name, entry->value);
            }
        } else {
            continue;
        }
        writer_u8(&detail, 0);
        access_audit(services, request,
                     (struct audit_event){ACL_TOPIC, bytes_of(topic->name),
                                          .detail = (const char *)detail.data});
    }
}

struct topic *access_internal_topic(const struct services *services, struct bytes name) {
    CHECK(bytes_equal(name, bytes_of(TOPIC_CONSUMER_OFFSETS)) ||
          bytes_equal(name, bytes_of(TOPIC_TRANSACTION_STATE)));
    return topics_find(services->topics, name);
}
