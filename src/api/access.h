/* Enforces the permissions of the request table. A handler names no operation and skips no check:
 * what a whole request needs is checked before it runs, and the rest by the only ways that it has
 * to topics (here, and topic_call.h) and to groups (group_relay.h).
 *
 * E1: A resource of a type for which the route declares nothing is refused, with or without ACLs.
 * E2: A refusal by name is the same whether or not the resource exists.
 * E3: Without an authorizer, a check takes no lock and allocates nothing.
 *
 * The thread that a request is lent to may call all but access_serve. */
#pragma once

#include "api/routes.h"
#include "auth/audit.h"
#include "auth/authorizer.h"
#include "group/call.h"
#include "partition/topics.h"

#define ACCESS_DENIED_MESSAGE "the ACLs do not permit this"

/* Runs the handler of the request's route, or its refusal. */
void access_serve(const struct services *services, struct request *request);

/* KAFKA_NONE, or Kafka's error for that type of resource, with the denial audited. */
enum kafka_error access_check(const struct request *request, enum acl_resource resource,
                              struct bytes name);

/* The same in silence, for what a reply would only list. */
bool access_shows(const struct request *request, enum acl_resource resource, struct bytes name);

/* A silent question beside the route's, such as whether a reply may have a further field. */
bool access_allows(const struct request *request, enum acl_operation operation,
                   enum acl_resource resource, struct bytes name);

/* For the fields of authorized operations. The cluster's are 0 without Describe. */
int32_t access_operations(const struct request *request, enum acl_resource resource,
                          struct bytes name);

/* Differs whenever access_check could answer differently of a topic than it did for another
 * request. */
uint64_t access_stamp(const struct request *request);

struct found_topic {
    struct topic *topic; /* The request holds it until its reply is sent. NULL with an error. */
    /* TOPIC_AUTHORIZATION_FAILED, UNKNOWN_TOPIC_OR_PARTITION or UNKNOWN_TOPIC_ID. */
    enum kafka_error error;
};

struct found_topic access_topic(const struct services *services, struct request *request,
                                struct bytes name);
struct found_topic access_topic_id(const struct services *services, struct request *request,
                                   struct uuid id);

/* Where coordinators are is no secret, so it needs no permission. A reference, or NULL. */
struct topic *access_internal_topic(const struct services *services, struct bytes name);

static inline enum kafka_error found_partition_error(struct found_topic found, int32_t index) {
    if (found.error != KAFKA_NONE) return found.error;
    return topic_partition(found.topic, index) ? KAFKA_NONE : KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
}

/* Those that the request may be shown, in order of name. */
struct topic_list access_topics(const struct services *services, const struct request *request);

/* Refuses the changes that the request may not make. */
void access_screen_changes(const struct services *services, struct request *request,
                           struct topic_changes *changes);

/* For the group coordinator. In the request's arena, or NULL if it would let all through. */
const struct topic_screen *access_topic_screen(struct request *request);

struct requester access_requester(const struct request *request);

/* These record destructive changes that have taken effect. */
void access_audit(const struct services *services, const struct request *request,
                  struct audit_event event);
void access_audit_changes(const struct services *services, const struct request *request,
                          const struct topic_changes *changes);
