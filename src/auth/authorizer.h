/* The stored ACLs, and what they let a requester do. Any thread may call, and only authorizer_open
 * blocks. Without authorizer.enable there is no authorizer, and rights_of(NULL, ...) permits all.
 *
 * A1: A `struct rights` answers from the ACLs as they were when it was made. Hold one for a
 *     request. Its questions take no lock, apart from the audit of a denial.
 * A2: A change takes effect once it is durable, before its `done` is posted, and is audited. */
#pragma once

#include "auth/acl.h"
#include "auth/requester.h"
#include "catalog/settings.h"
#include "os/budget.h"
#include "wire/kafka_error.h"

struct audit;
struct authorizer;
struct catalog;
struct users;

/* All outlive the authorizer. */
struct authorizer_options {
    const struct broker_settings *settings;
    struct catalog *catalog;
    struct audit *audit;
    struct users *users; /* May be NULL. */
};

MUST_USE bool authorizer_open(const struct authorizer_options *options, struct authorizer **out,
                              struct error *err);
/* Within the catalog's turn, after another broker has changed it. */
MUST_USE bool authorizer_reload(struct authorizer *authorizer, struct error *err);
void authorizer_close(struct authorizer *authorizer); /* Every change must be done. */

void authorizer_write_metrics(struct authorizer *authorizer, struct writer *page);

/*     AUTO(rights) rights = rights_of(services->authorizer, &requester);
 *     if (!rights_require(&rights, ACL_DELETE, ACL_TOPIC, name)) refuse();
 * The requester's texts must outlive it. */
struct rights {
    struct requester requester;

    /* Private. */
    struct authorizer *authorizer;
    struct acl_table *table; /* NULL if all is permitted. */
    uint64_t version;
};

struct rights rights_of(struct authorizer *authorizer, const struct requester *requester);
void rights_cleanup(struct rights *rights);

/* True for a super user, and without an authorizer. */
static inline bool rights_are_total(const struct rights *rights) {
    return rights->table == NULL;
}

/* The first is for what was asked for by name: it audits a denial. The second is silent, for
 * filtering a list or trying one of two ways. The cluster's name is ACL_CLUSTER_NAME. */
MUST_USE bool rights_require(const struct rights *rights, enum acl_operation operation,
                             enum acl_resource resource, struct bytes name);
MUST_USE bool rights_allow(const struct rights *rights, enum acl_operation operation,
                           enum acl_resource resource, struct bytes name);

/* Whether there is any name at all that the operation is allowed on. Silent. */
MUST_USE bool rights_allow_some(const struct rights *rights, enum acl_operation operation,
                                enum acl_resource resource);

/* Of the operations that the resource has, a bit for each that is allowed. */
int32_t rights_operations(const struct rights *rights, enum acl_resource resource,
                          struct bytes name);

/* Equal for two rights only if they give the same answers. 0 for total ones. */
uint64_t rights_stamp(const struct rights *rights);

/* Copies of the ACLs that pass a valid filter, in the order of acl_compare. */
struct acls authorizer_list(struct authorizer *authorizer, const struct acl *filter,
                            struct arena *arena);

struct acl_change {
    struct acl acl; /* The rule to add, or the filter of those to remove. */

    /* The outcome. Adding a rule that exists is no error. */
    enum kafka_error error; /* INVALID_REQUEST, POLICY_VIOLATION at a limit, or STORAGE_ERROR. */
    const char *message;    /* NULL unless it failed. */
    struct acls removed;
};

/* Changes that each succeed or fail alone. The caller has checked the requester's permission. */
struct acl_changes {
    enum { ACLS_ADD, ACLS_REMOVE } kind;
    struct acl_change *items;
    size_t count;
    bool is_dry_run;
    struct requester requester;
    struct arena *arena; /* Gets the messages and the removed rules. Lent until `done` runs. */
    struct task *done;

    /* Private. */
    struct authorizer *authorizer;
    struct budget_claim turn;
    struct task work;
};

/* Until `done` runs, `changes` and what it points to must stay as they are. */
void authorizer_change(struct authorizer *authorizer, struct acl_changes *changes);
