/* Checkpoints in a local SQLite file. */
#pragma once

#include "os/host.h"
#include "store/checkpoints.h"

/* A missing file is created with `first`; or if that is NULL, it is ERR_NOT_FOUND. */
MUST_USE bool sqlite_checkpoints_open(struct host host, const char *path,
                                      const struct store_facts *first, struct checkpoints **out,
                                      struct error *err);

/* For rows that are read without SQLite. */
MUST_USE bool sqlite_checkpoints_decode_facts(struct bytes bytes, struct store_facts *facts,
                                              struct error *err);
MUST_USE bool sqlite_checkpoints_decode_object(struct bytes bytes, struct blob_object *object,
                                               struct error *err);
