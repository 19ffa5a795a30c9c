/* Writes and reads the manifests of logs: packs in the bucket, which keys in etcd name. A log that
 * has no manifest is empty. These block, on an urgent worker.
 *
 * M1: A log's manifest and owner change together, and only if the owner is still the one that the
 *     writer took it to be. */
#pragma once

#include "cluster/image.h"
#include "cluster/session.h"
#include "cluster/transfers.h"

struct manifest {
    uint64_t log_id;
    struct bytes image; /* Null for none, or to keep the one that is stored. */
    struct owner owner;
    struct object_name pack; /* Its session is 0 for none. */

    bool is_new;       /* For a commit: the log has no owner yet. */
    struct owner next; /* For a commit. */
};

struct manifests {
    ARRAY_FIELDS(struct manifest);
    struct arena arena; /* For the images. */
};

void manifests_cleanup(struct manifests *manifests);

/* Puts the images in packs, and sets each `pack`. */
MUST_USE bool manifests_put(struct manifests *manifests, struct session *session, uint32_t writer,
                            struct bucket *bucket, struct error *err);

/* Adds the writes for one that has been put, without M1's condition. */
void plan_put_manifest(struct etcd_plan *plan, const struct manifest *manifest);

/* Passes over the logs whose owner has changed. When it returns, the layout shows the new owners.
 * It fails only if the session is lost. */
MUST_USE bool manifests_commit(const struct manifests *manifests, struct session *session,
                               struct error *err);

/* Fills in `owner` and `pack` for each `log_id`, as etcd has them now. A log that is gone gets an
 * owner of session 0. */
MUST_USE bool manifests_locate(struct manifests *manifests, struct session *session,
                               struct error *err);

void manifests_sort(struct manifests *manifests); /* By pack. */

/* Gets the images of those that have a `pack`. It sorts them. */
MUST_USE bool manifests_get(struct manifests *manifests, struct session *session,
                            struct error *err);

/* The log that a manifest tells of, which has been got. */
MUST_USE bool manifest_decode(const struct manifest *manifest, struct blob_table *table,
                              struct log_state *out, struct error *err);
