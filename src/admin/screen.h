/* Keeps a web page elsewhere from driving the admin port through its visitor's browser. */
#pragma once

#include "admin/call.h"

#include <event2/http.h>

struct screen {
    const struct broker_settings *settings;
    bool is_loopback; /* The port cannot be reached from another machine. */
    char machine_name[256];
};

/* Against DNS rebinding: without logins, the Host must be a name that no stranger controls. */
MUST_USE bool screen_check_host(const struct screen *screen, const struct evkeyvalq *headers,
                                struct admin_call *call);

/* Against forged requests: a browser must say that the page is this port's own. */
MUST_USE bool screen_check_origin(const struct screen *screen, const struct evkeyvalq *headers,
                                  struct admin_call *call);
