/* The restore points in the bucket. */
#include "admin/handlers.h"
#include "cluster/cluster.h"
#include "os/latch.h"
#include "tier/requests.h"

struct point_status admin_point_status(const struct services *services) {
    if (services->cluster != NULL) return archive_point_status(&services->cluster->archive);
    return services->tier == NULL ? (struct point_status){0} : tier_point_status(services->tier);
}

static bool reply_status(struct admin_call *call) {
    struct point_status status = admin_point_status(call->services);
    bool has_failed = status.failure.code != ERR_NONE;
    json_t *reply =
        REPLY_OBJECT({"enabled", json_boolean(status.is_enabled)},
                     {"interval_ms", json_integer(status.interval_ms)},
                     {"writing", json_boolean(status.is_writing)},
                     {"taken_ms", reply_if_known(status.wall_ms ?: -1)},
                     {"object_count", reply_size(status.object_count)},
                     {"size_bytes", reply_size(status.data_bytes)},
                     {"restored_from_ms", reply_if_known(status.restored_wall_ms ?: -1)},
                     {"failure", reply_string(has_failed ? status.failure.text : NULL)});
    return admin_reply(call, reply);
}

bool admin_get_restore_point(struct admin_call *call) {
    return admin_check_input(call) && reply_status(call);
}

bool admin_write_restore_point(struct admin_call *call) {
    if (!admin_check_input(call)) return false;
    if (call->services->tier == NULL) {
        return admin_fail(call, FAULT_DISABLED, NULL, "restore points need bucket.url");
    }
    struct latch latch;
    struct tier_request request = {.done = latch_init(&latch)};
    if (call->services->cluster != NULL) {
        archive_write_point(&call->services->cluster->archive, &request);
    } else {
        tier_write_point(call->services->tier, &request);
    }
    latch_wait(&latch);
    if (request.outcome.code != ERR_NONE) return admin_fail_with(call, NULL, &request.outcome);
    return reply_status(call);
}
