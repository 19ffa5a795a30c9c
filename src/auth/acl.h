/* Kafka's model of an access rule, and of a filter for rules. The numbers are those of the wire,
 * and are stored. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

/* In each enum 0 is no value, and _ANY is for filters. */
enum acl_resource {
    ACL_ANY_RESOURCE = 1,
    ACL_TOPIC,
    ACL_GROUP,
    ACL_CLUSTER,
    ACL_TRANSACTIONAL_ID,
    ACL_DELEGATION_TOKEN,
    ACL_USER,
};

enum acl_pattern {
    ACL_ANY_PATTERN = 1,
    ACL_MATCH, /* For filters: every rule that applies to the name. */
    ACL_LITERAL,
    ACL_PREFIXED,
};

enum acl_operation {
    ACL_NO_OPERATION,
    ACL_ANY_OPERATION,
    ACL_ALL,
    ACL_READ,
    ACL_WRITE,
    ACL_CREATE,
    ACL_DELETE,
    ACL_ALTER,
    ACL_DESCRIBE,
    ACL_CLUSTER_ACTION,
    ACL_DESCRIBE_CONFIGS,
    ACL_ALTER_CONFIGS,
    ACL_IDEMPOTENT_WRITE,
    ACL_CREATE_TOKENS,
    ACL_DESCRIBE_TOKENS,
    ACL_TWO_PHASE_COMMIT,
};

enum acl_permission { ACL_ANY_PERMISSION = 1, ACL_DENY, ACL_ALLOW };

#define ACL_CLUSTER_NAME BYTES_LITERAL("kafka-cluster")
#define ACL_WILDCARD BYTES_LITERAL("*")
#define ACL_EVERYONE BYTES_LITERAL("User:*")

enum { ACL_TEXT_BYTES_MAX = 2048 }; /* Of a name, a principal or a host. */

/* A rule or a filter. In a filter, a null text matches any. */
struct acl {
    enum acl_resource resource;
    enum acl_pattern pattern;
    struct bytes name;
    struct bytes principal;
    struct bytes host; /* "*", an address or a CIDR range. */
    enum acl_operation operation;
    enum acl_permission permission;
};

struct acls {
    struct acl *items;
    size_t count;
};

/* Both fail with ERR_INVALID. */
MUST_USE bool acl_check(const struct acl *acl, struct error *err);
MUST_USE bool acl_check_filter(const struct acl *filter, struct error *err);

bool acl_passes(const struct acl *acl, const struct acl *filter);

/* By resource, pattern, name, principal, host, operation and permission. */
int acl_compare(const struct acl *a, const struct acl *b);

/* Lower-case words such as "transactional_id", by value. NULL at 0 and after the last. */
extern const char *const acl_resource_names[];
extern const char *const acl_pattern_names[];
extern const char *const acl_operation_names[];
extern const char *const acl_permission_names[];
