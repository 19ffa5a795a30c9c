/* A set of quotas: Kafka's precedence among them, and their form in the catalog, which
 * docs/access.md describes. */
#pragma once

#include "auth/quotas.h"
#include "catalog/catalog.h"

#define QUOTA_RECORD_KIND "quota"

int quota_entity_compare(const struct quota_entity *a, const struct quota_entity *b);

static inline bool quota_is_empty(const struct quota *quota) {
    return quota->rates[QUOTA_PRODUCE] == 0 && quota->rates[QUOTA_FETCH] == 0;
}

/* A sorted copy, without the empty ones. */
struct quota_list quota_table_copy(struct quota_list quotas, struct arena *arena);

/* Both take a sorted list, and give NULL for none. The second finds the quota that binds a
 * client. */
struct quota *quota_table_find(struct quota_list table, const struct quota_entity *entity);
const struct quota *quota_table_match(struct quota_list table, enum quota_kind kind,
                                      struct bytes user, struct bytes client_id);

struct catalog_record quota_record_encode(const struct quota *quota, struct arena *arena);

/* The names are borrowed from the record. */
MUST_USE bool quota_record_decode(const struct catalog_record *record, struct quota *out,
                                  struct error *err);
