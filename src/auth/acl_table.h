/* An immutable set of valid ACLs, and Kafka's rules for judging by them. Any thread may read one
 * without a lock. A judgement takes a few binary searches, however many ACLs there are. */
#pragma once

#include "auth/acl.h"

struct acl_table;

/* Copies the ACLs, which may be in any order and may repeat. */
struct acl_table *acl_table_new(struct acls acls);
struct acl_table *acl_table_ref(struct acl_table *table);
void acl_table_unref(struct acl_table *table);
static inline void acl_table_cleanup(struct acl_table **table) {
    acl_table_unref(*table);
}

/* In the order of acl_compare. Borrowed from the table, as is the result of the next. */
struct acls acl_table_all(const struct acl_table *table);

/* A part of all that includes every ACL that passes the filter. */
struct acls acl_table_narrow(const struct acl_table *table, const struct acl *filter);

bool acl_table_has(const struct acl_table *table, const struct acl *acl);

/* False if no judgement depends on the client's address. */
bool acl_table_names_hosts(const struct acl_table *table);

struct acl_question {
    struct bytes principal;
    const char *host;
    enum acl_operation operation;
    enum acl_resource resource;
};

enum acl_verdict {
    ACL_UNGOVERNED, /* No ACL applies to the resource, for anyone. */
    ACL_REFUSED,
    ACL_GRANTED,
};

enum acl_verdict acl_table_judge(const struct acl_table *table, const struct acl_question *question,
                                 struct bytes name);

/* Whether an ACL allows the operation on some name that no other denies it on. */
bool acl_table_grants_some(const struct acl_table *table, const struct acl_question *question);
