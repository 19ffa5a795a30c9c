/* The catalog of a single broker: the SQLite database catalog.db in its data directory. */
#pragma once

#include "catalog/catalog.h"
#include "os/host.h"

struct local_catalog_options {
    const struct host *host;
    const char *dir; /* Locked by the caller. */
    /* A missing catalog is created with this id. If it is zero, that is ERR_NOT_FOUND instead. */
    struct uuid new_cluster_id;
};

MUST_USE bool local_catalog_open(const struct local_catalog_options *options, struct catalog **out,
                                 struct error *err);
