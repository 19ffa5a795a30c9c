/* The lines of the audit log: one JSON object each, in ASCII whatever the texts hold. */
#pragma once

#include "auth/audit.h"

void audit_line_of_event(int64_t wall_ms, const char *kind, const struct requester *requester,
                         const struct audit_event *event, struct writer *out);
void audit_line_of_skipped(int64_t wall_ms, uint64_t count, struct writer *out);
