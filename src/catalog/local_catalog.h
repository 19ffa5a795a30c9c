/* The catalog of a single broker: the SQLite database catalog.db in its data directory. */
#pragma once

#include "catalog/catalog.h"
#include "os/host.h"

struct local_catalog_options {
    const struct host *host;
    const char *dir; /* Locked by the caller. */
    /* A missing catalog is created with this id. If it is zero, that is ERR_NOT_FOUND instead. */
    struct uuid new_cluster_id;
    const char *suffix; /* Of the file's name. May be NULL. */
};

MUST_USE bool local_catalog_open(const struct local_catalog_options *options, struct catalog **out,
                                 struct error *err);

/* For rows that are read without SQLite. The first is false unless the row is intact. */
MUST_USE bool local_catalog_decode_topic(struct bytes name, struct bytes body, int64_t crc,
                                         struct arena *arena, struct catalog_topic *out);
uint32_t local_catalog_record_crc(struct bytes kind, struct bytes key, struct bytes value);
