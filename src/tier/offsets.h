/* How far a log has been uploaded and evicted. These follow the blobs, which move under a view. */
#pragma once

#include "log/view.h"
#include "partition/topics.h"

/* Whether a broker with a bucket tiers the topic. The coordinators' logs stay on the disk. */
static inline bool tier_covers(const struct topic *topic) {
    return !topic->is_internal && topic->config.is_remote_storage_enabled;
}

static inline bool tier_uploads(const struct topic *topic) {
    return tier_covers(topic) && !topic->config.is_remote_copy_disabled;
}

/* From this offset on, everything is on the disk. */
int64_t tier_local_start(const struct view *view);

/* Below this offset, everything is in the bucket. */
int64_t tier_uploaded_end(const struct view *view);
