/* The audit log: a line of JSON for each destructive change, and for each denial. Any thread may
 * record, under any lock above RANK_LEAF. Nothing blocks: a worker writes the lines soon after.
 *
 * D1: Changes and denials have separate files, so no flood of denials pushes out a change.
 * D2: Denials past a rate are counted instead of written, and one requester cannot use up the rate.
 * D3: A change that its file cannot take goes to the diagnostic log. */
#pragma once

#include "auth/acl.h"
#include "auth/requester.h"
#include "catalog/settings.h"
#include "os/host.h"

struct audit;

/* Both outlive it. No file is touched before the first line. */
struct audit *audit_new(const struct host *host, const struct broker_settings *settings);

/* Writes what waits, and posts `stopped`. Nothing may be recorded after this call. */
void audit_stop(struct audit *audit, struct task *stopped);
void audit_free(struct audit *audit);

/* Any of the fields may be zero. Texts may hold any bytes, and are cut short if long. */
struct audit_event {
    enum acl_resource resource;
    struct bytes name;
    enum acl_operation operation; /* That was denied. */
    const char *detail;           /* Such as "partition 3 below offset 70". Never a secret. */
};

/* For a change that has taken effect. Kafka's requests, authorizer_change and quotas_change record
 * their own. */
void audit_change(struct audit *audit, const struct requester *requester, struct audit_event event);

/* rights_require records its own. This is for others, such as a failed login. */
void audit_denial(struct audit *audit, const struct requester *requester, struct audit_event event);

void audit_write_metrics(struct audit *audit, struct writer *page);
