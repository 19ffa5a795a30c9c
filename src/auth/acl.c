#include "auth/acl.h"

#include "auth/address_range.h"

const char *const acl_resource_names[] = {
    NULL, "any", "topic", "group", "cluster", "transactional_id", "delegation_token", "user", NULL};
const char *const acl_pattern_names[] = {NULL, "any", "match", "literal", "prefixed", NULL};
const char *const acl_permission_names[] = {NULL, "any", "deny", "allow", NULL};
const char *const acl_operation_names[] = {
    [ACL_ANY_OPERATION] = "any",
    [ACL_ALL] = "all",
    [ACL_READ] = "read",
    [ACL_WRITE] = "write",
    [ACL_CREATE] = "create",
    [ACL_DELETE] = "delete",
    [ACL_ALTER] = "alter",
    [ACL_DESCRIBE] = "describe",
    [ACL_CLUSTER_ACTION] = "cluster_action",
    [ACL_DESCRIBE_CONFIGS] = "describe_configs",
    [ACL_ALTER_CONFIGS] = "alter_configs",
    [ACL_IDEMPOTENT_WRITE] = "idempotent_write",
    [ACL_CREATE_TOKENS] = "create_tokens",
    [ACL_DESCRIBE_TOKENS] = "describe_tokens",
    [ACL_TWO_PHASE_COMMIT] = "two_phase_commit",
    NULL,
};

static bool check_number(const char *what, int value, int last, struct error *err) {
    if (value >= 1 && value <= last) return true;
    return error_set(err, ERR_INVALID, "%d is no %s", value, what);
}

bool acl_check_filter(const struct acl *filter, struct error *err) {
    return check_number("resource type", (int)filter->resource, ACL_USER, err) &&
           check_number("pattern type", (int)filter->pattern, ACL_PREFIXED, err) &&
           check_number("operation", (int)filter->operation, ACL_TWO_PHASE_COMMIT, err) &&
           check_number("permission", (int)filter->permission, ACL_ALLOW, err);
}

static bool has_byte(struct bytes text, char byte) {
    return text.size > 0 && memchr(text.data, byte, text.size) != NULL;
}

static bool check_text(const char *what, struct bytes text, struct error *err) {
    if (text.size == 0) return error_set(err, ERR_INVALID, "the %s is empty", what);
    if (text.size <= ACL_TEXT_BYTES_MAX) return true;
    return error_set(err, ERR_INVALID, "the %s is longer than %d bytes", what, ACL_TEXT_BYTES_MAX);
}

bool acl_check(const struct acl *acl, struct error *err) {
    if (!acl_check_filter(acl, err)) return false;
    if (acl->resource == ACL_ANY_RESOURCE || acl->pattern < ACL_LITERAL ||
        acl->operation == ACL_ANY_OPERATION || acl->permission == ACL_ANY_PERMISSION) {
        return error_set(err, ERR_INVALID, "only a filter may have \"any\" or \"match\"");
    }
    if (!check_text("resource name", acl->name, err) ||
        !check_text("principal", acl->principal, err) || !check_text("host", acl->host, err)) {
        return false;
    }
    if (acl->resource == ACL_CLUSTER && !bytes_equal(acl->name, ACL_CLUSTER_NAME)) {
        return error_set(err, ERR_INVALID, "the cluster's name is kafka-cluster, not %s",
                         QUOTED(acl->name));
    }
    if (!has_byte(acl->principal, ':')) {
        return error_set(err, ERR_INVALID, "principal %s must have the form User:NAME",
                         QUOTED(acl->principal));
    }
    struct address_range range;
    if (has_byte(acl->host, '/') && !address_range_parse(acl->host, &range)) {
        return error_set(err, ERR_INVALID, "host %s is not a range such as 10.0.0.0/8",
                         QUOTED(acl->host));
    }
    return true;
}

static bool text_passes(struct bytes text, struct bytes wanted) {
    return bytes_is_null(wanted) || bytes_equal(text, wanted);
}

static bool pattern_passes(const struct acl *acl, const struct acl *filter) {
    if (filter->pattern != ACL_MATCH) {
        return (filter->pattern == ACL_ANY_PATTERN || filter->pattern == acl->pattern) &&
               text_passes(acl->name, filter->name);
    }
    if (text_passes(acl->name, filter->name)) return true;
    if (acl->pattern == ACL_LITERAL) return bytes_equal(acl->name, ACL_WILDCARD);
    return acl->name.size < filter->name.size &&
           bytes_equal(acl->name, bytes_slice(filter->name, 0, acl->name.size));
}

bool acl_passes(const struct acl *acl, const struct acl *filter) {
    return (filter->resource == ACL_ANY_RESOURCE || filter->resource == acl->resource) &&
           (filter->operation == ACL_ANY_OPERATION || filter->operation == acl->operation) &&
           (filter->permission == ACL_ANY_PERMISSION || filter->permission == acl->permission) &&
           pattern_passes(acl, filter) && text_passes(acl->principal, filter->principal) &&
           text_passes(acl->host, filter->host);
}

int acl_compare(const struct acl *a, const struct acl *b) {
    int order = (int)a->resource - (int)b->resource;
    if (order == 0) order = (int)a->pattern - (int)b->pattern;
    if (order == 0) order = bytes_compare(a->name, b->name);
    if (order == 0) order = bytes_compare(a->principal, b->principal);
    if (order == 0) order = bytes_compare(a->host, b->host);
    if (order == 0) order = (int)a->operation - (int)b->operation;
    return order != 0 ? order : (int)a->permission - (int)b->permission;
}
