/* One request to the admin API, as its handler sees it. A handler is straight code on one of the
 * admin port's own threads, so it may block, also for a task of the executor (os/latch.h).
 *
 * A handler reads its input, calls admin_check_input, acts, and returns admin_reply or admin_fail.
 * The route's permission has been checked before it runs. */
#pragma once

#include "admin/admin.h"
#include "admin/input.h"
#include "admin/reply.h"
#include "api/services.h"
#include "auth/authorizer.h"
#include "base/nearest_name.h"
#include "catalog/settings.h"
#include "partition/topics.h"

enum admin_fault {
    FAULT_NONE,
    FAULT_INVALID,
    FAULT_LOGIN_REQUIRED,
    FAULT_DENIED,
    FAULT_NOT_FOUND,
    FAULT_METHOD,
    FAULT_EXISTS,
    FAULT_CONFLICT,
    FAULT_TOO_LARGE,
    FAULT_MEDIA_TYPE,
    FAULT_LIMIT,
    FAULT_THROTTLED,
    FAULT_DISABLED,
    FAULT_STORAGE,
    FAULT_UNAVAILABLE,
    FAULT_INTERNAL,
};

struct admin_failure {
    enum admin_fault fault;
    const char *message;
    const char *field;      /* Or NULL. */
    const char *suggestion; /* Or NULL. */
};

#define ADMIN_CLIENT_ID BYTES_LITERAL("varve-admin")

struct admin_call {
    const struct admin_sources *sources;
    const struct services *services;
    const atomic_bool *is_stopping;
    struct arena arena;
    struct rights rights;   /* Its requester is the caller. */
    const char *local_host; /* The address at which the caller reached the broker. */

    struct bytes name, second_name; /* The variables of the path, decoded. */
    struct input query, body;
    bool is_dry_run;
    struct topic *topic; /* That the path names, if the route needs it to exist. */

    struct admin_failure failure;
    json_t *reply;
    struct writer page; /* In place of `reply`, for a route that is not JSON. */
    const char *page_type;
    int status; /* Of a page that another broker has made. */
};

void admin_call_deinit(struct admin_call *call);

/* Once it has been served: turns the reply or the failure into the page. */
void admin_call_render(struct admin_call *call);
int admin_call_status(const struct admin_call *call);

/* Takes `reply`, and returns true. */
bool admin_reply(struct admin_call *call, json_t *reply);

/* Both yield false. The first failure of a call is the one that is sent. `field` may be NULL. */
#define admin_fail(call, fault, field, ...)                                                        \
    (admin_note_failure(call, fault, field, __VA_ARGS__), error_failed())
#define admin_fail_with(call, field, err) (admin_note_error(call, field, err), error_failed())
PRINTF_LIKE(4)
void admin_note_failure(struct admin_call *call, enum admin_fault fault, const char *field,
                        const char *format, ...);
void admin_note_error(struct admin_call *call, const char *field, const struct error *err);

/* As nearest_name_offer, for a name that a client chose. One that is long is passed over. */
void admin_offer(struct admin_call *call, struct nearest_name *nearest, struct bytes name);

/* Adds the nearest name to the failure, if it is near enough to be a slip. Returns false. */
bool admin_suggest(struct admin_call *call, const struct nearest_name *nearest);

int admin_failure_status(const struct admin_failure *failure);
json_t *admin_failure_json(const struct admin_failure *failure);

/* False if the query or the body was bad, or has a field that the handler has not read. */
MUST_USE bool admin_check_input(struct admin_call *call);

/* For long work: fails once the broker is stopping. */
MUST_USE bool admin_check_running(struct admin_call *call);

/* The first is silent, for filtering. The second fails the call, and audits that. */
bool admin_may(const struct admin_call *call, enum acl_operation operation,
               enum acl_resource resource, struct bytes name);
MUST_USE bool admin_require(struct admin_call *call, enum acl_operation operation,
                            enum acl_resource resource, struct bytes name);

/* For a change that has taken effect, unless a Kafka handler has made it. */
void admin_audit(const struct admin_call *call, enum acl_resource resource, struct bytes name,
                 const char *detail);

/* A new reference. Otherwise the call fails, naming the nearest that the caller may see. */
struct topic *admin_find_topic(struct admin_call *call, const char *field, struct bytes name);

MUST_USE bool admin_check_partition(struct admin_call *call, const char *field,
                                    const struct topic *topic, int64_t index);

/* The partitions of `topic` that `chosen` names, or all if that has none. Ascending and
 * distinct. */
MUST_USE bool admin_choose_partitions(struct admin_call *call, const struct topic *topic,
                                      struct input_numbers chosen, struct input_numbers *out);

static inline int64_t admin_wall_ms(const struct admin_call *call) {
    return clock_wall_ms(call->services->host.clock);
}

static inline int64_t admin_uptime_ms(const struct admin_call *call) {
    return (clock_now_us(call->services->host.clock) - call->sources->began_us) / 1000;
}

/* Where the caller should reach one of this broker's listeners. The host is borrowed. */
struct endpoint admin_listener_address(const struct admin_call *call, size_t index);
