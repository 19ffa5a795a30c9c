/* Creates the topics that the config file declares. For the thread of `main`.
 *
 * A topic that exists is never changed: a restart must not undo what an operator has done since,
 * least of all a longer retention. A difference is logged as a warning. */
#pragma once

#include "catalog/settings.h"

struct topics;

/* What can be known without the data directory. Fails with ERR_INVALID, naming file and line. */
MUST_USE bool first_topics_check(const struct broker_settings *settings, struct error *err);

/* Blocks. A disk that takes no new topic is only logged, so that the broker can start and be given
 * room. Any other refusal fails. */
MUST_USE bool first_topics_create(const struct broker_settings *settings, struct topics *topics,
                                  struct error *err);
