/* An ACL as a record of the catalog. docs/access.md describes the layout. */
#pragma once

#include "auth/acl.h"
#include "catalog/catalog.h"

#define ACL_RECORD_KIND "acl"

struct catalog_record acl_record_encode(const struct acl *acl, struct arena *arena);

/* The texts are borrowed from the record. */
MUST_USE bool acl_record_decode(const struct catalog_record *record, struct acl *out,
                                struct error *err);
