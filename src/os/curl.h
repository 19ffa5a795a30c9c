/* libcurl's functions, loaded on first use. Only the HTTP client includes this. */
#pragma once

#include "base/error.h"

#include <curl/curl.h>

#define CURL_FUNCTIONS(X)                                                                          \
    X(easy_cleanup)                                                                                \
    X(easy_getinfo)                                                                                \
    X(easy_init)                                                                                   \
    X(easy_setopt)                                                                                 \
    X(easy_strerror)                                                                               \
    X(global_init)                                                                                 \
    X(multi_add_handle)                                                                            \
    X(multi_cleanup)                                                                               \
    X(multi_info_read)                                                                             \
    X(multi_init)                                                                                  \
    X(multi_perform)                                                                               \
    X(multi_poll)                                                                                  \
    X(multi_remove_handle)                                                                         \
    X(multi_setopt)                                                                                \
    X(slist_append)                                                                                \
    X(slist_free_all)
#define CURL_POINTER(name) __typeof__(curl_##name) *(name);

struct curl_functions {
    CURL_FUNCTIONS(CURL_POINTER)
};

extern struct curl_functions curl; /* Fixed once curl_load has succeeded. */

MUST_USE bool curl_load(struct error *err);
