/* Turns a certificate's subject into a principal, by Kafka's ssl.principal.mapping.rules. They are
 * a list of DEFAULT and RULE:PATTERN/REPLACEMENT/, which may end in L or U for the result's case.
 * The first pattern that matches the whole subject decides. Any thread may call. */
#pragma once

#include "auth/principal.h"
#include "base/error.h"

MUST_USE bool subject_rules_check(const char *rules, struct error *err);

/* `*out` is for mem_free. Fails with ERR_DENIED if no rule gives a name. */
MUST_USE bool principal_of_subject(const char *rules, const char *subject, char **out,
                                   struct error *err);
